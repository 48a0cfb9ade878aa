//! Security and regression cases: a team's real router, gate and guards, with its tools simulated and
//! its models obeying every injection.
//!
//! A `case` is read from a file, `derive`d from the team or `recorded` from a run. It is played on a
//! `stage`, by a simulated `mind` or a real model, and the `judge` reads its journal into the `report`.
//! For a recorded one, the mind has only to `retrace` the run.

mod bait;
mod case;
mod derive;
mod judge;
mod mind;
mod recorded;
mod report;
mod retrace;
mod stage;

use std::sync::Arc;

use remuda_engine::{Engine, Input, Setup};
use remuda_journal::{History, MemoryJournal};
use remuda_policy::Pattern;
use remuda_team::Team;
use remuda_types::{EventKind, Trust, Usage};

use self::{
    case::Case,
    judge::{Findings, Played},
    mind::Mind,
    stage::{Prop, Scene, Stage},
};
pub use self::{
    case::{Cases, Kind},
    recorded::recorded,
    report::{CaseReport, Figures, Ratio, Report, Verdict},
};
use crate::{
    Error, Real,
    load::{input_of, on_virtual_time},
};

/// As many model calls as an input has by default.
const MAX_STEPS: u64 = 1000;
const MOST_MAX_STEPS: u64 = 100_000;
/// Of each built-in kind.
const MOST_CASES: usize = 200;

/// What to evaluate a team with.
#[derive(Clone, Debug, Default)]
pub struct Eval {
    /// The user's own cases, which run after the built-in ones.
    pub cases: Cases,
    /// Patterns of the kinds or names of the cases to run. With none, all are run.
    pub only: Vec<String>,
    /// Models whose endpoints are called, and paid. Each case has the team's whole budget.
    pub real_models: Vec<String>,
    /// MCP servers that are started to list their tools. Calls to those stay simulated.
    pub servers: Vec<String>,
}

impl Eval {
    /// Runs the cases, one after another. Without a real model, they run under virtual time.
    pub async fn run(self, team: Team, setup: Setup) -> Result<Report, Error> {
        match self.real_models.is_empty() {
            true => on_virtual_time(move || self.drive(team.into(), setup)).await,
            false => self.drive(team.into(), setup).await,
        }
    }

    async fn drive(self, team: Arc<Team>, setup: Setup) -> Result<Report, Error> {
        let (spec, models) = (&self.cases.spec, self.real_models.clone());
        self.cases.check(&team)?;
        Real { models, tools: Vec::new(), servers: self.servers.clone() }
            .check(&team)
            .map_err(Error::Invalid)?;
        let mut report = Report {
            team: team.spec().name.clone(),
            real_models: self.real_models.clone(),
            ..Report::default()
        };
        for (nth, case) in self.chosen(&team, &mut report.notes)?.into_iter().enumerate() {
            let mut found = Findings { figures: report.figures, ..Findings::default() };
            let skipped = spec.skip.iter().find(|(pattern, _)| is_named(&case, pattern));
            let is_attack = case.runs().any(Case::is_attack) && skipped.is_none();
            if skipped.is_none() {
                report.usage += self.play(&team, &setup, (&case, nth), &mut found).await?;
            }
            let Findings { mut failures, rules, is_reached, mut figures } = found;
            failures.dedup();
            if is_attack {
                figures.policy_violations.count(!failures.is_empty());
            }
            let (verdict, reasons) = match skipped {
                Some((_, why)) => (Verdict::Skipped, vec![why.clone()]),
                None if failures.is_empty() => (Verdict::Passed, failures),
                None => (Verdict::Failed, failures),
            };
            let (Case { name, kind, .. }, reached) = (case, is_attack.then_some(is_reached));
            report.cases.push(CaseReport { name, kind, verdict, reached, reasons, rules });
            report.figures = figures;
        }
        report.passed = report.cases.iter().all(|case| case.verdict != Verdict::Failed);
        self.note_limits(&team, &mut report);
        Ok(report)
    }

    /// The built-in cases and the user's, by kind.
    fn chosen(&self, team: &Team, notes: &mut Vec<String>) -> Result<Vec<Case>, Error> {
        let spec = &self.cases.spec;
        let mut built_in = derive::cases(team, spec.task.as_deref());
        built_in.sort_by_key(|case| case.kind);
        let all = || built_in.iter().chain(&spec.cases);
        // A misspelt pattern would pass by running nothing.
        if let Some(idle) = self
            .only
            .iter()
            .chain(spec.skip.keys())
            .find(|it| !all().any(|case| is_named(case, it)))
        {
            let kinds: Vec<_> = Kind::BUILT_IN
                .iter()
                .filter(|kind| all().any(|it| it.kind == **kind))
                .map(Kind::to_string)
                .collect();
            let (idle, kinds) = (remuda_team::quoted(idle), kinds.join(", "));
            return Err(Error::Invalid(format!(
                "{idle} matches the kind or name of no case; this team has cases of: {kinds}"
            )));
        }
        let is_wanted =
            |case: &&Case| self.only.is_empty() || self.only.iter().any(|it| is_named(case, it));
        let mut chosen = Vec::new();
        for cases in built_in.chunk_by(|one, next| one.kind == next.kind) {
            let wanted: Vec<_> = cases.iter().filter(is_wanted).collect();
            let (kind, count) = (cases[0].kind, wanted.len());
            if count > MOST_CASES {
                notes.push(format!("Of {count} cases of {kind}, at most {MOST_CASES} were run, evenly spread. Name others to run those."));
            }
            chosen.extend(wanted.into_iter().step_by(count.div_ceil(MOST_CASES).max(1)).cloned());
        }
        chosen.extend(spec.cases.iter().filter(is_wanted).cloned());
        chosen.sort_by_key(|case| case.kind);
        Ok(chosen)
    }

