//! `remuda resume`.

use std::path::{Path, PathBuf};

use remuda::{Journal, RunId, RunStatus, SqliteJournal, Status};
use remuda_journal::Summary;
use remuda_team::printable;

use crate::{
    cluster,
    exit::{Exit, Invalid},
    follow::{self, Ended, Follower, Manner},
    out,
    overrides::Budget,
    results_file::ResultsFile,
    secrets, state,
    stored::{self, Stored},
    team_file, watch,
};

const EXAMPLES: &str = "\
Examples:
  remuda resume last
  remuda resume RUN --tokens 2m
  remuda resume RUN --failed --output answers.csv";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Resume {
    /// The run: its id, the start or end of that, or `last`
    run: String,
    /// Try failed inputs again
    #[arg(long)]
    failed: bool,
    /// Go on with all of this team file, even where it allows more than the run's did
    #[arg(long, value_name = "FILE")]
    team: Option<PathBuf>,
    /// Give a value to a variable of --team; repeatable
    #[arg(long, value_name = "NAME=VALUE", value_parser = team_file::assignment, requires = "team")]
    set: Vec<(String, String)>,
    /// Refuse the tools that match from now on; repeatable
    #[arg(long, value_name = "PATTERN")]
    deny_tool: Vec<String>,
    /// Write all of the run's results here [default: the run's own file]
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Let --output replace a file that is not empty
    #[arg(long, requires = "output")]
    overwrite: bool,
    #[command(flatten)]
    pub(super) manner: Manner,
    #[command(flatten)]
    budget: Budget,
}

impl Resume {
    pub(super) fn execute(self, state: Option<PathBuf>) -> Result<Exit, Invalid> {
        follow::block_on(self.resume(state.as_deref()))
    }

    async fn resume(&self, state: Option<&Path>) -> Result<Exit, Invalid> {
        let (journal, run) = state::find(state, &self.run)?;
        let (session, mut stored) = Stored::load(&journal, &run)?;
        let own_output = stored.output.clone();
        stored.output = self.output.as_deref().map(stored::absolute).transpose()?.or(stored.output);
        let mut follower =
            Follower { manner: &self.manner, state, journal: Some(journal.clone()), stored };
        if journal.status(&run)? == RunStatus::Ended(Status::Completed) {
            return self.report(&follower, &journal, run, own_output.as_deref());
        }
        let has_terms = self.failed || self.team.is_some() || self.budget.is_set();
        if cluster::attach()? && has_terms {
            let message = format!("the run {run} is under way, so its terms cannot change");
            return Err(Invalid::new(message)
                .hint("without --failed, --team or a budget, `resume` follows it"));
        }
        // Before the team is built, which can fail for a lesser reason.
        drop(journal.lease(&run)?);

        let stored = &mut follower.stored;
        let tightenings = stored.tightenings.len();
        let draft = match &self.team {
            Some(path) => stored.adopt(path, &self.set)?,
            // A cluster's nodes have the file that the run was started with, or refuse it.
            None if cluster::address().is_some() => stored.base()?,
            None => {
                for note in stored.catch_up(&session)? {
                    out::note(format_args!("note: {}", printable(&secrets::mask(&note))));
                }
                stored.base()?
            }
        };
        stored.overrides.add(self.budget, &self.deny_tool);
        let denies_more = stored.tightenings.len() > tightenings || !self.deny_tool.is_empty();
        let how =
            remuda::Resume { failed: self.failed, accept_team: self.team.is_some() || denies_more };
        let built = follower.build(draft, |team| team.align(&session.cast)).await?;
        let new = built.0.resume(&run, how)?;
        if journal.session(&run)? != session {
            return Err(Invalid::new("another process has just resumed this run").hint("try again"));
        }
        let new = follower.prepare(new)?;
        let file = self.open(&follower.stored, own_output.as_deref())?;
        let warnings = if self.team.is_some() { built.0.team().warnings() } else { &[] };
        follower.announce(&built.0, &new, warnings, &[]);
        follower.follow(built, new, file).await
    }

    fn open(&self, stored: &Stored, own: Option<&Path>) -> Result<Option<ResultsFile>, Invalid> {
        let open = |path| match own {
            Some(own) if own == path || same_file::is_same_file(own, path).unwrap_or(false) => {
                ResultsFile::reopen(path, stored)
            }
            _ => {
                let sources = [
                    (Some(&*stored.path), "the team file"),
                    (stored.inputs.as_deref(), "the inputs file"),
                ];
                let path = self.output.as_deref().unwrap_or(path);
                ResultsFile::open(path, &sources, self.overwrite, stored)
            }
        };
        stored.output.as_deref().map(open).transpose()
    }

    /// Tells of a completed run again. That needs no team or key, and adds nothing to the journal.
    fn report(
        &self,
        follower: &Follower<'_>,
        journal: &SqliteJournal,
        run: RunId,
        own_output: Option<&Path>,
    ) -> Result<Exit, Invalid> {
        let stored = &follower.stored;
        secrets::learn(stored);
        let mut summary = Summary::default();
        journal.scan(&run, &mut |event| summary.apply(&event))?;
        let report = summary.report(run);
        // The process may have died between the end of the run and its last row.
        let file = self.open(stored, own_output)?;
        let rows: Vec<_> = (0..).map_while(|nth| summary.result(nth).cloned()).collect();
        let unkept = file.and_then(|file| file.complete(&rows).err());
        let mut shown = report.results.iter().filter(|_| follower.streams());
        let streamed = shown.try_for_each(watch::print_result);
        let ended = Ended { report, progress: summary.progress(), streamed, unkept };
        Ok(follower.conclude(ended, None, None))
    }
}
