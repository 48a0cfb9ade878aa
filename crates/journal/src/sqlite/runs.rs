//! The list of runs, which is kept in step with their events so that it is read without them.

use std::{fmt, sync::Arc, time::Duration};

use remuda_types::{Event, EventKind, InputId, RunId, Session, Status, Text, Usage, unix_ms};
use rusqlite::{Connection, OptionalExtension, Row, params};
use serde::{Serialize, Serializer};

use super::{
    SqliteJournal, approvals, at_most, conversations,
    events::{self, no_run},
    file::{self, Fault},
    leases::Gate,
    served,
};
use crate::JournalError;

/// How much of its first input a run's row keeps.
const TASK_BYTES: usize = 200;
/// The columns that [`read_row`] reads.
pub(super) const ROW: &str =
    "id, team, status, reason, started, updated, inputs, task, principal, usage, simulated";

/// Where a stored run stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RunStatus {
    /// It has not ended, and a process holds its lease.
    Running,
    /// It has not ended, and its process is gone.
    Interrupted,
    /// Its latest session ended so.
    Ended(Status),
}

impl RunStatus {
    /// The word for it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Interrupted => "interrupted",
            Self::Ended(status) => status.as_str(),
        }
    }
}

impl fmt::Display for RunStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl Serialize for RunStatus {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

/// A stored run in brief.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct RunRow {
    /// Its id.
    pub run: RunId,
    /// Its team's name.
    pub team: Text,
    /// Where it stands.
    pub status: RunStatus,
    /// Why it ended so.
    pub reason: Option<Text>,
    /// When it started, in milliseconds since 1970.
    pub started_unix_ms: u64,
    /// When its latest event was stored.
    pub updated_unix_ms: u64,
    /// How many inputs it has.
    pub inputs: u64,
    /// The start of its first input.
    pub task: Text,
    /// The user that it acts for.
    pub principal: Option<Text>,
    /// What it has spent, over all of its sessions.
    pub usage: Usage,
    /// Whether any session of it had a simulated model.
    pub simulated: bool,
}

/// Adds events to a run. If they do not follow its stored ones, it is `Unfit` and nothing is written.
pub(super) fn extend(
    connection: &Connection,
    run: &RunId,
    events: &[Arc<Event>],
    buffer: &mut Vec<u8>,
) -> Result<(), Fault> {
    let stored: Option<(i64, u64, String, bool)> = connection
        .prepare_cached("SELECT key, events, usage, tenant IS NOT NULL FROM runs WHERE id = ?")?
        .query_row([&*run.0], |row| row.try_into())
        .optional()?;
    let count = stored.as_ref().map_or(0, |(_, count, ..)| *count);
    let may_be_served = stored.as_ref().is_none_or(|(.., is_served)| *is_served);
    if let Some((due, event)) = (count..).zip(events).find(|(due, event)| event.seq != *due) {
        let seq = event.seq;
        return Err(Fault::Unfit(format!("the run {run} gave event {seq} where {due} was due")));
    }
    let (key, mut usage) = match stored {
        Some((key, _, usage, _)) => (key, serde_json::from_str(&usage)?),
        None => {
            let new = "INSERT INTO runs (id, started, updated, usage) VALUES (?1, ?2, ?2, '')";
            (connection.prepare_cached(new)?.insert(params![&*run.0, unix_ms()])?, Usage::default())
        }
    };
    let mut spent = Usage::default();
    for event in events {
        spent += event.kind.usage().unwrap_or_default();
        apply(connection, key, event)?;
        approvals::apply(connection, key, &event.kind)?;
    }
    usage += spent;
    if may_be_served && spent != Usage::default() {
        served::charge(connection, key, spent)?;
    }
    connection
        .prepare_cached(
            "UPDATE runs SET events = events + ?, updated = ?, usage = ? WHERE key = ?",
        )?
        .execute(params![events.len(), unix_ms(), serde_json::to_string(&usage)?, key])?;
    events::insert(connection, key, events, buffer)
}

