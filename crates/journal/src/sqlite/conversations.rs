//! Conversations that events carry, stored once.
//!
//! A follow-up and a task with `history` each start from all that was said before them. A copy for each
//! would grow with the square of a chain's length, so a row holds only what it adds to an earlier row.

use std::sync::Arc;

use remuda_types::{Event, EventKind, Message};
use rusqlite::{Connection, OptionalExtension, params};
use sha2::{Digest, Sha256};

use super::file::Fault;

/// A shorter conversation stays in its event.
const SHORTEST_BYTES: usize = 2 << 10;

fn carried(kind: &EventKind) -> Option<&[Message]> {
    match kind {
        EventKind::InputQueued { assignment, .. } => Some(&assignment.earlier.as_ref()?.messages),
        EventKind::TaskSent { history, .. } => Some(history),
        _ => None,
    }
}

fn carried_mut(kind: &mut EventKind) -> Option<&mut Vec<Message>> {
    match kind {
        EventKind::InputQueued { assignment, .. } => {
            Some(&mut Arc::make_mut(assignment.earlier.as_mut()?).messages)
        }
        EventKind::TaskSent { history, .. } => Some(history),
        _ => None,
    }
}

/// Stores the conversation in `event`, if it has a long one. Gives its key, and the event without it.
pub(super) fn take_out(
    connection: &Connection,
    run: i64,
    event: &Event,
) -> Result<Option<(i64, Event)>, Fault> {
    let Some(messages @ [_, ..]) = carried(&event.kind) else { return Ok(None) };
    let mut lines = Vec::new();
    for message in messages {
        serde_json::to_writer(&mut lines, message)?;
        lines.push(b'\n');
    }
    if lines.len() < SHORTEST_BYTES {
        return Ok(None);
    }
    let key = store(connection, &lines)?;
    connection
        .prepare_cached("INSERT OR IGNORE INTO conversation_uses VALUES (?, ?)")?
        .execute([run, key])?;
    let mut bare = event.clone();
    carried_mut(&mut bare.kind).map(std::mem::take);
    Ok(Some((key, bare)))
}

/// Adds what `lines` has after the longest start of it that is stored.
fn store(connection: &Connection, lines: &[u8]) -> Result<i64, Fault> {
    let (mut hasher, mut starts, mut end) = (Sha256::new(), Vec::new(), 0);
    for line in lines.split_inclusive(|&byte| byte == b'\n') {
        hasher.update(line);
        end += line.len();
        starts.push((end, hasher.clone().finalize()));
    }
    let mut find = connection.prepare_cached("SELECT key FROM conversations WHERE hash = ?")?;
    let stored = starts.iter().rev().find_map(|(end, hash)| {
        let key = find.query_row([&hash[..]], |row| row.get::<_, i64>(0)).optional();
        key.map(|key| key.map(|key| (key, &lines[*end..]))).transpose()
    });
    let (parent, rest) = match stored.transpose()? {
        Some((key, [])) => return Ok(key),
        Some((key, rest)) => (Some(key), rest),
        None => (None, lines),
    };
    let new = "INSERT INTO conversations (parent, hash, lines) VALUES (?, ?, CAST(? AS TEXT))";
    Ok(connection.prepare_cached(new)?.insert(params![parent, &hasher.finalize()[..], rest])?)
}

/// Gives `event` the conversation of this key. False if that is missing or has changed.
pub(super) fn put_back(
    connection: &Connection,
    key: i64,
    event: &mut Event,
) -> Result<bool, Fault> {
    let mut select = connection.prepare_cached(
        "WITH RECURSIVE chain(link) AS (
             SELECT ? UNION SELECT parent FROM conversations JOIN chain ON key = link
         ) SELECT lines, hash FROM conversations WHERE key IN chain ORDER BY key",
    )?;
    let (mut rows, mut lines, mut hash) = (select.query([key])?, Vec::new(), Vec::<u8>::new());
    while let Some(row) = rows.next()? {
        lines.extend(row.get_ref(0)?.as_bytes().unwrap_or_default());
        hash = row.get(1)?;
    }
    let Some(place) = carried_mut(&mut event.kind).filter(|_| Sha256::digest(&lines)[..] == hash)
    else {
        return Ok(false);
    };
    *place = serde_json::Deserializer::from_slice(&lines).into_iter().collect::<Result<_, _>>()?;
    Ok(true)
}

/// Erases those that are no part of any run that is left.
pub(super) fn sweep(connection: &Connection) -> Result<(), Fault> {
    Ok(connection.execute_batch(
        "DELETE FROM conversation_uses WHERE run NOT IN (SELECT key FROM runs);
         WITH RECURSIVE used(link) AS (
             SELECT conversation FROM conversation_uses
             UNION SELECT parent FROM conversations JOIN used ON key = link WHERE parent IS NOT NULL
         ) DELETE FROM conversations WHERE key NOT IN used;",
    )?)
}
