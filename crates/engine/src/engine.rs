//! What all runs of a team share.

use std::{
    collections::{BTreeMap, HashMap},
    path::PathBuf,
    sync::{Arc, OnceLock, atomic::AtomicU64},
};

use parking_lot::Mutex;
use remuda_budget::{Amount, Key, Resource};
use remuda_journal::{Baseline, Journal, JournalError, Memories, MemoryLabels, Shelves, baselines};
use remuda_models::{Http, Script};
use remuda_runtime::{Router, Waits};
use remuda_team::{Provider, Team, ToolSpec};
use remuda_tools::{Handler, Hosts, Toolbox};
use remuda_types::{AgentId, BreakerState, Cast, Limits, ModelId, RunId, Text};

use crate::{
    Approver, Commons, Feed, Input, NativeAgent, NewRun, Placement, Tracer,
    bank::{Bank, Purse},
    dispatch::Tasks,
    estimate::Estimates,
    flow::Files,
    fuse::Fuse,
    lane::Lane,
    native::Relay,
    pacer::Pacer,
    role::{Kit, Role},
    spread::Spread,
};

/// Defaults apply to each input, so without a limit of its own a larger batch has no useful bound.
const MOST_INPUTS_ON_DEFAULTS: usize = 100;

/// Why an engine or a run could not be set up.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The team is not valid.
    #[error(transparent)]
    Team(#[from] remuda_team::Problems),
    /// A model cannot be used, as when its key is missing.
    #[error(transparent)]
    Model(#[from] remuda_models::SetupError),
    /// A tool cannot be used, as when its program is not found.
    #[error(transparent)]
    Tool(#[from] remuda_tools::Error),
    /// An agent is declared as written in Rust, but no code was given for it.
    #[error("agent `{0}` is declared as written in Rust, but no code was given for it")]
    NoCode(String),
    /// A script was given for a model that the team does not have.
    #[error("a script was given for the model `{0}`, but the team has no such model")]
    NoModel(String),
    /// The pool limits money, but a model has no price.
    #[error("the pool has a `usd` limit, but model `{0}` has no price")]
    NoPrice(String),
    /// The journal cannot give a run, or the right to write it.
    #[error(transparent)]
    Journal(#[from] JournalError),
    /// A stored run names a part that the team no longer has in that place.
    #[error(
        "the run needs {0}, which the team no longer has; to take a tool away, use `deny_tools`"
    )]
    Unfit(String),
    /// What the team's agents may do is not what it was in the run's last session.
    #[error("the team's tools, grants or edges have changed since the run's last session")]
    TeamChanged,
    /// Some of a stored run's calls were undone.
    #[error(
        "the run {0} was undone, and its agents would build on effects that are gone: start a new run"
    )]
    Undone(RunId),
    /// An agent has a limit that the nodes of a cluster cannot keep together.
    #[error(
        "agents.{0}.quota.time cannot be kept across nodes: use `task_quota.time` or `budget.time`"
    )]
    Unshared(String),
    /// A large batch has no limit of its own.
    #[error(
        "a batch of {0} inputs needs a limit on the whole run: set budget.tokens, budget.usd or \
         budget.model_calls (up to {MOST_INPUTS_ON_DEFAULTS} inputs can do without)"
    )]
    Unlimited(usize),
}

/// What an engine needs besides its team.
#[derive(Default)]
pub struct Setup {
    /// The code of tools written in Rust, by name.
    pub tools: HashMap<String, Arc<dyn Handler>>,
    /// The code of agents written in Rust, by name.
    pub agents: HashMap<String, Arc<dyn NativeAgent>>,
    /// Scripts that stand in for models, by name.
    pub scripts: HashMap<String, Arc<dyn Script>>,
    /// What all runs together may spend.
    pub pool: Limits,
    /// Who decides on held calls. With nobody, a run that needs a decision ends as waiting.
    pub approver: Option<Arc<dyn Approver>>,
    /// Where events are kept.
    pub journal: Option<Arc<dyn Journal>>,
    /// What turns runs into spans.
    pub tracer: Option<Arc<dyn Tracer>>,
    /// Paths that no file tool may reach, such as the state directory.
    pub protected: Vec<PathBuf>,
    /// Fixes the jitter of retries, for a run that has to repeat exactly.
    pub seed: Option<u64>,
    /// For a node of a cluster: where it keeps what it shares with the others.
    pub commons: Option<Arc<dyn Commons>>,
    /// The machines that run some of its tools.
    pub hosts: Option<Arc<dyn Hosts>>,
    /// Where its runs are done, if not here. No model is opened then.
    pub placement: Option<Arc<dyn Placement>>,
}