fn apply(connection: &Connection, key: i64, event: &Event) -> Result<(), Fault> {
    let set = |columns: &str, values: &[&dyn rusqlite::ToSql]| {
        let update = format!("UPDATE runs SET {columns} WHERE key = ?");
        connection.prepare_cached(&update)?.execute(&*[values, params![key]].concat())
    };
    let begin = |session: &Session| {
        set(
            "session = ?, team = ?, simulated = simulated OR ?, status = NULL, reason = NULL",
            params![event.seq, &*session.cast.team, session.simulated],
        )
    };
    match &event.kind {
        EventKind::RunStarted { session, inputs, principal, caller } => {
            begin(session)?;
            caller.iter().try_for_each(|caller| served::begin(connection, key, caller))?;
            let values = params![session.unix_ms, inputs, principal.as_deref()];
            set("started = ?, inputs = ?, principal = ?", values)?
        }
        EventKind::RunResumed { session, .. } => begin(session)?,
        EventKind::InputQueued { input: InputId(0), assignment } => {
            set("task = ?", params![start_of(&assignment.task)])?
        }
        EventKind::RunFinished { status, reason, .. } => {
            set("status = ?, reason = ?", params![status.as_str(), reason.as_deref()])?
        }
        _ => 0,
    };
    Ok(())
}

/// Whole words only, since the start of a secret is no longer known for one.
fn start_of(task: &str) -> &str {
    let (start, rest) = task.split_at(task.floor_char_boundary(TASK_BYTES));
    let is_in_word = |c: char| c.is_ascii_graphic() && c != '"';
    match start.trim_end_matches(is_in_word) {
        _ if !rest.starts_with(is_in_word) => start,
        "" => "…",
        words => words,
    }
}

pub(super) fn read_row(row: &Row<'_>) -> Result<RunRow, Fault> {
    let text = |at| row.get::<_, Option<String>>(at).map(|text| text.map(Text::from));
    let status = row.get::<_, Option<String>>(2)?.map(|word| serde_json::from_value(word.into()));
    Ok(RunRow {
        run: RunId(text(0)?.unwrap_or_default()),
        team: text(1)?.unwrap_or_default(),
        status: status.transpose()?.map_or(RunStatus::Interrupted, RunStatus::Ended),
        reason: text(3)?,
        started_unix_ms: row.get(4)?,
        updated_unix_ms: row.get(5)?,
        inputs: row.get(6)?,
        task: text(7)?.unwrap_or_default(),
        principal: text(8)?,
        usage: serde_json::from_str(&row.get::<_, String>(9)?)?,
        simulated: row.get(10)?,
    })
}

impl SqliteJournal {
    /// Up to `limit` runs, newest first.
    pub fn runs(&self, limit: usize) -> Result<Vec<RunRow>, JournalError> {
        self.rows("ORDER BY key DESC LIMIT ?", &at_most(limit))
    }

    /// Where one run stands.
    pub fn status(&self, run: &RunId) -> Result<RunStatus, JournalError> {
        let row = self.rows("WHERE id = ?", &&*run.0)?.pop();
        row.map(|row| row.status).ok_or_else(|| self.0.file.error("read", no_run(&run.0)))
    }

    fn rows(&self, which: &str, value: &dyn rusqlite::ToSql) -> Result<Vec<RunRow>, JournalError> {
        let file = &self.0.file;
        let leased = || {
            let leased = Gate::enter(file.directory()).and_then(|gate| gate.leased());
            leased.map_err(|error| file.error("read", error.into()))
        };
        // Before and after, so that a run which ends or starts meanwhile is not called interrupted.
        let mut live = leased()?;
        let mut rows: Vec<RunRow> = self.query(|connection| {
            let mut select =
                connection.prepare_cached(&format!("SELECT {ROW} FROM runs {which}"))?;
            select.query_and_then([value], read_row)?.collect()
        })?;
        live.append(&mut leased()?);
        for row in &mut rows {
            if row.status == RunStatus::Interrupted && live.contains(&*row.run.0) {
                row.status = RunStatus::Running;
            }
        }
        Ok(rows)
    }

