//! A journal for tests and simulations.

use std::{collections::BTreeMap, sync::Arc};

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use remuda_types::{Answer, Event, EventKind, RunId, Status};

use crate::{FileLabels, Journal, JournalError, Lease, Memories, MemoryLabels, Shelves};

#[derive(Default)]
struct Stored {
    events: Vec<Arc<Event>>,
    answers: Vec<(String, Answer)>,
    exported: u64,
    lease: std::sync::Weak<()>,
}

/// Keeps every event in memory until the last clone is dropped.
#[derive(Clone, Default)]
pub struct MemoryJournal(Arc<Mutex<BTreeMap<RunId, Stored>>>, Arc<MemoryLabels>, Arc<Shelves>);

impl MemoryJournal {
    /// All events of a run so far.
    pub fn events(&self, run: &RunId) -> Vec<Arc<Event>> {
        self.with(run, |stored| stored.events.clone())
    }

    /// Hands in an answer for a held call, as another process would. The first for each call stands.
    pub fn answer(&self, run: &RunId, id: &str, answer: Answer) {
        self.with(run, |stored| {
            if stored.answers.iter().all(|(answered, _)| answered != id) {
                stored.answers.push((id.into(), answer));
            }
        });
    }

    fn with<T>(&self, run: &RunId, then: impl FnOnce(&mut Stored) -> T) -> T {
        then(self.0.lock().entry(run.clone()).or_default())
    }
}

impl Journal for MemoryJournal {
    fn lease(&self, run: &RunId) -> Result<Lease, JournalError> {
        self.with(run, |stored| {
            if stored.lease.strong_count() > 0 {
                return Err(JournalError(format!("the run {run} is under way")));
            }
            let lease = Arc::new(());
            stored.lease = Arc::downgrade(&lease);
            Ok(Box::new(lease) as Lease)
        })
    }

    fn answers(&self, run: &RunId) -> Result<Vec<(String, Answer)>, JournalError> {
        Ok(self.with(run, |stored| stored.answers.clone()))
    }

    fn append(&self, run: &RunId, event: &Arc<Event>) {
        self.with(run, |stored| stored.events.push(event.clone()));
    }

    fn acknowledge(&self, _: &RunId) -> BoxFuture<'_, Result<(), JournalError>> {
        Box::pin(std::future::ready(Ok(())))
    }

    fn file_labels(&self) -> Option<Arc<dyn FileLabels>> {
        Some(self.1.clone())
    }

    fn memory_store(&self) -> Option<Arc<dyn Memories>> {
        Some(self.2.clone())
    }

    fn completed(&self, team: &str, count: usize) -> Result<Vec<RunId>, JournalError> {
        let is_wanted = |Stored { events, .. }: &Stored| match &events[..] {
            [first, .., last] => {
                matches!(&first.kind, EventKind::RunStarted { session, .. } if *session.cast.team == *team)
                    && matches!(last.kind, EventKind::RunFinished { status: Status::Completed, .. })
            }
            _ => false,
        };
        let runs = self.0.lock();
        let wanted = runs.iter().rev().filter(|(_, stored)| is_wanted(stored));
        Ok(wanted.take(count).map(|(run, _)| run.clone()).collect())
    }

    fn note_exported(&self, run: &RunId, seq: u64) {
        self.with(run, |stored| stored.exported = stored.exported.max(seq));
    }

    fn exported(&self, run: &RunId) -> u64 {
        self.with(run, |stored| stored.exported)
    }

    fn read(&self, run: &RunId, from: u64, count: usize) -> Result<Vec<Arc<Event>>, JournalError> {
        let from = usize::try_from(from).unwrap_or(usize::MAX);
        Ok(self.with(run, |stored| stored.events.iter().skip(from).take(count).cloned().collect()))
    }
}
