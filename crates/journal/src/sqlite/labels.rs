//! The labels of files, which all runs and teams of a state directory share. Pruning leaves them.

use std::collections::BTreeMap;

use futures_util::future::BoxFuture;
use remuda_types::Label;
use rusqlite::OptionalExtension;

use super::{SqliteJournal, file::Fault};
use crate::{
    FileLabels, JournalError,
    labels::{LABELS, beneath, holders, number},
};

/// The highest label in use below `?1`, and whether a place has it. Few of the labels are ever in use.
const NEXT: &str = "SELECT label,
    EXISTS (SELECT 1 FROM labels WHERE label = used.label AND place >= ?2 AND place < ?3)
    OR EXISTS (SELECT 1 FROM json_each(?4) CROSS JOIN labels WHERE label = used.label AND place = value)
    FROM labels AS used WHERE label < ?1 ORDER BY label DESC LIMIT 1";
const WITHIN: &str = "place = ?1 OR place >= ?2 AND place < ?3";

fn label(at: u8) -> Result<Label, Fault> {
    LABELS.get(usize::from(at)).copied().ok_or_else(|| Fault::Damaged(format!("{at} is no label")))
}

impl FileLabels for SqliteJournal {
    fn raise(&self, places: Vec<String>, label: Label) -> BoxFuture<'_, Result<(), JournalError>> {
        self.transact_aside(move |connection| {
            let mut insert =
                connection.prepare_cached("INSERT OR IGNORE INTO labels VALUES (?, ?)")?;
            places
                .iter()
                .try_for_each(|place| Ok(insert.execute((number(label), place)).map(drop)?))
        })
    }

    fn worst(&self, place: &str, mut known: Label) -> Result<Label, JournalError> {
        let [from, to] = beneath(place);
        self.query(|connection| {
            let above = serde_json::to_string(&holders(place).collect::<Vec<_>>())?;
            let (mut next, mut below) = (connection.prepare_cached(NEXT)?, u8::MAX);
            while let Some((at, is_here)) =
                next.query_row((below, &from, &to, &above), |row| row.try_into()).optional()?
            {
                if is_here {
                    known = known.join(label(at)?);
                }
                below = at;
            }
            Ok(known)
        })
    }
}

impl SqliteJournal {
    /// The labels of `place`, of the folders above it and of all that is beneath it, or else of every place.
    pub fn labels(&self, place: Option<&str>) -> Result<BTreeMap<String, Label>, JournalError> {
        let [from, to] = beneath(place.unwrap_or_default());
        let select = format!(
            "SELECT label, place FROM labels
             WHERE ?1 IS NULL OR {WITHIN} OR place LIKE '%/' AND instr(?1, place) = 1"
        );
        self.query(|connection| {
            let (mut select, mut found) = (connection.prepare(&select)?, BTreeMap::new());
            for row in select.query_map((place, from, to), |row| row.try_into())? {
                let (at, place): (u8, String) = row?;
                let known = found.entry(place).or_insert(Label::CLEAN);
                *known = label(at)?.join(*known);
            }
            Ok(found)
        })
    }

    /// Forgets the labels of `place` and of all that is beneath it.
    pub fn clear_labels(&self, place: &str) -> Result<(), JournalError> {
        let ([from, to], delete) = (beneath(place), format!("DELETE FROM labels WHERE {WITHIN}"));
        self.transact(|connection| Ok(connection.execute(&delete, (place, from, to)).map(drop)?))
    }
}
