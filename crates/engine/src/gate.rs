//! What decides on every tool call.

use std::sync::Arc;

use remuda_policy::{Call, Decision as Ruled, Held, Permit, Proposal, Ruling, RunState};
use remuda_types::{CallResult, Effect, EventKind, GuardAction, Guarding, Label, ToolId, Verdict};
use serde_json::Value;

use crate::{
    ending::Called,
    worker::{Worker, refused},
};

/// Who wants a call made.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Asker {
    Agent,
    /// The agent's `until`, for which an error is an answer and no fault of the tool.
    Check,
}

/// One call on its way through the gate.
#[derive(Clone, Copy)]
pub(crate) struct Proposed {
    pub(crate) call: u32,
    pub(crate) tool: ToolId,
    pub(crate) asker: Asker,
    /// The label with which its arguments were written, and their size.
    pub(crate) label: Label,
    pub(crate) bytes: u64,
}

pub(crate) enum Gated {
    /// Boxed, since each async fn that it passes through keeps room for it, in every task.
    Allowed(Box<Permit>),
    Held(Box<Held>),
    Refused(CallResult),
}

impl Worker {
    /// Whether a tool changes nothing, so that its calls need no order and no record beforehand.
    pub(crate) fn only_reads(&self, tool: ToolId) -> bool {
        matches!(self.team().policy().contract(tool).effect, Some(Effect::Compute | Effect::Read))
    }

    /// Takes one call all the way.
    pub(crate) async fn call_tool(
        &self,
        call: u32,
        tool: ToolId,
        arguments: &str,
        asker: Asker,
    ) -> Called {
        let (arguments, within) = match asker {
            Asker::Agent => match self.frame.open_call(call, tool, arguments) {
                Ok(opened) => opened,
                Err(refusal) => return Ok(refusal),
            },
            Asker::Check => (arguments.into(), Label::CLEAN),
        };
        let (label, bytes) = (self.label().join(within), arguments.len() as u64);
        let proposed = Proposed { call, tool, asker, label, bytes };
        match self.gate(proposed, &arguments) {
            Gated::Allowed(permit) => self.run_tool(proposed, permit).await,
            Gated::Held(held) => Box::pin(self.run_held(self.queue(proposed, *held))).await,
            Gated::Refused(result) => Ok(result),
        }
    }

    pub(crate) fn gate(&self, proposed: Proposed, arguments: &str) -> Gated {
        match self.examine(proposed, arguments) {
            Ok(proposal) => self.decide_call(proposed, proposal),
            Err(ruling) => self.refuse(proposed, ruling),
        }
    }

    /// All that comes before the decision, so that a call which cannot run uses no limit and troubles no person.
    pub(crate) fn examine(&self, proposed: Proposed, arguments: &str) -> Result<Proposal, Ruling> {
        let (policy, tree) = (self.team().policy(), &self.frame.tree);
        let call = Call {
            agent: self.agent(),
            tool: proposed.tool,
            arguments,
            label: proposed.label,
            cap: self.frame.terms.cap.as_ref(),
            trusted_input: tree.trusted_task(),
            facts: tree.facts(),
        };
        self.admit(proposed)?;
        let proposal = storable(match proposed.asker {
            Asker::Agent => policy.examine(call)?,
            Asker::Check => policy.examine_check(call)?,
        })?;
        self.tool_is_up(proposed)?;
        Ok(self.tightened(proposed, self.held_if_sharp(proposed.tool, proposal)))
    }

    fn decide_call(&self, proposed: Proposed, proposal: Proposal) -> Gated {
        let policy = self.team().policy();
        let mut filled = policy.contract(proposed.tool).filled().peekable();
        if filled.peek().is_some() {
            let arguments = filled.map(|name| (name, proposal.arguments()[name].clone())).collect();
            self.frame
                .emit(EventKind::Filled { call: proposed.call, arguments: Arc::new(arguments) });
        }
        let earlier = self.unfinished(|unfinished| {
            let past = unfinished.calls.get(&proposed.call)?;
            let held = past
                .request
                .as_ref()
                .map(|request| Ruling { rule: request.rule.clone(), why: request.why.clone() });
            Some((held, past.in_doubt(policy), past.is_repeat(policy)))
        });
        let (held, in_doubt, is_repeat) = earlier.unwrap_or_default();
        let proposal = proposal.repeated(is_repeat);
        for (argument, leak) in proposal.redacted().iter().filter(|_| held.is_none() && !is_repeat)
        {
            let (rule, what) = (
                format!("guards.outbound.{}", leak.key()),
                format!("{argument} held {}", leak.noun()),
            );
            self.frame
                .guarded(Some(proposed.call), Guarding::new(rule, GuardAction::Redacted, what));
        }
        self.rule_on(proposed, |state| {
            // Another task may have used the grant up meanwhile.
            if let Err(ruling) = self.admit(proposed) {
                return Ruled::Deny(ruling);
            }
            // What an earlier session held stays held, whatever the team now says of it.
            if held.is_some() || in_doubt {
                policy.hold(state, proposal, held)
            } else {
                self.within_approvals(policy.decide(state, proposal))
            }
        })
    }

    /// Decides and records under one lock, so that events are in the order in which limits were used.
    pub(crate) fn rule_on(
        &self,
        proposed: Proposed,
        decide: impl FnOnce(&mut RunState) -> Ruled,
    ) -> Gated {
        let state = &mut *self.frame.tree.run.policy.lock();
        self.record(proposed, decide(state))
    }

    pub(crate) fn record(
        &self,
        Proposed { call, tool, label, .. }: Proposed,
        ruled: Ruled,
    ) -> Gated {
        let (verdict, rule, why, gated) = match ruled {
            Ruled::Allow(permit) => {
                (Verdict::Allow, permit.rule().clone(), None, Gated::Allowed(Box::new(permit)))
            }
            Ruled::Ask(held) => (
                Verdict::Ask,
                held.ruling().rule.clone(),
                Some(held.ruling().why.clone()),
                Gated::Held(Box::new(held)),
            ),
            Ruled::Deny(ruling) => (
                Verdict::Deny,
                ruling.rule.clone(),
                Some(ruling.why.clone()),
                Gated::Refused(denial(&ruling)),
            ),
        };
        self.frame.attest(EventKind::CallDecided { call, tool, verdict, rule, label, why });
        gated
    }
}

pub(crate) fn denial(Ruling { rule, why }: &Ruling) -> CallResult {
    refused(format_args!("{why} (rule: {rule})"))
}

/// Refuses arguments that could not be read back from a request for approval, which any call may
/// come to need: JSON is read only 128 deep, and a stored request adds a few levels.
fn storable(proposal: Proposal) -> Result<Proposal, Ruling> {
    const DEEPEST: usize = 100;

    fn depth(value: &Value) -> usize {
        let items = value.as_array().into_iter().flatten();
        let inner = items.chain(value.as_object().into_iter().flat_map(|fields| fields.values()));
        inner.map(|inner| depth(inner) + 1).max().unwrap_or(0)
    }

    if depth(proposal.arguments()) > DEEPEST {
        let why = format!("The arguments are nested more than {DEEPEST} deep.");
        return Err(Ruling { rule: "arguments".into(), why: why.into() });
    }
    Ok(proposal)
}
