//! How to take back one call of a file tool, given what its files held then and hold now. No IO.

use std::{borrow::Cow, sync::Arc};

use remuda_team::Builtin;
use remuda_types::Snapshot;
use serde_json::Value;

use super::change::Edit;
use crate::WrittenFiles;

const CHANGED: &str = "The file has changed since the run wrote it.";
const AS_BEFORE: &str = "The file is as it was before.";

/// What undoing a call of a file tool comes to.
#[derive(Debug)]
pub enum Plan {
    /// Nothing is left to take back.
    Already(&'static str),
    /// There is no way, for this reason.
    Cannot(String),
    /// It could lose a later change.
    Refused(String),
    /// This step, which these words describe.
    Take(Step, &'static str),
}

/// One change to the files of a tool. Its paths are relative to the root.
#[derive(Clone, Debug)]
pub enum Step {
    /// Make a file as in a snapshot.
    Put {
        /// The file.
        path: String,
        /// What it must still hold.
        expected: Arc<Snapshot>,
        /// What it is to hold.
        held: Arc<Snapshot>,
    },
    /// Move a file to where there is none.
    Move {
        /// Where it is.
        path: String,
        /// Where it is to be.
        to: String,
    },
}

impl WrittenFiles {
    /// How to undo a call with these arguments.
    ///
    /// `before` has a snapshot for each attempt at the call. `now` is what its `path` holds, and `to`
    /// what its `to` does. `finished` is whether the call is known to have taken effect.
    pub fn plan(
        &self,
        arguments: &Value,
        before: &[Arc<Snapshot>],
        (now, to): (Arc<Snapshot>, Option<Arc<Snapshot>>),
        finished: bool,
    ) -> Plan {
        let text = |name| arguments[name].as_str().unwrap_or_default().to_owned();
        // Where a model wrote a mask, the file got the secret.
        let meant = |name, file: &str| self.0.unmask(&text(name), file).map(Cow::into_owned);
        let is_written = |held: &Snapshot| matches!(held, Snapshot::Text(file) if meant("content", file).as_ref() == Some(file));
        // A call that was made again after a crash may have found its own work there.
        let earliest = before.first();
        let before = match self.0.builtin {
            Builtin::WriteFile => before.iter().rfind(|held| !is_written(held)).or(earliest),
            Builtin::DeleteFile => {
                before.iter().rfind(|held| ***held != Snapshot::Absent).or(earliest)
            }
            _ => earliest,
        };
        let Some(before) = before else {
            return Plan::Cannot("What the file held before was not kept.".into());
        };
        if let Some(to) = to {
            let (gone, arrived) = (*now == Snapshot::Absent, *to != Snapshot::Absent);
            return match (gone, arrived) {
                _ if !finished && **before != Snapshot::Absent => {
                    Plan::Already("The move found its target taken.")
                }
                (true, true) => Plan::Take(
                    Step::Move { path: text("to"), to: text("path") },
                    "Move the file back.",
                ),
                (false, false) => Plan::Already("The file is where it was before."),
                (true, false) => {
                    Plan::Refused("The file is no longer where the run moved it.".into())
                }
                (false, true) => Plan::Refused("Another file now has the old name.".into()),
            };
        }
        let put = |held, what| {
            Plan::Take(Step::Put { path: text("path"), expected: now.clone(), held }, what)
        };
        match (self.0.builtin, contents(before), contents(&now)) {
            (_, Snapshot::Lost(why), _) => {
                Plan::Cannot(format!("What the file held before could not be kept. {why}"))
            }
            (_, then, now) if then == now => Plan::Already(AS_BEFORE),
            (_, _, Snapshot::Lost(why)) => {
                Plan::Refused(format!("The file cannot be compared with what the run left. {why}"))
            }
            (Builtin::WriteFile, Snapshot::Absent, now) if is_written(now) => {
                put(before.clone(), "Remove the file, which the run made.")
            }
            (Builtin::WriteFile, _, now) if is_written(now) => {
                put(before.clone(), "Put back what the file held.")
            }
            (Builtin::DeleteFile, _, Snapshot::Absent) => {
                put(before.clone(), "Bring the file back.")
            }
            (Builtin::DeleteFile, ..) => Plan::Refused("Another file now has that name.".into()),
            (Builtin::EditFile, Snapshot::Text(then), Snapshot::Text(now)) => {
                let [old, new] = ["old", "new"].map(|name| meant(name, then).unwrap_or_default());
                let edit = Edit { old: &old, new: &new, ..Edit::of(arguments) };
                let edited = edit.apply(then, self.0.max_file_bytes).ok().map(|(edited, _)| edited);
                if edited.as_ref() == Some(now) {
                    return put(before.clone(), "Put back what the file held.");
                }
                let back = Edit { old: edit.new, new: edit.old, all: false };
                let back =
                    |text: &str| back.apply(text, self.0.max_file_bytes).ok().map(|(text, _)| text);
                // The new text marks the place only if it did so just after the edit.
                match back(now).filter(|_| {
                    finished && edited.and_then(|text| back(&text)).as_ref() == Some(then)
                }) {
                    Some(text) => put(
                        Snapshot::Text(text).into(),
                        "Take the edit back, and keep the file's other changes.",
                    ),
                    None => Plan::Refused(CHANGED.into()),
                }
            }
            _ => Plan::Refused(CHANGED.into()),
        }
    }
}

fn contents(snapshot: &Snapshot) -> &Snapshot {
    match snapshot {
        Snapshot::Removed(_, held) => held,
        held => held,
    }
}
