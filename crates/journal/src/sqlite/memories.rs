//! Memories on disk, and what a person can do to them. Pruning leaves those that are meant to last.

use futures_util::future::BoxFuture;
use indexmap::IndexMap;
use remuda_types::{Label, RunId, Text, unix_ms};
use rusqlite::{Connection, params};
use serde::Serialize;

use super::{SqliteJournal, file::Fault};
use crate::{JournalError, Memories, Shelf, Version};

/// A memory, with all of its history.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Entry {
    /// Names it among all shelves.
    pub id: String,
    /// Whose it is.
    #[serde(flatten)]
    pub shelf: Shelf,
    /// What agents call it.
    pub key: Text,
    /// Oldest first.
    pub versions: Vec<Kept>,
}

/// A version in an entry's history.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Kept {
    /// Its place there, from 1.
    pub version: usize,
    /// What was written.
    #[serde(flatten)]
    pub written: Version,
    /// When it was rolled back, if it was.
    pub rolled_back_unix_ms: Option<u64>,
    #[serde(skip)]
    row: i64,
}

impl Entry {
    /// The newest version that has not been rolled back.
    pub fn standing(&self) -> Option<&Kept> {
        self.versions.iter().rfind(|kept| kept.rolled_back_unix_ms.is_none())
    }
}

fn call_name((task, call): (u64, u32)) -> String {
    format!("{task}-{call}")
}

fn insert(
    to: &Connection,
    shelf: &Shelf,
    key: &str,
    version: &Version,
    rolled_back: Option<u64>,
) -> Result<(), Fault> {
    let (run, call) = (version.run.as_ref(), version.call.map(call_name));
    let (name, text) = (serde_json::to_string(shelf)?, serde_json::to_string(version)?);
    to.prepare_cached("INSERT OR IGNORE INTO memories VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)")?
        .execute(params![
            shelf.id(key),
            name,
            key,
            run.map(|run| &*run.0),
            call,
            text,
            rolled_back
        ])?;
    Ok(())
}

/// The entries that have a version which meets `condition` on `value`, oldest first.
fn entries(from: &Connection, condition: &str, value: &str) -> Result<Vec<Entry>, Fault> {
    let mut select = from.prepare(&format!(
        "SELECT number, entry, shelf, key, version, rolled_back FROM memories
         WHERE (shelf, key) IN (SELECT shelf, key FROM memories WHERE {condition}) ORDER BY number"
    ))?;
    let mut found = IndexMap::new();
    for row in select.query_map([value], |row| row.try_into())? {
        let (row, id, shelf, key, written, rolled_back_unix_ms): (_, _, String, String, String, _) =
            row?;
        let new = Entry {
            id,
            shelf: serde_json::from_str(&shelf)?,
            key: (*key).into(),
            versions: vec![],
        };
        let versions = &mut found.entry((shelf, key)).or_insert(new).versions;
        let (version, written) = (versions.len() + 1, serde_json::from_str(&written)?);
        versions.push(Kept { version, written, rolled_back_unix_ms, row });
    }
    Ok(found.into_values().collect())
}

/// The entry that an id or a key names.
fn entry(from: &Connection, name: &str) -> Result<Entry, Fault> {
    let mut found = entries(from, "entry = ?1 OR key = ?1", &Shelf::key(name))?;
    match found.as_slice() {
        [] => Err(Fault::Refused(format!("no memory has the id or the key `{name}`"))),
        [_] => Ok(found.remove(0)),
        [one, other, ..] => Err(Fault::Refused(format!(
            "{} memories have the key `{name}`: name one by its id, such as {} or {}",
            found.len(),
            one.id,
            other.id
        ))),
    }
}

