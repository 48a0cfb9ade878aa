//! The run at this moment: who is busy, and how much of the budget is gone.

use std::time::Duration;

use remuda::{AgentReport, Progress};

use crate::text::{self, counted, number, paint};

const MOST_AGENTS: usize = 8;
const BAR_WIDTH: usize = 20;
const SPINNER: [char; 10] = ['⠋', '⠙', '⠹', '⠸', '⠼', '⠴', '⠦', '⠧', '⠇', '⠏'];

/// The panel for a screen of so many rows.
pub(super) fn lines(
    progress: &Progress,
    elapsed: Duration,
    deadline: Option<Duration>,
    rows: usize,
) -> Vec<String> {
    let spinner =
        SPINNER[(elapsed.as_millis() / super::FRAME.as_millis()) as usize % SPINNER.len()];
    let busy = || progress.agents.iter().filter(|(_, agent)| agent.active + agent.queued > 0);
    let shown = MOST_AGENTS.min(rows.saturating_sub(6));
    let width = text::name_width(busy().take(shown).map(|(name, _)| &**name));
    let mut lines = vec![String::new()];
    lines.extend(busy().take(shown).map(|(name, agent)| {
        format!(
            "{} {}  {}  {}",
            paint(spinner).cyan(),
            paint(text::padded(&text::name(name), width)).bold(),
            tasks(std::iter::once(agent)),
            paint(counted(agent.usage.tokens(), "token")).dim(),
        )
    }));
    if let more @ 1.. = busy().skip(shown).count() {
        let tasks = tasks(busy().skip(shown).map(|(_, agent)| agent));
        lines.push(format!("  and {}: {tasks}", counted(more as u64, "more agent")));
    }
    if progress.inputs > 1 {
        let share = progress.finished as f64 / progress.inputs as f64;
        lines.push(format!("  inputs {}  {}", bar(share, false), inputs(progress)));
    }
    lines.push(budget(progress, elapsed, deadline));
    lines
}

/// The same in one line, for a log.
pub(super) fn count_line(progress: &Progress, elapsed: Duration) -> String {
    let work = match progress.inputs {
        1 => format!("tasks: {}", tasks(progress.agents.iter().map(|(_, agent)| agent))),
        _ => format!("inputs: {}", inputs(progress)),
    };
    let (calls, tokens) = (progress.usage.model_calls, progress.usage.tokens());
    let spent = format!("{}, {}", counted(calls, "model call"), counted(tokens, "token"));
    format!("{:>7}  {work}; {spent}", text::time(elapsed))
}

fn inputs(progress: &Progress) -> String {
    format!("{} of {} done", number(progress.finished), number(progress.inputs))
}

fn tasks<'a>(agents: impl Iterator<Item = &'a AgentReport>) -> String {
    let totals = agents.fold([0; 5], |totals: [u64; 5], agent| {
        let own = [agent.active, agent.queued, agent.completed, agent.failed, agent.stopped];
        std::array::from_fn(|at| totals[at] + own[at])
    });
    text::tally(totals.into_iter().zip(["active", "queued", "done", "failed", "stopped"]))
}

/// The clock, and the limit that is nearest to being spent.
fn budget(progress: &Progress, elapsed: Duration, deadline: Option<Duration>) -> String {
    let Progress { usage, limits, .. } = progress;
    let count = |spent: u64, limit: Option<u64>, noun: &str| {
        let words = |limit| format!(", {} of {}", number(spent), counted(limit, noun));
        limit.map(|limit| (spent as f64 / limit.max(1) as f64, words(limit)))
    };
    let shares = [
        deadline.map(|limit| {
            (progress.clock.div_duration_f64(limit), format!(" of {}", text::time(limit)))
        }),
        limits.usd.filter(|_| usage.usd.nanos > 0).map(|limit| {
            (usage.usd.dollars() / limit.dollars(), format!(", {} of {limit}", usage.usd))
        }),
        count(usage.tool_calls, limits.tool_calls, "tool call"),
        count(usage.model_calls, limits.model_calls, "model call"),
        count(usage.tokens(), limits.tokens, "token"),
    ];
    let clock = text::time(elapsed);
    match shares.into_iter().flatten().max_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((share, words)) => format!("  budget {}  {clock}{words}", bar(share, share >= 0.8)),
        None => format!("  spent  {clock}, {}", counted(usage.tokens(), "token")),
    }
}

fn bar(share: f64, alarming: bool) -> String {
    let full = ((share * BAR_WIDTH as f64).round() as usize).min(BAR_WIDTH);
    let filled = paint("█".repeat(full));
    let filled = if alarming { filled.yellow() } else { filled.green() };
    format!(
        "{filled}{} {:>3.0}%",
        paint("░".repeat(BAR_WIDTH - full)).dim(),
        share.min(1.0) * 100.0
    )
}
