//! What a person is told when a run has ended.

use std::{cmp::Reverse, path::Path};

use console::Color;
use remuda::{AgentReport, Alert, Report, Status, Usage};
use remuda_team::{Team, printable};

use crate::text::{self, brief, counted, number, paint};

const MOST_AGENTS: usize = 12;
const MOST_LISTED: usize = 5;
const WIDTH: usize = 400;
const HEADINGS: [&str; 10] = [
    "agent",
    "tasks",
    "tokens",
    "with subtree",
    "model calls",
    "tool calls",
    "cost",
    "refused",
    "failed",
    "stopped",
];

type Row = [String; HEADINGS.len()];

/// The spend of each agent, the notes on it, and the ending.
pub(crate) fn whole(report: &Report, team: Option<&Team>, kept_in: Option<&Path>) -> String {
    let mut lines = text::table(HEADINGS, &rows(report, team), 1);
    lines[0] = paint(&lines[0]).dim().to_string();
    lines.push(String::new());
    let errors = report.agents.iter().filter_map(|(name, agent)| {
        // The ending says this one.
        let ending = report.detail.as_ref().or(report.reason.as_ref());
        let error = agent.last_error.as_ref().filter(|&error| Some(error) != ending)?;
        Some(format!("Last error of {}: {}", text::name(name), brief(error, WIDTH)))
    });
    lines.extend(errors.take(MOST_LISTED));
    lines.extend(report.alerts.iter().take(MOST_LISTED).map(alert));
    if report.usage.estimated {
        lines
            .push("Usage is estimated: calls with no count are charged what they reserved.".into());
    }
    if report.overruns > 0 {
        let calls = counted(report.overruns, "call");
        lines.push(format!(
            "A provider billed {calls} above the reservation; these totals have its count."
        ));
    }
    lines.extend(kept_in.map(|path| {
        let results = counted(report.results.len() as u64, "result");
        format!("Wrote {results} to {}.", printable(&path.to_string_lossy()))
    }));
    lines.push(ending(report));
    lines.join("\n")
}

pub(crate) fn alert(Alert { rule, message }: &Alert) -> String {
    format!("{} {} ({})", paint("Alert:").yellow(), brief(message, WIDTH), printable(rule))
}

/// The status with its cause, and the calls that are held.
pub(crate) fn ending(report: &Report) -> String {
    let (mark, color) = match report.status {
        Status::Completed => ('✓', Color::Green),
        Status::Failed => ('✗', Color::Red),
        Status::Waiting => ('?', Color::Yellow),
        Status::Stopped | Status::Cancelled => ('■', Color::Yellow),
    };
    let status = paint(format!("{mark} {}", report.status)).fg(color).bold();
    let simulated = if report.simulated { " (simulated)" } else { "" };
    let reason = report.reason.as_ref().map(|reason| format!(": {}", brief(reason, 4 * WIDTH)));
    let time = text::time(report.elapsed);
    let mut lines = vec![format!("{status} after {time}{simulated}{}", reason.unwrap_or_default())];
    lines.extend(report.detail.as_ref().map(|detail| brief(detail, 4 * WIDTH)));
    if report.results.len() > 1 {
        let all = [
            Status::Completed,
            Status::Failed,
            Status::Waiting,
            Status::Stopped,
            Status::Cancelled,
        ];
        let count = |status| report.results.iter().filter(|each| each.status == status).count();
        let tally = text::tally(all.map(|status| (count(status) as u64, status.as_str())));
        lines.push(format!("{}: {tally}", counted(report.results.len() as u64, "input")));
    }
    for held in report.approvals.iter().take(MOST_LISTED) {
        let arguments = brief(&held.arguments.to_string(), WIDTH);
        lines.push(format!(
            "held: {} calls {} {arguments} ({})",
            text::name(&held.agent),
            held.tool,
            held.id
        ));
        lines.push(format!("      {} (rule: {})", brief(&held.why, WIDTH), printable(&held.rule)));
    }
    if let more @ 1.. = report.approvals.len().saturating_sub(MOST_LISTED) {
        lines.push(format!("and {}, which --json lists", counted(more as u64, "more held call")));
    }
    lines.join("\n  ")
}

/// The agents that had work, or in a large team those that spent most, and then the total.
fn rows(report: &Report, team: Option<&Team>) -> Vec<Row> {
    let priced = |name: &str| {
        let Some(team) = team else { return report.usage.usd.nanos > 0 };
        let model = team.agent_named(name).and_then(|agent| team.agent(agent).model);
        model.is_some_and(|model| team.spec().models[model.index()].price.is_some())
    };
    let mut agents: Vec<_> = report.agents.iter().filter(|(_, agent)| agent.tasks > 0).collect();
    if agents.len() > MOST_AGENTS {
        agents.sort_by_key(|(_, agent)| Reverse(agent.subtree.tokens()));
    }
    let sum = |name: String, agents: &[(&remuda::Text, &AgentReport)]| {
        let mut usage = Usage::default();
        agents.iter().for_each(|(_, agent)| usage += agent.usage);
        let total = |count: fn(&AgentReport) -> u64| agents.iter().map(|(_, a)| count(a)).sum();
        let unless_zero = |count| if count > 0 { number(count) } else { String::new() };
        let priced = agents.iter().any(|(name, _)| priced(name));
        [
            name,
            number(total(|agent| agent.tasks)),
            number(usage.tokens()),
            if let [(_, only)] = agents { number(only.subtree.tokens()) } else { String::new() },
            number(usage.model_calls),
            number(usage.tool_calls),
            if priced { usage.usd.to_string() } else { String::new() },
            unless_zero(total(|agent| agent.refused)),
            unless_zero(total(|agent| agent.failed)),
            unless_zero(total(|agent| agent.stopped)),
        ]
    };
    let (named, rest) = agents.split_at(agents.len().min(MOST_AGENTS));
    let mut rows: Vec<_> = named.iter().map(|each| sum(text::name(each.0), &[*each])).collect();
    if !rest.is_empty() {
        rows.push(sum(format!("{} more", number(rest.len() as u64)), rest));
    }
    if agents.len() > 1 {
        rows.push(sum("total".into(), &agents));
    }
    rows
}
