//! The two ends of the engine under test: the inputs that go in, and the events that come out.

use std::{
    collections::VecDeque,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use futures_util::{
    StreamExt,
    stream::{self, BoxStream},
};
use parking_lot::Mutex;
use remuda_engine::{Input, Line, Probe};
use remuda_team::Team;
use remuda_types::{Event, EventKind, Origin, Trust};
use remuda_views::load::Injections;
use tokio::{sync::Notify, time::Instant};

use super::{Watch, input_of};
use crate::{
    Scenario,
    arrivals::Pace,
    chance::{Spread, dice},
    invent::{BYTES_PER_TOKEN, DISTINCT_BYTES, prose},
    simulation::Simulation,
    tally::Tally,
};

const TASK_TOKENS: Spread = Spread::Even(20.0, 60.0);
/// A closed load that lasts for a time is ended when so many tasks in a row have taken none.
const MOST_IN_NO_TIME: u64 = 10_000;
const TASK: u64 = 6;

struct State {
    tally: Tally,
    /// Under closed load: when each user whose task has ended was free for another.
    freed: Option<VecDeque<Duration>>,
    stood_still: bool,
}

/// All that measures one test.
pub(super) struct Rig {
    started: Instant,
    simulation: Simulation,
    watch: Watch,
    /// Whether the engine was told the true number of inputs.
    is_counted: bool,
    state: Mutex<State>,
    freed: Notify,
}

impl Rig {
    pub(super) fn new(
        team: Arc<Team>,
        simulation: Simulation,
        watch: Watch,
        pace: &Pace,
        is_counted: bool,
    ) -> Self {
        let freed = matches!(pace, Pace::Closed { .. }).then(VecDeque::new);
        let state = Mutex::new(State { tally: Tally::new(team), freed, stood_still: false });
        Self { started: Instant::now(), simulation, watch, is_counted, state, freed: Notify::new() }
    }

    pub(super) fn finish(&self, notes: &mut Vec<String>) -> (Tally, Injections) {
        let state = &mut *self.state.lock();
        notes.extend(
            state
                .stood_still
                .then(|| "The load ended early, since its tasks were ending in no time.".into()),
        );
        let empty = Tally::new(state.tally.team.clone());
        (std::mem::replace(&mut state.tally, empty), self.simulation.injections())
    }

    async fn free_user(&self) -> Duration {
        loop {
            if let Some(at) = self.state.lock().freed.as_mut().and_then(VecDeque::pop_front) {
                return at;
            }
            self.freed.notified().await;
        }
    }
}

/// The probe of one run.
pub(super) struct Tap {
    pub(super) rig: Arc<Rig>,
    pub(super) first_input: u64,
}

impl Probe for Tap {
    fn event(&self, event: &Event) {
        let Self { rig, first_input } = self;
        if matches!(&event.kind, EventKind::Alerted(alert) if !rig.is_counted && &*alert.rule == "alerts.burn")
        {
            return;
        }
        rig.simulation.observe(*first_input, event);
        let state = &mut *rig.state.lock();
        let now = rig.started.elapsed();
        state.tally.apply(now.as_micros() as u64, *first_input, event);
        rig.watch.progress[1].store(now.as_micros() as u64, Relaxed);
        if let EventKind::InputFinished { .. } = event.kind {
            rig.watch.progress[0].fetch_add(1, Relaxed);
            state.freed.iter_mut().for_each(|freed| freed.push_back(now));
            rig.freed.notify_one();
        }
    }

    fn waits(&self, task: Origin, line: Line) {
        let tally = &mut self.rig.state.lock().tally;
        tally.waits(self.rig.started.elapsed().as_micros() as u64, task, line);
    }
}

/// Makes each input when the engine asks for it. Its time counts from when it was due, so a team
/// that falls behind cannot hide that by asking late.
pub(super) struct Source {
    rig: Arc<Rig>,
    pace: Pace,
    numbers: std::ops::Range<u64>,
    given: Vec<Input>,
    tokens: Spread,
    trust: Trust,
    seed: u64,
    /// The time of the latest arrival, and the number of the first at that time.
    latest: (Duration, u64),
}

impl Source {
    pub(super) fn new(
        rig: Arc<Rig>,
        pace: Pace,
        tasks: u64,
        mut given: Vec<Input>,
        scenario: &Scenario,
        seed: u64,
    ) -> Self {
        let load = &scenario.spec.load;
        let trust = load.trust.unwrap_or(Trust::Untrusted);
        if given.is_empty() {
            given.extend(load.task.as_deref().map(|task| input_of(task, trust)));
        }
        let tokens = load.task_tokens.clone().unwrap_or(TASK_TOKENS);
        Self {
            rig,
            pace,
            numbers: 0..tasks,
            given,
            tokens,
            trust,
            seed,
            latest: Default::default(),
        }
    }

    pub(super) fn stream(self) -> BoxStream<'static, Input> {
        stream::unfold(self, async |mut source| Some((source.next().await?, source))).boxed()
    }

    async fn next(&mut self) -> Option<Input> {
        let number = self.numbers.next()?;
        let at = self.due(number).await?;
        if at > self.rig.started.elapsed() {
            tokio::time::sleep_until(self.rig.started + at).await;
        }
        self.rig.state.lock().tally.arrive(number, at.as_micros() as u64);
        Some(match self.given.len() as u64 {
            0 => {
                let dice = &mut dice(self.seed, [TASK, number]);
                let bytes = (self.tokens.count(dice) * BYTES_PER_TOKEN).max(DISTINCT_BYTES);
                input_of(prose(bytes, dice), self.trust)
            }
            given => self.given[(number % given) as usize].clone(),
        })
    }

    async fn due(&mut self, number: u64) -> Option<Duration> {
        match self.pace {
            Pace::Open(ref mut schedule) => schedule.next(),
            Pace::Closed { users, until } if number >= users => {
                let at = self.rig.free_user().await;
                if at > self.latest.0 {
                    self.latest = (at, number);
                }
                // Virtual time would never reach the end.
                let stands_still =
                    until.is_some() && number - self.latest.1 > 2 * users + MOST_IN_NO_TIME;
                self.rig.state.lock().stood_still = stands_still;
                (!stands_still && until.is_none_or(|until| at < until)).then_some(at)
            }
            Pace::Closed { .. } | Pace::AtOnce => Some(Duration::ZERO),
        }
    }
}
