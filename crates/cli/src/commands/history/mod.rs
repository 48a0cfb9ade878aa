//! The commands that read what a run did, and the one that takes it back.

mod audit;
mod explain;
mod replay;
mod show;
mod undo;

use std::path::{Path, PathBuf};

use remuda::{History, Masker, RunId, SqliteJournal};
use serde::Serialize;

use crate::{
    cluster,
    exit::{Exit, Invalid},
    out, secrets, state,
    stored::Stored,
    text,
};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Show a run's tasks, what each spent, and what was said
    Show(show::Show),
    /// Say why calls were allowed, held or denied
    Explain(explain::Explain),
    /// Export a run's decisions as JSON Lines
    Audit(audit::Audit),
    /// Decide a past run again under another team, calling nothing
    Replay(replay::Replay),
    /// Take back a run's writes, and the calls of tools that declare `undo`
    Undo(undo::Undo),
}

impl Command {
    fn subject(&self) -> &Subject {
        match self {
            Self::Show(show) => &show.subject,
            Self::Explain(explain) => &explain.subject,
            Self::Audit(audit) => &audit.subject,
            Self::Replay(replay) => &replay.subject,
            Self::Undo(undo) => &undo.subject,
        }
    }

    pub(super) fn wants_json(&self) -> bool {
        self.subject().json
    }

    pub(super) fn execute(self, state: Option<PathBuf>) -> Result<Exit, Invalid> {
        if matches!(self, Self::Undo(_)) && cluster::address().is_some() {
            return Err(Invalid::new(
                "a cluster's run cannot be undone: its writes are on many machines",
            ));
        }
        let found = Found::new(state.as_deref(), &self.subject().run)?;
        match self {
            Self::Show(show) => show.execute(&found),
            Self::Explain(explain) => explain.execute(&found),
            Self::Audit(audit) => audit.execute(&found),
            Self::Replay(replay) => replay.execute(&found),
            Self::Undo(undo) => undo.execute(&found),
        }
    }
}

#[derive(clap::Args)]
struct Subject {
    /// The run: its id, the start or end of that, or `last`
    #[arg(value_name = "RUN")]
    run: String,
    /// Print the result as one JSON value
    #[arg(long)]
    json: bool,
}

impl Subject {
    /// Prints `value` as JSON, or else the lines for people, which may hold any foreign text.
    fn print<T: Serialize>(
        &self,
        value: &T,
        lines: impl FnOnce(&T) -> Vec<String>,
        exit: Exit,
    ) -> Result<Exit, Invalid> {
        let written = if self.json {
            out::json(value)
        } else {
            out::print(&(text::lines(&lines(value).join("\n")) + "\n"))
        };
        Ok(out::settle(written, exit))
    }
}

/// A stored run, and what masks its secrets.
struct Found {
    journal: SqliteJournal,
    run: RunId,
    masker: &'static Masker,
}

impl Found {
    fn new(state: Option<&Path>, run: &str) -> Result<Self, Invalid> {
        let (journal, run) = state::find(state, run)?;
        // A run that another program started names no variables.
        secrets::learn(&Stored::of(&*journal.session(&run)?).unwrap_or_default());
        Ok(Self { journal, run, masker: secrets::masker() })
    }

    /// It is kept until the process ends, which frees a large run sooner than dropping it would.
    fn history(&self) -> Result<&'static History, Invalid> {
        Ok(Box::leak(Box::new(History::read(&self.journal, &self.run)?)))
    }
}

/// The line that says how many `noun`s are left out, if any are.
fn left_out(count: u64, noun: &str) -> Option<String> {
    (count > 0).then(|| {
        format!("… {} left out, which a larger --limit shows.", text::counted(count, noun))
    })
}
