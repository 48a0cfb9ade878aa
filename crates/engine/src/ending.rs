//! Why a task cannot go on.

use remuda_budget::Shortfall;
use remuda_types::{CallResult, Outcome};

/// A call's result, or what keeps its task from going on.
pub(crate) type Called = Result<CallResult, Box<Ending>>;

/// The end of an agent's own work, other than an answer.
pub(crate) struct Ending {
    pub(crate) outcome: Outcome,
    /// The kind of fault, if it is one: something that the agent's breaker counts and a restart might
    /// mend. A limit, a give-up or another agent's failure is none.
    pub(crate) fault: Option<&'static str>,
    /// Whether it is that a scope of the budget has run out.
    pub(crate) spent: bool,
    /// The result of the call that caused it, where that call ran.
    pub(crate) result: Option<CallResult>,
    /// What to show for that call in a write-up, where it stays open.
    pub(crate) stand_in: Option<CallResult>,
}

impl Ending {
    pub(crate) fn fault(kind: &'static str, outcome: Outcome) -> Box<Self> {
        Box::new(Self { outcome, fault: Some(kind), spent: false, result: None, stand_in: None })
    }

    pub(crate) fn spent(outcome: Outcome, stand_in: Option<CallResult>) -> Box<Self> {
        Box::new(Self { outcome, fault: None, spent: true, result: None, stand_in })
    }

    pub(crate) fn after(mut self: Box<Self>, result: CallResult) -> Box<Self> {
        self.result = Some(result);
        self
    }
}

impl From<Outcome> for Box<Ending> {
    fn from(outcome: Outcome) -> Self {
        Self::new(Ending { outcome, fault: None, spent: false, result: None, stand_in: None })
    }
}

impl From<Shortfall> for Box<Ending> {
    fn from(shortfall: Shortfall) -> Self {
        Ending::spent(Outcome::stopped(shortfall.key(), shortfall.to_string()), None)
    }
}
