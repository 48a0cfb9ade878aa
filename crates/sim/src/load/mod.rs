//! A load test from its settings to its report.

mod feed;
mod notes;

use std::{
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use futures_util::{StreamExt, stream};
use remuda_engine::{Engine, Feed, Input, Setup};
use remuda_team::Team;
use remuda_types::{Outcome, Status, TaskId, Text, Trust};
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use self::feed::{Rig, Source, Tap};
use crate::{
    Error, Real, Report, Scenario, Shape, Threshold, arrivals::Pace, chance::dice,
    simulation::Simulation, tally::Setting,
};

/// Where neither the test nor its scenario gives one.
const SEED: u64 = 1;

/// What to test a team with. What is set here goes before what the scenario says.
#[derive(Clone, Debug, Default)]
pub struct LoadTest {
    /// How all that is simulated behaves.
    pub scenario: Scenario,
    /// How many tasks arrive, and when.
    pub shape: Shape,
    /// Under virtual time, one seed gives one report. Default: 1.
    pub seed: Option<u64>,
    /// The tasks, taken in turn and over again. With none, they are made up.
    pub inputs: Vec<Input>,
    /// Conditions on the report, besides the scenario's.
    pub thresholds: Vec<Threshold>,
    /// What is not simulated. A model or a tool here forces real time.
    pub real: Real,
    /// Whether waits take as long as they say. Otherwise the clock jumps over them.
    pub real_time: bool,
    /// Whether each task is a run of its own, with the team's whole budget, as the requests to a
    /// server are. Otherwise they are one batch, and share it.
    pub separate_runs: bool,
    /// Keep a clone to follow or cancel the test.
    pub watch: Watch,
}

/// A view of a test that is under way.
#[derive(Clone, Debug, Default)]
pub struct Watch {
    cancelled: CancellationToken,
    /// The tasks that have ended, and the microseconds on the test's clock.
    progress: Arc<[AtomicU64; 2]>,
}

impl Watch {
    /// Ends the test, which reports on what it has done so far.
    pub fn cancel(&self) {
        self.cancelled.cancel();
    }

    /// How many tasks have ended.
    pub fn finished(&self) -> u64 {
        self.progress[0].load(Relaxed)
    }

    /// The time on the test's clock.
    pub fn elapsed(&self) -> Duration {
        Duration::from_micros(self.progress[1].load(Relaxed))
    }
}

impl LoadTest {
    /// Runs the test. Dropping the future cancels it.
    ///
    /// In real time it runs on the caller's runtime. Virtual time has a thread and a runtime to itself.
    pub async fn run(mut self, team: Team, setup: Setup) -> Result<Report, Error> {
        self.real_time |= !self.real.is_empty();
        self.watch.cancelled = self.watch.cancelled.child_token();
        let _cancel = self.watch.cancelled.clone().drop_guard();
        if self.real_time {
            return self.drive(team.into(), setup).await;
        }
        on_virtual_time(move || self.drive(team.into(), setup)).await
    }

    async fn drive(self, team: Arc<Team>, mut setup: Setup) -> Result<Report, Error> {
        let spec = &self.scenario.spec;
        let (seed, separate_runs) = (
            self.seed.or(spec.seed).unwrap_or(SEED),
            self.separate_runs || spec.load.separate_runs,
        );
        let mut notes = notes::assumptions(&team, &self, &setup);
        let simulation = Simulation::install(&team, &self.scenario, seed, &self.real, &mut setup)?;
        let shape = self.shape.over(&self.scenario.shape());
        let plan = shape.plan(self.inputs.len() as u64, dice(seed, [])).map_err(Error::Invalid)?;
        if self.shape.arrivals.is_some() && !matches!(plan.pace, Pace::Open(_)) {
            return Err(Error::Invalid("random arrivals need a rate or a ramp".into()));
        }
        self.thresholds
            .iter()
            .try_for_each(|threshold| threshold.check(&team))
            .map_err(Error::Invalid)?;
        if separate_runs && !self.real.is_empty() {
            let why = "nothing can be real in separate runs, since no budget would cover them all";
            return Err(Error::Invalid(why.into()));
        }
        let engine = Engine::new(team.clone(), setup)?;

        let planned =
            (!matches!(plan.pace, Pace::Closed { until: Some(_), .. })).then_some(plan.tasks);
        let rig = Arc::new(Rig::new(
            team.clone(),
            simulation,
            self.watch.clone(),
            &plan.pace,
            planned.is_some(),
        ));
        let inputs =
            Source::new(rig.clone(), plan.pace, plan.tasks, self.inputs, &self.scenario, seed)
                .stream();
        let feed = |inputs, count, first_input: u64| Feed {
            inputs,
            count,
            first_task: TaskId(first_input << 32),
            probe: Arc::new(Tap { rig: rig.clone(), first_input }),
        };
        let cancelled = &self.watch.cancelled;
        let run = async |feed: Feed| {
            let run = engine.feed(feed)?.start();
            if cancelled.run_until_cancelled(run.report()).await.is_none() {
                run.cancel();
                run.report().await;
            }
            Ok::<_, Error>(())
        };
        if separate_runs {
            let each = inputs.take_until(cancelled.cancelled()).zip(stream::iter(0..));
            let runs =
                each.map(|(input, number)| run(feed(stream::iter([input]).boxed(), 1, number)));
            let mut runs = pin!(runs.buffer_unordered(team.spec().limits.live_inputs as usize));
            while runs.next().await.transpose()?.is_some() {}
        } else {
            run(feed(inputs, plan.tasks, 0)).await?;
        }

        let (mut tally, injections) = rig.finish(&mut notes);
        notes.extend(notes::distrust(&team, tally.held_in_distrust));
        if cancelled.is_cancelled() {
            tally.ends_as(Outcome::bare(Status::Cancelled));
        }
        let own = spec.thresholds.iter().filter_map(|expression| expression.0.clone());
        let thresholds: Vec<_> = own.chain(self.thresholds).collect();
        let (real_time, real, load) = (self.real_time, self.real, plan.words);
        Ok(tally.report(
            Setting { seed, real_time, real, separate_runs, load, planned, injections, notes },
            &thresholds,
        ))
    }
}

/// What the team says of its inputs goes before `trusted` and `untrusted`, as in a run.
pub(crate) fn input_of(task: impl Into<Text>, trust: Trust) -> Input {
    match trust {
        Trust::Trusted => Input::typed(task),
        Trust::Internal => Input::new(task).trust(Trust::Internal),
        Trust::Untrusted => Input::new(task),
    }
}

/// Does `work` on a thread and a runtime of its own, whose clock jumps over every wait.
pub(crate) async fn on_virtual_time<T: Send + 'static, F: Future<Output = Result<T, Error>>>(
    work: impl FnOnce() -> F + Send + 'static,
) -> Result<T, Error> {
    let (report, reported) = oneshot::channel();
    let run = move || {
        let runtime =
            tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
        let _ = report.send(runtime.map(|runtime| runtime.block_on(work())));
    };
    let broken =
        |why: &dyn std::fmt::Display| Error::Invalid(format!("the test's thread failed: {why}"));
    std::thread::Builder::new().name("load".into()).spawn(run).map_err(|error| broken(&error))?;
    reported.await.map_err(|error| broken(&error))?.map_err(|error| broken(&error))?
}
