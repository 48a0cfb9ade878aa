//! A team as a run's events name it, and fitting another team to those names.

use std::collections::{HashMap, VecDeque};

use indexmap::IndexMap;
use remuda_types::{Cast, CastEdge, Text};
use sha2::{Digest, Sha256};

use crate::{Draft, Team};

impl Team {
    /// What the ids of this team stand for.
    pub fn cast(&self) -> Cast {
        let (spec, graph) = (self.spec(), self.graph());
        let edge = |(_, edge): (_, &remuda_topology::Edge)| {
            let remuda_topology::Edge { from, to, kind, trust, reply_trust, .. } = *edge;
            CastEdge { from, to, kind, trust, reply_trust }
        };
        Cast {
            team: spec.name.as_str().into(),
            policy: format!("{:x}", Sha256::digest(spec.rights())).into(),
            agents: graph.nodes().map(|(_, node)| node.name.clone()).collect(),
            models: spec.models.keys().map(|name| name.as_str().into()).collect(),
            tools: self
                .tools()
                .map(|(id, tool)| {
                    (tool.definition.name.as_str().into(), self.policy().contract(id).effect)
                })
                .collect(),
            edges: graph.edges().map(edge).collect(),
            servers: self.listings.clone(),
        }
    }
}

impl Draft {
    /// Puts the parts that `cast` names first and in its order, so that a stored run's ids still hold.
    /// What the cast has and this lacks is left for the engine to refuse.
    pub fn align(&mut self, cast: &Cast) {
        self.recall(cast);
        self.catalog.order = cast.tools.iter().map(|(name, _)| name.clone()).collect();
        let spec = &mut self.spec;
        sort(&mut spec.agents, cast.agents.iter());
        sort(&mut spec.models, cast.models.iter());
        sort(&mut spec.tools, cast.tools.iter().map(|(name, _)| name));
        let mut places = HashMap::<_, VecDeque<_>>::new();
        for (at, edge) in cast.edges.iter().enumerate() {
            places
                .entry((Some(edge.from.index()), Some(edge.to.index()), edge.kind))
                .or_default()
                .push_back(at);
        }
        spec.edges.sort_by_cached_key(|edge| {
            let key = (
                spec.agents.get_index_of(&edge.from),
                spec.agents.get_index_of(&edge.to),
                edge.kind,
            );
            places.get_mut(&key).and_then(VecDeque::pop_front).unwrap_or(usize::MAX)
        });
    }
}

pub(crate) fn sort<'a, T>(parts: &mut IndexMap<String, T>, names: impl Iterator<Item = &'a Text>) {
    let places: HashMap<&str, usize> = names.map(|name| &**name).zip(0..).collect();
    parts.sort_by_cached_key(|name, _| places.get(name.as_str()).copied().unwrap_or(usize::MAX));
}
