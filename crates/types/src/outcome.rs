//! How a task, an input or a run ended.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Label, Text, kind::words};

words! {
    /// How work ended. A batch takes the latest variant that any of its inputs has.
    Status {
        /// It has an answer.
        Completed = "completed",
        /// Something went wrong.
        Failed = "failed",
        /// It can go on only after a person decides on a held call.
        Waiting = "waiting",
        /// A limit ended it.
        Stopped = "stopped",
        /// Its owner ended it.
        Cancelled = "cancelled",
    }
}

/// The end of a task or an input.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Outcome {
    /// How it ended.
    pub status: Status,
    /// What failed, or the key that stopped it, such as `budget.tokens`.
    pub reason: Option<Text>,
    /// A stop, explained in a sentence.
    pub detail: Option<Text>,
    /// The answer, or as much of it as was finished.
    pub output: Option<Text>,
    /// The label of all of the above.
    pub label: Label,
}

impl Outcome {
    /// An ending with nothing to say but its status.
    pub fn bare(status: Status) -> Self {
        Self { status, reason: None, detail: None, output: None, label: Label::CLEAN }
    }

    /// An answer.
    pub fn completed(output: impl Into<Text>) -> Self {
        Self { output: Some(output.into()), ..Self::bare(Status::Completed) }
    }

    /// A failure.
    pub fn failed(reason: impl Into<Text>) -> Self {
        Self { reason: Some(reason.into()), ..Self::bare(Status::Failed) }
    }

    /// Why it did not complete, in as many words as it has.
    pub fn why(&self) -> &str {
        self.detail.as_deref().or(self.reason.as_deref()).unwrap_or(self.status.as_str())
    }

    /// A stop by the limit that `key` names.
    pub fn stopped(key: impl Into<Text>, detail: impl Into<Text>) -> Self {
        Self {
            reason: Some(key.into()),
            detail: Some(detail.into()),
            ..Self::bare(Status::Stopped)
        }
    }
}
