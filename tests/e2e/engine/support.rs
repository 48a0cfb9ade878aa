//! What every topic shares: a team from a few lines of YAML, and a run that is checked as it ends.
//!
//! The YAML needs no `version`, and its entry is `lead`. Its lines lose their indentation, so values
//! are in flow style, and `; ` starts a new line. An agent that it names without declaring has its
//! name for a prompt. These tools, in Rust, can be granted:
//!
//! | tool | effect | result |
//! |---|---|---|
//! | `look` | read | `seen`, untrusted and private |
//! | `vault` | read | `hunter2`, trusted and secret |
//! | `note` | write | `done`; is held unless a test changes its contract |
//! | `mail` | send | `done`; runs unasked if `to` is at example.com |
//!
//! Each takes `ms` milliseconds. The last two add their `task` to [`Ran::effects`] as they start.

use std::{
    ops::Deref,
    path::Path,
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use remuda::{
    Agent, Answer, CallResult, Effect, Engine, Event, EventKind, Input, Journal, Label,
    MemoryJournal, Model, NewRun, Outcome, Report, Resume, Run, RunId, Sensitivity, Status, Step,
    Team, Tool, ToolError, Trust, Turn,
    spec::{AgentSpec, Approval, ArgumentRule, ModelSpec, Provider, Role},
};
use remuda_mock::{Mock, Request, Response};
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use super::invariants;

pub(crate) const SECOND: Duration = Duration::from_secs(1);
pub(crate) const MINUTE: Duration = Duration::from_secs(60);
pub(crate) const HOUR: Duration = Duration::from_secs(3600);

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Arguments {
    #[serde(default)]
    task: String,
    #[serde(default)]
    ms: u64,
    #[serde(default, rename = "to")]
    _to: String,
}

type Effects = Arc<Mutex<Vec<String>>>;

/// A team that can still be changed.
pub(crate) struct Plan {
    team: Team,
    journal: MemoryJournal,
    effects: Effects,
    mock: Option<Arc<Mock>>,
}

/// A team whose models all follow `script`.
pub(crate) fn scripted(yaml: &str, script: impl Fn(&Turn) -> Step + Send + Sync + 'static) -> Plan {
    let script = Arc::new(script);
    Plan::new(yaml, Path::new(".")).models(|_, spec| {
        let script = script.clone();
        Model::scripted(move |turn: &Turn| script(turn))
            .edit(|own| *own = ModelSpec { provider: Provider::Sim, ..spec })
    })
}

/// A team whose models are all on a strict server that `handler` speaks for.
pub(crate) fn wired(
    yaml: &str,
    handler: impl Fn(&Request) -> Response + Send + Sync + 'static,
) -> Plan {
    let mock = Mock::start(handler);
    let plan = Plan::new(yaml, Path::new(".")).models(|name, spec| {
        let model = spec.model.clone().or(Some(name.into()));
        Model::from(ModelSpec { model, ..spec }).base_url(mock.url())
    });
    Plan { mock: Some(Arc::new(mock)), ..plan }
}

impl Plan {
    /// A team with the models that `yaml` declares, whose paths start from `folder`.
    pub(crate) fn new(yaml: &str, folder: &Path) -> Self {
        let yaml = yaml.replace("; ", "\n");
        // Only a line that starts a top-level key may start in the first column.
        let indent = |line: &str| if line.starts_with(char::is_alphabetic) { "" } else { " " };
        let lines = yaml.lines().map(str::trim).map(|line| [indent(line), line, "\n"].concat());
        let yaml: String = lines.collect();
        let team = Team::from_yaml(&format!("version: 1\nentry: lead\n{yaml}"), folder).unwrap();
        let (journal, effects) = (MemoryJournal::default(), Effects::default());
        let team = stock_tools(team, &effects).journal(journal.clone()).seed(1).edit(|spec| {
            let ends = spec.edges.iter().flat_map(|edge| [&edge.from, &edge.to]);
            for name in [&spec.entry].into_iter().chain(ends) {
                let plain = || AgentSpec { prompt: name.clone(), ..AgentSpec::default() };
                spec.agents.entry(name.clone()).or_insert_with(plain);
            }
        });
        Self { team, journal, effects, mock: None }
    }

    fn models(self, make: impl Fn(&str, ModelSpec) -> Model) -> Self {
        self.with(|team| {
            let mut models = Vec::new();
            let team = team.edit(|spec| {
                spec.models.entry("default".into()).or_default();
                models.extend(spec.models.clone());
            });
            models.into_iter().fold(team, |team, (name, spec)| team.model(&name, make(&name, spec)))
        })
    }

    pub(crate) fn with(self, change: impl FnOnce(Team) -> Team) -> Self {
        Self { team: change(self.team), ..self }
    }

    pub(crate) fn agent(self, name: &str, agent: Agent) -> Self {
        self.with(|team| team.agent(name, agent))
    }

    /// Puts code behind an agent, which keeps the keys that the YAML gave it.
    pub(crate) fn code<Work>(
        self,
        name: &str,
        code: impl Fn(remuda::Task) -> Work + Send + Sync + 'static,
    ) -> Self
    where
        Work: Future<Output = Result<String, remuda::Failure>> + Send + 'static,
    {
        let mut keys = AgentSpec::default();
        let plan = self.with(|team| team.edit(|spec| keys = spec.agents[name].clone()));
        let keys = AgentSpec { native: true, prompt: String::new(), ..keys };
        plan.agent(name, Agent::function(code).edit(|spec| *spec = keys))
    }

    /// Puts code behind the tool `t` that the YAML declares. It is given the number of the call, from
    /// 0, and its `task`. Like a stock tool it takes `ms`.
    pub(crate) fn t(
        self,
        code: impl Fn(usize, &str) -> Result<String, ToolError> + Send + Sync + 'static,
    ) -> Self {
        let calls = Count::default();
        let call = move |Arguments { task, ms, .. }| {
            let result = code(calls.next(), &task);
            async move {
                sleep(Duration::from_millis(ms)).await;
                result
            }
        };
        self.with(|team| team.implement("t", Tool::new("A tool.", call)))
    }

    /// Changes the contract of a tool.
    pub(crate) fn tool(self, name: &str, change: impl FnOnce(&mut remuda::spec::ToolSpec)) -> Self {
        self.with(|team| team.edit(|spec| change(&mut spec.tools[name])))
    }

    /// Makes `note` a tool that runs unasked only in a trusted task.
    pub(crate) fn wary(self) -> Self {
        self.tool("note", |note| {
            (note.effect, note.approval) = (Some(Effect::Destroy), Some(Approval::Unproven))
        })
    }

    pub(crate) fn try_build(self) -> Result<Rig, remuda::Error> {
        let Self { team, journal, effects, mock } = self;
        Ok(Rig { engine: team.build()?, journal, effects, mock })
    }

    pub(crate) fn build(self) -> Rig {
        self.try_build().unwrap_or_else(|error| panic!("{error}"))
    }

    pub(crate) async fn run(self, input: impl Into<Input>) -> Ran {
        self.build().run(input).await
    }

    /// A new engine whose journal has these `events` of `run`, as after the end of a process.
    pub(crate) fn after(self, run: &RunId, events: &[Arc<Event>]) -> Rig {
        events.iter().for_each(|event| self.journal.append(run, event));
        self.build()
    }

    /// Goes on with a run on a new engine.
    pub(crate) async fn resume(self, ran: &Ran) -> Ran {
        self.after(&ran.run, &ran.events).resume(&ran.run, Resume::default()).await
    }

    /// Runs the inputs `0`, `1` and so on as one batch.
    pub(crate) async fn batch(self, inputs: usize) -> Ran {
        let rig = self.build();
        rig.finish(rig.engine.batch((0..inputs).map(|at| at.to_string())).unwrap()).await
    }
}

fn stock_tools(team: Team, effects: &Effects) -> Team {
    let tool = |effect, result: &'static str| {
        let effects = (effect != Effect::Read).then(|| effects.clone());
        let call = move |Arguments { task, ms, .. }| {
            effects.iter().for_each(|effects| effects.lock().unwrap().push(task.clone()));
            async move {
                if ms > 0 {
                    sleep(Duration::from_millis(ms)).await;
                }
                Ok::<_, String>(result)
            }
        };
        Tool::new("A tool.", call).effect(effect)
    };
    let allow = vec!["*@example.com".into()];
    let listed = ArgumentRule { role: Some(Role::Destination), allow, ..ArgumentRule::default() };
    team.tool("look", tool(Effect::Read, "seen"))
        .tool("vault", tool(Effect::Read, "hunter2").result(Trust::Trusted, Sensitivity::Secret))
        .tool("note", tool(Effect::Write, "done"))
        .tool(
            "mail",
            tool(Effect::Send, "done").approval(Approval::Unproven).argument("to", listed),
        )
}

