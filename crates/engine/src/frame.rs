//! A task's place in its tree, from when it is sent until it ends.

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use parking_lot::Mutex;
use remuda_policy::{Grants, Schema};
use remuda_runtime::Pass;
use remuda_types::{AgentId, EventKind, Message, Origin, Outcome, Status, TaskId, Text};
use tokio::{sync::oneshot, time::Instant};

use crate::{
    bank::Purse,
    engine::Shared,
    halt::Halt,
    tree::{Tree, is_shortcoming},
};

/// What a task is asked to do.
pub(crate) struct Order {
    pub(crate) text: Text,
    pub(crate) history: Vec<Message>,
    /// The sender's call that it answers.
    pub(crate) call: Option<u32>,
    /// How long its edge's rate held it.
    pub(crate) held: Duration,
}

impl Order {
    pub(crate) fn new(text: Text) -> Self {
        Self { text, history: Vec::new(), call: None, held: Duration::ZERO }
    }
}

/// What a task inherits from its sender.
#[derive(Default)]
pub(crate) struct Terms {
    /// The grants that cap its own, where its edge has `rights: caller`.
    pub(crate) cap: Option<Grants>,
    /// The schemas that its answer will meet on the way back.
    pub(crate) owed: Vec<Schema>,
    /// The nearest agent with state that waits for it.
    pub(crate) holder: Option<AgentId>,
}

pub(crate) struct Frame {
    pub(crate) tree: Arc<Tree>,
    pub(crate) origin: Origin,
    pub(crate) parent: Option<Arc<Frame>>,
    pub(crate) halt: Arc<Halt>,
    pub(crate) purse: Arc<Purse>,
    pub(crate) terms: Terms,
    /// Whoever takes this out, a replica or a recall, is the one to end the task.
    waiting: Mutex<Option<(Order, oneshot::Sender<Outcome>)>>,
}

impl Frame {
    pub(crate) fn root(
        tree: &Arc<Tree>,
        pass: Pass,
        order: Order,
    ) -> (Posting, impl Future<Output = Outcome> + use<>) {
        Self::open(tree, None, pass, order, Terms::default())
    }

    pub(crate) fn open(
        tree: &Arc<Tree>,
        parent: Option<&Arc<Self>>,
        pass: Pass,
        order: Order,
        terms: Terms,
    ) -> (Posting, impl Future<Output = Outcome> + use<>) {
        let stamp = pass.stamp();
        let task = TaskId(tree.run.tasks_sent.fetch_add(1, Relaxed));
        let origin = Origin { input: tree.id, task, agent: stamp.agent() };
        let sent = EventKind::TaskSent {
            parent: parent.map(|parent| parent.origin.task),
            call: order.call,
            edge: stamp.edge(),
            hops: stamp.hops(),
            label: stamp.label(),
            text: order.text.clone(),
            history: order.history.clone(),
        };
        tree.run.log.emit(Some(origin), sent);
        let (reply, answer) = oneshot::channel();
        let frame = Arc::new(Self {
            tree: tree.clone(),
            origin,
            parent: parent.cloned(),
            halt: parent.map_or(&tree.halt, |parent| &parent.halt).beneath(),
            purse: parent.map_or(&tree.purse, |parent| &parent.purse).clone(),
            terms,
            waiting: Mutex::new(Some((order, reply))),
        });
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

    /// The agents from the entry down to this task's.
    pub(crate) fn path(&self) -> Vec<&str> {
        let frames = std::iter::successors(Some(self), |frame| frame.parent.as_deref());
        let mut path: Vec<_> = frames.map(|frame| self.engine().name(frame.origin.agent)).collect();
        path.reverse();
        path
    }

    /// Takes the task up, unless it has been recalled.
    pub(crate) fn claim(self: &Arc<Self>) -> Option<(Order, Duty)> {
        let (order, reply) = self.waiting.lock().take()?;
        Some((order, Duty { frame: self.clone(), reply: Some(reply) }))
    }

    /// Ends the task undelivered, unless a replica has taken it up.
    pub(crate) fn recall(self: &Arc<Self>) {
        drop(self.claim());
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

    /// Waits for the edge's rate, which counts as the input's own time.
    pub(crate) async fn pace(&mut self) {
        if self.pass.is_rated() {
            let frame = &self.letter.0;
            let (_working, since) = (frame.tree.working(), Instant::now());
            frame.engine().router.pace(&mut self.pass).await;
            if let Some((order, _)) = &mut *frame.waiting.lock() {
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
    reply: Option<oneshot::Sender<Outcome>>,
}

impl Duty {
    pub(crate) fn finish(&mut self, outcome: Outcome) {
        let Some(reply) = self.reply.take() else { return };
        let Frame { tree, origin, .. } = &*self.frame;
        // Nobody hears how a notified task ends, so an input that is halted has to note it here.
        if is_shortcoming(&outcome)
            || outcome.status != Status::Completed && tree.halt.cause().is_some()
        {
            tree.falls_short(&outcome);
        }
        self.frame.emit(EventKind::TaskFinished { outcome: outcome.clone() });
        let _ = reply.send(outcome);
        tree.remove(origin.task);
    }
}

impl Drop for Duty {
    fn drop(&mut self) {
        if self.reply.is_some() {
            self.finish(
                self.frame.halt.cause().cloned().unwrap_or(Outcome::bare(Status::Cancelled)),
            );
        }
    }
}
