//! A call that is held for a person: what they are shown, the wait, and what follows their answer.

use std::{
    panic::AssertUnwindSafe,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use futures_util::FutureExt;
use remuda_policy::{Contract, Decision as Ruled, Held, Role, Ruling, UNKNOWN};
use remuda_types::{
    Answer, ApprovalRequest, CallResult, CallStatus, Effect, EventKind, Label, Outcome, Status,
    unix_ms,
};
use serde_json::Value;

use crate::{
    Decision,
    ending::Called,
    frame::Frame,
    gate::{Gated, Proposed},
    tree::is_shortcoming,
    worker::Worker,
};

/// A request that is withdrawn if its wait is dropped, unless a resume would take it up again.
struct Asking<'a>(&'a Frame, u32, Option<&'a ApprovalRequest>);

impl Drop for Asking<'_> {
    fn drop(&mut self) {
        let Self(frame, call, request) = *self;
        let resumable = frame.tree.halt.cause().is_some_and(|cause| cause.status != Status::Failed)
            || frame.halt.cause().is_some_and(is_shortcoming);
        if let Some(request) = request.filter(|_| !resumable) {
            frame.emit(EventKind::ApprovalWithdrawn { call, id: request.id.clone() });
        }
    }
}

impl Worker {
    /// Refuses a call that would be held, once its input has asked as often as it may.
    pub(crate) fn within_approvals(&self, ruled: Ruled) -> Ruled {
        let most = self.team().spec().approvals.per_input;
        let one_more = |asked: u32| (asked < most).then_some(asked + 1);
        if !matches!(ruled, Ruled::Ask(_))
            || self.frame.tree.asked.fetch_update(Relaxed, Relaxed, one_more).is_ok()
        {
            return ruled;
        }
        let why = format!(
            "This call needs a person, who has been asked {most} times for this input already. Go on without it."
        );
        Ruled::Deny(Ruling { rule: "approvals.per_input".into(), why: why.into() })
    }

    /// Takes back the request of an earlier session for a call that is now denied outright.
    pub(crate) fn withdraw_earlier(&self, call: u32) {
        if let Some(request) = self.unfinished(|unfinished| unfinished.calls.remove(&call)?.request)
        {
            self.frame.emit(EventKind::ApprovalWithdrawn { call, id: request.id.clone() });
        }
    }

    /// Puts a held call to a person, and runs it if they approve and its limits still hold.
    pub(crate) async fn run_held(&self, proposed: Proposed, held: Held) -> Called {
        let (tree, call, policy) = (&self.frame.tree, proposed.call, self.team().policy());
        let earlier =
            self.unfinished(|unfinished| unfinished.calls.remove(&call)).unwrap_or_default();
        let in_doubt = earlier.in_doubt(policy);
        let left = |request: &Arc<ApprovalRequest>| {
            Duration::from_millis(request.expires_unix_ms.saturating_sub(unix_ms()))
        };
        let left = earlier.request.as_ref().map_or(self.team().spec().approvals.expire, left);
        let request = earlier.request.unwrap_or_else(|| {
            let request = Arc::new(self.request(proposed, &held));
            self.frame.emit(EventKind::ApprovalRequested { call, request: request.clone() });
            request
        });
        let answer = match earlier.answer {
            Some(answer) => answer,
            None => self.await_answer(call, &request, left).await?,
        };
        let ruled = match answer.approved {
            true => policy
                .approved(&mut tree.run.policy.lock(), held)
                .map_or_else(Ruled::Deny, Ruled::Allow),
            false => Ruled::Deny(denied(&answer)),
        };
        match self.record(proposed, ruled) {
            Gated::Allowed(permit) => {
                let _working = tree.working();
                self.run_tool(proposed, permit).await
            }
            Gated::Refused(result) if in_doubt => {
                let content = format!(
                    "This call was interrupted, may have taken effect, and was not run again. {}",
                    result.content
                );
                Ok(CallResult {
                    status: CallStatus::Unknown,
                    content: content.into(),
                    label: Label::CLEAN,
                })
            }
            Gated::Refused(result) => Ok(result),
            Gated::Held(_) => Err(Outcome::bare(Status::Waiting).into()),
        }
    }

    /// Waits for the first answer from any source. With none to be had, the task ends as waiting.
    async fn await_answer(
        &self,
        call: u32,
        request: &Arc<ApprovalRequest>,
        left: Duration,
    ) -> Result<Answer, Outcome> {
        let tree = &self.frame.tree;
        let mut asking = Asking(&self.frame, call, Some(request));
        let answered = async {
            let _held = tree.held();
            // Only a stored request can be answered from elsewhere.
            self.journalled().await?;
            let mut place = tree.run.inbox.enter(&tree.run, &request.id);
            let attended = place.attend();
            let approver = async {
                let answer = self.ask_approver(request).await;
                drop(attended);
                match answer {
                    Some(answer) => tree.run.inbox.unless_denied(&tree.run, &request.id, answer),
                    None => std::future::pending().await,
                }
            };
            let expiry = async {
                if !left.is_zero() {
                    tokio::time::sleep(left).await;
                }
            };
            let answer = tokio::select! {
                biased;
                answer = place.answer() => answer,
                () = expiry => Some(Answer { approved: false, reason: None, by: EXPIRY.into() }),
                answer = approver => Some(answer),
            };
            asking.2 = None;
            // At once, since the task may have to wait for a replica before it can act on it.
            let answer = answer
                .ok_or(Outcome::bare(Status::Waiting))
                .inspect_err(|waiting| tree.falls_short(waiting))?;
            self.frame.emit(EventKind::ApprovalDecided {
                call,
                id: request.id.clone(),
                answer: answer.clone(),
            });
            Ok(answer)
        };
        self.away(answered).await
    }