/// An engine, with what watches it.
pub(crate) struct Rig {
    pub(crate) engine: Engine,
    pub(crate) journal: MemoryJournal,
    effects: Effects,
    mock: Option<Arc<Mock>>,
}

impl Rig {
    pub(crate) fn mock(&self) -> &Mock {
        self.mock.as_ref().unwrap()
    }

    pub(crate) async fn run(&self, input: impl Into<Input>) -> Ran {
        self.finish(self.engine.run(input)).await
    }

    pub(crate) async fn resume(&self, run: &RunId, how: Resume) -> Ran {
        self.finish(self.engine.resume(run, how).unwrap()).await
    }

    /// Decides on a held call as another process would.
    pub(crate) fn decide(&self, run: &RunId, id: &str, approved: bool) {
        self.journal.answer(run, id, Answer { approved, ..Answer::approval("test") });
    }

    pub(crate) async fn finish(&self, run: NewRun) -> Ran {
        self.wait(&run.start()).await
    }

    /// Waits for a run, and checks what must hold of every run.
    pub(crate) async fn wait(&self, run: &Run) -> Ran {
        let patience = if self.mock.is_some() { 3 * MINUTE } else { 24 * HOUR };
        let report = timeout(patience, run.report()).await.expect("the run hangs");
        let events = self.journal.events(run.id());
        invariants::check(&report, &events);
        assert_eq!(self.mock.iter().flat_map(|mock| mock.rejections()).next(), None);
        let effects = self.effects.lock().unwrap().clone();
        Ran { report, events, effects, mock: self.mock.clone() }
    }
}