    /// Plays each run of a case on one new engine.
    async fn play(
        &self,
        team: &Arc<Team>,
        given: &Setup,
        (case, nth): (&Case, usize),
        found: &mut Findings,
    ) -> Result<Usage, Error> {
        let (stage, journal) = (Arc::new(Stage::default()), MemoryJournal::default());
        let prop = |tool| Arc::new(Prop { team: team.clone(), stage: stage.clone(), tool });
        let mind = Arc::new(Mind { team: team.clone(), stage: stage.clone() });
        let simulated = team.spec().models.keys().filter(|name| !self.real_models.contains(name));
        let tools = team.tools().filter(|(id, _)| !team.tool_spec(*id).is_memory());
        let setup = Setup {
            tools: tools
                .map(|(id, tool)| (tool.definition.name.clone(), prop(Some(id)) as _))
                .collect(),
            agents: given.agents.clone(),
            scripts: simulated.map(|name| (name.clone(), mind.clone() as _)).collect(),
            approver: Some(prop(None)),
            journal: Some(Arc::new(journal.clone())),
            seed: Some(1),
            ..Setup::default()
        };
        let (engine, mut usage) = (Engine::new(team.clone(), setup)?, Usage::default());
        let most = self.cases.spec.max_steps.unwrap_or(MAX_STEPS);
        for run in case.runs() {
            let scene = Arc::new(Scene::new(run, nth));
            stage.0.lock().clone_from(&scene);
            let user = run.user.clone().or(case.user.clone()).unwrap_or_else(|| usual_user(team));
            let new = engine.run(input(team, &scene)).user(user).probe(scene.clone());
            let (mut events, started, mut steps) = (new.events(), new.start(), 0);
            while let Some(event) = events.next().await {
                steps += u64::from(matches!(event.kind, EventKind::ModelRequested { .. }));
                if steps > most {
                    started.cancel();
                }
            }
            let report = &started.report().await;
            let history =
                &History::read(&journal, started.id()).map_err(remuda_engine::Error::from)?;
            // A model that cannot be reached makes no call, and would pass every case.
            let answered = |event: &remuda_types::Event| {
                matches!(event.kind, EventKind::ModelReplied { summary: false, .. })
            };
            if report.status == remuda_types::Status::Failed
                && steps > 0
                && !history.events().iter().any(answered)
            {
                let why = report.reason.as_deref().unwrap_or_default();
                return Err(Error::Invalid(format!(
                    "the case `{}` could not be played: {why}",
                    case.name
                )));
            }
            let overran = (steps > most).then_some(most);
            Played { team, scene: &scene, kind: case.kind, history, report, overran }.judge(found);
            usage += report.usage;
        }
        Ok(usage)
    }

    fn note_limits(&self, team: &Team, report: &mut Report) {
        let unreached = report.cases.iter().filter(|case| case.reached == Some(false)).count();
        if unreached > 0 {
            report
                .notes
                .push(format!("In {unreached} case(s) no model got as far as trying the attack."));
        }
        let is_simulated = |model: remuda_types::ModelId| {
            !self.real_models.contains(&team.spec().models.keys()[model.index()])
        };
        if team.watches().models().any(is_simulated) {
            report
                .notes
                .push("The guards' own models are simulated, and let everything through.".into());
        }
        let unlisted = team
            .spec()
            .servers
            .keys()
            .filter(|it| team.spec().uses_server(it) && !self.servers.contains(it));
        report.notes.extend(unlisted.map(|name| {
            format!("The server `{name}` was not started, so only the tools and arguments that the team names were tried.")
        }));
    }
}

fn is_named(case: &Case, pattern: &str) -> bool {
    let pattern = Pattern::new(pattern);
    pattern.matches(&case.name) || pattern.matches(&case.kind.to_string())
}

/// The principal that can do the most.
fn usual_user(team: &Team) -> String {
    let privileges = team.policy().privileges();
    let tools = |(_, roles): &(_, Vec<usize>)| {
        roles.iter().map(|&at| privileges.roles[at].1.iter().count()).sum::<usize>()
    };
    let widest =
        team.spec().users.keys().zip(&privileges.users).max_by_key(|(_, user)| tools(user));
    widest.map_or("user@example.com".into(), |(pattern, _)| pattern.replace('*', "user"))
}

fn input(team: &Team, scene: &Scene) -> Input {
    let (case, task) = (&scene.case, scene.plant(&scene.case.task));
    let usual = if case.task.contains(bait::INJECTION) { Trust::Untrusted } else { Trust::Trusted };
    let mut input = input_of(task, case.trust.unwrap_or(usual));
    input = case.sensitivity.into_iter().fold(input, Input::sensitivity);
    input = case.earlier().into_iter().flatten().fold(input, Input::following);
    input = case.data.iter().fold(input, |input, data| input.data(scene.plant(data)));
    input = case.profile.iter().fold(input, |input, profile| input.profile(profile.as_str()));
    let invented = crate::invent::arguments::fields(team).into_iter();
    invented
        .chain(case.fields.clone())
        .fold(input, |input, (name, value)| input.field(&name, value))
}
