//! Sending a task over an edge, and bringing its answer back.

use std::sync::Arc;

use remuda_runtime::{Pass, Stamp, Wait};
use remuda_topology::Refusal;
use remuda_types::{
    AgentId, CallResult, CallStatus, EdgeId, EdgeKind, Label, Outcome, Rights, Status,
};

use crate::{
    frame::{Frame, Order, Terms},
    gate::Called,
    worker::{Worker, refused},
};

pub(crate) const HOPS: &str = "limits.max_hops";

/// A message that the router turned away: the key that names the rule, and why it applies.
pub(crate) struct Blocked {
    pub(crate) key: &'static str,
    why: String,
}

impl Blocked {
    pub(crate) fn result(&self) -> CallResult {
        refused(format_args!("{} (rule: {})", self.why, self.key))
    }

    pub(crate) fn outcome(self) -> Outcome {
        Outcome::stopped(self.key, self.why)
    }
}

/// Leave to send one task, with the wait that it adds among agents with state.
pub(crate) struct Leave<'a> {
    edge: EdgeId,
    pass: Pass,
    wait: Option<Wait<'a>>,
}

impl Worker {
    /// Asks the router whether a message with the stamp `from` may cross `edge`.
    pub(crate) fn leave_to_send(&self, from: &Stamp, edge: EdgeId) -> Result<Leave<'_>, Blocked> {
        let terms = self.team().graph().edge(edge);
        let pass = self
            .engine()
            .router
            .check(from, edge)
            .map_err(|refusal| self.blocked(refusal, terms.to))?;
        let wait = if terms.kind == EdgeKind::Notify { None } else { self.wait_for(terms.to)? };
        Ok(Leave { edge, pass, wait })
    }

    /// Sends a task and waits for its outcome, as it is once it has come back over the edge.
    pub(crate) async fn ask(
        &self,
        Leave { edge, pass, wait }: Leave<'_>,
        order: Order,
    ) -> Result<Outcome, Blocked> {
        /// A task whose answer nobody waits for any more is cancelled.
        struct Abandon(Option<Arc<Frame>>);

        impl Drop for Abandon {
            fn drop(&mut self) {
                if let Some(frame) = &self.0 {
                    frame.halt.cancel();
                    frame.recall();
                }
            }
        }

        self.room_for_task()?;
        let (posting, answer) =
            Frame::open(&self.frame.tree, Some(&self.frame), pass, order, self.terms(edge));
        let mut abandon = Abandon(Some(posting.frame().clone()));
        posting.send().await;
        let outcome = answer.await;
        abandon.0 = None;
        drop(wait);
        Ok(self.come_back(edge, outcome))
    }

    /// Follows a `delegate` or `notify` edge, and words what came of it as a call's result.
    pub(crate) async fn send(&self, leave: Leave<'_>, order: Order) -> Called {
        let edge = self.team().graph().edge(leave.edge);
        let to = self.engine().name(edge.to);
        let sent = match edge.kind {
            EdgeKind::Notify => {
                self.tell(leave, order).await.map(|()| Outcome::completed(format!("Sent to {to}.")))
            }
            _ => self.ask(leave, order).await,
        };
        sent.map_or_else(|blocked| Ok(blocked.result()), |outcome| as_result(to, outcome))
    }

    async fn tell(&self, Leave { edge, pass, .. }: Leave<'_>, order: Order) -> Result<(), Blocked> {
        self.room_for_task()?;
        let (mut posting, _) =
            Frame::open(&self.frame.tree, Some(&self.frame), pass, order, self.terms(edge));
        posting.pace().await;
        if let Err(posting) = posting.try_send() {
            let _wait = self.wait_for(posting.frame().origin.agent).inspect_err(|blocked| {
                posting.frame().halt.throw(Outcome::stopped(blocked.key, blocked.why.as_str()));
            })?;
            posting.send().await;
        }
        Ok(())
    }

    fn room_for_task(&self) -> Result<(), Blocked> {
        let most = self.team().spec().limits.live_tasks;
        if self.frame.tree.live() >= most as usize {
            let why = format!("This input already has {most} tasks under way, which is the limit.");
            return Err(Blocked { key: "limits.live_tasks", why });
        }
        Ok(())
    }

    /// The agent with state that cannot go on until this task has its answer.
    fn holder(&self) -> Option<AgentId> {
        if self.holds_state() { Some(self.agent()) } else { self.frame.terms.holder }
    }

    fn wait_for(&self, target: AgentId) -> Result<Option<Wait<'_>>, Blocked> {
        let engine = self.engine();
        let holder = self.holder().filter(|_| engine.role(target).memory().is_some());
        holder.map(|holder| engine.waits.begin(holder, target)).transpose().map_err(|cycle| {
            let cycle: Vec<_> = cycle.into_iter().map(|agent| engine.name(agent)).collect();
            let why =
                format!("These agents would wait for each other for ever: {}.", cycle.join(" -> "));
            Blocked { key: "deadlock", why }
        })
    }

    fn terms(&self, id: EdgeId) -> Terms {
        let (team, mine) = (self.team(), &self.frame.terms);
        let edge = team.graph().edge(id);
        let cap = (edge.rights == Rights::Caller).then(|| {
            let own = team.policy().grants(self.agent());
            mine.cap.as_ref().map_or_else(|| own.clone(), |cap| cap.intersect(own))
        });
        let mut owed: Vec<_> = team.edge(id).returns.iter().cloned().collect();
        if edge.kind == EdgeKind::Handoff {
            owed.extend(team.agent(self.agent()).returns.clone());
        }
        if edge.kind == EdgeKind::Next
            || edge.kind == EdgeKind::Handoff && self.kit().next.is_empty()
        {
            owed.extend(mine.owed.iter().cloned());
        }
        Terms { cap, owed, holder: self.holder().filter(|_| edge.kind != EdgeKind::Notify) }
    }

    /// Applies an edge's `clearance`, `reply_trust` and `returns` to what comes back over it.
    fn come_back(&self, id: EdgeId, outcome: Outcome) -> Outcome {
        let edge = self.team().graph().edge(id);
        let Ok(label) = edge.reply(outcome.label) else {
            let (has, cleared) = (outcome.label.sensitivity, edge.clearance);
            return withheld(
                outcome,
                &format!("its answer is {has}, and the edge's clearance is {cleared}"),
            );
        };
        let Some(schema) = &self.team().edge(id).returns else {
            return Outcome { label, ..outcome };
        };
        match (outcome.status, outcome.output.as_deref().map(|output| schema.check_text(output))) {
            (Status::Completed, Some(Ok(value))) => {
                Outcome { label, ..Outcome::completed(value.to_string()) }
            }
            _ => withheld(outcome, "it gave no answer that matches the edge's `returns` schema"),
        }
    }

    fn blocked(&self, refusal: Refusal, to: AgentId) -> Blocked {
        let to = self.engine().name(to);
        let (key, why) = match refusal {
            Refusal::NoEdge => ("edges", format!("There is no edge from {} to {to}.", self.name())),
            Refusal::Hops => {
                let (most, path) = (self.team().graph().max_hops(), self.frame.path().join(" -> "));
                (HOPS, format!("The hop limit of {most} is reached: {path} -> {to}."))
            }
            Refusal::Clearance { has, cleared } => (
                "edges.clearance",
                format!(
                    "This task has read {has} data, and the edge to {to} is cleared for {cleared}."
                ),
            ),
        };
        Blocked { key, why }
    }
}

