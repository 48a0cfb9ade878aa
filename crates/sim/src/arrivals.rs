//! When tasks arrive: all at once, as others end, or at a rate.

use std::{str::FromStr, time::Duration};

use fastrand::Rng;
use remuda_team::{quoted, units};
use remuda_views::figure::{counted, number, rate, seconds};
use serde::Deserialize;

use crate::scenario::is_grouped;

/// An input's number has 32 bits.
pub(crate) const MOST_TASKS: u64 = 1_000_000_000;
const LONGEST: Duration = Duration::from_secs(365 * 24 * 3600);
/// Without `tasks` or `duration`, each of the concurrent users has this many tasks.
const ROUNDS: u64 = 10;
/// Without either, a steady rate lasts this long.
const MINUTE: Duration = Duration::from_secs(60);

/// How arrivals at a rate are spaced.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Arrivals {
    /// At equal distances.
    #[default]
    Even,
    /// Independently of each other, as a Poisson process.
    Random,
}

/// A rate that changes steadily. It is written `50/s:2m`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Ramp {
    /// The tasks a second at its end.
    pub to: f64,
    /// How long it takes to get there.
    pub over: Duration,
}

impl FromStr for Ramp {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (to, over) = text
            .split_once(':')
            .ok_or_else(|| format!("{} is not a rate and a time, such as 50/s:2m", quoted(text)))?;
        Ok(Self { to: per_second(to)?, over: units::duration(over)? })
    }
}

/// Reads a rate such as `20/s`, `0.5/s` or `100/min`, as so many a second. It may be zero.
pub fn per_second(text: &str) -> Result<f64, String> {
    let (many, period) = text.split_once('/').unwrap_or((text, ""));
    if is_grouped(many) {
        units::count(many)?;
    }
    let of = |rate: remuda_types::Rate| f64::from(rate.count.get()) / rate.period.as_secs_f64();
    match many.trim().parse::<f64>() {
        Ok(0.0) => Ok(0.0),
        Ok(many @ 0.0..1000.0) if many.fract() > 0.0 && !period.is_empty() => {
            Ok(many * of(units::rate(&format!("1/{period}"))?))
        }
        _ => units::rate(text).map(of),
    }
}

/// The load to put on a team. With nothing set, it is each of the test's inputs once, or one task.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Shape {
    /// How many tasks in all. They arrive at once, unless there is a concurrency or a rate.
    pub tasks: Option<u64>,
    /// Closed load: so many are under way, and each that ends is followed by another.
    pub concurrency: Option<u64>,
    /// Open load: so many arrive each second, whatever becomes of them. Ramps start from it.
    pub rate: Option<f64>,
    /// Changes of the rate, one after another.
    pub ramps: Vec<Ramp>,
    /// How long tasks keep arriving. After its last ramp, a rate holds until then.
    pub duration: Option<Duration>,
    /// How arrivals at a rate are spaced.
    pub arrivals: Option<Arrivals>,
}

impl Shape {
    fn is_open(&self) -> bool {
        self.rate.is_some() || !self.ramps.is_empty()
    }

    /// This, with what it leaves out taken from `beneath`. How tasks arrive is taken as a whole, and
    /// so is when they stop.
    pub(crate) fn over(&self, beneath: &Self) -> Self {
        let pace = if self.is_open() || self.concurrency.is_some() { self } else { beneath };
        let end = if self.tasks.is_some() || self.duration.is_some() { self } else { beneath };
        let arrivals = self.arrivals.or(beneath.arrivals);
        Self { tasks: end.tasks, duration: end.duration, arrivals, ..pace.clone() }
    }

    pub(crate) fn check(&self) -> Result<(), String> {
        let mut rates = self.rate.into_iter().chain(self.ramps.iter().map(|ramp| ramp.to));
        let why = if self.is_open() && self.concurrency.is_some() {
            "a load has a concurrency or a rate, not both".into()
        } else if [self.tasks, self.concurrency]
            .iter()
            .flatten()
            .any(|many| !(1..=MOST_TASKS).contains(many))
        {
            format!("tasks and concurrency must be from 1 to {}", number(MOST_TASKS))
        } else if self.duration.is_some_and(|time| time.is_zero()) {
            "the duration must be above zero".into()
        } else if self.duration.is_some() && !self.is_open() && self.concurrency.is_none() {
            "a duration needs a concurrency or a rate, since tasks otherwise arrive at once".into()
        } else if rates.clone().any(|rate| !(0.0..=MOST_TASKS as f64).contains(&rate)) {
            format!("a rate must be from 0 to {}/s", number(MOST_TASKS))
        } else if self.is_open() && rates.all(|rate| rate == 0.0) {
            "the rate never rises above zero".into()
        } else {
            return Ok(());
        };
        Err(why)
    }

