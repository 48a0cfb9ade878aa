//! The alert rules: one more fold of a run's events.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use remuda_budget::{Amount, Resource};
use remuda_journal::Summary;
use remuda_team::Team;
use remuda_types::{AgentId, Alert, CallStatus, Event, EventKind, GuardAction, Rate, Text};

/// A batch's course is judged once this fraction of its inputs has ended.
const SAMPLE_DIVISOR: u64 = 20;

/// Counts within periods, each of which begins with its first event.
#[derive(Default)]
struct Burst {
    since: Duration,
    count: u64,
}

impl Burst {
    /// Counts one more, and says whether it is the first of its period to be over `rate`.
    fn passes(&mut self, now: Duration, rate: Rate) -> bool {
        if self.count == 0 || now.saturating_sub(self.since) >= rate.period {
            *self = Self { since: now, count: 0 };
        }
        self.count += 1;
        self.count == u64::from(rate.count.get()) + 1
    }
}

#[derive(Default)]
pub(crate) struct Alerts {
    calls: BTreeMap<AgentId, Burst>,
    denials: Burst,
    burned: bool,
    /// The guards that have raised one. A batch would otherwise raise one for each input.
    guards: BTreeSet<Text>,
}

impl Alerts {
    /// The alert that `event` raises, given a `summary` that has taken it in.
    pub(crate) fn apply(&mut self, team: &Team, event: &Event, summary: &Summary) -> Option<Alert> {
        if let Some((_, done)) = event.kind.guarding() {
            let is_new =
                done.action != GuardAction::Passed && self.guards.insert(done.rule.clone());
            let message = || format!("{} ({})", done.what, done.action).into();
            return is_new.then(|| Alert { rule: done.rule.clone(), message: message() });
        }
        let rules = &team.spec().alerts;
        let (rule, message) = match &event.kind {
            EventKind::ModelRequested { .. } | EventKind::ToolStarted { .. } => {
                let agent = event.origin?.agent;
                let node = team.graph().node(agent);
                let rate = rules.calls(node.replicas);
                let passes = self.calls.entry(agent).or_default().passes(event.at, rate);
                (
                    "alerts.calls",
                    passes.then(|| format!("`{}` is making more calls than {rate}", node.name))?,
                )
            }
            EventKind::CallFinished { result, .. } if result.status == CallStatus::Refused => {
                let (rate, agent) = (rules.denials, &team.graph().node(event.origin?.agent).name);
                let passes = self.denials.passes(event.at, rate);
                (
                    "alerts.denials",
                    passes.then(|| {
                        format!("more calls than {rate} are refused, the latest by `{agent}`")
                    })?,
                )
            }
            EventKind::ModelReplied { .. } | EventKind::InputFinished { .. } if !self.burned => {
                let message = burn(summary, event.at, rules.burn)?;
                self.burned = true;
                ("alerts.burn", message)
            }
            _ => return None,
        };
        Some(Alert { rule: rule.into(), message: message.into() })
    }
}

/// Says how the run's pool is going to run out early, if it is.
fn burn(summary: &Summary, now: Duration, horizon: Duration) -> Option<String> {
    let run = summary.totals();
    let (limit, spent) = (Amount::from(run.limits), Amount::from(run.usage));
    if run.finished == run.inputs {
        return None;
    }
    if run.finished > run.inputs / SAMPLE_DIVISOR {
        let each = Amount::from(summary.finished_usage()).map(|cost| cost / run.finished);
        let resource = (each * run.inputs).exceeds(limit)?;
        let (key, covered) = (resource.key(), limit[resource] / each[resource].max(1));
        return Some(format!(
            "at this cost, budget.{key} covers about {covered} of the {} inputs",
            run.inputs
        ));
    }
    Resource::ALL.into_iter().find_map(|resource| {
        let (spent, left) = (spent[resource], (limit - spent)[resource]);
        let lasts = (spent >= left.max(1)).then(|| now.mul_f64(left as f64 / spent as f64))?;
        let early = lasts <= horizon && run.time.is_none_or(|time| now + lasts < time);
        let (key, seconds) = (resource.key(), lasts.as_secs() + 1);
        early.then(|| {
            format!(
                "half of budget.{key} is spent, and at this pace the rest lasts under {seconds}s"
            )
        })
    })
}