    async fn ask_approver(&self, request: &Arc<ApprovalRequest>) -> Option<Answer> {
        let approver = self.engine().approver.as_ref()?;
        // An approver that panics has decided nothing.
        let decision = AssertUnwindSafe(async { approver.decide(request.clone()).await })
            .catch_unwind()
            .await
            .ok()?;
        let (approved, reason) = match decision {
            Decision::Approve => (true, None),
            Decision::Deny(reason) => (false, Some(reason.into())),
            Decision::Later => return None,
        };
        Some(Answer { approved, reason, by: "approver".into() })
    }

    fn request(&self, Proposed { tool, label, .. }: Proposed, held: &Held) -> ApprovalRequest {
        let (contract, arguments, Ruling { rule, why }) =
            (self.team().policy().contract(tool), held.arguments(), held.ruling());
        let (verb, danger) = meaning(contract.effect);
        let is_target = |name: &str| is_target(contract, name);
        let named = || arguments.as_object().into_iter().flatten();
        let leaves =
            matches!(contract.effect, None | Some(Effect::Fetch | Effect::Send | Effect::Spend));
        let expire = self.team().spec().approvals.expire;
        ApprovalRequest {
            id: format!("a{:012x}", fastrand::u64(..1 << 48)),
            run: self.frame.tree.run.log.run.clone(),
            agent: self.name().to_owned(),
            tool: contract.name.clone(),
            arguments: arguments.clone(),
            effect: contract.effect,
            action: format!("`{}` {verb} with `{}`", self.name(), contract.name),
            target: named()
                .filter(|(name, _)| is_target(name))
                .flat_map(|(_, value)| texts(value))
                .collect(),
            leaving: named()
                .filter(|(name, _)| leaves && !is_target(name))
                .map(|(name, _)| name.clone())
                .collect(),
            label,
            risk: contract
                .effect
                .map_or_else(|| danger.into(), |effect| format!("L{}: {danger}", effect.level())),
            rule: rule.clone(),
            why: why.clone(),
            alternatives: alternatives(contract, rule),
            expires_unix_ms: unix_ms().saturating_add(expire.as_millis() as u64),
        }
    }
}

const EXPIRY: &str = "expiry";

fn denied(answer: &Answer) -> Ruling {
    let (rule, why) = match answer.reason.as_deref().map_or("", str::trim) {
        _ if &*answer.by == EXPIRY => {
            ("approvals.expire", "Nobody decided on this call in time.".into())
        }
        "" => ("approval", "A person denied this call.".into()),
        reason => ("approval", format!("A person denied this call: {reason}").into()),
    };
    Ruling { rule: rule.into(), why }
}

/// What a call with this effect does, and what could go wrong.
fn meaning(effect: Option<Effect>) -> (&'static str, &'static str) {
    match effect {
        Some(Effect::Compute) => ("computes", "it touches nothing outside its arguments"),
        Some(Effect::Read) => ("reads data", "the agent sees what it reads"),
        Some(Effect::Fetch) => ("fetches from outside", "its arguments reach outsiders"),
        Some(Effect::Write) => ("changes data", "what was there may be replaced"),
        Some(Effect::Execute) => ("runs code", "the code is a model's"),
        Some(Effect::Send) => ("sends something", "what is sent cannot be taken back"),
        Some(Effect::Spend) => ("spends money", "what is spent may not come back"),
        Some(Effect::Destroy) => ("destroys data", "it is gone for good"),
        Some(Effect::Admin) => {
            ("changes permissions or settings", "it may widen what others can do")
        }
        None => ("acts", "not declared: the tool could do anything"),
    }
}

fn is_target(contract: &Contract, argument: &str) -> bool {
    let mut rules = contract.arguments.iter();
    contract.scope.is_some() && argument == "path"
        || rules.any(|(name, rule)| name == argument && rule.role == Some(Role::Destination))
}

fn texts(value: &Value) -> Vec<String> {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), Into::into);
    value.as_array().map_or_else(|| vec![text(value)], |values| values.iter().map(text).collect())
}

fn alternatives(contract: &Contract, rule: &str) -> Vec<String> {
    let tool = &contract.name;
    let lasting = match contract.effect {
        _ if rule == UNKNOWN => {
            "Look at the tool's target first: approve only if the earlier call had no effect."
                .into()
        }
        None => {
            format!("Declare `tools.{tool}.effect`, so that its calls are judged by what they do.")
        }
        Some(Effect::Send | Effect::Spend | Effect::Fetch) => {
            format!(
                "Give `tools.{tool}` a destination with an `allow` list and `approval: unproven`, so that such calls need nobody."
            )
        }
        Some(_) => format!("Add `{tool}` to `deny_tools`, so that nobody is asked about it."),
    };
    vec![
        "Deny it with a reason: the agent reads that and goes on without the call.".into(),
        lasting,
    ]
}
