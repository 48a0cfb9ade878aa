//! Held calls, and the inbox through which other processes answer them.

use std::sync::Arc;

use indexmap::IndexSet;
use remuda_types::{Answer, ApprovalRequest, EventKind, RunId, unix_ms};
use rusqlite::{Connection, OptionalExtension, params};

use super::{SqliteJournal, file::Fault};
use crate::JournalError;

/// Keeps the table in step with an event of the run that has this `key`.
pub(super) fn apply(connection: &Connection, key: i64, event: &EventKind) -> Result<(), Fault> {
    let settle = |id: &str, state: &str| {
        connection
            .prepare_cached("UPDATE approvals SET state = ? WHERE id = ? AND run = ?")?
            .execute(params![state, id, key])
    };
    match event {
        EventKind::ApprovalRequested { request, .. } => connection
            .prepare_cached(
                "INSERT OR REPLACE INTO approvals (id, run, state, request) VALUES (?, ?, 'held', ?)",
            )?
            .execute(params![request.id, key, serde_json::to_string(request)?])?,
        EventKind::ApprovalDecided { id, answer, .. } if &*answer.by == "expiry" => {
            settle(id, "expired")?
        }
        EventKind::ApprovalDecided { id, .. } => settle(id, "decided")?,
        EventKind::ApprovalWithdrawn { id, .. } => settle(id, "withdrawn")?,
        _ => 0,
    };
    Ok(())
}

pub(super) fn unused_answers(
    connection: &Connection,
    run: &RunId,
) -> Result<Vec<(String, Answer)>, Fault> {
    let mut select = connection.prepare_cached(
        "SELECT id, answer FROM approvals
         WHERE state = 'answered' AND run = (SELECT key FROM runs WHERE id = ?) ORDER BY key",
    )?;
    let answers = select.query_and_then([&*run.0], |row| {
        Ok((row.get(0)?, serde_json::from_str(&row.get::<_, String>(1)?)?))
    })?;
    answers.collect()
}

impl SqliteJournal {
    /// The calls that wait for a decision and have not expired, oldest first: those of one run, or all.
    pub fn held(&self, run: Option<&RunId>) -> Result<Vec<Arc<ApprovalRequest>>, JournalError> {
        let mut held = self.query(|connection| {
            let mut select = connection.prepare_cached(
                "SELECT request FROM approvals WHERE state = 'held'
                 AND (?1 IS NULL OR run = (SELECT key FROM runs WHERE id = ?1)) ORDER BY key",
            )?;
            let requests = select.query_and_then([run.map(|run| &*run.0)], |row| {
                Ok(serde_json::from_str(&row.get::<_, String>(0)?)?)
            })?;
            requests.collect::<Result<Vec<Arc<ApprovalRequest>>, Fault>>()
        })?;
        let now = unix_ms();
        held.retain(|request| request.expires_unix_ms > now);
        Ok(held)
    }

    /// Hands in one answer for all of these held calls, or for none if any of them is not waiting.
    /// A live run takes it up within moments, and any other when it is resumed.
    pub fn answer(
        &self,
        ids: &[String],
        answer: Answer,
    ) -> Result<Vec<Arc<ApprovalRequest>>, JournalError> {
        let ids: IndexSet<_> = ids.iter().collect();
        self.transact(|to| ids.into_iter().map(|id| hand_in(to, id, &answer)).collect())
    }

    /// Whether an answer has been handed in that `run` has yet to use.
    pub fn answered(&self, run: &RunId) -> Result<bool, JournalError> {
        self.query(|connection| Ok(!unused_answers(connection, run)?.is_empty()))
    }
}

fn hand_in(
    connection: &Connection,
    id: &str,
    answer: &Answer,
) -> Result<Arc<ApprovalRequest>, Fault> {
    let mut select =
        connection.prepare_cached("SELECT state, request FROM approvals WHERE id = ?")?;
    let Some((state, request)) =
        select.query_row([id], |row| <(String, String)>::try_from(row)).optional()?
    else {
        return Err(Fault::Refused(format!("there is no held call {}", id.escape_debug())));
    };
    let request: Arc<ApprovalRequest> = serde_json::from_str(&request)?;
    let why = match state.as_str() {
        "held" if answer.endorse && request.endorsable.is_empty() => {
            "is not held for a value that could be endorsed"
        }
        "held" if request.expires_unix_ms > unix_ms() => {
            connection
                .prepare_cached("UPDATE approvals SET state = 'answered', answer = ? WHERE id = ?")?
                .execute([&serde_json::to_string(answer)?, id])?;
            return Ok(request);
        }
        "held" | "expired" => "has expired",
        "withdrawn" => "was withdrawn: nothing waits for it any more",
        _ => "has been decided already",
    };
    Err(Fault::Refused(format!("the call {id} {why}")))
}
