//! What the router writes on a message. No sender can set any of it.

use remuda_types::{AgentId, EdgeId, Label, Rank};

/// Where a message is, how far it has come, and what it has touched.
#[derive(Clone, Copy, Debug)]
pub struct Stamp {
    pub(crate) agent: AgentId,
    pub(crate) edge: Option<EdgeId>,
    pub(crate) hops: u32,
    pub(crate) label: Label,
    pub(crate) rank: Rank,
    /// In place of padding. That is copied together with the start of the message, at an odd offset, and
    /// the processor then stalls on reading either back: a quarter of a message's time.
    pub(crate) _fill: (u16, u16, u16),
}

impl Stamp {
    /// The agent that it was sent to.
    pub fn agent(&self) -> AgentId {
        self.agent
    }

    /// The edge that it came over, which names its sender. An input came over none.
    pub fn edge(&self) -> Option<EdgeId> {
        self.edge
    }

    /// The edges crossed since the entry agent.
    pub fn hops(&self) -> u32 {
        self.hops
    }

    /// The worst of all that went into it.
    pub fn label(&self) -> Label {
        self.label
    }

    /// Its place in every queue.
    pub fn rank(&self) -> Rank {
        self.rank
    }

    /// Records that its holder has read something with this label. A label only gets worse.
    pub fn read(&mut self, label: Label) {
        self.label = self.label.join(label);
    }
}

/// The router's leave to send one message. Nothing is delivered without one.
#[derive(Debug)]
#[must_use]
pub struct Pass {
    pub(crate) stamp: Stamp,
    pub(crate) rated: bool,
}

impl Pass {
    /// The stamp that the message will arrive with.
    pub fn stamp(&self) -> &Stamp {
        &self.stamp
    }

    /// Whether the message has yet to wait for its edge's rate.
    pub fn is_rated(&self) -> bool {
        self.rated
    }

    /// Ranks the message as the `nth` task of its input, rather than alongside its sender.
    pub fn for_task(mut self, nth: u64) -> Self {
        self.stamp.rank = self.stamp.rank.of_task(nth);
        self
    }
}

/// A delivered message.
#[derive(Debug)]
pub struct Envelope<M> {
    /// The router's stamp.
    pub stamp: Stamp,
    /// What was sent.
    pub message: M,
}
