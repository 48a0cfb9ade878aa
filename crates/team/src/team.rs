//! A team that has passed its checks.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use remuda_policy::{Condition, Grants, Policy, Schema, guard::Phrases};
use remuda_topology::Graph;
use remuda_types::{AgentId, EdgeId, ModelId, Rights, ToolDefinition, ToolId};

use crate::{AgentSpec, Problem, TeamSpec, ToolSpec};

/// What checking made of an agent.
#[derive(Clone, Debug)]
pub struct Agent {
    /// Its model, unless it is written in Rust.
    pub model: Option<ModelId>,
    /// What its answer must match.
    pub returns: Option<Schema>,
    /// The check that its answer stands or falls by.
    pub until: Option<Box<Until>>,
}

/// What checking made of an agent's `until`.
#[derive(Clone, Debug)]
pub struct Until {
    /// The tool that has to succeed.
    pub tool: ToolId,
    /// Its arguments, as JSON.
    pub arguments: String,
    /// How many answers are checked.
    pub max_rounds: u32,
}

/// The terms of an edge that the router does not enforce.
#[derive(Clone, Debug)]
pub struct EdgeTerms {
    /// The name that a model calls it by, such as `delegate_to_x`. A `next` edge has none.
    pub call_name: Option<String>,
    /// What an answer must match to come back.
    pub returns: Option<Schema>,
    /// When a `next` edge is followed.
    pub when: Option<Condition>,
    /// Whether the sender's conversation goes along.
    pub history: bool,
}

/// What checking made of a tool.
#[derive(Clone, Debug)]
pub struct Tool {
    /// What a model is shown.
    pub definition: ToolDefinition,
    /// The folder of a file tool: absolute, with links resolved. It may not exist yet.
    pub root: Option<PathBuf>,
}

/// One thing that a task may be about, and the rules by which it is.
#[derive(Clone, Debug)]
pub struct Intent {
    /// Its key in the team file.
    pub name: String,
    /// The words that give it away.
    pub words: Phrases,
    /// The condition that does.
    pub when: Option<Condition>,
}

/// A guard that asks a model before some calls.
#[derive(Clone, Debug)]
pub struct Watch {
    /// That model.
    pub model: ModelId,
    /// The tools of those calls.
    pub tools: Grants,
}

/// What checking made of the guards that need more than a text to look at.
#[derive(Clone, Debug, Default)]
pub struct Watches {
    /// The allowed intents, in order.
    pub intents: Vec<Intent>,
    /// The model that chooses among them.
    pub classifier: Option<ModelId>,
    /// The comparison of calls with the task.
    pub drift: Option<Watch>,
    /// The judge.
    pub judge: Option<Watch>,
}

impl Watches {
    /// The models that they ask.
    pub fn models(&self) -> impl Iterator<Item = ModelId> {
        self.drift.iter().chain(&self.judge).map(|watch| watch.model).chain(self.classifier)
    }
}

/// A checked team, which never changes. Ids are positions in the maps and lists of its spec, and
/// must come from this team.
#[derive(Debug)]
pub struct Team {
    pub(crate) spec: TeamSpec,
    pub(crate) graph: Arc<Graph>,
    pub(crate) policy: Policy,
    pub(crate) entry: AgentId,
    pub(crate) folder: PathBuf,
    pub(crate) file: Option<PathBuf>,
    pub(crate) agents: Vec<Agent>,
    pub(crate) edges: Vec<EdgeTerms>,
    pub(crate) tools: Vec<Tool>,
    pub(crate) fallbacks: Vec<Option<ModelId>>,
    pub(crate) listings: crate::served::Listings,
    pub(crate) watches: Watches,
    pub(crate) warnings: Vec<Problem>,
}

impl Team {
    /// What the team says, with its variables filled in.
    pub fn spec(&self) -> &TeamSpec {
        &self.spec
    }

    /// Who may send to whom.
    pub fn graph(&self) -> &Arc<Graph> {
        &self.graph
    }

    /// The contracts and grants that every tool call is decided by.
    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    /// The guards that ask a model, or go by an input's task.
    pub fn watches(&self) -> &Watches {
        &self.watches
    }

    /// The profile that goes with an intent, if any does.
    pub fn intended(&self, intent: Option<&str>) -> Option<&str> {
        self.spec.guards.input.intents.get(intent?)?.profile.as_deref()
    }

    /// The agent that receives each input.
    pub fn entry(&self) -> AgentId {
        self.entry
    }

    /// The absolute folder that paths start from and commands run in.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// The absolute path of the team's file, if it came from one.
    pub fn file(&self) -> Option<&Path> {
        self.file.as_deref()
    }

    /// What tells it from other teams: its own name, or else its place, as many files are `team.yaml`.
    pub fn identity(&self) -> String {
        match &self.spec.named_after {
            Some(file) => file.display().to_string(),
            None if self.spec.name.is_empty() => self.folder.display().to_string(),
            None => self.spec.name.clone(),
        }
    }

    /// An agent.
    pub fn agent(&self, agent: AgentId) -> &Agent {
        &self.agents[agent.index()]
    }

    /// What the team says about an agent.
    pub fn agent_spec(&self, agent: AgentId) -> &AgentSpec {
        &self.spec.agents[agent.index()]
    }

    /// The agent of this name.
    pub fn agent_named(&self, name: &str) -> Option<AgentId> {
        self.spec.agents.get_index_of(name).map(AgentId::at)
    }

    /// The model that stands in for this one. A chain of them always ends.
    pub fn fallback(&self, model: ModelId) -> Option<ModelId> {
        self.fallbacks[model.index()]
    }

    /// The terms of an edge.
    pub fn edge(&self, edge: EdgeId) -> &EdgeTerms {
        &self.edges[edge.index()]
    }

    /// Whether a task that came over `edge`, if over any, has no more rights than its sender.
    pub fn is_capped(&self, edge: Option<EdgeId>) -> bool {
        edge.is_some_and(|edge| self.graph.edge(edge).rights == Rights::Caller)
    }

    /// A tool.
    pub fn tool(&self, tool: ToolId) -> &Tool {
        &self.tools[tool.index()]
    }

    /// What the team says about a tool.
    pub fn tool_spec(&self, tool: ToolId) -> &ToolSpec {
        &self.spec.tools[tool.index()]
    }

    /// Every tool, in order of declaration.
    pub fn tools(&self) -> impl ExactSizeIterator<Item = (ToolId, &Tool)> {
        self.tools.iter().enumerate().map(|(at, tool)| (ToolId::at(at), tool))
    }

    /// Whether any of its tools or edges gives handles.
    pub fn has_handles(&self) -> bool {
        self.spec.tools.values().any(|tool| tool.handle)
            || self.spec.edges.iter().any(|edge| edge.handle)
    }

    /// What is probably a mistake, but does not keep the team from running.
    pub fn warnings(&self) -> &[Problem] {
        &self.warnings
    }
}
