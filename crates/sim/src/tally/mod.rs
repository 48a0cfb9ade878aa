//! The fold of a load test's events. Besides what is under way, it holds a bounded amount for each
//! part of the team. Times are microseconds since the test began.

mod histogram;
mod path;
mod report;
mod series;
mod task;

use std::{collections::BTreeMap, sync::Arc};

use foldhash::HashMap;
use remuda_policy::Outlook;
use remuda_team::Team;
use remuda_types::{
    BreakerState, Event, EventKind, Outcome, Status, TaskId, Text, Trust, Usage, Verdict,
};
use remuda_views::load::{Alerted, Approvals, Endings, Faults};

pub(crate) use self::{histogram::Histogram, report::Setting};
use self::{
    path::{Cause, Path, Totals},
    series::{Flow, Level, Series},
    task::Task,
};

pub(crate) const SECOND: f64 = 1e6;
/// Reasons are partly free text, so only so many are told apart.
const MOST_REASONS: usize = 32;

/// How often each reason or rule has come up.
#[derive(Default)]
pub(crate) struct Counts(BTreeMap<Text, u64>);

impl Counts {
    fn add(&mut self, key: &Text, most: usize) {
        let has_room = self.0.len() < most || self.0.contains_key(key);
        *self.0.entry(if has_room { key.clone() } else { "others".into() }).or_default() += 1;
    }

    pub(crate) fn total(&self) -> u64 {
        self.0.values().sum()
    }
}

/// Something that goes up and down.
#[derive(Clone, Copy, Default)]
struct Gauge {
    now: u64,
    peak: u64,
}

impl Gauge {
    fn change(&mut self, by: i64) {
        self.now = self.now.saturating_add_signed(by);
        self.peak = self.peak.max(self.now);
    }
}

#[derive(Default)]
struct Input {
    arrived: u64,
    started: bool,
    is_untrusted: bool,
    usage: Usage,
    path: Path,
}

#[derive(Default)]
pub(crate) struct Agent {
    endings: Endings,
    restarts: u64,
    usage: Usage,
    pub(crate) time: Histogram,
    queue: Gauge,
    /// What its replicas were held for.
    seated: Path,
}

#[derive(Default)]
pub(crate) struct Edge {
    sent: u64,
    undelivered: u64,
    pub(crate) wait: Histogram,
    held: u64,
}

#[derive(Default)]
pub(crate) struct Model {
    usage: Usage,
    faults: Faults,
    fallbacks: u64,
    pub(crate) time: Histogram,
    wait: Histogram,
    in_flight: Gauge,
    busy: u64,
}

#[derive(Default)]
pub(crate) struct Tool {
    calls: u64,
    errors: u64,
    denied: u64,
    held: u64,
    pub(crate) time: Histogram,
}

pub(crate) struct Tally {
    pub(crate) team: Arc<Team>,
    inputs: HashMap<u64, Input>,
    tasks: HashMap<TaskId, Task>,
    under_way: Gauge,
    /// The last moment at which `limits.live_inputs` were under way.
    last_full: u64,
    /// The outcome that gives the test its status.
    gravest: Option<Outcome>,
    series: Series,
    paths: Totals,
    reasons: Counts,
    alerts: BTreeMap<Text, Alerted>,
    overruns: u64,

    pub(crate) end: u64,
    pub(crate) usage: Usage,
    pub(crate) endings: Endings,
    /// Of each input that made a call: its time from arrival, its tokens and its nanodollars.
    pub(crate) each: [Histogram; 3],
    /// Only those that have had something to do, by id.
    pub(crate) agents: BTreeMap<u32, Agent>,
    pub(crate) edges: BTreeMap<u32, Edge>,
    pub(crate) models: BTreeMap<u32, Model>,
    pub(crate) tools: BTreeMap<u32, Tool>,
    pub(crate) approvals: Approvals,
    /// Holds of untrusted calls in inputs that came untrusted, by tools that do not always ask.
    pub(crate) held_in_distrust: u64,
    pub(crate) approval_time: Histogram,
    pub(crate) denials: Counts,
    pub(crate) undelivered: Counts,
    pub(crate) trips: Counts,
}

impl Tally {
    pub(crate) fn new(team: Arc<Team>) -> Self {
        let (inputs, tasks, under_way, series, paths, reasons, alerts) = Default::default();
        let (usage, endings, each, agents, edges, models, tools) = Default::default();
        let (approvals, approval_time, denials, undelivered, trips) = Default::default();
        Self {
            team,
            inputs,
            tasks,
            under_way,
            last_full: 0,
            gravest: None,
            series,
            paths,
            reasons,
            alerts,
            overruns: 0,
            end: 0,
            usage,
            endings,
            each,
            agents,
            edges,
            models,
            tools,
            approvals,
            held_in_distrust: 0,
            approval_time,
            denials,
            undelivered,
            trips,
        }
    }

