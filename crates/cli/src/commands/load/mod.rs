//! `remuda load`.

mod summary;

use std::{
    io::{self, IsTerminal},
    path::{Path, PathBuf},
    time::Duration,
};

use remuda::{
    Input, Team,
    load::{self, Arrivals, LoadTest, Ramp, Real, Report, Scenario, Shape, Threshold, Watch},
};
use remuda_team::units;

use crate::{
    exit::{Exit, Invalid},
    follow,
    inputs::{self, Columns},
    out,
    overrides::Overrides,
    report_file::{PAGE, ReportFile},
    secrets, state,
    stored::Stored,
    team_file::TeamFile,
    text,
    watch::Interrupts,
};

const LOAD: &str = "Load";
const REAL: &str = "What is not simulated";
const REFRESH: Duration = Duration::from_millis(250);

const EXAMPLES: &str = "\
The tasks are one batch, so a budget that the team sets covers them all. --separate-runs gives it to each.

Examples:
  remuda load team.yaml --tasks 1000 --report load.html
  remuda load team.yaml --concurrency 50 --duration 1h --separate-runs
  remuda load team.yaml --ramp 20/s:5m --duration 15m --threshold \"p95(task) < 30s\"
  remuda load team.yaml --fit last > measured.yaml
  remuda load team.yaml --scenario measured.yaml --tasks 10k --json";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Load {
    #[command(flatten)]
    team: TeamFile,
    /// The text of every task [default: made up]
    task: Option<String>,
    /// Take the tasks in turn from a file of rows, as `run` reads it
    #[arg(long, value_name = "FILE", conflicts_with = "task")]
    inputs: Option<PathBuf>,
    #[command(flatten)]
    columns: Columns,
    /// How models, agents, tools and the approver behave, and fail
    #[arg(long, value_name = "FILE")]
    scenario: Option<PathBuf>,
    /// Under virtual time, one seed gives one report [default: 1]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Exit with 5 unless this holds, such as "p95(task) < 30s" or "failed < 1%"; repeatable
    #[arg(long, value_name = "EXPR")]
    threshold: Vec<Threshold>,
    /// Write the report as a page that needs nothing else
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,
    /// Print the report as JSON
    #[arg(long)]
    pub(super) json: bool,
    /// Run nothing, and print a scenario that behaves as a stored run did: its id, or `last`
    #[arg(long, value_name = "RUN", conflicts_with_all = ["task", "inputs", "scenario", "threshold", "report", "json", "Pressure"])]
    fit: Option<String>,

    #[command(flatten)]
    pressure: Pressure,

    /// Wait in real time, where the clock would otherwise jump
    #[arg(long, help_heading = REAL)]
    real_time: bool,
    /// Call this model's endpoint, and pay for it; forces real time; repeatable
    #[arg(long, value_name = "KEY", help_heading = REAL)]
    real_model: Vec<String>,
    /// Run this tool, with made-up arguments; forces real time; repeatable
    #[arg(long, value_name = "KEY", help_heading = REAL)]
    real_tool: Vec<String>,
    /// Start this MCP server to read its list of tools; calls to them stay simulated; repeatable
    #[arg(long, value_name = "KEY", help_heading = REAL)]
    start_server: Vec<String>,

    #[command(flatten)]
    overrides: Overrides,
}

#[derive(clap::Args)]
struct Pressure {
    /// Tasks in all. They start at once, unless there is a concurrency or a rate [default: the
    /// rows of --inputs, or 1]
    #[arg(long, value_name = "N", value_parser = units::count, help_heading = LOAD)]
    tasks: Option<u64>,
    /// Keep so many under way: each that ends is followed by another
    #[arg(long, value_name = "N", value_parser = units::count, conflicts_with_all = ["rate", "ramp"], help_heading = LOAD)]
    concurrency: Option<u64>,
    /// Have them arrive at this rate whatever becomes of them, such as 20/s
    #[arg(long, value_parser = load::per_second, help_heading = LOAD)]
    rate: Option<f64>,
    /// Change the rate steadily to RATE within TIME, such as 50/s:2m; repeatable
    #[arg(long, value_name = "RATE:TIME", help_heading = LOAD)]
    ramp: Vec<Ramp>,
    /// How long tasks keep arriving, such as 10m
    #[arg(long, value_name = "TIME", value_parser = units::duration, help_heading = LOAD)]
    duration: Option<Duration>,
    /// Space the arrivals of a rate at random, and not evenly
    #[arg(long, conflicts_with = "concurrency", help_heading = LOAD)]
    random_arrivals: bool,
    /// Make each task a run of its own with the team's whole budget, as a server's requests are
    #[arg(long, help_heading = LOAD)]
    separate_runs: bool,
}

