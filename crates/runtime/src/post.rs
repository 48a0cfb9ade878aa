//! All mailboxes behind one lock, and the task that drains them.

use std::sync::Arc;

use remuda_topology::Graph;
use remuda_types::AgentId;

use crate::{
    Actors, Envelope, Router, Turn,
    mailbox::Mailbox,
    sync::{Guard, Mutex, try_spawn},
};

/// The drain lets other tasks run after this many messages.
const MESSAGES_PER_YIELD: usize = 4096;

pub(crate) struct State<M> {
    mailboxes: Vec<Mailbox<M>>,
    /// Letters that hold a replica and have yet to be handed to it.
    ready: Vec<Envelope<M>>,
    draining: bool,
}

/// Each hold of the lock is a few counter updates, against tens of microseconds for the cheapest
/// model call, so one lock costs less than one for each mailbox plus one for the ready list.
pub(crate) struct Post<A: Actors> {
    state: Mutex<State<A::Message>>,
    actors: Mutex<A>,
}

impl<A: Actors> Post<A> {
    pub(crate) fn new(graph: &Graph, actors: A) -> Self {
        let mailboxes =
            graph.nodes().map(|(_, node)| Mailbox::new(node.replicas, node.mailbox)).collect();
        let state = State { mailboxes, ready: Vec::new(), draining: false };
        Self { state: Mutex::new(state), actors: Mutex::new(actors) }
    }
}

impl<A: Actors> Router<A> {
    /// Changes one mailbox, and starts the drain if that made a letter ready.
    #[inline]
    pub(crate) fn with_mailbox<T>(
        self: &Arc<Self>,
        agent: AgentId,
        change: impl FnOnce(&mut Mailbox<A::Message>, &mut Vec<Envelope<A::Message>>) -> T,
    ) -> T {
        let mut guard = self.post.state.lock();
        let state = &mut *guard;
        let (mailbox, ready) = state.mailbox(agent);
        let changed = change(mailbox, ready);
        if !state.draining && !state.ready.is_empty() {
            state.draining = true;
            drop(guard);
            Drain { router: self.clone(), served: Vec::new(), ended: false }.start();
        }
        changed
    }
}

/// The one task that hands ready letters to actors. It ends when there are none.
struct Drain<A: Actors> {
    router: Arc<Router<A>>,
    /// Actors whose replica is to be freed under the next hold of the lock.
    served: Vec<AgentId>,
    ended: bool,
}

impl<A: Actors> Drain<A> {
    #[cold]
    fn start(mut self) {
        // With no runtime, as when one is shutting down, the letters wait for the next send.
        try_spawn(async move {
            let mut batch = Vec::new();
            while self.serve_some(&mut batch) {
                tokio::task::yield_now().await;
            }
        });
    }

    /// Serves letters until it is time to yield, and says whether there may be more.
    fn serve_some(&mut self, batch: &mut Vec<Envelope<A::Message>>) -> bool {
        let mut actors = self.router.post.actors.lock();
        let round = &mut Round { router: &self.router, served: &mut self.served, state: None };
        let mut count = 0;
        while count < MESSAGES_PER_YIELD {
            if !round.take_ready(batch) {
                self.ended = true;
                return false;
            }
            count += batch.len();
            for letter in batch.drain(..) {
                let agent = letter.stamp.agent;
                round.served.push(agent);
                actors.receive(letter, Turn { round, agent });
            }
        }
        true
    }
}

/// The drain between two yields.
pub(crate) struct Round<'a, A: Actors> {
    pub(crate) router: &'a Arc<Router<A>>,
    pub(crate) served: &'a mut Vec<AgentId>,
    /// Held from when an actor sends in its turn, since locking was half of a message's time.
    state: Option<Guard<'a, State<A::Message>>>,
}

impl<A: Actors> Round<'_, A> {
    #[inline]
    pub(crate) fn state(&mut self) -> &mut State<A::Message> {
        self.state.get_or_insert_with(|| self.router.post.state.lock())
    }

    pub(crate) fn unlock(&mut self) {
        self.state = None;
    }

    /// Moves the ready letters into an empty `batch`, or ends the draining if there are none.
    #[inline]
    fn take_ready(&mut self, batch: &mut Vec<Envelope<A::Message>>) -> bool {
        let was_held = self.state.is_some();
        let state = &mut **self.state.get_or_insert_with(|| self.router.post.state.lock());
        state.free(self.served);
        std::mem::swap(batch, &mut state.ready);
        state.draining = !batch.is_empty();
        if !was_held {
            self.unlock();
        }
        !batch.is_empty()
    }
}

impl<A: Actors> Drop for Drain<A> {
    /// A drain that its runtime dropped must not keep the next one from starting.
    fn drop(&mut self) {
        if !self.ended {
            let state = &mut *self.router.post.state.lock();
            state.free(&mut self.served);
            state.draining = false;
        }
    }
}

impl<M> State<M> {
    /// An agent's mailbox, and the list for the letters that it makes ready.
    #[inline]
    pub(crate) fn mailbox(&mut self, agent: AgentId) -> (&mut Mailbox<M>, &mut Vec<Envelope<M>>) {
        (&mut self.mailboxes[agent.index()], &mut self.ready)
    }

    #[inline]
    fn free(&mut self, served: &mut Vec<AgentId>) {
        for agent in served.drain(..) {
            self.mailboxes[agent.index()].release_replica(&mut self.ready);
        }
    }
}
