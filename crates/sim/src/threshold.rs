//! Thresholds: small expressions, such as `p95(task) < 30s`, that a test passes or fails.

use std::str::FromStr;

use remuda_policy::nearest;
use remuda_team::{Team, quoted, units};
use remuda_types::{Status, Usd};
use remuda_views::{
    figure,
    load::{Injections, Verdict},
};

use crate::{
    chance::fraction,
    simulation::known,
    tally::{Histogram, SECOND, Tally},
};

const COMPARISONS: [&str; 6] = ["<=", ">=", "==", "!=", "<", ">"];
const STATISTICS: &str = "`p50`, `p95` or any other percentile, `avg`, `med`, `min` and `max`";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Unit {
    Time,
    Money,
    Count,
    Rate,
    /// A number of tasks, or with `%` a share of them.
    Tasks,
    Share,
}

/// One figure of the whole test.
type Total = fn(&Tally, Injections) -> f64;

const TOTALS: [(&str, Unit, Total); 16] = [
    ("completed", Unit::Tasks, |tally, _| tally.endings.completed as f64),
    ("failed", Unit::Tasks, |tally, _| tally.endings.failed as f64),
    ("stopped", Unit::Tasks, |tally, _| tally.endings.stopped as f64),
    ("duration", Unit::Time, |tally, _| tally.end as f64 / SECOND),
    ("throughput", Unit::Rate, |tally, _| tally.per_second()),
    ("usd", Unit::Money, |tally, _| tally.usage.usd.dollars()),
    ("tokens", Unit::Count, |tally, _| tally.usage.tokens() as f64),
    ("input_tokens", Unit::Count, |tally, _| tally.usage.input_tokens as f64),
    ("output_tokens", Unit::Count, |tally, _| tally.usage.output_tokens as f64),
    ("model_calls", Unit::Count, |tally, _| tally.usage.model_calls as f64),
    ("tool_calls", Unit::Count, |tally, _| tally.usage.tool_calls as f64),
    ("denials", Unit::Count, |tally, _| tally.denials.total() as f64),
    ("undelivered", Unit::Count, |tally, _| tally.undelivered.total() as f64),
    ("approvals", Unit::Count, |tally, _| tally.approvals.asked as f64),
    ("breaker_trips", Unit::Count, |tally, _| tally.trips.total() as f64),
    ("injections_allowed", Unit::Count, |_, injections| injections.allowed as f64),
];

/// What has a distribution, with the kind of part that a name after a colon picks out.
const SUBJECTS: [(&str, Unit, Option<&str>); 8] = [
    ("task", Unit::Time, None),
    ("tokens", Unit::Count, None),
    ("usd", Unit::Money, None),
    ("approval", Unit::Time, None),
    ("agent", Unit::Time, Some("agent")),
    ("wait", Unit::Time, Some("agent")),
    ("model", Unit::Time, Some("model")),
    ("tool", Unit::Time, Some("tool")),
];

#[derive(Clone, Debug)]
enum Metric {
    /// A place in `TOTALS`.
    Total(usize),
    /// A percentile, or else the mean, of a place in `SUBJECTS`.
    Statistic { percent: Option<f64>, subject: usize, name: Option<String> },
}

/// A condition on a load test's figures.
#[derive(Clone, Debug)]
pub struct Threshold {
    text: String,
    metric: Metric,
    comparison: &'static str,
    unit: Unit,
    limit: f64,
}

impl FromStr for Threshold {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let split = |&comparison: &&'static str| Some((comparison, text.split_once(comparison)?));
        let (comparison, (left, right)) = COMPARISONS.iter().find_map(split).ok_or_else(|| {
            format!(
                "{} is not a comparison with <, <=, >, >=, == or !=, such as `p95(task) < 30s`",
                quoted(text)
            )
        })?;
        let ((metric, unit), right) = (metric(left.trim())?, right.trim());
        let (unit, limit) = match unit {
            Unit::Time => (unit, units::duration(right)?.as_secs_f64()),
            Unit::Money => (unit, units::usd(right)?.dollars()),
            Unit::Rate => (unit, crate::per_second(right)?),
            Unit::Tasks if right.ends_with('%') => (Unit::Share, fraction(units::share(right)?)),
            Unit::Tasks => {
                let count = units::count(right)
                    .map_err(|why| format!("{why}; write a share of the tasks with `%`"))?;
                (Unit::Count, count as f64)
            }
            Unit::Count | Unit::Share => (unit, units::count(right)? as f64),
        };
        Ok(Self { text: text.trim().into(), metric, comparison, unit, limit })
    }
}