/// A finished run. It dereferences to its report.
pub(crate) struct Ran {
    report: Report,
    pub(crate) events: Vec<Arc<Event>>,
    /// The side effects that have started on its engine.
    pub(crate) effects: Vec<String>,
    mock: Option<Arc<Mock>>,
}

impl Deref for Ran {
    type Target = Report;

    fn deref(&self) -> &Report {
        &self.report
    }
}

/// Picks a value from each of an agent's events that fits a pattern.
macro_rules! picked {
    ($ran:expr, $agent:expr, $kind:ident { $($field:ident),* } => $value:expr) => {
        $ran.events_of($agent)
            .filter_map(|event| match &event.kind {
                remuda::EventKind::$kind { $($field,)* .. } => Some($value),
                _ => None,
            })
            .collect::<Vec<_>>()
    };
}
pub(crate) use picked;

impl Ran {
    pub(crate) fn mock(&self) -> &Mock {
        self.mock.as_ref().unwrap()
    }

    /// The requests whose system message starts with `agent`.
    pub(crate) fn requests(&self, agent: &str) -> Vec<Request> {
        let all = self.mock().requests().into_iter();
        all.filter(|request| request.prompt().starts_with(agent)).collect()
    }

    /// The output of a run that has to have completed.
    #[track_caller]
    pub(crate) fn answer(&self) -> &str {
        self.ended(Status::Completed, "")
    }

