//! Bringing a run's state up to date with what became of its calls.

use remuda_types::{Findings, InputId, ToolId};
use serde_json::{Value, json};

use crate::{Facts, Per, Policy, Reading, Ruling, RunState, limit::Charges};

/// What became of a call in an earlier session.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Recalled {
    /// It used up its share of the limits.
    Ran,
    /// A person let it run.
    Approved,
    /// Whether it took effect is not known.
    Unknown,
}

impl Policy {
    /// What a tool was given, for the `text` that a model wrote, whether or not that would pass now.
    pub fn arguments_of(&self, facts: Facts<'_>, tool: ToolId, text: &str) -> Value {
        let mut arguments = serde_json::from_str(text).unwrap_or_else(|_| json!({}));
        // One that cannot be filled now was not filled then.
        _ = self.contract(tool).fill(facts, &mut arguments);
        arguments
    }

    /// Takes in one thing that became of an earlier call.
    pub fn recall(
        &self,
        state: &mut RunState,
        facts: Facts<'_>,
        tool: ToolId,
        arguments: &str,
        recalled: Recalled,
    ) {
        let (call, _) = self.parsed(facts.input, tool, self.arguments_of(facts, tool, arguments));
        match recalled {
            Recalled::Ran => self.consume(state, &call),
            Recalled::Approved => state.settle(&call.attempt, state.unknowns),
            Recalled::Unknown => state.unknown(call.attempt),
        }
    }

    /// Takes in that an earlier call was allowed by `rule`, which may be one that counts its uses.
    pub fn recall_rule(&self, state: &mut RunState, input: InputId, tool: ToolId, rule: &str) {
        let contract = self.contract(tool);
        if contract.terms.follow_links > 0 && rule == contract.key("follow_links") {
            *state.of(input).followed.entry(tool).or_default() += 1;
        }
    }

    /// Takes in a result, unless it would pass a limit and has to be withheld.
    pub fn receive(&self, state: &mut RunState, reading: &Reading) -> Result<(), Ruling> {
        let Reading { input, tool, ref findings, .. } = *reading;
        let (contract, mut charges) = (self.contract(tool), self.charges(tool, findings));
        // Across machines, the totals of the run have taken it in already.
        let is_judged =
            |limit: usize| state.apart.is_none() || contract.terms.limits[limit].per == Per::Input;
        charges.0.retain(|meter, _| is_judged(meter.1));
        state.affords(contract, input, &charges, false)?;
        self.recall_result(state, input, tool, findings);
        Ok(())
    }

    /// Takes in a result that was not withheld.
    pub fn recall_result(
        &self,
        state: &mut RunState,
        input: InputId,
        tool: ToolId,
        findings: &Findings,
    ) {
        state.charge(self.contract(tool), input, &self.charges(tool, findings));
        findings.vouched.iter().for_each(|found| state.of(input).vouched.add(found.clone()));
    }

    pub(crate) fn charges(&self, tool: ToolId, findings: &Findings) -> Charges {
        Charges::of_result(self.contract(tool), self.counters[tool.index()], findings)
    }
}
