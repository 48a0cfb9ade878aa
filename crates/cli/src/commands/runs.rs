//! `remuda runs`.

use std::path::PathBuf;

use crate::{
    cluster,
    exit::{Exit, Invalid},
    out, secrets, state,
    stored::Stored,
    text,
};

const IN_A_TABLE: usize = 20;

const EXAMPLES: &str = "\
Examples:
  remuda runs
  remuda runs --limit 100 --json";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Runs {
    /// How many to list [default: 20, or all with --json]
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// Print the list as one JSON value
    #[arg(long)]
    pub(super) json: bool,
}

impl Runs {
    pub(super) fn execute(self, state: Option<PathBuf>) -> Result<Exit, Invalid> {
        let limit = self.limit.unwrap_or(if self.json { usize::MAX } else { IN_A_TABLE });
        let (mut rows, mut more) = (Vec::new(), false);
        cluster::copy_newest(limit.saturating_add(1))?;
        if let Some(journal) = state::existing(state.as_deref())? {
            rows = journal.runs(limit.saturating_add(1))?;
            more = rows.len() > limit;
            rows.truncate(limit);
            for row in &mut rows {
                let stored = Stored::load(&journal, &row.run).map(|(_, stored)| stored);
                let masker = secrets::of(&stored.unwrap_or_default());
                for text in row.reason.iter_mut().chain([&mut row.task]) {
                    *text = masker.mask(text).into();
                }
            }
        }
        if self.json {
            return Ok(out::settle(out::json(&rows), Exit::Success));
        }
        if rows.is_empty() && !more {
            out::note("No runs are stored.");
            return Ok(Exit::Success);
        }
        let cells = rows.iter().map(|row| {
            [
                row.run.to_string(),
                text::date(row.started_unix_ms),
                format!("{}{}", row.status, if row.simulated { " (simulated)" } else { "" }),
                text::name(&row.team),
                text::brief(&row.task, 40),
                text::number(row.inputs),
                text::number(row.usage.tokens()),
                if row.usage.usd.nanos > 0 { row.usage.usd.to_string() } else { String::new() },
            ]
        });
        let headings = ["run", "started", "status", "team", "task", "inputs", "tokens", "cost"];
        let table = text::table(headings, &cells.collect::<Vec<_>>(), 5);
        let written = out::print(&(table.join("\n") + "\n"));
        if more {
            out::note("There are older runs, which a larger --limit shows.");
        }
        Ok(out::settle(written, Exit::Success))
    }
}
