//! What the policy remembers of a run.

use std::collections::BTreeMap;

use remuda_types::{Endorsement, InputId, Sensitivity, ToolId};
use serde::{Deserialize, Serialize};

use crate::{
    Amount, Contract, Fact, Per, Ruling,
    limit::{Charges, Meter},
    memory::{Memory, Need, Owners, Vouched},
    shared::Apart,
};

/// A tool, and where a call to it went.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Attempt {
    pub(crate) tool: ToolId,
    /// In lower case, so that a respelling is no new destination.
    pub(crate) destinations: Vec<String>,
}

impl Attempt {
    /// A call with no destination stands for the whole tool.
    const WHOLE_TOOL: &str = "";

    fn keys(&self) -> impl Iterator<Item = &str> {
        self.destinations.iter().map(String::as_str).chain([Self::WHOLE_TOOL])
    }
}

/// What the policy remembers of one run, over all of its agents.
#[derive(Clone, Debug, Default)]
pub struct RunState {
    /// The totals of the limits that are not for each input.
    used: BTreeMap<Meter, Amount>,
    /// What people have endorsed, which holds for every input.
    pub(crate) endorsed: Vouched,
    inputs: BTreeMap<InputId, Memory>,
    /// How many outcomes have been unknown.
    pub(crate) unknowns: u64,
    /// For each tool and destination in doubt, the number of its latest unknown outcome.
    doubts: BTreeMap<ToolId, BTreeMap<String, u64>>,
    /// Set if other machines do other inputs of the run.
    pub(crate) apart: Option<Box<Apart>>,
}

impl RunState {
    /// Records that a call may or may not have taken effect. Calls to the same tool and destination
    /// are held from now until a person approves one.
    pub fn unknown(&mut self, attempt: Attempt) {
        self.doubt(&attempt);
        self.keep(|| Fact::Unknown(attempt));
    }

    pub(crate) fn doubt(&mut self, attempt: &Attempt) {
        self.unknowns += 1;
        let keys = attempt.keys().take(attempt.destinations.len().max(1));
        let doubts = self.doubts.entry(attempt.tool).or_default();
        doubts.extend(keys.map(|destination| (destination.into(), self.unknowns)));
    }

    /// Takes over what the earlier sessions of one input have left in a state of their own.
    pub fn adopt(&mut self, earlier: Self) {
        self.inputs.extend(earlier.inputs);
        self.endorse(&earlier.endorsed.into_list());
        for (tool, doubts) in earlier.doubts {
            for destination in doubts.into_keys() {
                self.unknown(Attempt { tool, destinations: vec![destination] });
            }
        }
    }

    pub(crate) fn in_doubt(&self, attempt: &Attempt) -> bool {
        self.doubts
            .get(&attempt.tool)
            .is_some_and(|doubts| attempt.keys().any(|key| doubts.contains_key(key)))
    }

    /// Ends the doubts that the person knew of. One that arose while they were deciding stays.
    pub(crate) fn settle(&mut self, attempt: &Attempt, unknowns_seen: u64) {
        if self.undoubt(attempt, unknowns_seen) {
            self.keep(|| Fact::Settled(attempt.clone()));
        }
    }

    /// Says whether there was any such doubt.
    pub(crate) fn undoubt(&mut self, attempt: &Attempt, unknowns_seen: u64) -> bool {
        let Some(doubts) = self.doubts.get_mut(&attempt.tool) else { return false };
        let before = doubts.len();
        for key in attempt.keys() {
            if doubts.get(key).is_some_and(|&number| number <= unknowns_seen) {
                doubts.remove(key);
            }
        }
        doubts.len() < before
    }

    /// Notes that data of this sensitivity, which could be anybody's, may have entered an input's tasks.
    pub fn may_read(&mut self, input: InputId, sensitivity: Sensitivity) {
        if sensitivity > Sensitivity::Public {
            self.of(input).read.add(Owners::ANYBODY);
        }
    }

    /// Records what a person has endorsed.
    pub fn endorse(&mut self, values: &[Endorsement]) {
        values.iter().for_each(|value| self.endorsed.add(value.clone()));
        if !values.is_empty() {
            self.keep(|| Fact::Endorsed(values.into()));
        }
    }

    /// Forgets an input that will make no more calls.
    pub fn close(&mut self, input: InputId) {
        self.inputs.remove(&input);
    }

    pub(crate) fn of(&mut self, input: InputId) -> &mut Memory {
        self.inputs.entry(input).or_default()
    }

    pub(crate) fn trail(&self, input: InputId) -> Option<&crate::guard::Trail> {
        self.inputs.get(&input).map(|memory| &memory.trail)
    }

    pub(crate) fn is_endorsed(&self, value: &Endorsement) -> bool {
        self.endorsed.covers(value)
    }

    /// Whether the gap is closed without following a link.
    pub(crate) fn meets(&self, input: InputId, need: &Need) -> bool {
        let memory = self.inputs.get(&input);
        let is_vouched =
            |claim| self.is_endorsed(claim) || memory.is_some_and(|it| it.vouched.covers(claim));
        need.claim.as_ref().is_some_and(is_vouched)
            || need.only_of.is_some_and(|theirs| memory.is_none_or(|it| it.read.is_within(theirs)))
    }

    /// How many links `tool` has followed for this input, if a result has given it this one.
    pub(crate) fn followed(&self, input: InputId, tool: ToolId, link: &Endorsement) -> Option<u32> {
        let memory = self.inputs.get(&input).filter(|memory| memory.vouched.covers(link))?;
        Some(memory.followed.get(&tool).copied().unwrap_or(0))
    }

    /// Refuses what would pass a limit. A call that `is_due` a result needs room for some of that.
    pub(crate) fn affords(
        &self,
        contract: &Contract,
        input: InputId,
        charges: &Charges,
        is_due: bool,
    ) -> Result<(), Ruling> {
        for (meter, &amount) in &charges.0 {
            let limit = &contract.terms.limits[meter.1];
            let used = match limit.per {
                Per::Input => self.inputs.get(&input).and_then(|memory| memory.used.get(meter)),
                Per::Run | Per::Resource => self.used.get(meter),
            };
            let total = used.copied().unwrap_or_default().plus(amount);
            if total > limit.most || total == limit.most && is_due && limit.is_on_results() {
                return Err(limit.refusal(contract));
            }
        }
        Ok(())
    }

    pub(crate) fn charge(&mut self, contract: &Contract, input: InputId, charges: &Charges) {
        for (&meter, &amount) in &charges.0 {
            if contract.terms.limits[meter.1].per == Per::Input {
                let total = self.of(input).used.entry(meter).or_default();
                *total = total.plus(amount);
            } else if self.apart.is_none() {
                self.add(meter, amount);
            }
        }
    }

    pub(crate) fn add(&mut self, meter: Meter, amount: Amount) {
        let total = self.used.entry(meter).or_default();
        *total = total.plus(amount);
    }
}
