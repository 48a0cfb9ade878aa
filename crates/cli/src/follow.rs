//! What `run` and `resume` share: building the engine, following the run, and reporting its end.

use std::{io, path::Path, sync::Arc, time::Duration};

use remuda::{
    Engine, NewRun, Progress, Report, Resume, Servers, SqliteJournal, Status, Team, Telemetry,
};
use remuda_team::{Draft, Problem};

use crate::{
    cluster,
    exit::{Exit, Invalid},
    onward, out,
    results_file::ResultsFile,
    secrets, state,
    stored::Stored,
    summary,
    telemetry::{Flush, Logs},
    text,
    watch::{self, Interrupts, Questions, Shown, Watch},
};

const MOST_WARNINGS: usize = 3;
/// Time for a cancelled file tool to tidy up. A name lookup that hangs gets no more.
const WIND_DOWN: Duration = Duration::from_millis(250);

#[derive(clap::Args)]
pub(crate) struct Manner {
    /// Stay until held calls are decided, by `remuda approve` or `remuda deny`, or expire
    #[arg(long)]
    wait: bool,
    /// Print the result as one JSON value
    #[arg(long)]
    pub(crate) json: bool,
    /// Show no progress or summary
    #[arg(long, short)]
    quiet: bool,
    #[command(flatten)]
    logs: Logs,
}

impl Manner {
    fn is_quiet(&self) -> bool {
        self.quiet || self.logs.are_on()
    }
}

pub(crate) fn block_on(work: impl Future<Output = Result<Exit, Invalid>>) -> Result<Exit, Invalid> {
    let runtime = tokio::runtime::Runtime::new()
        .map_err(|error| Invalid::new(format_args!("cannot start threads: {error}")))?;
    let flush = Flush(Telemetry::LONGEST_FLUSH);
    let ended = runtime.block_on(work);
    runtime.block_on(Interrupts::during(flush));
    runtime.shutdown_timeout(WIND_DOWN);
    ended
}

pub(crate) struct Follower<'a> {
    pub(crate) manner: &'a Manner,
    pub(crate) state: Option<&'a Path>,
    pub(crate) journal: Option<SqliteJournal>,
    pub(crate) stored: Stored,
}

/// The end of a session.
pub(crate) struct Ended {
    pub(crate) report: Report,
    pub(crate) progress: Progress,
    /// Whether the results that go to stdout one by one got there.
    pub(crate) streamed: io::Result<()>,
    /// Why the results are not in their file.
    pub(crate) unkept: Option<String>,
}

