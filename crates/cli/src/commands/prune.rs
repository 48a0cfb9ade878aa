//! `remuda prune`.

use std::{path::PathBuf, time::Duration};

use remuda_team::units;
use serde_json::json;

use crate::{
    cluster,
    exit::{Exit, Invalid},
    out, state, text,
};

const EXAMPLES: &str = "\
Examples:
  remuda prune --older-than 30d
  remuda prune --older-than 90d --unfinished";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Prune {
    /// Delete the runs in which nothing has happened for this long, such as 30d
    #[arg(long, value_name = "TIME", value_parser = units::duration)]
    older_than: Duration,
    /// Also delete those that are waiting, paused, stopped or interrupted
    #[arg(long)]
    unfinished: bool,
    /// Print the result as one JSON value
    #[arg(long)]
    pub(super) json: bool,
}

impl Prune {
    pub(super) fn execute(self, state: Option<PathBuf>) -> Result<Exit, Invalid> {
        let pruned = match (cluster::get()?, state::existing(state.as_deref())?) {
            (Some(cluster), _) => cluster.prune(self.older_than, self.unfinished)?,
            (None, Some(journal)) => journal.prune(self.older_than, self.unfinished)?,
            (None, None) => 0,
        };
        let written = if self.json {
            out::json(&json!({"pruned": pruned}))
        } else {
            out::print(&format!("Deleted {}.\n", text::counted(pruned, "run")))
        };
        Ok(out::settle(written, Exit::Success))
    }
}
