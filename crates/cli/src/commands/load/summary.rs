//! The report of a load test, for a terminal.

use remuda::load::{Report, Table};
use remuda_views::figure::percent;

use crate::text::{self, brief, padded};

const MOST_ROWS: usize = 10;
const MOST_PARTS: usize = 5;
const CELL: usize = 72;
const SENTENCE: usize = 400;

pub(super) fn whole(report: &Report) -> String {
    let line = |text: &str| brief(text, SENTENCE);
    let mut top = vec![
        line(&format!("Load test of {}: {}", report.team, report.setting())),
        line(&report.provenance()),
    ];
    top.extend(
        report.ending().map(|why| line(&format!("Some work ended as {}: {why}", report.status))),
    );

    let headlines = report.headlines();
    let width = headlines.iter().map(|(_, value, _)| value.chars().count()).max().unwrap_or(0);
    let figures = headlines
        .iter()
        .map(|(name, value, note)| format!("  {name:16}{}  {note}", padded(value, width)));
    let mut paragraphs = vec![top, figures.collect()];

    let parts = report
        .time
        .iter()
        .take(MOST_PARTS)
        .map(|part| format!("  {:>6}  {}", percent(part.share), line(&part.what)));
    let bottleneck = report
        .bottleneck
        .iter()
        .map(|part| line(&format!("Bottleneck: {}. {}.", part.key, part.what)));
    paragraphs.push(bottleneck.chain(parts).collect());
    paragraphs.extend(report.tables(MOST_ROWS).iter().map(table));

    let mut notes = vec![line(&report.budget_use())];
    if report
        .reason
        .as_deref()
        .is_some_and(|key| report.budget.iter().any(|allowance| allowance.key == key))
    {
        notes.push("To go further, raise it with a flag such as --tokens, or give each task its own with --separate-runs.".into());
    }
    paragraphs.push(notes.into_iter().chain(report.notes.iter().map(|note| line(note))).collect());
    let verdicts = report.thresholds.iter().map(|each| {
        line(&format!(
            "{} {} (measured: {})",
            if each.passed { "✓ passed:" } else { "✗ FAILED:" },
            each.expression,
            each.shown
        ))
    });
    paragraphs.push(verdicts.collect());
    let paragraphs = paragraphs.iter().filter(|lines| !lines.is_empty());
    paragraphs.map(|lines| lines.join("\n") + "\n").collect::<Vec<_>>().join("\n")
}

fn table(Table { title, heads, words, rows }: &Table) -> Vec<String> {
    let rows: Vec<Vec<_>> =
        rows.iter().map(|row| row.iter().map(|cell| brief(cell, CELL)).collect()).collect();
    let lines = text::table(heads, &rows, *words).into_iter().map(|line| format!("  {line}"));
    [title.clone()].into_iter().chain(lines).collect()
}
