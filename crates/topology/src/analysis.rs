//! What follows from a graph's shape. Each analysis takes linear time and does not recurse.

use std::collections::{HashMap, VecDeque, hash_map::Entry};

use petgraph::algo::kosaraju_scc;
use remuda_types::AgentId;

use crate::{Graph, graph::index};

impl Graph {
    /// For each agent in order, the fewest edges that lead to it from `start`, if any do.
    pub fn distances(&self, start: AgentId) -> Vec<Option<u32>> {
        let mut distances = vec![None; self.inner.node_count()];
        let mut queue = VecDeque::from([(start, 0)]);
        while let Some((agent, hops)) = queue.pop_front() {
            if let Some(distance @ None) = distances.get_mut(agent.index()) {
                *distance = Some(hops);
                queue.extend(self.receivers(agent).map(|next| (next, hops + 1)));
            }
        }
        distances
    }

    /// One cycle for each group of agents that can all reach each other: a shortest one through the
    /// agent that is declared first. Each starts and ends with that agent.
    pub fn cycles(&self) -> Vec<Vec<AgentId>> {
        let mut first_of = vec![AgentId(0); self.inner.node_count()];
        for group in kosaraju_scc(&self.inner) {
            let first =
                AgentId::at(group.iter().map(|node| node.index()).min().unwrap_or_default());
            for node in group {
                first_of[node.index()] = first;
            }
        }
        let firsts =
            self.nodes().map(|(agent, _)| agent).filter(|agent| first_of[agent.index()] == *agent);
        firsts
            .filter_map(|first| self.cycle(first, |agent| first_of[agent.index()] == first))
            .collect()
    }

    fn cycle(&self, start: AgentId, in_group: impl Fn(AgentId) -> bool) -> Option<Vec<AgentId>> {
        let mut came_from = HashMap::new();
        let mut queue = VecDeque::from([start]);
        while let Some(agent) = queue.pop_front() {
            for next in self.receivers(agent).filter(|next| in_group(*next)) {
                if next == start {
                    let back =
                        std::iter::successors(Some(agent), |agent| came_from.get(agent).copied());
                    let mut path: Vec<_> = [start].into_iter().chain(back).collect();
                    path.reverse();
                    return Some(path);
                }
                if let Entry::Vacant(slot) = came_from.entry(next) {
                    slot.insert(agent);
                    queue.push_back(next);
                }
            }
        }
        None
    }

    fn receivers(&self, agent: AgentId) -> impl Iterator<Item = AgentId> {
        self.inner.neighbors(index(agent)).map(|node| AgentId::at(node.index()))
    }
}
