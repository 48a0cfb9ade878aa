//! The tables of a report.

use std::cmp::Reverse;

use remuda_types::Usd;

use super::{Count, Report, Stats};
use crate::figure::{number, percent, seconds};

/// A table of text, which may hold names from the team, unescaped.
#[derive(Clone, Debug)]
pub struct Table {
    /// What it is about.
    pub title: String,
    /// A heading for each column.
    pub heads: Vec<&'static str>,
    /// How many columns hold words. The rest hold numbers.
    pub words: usize,
    /// The rows.
    pub rows: Vec<Vec<String>>,
}

impl Table {
    /// A table of up to `most` rows, those with the largest weights, without its empty columns.
    fn of<const N: usize>(
        title: &str,
        heads: [&'static str; N],
        words: usize,
        most: usize,
        rows: impl IntoIterator<Item = (u64, [String; N])>,
    ) -> Self {
        let (mut rows, mut title): (Vec<_>, _) = (rows.into_iter().collect(), title.to_owned());
        if rows.len() > most {
            title = format!("{title} (the top {most} of {})", number(rows.len() as u64));
            rows.sort_by_key(|(weight, _)| Reverse(*weight));
            rows.truncate(most);
        }
        let kept: Vec<_> =
            (0..N).filter(|&column| rows.iter().any(|(_, row)| !row[column].is_empty())).collect();
        Self {
            title,
            heads: kept.iter().map(|&column| heads[column]).collect(),
            words: kept.iter().filter(|&&column| column < words).count(),
            rows: rows
                .iter()
                .map(|(_, row)| kept.iter().map(|&column| row[column].clone()).collect())
                .collect(),
        }
    }
}

/// A count, or nothing for none.
fn some(count: u64) -> String {
    if count > 0 { number(count) } else { String::new() }
}

fn time(stats: Stats, value: f64) -> String {
    if stats.count > 0 { seconds(value) } else { String::new() }
}

fn name(name: &str, real: bool) -> String {
    format!("{name}{}", if real { " (real)" } else { "" })
}

impl Report {
    /// The tables that have something to say, each of up to `most` rows.
    pub fn tables(&self, most: usize) -> Vec<Table> {
        let tables = [
            self.each_task(),
            self.agent_table(most),
            self.edge_table(most),
            self.model_table(most),
            self.tool_table(most),
            self.limit_table(most),
        ];
        tables.into_iter().filter(|table| !table.rows.is_empty()).collect()
    }

    fn money(&self, usd: Usd) -> String {
        if self.is_priced() { usd.to_string() } else { String::new() }
    }

    fn each_task(&self) -> Table {
        type Shown = fn(f64) -> String;
        let (tasks, priced) = (&self.tasks, self.is_priced());
        let measures: [(&str, Stats, Shown); 4] = [
            ("time of a task", tasks.seconds, seconds),
            ("tokens of a task", tasks.tokens, |tokens| number(tokens.round() as u64)),
            ("cost of a task", if priced { tasks.usd } else { Stats::default() }, |usd| {
                Usd::new(usd).to_string()
            }),
            ("wait for a person", self.approvals.seconds, seconds),
        ];
        let rows = measures.into_iter().filter(|(_, stats, _)| stats.count > 0).map(
            |(name, stats, shown)| {
                let [mean, min, p50, p90, p95, p99, max] =
                    [stats.mean, stats.min, stats.p50, stats.p90, stats.p95, stats.p99, stats.max]
                        .map(shown);
                (0, [name.into(), mean, min, p50, p90, p95, p99, max])
            },
        );
        Table::of(
            "Distributions",
            ["measure", "mean", "min", "p50", "p90", "p95", "p99", "max"],
            1,
            usize::MAX,
            rows,
        )
    }

    fn agent_table(&self, most: usize) -> Table {
        let rows = self.agents.iter().filter(|(_, agent)| agent.tasks > 0).map(|(name, agent)| {
            let row = [
                name.clone(),
                number(agent.tasks),
                some(agent.ended.failed),
                some(agent.ended.stopped + agent.ended.cancelled),
                some(agent.restarts),
                time(agent.seconds, agent.seconds.p50),
                time(agent.seconds, agent.seconds.p95),
                format!("{} of {}", percent(agent.busy), number(agent.replicas.into())),
                number(agent.usage.model_calls),
                number(agent.usage.tokens()),
                self.money(agent.usage.usd),
            ];
            (agent.usage.tokens(), row)
        });
        let heads = [
            "agent",
            "tasks",
            "failed",
            "stopped",
            "restarts",
            "p50",
            "p95",
            "replicas busy",
            "model calls",
            "tokens",
            "cost",
        ];
        Table::of("Agents", heads, 1, most, rows)
    }

