//! Memories, shared by all nodes: a tape for each shelf.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use remuda_journal::{JournalError, Memories, Shelf, SqliteJournal, Version};
use remuda_types::{RunId, Text, unix_ms};
use serde::{Deserialize, Serialize};

use crate::{Cluster, Result, decode, encode, link::joined, reader::Reader, subjects, tape::Tape};

/// A node keeps the folds of at most so many shelves, and reads any other again.
const MOST_SHELVES: usize = 4096;

/// A key, one of its versions, and when that was rolled back.
type Written = (Text, Version, Option<u64>);

#[derive(Serialize, Deserialize)]
struct Change {
    shelf: Shelf,
    written: Vec<Written>,
    /// Whether they take the place of all before them, as when a person has changed the shelf.
    is_whole: bool,
}

impl Change {
    fn apply(self, to: &mut Vec<Written>) {
        to.retain(|_| !self.is_whole);
        to.extend(self.written);
    }
}

fn subject(shelf: &Shelf) -> String {
    // Those that end with their run are pruned with it.
    let run = shelf.within.split('/').next().filter(|_| !shelf.scope.is_lasting());
    let name = subjects::token(&serde_json::json!(shelf).to_string());
    format!("{}.{name}", subjects::named("memory", run.unwrap_or("lasting")))
}

type Fold = Arc<tokio::sync::Mutex<(Tape, Vec<Written>)>>;

pub(crate) struct SharedMemories {
    cluster: Cluster,
    folds: Mutex<HashMap<String, Fold>>,
}

impl SharedMemories {
    pub(crate) fn new(cluster: &Cluster) -> Self {
        Self { cluster: cluster.clone(), folds: Mutex::default() }
    }

    fn fold(&self, shelf: &Shelf) -> Fold {
        let (folds, subject) = (&mut *self.folds.lock(), subject(shelf));
        if folds.len() >= MOST_SHELVES {
            folds.clear();
        }
        let new = || Arc::new((self.cluster.tape(subject.clone(), 0), Vec::new()).into());
        folds.entry(subject.clone()).or_insert_with(new).clone()
    }
}

impl Memories for SharedMemories {
    fn standing(&self, shelf: &Shelf, key: Option<&str>) -> Result<Vec<(Text, Version)>> {
        let (fold, key) = (self.fold(shelf), key.map(Text::from));
        self.cluster.block(|_| async move {
            let (tape, all) = &mut *fold.lock().await;
            tape.visit(|_, change: Change| change.apply(all)).await?;
            let wanted = all.iter().filter(|(own, _, rolled_back)| {
                rolled_back.is_none() && key.as_ref().is_none_or(|key| key == own)
            });
            let newest: BTreeMap<_, _> = wanted.map(|(key, version, _)| (key, version)).collect();
            Ok(newest.into_iter().map(|(key, version)| (key.clone(), version.clone())).collect())
        })
    }

    fn write(&self, shelf: Shelf, key: Text, version: Version) -> BoxFuture<'_, Result<()>> {
        let fold = self.fold(&shelf);
        Box::pin(joined(self.cluster.0.threads.spawn(async move {
            let (tape, all) = &mut *fold.lock().await;
            let change =
                Change { shelf, written: vec![(key, version.clone(), None)], is_whole: false };
            while !all.iter().any(|(_, earlier, _)| version.is_repeat_of(earlier)) {
                if tape.append(encode(&change)?, None).await? {
                    change.apply(all);
                    break;
                }
                tape.visit(|_, change: Change| change.apply(all)).await?;
            }
            Ok(())
        })))
    }

    fn take_back(&self, run: &RunId, call: (u64, u32)) -> Result<()> {
        let (shelves, wrote) = (self.cluster.shelves()?, (Some(run.clone()), Some(call)));
        let mut after = shelves.contents();
        for (_, version, rolled_back) in after.values_mut().flatten() {
            if (version.run.clone(), version.call) == wrote {
                rolled_back.get_or_insert_with(unix_ms);
            }
        }
        shelves.replace(after)
    }
}

/// Every shelf of a cluster as it was at one time, each with the place of its last change.
pub struct Shelves {
    cluster: Cluster,
    read: BTreeMap<Shelf, (u64, Vec<Written>)>,
}

impl Cluster {
    /// Reads all memories. It blocks.
    pub fn shelves(&self) -> Result<Shelves> {
        self.block(|cluster| async move {
            let mut read = BTreeMap::<_, (u64, Vec<_>)>::new();
            for record in Reader::new(&cluster.0.kept, subjects::MEMORIES.into(), 0).rest().await? {
                let change: Change = decode(&record.subject, &record.bytes)?;
                let (last, all) = read.entry(change.shelf.clone()).or_default();
                *last = record.seq;
                change.apply(all);
            }
            Ok(Shelves { cluster, read })
        })
    }
}

impl Shelves {
    /// Copies them into a `mirror` that has no memories, where a person can look at them and change them.
    pub fn copy_to(&self, mirror: &SqliteJournal) -> Result<()> {
        let all =
            self.read.iter().flat_map(|(shelf, (_, all))| all.iter().map(move |it| (shelf, it)));
        mirror.restore_memories(
            all.map(|(shelf, (key, version, when))| (shelf, &**key, version, *when)),
        )
    }

    /// Makes the cluster's shelves what `mirror` now has. It blocks.
    pub fn take_from(self, mirror: &SqliteJournal) -> Result<()> {
        let mut after = BTreeMap::<_, Vec<_>>::new();
        for entry in mirror.memories()? {
            let versions = entry.versions.into_iter();
            let written =
                versions.map(|kept| (entry.key.clone(), kept.written, kept.rolled_back_unix_ms));
            after.entry(entry.shelf).or_default().extend(written);
        }
        self.replace(after)
    }

    fn contents(&self) -> BTreeMap<Shelf, Vec<Written>> {
        self.read.iter().map(|(shelf, (_, all))| (shelf.clone(), all.clone())).collect()
    }

    fn replace(self, mut after: BTreeMap<Shelf, Vec<Written>>) -> Result<()> {
        self.cluster.block(|cluster| async move {
            for (shelf, (last, mut before)) in self.read {
                let mut written = after.remove(&shelf).unwrap_or_default();
                [&mut before, &mut written]
                    .into_iter()
                    .for_each(|all| all.sort_by_key(|it| it.0.clone()));
                if written == before {
                    continue;
                }
                let mut tape = cluster.tape(subject(&shelf), last);
                if !tape
                    .append_unless_grown(encode(&Change { shelf, written, is_whole: true })?)
                    .await?
                {
                    return Err(JournalError(
                        "a run has just written to that memory: try again".into(),
                    ));
                }
                // So that what was erased is gone from the servers too.
                cluster.erase_before(&cluster.0.kept, &tape.subject, last + 1).await?;
            }
            Ok(())
        })
    }
}
