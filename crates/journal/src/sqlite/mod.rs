//! The journal on disk: one SQLite file in a state directory, which any number of processes share.

mod approvals;
mod conversations;
mod events;
mod file;
mod labels;
mod leases;
mod memories;
mod runs;
mod served;
#[cfg(test)]
mod tests;
mod writer;

use std::{
    path::Path,
    sync::{Arc, Once},
};

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use remuda_types::{Answer, Event, RunId};
use rusqlite::Connection;

use self::{
    file::{Fault, File},
    leases::{Gate, Held},
    writer::Writer,
};
use crate::{FileLabels, Journal, JournalError, Lease, Memories};
pub use memories::{Entry, Kept};
pub use runs::{RunRow, RunStatus};
pub use served::{Due, RunFilter, ServedRun, Tenancy, Waiting};

/// Keeps runs in `journal.sqlite`. Its clones share one writing thread.
///
/// [`append`](Journal::append) waits only while 65,536 events are queued, so a run that outpaces
/// the disk is slowed down and its queue stays bounded. Dropping a lease, or the last clone, waits
/// for what is queued.
#[derive(Clone)]
pub struct SqliteJournal(Arc<Shared>);

struct Shared {
    file: File,
    /// For all writes but those of events, so that no reader waits behind one that waits its turn.
    changes: Mutex<Option<Connection>>,
    // Closed before the writer's connection, since the last to close folds the log into the file.
    connection: Mutex<Connection>,
    writer: Writer,
    swept: Once,
}

impl SqliteJournal {
    /// Opens the journal in the directory `state`, and creates whichever of them is missing.
    pub fn open(state: impl AsRef<Path>) -> Result<Self, JournalError> {
        let file = File::within(state.as_ref());
        let connection = file.create().map_err(|fault| file.error("opened", fault))?;
        Ok(Self::on(file, connection))
    }

    /// Opens the journal in the directory `state`, if there is one.
    pub fn existing(state: impl AsRef<Path>) -> Result<Option<Self>, JournalError> {
        let file = File::within(state.as_ref());
        let connection = file.existing().map_err(|fault| file.error("opened", fault))?;
        Ok(connection.map(|connection| Self::on(file, connection)))
    }

    fn on(file: File, connection: Connection) -> Self {
        let (writer, connection) = (Writer::new(file.clone()), Mutex::new(connection));
        let (changes, swept) = (Mutex::default(), Once::new());
        Self(Arc::new(Shared { file, changes, connection, writer, swept }))
    }

    fn transact<T>(
        &self,
        change: impl FnOnce(&Connection) -> Result<T, Fault>,
    ) -> Result<T, JournalError> {
        let Shared { file, changes, .. } = &*self.0;
        let commit = |kept: &mut Option<Connection>| {
            let connection = kept.take().map_or_else(|| file.reader(), Ok)?;
            let transaction = file::begin(kept.insert(connection))?;
            let changed = change(&transaction)?;
            transaction.commit()?;
            Ok(changed)
        };
        commit(&mut changes.lock()).map_err(|fault| file.error("written", fault))
    }

    /// The same, on a thread that may wait for the disk.
    fn transact_aside(
        &self,
        change: impl FnOnce(&Connection) -> Result<(), Fault> + Send + 'static,
    ) -> BoxFuture<'static, Result<(), JournalError>> {
        let journal = self.clone();
        Box::pin(async {
            let written = tokio::task::spawn_blocking(move || journal.transact(change)).await;
            written.map_err(|error| JournalError(error.to_string()))?
        })
    }

    fn query<T>(
        &self,
        ask: impl FnOnce(&Connection) -> Result<T, Fault>,
    ) -> Result<T, JournalError> {
        ask(&self.0.connection.lock()).map_err(|fault| self.0.file.error("read", fault))
    }
}

/// A value for `LIMIT`, whose integers are signed.
fn at_most(count: usize) -> i64 {
    count.try_into().unwrap_or(i64::MAX)
}

struct RunLease {
    journal: SqliteJournal,
    run: RunId,
    _held: Held,
}

impl Drop for RunLease {
    fn drop(&mut self) {
        // The next holder must find all that this one appended.
        self.journal.0.writer.drain(&self.run);
    }
}

impl Journal for SqliteJournal {
    fn lease(&self, run: &RunId) -> Result<Lease, JournalError> {
        let Shared { file, writer, swept, .. } = &*self.0;
        let take = || {
            leases::check_name(run)?;
            let gate = Gate::enter(file.directory())?;
            swept.call_once(|| gate.sweep());
            gate.take(run)
        };
        let held = take().map_err(|fault| file.error("written", fault))?;
        writer.start_afresh(run);
        Ok(Box::new(RunLease { journal: self.clone(), run: run.clone(), _held: held }))
    }

    fn answers(&self, run: &RunId) -> Result<Vec<(String, Answer)>, JournalError> {
        self.query(|connection| approvals::unused_answers(connection, run))
    }

    fn append(&self, run: &RunId, event: &Arc<Event>) {
        self.0.writer.append(run, event);
    }

    fn acknowledge(&self, run: &RunId) -> BoxFuture<'_, Result<(), JournalError>> {
        self.0.writer.acknowledge(run)
    }

    fn read(&self, run: &RunId, from: u64, count: usize) -> Result<Vec<Arc<Event>>, JournalError> {
        self.query(|connection| events::page(connection, run, from, count))
    }

    fn directory(&self) -> Option<&Path> {
        Some(self.0.file.directory())
    }

    fn file_labels(&self) -> Option<Arc<dyn FileLabels>> {
        Some(Arc::new(self.clone()))
    }

    fn memory_store(&self) -> Option<Arc<dyn Memories>> {
        Some(Arc::new(self.clone()))
    }

    fn completed(&self, team: &str, count: usize) -> Result<Vec<RunId>, JournalError> {
        let select =
            "SELECT id FROM runs WHERE team = ? AND status = 'completed' ORDER BY key DESC LIMIT ?";
        self.query(|connection| {
            let id = |row: &rusqlite::Row<'_>| Ok(RunId(row.get::<_, String>(0)?.into()));
            connection.prepare(select)?.query_and_then((team, at_most(count)), id)?.collect()
        })
    }

    fn note_exported(&self, run: &RunId, seq: u64) {
        let update = "UPDATE runs SET exported = max(exported, ?) WHERE id = ?";
        let _ = self.transact(|connection| {
            Ok(connection.prepare_cached(update)?.execute((seq, &*run.0))?)
        });
    }

    fn exported(&self, run: &RunId) -> u64 {
        let select = "SELECT exported FROM runs WHERE id = ?";
        self.query(|connection| Ok(connection.query_row(select, [&*run.0], |row| row.get(0))?))
            .unwrap_or(0)
    }

    fn scan(&self, run: &RunId, visit: &mut dyn FnMut(Event)) -> Result<(), JournalError> {
        events::scan(&self.0.file, run, visit).map_err(|fault| self.0.file.error("read", fault))
    }
}
