//! What a team file says, key for key. The comments here are the schema's descriptions.

mod agent;
mod control;
mod guards;
mod limits;
mod model;
mod preset;
mod privilege;
mod remote;
mod sandbox;
mod server;
mod tool;
mod totals;

use std::path::PathBuf;

use indexmap::IndexMap;
use remuda_types::{Label, Sensitivity, Trust};
use schemars::JsonSchema;
use serde::Deserialize;

pub use self::{
    agent::{AgentSpec, EdgeSpec},
    control::{AlertsSpec, ApprovalsSpec, BreakerSpec, OnFailure, QuotaSpec, UntilSpec},
    guards::{
        BaselinesSpec, DriftSpec, GuardsSpec, InputGuardSpec, IntentSpec, JudgeSpec, LeakGuardSpec,
        ResultGuardSpec,
    },
    limits::{BudgetSpec, LimitsSpec},
    model::{Cache, CallSpec, CapField, Each, ModelSpec, Provider, StepSpec},
    preset::Preset,
    privilege::{ExpirySpec, ProfileSpec, RiskSpec, ToolSetSpec},
    remote::RemoteSpec,
    sandbox::SandboxSpec,
    server::{Imported, Served, ServerSpec},
    tool::{Accepted, Builtin, ToolSpec},
    totals::{InputTotals, ResourceTotals, ToolLimits},
};

/// The keys that a file must give for a type. Left to serde, the first missing one would hide every
/// other problem.
pub(crate) fn required(type_name: &str) -> &'static [&'static str] {
    match type_name {
        "TeamSpec" => &["version", "entry"],
        "AgentSpec" => &["prompt"],
        "EdgeSpec" => &["from", "to"],
        "RemoteSpec" => &["url"],
        "DriftSpec" | "JudgeSpec" => &["model"],
        "PriceSpec" => &["input", "output"],
        "CallSpec" | "UntilSpec" => &["tool"],
        "ToolSetSpec" | "ProfileSpec" => &["tools"],
        _ => &[],
    }
}

/// A team of agents.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct TeamSpec {
    /// The version of the file format: 1.
    pub version: u32,
    /// The team's name. Default: that of its file.
    pub name: String,
    /// The file whose name it took, for want of its own.
    #[serde(skip)]
    pub named_after: Option<std::path::PathBuf>,
    /// What the team is for.
    pub description: Option<String>,
    /// The agent that receives each input.
    pub entry: String,
    /// The label of inputs, where the defaults do not fit.
    pub input: LabelSpec,
    /// Variables that `${name}` stands for in this file, each with its default, or null if
    /// `--set` must give it.
    pub variables: IndexMap<String, Option<String>>,
    /// The models. Agents use `default` unless they name another.
    pub models: IndexMap<String, ModelSpec>,
    /// What a run may spend, over all of its agents.
    pub budget: BudgetSpec,
    /// Limits on the shape of the work.
    pub limits: LimitsSpec,
    /// The circuit breaker that each agent, tool and model has, unless it sets its own `breaker`.
    pub breakers: BreakerSpec,
    /// When a run raises an alert.
    pub alerts: AlertsSpec,
    /// Limits on the calls that are held for a person.
    pub approvals: ApprovalsSpec,
    /// The heuristics around the gate.
    pub guards: GuardsSpec,
    /// The tools and their contracts.
    pub tools: IndexMap<String, ToolSpec>,
    /// The MCP servers. An agent is granted their tools as `server.tool`, or all of one as `server.*`.
    pub servers: IndexMap<String, ServerSpec>,
    /// JSON files of more servers, in the `mcpServers` form of Claude, Cursor or VS Code. An entry of
    /// `servers` with no `command` or `url` gives the imported one of its name contracts and limits.
    pub import_servers: Vec<PathBuf>,
    /// Tools that no agent may call, whatever it is granted. `*` matches any run of characters.
    pub deny_tools: Vec<String>,
    /// The tools of each role. With any role, a run may use only those of its principal's roles and of
    /// the role `anyone`.
    pub roles: IndexMap<String, ToolSetSpec>,
    /// The roles of each principal. `*` in a name matches any run of characters.
    pub users: IndexMap<String, Vec<String>>,
    /// The tools for each kind of task. With any profile, an input may use only those of its own, which
    /// is `default` unless another is chosen.
    pub profiles: IndexMap<String, ProfileSpec>,
    /// The stages of each input's work, in order. A call to a tool of a later one ends those before it.
    pub phases: IndexMap<String, ToolSetSpec>,
    /// The risk score of each input.
    pub risk: RiskSpec,
    /// The agents.
    pub agents: IndexMap<String, AgentSpec>,
    /// The only ways along which messages travel.
    pub edges: Vec<EdgeSpec>,
}

impl Default for TeamSpec {
    fn default() -> Self {
        Self {
            version: 1,
            name: String::new(),
            named_after: None,
            description: None,
            entry: String::new(),
            input: LabelSpec::default(),
            variables: IndexMap::new(),
            models: IndexMap::new(),
            budget: BudgetSpec::default(),
            limits: LimitsSpec::default(),
            breakers: BreakerSpec::default(),
            alerts: AlertsSpec::default(),
            approvals: ApprovalsSpec::default(),
            guards: GuardsSpec::default(),
            tools: IndexMap::new(),
            deny_tools: Vec::new(),
            servers: IndexMap::new(),
            import_servers: Vec::new(),
            roles: IndexMap::new(),
            users: IndexMap::new(),
            profiles: IndexMap::new(),
            phases: IndexMap::new(),
            risk: RiskSpec::default(),
            agents: IndexMap::new(),
            edges: Vec::new(),
        }
    }
}

/// A label, of which either half may be left to its default.
#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct LabelSpec {
    /// Who could have written the data.
    pub trust: Option<Trust>,
    /// Who may see the data.
    pub sensitivity: Option<Sensitivity>,
}

impl LabelSpec {
    /// This label, with what it leaves out taken from `default`.
    pub fn or(self, default: Label) -> Label {
        Label {
            trust: self.trust.unwrap_or(default.trust),
            sensitivity: self.sensitivity.unwrap_or(default.sensitivity),
        }
    }
}

impl TeamSpec {
    /// Gives it the name of its file, unless it has one.
    pub fn name_after(&mut self, file: &std::path::Path) {
        if self.name.is_empty() {
            self.name = file.file_stem().unwrap_or_default().to_string_lossy().into();
            self.named_after = Some(crate::resolve(file));
        }
    }

    /// The environment variables that its models, tools and servers are given, and those that it guards.
    pub fn secret_variables(&self) -> impl Iterator<Item = &str> {
        let tools =
            self.tools.values().flat_map(|tool| tool.env.iter().chain(tool.headers_env.values()));
        let servers = self.servers.values().flat_map(ServerSpec::variables);
        let keys = self.models.values().flat_map(ModelSpec::secret_variables);
        let remotes =
            self.agents.values().filter_map(|agent| agent.a2a.as_ref()?.token_env.as_ref());
        keys.chain(
            tools.chain(servers).chain(remotes).chain(&self.guards.secrets_env).map(String::as_str),
        )
    }
}