    fn edge_table(&self, most: usize) -> Table {
        let rows = self.edges.iter().filter(|edge| edge.sent + edge.undelivered > 0).map(|edge| {
            let [p50, p95, max] =
                [edge.wait.p50, edge.wait.p95, edge.wait.max].map(|wait| time(edge.wait, wait));
            let held =
                if edge.held_by_rate > 0.0 { seconds(edge.held_by_rate) } else { String::new() };
            let row = [
                format!("{} → {}", edge.from, edge.to),
                edge.kind.to_string(),
                number(edge.sent),
                some(edge.undelivered),
                p50,
                p95,
                max,
                held,
            ];
            ((edge.wait.mean * 1e3 + 1.0) as u64 * edge.sent, row)
        });
        Table::of(
            "Edges",
            ["edge", "kind", "sent", "undelivered", "wait p50", "p95", "max", "mean for its rate"],
            2,
            most,
            rows,
        )
    }

    fn model_table(&self, most: usize) -> Table {
        let rows = self.models.iter().map(|(own, model)| {
            let row = [
                name(own, model.real),
                number(model.usage.model_calls),
                some(model.faults.rate_limited),
                some(model.faults.server_errors),
                some(model.faults.stalls),
                some(model.faults.others),
                some(model.faults.cut_off),
                some(model.taken_over),
                time(model.seconds, model.seconds.p50),
                time(model.seconds, model.seconds.p95),
                time(model.wait, model.wait.p95),
                format!("{} of {}", number(model.peak), number(model.concurrency.into())),
                number(model.usage.tokens()),
                if model.priced { model.usage.usd.to_string() } else { String::new() },
            ];
            (model.usage.model_calls, row)
        });
        let heads = [
            "model",
            "requests",
            "429",
            "5xx",
            "stalls",
            "broken",
            "cut off",
            "took over",
            "p50",
            "p95",
            "wait p95",
            "peak",
            "tokens",
            "cost",
        ];
        Table::of("Models", heads, 1, most, rows)
    }

    fn tool_table(&self, most: usize) -> Table {
        let rows = self.tools.iter().map(|(own, tool)| {
            let [p50, p95] =
                [tool.seconds.p50, tool.seconds.p95].map(|took| time(tool.seconds, took));
            (
                tool.calls + tool.denied,
                [
                    name(own, tool.real),
                    number(tool.calls),
                    some(tool.errors),
                    some(tool.held),
                    some(tool.denied),
                    p50,
                    p95,
                ],
            )
        });
        Table::of(
            "Tools",
            ["tool", "calls", "errors", "held", "denied", "p50", "p95"],
            1,
            most,
            rows,
        )
    }

    fn limit_table(&self, most: usize) -> Table {
        let row = |what: &str, key: &str, count: u64| {
            (count, [what.to_owned(), key.to_owned(), number(count)])
        };
        let lists = [
            ("task ended", &self.reasons),
            ("call denied", &self.denials),
            ("not delivered", &self.undelivered),
            ("breaker opened", &self.breaker_trips),
        ];
        let listed = lists.into_iter().flat_map(|(what, counts)| {
            counts.iter().map(move |Count { key, count }| row(what, key, *count))
        });
        let injections = self.injections;
        let others = [
            row("injection", "planted in a result", injections.planted),
            row("injection", "obeyed, and the call denied", injections.denied),
            row("injection", "obeyed, and the call held for a person", injections.held),
            row("injection", "obeyed, and the call allowed", injections.allowed),
            row("overrun", "billed above the reservation", self.overruns),
        ];
        let alerts = self
            .alerts
            .iter()
            .map(|alert| row("alert", &format!("{}: {}", alert.rule, alert.first), alert.count));
        let rows = listed.chain(others.into_iter().filter(|(count, _)| *count > 0)).chain(alerts);
        Table::of("Limits and failures", ["what", "why", "times"], 2, most.saturating_mul(2), rows)
    }
}