impl Follower<'_> {
    /// The engine for `draft` under the run's overrides, and the questions for the terminal.
    pub(crate) async fn build(
        &mut self,
        draft: Draft,
        finish: impl FnOnce(Team) -> Team,
    ) -> Result<(Engine, Questions, Servers), Invalid> {
        let (approver, questions) = watch::approver(self.journal.clone());
        let built = cluster::build(&mut self.stored, draft, |team, stored| {
            let protected = stored.protected().map(|path| &**path).chain(self.state);
            let team = self.manner.logs.trace(team, &stored.fingerprints);
            let team = protected.fold(team, Team::protect);
            let team = self.journal.clone().into_iter().fold(team, Team::journal);
            finish(approver.into_iter().fold(team, Team::approver))
        });
        let (engine, servers) = built.await?;
        secrets::note(&mut self.stored, &engine);
        Ok((engine, questions, servers))
    }

    /// `new`, with what a later session needs.
    pub(crate) fn prepare(&self, new: NewRun) -> Result<NewRun, Invalid> {
        let new = if self.manner.wait { new.patient() } else { new };
        Ok(if self.journal.is_some() { new.source(self.stored.to_source()?) } else { new })
    }

    pub(crate) fn announce(
        &self,
        engine: &Engine,
        new: &NewRun,
        warnings: &[Problem],
        notes: &[String],
    ) {
        if engine.is_simulated() {
            out::note(format_args!(
                "{} Replies are simulated by a script, not a model; tools run for real.\n\
                 Add --model NAME [--base-url URL] for a real model.",
                text::paint("Simulated run.").yellow().bold()
            ));
        }
        if self.manner.is_quiet() {
            return;
        }
        warnings.iter().take(MOST_WARNINGS).map(text::headline).for_each(out::note);
        if warnings.len() > MOST_WARNINGS {
            out::note(format_args!("`remuda check` shows all {} warnings.", warnings.len()));
        }
        notes.iter().for_each(|note| out::note(format_args!("note: {note}")));
        if self.journal.is_some() {
            out::note(format_args!("Run {}", new.id()));
        }
        if self.manner.wait {
            let list = state::command(self.state, &format!("approvals {}", new.id()));
            out::note(format_args!("Held calls wait for a decision. To review: {list}"));
        }
        let any_notes = !warnings.is_empty() || !notes.is_empty();
        if engine.is_simulated() || any_notes || self.journal.is_some() {
            out::note("");
        }
    }

    /// Follows the run to its end, and on again if an answer came in just as it was ending.
    pub(crate) async fn follow(
        &self,
        (engine, mut questions, servers): (Engine, Questions, Servers),
        mut new: NewRun,
        mut file: Option<ResultsFile>,
    ) -> Result<Exit, Invalid> {
        let (mut held_before, mut shown) = (None, Shown::new());
        loop {
            let ended = self.session(&engine, new, file, &mut questions, &mut shown).await?;
            // An answer that a whole session did not use would not be used by one more.
            let stuck = held_before.replace(ended.report.approvals.clone()).as_ref()
                == Some(&ended.report.approvals);
            match (!stuck).then(|| self.answered(&engine, &ended)).flatten() {
                Some(next) => (new, file) = next,
                None => {
                    tokio::join!(servers.stop(), engine.tidy_up());
                    return Ok(self.conclude(
                        ended,
                        Some(engine.team()),
                        self.stored.output.as_deref(),
                    ));
                }
            }
        }
    }

    /// The next session, if the run waits for an answer that is there and nobody else has taken it up.
    fn answered(&self, engine: &Engine, ended: &Ended) -> Option<(NewRun, Option<ResultsFile>)> {
        let Ended { report, streamed, unkept, .. } = ended;
        let waits = report.status == Status::Waiting && streamed.is_ok() && unkept.is_none();
        if !waits || !self.journal.as_ref()?.answered(&report.run).ok()? {
            return None;
        }
        let new = self.prepare(engine.resume(&report.run, Resume::default()).ok()?).ok()?;
        let reopen = |path| ResultsFile::reopen(path, &self.stored);
        Some((new, self.stored.output.as_deref().map(reopen).transpose().ok()?))
    }

    /// Whether results go to stdout one by one.
    pub(crate) fn streams(&self) -> bool {
        self.stored.batch && !self.manner.json && self.stored.output.is_none()
    }

    async fn session(
        &self,
        engine: &Engine,
        new: NewRun,
        file: Option<ResultsFile>,
        questions: &mut Questions,
        shown: &mut Shown,
    ) -> Result<Ended, Invalid> {
        let quiet = self.manner.is_quiet();
        let interrupts = Interrupts::listen()?;
        let events = (!quiet && !self.stored.batch).then(|| new.events());
        let draft = (events.is_some() && console::user_attended_stderr()).then(|| new.draft());
        let run = Arc::new(new.start());
        tokio::spawn(interrupts.cancel(run.clone()));
        let keeping = file.map(|file| tokio::spawn(file.keep(run.clone())));
        let results = self.streams().then(|| run.results());
        let watch =
            Watch { team: engine.team(), run: &run, events, draft, results, questions, shown };
        let streamed = watch.until_the_end(quiet).await;
        let report = run.report().await;
        let unkept = match keeping {
            Some(keeping) => keeping.await.unwrap_or_else(|error| Err(error.to_string())).err(),
            None => None,
        };
        Ok(Ended { report, progress: run.progress(), streamed, unkept })
    }

    pub(crate) fn conclude(
        &self,
        ended: Ended,
        team: Option<&remuda_team::Team>,
        file: Option<&Path>,
    ) -> Exit {
        let Ended { mut report, progress, streamed, unkept } = ended;
        let (json, quiet, batch) = (self.manner.json, self.manner.is_quiet(), self.stored.batch);
        if let Some(why) = unkept.as_deref() {
            (report.status, report.reason, report.detail) =
                (Status::Failed, Some(why.into()), None);
        }
        report.mask(secrets::mask);
        let printed = match &report.output {
            _ if json => out::json(&report),
            Some(answer) if !batch => out::print(answer),
            _ if batch && unkept.is_some() => {
                report.results.iter().try_for_each(watch::print_result)
            }
            _ => streamed,
        };
        let kept_in = file.filter(|_| unkept.is_none());
        if !quiet {
            if json || !batch && report.output.is_some() {
                out::note("");
            }
            out::note(summary::whole(&report, team, kept_in));
        } else if report.status != Status::Completed {
            out::note(summary::ending(&report));
        }
        if self.journal.is_some() {
            let advice = onward::advice(&report, &progress, self.state);
            advice.iter().for_each(|line| out::note(format_args!("  {line}")));
        } else if report.status == Status::Waiting {
            out::note("  With --no-journal, only a run at a terminal can ask about held calls.");
        }
        out::settle(printed, report.status.into())
    }
}
