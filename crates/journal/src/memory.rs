//! A journal for tests and simulations.

use std::{collections::BTreeMap, sync::Arc};

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use remuda_types::{Event, RunId};

use crate::{Journal, JournalError};

/// Keeps every event in memory until the last clone is dropped.
#[derive(Clone, Default)]
pub struct MemoryJournal(Arc<Mutex<BTreeMap<RunId, Vec<Arc<Event>>>>>);

impl MemoryJournal {
    /// All events of a run so far.
    pub fn events(&self, run: &RunId) -> Vec<Arc<Event>> {
        self.0.lock().get(run).cloned().unwrap_or_default()
    }
}

impl Journal for MemoryJournal {
    fn append(&self, run: &RunId, event: &Arc<Event>) {
        self.0.lock().entry(run.clone()).or_default().push(event.clone());
    }

    fn acknowledge(&self, _: &RunId) -> BoxFuture<'_, Result<(), JournalError>> {
        Box::pin(std::future::ready(Ok(())))
    }

    fn read(&self, run: &RunId, from: u64, count: usize) -> Result<Vec<Arc<Event>>, JournalError> {
        let runs = self.0.lock();
        let rest = runs.get(run).and_then(|events| events.get(usize::try_from(from).ok()?..));
        Ok(rest.unwrap_or_default().iter().take(count).cloned().collect())
    }
}
