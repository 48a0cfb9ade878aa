mod contract;
mod conversations;
mod damage;
mod every_journal;
mod lists;

use std::{collections::BTreeMap, fs, sync::Arc, time::Duration};

use remuda_types::{Answer, Event, EventKind, Label, RunId, Sensitivity, Status, Trust};
use rusqlite::Connection;
use tempfile::TempDir;

use self::every_journal::*;
use crate::{FileLabels, Journal, JournalError, SqliteJournal};

/// A state directory.
struct State(TempDir);

impl State {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    /// One with the journal of format 1, whose run is `first`.
    fn of_format_1() -> Self {
        let state = Self::new();
        state.sql().execute_batch(include_str!("format1.sql")).unwrap();
        state
    }

    fn open(&self) -> SqliteJournal {
        SqliteJournal::open(&self.0).unwrap()
    }

    fn file(&self) -> std::path::PathBuf {
        self.0.path().join("journal.sqlite")
    }

    fn sql(&self) -> Connection {
        Connection::open(self.file()).unwrap()
    }

    fn files(&self) -> BTreeMap<String, Vec<u8>> {
        let entries = fs::read_dir(&self.0).unwrap().map(Result::unwrap);
        entries
            .map(|e| (e.file_name().into_string().unwrap(), fs::read(e.path()).unwrap()))
            .collect()
    }
}

fn end(status: Status) -> EventKind {
    EventKind::RunFinished { status, reason: None, detail: None }
}

/// The events of the run of format 1.
fn every_kind() -> Vec<EventKind> {
    let state = State::of_format_1();
    scanned(&state.open(), "first").unwrap().into_iter().map(|event| event.kind).collect()
}
