//! `remuda approvals`.

use std::path::PathBuf;

use crate::{
    cluster,
    exit::{Exit, Invalid},
    held, out, state, text,
};

const EXAMPLES: &str = "\
Examples:
  remuda approvals
  remuda approvals last --json > held.json";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Approvals {
    /// Only this run's: its id, the start or end of that, or `last`
    run: Option<String>,
    /// Print the list as one JSON value, which `approve --from` reads
    #[arg(long)]
    pub(super) json: bool,
}

impl Approvals {
    pub(super) fn execute(self, state: Option<PathBuf>) -> Result<Exit, Invalid> {
        let state = state.as_deref();
        let calls = match &self.run {
            Some(run) => {
                let (journal, run) = state::find(state, run)?;
                journal.held(Some(&run))?
            }
            None => {
                cluster::copy(|cluster| cluster.holding(None))?;
                state::existing(state)?.map_or(Ok(Vec::new()), |journal| journal.held(None))?
            }
        };
        if self.json {
            return Ok(out::settle(out::json(&calls), Exit::Success));
        }
        if calls.is_empty() {
            out::note("No calls are held.");
            return Ok(Exit::Success);
        }
        let described: Vec<_> = calls.iter().map(|call| held::describe(call) + "\n").collect();
        let written = out::print(&described.join("\n"));
        out::note(format_args!(
            "\n{}. Decide with `{}` or `{}`.",
            text::counted(calls.len() as u64, "held call"),
            state::command(state, "approve ID"),
            state::command(state, "deny ID --reason TEXT"),
        ));
        Ok(out::settle(written, Exit::Success))
    }
}