impl From<load::Error> for Invalid {
    fn from(error: load::Error) -> Self {
        match error {
            load::Error::File(problems) => problems.into(),
            load::Error::Engine(error) => error.into(),
            other => Self::new(other),
        }
    }
}

impl Load {
    pub(super) fn execute(self, state: Option<PathBuf>) -> Result<Exit, Invalid> {
        let Some(run) = &self.fit else { return follow::block_on(self.run(state)) };
        let team = self.team.inspect()?.0;
        let (journal, run) = state::find(state.as_deref(), run)?;
        Ok(out::settle(out::print(&load::fit(&team, &journal, &run)?), Exit::Success))
    }

    async fn run(&self, state: Option<PathBuf>) -> Result<Exit, Invalid> {
        let (_, mut draft) = Stored::read(&self.team.path, &self.team.set)?;
        self.overrides.apply(&mut draft.spec)?;
        secrets::learn(&secrets::named_by(&draft.spec));
        let test = self.test()?;
        let page =
            self.report.as_deref().map(|path| ReportFile::prepare(path, &PAGE)).transpose()?;
        let own_files = [state, self.scenario.clone(), self.inputs.clone()].into_iter().flatten();
        let team = own_files.fold(Team::from(draft), Team::protect);

        let watch = test.watch.clone();
        let interrupts = Interrupts::listen()?;
        let report = tokio::select! {
            report = team.load_test(test) => report,
            never = interrupts.on(|| watch.cancel()) => match never {},
            never = show_progress(&watch) => match never {},
        };
        progress("");
        let report = masked(report?);

        let printed =
            if self.json { out::json(&report) } else { out::print(&summary::whole(&report)) };
        let exit = match report.unjudged_status().into() {
            Exit::Cancelled => Exit::Cancelled,
            _ if !report.passed() => Exit::Threshold,
            exit => exit,
        };
        let exit = page.map_or(exit, |page| page.settle(&report.html(), exit));
        Ok(out::settle(printed, exit))
    }

    fn test(&self) -> Result<LoadTest, Invalid> {
        let Pressure {
            tasks,
            concurrency,
            rate,
            ref ramp,
            duration,
            random_arrivals,
            separate_runs,
        } = self.pressure;
        let arrivals = random_arrivals.then_some(Arrivals::Random);
        Ok(LoadTest {
            scenario: self.scenario.as_ref().map(Scenario::load).transpose()?.unwrap_or_default(),
            shape: Shape { tasks, concurrency, rate, ramps: ramp.clone(), duration, arrivals },
            seed: self.seed,
            inputs: self.given(self.inputs.as_deref())?,
            thresholds: self.threshold.clone(),
            real: Real {
                models: self.real_model.clone(),
                tools: self.real_tool.clone(),
                servers: self.start_server.clone(),
            },
            real_time: self.real_time,
            separate_runs,
            watch: Watch::default(),
        })
    }

    fn given(&self, file: Option<&Path>) -> Result<Vec<Input>, Invalid> {
        let read = |path| inputs::read(path, &self.columns, &self.team.inspect()?.0);
        match (file.map(read).transpose()?, self.task.as_deref()) {
            (Some(batch), _) => {
                batch
                    .notes
                    .iter()
                    .for_each(|note| out::note(format_args!("note: {}", text::lines(note))));
                Ok(batch.inputs)
            }
            (None, Some(task)) if task.trim().is_empty() => Err(Invalid::new("the task is empty")),
            (None, Some("-")) => Err(Invalid::new("`load` reads no task from stdin")
                .hint("give its text, or rows of tasks with `--inputs -`")),
            (None, task) => Ok(task.map(Input::typed).into_iter().collect()),
        }
    }
}

/// A real endpoint or tool may quote a key in its error.
fn masked(mut report: Report) -> Report {
    let hide = |text: &str| secrets::mask(text).into_owned();
    report.reason.iter_mut().chain(&mut report.detail).for_each(|text| *text = hide(text).into());
    let reasons = report.reasons.iter_mut().map(|reason| &mut reason.key);
    reasons
        .chain(report.alerts.iter_mut().map(|alert| &mut alert.first))
        .for_each(|text| *text = hide(text));
    report
}

async fn show_progress(watch: &Watch) -> std::convert::Infallible {
    loop {
        tokio::time::sleep(REFRESH).await;
        progress(&format!(
            "{} ended, {} on the test's clock",
            text::counted(watch.finished(), "task"),
            text::time(watch.elapsed())
        ));
    }
}

/// Replaces the line of progress, where someone is there to see it.
fn progress(line: &str) {
    let terminal = console::Term::stderr();
    if io::stderr().is_terminal() && !console::is_dumb() {
        terminal.clear_line().and_then(|()| terminal.write_str(line)).ok();
    }
}
