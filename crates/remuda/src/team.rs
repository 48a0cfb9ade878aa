//! A team in the making.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use remuda_engine::Setup;
use remuda_team::{BudgetSpec, Draft, LimitsSpec, TeamSpec};

use crate::{Agent, Approver, Edge, Engine, Error, Journal, Limits, Model, Script, Tool};

/// A team, from a file, from code or from both. [`build`](Self::build) checks it.
///
/// A model, tool or agent that is added under a name in use takes that one's place. A file may name
/// tools and agents that only the code adds.
#[must_use]
pub struct Team {
    pub(crate) draft: Draft,
    pub(crate) setup: Setup,
    #[cfg(feature = "mcp")]
    pub(crate) servers: Option<crate::Servers>,
    #[cfg(feature = "telemetry")]
    telemetry: Option<crate::Telemetry>,
}

impl Team {
    /// An empty team. The first agent added is its entry, and paths start from the current folder.
    pub fn new(name: impl Into<String>) -> Self {
        Draft::new(TeamSpec { version: 1, name: name.into(), ..TeamSpec::default() }).into()
    }

    /// Reads a team file.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        Self::load_with(path, &[])
    }

    /// Reads a team file, with values for the variables that it declares.
    pub fn load_with(
        path: impl AsRef<Path>,
        variables: &[(String, String)],
    ) -> Result<Self, Error> {
        Ok(Draft::load(path, variables)?.into())
    }

    /// Reads a team from text whose paths start from `folder`.
    pub fn from_yaml(text: &str, folder: impl AsRef<Path>) -> Result<Self, Error> {
        Ok(Draft::from_yaml(text, folder, &[])?.into())
    }

    /// Names the agent that receives each input.
    pub fn entry(self, agent: impl Into<String>) -> Self {
        self.edit(|spec| spec.entry = agent.into())
    }

    /// Adds a model. Agents use the one named `default` unless they name another.
    pub fn model(mut self, name: &str, Model { spec, script }: Model) -> Self {
        bind(&mut self.setup.scripts, name, script);
        self.edit(|team| drop(team.models.insert(name.into(), spec)))
    }

    /// Makes a model of the team take its replies from `script`, and keep its price and limits. This is
    /// how a team file is tested with no key or server.
    pub fn script(mut self, model: &str, script: impl Script) -> Self {
        self.setup.scripts.insert(model.into(), Arc::new(script));
        self
    }

    /// Adds a tool. An agent can call it once it is granted with [`Agent::tools`].
    pub fn tool(mut self, name: &str, Tool { spec, handler }: Tool) -> Self {
        bind(&mut self.setup.tools, name, handler);
        self.edit(|team| drop(team.tools.insert(name.into(), spec)))
    }

    /// Gives a tool that the team file declares its code, and keeps its contract as the file has it.
    pub fn implement(mut self, name: &str, Tool { spec: code, handler }: Tool) -> Self {
        bind(&mut self.setup.tools, name, handler);
        self.edit(|team| {
            let spec = team.tools.entry(name.into()).or_insert_with(|| code.clone());
            (spec.native, spec.builtin, spec.command) = (code.native, code.builtin, code.command);
            spec.description = spec.description.take().or(code.description);
            spec.parameters = spec.parameters.take().or(code.parameters);
        })
    }

    /// Adds an agent.
    pub fn agent(mut self, name: &str, Agent { mut spec, code }: Agent) -> Self {
        if code.as_ref().is_some_and(|code| code.keeps_state()) {
            spec.replicas = 1;
        }
        bind(&mut self.setup.agents, name, code);
        self.edit(|team| {
            team.agents.insert(name.into(), spec);
            if team.entry.is_empty() {
                team.entry = name.into();
            }
        })
    }

    /// Adds an edge.
    pub fn edge(self, edge: Edge) -> Self {
        self.edit(|spec| spec.edges.push(edge.0))
    }

    /// Sets what each run may spend.
    pub fn budget(self, budget: BudgetSpec) -> Self {
        self.edit(|spec| spec.budget = budget)
    }

    /// Sets the limits on the shape of the work.
    pub fn limits(self, limits: LimitsSpec) -> Self {
        self.edit(|spec| spec.limits = limits)
    }

    /// Changes any key that a team file can set.
    pub fn edit(mut self, change: impl FnOnce(&mut TeamSpec)) -> Self {
        change(&mut self.draft.spec);
        self
    }

    /// Sets what all runs of the engine may spend together. A stop names it as `pool.tokens` and so on.
    pub fn pool(mut self, pool: Limits) -> Self {
        self.setup.pool = pool;
        self
    }

    /// Sets who decides on held calls. With nobody, a run that needs a decision ends as waiting.
    pub fn approver(mut self, approver: impl Approver) -> Self {
        self.setup.approver = Some(Arc::new(approver));
        self
    }

    /// Keeps every run's events in `journal`, and [protects](Self::protect) its directory.
    pub fn journal(mut self, journal: impl Journal) -> Self {
        self.setup.protected.extend(journal.directory().map(PathBuf::from));
        self.setup.journal = Some(Arc::new(journal));
        self
    }

    /// Sends the spans, metrics and logs of every run to `telemetry`.
    #[cfg(feature = "telemetry")]
    pub fn telemetry(self, telemetry: crate::Telemetry) -> Self {
        Self { telemetry: Some(telemetry), ..self }
    }

    /// Puts a file or folder out of every file tool's reach, as the team file always is.
    pub fn protect(mut self, path: impl Into<PathBuf>) -> Self {
        self.setup.protected.push(path.into());
        self
    }

    /// Fixes the jitter of retries, so that a run under virtual time repeats exactly.
    pub fn seed(mut self, seed: u64) -> Self {
        self.setup.seed = Some(seed);
        self
    }

    /// Orders the team's parts as a stored run has them, so that it can be resumed although the team has
    /// since been rearranged or has grown. Call it last, with the cast of the run's latest session.
    pub fn align(mut self, cast: &crate::Cast) -> Self {
        self.draft.align(cast);
        self
    }

    /// Checks the team, reads its keys and finds its programs. It calls no server: a team that is
    /// granted tools of MCP servers needs `start`.
    pub fn build(self) -> Result<Engine, Error> {
        let (team, setup) = self.complete()?;
        Engine::new(team, setup)
    }

    /// The checked team, and all else that its engine needs.
    pub(crate) fn complete(mut self) -> Result<(remuda_team::Team, Setup), Error> {
        let team = self.draft.check()?;
        #[cfg(feature = "mcp")]
        let running = self.servers.map(|servers| servers.handlers(&team));
        #[cfg(not(feature = "mcp"))]
        let running = None;
        crate::servers::complete(&team, running, &mut self.setup)?;
        let setup = self.setup;
        #[cfg(feature = "telemetry")]
        let setup = self.telemetry.into_iter().fold(setup, crate::telemetry::join);
        Ok((team, setup))
    }
}

impl From<Draft> for Team {
    fn from(draft: Draft) -> Self {
        Self {
            draft,
            setup: Setup::default(),
            #[cfg(feature = "telemetry")]
            telemetry: None,
            #[cfg(feature = "mcp")]
            servers: None,
        }
    }
}

/// Sets or clears the code behind a name.
fn bind<T>(codes: &mut std::collections::HashMap<String, T>, name: &str, code: Option<T>) {
    match code {
        Some(code) => codes.insert(name.into(), code),
        None => codes.remove(name),
    };
}
