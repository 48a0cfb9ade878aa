//! `remuda run`.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use remuda::{Engine, Input, NewRun, Status, Team};

use crate::{
    exit::{Exit, Invalid},
    inputs, out,
    overrides::Overrides,
    results_file::ResultsFile,
    source, summary,
    team_file::TeamFile,
    text,
    watch::{self, Interrupts, Questions, Watch},
};

const EXAMPLES: &str = "\
Examples:
  remuda run team.yaml \"What is due on Friday?\"
  remuda run team.yaml \"Sum this up\" --data mail.txt --json
  remuda run team.yaml \"Hello\" --model NAME --base-url http://127.0.0.1:8080/v1
  remuda run team.yaml --inputs tickets.csv --output answers.csv --tokens 500k";

const MOST_WARNINGS: usize = 3;
/// Time for a cancelled file tool to tidy up. A name lookup that hangs gets no more.
const WIND_DOWN: Duration = Duration::from_millis(250);

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Run {
    #[command(flatten)]
    team: TeamFile,
    /// What to do. `-` reads it from stdin, as untrusted text
    #[arg(required_unless_present = "inputs")]
    task: Option<String>,
    /// Untrusted material for the task, from a file or `-`
    #[arg(long, value_name = "FILE")]
    data: Option<PathBuf>,
    /// Run each row of a JSON Lines, JSON, CSV or TSV file (or `-`) under one budget. A row has
    /// `task`, and may have `id` and `data`
    #[arg(long, value_name = "FILE", conflicts_with_all = ["task", "data"])]
    inputs: Option<PathBuf>,
    /// Write each result as it finishes: JSON Lines, or CSV if the name ends in .csv
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Let --output replace a file that is not empty
    #[arg(long, requires = "output")]
    overwrite: bool,
    /// The user that the run acts for
    #[arg(long, value_name = "NAME")]
    user: Option<String>,
    /// Print the result as one JSON value
    #[arg(long)]
    pub(super) json: bool,
    /// Show no progress or summary
    #[arg(long, short)]
    quiet: bool,
    #[command(flatten)]
    overrides: Overrides,
}

impl Run {
    pub(super) fn execute(self, state: Option<PathBuf>) -> Result<Exit, Invalid> {
        let runtime = tokio::runtime::Runtime::new()
            .map_err(|error| Invalid::new(format_args!("cannot start threads: {error}")))?;
        let ended = runtime.block_on(self.run(state));
        runtime.shutdown_timeout(WIND_DOWN);
        ended
    }

    async fn run(&self, state: Option<PathBuf>) -> Result<Exit, Invalid> {
        let (approver, questions) = watch::approver();
        let engine = self.overrides.build(self.team.load()?, |team| {
            let team = state.iter().chain(&self.output).fold(team, Team::protect);
            approver.into_iter().fold(team, Team::approver)
        })?;
        let (new, notes) = match &self.inputs {
            Some(path) => {
                let batch = inputs::read(path)?;
                (engine.batch(batch.inputs)?, batch.notes)
            }
            None => (engine.run(self.input()?), Vec::new()),
        };
        let new = self.user.as_deref().into_iter().fold(new, NewRun::user);
        // Last, so that a run that cannot start leaves an earlier run's results alone.
        let file = self.output.as_deref().map(|path| self.open(path, &engine)).transpose()?;
        self.announce(&engine, &notes);
        self.follow(&engine, new, file, questions).await
    }

    fn input(&self) -> Result<Input, Invalid> {
        let typed = self.task.as_deref().unwrap_or_default();
        if typed == "-" && self.data.as_deref().is_some_and(|path| path == "-") {
            return Err(Invalid::new("the task and --data cannot both come from stdin"));
        }
        let piped = (typed == "-").then(|| source::read(Path::new("-"))).transpose()?;
        let input = match piped.as_deref().unwrap_or(typed) {
            task if task.trim().is_empty() => return Err(Invalid::new("the task is empty")),
            task if piped.is_some() => Input::new(task.trim_end()),
            task => Input::typed(task),
        };
        let data = self.data.as_deref().map(source::read).transpose()?;
        Ok(data.into_iter().fold(input, Input::data))
    }

    fn open(&self, path: &Path, engine: &Engine) -> Result<ResultsFile, Invalid> {
        let sources = [
            (Some(&*self.team.path), "the team file"),
            (self.inputs.as_deref(), "the inputs file"),
            (self.data.as_deref(), "the data file"),
        ];
        ResultsFile::open(path, &sources, self.overwrite, engine.is_simulated())
    }

    fn announce(&self, engine: &Engine, notes: &[String]) {
        if engine.is_simulated() {
            out::note(format_args!(
                "{} Replies are simulated by a script, not a model; tools run for real.\n\
                 Add --model NAME [--base-url URL] for a real model.",
                text::paint("Simulated run.").yellow().bold()
            ));
        }
        if self.quiet {
            return;
        }
        let warnings = engine.team().warnings();
        warnings.iter().take(MOST_WARNINGS).map(text::headline).for_each(out::note);
        if warnings.len() > MOST_WARNINGS {
            out::note(format_args!("`remuda check` shows all {} warnings.", warnings.len()));
        }
        notes.iter().for_each(|note| out::note(format_args!("note: {note}")));
        if engine.is_simulated() || !warnings.is_empty() || !notes.is_empty() {
            out::note("");
        }
    }

    async fn follow(
        &self,
        engine: &Engine,
        new: NewRun,
        file: Option<ResultsFile>,
        questions: Questions,
    ) -> Result<Exit, Invalid> {
        let batch = self.inputs.is_some();
        let interrupts = Interrupts::listen()
            .map_err(|error| Invalid::new(format_args!("cannot listen for Ctrl-C: {error}")))?;
        let events = (!self.quiet && !batch).then(|| new.events());
        let run = Arc::new(new.start());
        tokio::spawn(interrupts.cancel(run.clone()));
        let keeping = file.map(|file| tokio::spawn(file.keep(run.clone())));
        let results = (batch && !self.json && keeping.is_none()).then(|| run.results());
        let watch = Watch { team: engine.team(), run: &run, events, results, questions };
        let streamed = watch.until_the_end(self.quiet).await;

        let mut report = run.report().await;
        let unkept = match keeping {
            Some(keeping) => keeping.await.unwrap_or_else(|error| Err(error.to_string())).err(),
            None => None,
        };
        if let Some(why) = unkept.as_deref() {
            (report.status, report.reason, report.detail) =
                (Status::Failed, Some(why.into()), None);
        }
        let printed = match &report.output {
            _ if self.json => out::json(&report),
            Some(answer) if !batch => out::print(answer),
            _ if batch && unkept.is_some() => {
                report.results.iter().try_for_each(watch::print_result)
            }
            _ => streamed,
        };
        let kept_in = self.output.as_deref().filter(|_| unkept.is_none());
        if !self.quiet {
            if self.json || !batch && report.output.is_some() {
                out::note("");
            }
            out::note(summary::whole(&report, engine.team(), kept_in));
        } else if report.status != Status::Completed {
            out::note(summary::ending(&report));
        }
        Ok(out::settle(printed, report.status.into()))
    }
}
