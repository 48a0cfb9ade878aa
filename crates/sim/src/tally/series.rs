//! Figures over time, in a bounded number of steps that widen as the test goes on.

use remuda_views::load::Moment;

use super::{SECOND, histogram::Histogram};

const MOST_STEPS: u64 = 128;
/// A 32nd of a second, so that wider steps are whole seconds.
const FIRST_WIDTH: u64 = 31_250;

/// What is added up.
#[derive(Clone, Copy)]
pub(super) enum Flow {
    Arrived,
    Completed,
    NotCompleted,
    Requests,
    Faults,
    Tokens,
    Nanodollars,
}

/// What goes up and down.
#[derive(Clone, Copy)]
pub(super) enum Level {
    UnderWay,
    Queued,
    InFlight,
}

#[derive(Clone, Default)]
struct Step {
    flows: [u64; 7],
    /// The sum of each level's changes, and of each change times its moment. Both merge by addition,
    /// and together they give the level's mean.
    levels: [(i64, i128); 3],
    latency: Histogram,
}

pub(super) struct Series {
    /// In microseconds.
    width: u64,
    steps: Vec<Step>,
}

impl Default for Series {
    fn default() -> Self {
        Self { width: FIRST_WIDTH, steps: Vec::new() }
    }
}

impl Series {
    pub(super) fn add(&mut self, at: u64, flow: Flow, amount: u64) {
        let sum = &mut self.step(at).flows[flow as usize];
        *sum = sum.saturating_add(amount);
    }

    pub(super) fn change(&mut self, at: u64, level: Level, by: i64) {
        let (sum, moment) = &mut self.step(at).levels[level as usize];
        (*sum, *moment) = (*sum + by, *moment + i128::from(by) * i128::from(at));
    }

    pub(super) fn took(&mut self, at: u64, micros: u64) {
        self.step(at).latency.add(micros);
    }

    /// A moment on a border belongs to the step before, so that the last step is never empty of time.
    fn step(&mut self, at: u64) -> &mut Step {
        let at = at.saturating_sub(1);
        while at / self.width >= MOST_STEPS {
            self.widen();
        }
        let index = (at / self.width) as usize;
        if self.steps.len() <= index {
            self.steps.resize_with(index + 1, Step::default);
        }
        &mut self.steps[index]
    }

    fn widen(&mut self) {
        let merge = |pair: &[Step]| {
            pair.iter().fold(Step::default(), |mut both, step| {
                both.flows
                    .iter_mut()
                    .zip(step.flows)
                    .for_each(|(sum, more)| *sum = sum.saturating_add(more));
                both.levels
                    .iter_mut()
                    .zip(step.levels)
                    .for_each(|(sum, more)| *sum = (sum.0 + more.0, sum.1 + more.1));
                both.latency.merge(&step.latency);
                both
            })
        };
        self.steps = self.steps.chunks(2).map(merge).collect();
        self.width *= 2;
    }

    /// Every step up to `end`, which is wide enough for its rates to mean something.
    pub(super) fn moments(mut self, end: u64) -> Vec<Moment> {
        self.step(end);
        let events: u64 = self.steps.iter().map(|step| step.flows[Flow::Requests as usize]).sum();
        while self.steps.len() as u64 > (events / 4).max(24) {
            self.widen();
        }
        let (width, mut before) = (self.width, [0; 3]);
        let moment = |(index, step): (u64, &Step)| {
            let until = (index + 1) * width;
            let [under_way, queued, in_flight] = std::array::from_fn(|level| {
                let (sum, moment) = step.levels[level];
                let mean = before[level] as f64
                    + (i128::from(sum) * i128::from(until) - moment) as f64 / width as f64;
                before[level] += sum;
                (mean * 100.0).round() / 100.0
            });
            let [arrived, completed, not_completed, model_calls, faults, tokens, nanos] =
                step.flows;
            let latency =
                |percent| step.latency.percentile(percent).map(|micros| micros.round() / SECOND);
            Moment {
                until: until as f64 / SECOND,
                arrived,
                completed,
                not_completed,
                model_calls,
                faults,
                tokens,
                usd: remuda_types::Usd { nanos },
                under_way,
                queued,
                in_flight,
                p50: latency(50.0),
                p95: latency(95.0),
            }
        };
        (0..).zip(&self.steps).map(moment).collect()
    }
}
