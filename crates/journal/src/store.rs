//! The contract between the engine and a store of events.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use remuda_types::{Event, RunId};

/// A journal could not store or read events.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct JournalError(pub String);

/// A store of events. No side effect starts until the journal has acknowledged its intent.
pub trait Journal: Send + Sync + 'static {
    /// Takes a run's next event. It is called in order and under the run's lock, so it must only
    /// queue the event; a failure is reported by [`Self::acknowledge`].
    fn append(&self, run: &RunId, event: &Arc<Event>);

    /// Ends when every event of `run` that was appended before this call is stored.
    fn acknowledge(&self, run: &RunId) -> BoxFuture<'_, Result<(), JournalError>>;

    /// Up to `count` stored events of `run`, from sequence number `from` on.
    fn read(&self, run: &RunId, from: u64, count: usize) -> Result<Vec<Arc<Event>>, JournalError>;
}