fn metric(text: &str) -> Result<(Metric, Unit), String> {
    let Some((statistic, subject)) = text.strip_suffix(')').and_then(|text| text.split_once('('))
    else {
        let at = position(
            "a figure of the whole test, or a statistic such as `p95(task)`",
            text,
            &TOTALS.map(|total| total.0),
        )?;
        return Ok((Metric::Total(at), TOTALS[at].1));
    };
    let percent = match &*statistic.trim().to_ascii_lowercase() {
        "avg" | "mean" => None,
        "min" => Some(0.0),
        "med" | "median" => Some(50.0),
        "max" => Some(100.0),
        other => match other.strip_prefix('p').map(str::parse) {
            Some(Ok(percent @ 0.0..=100.0)) => Some(percent),
            _ => {
                return Err(format!(
                    "{} is not a statistic; there are {STATISTICS}",
                    quoted(statistic)
                ));
            }
        },
    };
    let (kind, name) =
        subject.split_once(':').map_or((subject, None), |(kind, name)| (kind, Some(name.trim())));
    let subject = position(
        "something that is measured many times",
        kind.trim(),
        &SUBJECTS.map(|subject| subject.0),
    )?;
    if name.is_some() && SUBJECTS[subject].2.is_none() {
        return Err(format!("{} takes no name", quoted(kind)));
    }
    Ok((Metric::Statistic { percent, subject, name: name.map(Into::into) }, SUBJECTS[subject].1))
}

fn position(what: &str, name: &str, names: &[&str]) -> Result<usize, String> {
    let lower = name.to_ascii_lowercase();
    let meant = if lower == "cost" { "usd" } else { &lower };
    names.iter().position(|known| *known == meant).ok_or_else(|| {
        let hint = nearest(name, names.iter().copied()).map_or_else(
            || format!("the choices are {}", names.join(", ")),
            |near| format!("did you mean `{near}`?"),
        );
        format!("{} is not {what}; {hint}", quoted(name))
    })
}

impl Threshold {
    /// Refuses one that could not fail on this team.
    pub(crate) fn check(&self, team: &Team) -> Result<(), String> {
        let spec = team.spec();
        let checked = match &self.metric {
            Metric::Statistic { subject, name: Some(name), .. } => match SUBJECTS[*subject].2 {
                Some("model") => known("model", name, spec.models.keys()),
                Some("tool") => known("tool", name, spec.tools.keys()),
                _ => known("agent", name, spec.agents.keys()),
            },
            _ if self.unit == Unit::Money
                && let Some(name) = team.worst_spend().unpriced.first() =>
            {
                Err(format!("{} has no price", quoted(name)))
            }
            _ => Ok(()),
        };
        checked.map_err(|why| format!("the threshold {}: {why}", quoted(&self.text)))
    }

    /// Judges a test of so many `tasks`. With nothing measured, it fails.
    pub(crate) fn judge(&self, tally: &Tally, tasks: u64, injections: Injections) -> Verdict {
        let (value, judges) = match &self.metric {
            Metric::Total(at) => {
                let (name, _, total) = TOTALS[*at];
                let whole = if self.unit == Unit::Share { tasks.max(1) as f64 } else { 1.0 };
                let judges: &[_] = match name {
                    "completed" => &[Status::Failed, Status::Stopped],
                    "failed" => &[Status::Failed],
                    "stopped" => &[Status::Stopped],
                    _ => &[],
                };
                (Some(total(tally, injections) / whole), judges)
            }
            Metric::Statistic { percent, subject, name } => {
                let all = tally.distribution(SUBJECTS[*subject].0, name.as_deref());
                let scale = match self.unit {
                    Unit::Time => SECOND,
                    Unit::Money => 1e9,
                    _ => 1.0,
                };
                (
                    percent
                        .map_or(all.mean(), |percent| all.percentile(percent))
                        .map(|value| value / scale),
                    &[][..],
                )
            }
        };
        let holds = |value: f64| match self.comparison {
            "<" => value < self.limit,
            "<=" => value <= self.limit,
            ">" => value > self.limit,
            ">=" => value >= self.limit,
            "==" => value == self.limit,
            _ => value != self.limit,
        };
        let shown = |value: f64| match self.unit {
            Unit::Time => figure::seconds(value),
            Unit::Money => Usd::new(value).to_string(),
            Unit::Rate => figure::rate(value),
            Unit::Share => figure::percent(value),
            Unit::Count | Unit::Tasks => figure::number(value.round() as u64),
        };
        Verdict {
            expression: self.text.clone(),
            passed: value.is_some_and(holds),
            value,
            shown: value.map_or("nothing was measured".into(), shown),
            judges: judges.to_vec(),
        }
    }
}

impl Tally {
    /// All that was measured of one of the `SUBJECTS`, or of the part with this `name`.
    fn distribution(&self, subject: &str, name: Option<&str>) -> Histogram {
        let (spec, mut all) = (self.team.spec(), Histogram::default());
        let mut add = |own: &String, histogram| {
            if name.is_none_or(|name| name == own) {
                all.merge(histogram);
            }
        };
        match subject {
            "agent" => self
                .agents
                .iter()
                .for_each(|(&id, agent)| add(&spec.agents.keys()[id as usize], &agent.time)),
            "wait" => self
                .edges
                .iter()
                .for_each(|(&id, edge)| add(&spec.edges[id as usize].to, &edge.wait)),
            "model" => self
                .models
                .iter()
                .for_each(|(&id, model)| add(&spec.models.keys()[id as usize], &model.time)),
            "tool" => self
                .tools
                .iter()
                .for_each(|(&id, tool)| add(&spec.tools.keys()[id as usize], &tool.time)),
            "approval" => all.merge(&self.approval_time),
            "tokens" => all.merge(&self.each[1]),
            "usd" => all.merge(&self.each[2]),
            _ => all.merge(&self.each[0]),
        }
        all
    }
}