pub(crate) struct Shared {
    pub(crate) team: Arc<Team>,
    cast: OnceLock<Arc<Cast>>,
    pub(crate) router: Arc<Router<Tasks>>,
    roles: Vec<Role>,
    /// `None` for a model that no agent uses, whose key need not be set.
    lanes: Vec<Option<Arc<Lane>>>,
    pub(crate) tools: Toolbox,
    pub(crate) files: Files,
    pub(crate) memories: Arc<dyn Memories>,
    /// Of the agents that have done enough to have one.
    pub(crate) baselines: BTreeMap<Text, Baseline>,
    pub(crate) pool: Arc<Purse>,
    pub(crate) pool_pacer: Option<Pacer>,
    pub(crate) estimates: Estimates,
    pub(crate) waits: Waits,
    pub(crate) tool_fuses: Vec<Option<Arc<Fuse>>>,
    /// Made once, since every input opens a scope with it.
    pub(crate) budget_key: Text,

    pub(crate) approver: Option<Arc<dyn Approver>>,
    pub(crate) journal: Option<Arc<dyn Journal>>,
    pub(crate) tracer: Option<Arc<dyn Tracer>>,
    pub(crate) spread: Option<Spread>,
    pub(crate) placement: Option<Arc<dyn Placement>>,
    pub(crate) inputs_started: AtomicU64,
    pub(crate) random: Mutex<fastrand::Rng>,
}

impl Shared {
    pub(crate) fn role(&self, agent: AgentId) -> &Role {
        &self.roles[agent.index()]
    }

    pub(crate) fn name(&self, agent: AgentId) -> &str {
        &self.team.graph().node(agent).name
    }

    pub(crate) fn cast(&self) -> &Arc<Cast> {
        self.cast.get_or_init(|| Arc::new(self.team.cast()))
    }

    pub(crate) fn fallback(&self, model: ModelId) -> Option<&Lane> {
        self.lane(self.team.fallback(model)?)
    }

    pub(crate) fn lane(&self, model: ModelId) -> Option<&Lane> {
        self.lanes.get(model.index())?.as_deref()
    }

    pub(crate) fn is_simulated(&self) -> bool {
        if self.placement.is_none() {
            return self.lanes().any(|lane| lane.model.is_simulated());
        }
        self.agent_models()
            .any(|model| self.team.spec().models[model.index()].provider == Provider::Sim)
    }

    fn agent_models(&self) -> impl Iterator<Item = ModelId> {
        self.team.graph().nodes().filter_map(|(agent, _)| self.team.agent(agent).model)
    }

    pub(crate) fn kit(&self, agent: AgentId) -> &Kit {
        self.role(agent).kit(&self.team, agent)
    }

    fn lanes(&self) -> impl Iterator<Item = &Arc<Lane>> {
        self.lanes.iter().flatten()
    }
}

/// A team, ready to run. Clones share its replicas, rates, provider limits and pool.
#[derive(Clone)]
pub struct Engine(pub(crate) Arc<Shared>);

impl Engine {
    /// Reads the keys, finds the programs and opens the folders that `team` needs.
    pub fn new(team: impl Into<Arc<Team>>, mut setup: Setup) -> Result<Self, Error> {
        let team = team.into();
        // A misspelt name would leave the real model in the script's place.
        if let Some(name) =
            setup.scripts.keys().filter(|name| !team.spec().models.contains_key(*name)).min()
        {
            return Err(Error::NoModel(name.clone()));
        }
        let http = Http::new();
        let mut lanes = vec![None; team.spec().models.len()];
        let mut natives = std::mem::take(&mut setup.agents);
        let open = |lanes: &mut [Option<Arc<Lane>>], model: ModelId| {
            for model in std::iter::successors(Some(model), |&model| team.fallback(model)) {
                match &mut lanes[model.index()] {
                    Some(_) => break,
                    unused => *unused = Some(Arc::new(Lane::open(&team, model, &setup, &http)?)),
                }
            }
            Ok::<_, Error>(())
        };
        let is_here = setup.placement.is_none();
        team.watches()
            .models()
            .filter(|_| is_here)
            .try_for_each(|model| open(&mut lanes, model))?;
        let mut roles = Vec::with_capacity(team.spec().agents.len());
        for (agent, node) in team.graph().nodes().filter(|_| is_here) {
            let Some(model) = team.agent(agent).model else {
                let relay = |tool| Arc::new(Relay(team.policy().contract(tool).name.clone())) as _;
                let relay = team.spec().remote_tool(&node.name).map(relay);
                let code = relay.or_else(|| natives.remove(&*node.name));
                roles.push(Role::native(code.ok_or_else(|| Error::NoCode(node.name.to_string()))?));
                continue;
            };
            open(&mut lanes, model)?;
            roles.extend(lanes[model.index()].clone().map(Role::model));
        }
        let spec = team.spec();
        // A built-in tool fails only for what its caller asked, such as a file that is not there.
        let tool_fuse = |(name, tool): (&String, &ToolSpec)| {
            Fuse::new("tools", name, tool.breaker.as_deref(), &spec.breakers)
                .filter(|_| tool.builtin.is_none())
        };
        let (estimates, limit) = (Estimates::new(&team), setup.pool.into());
        let pool = Purse::new(Arc::new(Bank::default())).within(
            Key::Section("pool".into()),
            limit,
            estimates.kept_back(limit, 1),
        );
        let labels = setup.journal.as_ref().and_then(|journal| journal.file_labels());
        let memories = setup.journal.as_ref().and_then(|journal| journal.memory_store());
        let mut usual = BTreeMap::new();
        if let (true, Some(terms), Some(journal)) =
            (spec.guards.enabled, spec.guards.baselines, &setup.journal)
        {
            usual = baselines(&**journal, &spec.name, terms.runs as usize)?;
            usual.retain(|_, baseline| baseline.tasks >= terms.min_tasks as usize);
        }
        let tools = Toolbox::new(&team, setup.tools, &setup.protected)?;
        Ok(Self(Arc::new(Shared {
            memories: memories.unwrap_or_else(|| Arc::new(Shelves::default())),
            baselines: usual,
            cast: OnceLock::new(),
            router: Router::new(team.graph().clone(), Tasks),
            roles,
            lanes,
            tools: setup.hosts.into_iter().fold(tools, |tools, hosts| tools.hosted(&team, hosts)),
            files: Files::new(&team, labels.unwrap_or_else(|| Arc::new(MemoryLabels::default()))),

            pool_pacer: (limit != Amount::UNLIMITED).then(|| Pacer::new(pool.clone())),
            pool,
            estimates,
            waits: Waits::default(),
            tool_fuses: spec.tools.iter().map(tool_fuse).collect(),
            budget_key: "budget".into(),

            approver: setup.approver,
            journal: setup.journal,
            tracer: setup.tracer,
            spread: setup.commons.map(|commons| Spread::new(&team, commons)).transpose()?,
            placement: setup.placement,
            inputs_started: AtomicU64::new(0),
            random: Mutex::new(
                setup.seed.map_or_else(fastrand::Rng::new, fastrand::Rng::with_seed),
            ),
            team,
        })))
    }

