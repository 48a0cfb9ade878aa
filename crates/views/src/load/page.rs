//! A report as one HTML page.

use remuda_types::Status;

use super::{Moment, Report, Table, graph::graph};
use crate::{
    figure::{dollars, percent, short},
    html,
    page::{self, Html, Tone, badge, coded, figures, header, section},
    plot::{Scale, plot},
};

const MOST_ROWS: usize = 100;
const MOST_PARTS: usize = 8;

impl Report {
    /// The report as a page that needs no other file.
    pub fn html(&self) -> String {
        let status = self.unjudged_status();
        let detail = html!(
            "{} {} {}",
            match status {
                Status::Cancelled => badge(status.into(), status),
                _ if !self.passed() => badge(Tone::Bad, "threshold failed"),
                Status::Completed if !self.thresholds.is_empty() => badge(Tone::Good, "passed"),
                _ => badge(status.into(), status),
            },
            badge(Tone::Plain, "simulated"),
            self.setting()
        );
        let mut body = header("Load test", &self.team, &detail);
        body += figures(self.headlines());
        if let Some(why) = self.ending() {
            body += html!(
                "<p class=\"note {}\"><b>Some work ended as {}:</b> {}</p>\n",
                if status == Status::Completed { Tone::Plain } else { status.into() },
                self.status,
                coded(&why)
            );
        }
        if let Some(part) = &self.bottleneck {
            let tone = if part.is_wait { Tone::Warn } else { Tone::Plain };
            body += html!(
                "<p class=\"note {}\"><b>Bottleneck: <code>{}</code>.</b> {}.</p>\n",
                tone,
                part.key,
                coded(&part.what)
            );
        }
        body += html!("<div class=\"columns\">{}{}</div>\n", self.time_parts(), self.verdicts());
        body += section("The team under load", &graph(self));
        body += section("Over time", &html!("<div class=\"columns\">{}</div>", self.plots()));
        body += self.tables(MOST_ROWS).iter().map(table).collect();
        let notes =
            [self.provenance(), self.budget_use()].into_iter().chain(self.notes.iter().cloned());
        body += section(
            "What these figures rest on",
            &notes.map(|note| html!("<p>{}</p>", coded(&note))).collect(),
        );
        page::page(
            &format!("Simulated load test of {}", self.team),
            concat!(include_str!("../drawing.css"), include_str!("page.css")),
            &body,
        )
    }

    fn time_parts(&self) -> Html {
        let bars = self.time.iter().take(MOST_PARTS).map(|part| {
            html!(
                "<div class=\"bar {}\"><span>{}</span><b>{}</b><i style=\"width:{:.1}%\"></i></div>",
                if part.is_wait { "c1" } else { "c0" }, coded(&part.what), percent(part.share), part.share * 100.0
            )
        });
        let keys = html!(
            "<p><span class=\"key c0\">working</span> <span class=\"key c1\">waiting</span> <small class=\"muted\">Along the critical path of each task.</small></p>"
        );
        if self.time.is_empty() {
            Html::default()
        } else {
            section("Where the time goes", &bars.chain([keys]).collect())
        }
    }

    fn verdicts(&self) -> Html {
        let rows = self.thresholds.iter().map(|each| {
            let mark =
                if each.passed { badge(Tone::Good, "passed") } else { badge(Tone::Bad, "failed") };
            vec![mark, html!("<code>{}</code>", each.expression), html!("{}", each.shown)]
        });
        if self.thresholds.is_empty() {
            Html::default()
        } else {
            section("Thresholds", &page::table(&["result", "threshold", "measured"], 2, rows))
        }
    }

    fn plots(&self) -> Html {
        let end = self.series.last().map_or(0.0, |last| last.until);
        let width = end / self.series.len() as f64;
        let of =
            |value: fn(&Moment) -> Option<f64>| self.series.iter().map(value).collect::<Vec<_>>();
        let rate = |count: fn(&Moment) -> u64| {
            self.series.iter().map(|step| Some(count(step) as f64 / width)).collect::<Vec<_>>()
        };
        let so_far = |count: fn(&Moment) -> f64| {
            let sums = self.series.iter().scan(0.0, |sum, step| {
                *sum += count(step);
                Some(Some(*sum))
            });
            sums.collect::<Vec<_>>()
        };
        let (count, money) = (Scale::Other(short), Scale::Other(dollars));
        // Tasks that all arrive at once would flatten the other lines.
        let arrivals = if self.series.iter().filter(|step| step.arrived > 0).count() > 1 {
            rate(|step| step.arrived)
        } else {
            Vec::new()
        };
        let tasks = [
            ("arrived", "c5", arrivals),
            ("completed", "c2", rate(|step| step.completed)),
            ("not completed", "bad", rate(|step| step.not_completed)),
        ];
        let levels = [
            ("tasks under way", "c0", of(|step| Some(step.under_way))),
            ("in queues", "c1", of(|step| Some(step.queued))),
            ("requests in flight", "c3", of(|step| Some(step.in_flight))),
        ];
        [
            plot("Tasks a second", end, count, &tasks),
            plot(
                "Task time",
                end,
                Scale::Time,
                &[("p95", "c4", of(|step| step.p95)), ("median", "c0", of(|step| step.p50))],
            ),
            plot("Work in hand", end, count, &levels),
            plot(
                "Model requests a second",
                end,
                count,
                &[
                    ("sent", "c3", rate(|step| step.model_calls)),
                    ("failed", "bad", rate(|step| step.faults)),
                ],
            ),
            plot(
                "Tokens a second",
                end,
                count,
                &[("input and output", "c2", rate(|step| step.tokens))],
            ),
            plot(
                "Cost so far",
                end,
                money,
                &[("US dollars", "c1", so_far(|step| step.usd.dollars()))],
            ),
        ]
        .into_iter()
        .collect()
    }
}

fn table(Table { title, heads, words, rows }: &Table) -> Html {
    section(
        title,
        &page::table(
            heads,
            *words,
            rows.iter().map(|row| row.iter().map(|cell| coded(cell)).collect()),
        ),
    )
}
