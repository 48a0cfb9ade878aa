//! A call that is held for a person: the wait, and what follows their answer.

use std::{
    panic::AssertUnwindSafe,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use futures_util::FutureExt;
use remuda_policy::{Decision as Ruled, Held, Ruling, RunState};
use remuda_types::{
    Answer, ApprovalRequest, CallResult, CallStatus, EventKind, Label, Outcome, Status, unix_ms,
};
use tokio::time::Instant;

use crate::{
    Decision,
    ending::Called,
    frame::Frame,
    gate::{Gated, Proposed},
    past::PastCall,
    tree::is_shortcoming,
    worker::Worker,
};

/// A request that is withdrawn if it is dropped undecided, unless a resume would take it up again.
struct Asking<'a> {
    frame: &'a Frame,
    call: u32,
    request: Arc<ApprovalRequest>,
    expires: Instant,
    is_open: bool,
}

/// A held call that is in the queue, and that its task has yet to wait for.
pub(crate) struct Queued<'a> {
    proposed: Proposed,
    held: Held,
    asking: Asking<'a>,
    earlier: PastCall,
}

impl Queued<'_> {
    pub(crate) fn call(&self) -> u32 {
        self.proposed.call
    }
}

impl Drop for Asking<'_> {
    fn drop(&mut self) {
        let Self { frame, call, is_open, .. } = *self;
        let resumable = frame.tree.halt.cause().is_some_and(|cause| cause.status != Status::Failed)
            || frame.halt.cause().is_some_and(is_shortcoming);
        if is_open && !resumable {
            frame.emit(EventKind::ApprovalWithdrawn { call, id: self.request.id.clone() });
        }
    }
}

impl Worker {
    /// Refuses a call that would be held, if its input may ask no more.
    pub(crate) fn within_approvals(&self, ruled: Ruled) -> Ruled {
        let Ruled::Ask(_) = &ruled else { return ruled };
        self.may_ask().map_or_else(Ruled::Deny, |()| {
            // Calls are decided under one lock, so no other has asked meanwhile.
            self.frame.tree.asked.fetch_add(1, Relaxed);
            ruled
        })
    }

    pub(crate) fn may_ask(&self) -> Result<(), Ruling> {
        let most = self.team().spec().approvals.per_input;
        if self.frame.tree.asked.load(Relaxed) < most {
            return Ok(());
        }
        let why = format!(
            "This call needs a person, who has been asked {most} times for this input already. Go on without it."
        );
        Err(Ruling { rule: "approvals.per_input".into(), why: why.into() })
    }

    /// Refuses a call outright, and takes back what an earlier session had asked about it.
    pub(crate) fn refuse(&self, proposed: Proposed, ruling: Ruling) -> Gated {
        let call = proposed.call;
        let earlier =
            self.unfinished(|unfinished| unfinished.calls.remove(&call)).unwrap_or_default();
        if let (Some(request), None) = (&earlier.request, &earlier.answer) {
            self.frame.emit(EventKind::ApprovalWithdrawn { call, id: request.id.clone() });
        }
        match self.record(proposed, Ruled::Deny(ruling)) {
            Gated::Refused(result) if earlier.in_doubt(self.team().policy()) => {
                Gated::Refused(not_run_again(&result))
            }
            gated => gated,
        }
    }