    /// Whether a cluster does its runs.
    pub fn is_placed(&self) -> bool {
        self.0.placement.is_some()
    }

    /// The checked team.
    pub fn team(&self) -> &Team {
        &self.0.team
    }

    /// Whether any agent runs on a simulated or scripted model.
    pub fn is_simulated(&self) -> bool {
        self.0.is_simulated()
    }

    /// The tokens that calls in flight have reserved from the engine's pool, if it has a limit.
    pub fn reserved_tokens(&self) -> u64 {
        self.0.pool.reserved()[Resource::Tokens]
    }

    /// Waits a moment for remote agents to hear of the tasks that were cancelled, and gives a
    /// node's slices back to its cluster. Call it before exiting.
    pub async fn tidy_up(&self) {
        self.0.tools.tidy_up().await;
        if let Some(spread) = &self.0.spread {
            spread.leave().await;
        }
    }

    /// The circuit breakers that are not closed, by their keys. All runs share them.
    pub fn tripped_breakers(&self) -> Vec<(Text, BreakerState)> {
        let (agents, tools) = (self.0.roles.iter().filter_map(Role::fuse), &self.0.tool_fuses);
        let models = self.0.lanes().filter_map(|lane| lane.fuse.as_ref());
        agents
            .chain(models)
            .chain(tools.iter().flatten())
            .filter_map(|fuse| fuse.tripped())
            .collect()
    }

    /// A run of one input. Await it, or [`NewRun::start`] it.
    pub fn run(&self, input: impl Into<Input>) -> NewRun {
        NewRun::new(self.clone(), vec![input.into()])
    }

    /// A run of many inputs under one budget. Earlier inputs are served first.
    pub fn batch(
        &self,
        inputs: impl IntoIterator<Item = impl Into<Input>>,
    ) -> Result<NewRun, Error> {
        let inputs: Vec<Input> = inputs.into_iter().map(Into::into).collect();
        if self.0.lanes().next().is_some() || self.0.agent_models().next().is_some() {
            self.bounds(inputs.len())?;
        }
        Ok(NewRun::new(self.clone(), inputs))
    }

    /// A run that takes its inputs as they come, under one budget. Its report has at most one result:
    /// the one that gives the run its status. It cannot be resumed.
    pub fn feed(&self, feed: Feed) -> Result<NewRun, Error> {
        if self.0.lanes().any(|lane| !lane.model.is_simulated()) {
            self.bounds(feed.count.try_into().unwrap_or(usize::MAX))?;
        }
        Ok(NewRun::fed(self.clone(), feed))
    }

    /// Refuses to start so many inputs with no limit on what they spend together.
    fn bounds(&self, inputs: usize) -> Result<(), Error> {
        let Limits { tokens, usd, model_calls, .. } = self.team().spec().budget.run_limits();
        let unlimited = tokens.is_none() && usd.is_none() && model_calls.is_none();
        if unlimited && inputs > MOST_INPUTS_ON_DEFAULTS {
            return Err(Error::Unlimited(inputs));
        }
        Ok(())
    }
}
