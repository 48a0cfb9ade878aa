//! What agents remember: entries on shelves, each with every version that it has had.

use std::collections::BTreeMap;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use remuda_types::{Label, RunId, Scope, Text};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::JournalError;

/// Where entries are kept. Every read names one whole, so none can reach another principal's.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Shelf {
    /// The tenant of the runs that share it.
    pub tenant: Option<Text>,
    /// Their principal. Runs with none have shelves of their own.
    pub user: Option<Text>,
    /// Which of those runs share it.
    pub scope: Scope,
    /// The team, the run or the input that the scope stands for.
    pub within: Text,
}

impl Shelf {
    /// A key in its one spelling, so that a respelt one is no new entry.
    pub fn key(written: &str) -> Text {
        written.split_whitespace().collect::<Vec<_>>().join(" ").to_lowercase().into()
    }

    /// The short name of one of its entries, for people.
    pub fn id(&self, key: &str) -> String {
        format!("m{:.12x}", Sha256::digest(serde_json::json!([self, key]).to_string()))
    }
}

/// One write to an entry.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Version {
    /// What was written. `None` is a deletion.
    pub value: Option<Text>,
    /// The label that reading it brings.
    pub label: Label,
    /// Who wrote it: a team and its agent, or a person.
    pub source: Text,
    /// The run whose journal is the evidence for it.
    pub run: Option<RunId>,
    /// The task and the call that wrote it, so that a call which is made again writes once.
    pub call: Option<(u64, u32)>,
    /// When, in milliseconds since 1970.
    pub written_unix_ms: u64,
    /// From when it is no longer recalled.
    pub expires_unix_ms: Option<u64>,
}

impl Version {
    /// Its value, unless it is a deletion or has expired.
    pub fn live(&self, now_unix_ms: u64) -> Option<&Text> {
        self.value.as_ref().filter(|_| self.expires_unix_ms.is_none_or(|end| now_unix_ms < end))
    }

    /// Whether the call that wrote it wrote `earlier` too.
    pub fn is_repeat_of(&self, earlier: &Self) -> bool {
        self.call.is_some() && (&self.run, self.call) == (&earlier.run, earlier.call)
    }
}

/// A store of memories.
pub trait Memories: Send + Sync + 'static {
    /// The version that stands for each key of a shelf, or for the one `key`, in the order of keys.
    fn standing(
        &self,
        shelf: &Shelf,
        key: Option<&str>,
    ) -> Result<Vec<(Text, Version)>, JournalError>;

    /// Adds a version and keeps those before it. Ends once it is stored.
    fn write(
        &self,
        shelf: Shelf,
        key: Text,
        version: Version,
    ) -> BoxFuture<'_, Result<(), JournalError>>;

    /// Rolls back the version that this task's call wrote in `run`, if any. Later versions stay.
    fn take_back(&self, run: &RunId, call: (u64, u32)) -> Result<(), JournalError>;
}

/// Memories that last as long as this value.
#[derive(Default)]
pub struct Shelves(Mutex<BTreeMap<Shelf, BTreeMap<Text, Vec<Version>>>>);

impl Memories for Shelves {
    fn standing(
        &self,
        shelf: &Shelf,
        key: Option<&str>,
    ) -> Result<Vec<(Text, Version)>, JournalError> {
        let shelves = self.0.lock();
        let entries = shelves.get(shelf).into_iter().flatten();
        let wanted = entries.filter(|(own, _)| key.is_none_or(|key| key == &***own));
        Ok(wanted.filter_map(|(key, all)| Some((key.clone(), all.last()?.clone()))).collect())
    }

    fn write(
        &self,
        shelf: Shelf,
        key: Text,
        version: Version,
    ) -> BoxFuture<'_, Result<(), JournalError>> {
        let mut shelves = self.0.lock();
        let versions = shelves.entry(shelf).or_default().entry(key).or_default();
        if !versions.iter().any(|earlier| version.is_repeat_of(earlier)) {
            versions.push(version);
        }
        Box::pin(std::future::ready(Ok(())))
    }

    fn take_back(&self, run: &RunId, call: (u64, u32)) -> Result<(), JournalError> {
        for versions in self.0.lock().values_mut().flat_map(BTreeMap::values_mut) {
            versions.retain(|it| (it.run.as_ref(), it.call) != (Some(run), Some(call)));
        }
        Ok(())
    }
}
