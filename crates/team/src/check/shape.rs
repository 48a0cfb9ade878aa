//! Warnings about a team that can run, but probably not as it was meant to.

use remuda_topology::Graph;
use remuda_types::{AgentId, EdgeId, EdgeKind, ToolId};

use super::{
    Checker,
    agents::{AGENTS, Granted},
    edges::EDGES,
    tools::TOOLS,
};
use crate::{Agent, Provider, problem::quoted};

/// The most tools that OpenAI takes in one request.
const OPENAI_TOOLS: usize = 128;

impl Checker<'_> {
    pub(super) fn shape(
        &mut self,
        graph: &Graph,
        entry: AgentId,
        agents: &[Agent],
        granted: &Granted,
    ) {
        self.cycles(graph);
        self.shadows(graph);
        self.crowds(graph, agents, granted);
        self.reach(graph, entry);
        for (index, (name, tool)) in self.spec.tools.iter().enumerate() {
            if tool.served.is_none() && !granted.used.contains(ToolId::at(index)) {
                let added = self.report.warning(
                    &TOOLS.key(name),
                    format!("no agent is granted the tool {}", quoted(name)),
                );
                added.hint("add it to an agent's `tools`, or remove it");
            }
        }
    }

    fn reach(&mut self, graph: &Graph, entry: AgentId) {
        let most = graph.max_hops();
        for (name, distance) in self.spec.agents.keys().zip(graph.distances(entry)) {
            let (why, hint) = match distance {
                None => (
                    format!("from the entry agent {}", quoted(&self.spec.entry)),
                    "add an edge to it, or remove it",
                ),
                Some(hops) if hops > most => (
                    format!("within `max_hops` ({most}): it is {hops} edges from the entry"),
                    "raise `limits.max_hops`",
                ),
                Some(_) => continue,
            };
            self.report
                .warning(
                    &AGENTS.key(name),
                    format!("the agent {} is unreachable {why}", quoted(name)),
                )
                .hint(hint);
        }
    }

    fn cycles(&mut self, graph: &Graph) {
        /// The agents that are named at the start of a long cycle.
        const NAMED: usize = 20;
        for cycle in graph.cycles() {
            let [first, second, ..] = cycle[..] else { continue };
            // Stages that the runtime repeats while a condition holds are a loop by design.
            let mut ways = cycle.iter().flat_map(|agent| graph.edges_from(*agent));
            let edge_of = |edge: EdgeId| &self.spec.edges[edge.index()];
            if ways.clone().all(|edge| edge_of(edge).kind == EdgeKind::Next)
                && ways.any(|edge| edge_of(edge).when.is_some())
            {
                continue;
            }
            let mut names: Vec<_> =
                cycle.iter().map(|agent| graph.node(*agent).name.to_string()).collect();
            if names.len() > NAMED + 2 {
                let left_out = NAMED..names.len() - 1;
                names.splice(left_out.clone(), [format!("({} more)", left_out.len())]);
            }
            let edge =
                graph.edges_from(first).into_iter().find(|edge| graph.edge(*edge).to == second);
            let at = edge.map_or(EDGES, |edge| EDGES.index(edge.index()));
            let added =
                self.report.warning(&at, format!("the edges form a cycle: {}", names.join(" -> ")));
            added.hint(format!("`limits.max_hops` ends it after {} edges", graph.max_hops()));
        }
    }

    fn shadows(&mut self, graph: &Graph) {
        let mut always = vec![None; graph.nodes().len()];
        for ((id, edge), spec) in graph.edges().zip(&self.spec.edges) {
            match &mut always[edge.from.index()] {
                _ if edge.kind != EdgeKind::Next => {}
                Some(taken) => {
                    let message = format!(
                        "this `next` edge is never followed: the earlier one to {taken} has no `when`"
                    );
                    self.report
                        .warning(&EDGES.index(id.index()), message)
                        .hint("put the edge without `when` last");
                }
                first => *first = spec.when.is_none().then(|| quoted(&spec.to)),
            }
        }
    }

    fn crowds(&mut self, graph: &Graph, agents: &[Agent], granted: &Granted) {
        let mut counts = granted.counts.clone();
        for (_, edge) in graph.edges().filter(|(_, edge)| edge.kind != EdgeKind::Next) {
            counts[edge.from.index()] += 1;
        }
        for ((name, agent), count) in self.spec.agents.keys().zip(agents).zip(counts) {
            let provider = agent.model.map(|model| self.spec.models[model.index()].provider);
            if count > OPENAI_TOOLS && provider == Some(Provider::OpenaiChat) {
                let message = format!(
                    "the agent {} has {count} tools and edges; OpenAI takes {OPENAI_TOOLS}",
                    quoted(name)
                );
                self.report
                    .warning(&AGENTS.key(name), message)
                    .hint("use one agent with `replicas` for workers that are alike");
            }
        }
    }
}
