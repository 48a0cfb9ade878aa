//! `remuda show`.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use remuda::{
    Journal, Masker, RunStatus, Status, TaskId, Tracing, Usage,
    history::{Overview, Said, Showing, TaskLine},
};
use remuda_team::printable;
use remuda_telemetry::Spans;
use remuda_views::Waterfall;
use serde::Serialize;

use super::{Found, Subject, left_out};
use crate::{
    exit::{Exit, Invalid},
    report_file::{PAGE, ReportFile},
    text,
};

const EXAMPLES: &str = "\
Examples:
  remuda show last
  remuda show last --task 3             One task's conversation
  remuda show last --input 17 --transcripts
  remuda show last --html run.html      A waterfall, with the critical path";

/// A deeper task is indented no further.
const DEEPEST: usize = 16;

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Show {
    #[command(flatten)]
    pub(super) subject: Subject,
    /// Only this task, with its conversation, and the tasks beneath it
    #[arg(long, value_name = "N")]
    task: Option<u64>,
    /// Only the tasks of this input of a batch
    #[arg(long, value_name = "ID")]
    input: Option<String>,
    /// Add the conversation of every task
    #[arg(long)]
    transcripts: bool,
    /// Give conversations exactly, secrets included
    #[arg(long)]
    unmasked: bool,
    /// Write a waterfall of the run to this file, as a page that needs nothing else
    #[arg(long, value_name = "FILE.html")]
    html: Option<PathBuf>,
    /// The most tasks, and the most entries of each conversation
    #[arg(long, value_name = "N", default_value_t = 200)]
    limit: usize,
}

impl Show {
    pub(super) fn execute(self, found: &Found) -> Result<Exit, Invalid> {
        let Self { task, transcripts, limit, .. } = self;
        let showing =
            Showing { input: self.input.as_deref(), task: task.map(TaskId), transcripts, limit };
        let masker = if self.unmasked { &Masker::none() } else { found.masker };
        if let Some(file) = &self.html {
            return self.draw(found, masker, file);
        }
        let overview = found.history()?.show(showing, masker)?;
        let status = match overview.status {
            Some(status) => status.as_str(),
            // Only the store knows whether a run that has not ended still has a process.
            None => found.journal.status(&found.run)?.as_str(),
        };
        self.subject.print(&Shown { status, overview }, lines, Exit::Success)
    }

    fn draw(&self, found: &Found, masker: &Masker, file: &Path) -> Result<Exit, Invalid> {
        let (Found { journal, run, .. }, report) = (found, ReportFile::prepare(file, &PAGE)?);
        let (mut fold, mut spans) = (Spans::new(run.clone(), Tracing::default()), Vec::new());
        journal.scan(run, &mut |event| fold.apply(&event, &mut spans))?;
        let is_running = fold.in_flight().is_some() && journal.status(run)? == RunStatus::Running;
        fold.close(&mut spans);
        let waterfall = Waterfall {
            run,
            session: &*journal.session(run)?,
            is_running,
            input: self.input.as_deref(),
            task: self.task.map(TaskId),
            content: self.transcripts,
            reasons: true,
            mask: &|text| masker.mask(text),
        };
        let page = waterfall.draw(spans).ok_or_else(|| {
            let input = self.input.iter().map(|input| format!("input {input:?}"));
            let part: Vec<_> =
                self.task.iter().map(|task| format!("task {task}")).chain(input).collect();
            Invalid::new(format_args!("the run {run} has started no {}", part.join(" in ")))
        })?;
        report.write(&page)?;
        let written = serde_json::json!({"run": run, "html": file.to_string_lossy()});
        self.subject.print(&written, |_| vec![format!("Wrote {}", file.display())], Exit::Success)
    }
}

#[derive(Serialize)]
struct Shown {
    status: &'static str,
    #[serde(flatten)]
    overview: Overview,
}

