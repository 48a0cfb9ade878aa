//! Where a run's events are kept, and what is read from them.
//!
//! It does not know how events arise. A run's progress and its report are folds of its events, so
//! they are the same whether the events are live or stored.

mod baselines;
pub mod history;
mod labels;
mod memories;
mod memory;
mod report;
#[cfg(feature = "sqlite")]
mod sqlite;
mod store;
mod summary;

pub use baselines::{Baseline, baselines};
pub use history::{History, earlier};
pub use labels::{FileLabels, MemoryLabels};
pub use memories::{Memories, Shelf, Shelves, Version};
pub use memory::MemoryJournal;
pub use report::{AgentReport, InputReport, Progress, Report};
#[cfg(feature = "sqlite")]
pub use sqlite::{
    Due, Entry, Kept, RunFilter, RunRow, RunStatus, ServedRun, SqliteJournal, Tenancy, Waiting,
};
pub use store::{Journal, JournalError, Lease, PAUSED, SHUTDOWN};
pub use summary::Summary;
