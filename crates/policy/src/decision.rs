//! A call at each stage of being decided.

use remuda_types::{AgentId, Endorsement, InputId, Label, Text, ToolId};
use serde_json::Value;

use crate::{Attempt, Facts, Grants, effect::Standing, guard::Leak, limit::Charges};

/// A call as a model proposed it, and what is known of the task that it came from.
#[derive(Clone, Copy, Debug)]
pub struct Call<'a> {
    /// Who proposed it.
    pub agent: AgentId,
    /// The tool.
    pub tool: ToolId,
    /// The arguments as the model wrote them.
    pub arguments: &'a str,
    /// The task's label.
    pub label: Label,
    /// The grants of the callers, where the task came over an edge with `rights: caller`.
    pub cap: Option<&'a Grants>,
    /// The text of the input that the task descends from, if that input is trusted.
    pub trusted_input: Option<&'a str>,
    /// What the system knows of that input.
    pub facts: Facts<'a>,
}

/// The rule that denied or held a call. It never quotes the call's arguments.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ruling {
    /// A stable name: the key in the team file, where there is one.
    pub rule: Text,
    /// Why the rule applies, and what may be done instead.
    pub why: Text,
}

impl Ruling {
    pub(crate) fn new(rule: impl Into<Text>, why: impl Into<Text>) -> Self {
        Self { rule: rule.into(), why: why.into() }
    }
}

/// A call that nothing in itself denies.
#[derive(Debug)]
pub struct Proposal {
    pub(crate) call: Parsed,
    pub(crate) standing: Standing,
    pub(crate) redacted: Vec<(String, Leak)>,
}

impl Proposal {
    /// Exactly what the tool would be given.
    pub fn arguments(&self) -> &Value {
        &self.call.arguments
    }

    /// Each argument that a guard took something out of, and what.
    pub fn redacted(&self) -> &[(String, Leak)] {
        &self.redacted
    }

    /// The same call, held by `ruling` whatever would allow it.
    #[must_use]
    pub fn hold(self, ruling: Ruling) -> Self {
        if self.standing.is_err() { self } else { Self { standing: Err(ruling), ..self } }
    }

    /// The same call, which used its share of the limits in an earlier session if it `is_repeat`.
    #[must_use]
    pub fn repeated(mut self, is_repeat: bool) -> Self {
        self.call.is_repeat = is_repeat;
        self
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Parsed {
    pub(crate) input: InputId,
    pub(crate) attempt: Attempt,
    pub(crate) arguments: Value,
    pub(crate) charges: Charges,
    pub(crate) is_repeat: bool,
}

/// What the policy decided.
#[derive(Debug)]
pub enum Decision {
    /// The call may run.
    Allow(Permit),
    /// It may run only if a person approves.
    Ask(Held),
    /// It may not run.
    Deny(Ruling),
}

/// A call that waits for a person. It has used none of its limits.
#[derive(Debug)]
pub struct Held {
    pub(crate) call: Parsed,
    pub(crate) ruling: Ruling,
    /// How many unknown outcomes the run had had when the person was asked.
    pub(crate) unknowns_seen: u64,
    pub(crate) endorsable: Vec<Endorsement>,
}

impl Held {
    /// The tool.
    pub fn tool(&self) -> ToolId {
        self.call.attempt.tool
    }

    /// Exactly what the tool would be given.
    pub fn arguments(&self) -> &Value {
        &self.call.arguments
    }

    /// Why it is held.
    pub fn ruling(&self) -> &Ruling {
        &self.ruling
    }

    /// The values for lack of which it is held, if that is the only reason.
    pub fn endorsable(&self) -> &[Endorsement] {
        &self.endorsable
    }
}

/// The right to run one call once. It cannot be made elsewhere, copied or stored.
#[derive(Debug)]
pub struct Permit {
    pub(crate) call: Parsed,
    pub(crate) rule: Text,
}

impl Permit {
    /// The tool.
    pub fn tool(&self) -> ToolId {
        self.call.attempt.tool
    }

    /// The rule that allowed it.
    pub fn rule(&self) -> &Text {
        &self.rule
    }

    /// The arguments that were judged: always an object.
    pub fn arguments(&self) -> &Value {
        &self.call.arguments
    }

    /// Spends the permit. A tool gets this value and never the model's text, which another parser
    /// might read differently.
    pub fn into_arguments(self) -> Value {
        self.call.arguments
    }

    /// What to tell [`RunState::unknown`](crate::RunState::unknown) if the call ends without its result.
    pub fn attempt(&self) -> Attempt {
        self.call.attempt.clone()
    }
}
