//! The commands that take a run further.

use std::path::Path;

use remuda::{Progress, Report, Status};

use crate::state;

/// A raise that leaves room for a few requests, however small the limit was.
const LEAST_MORE_TOKENS: u64 = 20_000;

/// What to type next for a run that has not completed.
pub(crate) fn advice(report: &Report, progress: &Progress, state: Option<&Path>) -> Vec<String> {
    let run = &report.run;
    let resume = |flags: &str| state::command(state, &format!("resume {run}{flags}"));
    let mut lines = Vec::new();
    if let Some(first) = report.approvals.first() {
        let id = if report.approvals.len() == 1 { &first.id } else { "ID" };
        let [list, approve, deny] =
            [format!("approvals {run}"), format!("approve {id}"), format!("deny {id}")]
                .map(|words| state::command(state, &words));
        lines.push(format!("To review: {list}"));
        lines.push(format!("To approve: {approve}"));
        lines.push(format!("To deny: {deny}"));
    }
    let key = report.reason.as_deref().unwrap_or_default();
    lines.extend(match report.status {
        Status::Completed => None,
        Status::Failed => Some(format!("To try again: {}", resume(" --failed"))),
        Status::Waiting | Status::Cancelled => Some(format!("To go on: {}", resume(""))),
        Status::Stopped => Some(match raise(key, progress) {
            Some(flag) => format!("To raise the budget and go on: {}", resume(&flag)),
            None => format!("To go on, with `{key}` raised in FILE: {}", resume(" --team FILE")),
        }),
    });
    lines
}

/// The flag that doubles the budget's `key`. It covers the whole run, with what is spent already.
fn raise(key: &str, Progress { usage, limits, time, clock, .. }: &Progress) -> Option<String> {
    let twice =
        |limit: Option<u64>, spent: u64| limit.unwrap_or(0).max(spent).max(1).saturating_mul(2);
    Some(match key.strip_prefix("budget.")? {
        "tokens" => {
            let least = usage.tokens().saturating_add(LEAST_MORE_TOKENS);
            format!(" --tokens {}", twice(limits.tokens, usage.tokens()).max(least))
        }
        "model_calls" => format!(" --model-calls {}", twice(limits.model_calls, usage.model_calls)),
        "tool_calls" => format!(" --tool-calls {}", twice(limits.tool_calls, usage.tool_calls)),
        "time" => format!(" --time {}s", twice(time.map(|time| time.as_secs()), clock.as_secs())),
        "usd" => {
            let dollars = limits.usd.unwrap_or_default().max(usage.usd).dollars();
            format!(" --usd {:.2}", dollars * 2.0 + 0.01)
        }
        _ => return None,
    })
}