impl Memories for SqliteJournal {
    fn standing(
        &self,
        shelf: &Shelf,
        key: Option<&str>,
    ) -> Result<Vec<(Text, Version)>, JournalError> {
        // Beside `max`, SQLite gives the other columns of the row that has it.
        let select = format!(
            "SELECT key, version, max(number) FROM memories
             WHERE shelf = ?1 AND {} AND rolled_back IS NULL GROUP BY key ORDER BY key",
            if key.is_some() { "key = ?2" } else { "?2 IS NULL" }
        );
        self.query(|connection| {
            let read = |row: &rusqlite::Row<'_>| {
                let (key, version): (String, String) = (row.get(0)?, row.get(1)?);
                Ok((key.into(), serde_json::from_str(&version)?))
            };
            let mut select = connection.prepare_cached(&select)?;
            select.query_and_then((serde_json::to_string(shelf)?, key), read)?.collect()
        })
    }

    fn write(
        &self,
        shelf: Shelf,
        key: Text,
        version: Version,
    ) -> BoxFuture<'_, Result<(), JournalError>> {
        self.transact_aside(move |connection| insert(connection, &shelf, &key, &version, None))
    }

    fn take_back(&self, run: &RunId, call: (u64, u32)) -> Result<(), JournalError> {
        self.transact(|connection| {
            let update = "UPDATE memories SET rolled_back = ?
                          WHERE run = ? AND call = ? AND rolled_back IS NULL";
            connection.execute(update, (unix_ms(), &*run.0, call_name(call)))?;
            Ok(())
        })
    }
}

impl SqliteJournal {
    /// Every entry of every principal, oldest first.
    pub fn memories(&self) -> Result<Vec<Entry>, JournalError> {
        self.query(|connection| entries(connection, "? = ''", ""))
    }

    /// Adds versions from another store, each with its shelf, its key, and when it was rolled back.
    pub fn restore_memories<'a>(
        &self,
        mut versions: impl Iterator<Item = (&'a Shelf, &'a str, &'a Version, Option<u64>)>,
    ) -> Result<(), JournalError> {
        self.transact(|to| {
            versions
                .try_for_each(|(shelf, key, version, when)| insert(to, shelf, key, version, when))
        })
    }

    /// The entry with this id, or the only one with this key.
    pub fn memory(&self, name: &str) -> Result<Entry, JournalError> {
        self.query(|connection| entry(connection, name))
    }

    /// Keeps an entry from being recalled, by a version that has no value and can be rolled back.
    pub fn delete_memory(&self, name: &str, by: &str) -> Result<Entry, JournalError> {
        self.transact(|connection| {
            let found = entry(connection, name)?;
            if found.standing().is_some_and(|kept| kept.written.value.is_some()) {
                let deletion = Version {
                    value: None,
                    label: Label::CLEAN,
                    source: by.into(),
                    run: None,
                    call: None,
                    written_unix_ms: unix_ms(),
                    expires_unix_ms: None,
                };
                insert(connection, &found.shelf, &found.key, &deletion, None)?;
            }
            entry(connection, &found.id)
        })
    }

    /// Erases an entry with all of its history, and gives what it was.
    pub fn purge_memory(&self, name: &str) -> Result<Entry, JournalError> {
        self.transact(|connection| {
            let found = entry(connection, name)?;
            connection.execute("DELETE FROM memories WHERE entry = ?", [&found.id])?;
            Ok(found)
        })
    }

    /// Has the version `to` stand again, or else the one before that which stands.
    pub fn roll_back_memory(&self, name: &str, to: Option<usize>) -> Result<Entry, JournalError> {
        self.transact(|connection| {
            let found = entry(connection, name)?;
            let (id, count) = (&found.id, found.versions.len());
            let kept = match (to, found.standing()) {
                (Some(to), _) if (1..=count).contains(&to) => to,
                (Some(to), _) => {
                    let why = format!("the memory {id} has versions 1 to {count}, and no {to}");
                    return Err(Fault::Refused(why));
                }
                (None, Some(standing)) => standing.version - 1,
                (None, None) => {
                    return Err(Fault::Refused(format!("all of the memory {id} is rolled back")));
                }
            };
            let mut set =
                connection.prepare("UPDATE memories SET rolled_back = ? WHERE number = ?")?;
            for it in found.versions.iter().filter(|it| it.version > kept || Some(it.version) == to)
            {
                let when = it.rolled_back_unix_ms.or(Some(unix_ms())).filter(|_| it.version > kept);
                set.execute((when, it.row))?;
            }
            entry(connection, id)
        })
    }

    /// Rolls back each version that `run` wrote, and gives the entries as they now are. What other runs
    /// wrote later stays.
    pub fn roll_back_memories(&self, run: &RunId) -> Result<Vec<Entry>, JournalError> {
        self.transact(|connection| {
            let update =
                "UPDATE memories SET rolled_back = ? WHERE run = ? AND rolled_back IS NULL";
            connection.execute(update, (unix_ms(), &*run.0))?;
            entries(connection, "run = ?", &run.0)
        })
    }
}
