//! What is the same for every task of one agent.

use std::{
    collections::HashMap,
    sync::{Arc, OnceLock},
};

use parking_lot::Mutex;
use remuda_models::Prompt;
use remuda_policy::Schema;
use remuda_team::{Provider, Team};
use remuda_types::{AgentId, EdgeId, EdgeKind, Label, ToolDefinition};

use crate::{NativeAgent, flow::about_handles, fuse::Fuse, lane::Lane, own_calls, words};

/// What does an agent's tasks.
pub(crate) enum Mind {
    Model(Arc<Lane>),
    Native {
        code: Arc<dyn NativeAgent>,
        /// For an agent that keeps state: the worst label that it has ever received.
        memory: Option<Mutex<Label>>,
    },
}

pub(crate) struct Role {
    pub(crate) mind: Mind,
    /// Made on first use, so that an agent that never works costs almost nothing.
    kit: OnceLock<Box<Kit>>,
}

impl Role {
    pub(crate) fn model(lane: Arc<Lane>) -> Self {
        Self { mind: Mind::Model(lane), kit: OnceLock::new() }
    }

    pub(crate) fn native(code: Arc<dyn NativeAgent>) -> Self {
        let memory = code.keeps_state().then(|| Mutex::new(Label::CLEAN));
        Self { mind: Mind::Native { code, memory }, kit: OnceLock::new() }
    }

    pub(crate) fn memory(&self) -> Option<&Mutex<Label>> {
        match &self.mind {
            Mind::Native { memory, .. } => memory.as_ref(),
            Mind::Model(_) => None,
        }
    }

    /// Its breaker, if it has ever worked.
    pub(crate) fn fuse(&self) -> Option<&Arc<Fuse>> {
        self.kit.get()?.fuse.as_ref()
    }

    pub(crate) fn kit(&self, team: &Team, agent: AgentId) -> &Kit {
        self.kit.get_or_init(|| Box::new(Kit::new(team, agent)))
    }
}

/// An agent's edges, as its tasks look them up, and its breaker.
pub(crate) struct Kit {
    /// By the name that a model calls them.
    pub(crate) by_call: HashMap<String, EdgeId>,
    pub(crate) by_target: HashMap<(AgentId, EdgeKind), EdgeId>,
    /// The edges that a model can call, in order of declaration.
    pub(crate) callable: Vec<EdgeId>,
    pub(crate) next: Vec<EdgeId>,
    pub(crate) delegates: bool,
    pub(crate) has_tools: bool,
    pub(crate) fuse: Option<Arc<Fuse>>,
    prompt: OnceLock<Arc<Prompt>>,
}

impl Kit {
    fn new(team: &Team, agent: AgentId) -> Self {
        let graph = team.graph();
        let edges = graph.edges_from(agent);
        let (next, callable) = edges.iter().partition(|&&id| graph.edge(id).kind == EdgeKind::Next);
        Self {
            by_call: edges
                .iter()
                .filter_map(|&id| Some((team.edge(id).call_name.clone()?, id)))
                .collect(),
            by_target: edges
                .iter()
                .map(|&id| ((graph.edge(id).to, graph.edge(id).kind), id))
                .collect(),
            callable,
            next,
            delegates: edges.iter().any(|&id| graph.edge(id).kind == EdgeKind::Delegate),
            fuse: Fuse::new(
                "agents",
                &graph.node(agent).name,
                team.agent_spec(agent).breaker.as_deref(),
                &team.spec().breakers,
            ),
            has_tools: team.policy().grants(agent).iter().next().is_some(),
            prompt: OnceLock::new(),
        }
    }

    /// The head of each request of a task whose callers expect an answer that matches `owed`.
    pub(crate) fn prompt(
        &self,
        team: &Team,
        agent: AgentId,
        lane: &Lane,
        owed: &[&Schema],
    ) -> Arc<Prompt> {
        let build = |owed: &[&Schema]| {
            let mut schemas: Vec<_> =
                team.agent(agent).returns.iter().chain(owed.iter().copied()).collect();
            let own = [&*team.agent_spec(agent).prompt, about_handles(team, agent)].concat();
            let system = words::system(&own, schemas.iter().copied());
            // A model that is held to one schema might be unable to meet another.
            schemas.dedup_by_key(|schema| schema.value());
            let schema =
                schemas.pop().filter(|_| schemas.is_empty()).map(|only| only.value().clone());
            let mut tools = self.definitions(team, agent);
            // Other models are offered this when they need it, but Anthropic binds reasoning to the list.
            if lane.spec.provider == Provider::Anthropic && !tools.is_empty() {
                tools.push(words::pager(team));
            }
            lane.model.prompt_for(&team.graph().node(agent).name, &system, tools, schema)
        };
        if owed.is_empty() { self.prompt.get_or_init(|| build(&[])).clone() } else { build(owed) }
    }

    /// Everything that the agent's model can call.
    pub(crate) fn definitions(&self, team: &Team, agent: AgentId) -> Vec<ToolDefinition> {
        let grants = team.policy().grants(agent);
        let tools = team.tools().filter(|(id, _)| grants.contains(*id));
        let edges = self.callable.iter().filter_map(|&edge| words::edge_tool(team, edge));
        let own = own_calls::definitions(team, agent);
        tools.map(|(_, tool)| tool.definition.clone()).chain(edges).chain(own).collect()
    }
}
