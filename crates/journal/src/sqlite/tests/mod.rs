mod contract;
mod conversations;
mod damage;
mod labels;
mod lists;

use std::{collections::BTreeMap, fs, sync::Arc, time::Duration};

use futures_util::future::BoxFuture;
use remuda_types::{Answer, Event, EventKind, RunId, Status};
use rusqlite::Connection;
use tempfile::TempDir;

use crate::{Journal, JournalError, SqliteJournal};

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

fn id(run: &str) -> RunId {
    RunId(run.into())
}

fn note(text: &str) -> EventKind {
    EventKind::Restarted { error: text.into(), delay: Duration::ZERO }
}

fn end(status: Status) -> EventKind {
    EventKind::RunFinished { status, reason: None, detail: None }
}

fn yes() -> Answer {
    Answer::approval("ada")
}

fn event(seq: u64, kind: EventKind) -> Arc<Event> {
    Arc::new(Event { seq, at: Duration::from_micros(seq), origin: None, kind })
}

/// Appends events from number `from` on, and gives their acknowledgement.
fn store<'a>(
    journal: &'a dyn Journal,
    run: &str,
    from: u64,
    kinds: impl IntoIterator<Item = EventKind>,
) -> BoxFuture<'a, Result<(), JournalError>> {
    let run = id(run);
    (from..).zip(kinds).for_each(|(seq, kind)| journal.append(&run, &event(seq, kind)));
    journal.acknowledge(&run)
}

fn scanned(journal: &dyn Journal, run: &str) -> Result<Vec<Event>, JournalError> {
    let mut events = Vec::new();
    journal.scan(&id(run), &mut |event| events.push(event)).map(|()| events)
}

/// The events of the run of format 1.
fn every_kind() -> Vec<EventKind> {
    let state = State::of_format_1();
    scanned(&state.open(), "first").unwrap().into_iter().map(|event| event.kind).collect()
}

#[track_caller]
fn refused<T>(result: Result<T, JournalError>, phrase: &str) {
    let error = result.err().map(|error| error.0);
    assert!(error.as_ref().is_some_and(|error| error.contains(phrase)), "{phrase:?}: {error:?}");
}
