//! The way of every tool call: the policy, a person if need be, the budget, the journal, the tool.

use std::sync::Arc;

use remuda_budget::{Amount, Resource};
use remuda_policy::{Call, Decision as Ruled, Held, Permit, Ruling};
use remuda_types::{
    ApprovalRequest, CallResult, CallStatus, Effect, EventKind, Label, Outcome, Status, Text,
    ToolId, Verdict,
};

use crate::{
    Decision,
    drive::journal_failed,
    worker::{Worker, refused},
};

/// A call's result, or the outcome that keeps its task from going on.
pub(crate) type Called = Result<CallResult, Outcome>;

pub(crate) enum Gated {
    Allowed(Permit),
    Held(Box<Held>),
    Refused(CallResult),
}

impl Worker {
    /// Whether a tool changes nothing, so that its calls need no order and no record beforehand.
    pub(crate) fn only_reads(&self, tool: ToolId) -> bool {
        matches!(self.team().policy().contract(tool).effect, Some(Effect::Compute | Effect::Read))
    }

    /// Decides on a call whose arguments were written with `label`.
    pub(crate) fn gate(&self, call: u32, tool: ToolId, arguments: &str, label: Label) -> Gated {
        let (policy, tree) = (self.team().policy(), &self.frame.tree);
        let proposed = Call {
            agent: self.agent(),
            tool,
            arguments,
            label,
            cap: self.frame.terms.cap.as_ref(),
            trusted_input: tree.trusted_task.as_deref(),
        };
        let ruled = match policy.examine(proposed) {
            Ok(proposal) => policy.decide(&mut tree.run.policy.lock(), proposal),
            Err(ruling) => Ruled::Deny(ruling),
        };
        self.record(call, tool, label, ruled)
    }

    fn record(&self, call: u32, tool: ToolId, label: Label, ruled: Ruled) -> Gated {
        let (verdict, rule, gated) = match ruled {
            Ruled::Allow(permit) => (Verdict::Allow, permit.rule().clone(), Gated::Allowed(permit)),
            Ruled::Ask(held) => {
                (Verdict::Ask, held.ruling().rule.clone(), Gated::Held(Box::new(held)))
            }
            Ruled::Deny(Ruling { rule, why }) => {
                let result = refused(format_args!("{why} (rule: {rule})"));
                (Verdict::Deny, rule, Gated::Refused(result))
            }
        };
        self.frame.emit(EventKind::CallDecided { call, tool, verdict, rule, label });
        gated
    }

    pub(crate) async fn run_tool(&self, call: u32, permit: Permit) -> Called {
        let (run, tool) = (&self.frame.tree.run, permit.tool());
        if let Err(shortfall) = self.frame.purse.charge(Amount::only(Resource::ToolCalls, 1)) {
            return Err(Outcome::stopped(shortfall.key(), shortfall.to_string()));
        }
        self.frame.emit(EventKind::ToolStarted { call, tool });
        if !self.only_reads(tool)
            && let Err(error) = run.log.acknowledged().await
        {
            let failure = journal_failed(&error);
            run.halt.throw(failure.clone());
            return Err(failure);
        }
        let attempt = permit.attempt();
        let output = self.engine().tools.run(permit).await;
        if output.status == CallStatus::Unknown {
            run.policy.lock().unknown(attempt);
        }
        let (content, label) = match output.status {
            CallStatus::Ok => (output.content.into(), self.team().policy().contract(tool).result),
            CallStatus::Refused => return Ok(refused(output.content)),
            _ => (
                format!("Error: {}", output.content).into(),
                self.team().policy().contract(tool).result,
            ),
        };
        Ok(CallResult { status: output.status, content, label })
    }

    /// Puts a held call to a person, and runs it if they approve and its limits still hold.
    pub(crate) async fn run_held(&self, call: u32, held: Held, label: Label) -> Called {
        let (tree, tool) = (&self.frame.tree, held.tool());
        let request = Arc::new(self.request(call, &held, label));
        let id = request.id.clone();
        self.frame.emit(EventKind::ApprovalRequested { call, request: request.clone() });
        let decision = match &self.engine().approver {
            Some(approver) => {
                let _held = tree.held();
                // An agent with state stays seated, but it is no more at work than any other.
                let _idle = self.holds_state().then(|| tree.in_line());
                self.away(approver.decide(request)).await
            }
            None => Decision::Later,
        };
        if decision == Decision::Later {
            let waiting = Outcome::bare(Status::Waiting);
            tree.falls_short(&waiting);
            return Err(waiting);
        }
        self.frame.emit(EventKind::ApprovalDecided {
            call,
            id,
            approved: decision == Decision::Approve,
        });
        let ruled = match decision {
            Decision::Deny(reason) => Ruled::Deny(denied(&reason)),
            _ => self
                .team()
                .policy()
                .approved(&mut tree.run.policy.lock(), held)
                .map_or_else(Ruled::Deny, Ruled::Allow),
        };
        match self.record(call, tool, label, ruled) {
            Gated::Allowed(permit) => {
                let _working = tree.working();
                self.run_tool(call, permit).await
            }
            Gated::Refused(result) => Ok(result),
            Gated::Held(_) => Err(Outcome::bare(Status::Waiting)),
        }
    }

    fn request(&self, call: u32, held: &Held, label: Label) -> ApprovalRequest {
        let contract = self.team().policy().contract(held.tool());
        ApprovalRequest {
            id: format!("{}-{}-{call}", self.frame.tree.run.log.run, self.frame.origin.task.0),
            agent: self.name().to_owned(),
            tool: contract.name.clone(),
            arguments: held.arguments().clone(),
            effect: contract.effect,
            label,
            rule: held.ruling().rule.clone(),
            why: held.ruling().why.clone(),
        }
    }
}

fn denied(reason: &str) -> Ruling {
    let why: Text = match reason.trim() {
        "" => "A person denied this call.".into(),
        reason => format!("A person denied this call: {reason}").into(),
    };
    Ruling { rule: "approval".into(), why }
}
