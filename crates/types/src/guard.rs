//! What the guards around the gate did, and where memories are kept.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Label, Text, kind::words};

/// The number under which an input's answer is held for a person. No task makes so many calls.
pub const HELD_ANSWER: u32 = u32::MAX - 2;

words! {
    /// What a guard did.
    GuardAction {
        /// It looked, at a price, and found nothing.
        Passed = "passed",
        /// It changed nothing but the risk, if that.
        Flagged = "flagged",
        /// It put masks in the place of secrets.
        Masked = "masked",
        /// It raised a result's sensitivity.
        Raised = "raised",
        /// It took parts of a text out.
        Redacted = "redacted",
        /// It kept a whole text from its reader.
        Withheld = "withheld",
        /// It had the input wait for a person.
        Paused = "paused",
    }
}

/// One thing that a guard did. It never quotes what was found.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Guarding {
    /// The key that configures the guard.
    pub rule: Text,
    /// What it did.
    pub action: GuardAction,
    /// What it found, and where.
    pub what: Text,
    /// The label that it gave a result, if that is worse than the result's own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub label: Option<Label>,
}

impl Guarding {
    /// One that changed no label.
    pub fn new(rule: impl Into<Text>, action: GuardAction, what: impl Into<Text>) -> Self {
        Self { rule: rule.into(), action, what: what.into(), label: None }
    }
}

words! {
    /// Who shares a memory. None is ever shared by two principals or two tenants.
    Scope {
        /// One input, with all the tasks that descend from it.
        Task = "task",
        /// All inputs of one run: a blackboard.
        Run = "run",
        /// The later runs of this team for the same principal.
        Team = "team",
        /// The later runs of any team for the same principal.
        User = "user",
    }
}

impl Scope {
    /// Whether its entries outlast the run that wrote them.
    pub const fn is_lasting(self) -> bool {
        matches!(self, Self::Team | Self::User)
    }
}
