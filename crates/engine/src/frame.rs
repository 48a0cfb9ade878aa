//! A task's place in its tree, from when it is sent until it ends.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use remuda_policy::Grants;
use remuda_runtime::Pass;
use remuda_types::{
    AgentId, EdgeId, EventKind, Label, Message, Origin, Outcome, Status, TaskId, Text,
};
use tokio::{sync::oneshot, time::Instant};

use crate::{
    deadline::Deadline,
    engine::Shared,
    flow::Handles,
    fuse::Trial,
    halt::Halt,
    past::PastTask,
    quota::{Funds, Meter},
    tree::{Tree, is_shortcoming},
};

type Reply = oneshot::Sender<Outcome>;

/// What a task is asked to do.
pub(crate) struct Order {
    pub(crate) text: Text,
    pub(crate) history: Vec<Message>,
    /// The sender's call that it answers.
    pub(crate) call: Option<u32>,
    /// Whether the sender sends others along with it.
    pub(crate) one_of_several: bool,
    /// Whether the same task has gone round often enough for its agent to be told so.
    pub(crate) circling: bool,
    /// How long its edge's rate held it.
    pub(crate) held: Duration,
    /// Its agent's breaker has let it through.
    pub(crate) trial: Trial,
    /// How far it got in earlier sessions.
    pub(crate) past: Option<Box<PastTask>>,
}

impl Order {
    pub(crate) fn new(text: Text) -> Self {
        let (history, trial) = Default::default();
        Self {
            text,
            history,
            call: None,
            one_of_several: false,
            circling: false,
            held: Duration::ZERO,
            trial,
            past: None,
        }
    }

    /// The order that `past` was given.
    pub(crate) fn again(mut past: Box<PastTask>) -> Self {
        let (order, history) = (Self::new(past.text.clone()), std::mem::take(&mut past.history));
        Self { history, call: past.call, past: Some(past), ..order }
    }
}

/// What a task inherits from its sender.
pub(crate) struct Terms {
    pub(crate) funds: Funds,
    pub(crate) deadline: Deadline,
    /// The grants that cap its own, where its edge has `rights: caller`.
    pub(crate) cap: Option<Grants>,
    /// What it spends, if it is one of several.
    pub(crate) meter: Option<Arc<Meter>>,
    /// The nearest agent with state that waits for it.
    pub(crate) holder: Option<AgentId>,
    /// A hash of its edge and its text, by which its descendants see that they go in circles.
    pub(crate) fingerprint: Option<u64>,
    /// Its place among the live tasks, until it ends.
    pub(crate) place: Mutex<Option<Place>>,
}

impl Terms {
    pub(crate) fn new(funds: Funds, deadline: Deadline) -> Self {
        Self {
            funds,
            deadline,
            cap: None,
            meter: None,
            holder: None,
            fingerprint: None,
            place: Mutex::default(),
        }
    }
}

/// One of the tasks that a sender may have under way.
pub(crate) struct Place(pub(crate) Arc<Tree>, pub(crate) TaskId);

impl Drop for Place {
    fn drop(&mut self) {
        self.0.traffic.lock().end(self.1);
    }
}

pub(crate) struct Frame {
    pub(crate) tree: Arc<Tree>,
    pub(crate) origin: Origin,
    pub(crate) task: Text,
    pub(crate) edge: Option<EdgeId>,
    pub(crate) halt: Arc<Halt>,
    pub(crate) terms: Terms,
    /// Whether it was sent to test its agent's breaker.
    pub(crate) is_probe: bool,
    pub(crate) handles: Mutex<Option<Box<Handles>>>,
    /// Whoever takes this out, a replica or a recall, is the one to end the task.
    waiting: Mutex<Option<Box<(Order, Reply)>>>,
    /// Last, so that all which this frame shares with its ancestors is let go before them.
    parent: Parent,
}

impl Frame {
    pub(crate) fn open(
        tree: &Arc<Tree>,
        parent: Option<&Arc<Self>>,
        pass: Pass,
        order: Order,
        terms: Terms,
    ) -> (Posting, impl Future<Output = Outcome> + use<>) {
        let stamp = pass.stamp();
        let sender = parent.map(|parent| parent.origin.task);
        let (task, sent) = match &order.past {
            Some(past) => {
                (past.origin.task, EventKind::TaskResumed { parent: sender, was: past.counted })
            }
            None => {
                let (edge, hops, label) = (stamp.edge(), stamp.hops(), stamp.label());
                let (call, text, history) = (order.call, order.text.clone(), order.history.clone());
                let task = tree.run.next_task();
                (
                    task,
                    EventKind::TaskSent { parent: sender, call, edge, hops, label, text, history },
                )
            }
        };
        let origin = Origin { input: tree.id, task, agent: stamp.agent() };
        tree.run.log.emit(Some(origin), sent);
        let (reply, answer) = oneshot::channel();
        let frame = Arc::new(Self {
            tree: tree.clone(),
            origin,
            parent: Parent(parent.cloned()),
            task: order.text.clone(),
            is_probe: order.trial.is_probe(),
            halt: parent.map_or(&tree.halt, |parent| &parent.halt).beneath(),
            edge: stamp.edge(),
            terms,
            handles: Mutex::default(),
            waiting: Mutex::new(Some(Box::new((order, reply)))),
        });
        frame.inherit();
        let pass = pass.for_task(tree.add(frame.clone()));
        let answer = async { answer.await.unwrap_or(Outcome::bare(Status::Cancelled)) };
        (Posting { pass, letter: Letter(frame) }, answer)
    }