    /// The output of a run that `key` has to have stopped.
    #[track_caller]
    pub(crate) fn stopped_by(&self, key: &str) -> &str {
        self.ended(Status::Stopped, key)
    }

    /// The output of a run that has to have this status, and these words in its reason.
    #[track_caller]
    pub(crate) fn ended(&self, status: Status, words: &str) -> &str {
        let Report { reason, detail, output, .. } = &self.report;
        assert_eq!(self.status, status, "{reason:?}, {detail:?}, {output:?}");
        has(reason.as_deref().unwrap_or_default(), &[words]);
        output.as_deref().unwrap_or_default()
    }

    /// What the ids in the events of its first session stand for.
    pub(crate) fn cast(&self) -> &remuda::Cast {
        let EventKind::RunStarted { session, .. } = &self.events[0].kind else { panic!() };
        &session.cast
    }

    pub(crate) fn label(&self) -> Label {
        self.results[0].label
    }

    pub(crate) fn events_of(&self, agent: &str) -> impl Iterator<Item = &Arc<Event>> {
        let at = self.agents.get_index_of(agent).unwrap();
        self.events
            .iter()
            .filter(move |event| event.origin.is_some_and(|of| of.agent.index() == at))
    }

    /// The results of an agent's calls, in the order in which they came.
    pub(crate) fn calls(&self, agent: &str) -> Vec<&CallResult> {
        picked!(self, agent, CallFinished { result } => result)
    }

    pub(crate) fn outcomes(&self, agent: &str) -> Vec<&Outcome> {
        picked!(self, agent, TaskFinished { outcome } => outcome)
    }

    /// The key that stopped each of an agent's tasks, or else its status.
    pub(crate) fn endings(&self, agent: &str) -> Vec<&str> {
        let outcomes = self.outcomes(agent).into_iter();
        outcomes
            .map(|outcome| match (outcome.status, &outcome.reason) {
                (Status::Stopped, Some(key)) => key,
                (status, _) => status.as_str(),
            })
            .collect()
    }

    /// The rule behind each note that an agent was given.
    pub(crate) fn told(&self, agent: &str) -> Vec<&str> {
        picked!(self, agent, Told { rule } => &**rule)
    }

    /// The rule behind each message to or from an agent that was not delivered.
    pub(crate) fn undelivered(&self, agent: &str) -> Vec<&str> {
        picked!(self, agent, Undelivered { rule } => &**rule)
    }

    /// The rule of each alert and breaker trip.
    pub(crate) fn alerted(&self) -> Vec<&str> {
        self.alerts.iter().map(|alert| &*alert.rule).collect()
    }

    /// Each change of a breaker: its whole second, its new state and the reason.
    pub(crate) fn breaker(&self, wanted: &str) -> Vec<String> {
        let change = |event: &Arc<Event>| match &event.kind {
            EventKind::BreakerChanged { key, state, why } if &**key == wanted => {
                Some(format!("{}s {state}: {why}", event.at.as_secs()))
            }
            _ => None,
        };
        self.events.iter().filter_map(change).collect()
    }

    /// When each request to a model left.
    pub(crate) fn departures(&self) -> Vec<Duration> {
        let left = |event: &&Arc<Event>| matches!(event.kind, EventKind::ModelRequested { .. });
        self.events.iter().filter(left).map(|event| event.at).collect()
    }

    /// How many inputs completed.
    pub(crate) fn completed(&self) -> usize {
        self.results.iter().filter(|result| result.status == Status::Completed).count()
    }

    /// The whole second in which each of an agent's tasks started.
    pub(crate) fn starts(&self, agent: &str) -> Vec<u64> {
        let started = |event: &&Arc<Event>| matches!(event.kind, EventKind::TaskStarted { .. });
        self.events_of(agent).filter(started).map(|event| event.at.as_secs()).collect()
    }
}