    /// The run that `text` names: its id, a start or an end that only its id has, or `last`.
    pub fn find(&self, text: &str) -> Result<RunId, JournalError> {
        let text = text.trim();
        self.query(|connection| {
            let ids = |which: &str| -> Result<Vec<String>, rusqlite::Error> {
                let mut select =
                    connection.prepare(&format!("SELECT id FROM runs WHERE {which}"))?;
                select.query_map([text], |row| row.get(0))?.collect()
            };
            let mut found = ids("id = ?1")?;
            if found.is_empty() {
                found = ids(match &*text.to_ascii_lowercase() {
                    "last" => "?1 IS NOT NULL ORDER BY key DESC LIMIT 1",
                    "" => return Err(Fault::Refused("the id of a run cannot be empty".into())),
                    _ => {
                        "lower(?1) IN (substr(id, 1, length(?1)), substr(id, -length(?1))) LIMIT 2"
                    }
                })?;
            }
            match found.as_slice() {
                [] => Err(no_run(text)),
                [only] => Ok(RunId(only.as_str().into())),
                [one, other, ..] => Err(Fault::Refused(format!(
                    "more than one run matches {text}, such as {one} and {other}"
                ))),
            }
        })
    }

    /// How many events a run has, which is none if there is no such run.
    pub fn count(&self, run: &RunId) -> Result<u64, JournalError> {
        let select = "SELECT events FROM runs WHERE id = ?";
        let count =
            |connection: &Connection| connection.query_row(select, [&*run.0], |row| row.get(0));
        self.query(|connection| Ok(count(connection).optional()?.unwrap_or(0)))
    }

    /// The terms of a run's latest session, without reading the run.
    pub fn session(&self, run: &RunId) -> Result<Arc<Session>, JournalError> {
        self.query(|connection| {
            let mut select = connection.prepare_cached("SELECT session FROM runs WHERE id = ?")?;
            let seq = select.query_row([&*run.0], |row| row.get(0)).optional()?;
            let page = events::page(connection, run, seq.ok_or_else(|| no_run(&run.0))?, 1)?;
            match page.first().map(|event| &event.kind) {
                Some(
                    EventKind::RunStarted { session, .. } | EventKind::RunResumed { session, .. },
                ) => Ok(session.clone()),
                _ => Err(Fault::Damaged(format!("the run {run} has no start"))),
            }
        })
    }

    /// Erases the runs whose latest event is `older_than` this, and says how many. Runs that are
    /// interrupted, waiting, paused or stopped are kept unless `unfinished` is set, and leased ones always are.
    pub fn prune(&self, older_than: Duration, unfinished: bool) -> Result<u64, JournalError> {
        let file = &self.0.file;
        let age = u64::try_from(older_than.as_millis()).unwrap_or(u64::MAX);
        let Some(before) = unix_ms().checked_sub(age) else { return Ok(0) };
        let prune = || {
            let connection = file.reader()?;
            let erased = erase(&connection, &Gate::enter(file.directory())?, before, unfinished)?;
            if erased > 0 {
                // Rewriting gives the space back, and drops stray copies in pages and in the log.
                connection.execute_batch("VACUUM; PRAGMA wal_checkpoint(truncate);")?;
            }
            Ok(erased)
        };
        prune().map_err(|fault| file.error("pruned", fault))
    }
}

/// Under the gate, no run can be resumed between the look at its lease and its removal.
fn erase(
    connection: &Connection,
    gate: &Gate,
    before: u64,
    unfinished: bool,
) -> Result<u64, Fault> {
    gate.sweep();
    let leased = serde_json::to_string(&gate.leased()?)?;
    let transaction = file::begin(connection)?;
    let old = "SELECT key FROM runs WHERE updated <= ?1
               AND (?2 OR status IN ('completed', 'failed')
                   OR status = 'cancelled' AND ifnull(reason, '') NOT IN ('paused', 'shutdown'))
               AND id NOT IN (SELECT value FROM json_each(?3))";
    let delete = |rows: &str| {
        transaction
            .execute(&format!("DELETE FROM {rows} IN ({old})"), params![before, unfinished, leased])
    };
    delete("events WHERE run")?;
    delete("approvals WHERE run")?;
    let erased = delete("runs WHERE key")?;
    conversations::sweep(&transaction)?;
    transaction.execute(
        "DELETE FROM memories WHERE shelf ->> 'scope' IN ('task', 'run') AND run NOT IN (SELECT id FROM runs)",
        [],
    )?;
    transaction.commit()?;
    Ok(erased as u64)
}