    /// The load as it will run, in a test that is given so many `inputs`.
    pub(crate) fn plan(&self, inputs: u64, dice: Rng) -> Result<Plan, String> {
        self.check()?;
        if let Some(users) = self.concurrency {
            let most =
                if self.duration.is_some() { MOST_TASKS } else { (users * ROUNDS).min(MOST_TASKS) };
            let tasks = self.tasks.unwrap_or(most);
            let what = match self.duration {
                Some(time) if self.tasks.is_none() => {
                    format!("tasks for {}", seconds(time.as_secs_f64()))
                }
                Some(time) => {
                    format!("up to {} in {}", counted(tasks, "task"), seconds(time.as_secs_f64()))
                }
                None => counted(tasks, "task"),
            };
            let words = format!("{what}, {} at a time", number(users));
            return Ok(Plan { tasks, pace: Pace::Closed { users, until: self.duration }, words });
        }
        if !self.is_open() {
            let tasks = self.tasks.unwrap_or(inputs.max(1));
            let words = counted(tasks, "task") + if tasks > 1 { " at once" } else { "" };
            return Ok(Plan { tasks, pace: Pace::AtOnce, words });
        }
        let ramped =
            self.ramps.iter().fold(Duration::ZERO, |sum, ramp| sum.saturating_add(ramp.over));
        let usual = if self.ramps.is_empty() { MINUTE } else { ramped };
        let until = self
            .duration
            .unwrap_or(if self.tasks.is_some() { LONGEST } else { usual })
            .min(LONGEST);
        let schedule = Schedule::new(self, until, dice);
        let expected = schedule.expected();
        match self.tasks {
            None if expected > MOST_TASKS as f64 => {
                return Err(format!("that is over the limit of {} tasks", number(MOST_TASKS)));
            }
            Some(tasks)
                if self.duration.is_none() && expected < tasks as f64 && self.ramps.is_empty() =>
            {
                return Err("at that rate, the tasks would take over a year to arrive".into());
            }
            _ => {}
        }
        let tasks = schedule.clone().take(self.tasks.unwrap_or(MOST_TASKS) as usize).count() as u64;
        if tasks == 0 {
            return Err(
                "no task would arrive, since the load ends before its rate has risen".into()
            );
        }
        let peak = self.ramps.iter().fold(self.rate.unwrap_or(0.0), |peak, ramp| peak.max(ramp.to));
        let how = if self.ramps.is_empty() { "at" } else { "ramping up to" };
        let words = format!("{} {how} {}", counted(tasks, "task"), rate(peak));
        Ok(Plan { tasks, pace: Pace::Open(schedule), words })
    }
}

pub(crate) struct Plan {
    /// How many arrive, or the most that may.
    pub(crate) tasks: u64,
    pub(crate) pace: Pace,
    pub(crate) words: String,
}

pub(crate) enum Pace {
    AtOnce,
    Closed { users: u64, until: Option<Duration> },
    Open(Schedule),
}

/// A stretch of time in which the rate is a straight line.
#[derive(Clone, Copy)]
struct Leg {
    start: f64,
    length: f64,
    rate: f64,
    slope: f64,
}

impl Leg {
    fn tasks(&self) -> f64 {
        (self.rate + self.slope * self.length / 2.0) * self.length
    }
}

/// The times of arrivals at a rate, worked out one by one.
#[derive(Clone)]
pub(crate) struct Schedule {
    /// The last leg first.
    legs: Vec<Leg>,
    /// The next arrival, as the number of tasks that are expected in its leg before it.
    due: f64,
    dice: Option<Rng>,
}

impl Schedule {
    fn new(shape: &Shape, until: Duration, dice: Rng) -> Self {
        let (mut legs, mut start, mut rate) = (Vec::new(), 0.0, shape.rate.unwrap_or(0.0));
        let hold = Ramp { to: shape.ramps.last().map_or(rate, |last| last.to), over: until };
        for ramp in shape.ramps.iter().chain([&hold]) {
            let over = ramp.over.as_secs_f64();
            let length = over.min(until.as_secs_f64() - start);
            if length > 0.0 {
                legs.push(Leg { start, length, rate, slope: (ramp.to - rate) / over });
            }
            (start, rate) = (start + over, ramp.to);
        }
        legs.reverse();
        Self { legs, due: 0.0, dice: (shape.arrivals == Some(Arrivals::Random)).then_some(dice) }
    }

    fn expected(&self) -> f64 {
        self.legs.iter().map(Leg::tasks).sum()
    }
}

impl Iterator for Schedule {
    type Item = Duration;

    fn next(&mut self) -> Option<Duration> {
        // The slack keeps rounding from fitting one more task in at the very end.
        while let Some(over) = self.legs.pop_if(|leg| self.due >= leg.tasks() - 1e-6) {
            self.due = (self.due - over.tasks()).max(0.0);
        }
        let Leg { start, rate, slope, .. } = *self.legs.last()?;
        let reached = (rate * rate + 2.0 * slope * self.due).max(0.0).sqrt();
        let after = if self.due > 0.0 { 2.0 * self.due / (rate + reached) } else { 0.0 };
        self.due += self.dice.as_mut().map_or(1.0, |dice| -(1.0 - dice.f64()).ln());
        // Timers are no finer than this.
        Some(Duration::from_millis(((start + after) * 1e3).round() as u64))
    }
}
