//! The contract between the engine and a store of events.

use std::{path::Path, sync::Arc};

use futures_util::future::BoxFuture;
use remuda_types::{Answer, Event, RunId};

use crate::{FileLabels, Memories};

/// The `reason` of a run that a server or a node stopped so that another can go on with it.
pub const SHUTDOWN: &str = "shutdown";

/// The `reason` of a run that goes on only when somebody resumes it.
pub const PAUSED: &str = "paused";

/// A journal could not store or read events.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct JournalError(pub String);

/// The right to write one run, until it is dropped or its process dies.
pub type Lease = Box<dyn Send + Sync>;

/// A store of events. No side effect and no paid request starts until it has acknowledged the intent.
pub trait Journal: Send + Sync + 'static {
    /// Takes the right to write `run`, new or not, unless someone else has it.
    fn lease(&self, run: &RunId) -> Result<Lease, JournalError>;

    /// The answers that people have handed in for held calls of `run`, by the ids of those calls. One
    /// may be given again after its [`ApprovalDecided`](remuda_types::EventKind::ApprovalDecided).
    fn answers(&self, run: &RunId) -> Result<Vec<(String, Answer)>, JournalError>;

    /// Takes a run's next event. It is called in order and under the run's lock, so it must only
    /// queue the event; a failure is reported by [`Self::acknowledge`].
    fn append(&self, run: &RunId, event: &Arc<Event>);

    /// Ends when every event of `run` that was appended before this call is stored.
    fn acknowledge(&self, run: &RunId) -> BoxFuture<'_, Result<(), JournalError>>;

    /// Up to `count` stored events of `run`, from sequence number `from` on.
    fn read(&self, run: &RunId, from: u64, count: usize) -> Result<Vec<Arc<Event>>, JournalError>;

    /// The directory that holds it, if any does. No file tool or sandbox reaches that.
    fn directory(&self) -> Option<&Path> {
        None
    }

    /// Where the labels of files are kept. With none, they last only as long as an engine.
    fn file_labels(&self) -> Option<Arc<dyn FileLabels>> {
        None
    }

    /// Where agents' memories are kept. With none, they last only as long as an engine.
    fn memory_store(&self) -> Option<Arc<dyn Memories>> {
        None
    }

    /// Up to `count` completed runs of the team of this name, newest first.
    fn completed(&self, _team: &str, _count: usize) -> Result<Vec<RunId>, JournalError> {
        Ok(Vec::new())
    }

    /// Notes that a receiver has the spans which the events of `run` before number `seq` end. If this
    /// is forgotten, a resume sends those spans again.
    fn note_exported(&self, _run: &RunId, _seq: u64) {}

    /// The highest number that was noted so.
    fn exported(&self, _run: &RunId) -> u64 {
        0
    }

    /// Gives `visit` every stored event of `run`, in order. A run with none is an error.
    fn scan(&self, run: &RunId, visit: &mut dyn FnMut(Event)) -> Result<(), JournalError> {
        let mut next = 0;
        loop {
            let page = self.read(run, next, 4096)?;
            if page.is_empty() {
                return if next > 0 {
                    Ok(())
                } else {
                    Err(JournalError(format!("there is no run {run}")))
                };
            }
            next += page.len() as u64;
            page.into_iter().map(Arc::unwrap_or_clone).for_each(&mut *visit);
        }
    }
}
