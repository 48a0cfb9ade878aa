//! All mailboxes behind one lock, and the task that drains them.

use std::sync::Arc;

use remuda_topology::Graph;
use remuda_types::AgentId;

use crate::{
    Actors, Envelope, Router, Turn,
    mailbox::Mailbox,
    sync::{Mutex, try_spawn},
};

/// The drain lets other tasks run after this many messages.
const MESSAGES_PER_YIELD: usize = 4096;

struct State<M> {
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
        let changed = change(&mut state.mailboxes[agent.index()], &mut state.ready);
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
        let post = &self.router.post;
        let mut actors = post.actors.lock();
        let mut count = 0;
        while count < MESSAGES_PER_YIELD {
            {
                let state = &mut *post.state.lock();
                state.free(&mut self.served);
                if state.ready.is_empty() {
                    (state.draining, self.ended) = (false, true);
                    return false;
                }
                std::mem::swap(batch, &mut state.ready);
            }
            count += batch.len();
            for letter in batch.drain(..) {
                let agent = letter.stamp.agent;
                self.served.push(agent);
                actors.receive(
                    letter,
                    Turn { router: &self.router, agent, served: &mut self.served },
                );
            }
        }
        true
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
    #[inline]
    fn free(&mut self, served: &mut Vec<AgentId>) {
        for agent in served.drain(..) {
            self.mailboxes[agent.index()].release_replica(&mut self.ready);
        }
    }
}