    /// Puts a held call in the queue at once, so that a person can see it while its task does other things.
    pub(crate) fn queue(&self, proposed: Proposed, held: Held) -> Queued<'_> {
        let call = proposed.call;
        let earlier =
            self.unfinished(|unfinished| unfinished.calls.remove(&call)).unwrap_or_default();
        let mut asking = self.asking(call, earlier.request.clone(), || self.brief(proposed, &held));
        asking.is_open = earlier.answer.is_none();
        Queued { proposed, held, asking, earlier }
    }

    /// Puts something other than a call to a person, and waits for their answer.
    pub(crate) async fn ask_about(
        &self,
        call: u32,
        earlier: Option<Arc<ApprovalRequest>>,
        request: impl FnOnce() -> ApprovalRequest,
    ) -> Result<Answer, Outcome> {
        self.await_answer(self.asking(call, earlier, request), None).await
    }

    /// Takes up the `earlier` request, or else makes one.
    fn asking(
        &self,
        call: u32,
        earlier: Option<Arc<ApprovalRequest>>,
        request: impl FnOnce() -> ApprovalRequest,
    ) -> Asking<'_> {
        let left = |request: &Arc<ApprovalRequest>| {
            Duration::from_millis(request.expires_unix_ms.saturating_sub(unix_ms()))
        };
        let (longest, now) = (self.team().spec().approvals.expire, Instant::now());
        // A stored time could be any.
        let expires =
            now.checked_add(earlier.as_ref().map_or(longest, left)).unwrap_or(now + longest);
        let request = earlier.unwrap_or_else(|| {
            let request = Arc::new(request());
            self.frame.emit(EventKind::ApprovalRequested { call, request: request.clone() });
            request
        });
        Asking { frame: &self.frame, call, request, expires, is_open: true }
    }

    /// Waits for a person, and runs the call if they approve and its grant and limits still hold.
    pub(crate) async fn run_held(
        &self,
        Queued { proposed, held, asking, earlier }: Queued<'_>,
    ) -> Called {
        let (tree, policy) = (&self.frame.tree, self.team().policy());
        let in_doubt = earlier.in_doubt(policy);
        let answer = match earlier.answer {
            Some(answer) => answer,
            None => self.await_answer(asking, Some(&held)).await?,
        };
        let decide = |state: &mut RunState| match answer.approved {
            true => self
                .admit(proposed)
                .and_then(|()| policy.approved(state, held))
                .map_or_else(Ruled::Deny, Ruled::Allow),
            false => Ruled::Deny(denied(&answer)),
        };
        match self.rule_on(proposed, decide) {
            Gated::Allowed(permit) => {
                let _working = tree.working();
                self.run_tool(proposed, permit).await
            }
            Gated::Refused(result) if in_doubt => Ok(not_run_again(&result)),
            Gated::Refused(result) => Ok(result),
            Gated::Held(_) => Err(Outcome::bare(Status::Waiting).into()),
        }
    }

    /// Waits for the first answer from any source. With none to be had, the task ends as waiting.
    async fn await_answer(
        &self,
        mut asking: Asking<'_>,
        held: Option<&Held>,
    ) -> Result<Answer, Outcome> {
        let (tree, call, request) = (&self.frame.tree, asking.call, &asking.request.clone());
        let expires = asking.expires;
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
                if expires > Instant::now() {
                    tokio::time::sleep_until(expires).await;
                }
            };
            let answer = tokio::select! {
                biased;
                answer = place.answer() => answer,
                () = expiry => Some(Answer::denial(EXPIRY, None)),
                answer = self.released(held, request) => Some(answer),
                answer = approver => Some(answer),
            };
            asking.is_open = false;
            // At once, since the task may have to wait for a replica before it can act on it.
            let answer = answer
                .ok_or(Outcome::bare(Status::Waiting))
                .inspect_err(|waiting| tree.falls_short(waiting))?;
            self.decided(call, request, &answer);
            place.is_decided = true;
            Ok(answer)
        };
        self.away(answered).await
    }

    /// Records an answer under the policy's lock, so that no call uses an endorsement before its event.
    fn decided(&self, call: u32, request: &ApprovalRequest, answer: &Answer) {
        let (run, endorsed) = (&self.frame.tree.run, answer.endorsed(request));
        let mut state = run.policy.lock();
        state.endorse(endorsed);
        let (id, answer) = (request.id.clone(), answer.clone());
        self.frame.attest(EventKind::ApprovalDecided { call, id, answer });
        drop(state);
        if !endorsed.is_empty() {
            run.endorsed.notify_waiters();
        }
    }

    /// Ends once all that the call is held for has been endorsed, in the answers to other calls.
    async fn released(&self, held: Option<&Held>, request: &ApprovalRequest) -> Answer {
        let (run, policy) = (&self.frame.tree.run, self.team().policy());
        loop {
            let endorsed = run.endorsed.notified();
            if held.is_some_and(|held| {
                policy.is_released(&run.policy.lock(), held, &request.endorsable)
            }) {
                let answer = Answer::approval("endorsement");
                return run.inbox.unless_denied(run, &request.id, answer);
            }
            endorsed.await;
        }
    }

    async fn ask_approver(&self, request: &Arc<ApprovalRequest>) -> Option<Answer> {
        let approver = self.engine().approver.as_ref()?;
        // An approver that panics has decided nothing.
        let decision = AssertUnwindSafe(async { approver.decide(request.clone()).await })
            .catch_unwind()
            .await
            .ok()?;
        match decision {
            Decision::Approve => Some(Answer::approval("approver")),
            Decision::Endorse => Some(Answer::endorsement("approver")),
            Decision::Deny(reason) => Some(Answer::denial("approver", Some(reason.into()))),
            Decision::Later => None,
        }
    }
}

/// The result of a call that was refused now, but had started in an earlier session.
fn not_run_again(refusal: &CallResult) -> CallResult {
    let content = format!(
        "This call was interrupted, may have taken effect, and was not run again. {}",
        refusal.content
    );
    CallResult::new(CallStatus::Unknown, content, Label::CLEAN)
}

/// A journal tells an expired call from a decided one by this word.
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
