//! The only way from one actor to another.

use std::sync::Arc;

use remuda_topology::{Graph, Refusal};
use remuda_types::{AgentId, EdgeId, Label, Rank};

use crate::{
    Envelope, Pass, Stamp,
    post::{Post, Round},
    rate::Rates,
    slots::granted,
    sync::oneshot,
};

/// The behaviour of all actors on a graph. The stamp says which of them a message is for.
pub trait Actors: Send + Sized + 'static {
    /// What they send each other.
    type Message: Send + 'static;

    /// Takes one message, and must not block. An actor with slow work to do keeps its replica with
    /// [`Turn::keep`] and does the work in a task.
    fn receive(&mut self, envelope: Envelope<Self::Message>, turn: Turn<'_, '_, Self>);
}

/// A replica's hold on one message, which ends when [`Actors::receive`] returns.
pub struct Turn<'a, 'round, A: Actors> {
    pub(crate) round: &'a mut Round<'round, A>,
    pub(crate) agent: AgentId,
}

impl<A: Actors> Turn<'_, '_, A> {
    /// [`Router::check`].
    #[inline]
    pub fn check(&self, from: &Stamp, edge: EdgeId) -> Result<Pass, Refusal> {
        self.round.router.check(from, edge)
    }

    /// [`Router::try_send`], but the mailboxes stay locked for the turns that follow, until one calls
    /// [`Self::router`] or [`Self::keep`]. Until then, no turn may drop a [`Replica`] or use a
    /// router that it kept.
    #[inline(always)]
    pub fn try_send(&mut self, pass: Pass, message: A::Message) -> Result<(), (Pass, A::Message)> {
        let (mailbox, ready) = self.round.state().mailbox(pass.stamp.agent);
        mailbox.offer(pass, message, ready)
    }

    /// The router, to send with later.
    pub fn router(&mut self) -> &Arc<Router<A>> {
        self.round.unlock();
        self.round.router
    }

    /// Keeps the replica busy for as long as the returned value lives.
    pub fn keep(mut self) -> Replica<A> {
        self.round.served.pop();
        Replica { router: self.router().clone(), agent: self.agent }
    }
}

/// One of an actor's replicas, until it is dropped.
#[must_use]
pub struct Replica<A: Actors> {
    router: Arc<Router<A>>,
    agent: AgentId,
}

impl<A: Actors> Drop for Replica<A> {
    fn drop(&mut self) {
        self.router.release_replica(self.agent);
    }
}

/// Enforces a graph's edges, hop limit, labels, rates and mailbox sizes.
pub struct Router<A: Actors> {
    graph: Arc<Graph>,
    rates: Rates,
    pub(crate) post: Post<A>,
}

impl<A: Actors> Router<A> {
    /// Puts `actors` on `graph`. Nothing runs until a message is sent.
    pub fn new(graph: Arc<Graph>, actors: A) -> Arc<Self> {
        Arc::new(Self { post: Post::new(&graph, actors), rates: Rates::default(), graph })
    }

    /// A pass for a message from outside the graph.
    pub fn enter(&self, agent: AgentId, label: Label, rank: Rank) -> Pass {
        Pass {
            stamp: Stamp { agent, edge: None, hops: 0, label, rank, _fill: (0, 0, 0) },
            rated: false,
        }
    }

    /// A pass for the holder of `from` to send over `edge`, if the graph allows it.
    #[inline]
    pub fn check(&self, from: &Stamp, edge: EdgeId) -> Result<Pass, Refusal> {
        let (terms, label) = self.graph.cross(from.agent, from.hops, edge, from.label)?;
        let stamp =
            Stamp { agent: terms.to, edge: Some(edge), hops: from.hops + 1, label, ..*from };
        Ok(Pass { stamp, rated: terms.rate.is_some() })
    }

    /// The same for a message that was first sent in an earlier session, and arrived with `label`.
    pub fn check_again(&self, from: &Stamp, edge: EdgeId, label: Label) -> Result<Pass, Refusal> {
        self.check(&Stamp { label, ..*from }, edge)
    }

    /// Waits until the edge's rate lets the message through. [`Self::send`] does this too; calling
    /// it first tells the two waits apart. What `at_front` gives is kept while it is first in line.
    pub async fn pace<T>(&self, pass: &mut Pass, at_front: impl FnOnce() -> T) {
        if let (true, Some(edge)) = (pass.rated, pass.stamp.edge) {
            Box::pin(self.rates.wait(edge, self.graph.edge(edge), pass.stamp.rank, at_front)).await;
            pass.rated = false;
        }
    }

    /// Delivers at once, or gives the message back if it has to wait for its rate or for room.
    #[inline]
    pub fn try_send(
        self: &Arc<Self>,
        pass: Pass,
        message: A::Message,
    ) -> Result<(), (Pass, A::Message)> {
        self.with_mailbox(pass.stamp.agent, |mailbox, ready| mailbox.offer(pass, message, ready))
    }

    /// Delivers, waiting for the edge's rate and then for room. Dropping the future drops the
    /// message undelivered.
    pub async fn send(self: &Arc<Self>, mut pass: Pass, message: A::Message) {
        self.pace(&mut pass, || ()).await;
        let Err((Pass { stamp, .. }, message)) = self.try_send(pass, message) else { return };
        let (sender, grant) = oneshot::channel();
        let has_room = self.with_mailbox(stamp.agent, |mailbox, _| {
            let has_room = mailbox.take_room();
            if !has_room {
                mailbox.await_room(stamp.rank, sender);
            }
            has_room
        });
        if !has_room {
            granted(grant, || self.with_mailbox(stamp.agent, |mailbox, _| mailbox.release_room()))
                .await;
        }
        self.with_mailbox(stamp.agent, |mailbox, ready| mailbox.deliver(stamp, message, ready));
    }

    /// Takes a replica again for a task that gave its own up while it waited.
    pub async fn rejoin(self: &Arc<Self>, stamp: &Stamp) -> Replica<A> {
        let grant = self.with_mailbox(stamp.agent, |mailbox, _| {
            (!mailbox.take_replica()).then(|| {
                let (task, grant) = oneshot::channel();
                mailbox.await_replica(stamp.rank, task);
                grant
            })
        });
        if let Some(grant) = grant {
            granted(grant, || self.release_replica(stamp.agent)).await;
        }
        Replica { router: self.clone(), agent: stamp.agent }
    }

    fn release_replica(self: &Arc<Self>, agent: AgentId) {
        self.with_mailbox(agent, |mailbox, ready| mailbox.release_replica(ready));
    }
}
