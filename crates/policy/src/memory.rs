//! What the policy remembers of one input, and the parts of a proof that only such memory can give.

use std::collections::BTreeMap;

use remuda_types::{Effect, Endorsement, Sensitivity, ToolId};
use serde_json::Value;

use crate::{Amount, ArgumentRule, Contract, Role, Ruling, facts::Filler, limit::Meter};

/// Whose data results above `public` may have held, as a set.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Owners(u8);

impl Owners {
    pub(crate) const NOBODY: Self = Self(0);
    const INPUT: Self = Self(1);
    const PRINCIPAL: Self = Self(2);
    pub(crate) const ANYBODY: Self = Self(4);

    pub(crate) fn of_filler(filler: Filler<'_>) -> Self {
        if filler == Filler::Principal { Self::PRINCIPAL } else { Self::INPUT }
    }

    /// A look-up is its input's or its principal's own if the system chose whose record it is, and the
    /// model gave nothing that could choose another's.
    pub(crate) fn of_call(contract: &Contract, arguments: &Value) -> Self {
        let puts = matches!(contract.effect, Some(Effect::Write | Effect::Send | Effect::Spend));
        let cannot_choose = |rule: &ArgumentRule| match rule.role {
            Some(Role::Filter) => true,
            Some(Role::Content) if puts => true,
            _ => rule.from.is_some(),
        };
        let mut given = arguments.as_object().into_iter().flatten().filter(|(_, it)| !it.is_null());
        let fillers = contract.arguments.iter().filter_map(|(_, rule)| rule.filler());
        // With both, the principal says who asks, and the field says whose record it is.
        let owner = fillers.map(Self::of_filler).min_by_key(|owner| owner.0);
        owner
            .filter(|_| given.all(|(name, _)| contract.rule(name).is_some_and(cannot_choose)))
            .unwrap_or(Self::ANYBODY)
    }

    pub(crate) fn add(&mut self, other: Self) {
        self.0 |= other.0;
    }

    pub(crate) fn is_within(self, other: Self) -> bool {
        self.0 & !other.0 == 0
    }
}

/// Values by kind, each with the highest sensitivity that may go to it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Vouched(BTreeMap<(String, String), Sensitivity>);

impl Vouched {
    /// Past this, a value costs an approval and no more memory.
    const MOST: usize = 65_536;

    pub(crate) fn add(&mut self, Endorsement { kind, value, clearance }: Endorsement) {
        if self.0.len() < Self::MOST {
            let known = self.0.entry((kind, value)).or_insert(clearance);
            *known = clearance.max(*known);
        }
    }

    pub(crate) fn covers(&self, Endorsement { kind, value, clearance }: &Endorsement) -> bool {
        self.0.get(&(kind.clone(), value.clone())).is_some_and(|known| known >= clearance)
    }

    pub(crate) fn into_list(self) -> Vec<Endorsement> {
        let each = |((kind, value), clearance)| Endorsement { kind, value, clearance };
        self.0.into_iter().map(each).collect()
    }
}

/// What all the tasks of one input have done.
#[derive(Clone, Debug, Default)]
pub(crate) struct Memory {
    /// A label does not say where its sensitivity came from, so this is kept for the whole input.
    pub(crate) read: Owners,
    pub(crate) vouched: Vouched,
    pub(crate) trail: crate::guard::Trail,
    pub(crate) used: BTreeMap<Meter, Amount>,
    /// How many links each tool has followed.
    pub(crate) followed: BTreeMap<ToolId, u32>,
}

/// A gap in a call's proof. Any one of its ways closes it.
#[derive(Debug)]
pub(crate) struct Need {
    /// A source or a person has vouched for this.
    pub(crate) claim: Option<Endorsement>,
    /// The input has read nothing above `public` but what is theirs.
    pub(crate) only_of: Option<Owners>,
    /// A fetch or a search gave this link, and the tool may follow another.
    pub(crate) link: Option<Endorsement>,
    /// Why the call is held otherwise.
    pub(crate) ruling: Ruling,
}

impl Need {
    pub(crate) fn new(claim: Option<Endorsement>, ruling: Ruling) -> Self {
        Self { claim, only_of: None, link: None, ruling }
    }
}

/// That a result gave this link. No kind that a team can write has a space.
pub(crate) fn given_link(url: &str) -> Endorsement {
    Endorsement { kind: "given link".into(), value: url.into(), clearance: Sensitivity::Public }
}