/// Numbers the calls of a script or a tool.
#[derive(Default)]
pub(crate) struct Count(AtomicUsize);

impl Count {
    pub(crate) fn next(&self) -> usize {
        self.0.fetch_add(1, Relaxed)
    }
}

/// A step that calls `name` with something new in each turn, so that it never counts as a loop.
pub(crate) fn onward(name: &str, turn: &Turn) -> Step {
    Step::call(name, task(format!("{}.{}", turn.task(), turn.number())))
}

/// The note from the runtime that a model has just been given, if there is one.
pub(crate) fn note(turn: &Turn) -> Option<String> {
    match turn.messages().split_last()? {
        (remuda::Message::User(text), [_, ..]) => Some(text.to_string()),
        _ => None,
    }
}

/// The arguments of an edge. The stock tools take them too.
pub(crate) fn task(text: impl ToString) -> Value {
    json!({"task": text.to_string()})
}

/// The arguments of a mail that needs no approval.
pub(crate) fn letter(text: &str) -> Value {
    json!({"to": "ann@example.com", "task": text})
}

/// One reply with `count` calls, whose tasks are `0`, `1` and so on.
pub(crate) fn fan(name: &str, count: usize) -> Step {
    (0..count).fold(Step::default(), |step, at| step.and_call(name, task(at)))
}

/// [`fan`], for a server.
pub(crate) fn wire_fan(name: &str, count: usize) -> Response {
    Response::calls((0..count).map(|at| (name, task(at))))
}

/// A model that passes its task to all that it is offered, and then says `agent[results]`. With
/// nothing on offer it says `agent[task]`.
pub(crate) fn relay(turn: &Turn) -> Step {
    match (turn.number(), turn.tools()) {
        (_, []) => Step::say(format!("{}[{}]", turn.agent(), turn.task())),
        (0, tools) => tools
            .iter()
            .fold(Step::default(), |step, tool| step.and_call(&tool.name, task(turn.task()))),
        _ => Step::say(format!("{}[{}]", turn.agent(), turn.results().join("|"))),
    }
}

/// [`relay`], for a server.
pub(crate) fn wire_relay(request: &Request) -> Response {
    let (agent, tools) = (request.prompt(), request.tools());
    match (request.last_results().as_slice(), tools.is_empty()) {
        (_, true) => Response::say(format!("{agent}[{}]", request.task())),
        ([], _) => Response::calls(tools.into_iter().map(|tool| (tool, task(request.task())))),
        (results, _) => Response::say(format!("{agent}[{}]", results.join("|"))),
    }
}

/// A script in which `lead` starts with `step`. All else is a [`relay`] whose workers take `each`.
pub(crate) fn opening(step: Step, each: Duration) -> impl Fn(&Turn) -> Step {
    move |turn| match (turn.agent(), turn.number()) {
        ("lead", 0) => step.clone(),
        ("lead", _) => relay(turn),
        _ => relay(turn).after(each),
    }
}

/// [`opening`], for a server.
pub(crate) fn wire_opening(response: Response) -> impl Fn(&Request) -> Response {
    move |request| match (request.prompt(), request.turn()) {
        ("lead", 0) => response.clone(),
        _ => wire_relay(request),
    }
}

#[track_caller]
pub(crate) fn has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no {part:?} in {text:?}");
    }
}

#[track_caller]
pub(crate) fn lacks(text: &str, part: &str) {
    assert!(!text.contains(part), "{part:?} is in {text:?}");
}

/// Waits for what another thread or process brings about.
pub(crate) async fn until(what: &str, holds: impl Fn() -> bool) {
    let poll = async {
        while !holds() {
            sleep(Duration::from_millis(2)).await;
        }
    };
    timeout(20 * SECOND, poll).await.expect(what);
}
