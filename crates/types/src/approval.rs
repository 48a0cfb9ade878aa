//! Calls that are held for a person, and what that person says.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Effect, Endorsement, Label, RunId, Text};

/// Stands for the number of a call in the events of a request to let a paused input go on.
pub const PAUSED_INPUT: u32 = u32::MAX - 1;
/// The same for a paused run.
pub const PAUSED_RUN: u32 = u32::MAX;

/// A held call, in the core's words and never the model's. Only `arguments`, and the values in
/// `target` and `endorsable`, were written by an agent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ApprovalRequest {
    /// Names this one call. A decision on it is used once.
    pub id: String,
    /// The run that it belongs to.
    pub run: RunId,
    /// The agent that proposed it.
    pub agent: String,
    /// The tool.
    pub tool: String,
    /// Exactly what the tool would be given.
    pub arguments: Value,
    /// The tool's declared effect.
    pub effect: Option<Effect>,
    /// What approving it does.
    pub action: String,
    /// The destinations or the file that it acts on, where the contract says which those are.
    pub target: Vec<String>,
    /// The arguments whose values would leave for someone else.
    pub leaving: Vec<String>,
    /// The label of those values: that of the task which wrote them.
    pub label: Label,
    /// The effect's level, and what could go wrong.
    pub risk: String,
    /// The rule that held it.
    pub rule: Text,
    /// Why that rule applies.
    pub why: Text,
    /// What the person can do instead of approving.
    pub alternatives: Vec<String>,
    /// The values for lack of which it is held, if that is the only reason. An answer may endorse them.
    #[serde(default)]
    pub endorsable: Vec<Endorsement>,
    /// When it counts as denied if nobody has decided, in milliseconds since 1970.
    pub expires_unix_ms: u64,
}

/// What a person said about a held call.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Answer {
    /// Whether the call may run.
    pub approved: bool,
    /// What the agent is told with a denial.
    pub reason: Option<Text>,
    /// Who said so, or by which way it came.
    pub by: Text,
    /// Whether the call's `endorsable` values need no approval for the rest of the run.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub endorse: bool,
}

impl Answer {
    /// Lets the call run, once.
    pub fn approval(by: impl Into<Text>) -> Self {
        Self { approved: true, reason: None, by: by.into(), endorse: false }
    }

    /// Lets the call run, and endorses its values.
    pub fn endorsement(by: impl Into<Text>) -> Self {
        Self { endorse: true, ..Self::approval(by) }
    }

    /// Refuses the call.
    pub fn denial(by: impl Into<Text>, reason: Option<Text>) -> Self {
        Self { approved: false, reason, ..Self::approval(by) }
    }

    /// What it endorses, as an answer to `request`.
    pub fn endorsed<'a>(&self, request: &'a ApprovalRequest) -> &'a [Endorsement] {
        if self.approved && self.endorse { &request.endorsable } else { &[] }
    }
}
