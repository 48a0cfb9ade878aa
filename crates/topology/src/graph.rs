//! Nodes, edges, and the checks on crossing one.

use petgraph::{
    graph::{DiGraph, EdgeIndex, NodeIndex},
    visit::EdgeRef,
};
use remuda_types::{AgentId, EdgeId, EdgeKind, Label, Rate, Rights, Sensitivity, Text, Trust};

/// An agent, as the router sees it.
#[derive(Clone, Debug)]
pub struct Node {
    /// Its name in the team.
    pub name: Text,
    /// How many of its tasks may work at once.
    pub replicas: u32,
    /// How many tasks may queue for it before senders have to wait.
    pub mailbox: u32,
}

/// A declared way from one agent to another.
#[derive(Clone, Debug)]
pub struct Edge {
    /// The sender.
    pub from: AgentId,
    /// The receiver.
    pub to: AgentId,
    /// Who follows it, and where the answer goes.
    pub kind: EdgeKind,
    /// The ceiling on the trust of what goes down.
    pub trust: Trust,
    /// The ceiling on the trust of what comes back.
    pub reply_trust: Trust,
    /// The highest sensitivity that may cross, either way.
    pub clearance: Sensitivity,
    /// Whose grants the receiver works with.
    pub rights: Rights,
    /// How often a message may cross.
    pub rate: Option<Rate>,
    /// How many messages may cross at once after a quiet spell.
    pub burst: u32,
}

impl Edge {
    /// An edge on the default terms.
    pub fn new(from: AgentId, to: AgentId, kind: EdgeKind) -> Self {
        Self {
            from,
            to,
            kind,
            trust: Trust::Trusted,
            reply_trust: Trust::Trusted,
            clearance: Sensitivity::Confidential,
            rights: Rights::Own,
            rate: None,
            burst: 1,
        }
    }

    /// The label that an answer has once it has come back over this edge.
    pub fn reply(&self, label: Label) -> Result<Label, Refusal> {
        self.carry(label, self.reply_trust)
    }

    #[inline]
    fn carry(&self, label: Label, ceiling: Trust) -> Result<Label, Refusal> {
        if label.sensitivity > self.clearance {
            return Err(Refusal::Clearance { has: label.sensitivity, cleared: self.clearance });
        }
        Ok(label.capped(ceiling))
    }
}

/// Why a message may not cross.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// The sender has no such edge.
    NoEdge,
    /// The message has crossed as many edges as it may.
    Hops,
    /// The message is too sensitive for the edge.
    Clearance {
        /// The message's sensitivity.
        has: Sensitivity,
        /// The edge's clearance.
        cleared: Sensitivity,
    },
}

/// A team's agents and edges, with its hop limit.
#[derive(Clone, Debug)]
pub struct Graph {
    pub(crate) inner: DiGraph<Node, Edge>,
    max_hops: u32,
}

impl Graph {
    /// Compiles a graph whose ids are positions in the two lists, unless an edge names no node.
    pub fn new(nodes: Vec<Node>, edges: Vec<Edge>, max_hops: u32) -> Option<Self> {
        let mut inner = DiGraph::with_capacity(nodes.len(), edges.len());
        for node in nodes {
            inner.add_node(node);
        }
        for edge in edges {
            inner.try_add_edge(index(edge.from), index(edge.to), edge).ok()?;
        }
        Some(Self { inner, max_hops })
    }

    /// How many edges a message may cross from the entry agent.
    pub fn max_hops(&self) -> u32 {
        self.max_hops
    }

    /// The node of an agent of this graph.
    pub fn node(&self, agent: AgentId) -> &Node {
        &self.inner[index(agent)]
    }

    /// An edge of this graph.
    #[inline]
    pub fn edge(&self, edge: EdgeId) -> &Edge {
        &self.inner[EdgeIndex::new(edge.index())]
    }

    /// Every node, in order of declaration.
    pub fn nodes(&self) -> impl ExactSizeIterator<Item = (AgentId, &Node)> {
        self.inner.raw_nodes().iter().enumerate().map(|(at, node)| (AgentId::at(at), &node.weight))
    }

    /// Every edge, in order of declaration.
    pub fn edges(&self) -> impl ExactSizeIterator<Item = (EdgeId, &Edge)> {
        self.inner.raw_edges().iter().enumerate().map(|(at, edge)| (EdgeId::at(at), &edge.weight))
    }

    /// The edges that leave an agent, in order of declaration.
    pub fn edges_from(&self, agent: AgentId) -> Vec<EdgeId> {
        let mut edges: Vec<_> =
            self.inner.edges(index(agent)).map(|edge| EdgeId::at(edge.id().index())).collect();
        edges.sort_unstable();
        edges
    }

    /// Decides whether `sender`, `hops` edges from the entry, may send data with `label` over
    /// `edge`. If so, gives the edge and the label that the data has at its far end.
    #[inline]
    pub fn cross(
        &self,
        sender: AgentId,
        hops: u32,
        edge: EdgeId,
        label: Label,
    ) -> Result<(&Edge, Label), Refusal> {
        let edge = self.inner.edge_weight(EdgeIndex::new(edge.index()));
        let edge = edge.filter(|edge| edge.from == sender).ok_or(Refusal::NoEdge)?;
        if hops >= self.max_hops {
            return Err(Refusal::Hops);
        }
        Ok((edge, edge.carry(label, edge.trust)?))
    }
}

pub(crate) fn index(agent: AgentId) -> NodeIndex {
    NodeIndex::new(agent.index())
}