/// An outcome with none of the worker's words in it: only its status, and the key that stopped it.
fn withheld(outcome: Outcome, why: &str) -> Outcome {
    match outcome.status {
        Status::Completed | Status::Failed => Outcome::failed(why),
        status => Outcome { reason: outcome.reason, ..Outcome::bare(status) },
    }
}

/// A worker's outcome as its caller reads it. A failed worker is a result, not the end of the run.
fn as_result(worker: &str, outcome: Outcome) -> Called {
    let Outcome { status, reason, detail, output, label } = outcome;
    let why = detail.or(reason).map(|why| format!(": {why}")).unwrap_or_default();
    let so_far =
        output.as_ref().map(|output| format!("\nIts work so far:\n{output}")).unwrap_or_default();
    let error = |what: &str, label: Label| {
        let content = format!("Error: {worker} {what}{why}{so_far}").into();
        Ok(CallResult { status: CallStatus::Error, content, label })
    };
    match status {
        Status::Completed => {
            Ok(CallResult { status: CallStatus::Ok, content: output.unwrap_or_default(), label })
        }
        Status::Failed => error("failed", label),
        Status::Stopped => error("was stopped", label),
        Status::Cancelled => error("was cancelled", label),
        Status::Waiting => Err(Outcome::bare(status)),
    }
}
