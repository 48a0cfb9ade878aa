//! The labels of files and stores, shared by all nodes: one tape, and each node's fold of it.

use std::collections::BTreeMap;

use futures_util::{FutureExt, future::BoxFuture};
use parking_lot::Mutex;
use remuda_journal::{FileLabels, MemoryLabels, SqliteJournal};
use remuda_team::Team;
use remuda_types::Label;
use serde::{Deserialize, Serialize};
use tokio::time::sleep;

use crate::{Cluster, Result, encode, roster::LOOK, subjects, tape::SharedTape};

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

pub(crate) struct Labels {
    cluster: Cluster,
    tape: SharedTape,
    known: Mutex<Known>,
    /// The team's folders here, and the names that they have on every node, wherever each keeps them.
    names: BTreeMap<String, String>,
}

impl Labels {
    pub(crate) fn new(cluster: &Cluster, team: Option<&Team>) -> Self {
        let (tape, names) =
            (SharedTape::new(cluster, subjects::LABELS.into()), team.map(Team::store_names));
        let (cluster, known) = (cluster.clone(), Mutex::default());
        Self { cluster, tape, known, names: names.unwrap_or_default() }
    }

    fn names(&self, place: &str) -> impl Iterator<Item = String> {
        let as_folder = place.trim_end_matches('/').to_owned() + "/";
        let shared = self.names.iter().filter_map(move |(here, everywhere)| {
            let within = place.strip_prefix(here).or(here.starts_with(&as_folder).then_some(""))?;
            Some(format!("{everywhere}{within}"))
        });
        shared.chain([place.to_owned()])
    }

    /// Ends once it has all that was stored before this call.
    async fn read(&self) -> Result<()> {
        self.tape.catch_up(|_, change| self.known.lock().apply(change)).await
    }

    /// Says whether it could, which it cannot if there is a change that it has not read.
    async fn change(&self, change: Change) -> Result<bool> {
        let mut tape = self.tape.lock().await;
        let is_stored = tape.append(encode(&change)?, None).await?;
        if is_stored {
            self.known.lock().apply(change);
        }
        Ok(is_stored)
    }

    /// Waits out any outage, since a call that has run would otherwise lose its result.
    async fn read_at_last(&self) {
        while let Err(error) = self.read().await {
            self.cluster.warn(error);
            sleep(LOOK).await;
        }
    }
}

impl FileLabels for Labels {
    fn raise(&self, places: Vec<String>, label: Label) -> BoxFuture<'_, Result<()>> {
        let mut places: Vec<_> = places.iter().flat_map(|place| self.names(place)).collect();
        let lacks = move |place: &String| {
            self.known.lock().places.get(place).is_none_or(|it| it.join(label) != *it)
        };
        Box::pin(async move {
            loop {
                self.read_at_last().await;
                places.retain(lacks);
                if places.is_empty()
                    || self.change(Change::Raised(places.clone(), label)).await.unwrap_or(false)
                {
                    return Ok(());
                }
            }
        })
    }

    fn catch_up(&self) -> Option<BoxFuture<'_, ()>> {
        Some(Box::pin(self.read_at_last()))
    }

    fn worst(&self, place: &str, known: Label) -> Result<Label> {
        self.names(place).try_fold(known, |known, name| self.known.lock().index.worst(&name, known))
    }
}

impl Cluster {
    /// Copies the labels of files into `mirror`. It blocks.
    pub fn copy_labels(&self, mirror: &SqliteJournal) -> Result<()> {
        let mirror = mirror.clone();
        self.block(|cluster| async move {
            let (labels, mut by_label) =
                (Labels::new(&cluster, None), Vec::<(Label, Vec<_>)>::new());
            labels.read().await?;
            for (place, label) in labels.known.into_inner().places {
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
        self.block(|cluster| async move {
            let labels = Labels::new(&cluster, None);
            while !labels.change(Change::Cleared(places.clone())).await? {
                labels.read().await?;
            }
            Ok(())
        })
    }
}
