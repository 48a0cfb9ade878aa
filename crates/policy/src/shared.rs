//! What the inputs of a run tell each other when they are on different machines.
//!
//! Every machine folds the run's one list of facts into its own state. A use of a limit counts only
//! once it is on that list, so each machine judges it by the same totals.

use std::collections::BTreeSet;

use remuda_types::{Endorsement, InputId, TaskId, ToolId};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    Amount, Attempt, Per, Permit, Policy, Reading, Ruling, RunState, arguments,
    limit::{Charges, Meter},
};

/// Something that holds for every input of a run.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fact {
    /// A call or a result counts towards limits.
    Used(Use),
    /// A call may or may not have taken effect.
    Unknown(Attempt),
    /// A person has let a call like it run.
    Settled(Attempt),
    /// A person has endorsed these values.
    Endorsed(Vec<Endorsement>),
    /// An input's risk has become high, or a person has let that input go on.
    Risky(InputId, bool),
    /// A person has let the run go on from its pause with this number.
    Calmed(u32),
}

/// What one call, or its result, adds to the totals of the whole run. It counts once, however often it is told.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Use {
    /// The task, its call, and whether this is for the result.
    of: (TaskId, u32, bool),
    tool: ToolId,
    charges: Vec<(Meter, Amount)>,
}

/// What a state knows of the other machines, and has yet to tell them.
#[derive(Clone, Debug, Default)]
pub(crate) struct Apart {
    pub(crate) untold: Vec<Fact>,
    counted: BTreeSet<Use>,
    risky: BTreeSet<InputId>,
    calmings: u32,
}

impl RunState {
    /// The state of one of several machines that do the inputs of one run.
    pub fn apart() -> Self {
        let mut state = Self::default();
        state.apart = Some(Box::default());
        state
    }

    /// Takes in a fact of its own, and keeps it for the others.
    pub fn tell(&mut self, fact: Fact) {
        self.learn(&fact, true);
        self.keep(|| fact);
    }

    pub(crate) fn keep(&mut self, fact: impl FnOnce() -> Fact) {
        if let Some(apart) = &mut self.apart {
            apart.untold.push(fact());
        }
    }

    /// The facts of its own that it has not given out before.
    pub fn untold(&mut self) -> Vec<Fact> {
        self.apart.as_mut().map(|apart| std::mem::take(&mut apart.untold)).unwrap_or_default()
    }

    /// Takes in the next fact of the list. One that `is_own` was taken in before, and is no news.
    pub fn learn(&mut self, fact: &Fact, is_own: bool) {
        let is_news = !is_own || matches!(fact, Fact::Unknown(attempt) if !self.in_doubt(attempt));
        let Some(apart) = &mut self.apart else { return };
        match fact {
            Fact::Used(used) if apart.counted.insert(used.clone()) => {
                used.charges.iter().for_each(|&(meter, amount)| self.add(meter, amount));
            }
            Fact::Unknown(attempt) if is_news => self.doubt(attempt),
            Fact::Settled(attempt) => drop(self.undoubt(attempt, u64::MAX)),
            Fact::Endorsed(values) => values.iter().for_each(|it| self.endorsed.add(it.clone())),
            Fact::Risky(input, true) => drop(apart.risky.insert(*input)),
            Fact::Risky(input, false) => drop(apart.risky.remove(input)),
            Fact::Calmed(pause) if *pause == apart.calmings => {
                apart.calmings += 1;
                apart.risky.clear();
            }
            Fact::Used(_) | Fact::Unknown(_) | Fact::Calmed(_) => {}
        }
    }

    /// The inputs whose risk is high, on any machine, and the number of the run's next pause.
    pub fn risky(&self) -> Option<(&BTreeSet<InputId>, u32)> {
        self.apart.as_ref().map(|apart| (&apart.risky, apart.calmings))
    }
}

impl Policy {
    /// What a permit has to put on the list before its call may run, if anything.
    pub fn use_of_call(&self, permit: &Permit, task: TaskId, call: u32) -> Option<Use> {
        let charges = Some(&permit.call.charges).filter(|_| !permit.call.is_repeat)?;
        self.shared_use((task, call, false), permit.tool(), charges)
    }

    /// The same, before a result may be read.
    pub fn use_of_result(&self, reading: &Reading, task: TaskId, call: u32) -> Option<Use> {
        let charges = self.charges(reading.tool, &reading.findings);
        self.shared_use((task, call, true), reading.tool, &charges)
    }

    fn shared_use(&self, of: (TaskId, u32, bool), tool: ToolId, charges: &Charges) -> Option<Use> {
        let limits = &self.contract(tool).terms.limits;
        let all = charges.0.iter().map(|(&meter, &amount)| (meter, amount));
        let charges: Vec<_> = all
            .filter(|(meter, amount)| {
                limits[meter.1].per != Per::Input && *amount > Amount::default()
            })
            .collect();
        (!charges.is_empty()).then_some(Use { of, tool, charges })
    }

    /// Judges each of `uses` in turn, as if those before it that fit had been put on the list.
    pub fn afford(&self, state: &RunState, uses: &[Use]) -> Vec<Result<(), Ruling>> {
        let mut before = Charges::default();
        let judge = |used @ Use { tool, charges, .. }: &Use| {
            if state.apart.as_ref().is_some_and(|apart| apart.counted.contains(used)) {
                return Ok(());
            }
            let with_before = |&(meter, amount): &(Meter, Amount)| {
                (meter, before.0.get(&meter).map_or(amount, |sum| sum.plus(amount)))
            };
            let together = Charges(charges.iter().map(with_before).collect());
            state.affords(self.contract(*tool), InputId(0), &together, false)?;
            before.0.extend(together.0);
            Ok(())
        };
        uses.iter().map(judge).collect()
    }

    /// A permit for a call that passed the gate on another machine, if it keeps its contract here too.
    pub fn relayed(&self, tool: ToolId, given: Value) -> Result<Permit, Ruling> {
        let arguments = arguments::fit(self.contract(tool), given)?;
        Ok(Permit { call: self.parsed(InputId(0), tool, arguments).0, rule: "relayed".into() })
    }
}
