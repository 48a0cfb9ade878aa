//! `remuda labels`.

use std::path::PathBuf;

use remuda_team::{place, printable, resolve};
use serde_json::json;

use crate::{
    cluster,
    exit::{Exit, Invalid},
    out, state, text,
};

const EXAMPLES: &str = "\
Examples:
  remuda labels                      Every file and store that has one
  remuda labels output/report.md
  remuda labels output --clear       After you have read what is there";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Labels {
    /// A file, a folder, or a server's store as it is listed
    #[arg(value_name = "PATH")]
    path: Option<PathBuf>,
    /// Forget the labels of PATH and of all that is beneath it
    #[arg(long, requires = "path")]
    clear: bool,
    /// Print the result as one JSON value
    #[arg(long)]
    pub(super) json: bool,
}

impl Labels {
    pub(super) fn execute(self, state: Option<PathBuf>) -> Result<Exit, Invalid> {
        let located = |path: &PathBuf| match ["server:", "team:"]
            .iter()
            .any(|it| path.to_string_lossy().starts_with(it))
        {
            true => Ok(place(path)),
            false => std::path::absolute(path).map(|path| place(&resolve(&path))),
        };
        let place = self.path.as_ref().map(located).transpose().map_err(Invalid::new)?;
        let (mut labels, mut cleared) = (std::collections::BTreeMap::new(), 0);
        if let Some(journal) = state::existing(state.as_deref())? {
            let cluster = cluster::get()?;
            cluster.iter().try_for_each(|cluster| cluster.copy_labels(&journal))?;
            labels = journal.labels(place.as_deref())?;
            if let Some(place) = place.as_deref().filter(|_| self.clear) {
                journal.clear_labels(place)?;
                let before = std::mem::replace(&mut labels, journal.labels(Some(place))?);
                let gone: Vec<_> =
                    before.into_keys().filter(|it| !labels.contains_key(it)).collect();
                cleared = gone.len() as u64;
                cluster.into_iter().try_for_each(|cluster| cluster.clear_labels(gone.clone()))?;
            }
        }
        let written = if self.json {
            let labels =
                labels.iter().map(|(place, label)| json!({"place": place, "label": label}));
            out::json(&json!({"labels": labels.collect::<Vec<_>>(), "cleared": cleared}))
        } else {
            let rows = labels.iter().map(|(place, label)| [label.to_string(), printable(place)]);
            let rows: Vec<_> = rows.collect();
            let mut lines = Vec::new();
            if self.clear {
                let left = if rows.is_empty() {
                    ""
                } else {
                    " Those of the folders above it still apply:"
                };
                lines.push(format!("Cleared {}.{left}", text::counted(cleared, "label")));
            } else if rows.is_empty() {
                lines.push("No label is recorded.".into());
            }
            if !rows.is_empty() {
                lines.extend(text::table(["label", "place"], &rows, 2));
            }
            out::print(&(lines.join("\n") + "\n"))
        };
        Ok(out::settle(written, Exit::Success))
    }
}
