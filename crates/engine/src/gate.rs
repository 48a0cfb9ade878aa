//! What decides on every tool call: the policy, and then a person if it says so.

use std::{panic::AssertUnwindSafe, sync::Arc};

use futures_util::FutureExt;

use remuda_policy::{Call, Decision as Ruled, Held, Permit, Ruling};
use remuda_types::{
    ApprovalRequest, CallResult, Effect, EventKind, Label, Outcome, Status, Text, ToolId, Verdict,
};

use crate::{
    Decision,
    ending::Called,
    frame::Frame,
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
    Allowed(Permit),
    Held(Box<Held>),
    Refused(CallResult),
}

/// A held call that is withdrawn if its wait is dropped.
struct Asking<'a>(Option<&'a Frame>, u32);

impl Drop for Asking<'_> {
    fn drop(&mut self) {
        if let Some(frame) = self.0 {
            frame.emit(EventKind::ApprovalWithdrawn { call: self.1 });
        }
    }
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
        let proposed =
            Proposed { call, tool, asker, label: self.label(), bytes: arguments.len() as u64 };
        match self.gate(proposed, arguments) {
            Gated::Allowed(permit) => self.run_tool(proposed, permit).await,
            Gated::Held(held) => Box::pin(self.run_held(proposed, *held)).await,
            Gated::Refused(result) => Ok(result),
        }
    }

    pub(crate) fn gate(&self, proposed: Proposed, arguments: &str) -> Gated {
        let (policy, tree) = (self.team().policy(), &self.frame.tree);
        let call = Call {
            agent: self.agent(),
            tool: proposed.tool,
            arguments,
            label: proposed.label,
            cap: self.frame.terms.cap.as_ref(),
            trusted_input: tree.trusted_task.as_deref(),
        };
        let examined = match proposed.asker {
            Asker::Agent => policy.examine(call),
            Asker::Check => policy.examine_check(call),
        };
        // Before the decision, so that a call which cannot run uses no limit and troubles no person.
        let ruled = match examined.and_then(|proposal| self.tool_is_up(proposed).map(|()| proposal))
        {
            Ok(proposal) => policy.decide(&mut tree.run.policy.lock(), proposal),
            Err(ruling) => Ruled::Deny(ruling),
        };
        self.record(proposed, ruled)
    }

    fn record(&self, Proposed { call, tool, label, .. }: Proposed, ruled: Ruled) -> Gated {
        let (verdict, rule, gated) = match ruled {
            Ruled::Allow(permit) => (Verdict::Allow, permit.rule().clone(), Gated::Allowed(permit)),
            Ruled::Ask(held) => {
                (Verdict::Ask, held.ruling().rule.clone(), Gated::Held(Box::new(held)))
            }
            Ruled::Deny(ruling) => {
                (Verdict::Deny, ruling.rule.clone(), Gated::Refused(denial(&ruling)))
            }
        };
        self.frame.emit(EventKind::CallDecided { call, tool, verdict, rule, label });
        gated
    }

    /// Puts a held call to a person, and runs it if they approve and its limits still hold.
    pub(crate) async fn run_held(&self, proposed: Proposed, held: Held) -> Called {
        let (tree, call) = (&self.frame.tree, proposed.call);
        let request = Arc::new(self.request(proposed, &held));
        let id = request.id.clone();
        self.frame.emit(EventKind::ApprovalRequested { call, request: request.clone() });
        let mut asking = Asking(Some(&self.frame), call);
        let decision = match &self.engine().approver {
            Some(approver) => {
                self.away(async {
                    let _held = tree.held();
                    let asked = AssertUnwindSafe(async { approver.decide(request).await });
                    // An approver that panics has decided nothing.
                    asked.catch_unwind().await.unwrap_or(Decision::Later)
                })
                .await
            }
            None => Decision::Later,
        };
        asking.0 = None;
        if decision == Decision::Later {
            let waiting = Outcome::bare(Status::Waiting);
            tree.falls_short(&waiting);
            return Err(waiting.into());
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
        match self.record(proposed, ruled) {
            Gated::Allowed(permit) => {
                let _working = tree.working();
                self.run_tool(proposed, permit).await
            }
            Gated::Refused(result) => Ok(result),
            Gated::Held(_) => Err(Outcome::bare(Status::Waiting).into()),
        }
    }

    fn request(
        &self,
        Proposed { call, tool, label, .. }: Proposed,
        held: &Held,
    ) -> ApprovalRequest {
        let contract = self.team().policy().contract(tool);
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

pub(crate) fn denial(Ruling { rule, why }: &Ruling) -> CallResult {
    refused(format_args!("{why} (rule: {rule})"))
}

fn denied(reason: &str) -> Ruling {
    let why: Text = match reason.trim() {
        "" => "A person denied this call.".into(),
        reason => format!("A person denied this call: {reason}").into(),
    };
    Ruling { rule: "approval".into(), why }
}