fn lines(Shown { status, overview }: &Shown) -> Vec<String> {
    let Overview { run, team, usage, tasks, .. } = overview;
    let reason = overview
        .reason
        .as_ref()
        .map(|reason| format!(" ({})", text::brief(reason, 200)))
        .unwrap_or_default();
    let simulated = if overview.simulated { ", on a simulated model" } else { "" };
    let user = overview
        .principal
        .as_ref()
        .map(|user| format!(" for {}", text::name(user)))
        .unwrap_or_default();
    let counts = [
        (overview.inputs as u64, "input"),
        (overview.sessions as u64, "session"),
        (usage.model_calls, "model call"),
        (usage.tool_calls, "tool call"),
        (overview.held as u64, "held call"),
        (usage.tokens(), "token"),
    ];
    let counts = counts
        .into_iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, noun)| text::counted(count, noun));
    let totals: Vec<_> =
        [time(overview.seconds)].into_iter().chain(counts).chain(cost(usage)).collect();
    let mut lines = vec![
        format!("Run {run} of {}: {status}{reason}{simulated}", text::name(team)),
        format!("Started {}{user}", overview.started.as_deref().unwrap_or_default()),
        totals.join(", ") + if usage.estimated { " (partly estimated)" } else { "" },
        String::new(),
    ];
    let rows: Vec<_> = tasks.iter().map(|task| row(task, overview.inputs > 1)).collect();
    lines.extend(text::table(
        ["task", "status", "asked", "time", "tokens", "cost", "subtree", "cost"],
        &rows,
        3,
    ));
    lines.extend(left_out(overview.tasks_omitted as u64, "task"));
    lines.push(String::new());
    let agents =
        overview.agents.iter().filter(|(_, agent)| agent.tasks > 0).map(|(name, agent)| {
            let Usage { model_calls, tool_calls, .. } = agent.usage;
            let [tasks, model_calls, tool_calls, tokens] =
                [agent.tasks, model_calls, tool_calls, agent.usage.tokens()].map(text::number);
            [
                text::name(name),
                tasks,
                time(agent.seconds),
                model_calls,
                tool_calls,
                tokens,
                cost(&agent.usage).unwrap_or_default(),
            ]
        });
    let headings = ["agent", "tasks", "time", "model calls", "tool calls", "tokens", "cost"];
    lines.extend(text::table(headings, &agents.collect::<Vec<_>>(), 1));
    for (task, transcript) in
        tasks.iter().filter_map(|task| Some((task, task.transcript.as_ref()?)))
    {
        lines.extend([
            String::new(),
            format!("Task {} of {} ({})", task.task.0, text::name(&task.agent), task.label),
        ]);
        lines.extend(left_out(task.transcript_omitted as u64, "earlier message"));
        lines.extend(transcript.iter().flat_map(said));
    }
    lines
}

fn row(task: &TaskLine, batch: bool) -> [String; 8] {
    let how = match task.edge {
        Some(kind) => format!(" ({kind})"),
        None if batch => format!(" (input {})", text::name(&task.input)),
        None => String::new(),
    };
    let status = task.status.map_or("unfinished", Status::as_str);
    [
        format!(
            "{}{} {}{how}",
            "  ".repeat(task.depth.min(DEEPEST)),
            task.task.0,
            text::name(&task.agent)
        ),
        task.reason
            .as_ref()
            .map_or(status.into(), |reason| format!("{status}: {}", text::brief(reason, 24))),
        text::brief(&task.text, 32),
        time(task.seconds),
        text::number(task.usage.tokens()),
        cost(&task.usage).unwrap_or_default(),
        text::number(task.subtree.tokens()),
        cost(&task.subtree).unwrap_or_default(),
    ]
}

/// Every line of foreign text has a bar before it, so that none can pass for an entry of its own.
fn said(Said { kind, call, name, text }: &Said) -> impl Iterator<Item = String> {
    let head =
        [Some((*kind).into()), call.map(|call| call.to_string()), name.as_deref().map(printable)];
    let head = format!("  {}", head.into_iter().flatten().collect::<Vec<String>>().join(" "));
    [head].into_iter().chain(text.lines().map(|line| format!("  | {line}")))
}

fn time(seconds: f64) -> String {
    text::time(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX))
}

fn cost(usage: &Usage) -> Option<String> {
    (usage.usd.nanos > 0).then(|| usage.usd.to_string())
}
