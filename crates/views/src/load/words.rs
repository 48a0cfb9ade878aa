//! The sentences and headline figures of a report. They may hold names from the team, unescaped.

use remuda_types::{Status, Usd};

use super::Report;
use crate::figure::{counted, number, percent, rate, seconds, short, tally};

/// So much of a reason is shown.
const REASON_CHARS: usize = 300;

impl Report {
    /// What was simulated and what was not.
    pub fn provenance(&self) -> String {
        let named = |kind: &str, names: &[String]| {
            names.iter().map(|name| format!("the {kind} `{name}`")).collect::<Vec<_>>()
        };
        let real = [named("model", &self.real_models), named("tool", &self.real_tools)].concat();
        if real.is_empty() {
            "Simulated: no real model was called and no real tool ran.".into()
        } else {
            format!("Simulated, except for {}.", real.join(" and "))
        }
    }

    /// The load, the clock and the seed.
    pub fn setting(&self) -> String {
        format!(
            "{} · {} time · seed {}",
            self.load,
            if self.real_time { "real" } else { "virtual" },
            self.seed
        )
    }

    /// Why it did not complete, if it did not.
    pub fn ending(&self) -> Option<String> {
        let why = self.detail.as_deref().or(self.reason.as_deref()).unwrap_or("it was ended early");
        let why: String = why.chars().take(REASON_CHARS).collect();
        (self.status != Status::Completed).then_some(why)
    }

    /// What the team's budget meant in this test, and how much of it went.
    pub fn budget_use(&self) -> String {
        let each = self.budget.iter().map(|allowance| {
            let shown = |amount: f64| match allowance.key.as_str() {
                "budget.usd" => Usd::new(amount).to_string(),
                "budget.time" => seconds(amount),
                _ => number(amount as u64),
            };
            format!(
                "{} of {} ({})",
                percent(allowance.used / allowance.limit.max(1e-9)),
                shown(allowance.limit),
                allowance.key
            )
        });
        match each.collect::<Vec<_>>().join(", ") {
            _ if self.separate_runs => {
                "Each task was a run of its own, with the team's whole budget.".into()
            }
            used if used.is_empty() => {
                "The team sets no budget, so each task had the default one.".into()
            }
            used => format!("All tasks shared one budget, as a batch does, and used {used}."),
        }
    }

    /// The main figures, each with its name and a note.
    pub fn headlines(&self) -> Vec<(&'static str, String, String)> {
        let (tasks, ended, usage) = (&self.tasks, self.tasks.ended, self.usage);
        let others = tally([
            (ended.failed, "failed"),
            (ended.stopped, "stopped"),
            (ended.waiting, "waiting"),
            (ended.cancelled, "cancelled"),
            (tasks.not_started, "not started"),
        ]);
        let all = format!(
            "of {}{}{others}",
            counted(tasks.total, "task"),
            if others.is_empty() { "" } else { "; " }
        );
        let about = if usage.estimated { "≤ " } else { "" };
        let cost = if self.is_priced() {
            (format!("{about}{}", usage.usd), format!("{} a task", Usd::new(tasks.usd.mean)))
        } else {
            ("unknown".into(), "no model has a price".into())
        };
        let calls = format!(
            "{}, {}",
            counted(usage.model_calls, "model call"),
            counted(usage.tool_calls, "tool call")
        );
        let tokens = match usage.tokens() {
            many @ 100_000.. => short(many as f64),
            few => number(few),
        };
        vec![
            ("Completed", number(ended.completed), all),
            ("Duration", seconds(self.seconds), format!("up to {} under way", number(tasks.peak))),
            ("Throughput", rate(tasks.per_second), "completed tasks".into()),
            (
                "Task time, p95",
                seconds(tasks.seconds.p95),
                format!(
                    "median {}, longest {}",
                    seconds(tasks.seconds.p50),
                    seconds(tasks.seconds.max)
                ),
            ),
            ("Tokens", format!("{about}{tokens}"), calls),
            ("Cost", cost.0, cost.1),
        ]
    }

    pub(super) fn is_priced(&self) -> bool {
        self.models.values().any(|model| model.priced)
    }
}
