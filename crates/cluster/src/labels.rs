//! The labels of files and stores, shared by all nodes: one tape, and each node's fold of it.

use std::{collections::BTreeMap, sync::Arc};

use futures_util::{FutureExt, future::BoxFuture};
use remuda_journal::{FileLabels, MemoryLabels, SqliteJournal};
use remuda_team::{Team, place};
use remuda_types::Label;
use serde::{Deserialize, Serialize};
use tokio::{sync::Mutex, time::Instant};

use crate::{Cluster, Result, encode, subjects, tape::Tape};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Change {
    Raised(Vec<String>, Label),
    /// By a person.
    Cleared(Vec<String>),
}

#[derive(Default)]
struct Known {
    places: BTreeMap<String, Label>,
    index: MemoryLabels,
}

impl Known {
    fn apply(&mut self, change: Change) {
        match change {
            Change::Raised(places, label) => {
                for place in &places {
                    let known = self.places.entry(place.clone()).or_insert(label);
                    *known = known.join(label);
                }
                self.index.raise(places, label).now_or_never();
            }
            Change::Cleared(places) => {
                let Self { places: mut left, .. } = std::mem::take(self);
                places.iter().for_each(|place| _ = left.remove(place));
                left.into_iter()
                    .for_each(|(place, label)| self.apply(Change::Raised(vec![place], label)));
            }
        }
    }
}

struct Fold {
    tape: Tape,
    known: Known,
    /// When the last read that succeeded began.
    read_at: Option<Instant>,
}

impl Fold {
    fn new(cluster: &Cluster) -> Self {
        Self {
            tape: cluster.tape(subjects::LABELS.into(), 0),
            known: Known::default(),
            read_at: None,
        }
    }

    /// Ends once it has all that was stored before it was `asked`.
    async fn catch_up(&mut self, asked: Instant) -> Result<()> {
        if self.read_at.is_none_or(|read_at| read_at <= asked) {
            let began = Instant::now();
            self.tape.visit(|_, change| self.known.apply(change)).await?;
            self.read_at = Some(began);
        }
        Ok(())
    }

    async fn change(&mut self, change: Change) -> Result<()> {
        while !self.tape.append(encode(&change)?, None).await? {
            self.catch_up(Instant::now()).await?;
        }
        self.known.apply(change);
        Ok(())
    }
}

pub(crate) struct Labels {
    cluster: Cluster,
    fold: Arc<Mutex<Fold>>,
    /// The team's folder here, and the name that it has on every node, wherever each keeps it.
    folder: Option<(String, String)>,
}

impl Labels {
    pub(crate) fn new(cluster: &Cluster, team: Option<&Team>) -> Self {
        let names = |team: &Team| {
            (place(team.folder()) + "/", format!("team:{}/", team.spec().name.to_lowercase()))
        };
        Self {
            cluster: cluster.clone(),
            fold: Arc::new(Fold::new(cluster).into()),
            folder: team.map(names),
        }
    }

    fn names(&self, place: &str) -> impl Iterator<Item = String> {
        let shared = self.folder.as_ref().and_then(|(here, everywhere)| {
            let is_above = here.starts_with(&(place.trim_end_matches('/').to_owned() + "/"));
            let within = place.strip_prefix(here).or(is_above.then_some(""))?;
            Some(format!("{everywhere}{within}"))
        });
        shared.into_iter().chain([place.to_owned()])
    }
}

impl FileLabels for Labels {
    fn raise(&self, places: Vec<String>, label: Label) -> BoxFuture<'_, Result<()>> {
        let mut places: Vec<_> = places.iter().flat_map(|place| self.names(place)).collect();
        let (fold, asked) = (self.fold.clone(), Instant::now());
        // Where `worst` blocks every thread of the caller's, this must still be able to let the lock go.
        let raised = self.cluster.0.threads.spawn(async move {
            let fold = &mut *fold.lock().await;
            fold.catch_up(asked).await?;
            places.retain(|place| {
                fold.known.places.get(place).is_none_or(|it| it.join(label) != *it)
            });
            if places.is_empty() {
                Ok(())
            } else {
                fold.change(Change::Raised(places, label)).await
            }
        });
        Box::pin(crate::link::joined(raised))
    }

    fn worst(&self, place: &str, known: Label) -> Result<Label> {
        let (fold, asked, names) =
            (self.fold.clone(), Instant::now(), self.names(place).collect::<Vec<_>>());
        self.cluster.block(|_| async move {
            let fold = &mut *fold.lock().await;
            fold.catch_up(asked).await?;
            names.iter().try_fold(known, |known, name| fold.known.index.worst(name, known))
        })
    }
}

impl Cluster {
    /// Copies the labels of files into `mirror`. It blocks.
    pub fn copy_labels(&self, mirror: &SqliteJournal) -> Result<()> {
        let mirror = mirror.clone();
        self.block(|cluster| async move {
            let (mut fold, mut by_label) = (Fold::new(&cluster), Vec::<(Label, Vec<_>)>::new());
            fold.catch_up(Instant::now()).await?;
            for (place, label) in fold.known.places {
                match by_label.iter_mut().find(|(known, _)| *known == label) {
                    Some((_, places)) => places.push(place),
                    None => by_label.push((label, vec![place])),
                }
            }
            for (label, places) in by_label {
                mirror.raise(places, label).await?;
            }
            Ok(())
        })
    }

    /// Has every node forget the labels of exactly these places. It blocks.
    pub fn clear_labels(&self, places: Vec<String>) -> Result<()> {
        self.block(
            |cluster| async move { Fold::new(&cluster).change(Change::Cleared(places)).await },
        )
    }
}