    /// Notes when an input arrived, which may be long before the engine asks for it.
    pub(crate) fn arrive(&mut self, input: u64, at: u64) {
        self.inputs.insert(input, Input { arrived: at, ..Input::default() });
        self.series.add(at, Flow::Arrived, 1);
        self.series.change(at, Level::UnderWay, 1);
        self.series.change(at, Level::Queued, 1);
    }

    /// Takes in an event of a run whose inputs are numbered from `first_input`.
    pub(crate) fn apply(&mut self, now: u64, first_input: u64, event: &Event) {
        self.end = now;
        match &event.kind {
            EventKind::InputStarted { input, .. } => {
                self.start(now, first_input + u64::from(input.0))
            }
            EventKind::InputFinished { input, outcome, .. } => {
                self.finish(now, first_input + u64::from(input.0), outcome)
            }
            EventKind::RunFinished { status, reason, detail } => {
                self.ends_as(Outcome {
                    reason: reason.clone(),
                    detail: detail.clone(),
                    ..Outcome::bare(*status)
                });
            }
            EventKind::Alerted(alert) => {
                let first = || Alerted {
                    rule: alert.rule.to_string(),
                    count: 0,
                    first: alert.message.to_string(),
                };
                self.alerts.entry(alert.rule.clone()).or_insert_with(first).count += 1;
            }
            EventKind::BreakerChanged { key, state: BreakerState::Open, .. } => {
                self.trips.add(key, usize::MAX)
            }
            kind => event.origin.into_iter().for_each(|origin| {
                let input = first_input + u64::from(origin.input.0);
                self.note_distrust(input, kind);
                self.apply_in_task(now, input, origin, kind);
            }),
        }
    }

    fn note_distrust(&mut self, input: u64, kind: &EventKind) {
        match kind {
            EventKind::TaskSent { parent: None, label, .. } => {
                let is_untrusted = label.trust == Trust::Untrusted;
                self.inputs.entry(input).and_modify(|input| input.is_untrusted = is_untrusted);
            }
            EventKind::CallDecided { tool, verdict: Verdict::Ask, label, .. } => {
                self.held_in_distrust += u64::from(
                    label.trust == Trust::Untrusted
                        && self.inputs.get(&input).is_some_and(|input| input.is_untrusted)
                        && self.team.policy().contract(*tool).outlook() != Outlook::Held,
                );
            }
            _ => {}
        }
    }

    pub(crate) fn ends_as(&mut self, outcome: Outcome) {
        if self.gravest.as_ref().is_none_or(|known| known.status <= outcome.status) {
            self.gravest = Some(outcome);
        }
    }

    fn start(&mut self, now: u64, input: u64) {
        let Some(input) = self.inputs.get_mut(&input) else { return };
        // Once there is room for one more, only the pace of the budget holds an input back.
        let had_room = self.last_full.clamp(input.arrived.min(now), now);
        input.path.add(Cause::Admission, had_room.saturating_sub(input.arrived));
        let paced = self.team.spec().budget.run_limits() != Default::default();
        input.path.add(if paced { Cause::Budget } else { Cause::Other }, now - had_room);
        input.started = true;
        self.under_way.change(1);
        self.series.change(now, Level::Queued, -1);
    }

    fn finish(&mut self, now: u64, input: u64, outcome: &Outcome) {
        let Some(input) = self.inputs.remove(&input) else { return };
        if self.under_way.now >= self.team.spec().limits.live_inputs.into() {
            self.last_full = now;
        }
        if input.started {
            self.under_way.change(-1);
        } else {
            self.series.change(now, Level::Queued, -1);
        }
        self.series.change(now, Level::UnderWay, -1);
        self.endings.count(outcome.status);
        let completed = outcome.status == Status::Completed;
        self.series.add(now, if completed { Flow::Completed } else { Flow::NotCompleted }, 1);
        if !completed {
            let reason = outcome.reason.clone().unwrap_or_else(|| outcome.status.as_str().into());
            self.reasons.add(&reason, MOST_REASONS);
        }
        // One that an empty pool turns away at once would make the team look fast and cheap.
        if completed || input.usage.model_calls + input.usage.tool_calls > 0 {
            let time = now.saturating_sub(input.arrived);
            let values = [time, input.usage.tokens(), input.usage.usd.nanos];
            self.each.iter_mut().zip(values).for_each(|(histogram, value)| histogram.add(value));
            self.series.took(now, time);
            self.paths.add(&input.path);
        }
    }
}