    pub(crate) fn engine(&self) -> &Shared {
        &self.tree.run.engine
    }

    pub(crate) fn emit(&self, kind: EventKind) {
        self.tree.run.log.emit(Some(self.origin), kind);
    }

    pub(crate) fn waits(&self, line: crate::Line) {
        self.tree.run.log.waits(self.origin, line);
    }

    pub(crate) fn parent(&self) -> Option<&Self> {
        self.parent.0.as_deref()
    }

    /// This task, its sender, and so on up to the input's first.
    pub(crate) fn lineage(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |frame| frame.parent())
    }

    /// The agents of its `last` few ancestors, down to its own and on to `next`.
    pub(crate) fn path(&self, last: usize, next: AgentId) -> String {
        let agents =
            [next].into_iter().chain(self.lineage().take(last).map(|frame| frame.origin.agent));
        let mut path: Vec<_> = agents.map(|agent| self.engine().name(agent)).collect();
        path.reverse();
        path.join(" -> ")
    }

    fn why_halted(&self) -> Outcome {
        self.halt.cause().cloned().unwrap_or(Outcome::bare(Status::Cancelled))
    }

    /// Takes the task up, unless it has been recalled.
    pub(crate) fn claim(self: &Arc<Self>) -> Option<(Order, Duty)> {
        let (order, reply) = *self.waiting.lock().take()?;
        Some((order, Duty { frame: self.clone(), reply: Some(reply) }))
    }

    /// Ends the task undelivered, unless a replica has taken it up.
    pub(crate) fn recall(self: &Arc<Self>) {
        if let Some((order, mut duty)) = self.claim() {
            // An outcome that stands must not be written over by a visit that never took place.
            if let Some(outcome) = order.past.and_then(|past| past.standing()) {
                return duty.finish(outcome);
            }
            let cause = self.why_halted();
            let rule = cause
                .reason
                .clone()
                .filter(|_| cause.status == Status::Stopped)
                .unwrap_or(cause.status.as_str().into());
            self.emit(EventKind::Undelivered { edge: self.edge, rule, why: cause.why().into() });
            duty.finish(cause);
        }
    }

    pub(crate) fn cancel(self: &Arc<Self>) {
        self.halt.cancel();
        self.recall();
    }
}

struct Parent(Option<Arc<Frame>>);

impl Drop for Parent {
    /// Lets go of a long chain of ancestors one by one, where recursion could overflow the stack.
    fn drop(&mut self) {
        let mut above = self.0.take();
        while let Some(mut frame) = above.and_then(Arc::into_inner) {
            above = frame.parent.0.take();
        }
    }
}

/// A task as mail. One that is dropped on the way is recorded as undelivered.
pub(crate) struct Letter(pub(crate) Arc<Frame>);

impl Drop for Letter {
    fn drop(&mut self) {
        self.0.recall();
    }
}

/// A task that the router has accepted and has yet to put in a mailbox.
pub(crate) struct Posting {
    pass: Pass,
    letter: Letter,
}

impl Posting {
    pub(crate) fn frame(&self) -> &Arc<Frame> {
        &self.letter.0
    }

    /// Waits for the edge's rate. Only the time at the front of its line is the input's own.
    pub(crate) async fn pace(&mut self) {
        if self.pass.is_rated() {
            let frame = &self.letter.0;
            let since = Instant::now();
            frame.engine().router.pace(&mut self.pass, || frame.tree.working()).await;
            if let Some((spread, edge)) = frame.engine().spread.as_ref().zip(frame.edge) {
                Box::pin(spread.cross(edge, self.pass.stamp().rank())).await;
            }
            if let Some((order, _)) = frame.waiting.lock().as_deref_mut() {
                order.held = since.elapsed();
            }
        }
    }

    /// Delivers it, unless it has to wait.
    pub(crate) fn try_send(self) -> Result<(), Self> {
        let router = self.frame().engine().router.clone();
        router.try_send(self.pass, self.letter).map_err(|(pass, letter)| Self { pass, letter })
    }

    pub(crate) async fn send(mut self) {
        self.pace().await;
        let router = self.frame().engine().router.clone();
        router.send(self.pass, self.letter).await;
    }
}

/// The duty to end a task. However it is let go, the task ends exactly once.
pub(crate) struct Duty {
    frame: Arc<Frame>,
    reply: Option<Reply>,
}

impl Duty {
    pub(crate) fn finish(&mut self, outcome: Outcome) {
        let Some(reply) = self.reply.take() else { return };
        let Frame { tree, origin, .. } = &*self.frame;
        // Nobody hears how a notified task ends, so an input that is halted has to note it here.
        if let Some(halted) = tree.halt.cause().filter(|_| outcome.status != Status::Completed) {
            tree.falls_short(halted);
        } else if is_shortcoming(&outcome) {
            tree.falls_short(&Outcome { label: Label::CLEAN, output: None, ..outcome.clone() });
        }
        self.frame.emit(EventKind::TaskFinished { outcome: outcome.clone() });
        self.frame.terms.place.lock().take();
        let _ = reply.send(outcome);
        tree.remove(origin.task);
    }
}

impl Drop for Duty {
    fn drop(&mut self) {
        if self.reply.is_some() {
            self.finish(self.frame.why_halted());
        }
    }
}
