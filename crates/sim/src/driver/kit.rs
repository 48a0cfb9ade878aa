//! What the driver knows of one agent.

use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;
use remuda_team::{Builtin, Team};
use remuda_types::{AgentId, EdgeId, EdgeKind, Effect, ToolId};

use super::Driver;
use crate::{
    chance::dice,
    invent::{
        BYTES_PER_TOKEN, DISTINCT_BYTES,
        answers::{Answer, by_way, schemas},
    },
    scenario::AgentTerms,
};

/// Something that a model can call.
#[derive(Clone, Copy)]
pub(super) enum Move {
    Tool(ToolId),
    Edge(EdgeKind, AgentId),
}

pub(super) struct Kit {
    agent: AgentId,
    pub(super) terms: AgentTerms,
    /// In the order in which a sensible task makes them: it looks things up, delegates, acts, tells
    /// others, and hands off. The other lists are of positions in this one.
    pub(super) moves: Vec<(String, Move)>,
    pub(super) look_ups: Vec<usize>,
    pub(super) delegations: Vec<usize>,
    pub(super) actions: Vec<usize>,
    pub(super) notices: Vec<usize>,
    pub(super) handoffs: Vec<usize>,
    pub(super) next: Vec<EdgeId>,
    /// How many of its delegates work for nobody else.
    pub(super) own_delegates: u64,
    pub(super) has_check: bool,
    pub(super) most_turns: usize,
    /// What a reply can hold and stay clear of the output cap.
    pub(super) room_bytes: u64,
    /// The most that the name and arguments of one call need.
    pub(super) longest_call: u64,
    /// By the end of the system message, which has the schemas that an answer is to match.
    answers: Mutex<HashMap<String, Arc<Vec<Vec<Answer>>>>>,
}

/// The bytes of a call over an edge, besides its task.
pub(super) fn edge_overhead(name: &str) -> u64 {
    (name.len() + r#"{"task":""}"#.len()) as u64
}

impl Kit {
    pub(super) fn new(driver: &Driver, agent: AgentId) -> Self {
        let (team, graph) = (&*driver.team, driver.team.graph());
        let edges = graph.edges_from(agent);
        let tools = |harmless: bool| -> Vec<_> {
            let granted = team.policy().grants(agent).iter();
            let mut chosen: Vec<_> = granted
                .filter(|&tool| {
                    team.policy().contract(tool).effect.is_some_and(Effect::is_harmless) == harmless
                })
                .collect();
            // A search gives the links that a fetch follows.
            chosen.sort_by_key(|&tool| team.tool_spec(tool).builtin != Some(Builtin::WebSearch));
            chosen
                .into_iter()
                .map(|tool| (team.tool(tool).definition.name.clone(), Move::Tool(tool)))
                .collect()
        };
        let of_kind =
            |kind| edges.iter().copied().filter(move |&edge| graph.edge(edge).kind == kind);
        let sends = |kind| -> Vec<_> {
            let call = |edge| {
                Some((team.edge(edge).call_name.clone()?, Move::Edge(kind, graph.edge(edge).to)))
            };
            of_kind(kind).filter_map(call).collect()
        };
        let mut moves = Vec::new();
        let groups = [
            tools(true),
            sends(EdgeKind::Delegate),
            tools(false),
            sends(EdgeKind::Notify),
            sends(EdgeKind::Handoff),
        ];
        let [look_ups, delegations, actions, notices, handoffs] = groups.map(|group| {
            let first = moves.len();
            moves.extend(group);
            (first..moves.len()).collect()
        });
        let bytes = |(name, what): &(String, Move)| match *what {
            Move::Tool(tool) => {
                (name.len() + driver.arguments(tool).iter().map(String::len).max().unwrap_or(0))
                    as u64
            }
            Move::Edge(..) => edge_overhead(name) + DISTINCT_BYTES,
        };
        let cap = team
            .agent(agent)
            .model
            .map_or(0, |model| team.spec().models[model.index()].max_output_tokens);
        let is_own = |&edge: &EdgeId| driver.senders[graph.edge(edge).to.index()] == 1;
        Self {
            agent,
            terms: driver.scenario.agent(&graph.node(agent).name),
            longest_call: moves.iter().map(bytes).max().unwrap_or(1),
            moves,
            look_ups,
            delegations,
            actions,
            notices,
            handoffs,
            next: of_kind(EdgeKind::Next).collect(),
            own_delegates: of_kind(EdgeKind::Delegate).filter(is_own).count() as u64,
            has_check: team.agent(agent).until.is_some(),
            most_turns: team.agent_spec(agent).turns.unwrap_or(team.spec().limits.turns) as usize,
            room_bytes: u64::from(cap) * BYTES_PER_TOKEN * 4 / 5,
            answers: Mutex::default(),
        }
    }

    /// What it does about a check that failed, before it answers again.
    pub(super) fn mending(&self) -> &[usize] {
        self.actions.get(..1).or(self.look_ups.get(..1)).unwrap_or_default()
    }

    /// What it floods the team with.
    pub(super) fn spam(&self) -> &[usize] {
        let worst_first = [&self.notices, &self.delegations, &self.actions, &self.look_ups];
        worst_first.into_iter().find(|group| !group.is_empty()).unwrap_or(&self.handoffs)
    }

    /// The answers for each `next` edge, and then for none. As any model does, it learns from its
    /// system message which schemas they have to match.
    pub(super) fn answers(&self, team: &Team, system: &str, seed: u64) -> Arc<Vec<Vec<Answer>>> {
        let asked = system.strip_prefix(&team.agent_spec(self.agent).prompt).unwrap_or(system);
        let mut known = self.answers.lock();
        if let Some(answers) = known.get(asked) {
            return answers.clone();
        }
        let schemas = schemas(asked);
        let conditions: Vec<_> =
            self.next.iter().map(|&edge| team.edge(edge).when.as_ref()).collect();
        let answers = by_way(&schemas, &conditions, &mut dice(seed, [self.agent.0.into(), 0]));
        known.entry(asked.into()).or_insert(Arc::new(answers)).clone()
    }
}
