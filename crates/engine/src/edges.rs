//! Sending a task over an edge, and bringing its answer back.

use std::{
    pin::pin,
    sync::{Arc, atomic::Ordering::Relaxed},
};

use remuda_team::Shed;
use remuda_types::{
    CallResult, CallStatus, EdgeId, EdgeKind, EventKind, Label, Outcome, Status, TaskId,
};

use crate::{
    Line,
    deadline::watched,
    ending::{Called, Ending},
    frame::Frame,
    pacer::{Paced, Pacer},
    permission::{Blocked, REPEATS, Sending},
    tree::is_shortcoming,
    worker::Worker,
};

/// A task whose answer nobody waits for any more is cancelled.
struct Abandon(Option<Arc<Frame>>);

impl Drop for Abandon {
    fn drop(&mut self) {
        self.0.iter().for_each(Frame::cancel);
    }
}

impl Worker {
    /// Sends a task and waits for its outcome, as it is once it has come back over the edge.
    pub(crate) async fn ask(
        &self,
        Sending { edge, pass, order, terms, wait }: Sending<'_>,
    ) -> Outcome {
        let tree = &self.frame.tree;
        let (posting, answer) = Frame::open(tree, Some(&self.frame), pass, order, terms);
        let task = posting.frame().clone();
        let mut abandon = Abandon(Some(task.clone()));
        let answered = async {
            let mut answer = pin!(answer);
            let delivered = async {
                let mut paced = self.pace(&task).await;
                posting.send().await;
                let outcome = (&mut answer).await;
                if let Some((paced, meter)) = paced.as_mut().zip(task.terms.meter.as_ref()) {
                    (paced.cost, paced.whole) =
                        (meter.spent(), outcome.status == Status::Completed);
                }
                outcome
            };
            if let Ok(outcome) = task.halt.guard(pin!(delivered)).await {
                return outcome;
            }
            task.recall();
            answer.await
        };
        let deadline = Some(task.terms.deadline).filter(|deadline| *deadline != self.deadline);
        let timer = deadline
            .map(|deadline| Box::pin(deadline.enforce(tree.clock(), self.engine(), &task.halt)));
        let outcome = watched(pin!(answered), timer).await;
        abandon.0 = None;
        drop(wait);
        self.looped_delegates
            .fetch_add(u32::from(outcome.reason.as_deref() == Some(REPEATS)), Relaxed);
        self.come_back(edge, task.origin.task, outcome)
    }

    /// Holds one of several tasks back until the budget is likely to cover it.
    async fn pace(&self, task: &Frame) -> Option<Paced<'_>> {
        task.terms.meter.as_ref()?;
        let pacer =
            self.pacer.get_or_init(|| Box::new(Pacer::new(self.frame.terms.funds.purse.clone())));
        task.waits(Line::Budget);
        let paced =
            pacer.start(self.engine().guess(task.origin.agent, task.task.len() as u64)).await;
        task.waits(Line::Replica);
        Some(paced)
    }

    /// Follows an edge, and words what came of it as a call's result.
    pub(crate) async fn send(&self, sending: Sending<'_>) -> Called {
        let edge = self.team().graph().edge(sending.edge);
        let to = self.engine().name(edge.to);
        let is_sealed = self.team().spec().edges[sending.edge.index()].handle;
        if let Some(call) = sending.order.call.filter(|_| is_sealed) {
            let name = self.team().edge(sending.edge).call_name.as_deref();
            self.frame.veil(call, name.unwrap_or_default(), None);
        }
        if edge.kind != EdgeKind::Notify {
            let outcome = self.ask(sending).await;
            // On another thread, a halt can end a worker before its caller notices. That is no result.
            return match self.frame.halt.cause().filter(|_| outcome.status != Status::Completed) {
                Some(halted) => Err(halted.clone().into()),
                None => as_result(to, outcome),
            };
        }
        match self.tell(sending).await {
            Ok(()) => as_result(to, Outcome::completed(format!("Sent to {to}."))),
            Err(blocked) => Ok(blocked.result()),
        }
    }

    pub(crate) async fn tell(
        &self,
        Sending { pass, order, terms, .. }: Sending<'_>,
    ) -> Result<(), Blocked> {
        let (mut posting, _) = Frame::open(&self.frame.tree, Some(&self.frame), pass, order, terms);
        // Its input may have recalled its queued tasks already. Dropped here, this one is recalled too.
        if posting.frame().halt.cause().is_some() {
            return Ok(());
        }
        posting.pace().await;
        if let Err(posting) = posting.try_send() {
            let frame = posting.frame();
            let _wait = self
                .wait_for(frame.origin.agent)
                .inspect_err(|blocked| frame.halt.throw(blocked.outcome()))?;
            posting.send().await;
        }
        Ok(())
    }

    /// Applies an edge's `clearance`, `reply_trust` and `returns` to what comes back over it.
    fn come_back(&self, id: EdgeId, from: TaskId, outcome: Outcome) -> Outcome {
        let edge = self.team().graph().edge(id);
        let Ok(label) = edge.reply(outcome.label) else {
            let (has, cleared) = (outcome.label.sensitivity, edge.clearance);
            return withheld(
                outcome,
                &format!("its answer is {has}, and the edge's clearance is {cleared}"),
            );
        };
        let answer = outcome.output.as_deref().filter(|_| outcome.status == Status::Completed);
        let carried = &self.frame.tree.carried;
        let shed = answer
            .and_then(|answer| self.team().shed(id, (from, answer, label), &mut carried.lock()));
        if let Some(Shed { answer, label, bits }) = shed {
            self.frame.emit(EventKind::Shed { from, bits });
            return Outcome { label, ..Outcome::completed(answer) };
        }
        let Some(schema) = &self.team().edge(id).returns else {
            return Outcome { label, ..outcome };
        };
        match (outcome.status, outcome.output.as_deref().map(|output| schema.tidy_text(output))) {
            (Status::Completed, Some(Ok(json))) => Outcome { label, ..Outcome::completed(json) },
            _ => withheld(outcome, "it gave no answer that matches the edge's `returns` schema"),
        }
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
    // The shared budget is the caller's too. Its call stays open, for a resume with a larger one.
    let spent = (outcome.status == Status::Stopped && is_shortcoming(&outcome)).then(|| Outcome {
        output: None,
        label: Label::CLEAN,
        ..outcome.clone()
    });
    let Outcome { status, reason, detail, output, label } = outcome;
    let error = |what: &str| {
        let why =
            detail.as_ref().or(reason.as_ref()).map(|why| format!(": {why}")).unwrap_or_default();
        let so_far = output
            .as_ref()
            .map(|output| format!("\nIts work so far:\n{output}"))
            .unwrap_or_default();
        CallResult::new(CallStatus::Error, format!("Error: {worker} {what}{why}{so_far}"), label)
    };
    match (status, spent) {
        (_, Some(spent)) => Err(Ending::spent(spent, Some(error("was stopped")))),
        (Status::Completed, _) => {
            Ok(CallResult::new(CallStatus::Ok, output.unwrap_or_default(), label))
        }
        (Status::Failed, _) => Ok(error("failed")),
        (Status::Stopped, _) => Ok(error("was stopped")),
        (Status::Cancelled, _) => Ok(error("was cancelled")),
        (Status::Waiting, _) => Err(Outcome::bare(status).into()),
    }
}
