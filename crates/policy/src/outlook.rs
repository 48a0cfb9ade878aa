//! What becomes of a tool's calls, as far as its contract alone can tell.

use remuda_types::Effect;

use crate::{Approval, Contract, Reach};

/// What becomes of a call whose arguments fit their schema and rules.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outlook {
    /// It runs.
    Allowed,
    /// It runs or is held, by its destinations and by what its task has read.
    Conditional,
    /// A person is asked.
    Held,
    /// It never runs.
    Denied,
}

impl Outlook {
    /// The word for it in a listing.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::Allowed => "allowed",
            Self::Conditional => "held unless proven safe",
            Self::Held => "held",
            Self::Denied => "denied",
        }
    }
}

impl Contract {
    /// What becomes of its calls.
    pub fn outlook(&self) -> Outlook {
        let lists =
            self.arguments.iter().any(|(_, rule)| rule.is_destination() && !rule.allow.is_empty());
        let guarded = self.arguments.iter().any(|(_, rule)| rule.is_guarded());
        let depends = guarded || self.terms.ask_when.is_some();
        let local = if depends { Outlook::Conditional } else { Outlook::Allowed };
        let unproven = self.approval == Some(Approval::Unproven);
        let by_effect = match (self.effect, &self.reach) {
            (Some(Effect::Compute | Effect::Read), _) => local,
            (Some(Effect::Write), _) if self.scope.is_some() => local,
            (_, Reach::Memory(scope)) if scope.is_lasting() => Outlook::Conditional,
            (_, Reach::Memory(_)) => local,
            (Some(Effect::Execute), Reach::Sandbox { network: None }) => local,
            (Some(Effect::Execute), Reach::Sandbox { .. }) => Outlook::Conditional,
            (Some(Effect::Fetch), Reach::Declared) if !lists => return Outlook::Denied,
            (Some(Effect::Fetch), _) => Outlook::Conditional,
            (Some(Effect::Execute), _) => return Outlook::Denied,
            (Some(Effect::Write | Effect::Send | Effect::Spend | Effect::Destroy), _)
                if unproven =>
            {
                Outlook::Conditional
            }
            _ => Outlook::Held,
        };
        if self.approval == Some(Approval::Always) { Outlook::Held } else { by_effect }
    }
}
