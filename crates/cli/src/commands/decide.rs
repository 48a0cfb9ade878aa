//! `remuda approve` and `remuda deny`.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    env,
    path::PathBuf,
};

use remuda::{Answer, EventKind, Journal, RunId, RunStatus, SqliteJournal, Status};
use remuda_team::printable;
use serde_json::json;

use crate::{
    cluster,
    exit::{Exit, Invalid},
    out,
    reviewed::{self, Entry},
    state, text,
};

#[derive(clap::Args)]
pub(crate) struct Calls {
    /// Ids from `remuda approvals`. All are decided, or none
    #[arg(value_name = "ID", required_unless_present = "from")]
    ids: Vec<String>,
    /// A reviewed list (or `-`): one id on each line, or entries of `remuda approvals --json`
    #[arg(long, value_name = "FILE")]
    from: Option<PathBuf>,
    /// Print the result as one JSON value
    #[arg(long)]
    pub(super) json: bool,
}

const DENY_EXAMPLES: &str = "\
Examples:
  remuda deny ID --reason \"That is not our customer.\"";

#[derive(clap::Args)]
#[command(after_help = DENY_EXAMPLES)]
pub(crate) struct Deny {
    #[command(flatten)]
    pub(super) calls: Calls,
    /// What the agent is told
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
}

impl Deny {
    pub(super) fn execute(self, state: Option<PathBuf>) -> Result<Exit, Invalid> {
        let reason = self.reason.map(Into::into);
        self.calls.decide(state, Answer::denial(user(), reason))
    }
}

const APPROVE_EXAMPLES: &str = "\
Examples:
  remuda approve ID
  remuda approve --from held.json";

#[derive(clap::Args)]
#[command(after_help = APPROVE_EXAMPLES)]
pub(crate) struct Approve {
    #[command(flatten)]
    pub(super) calls: Calls,
    /// Also accept each call's `endorsable` values for the rest of its run
    #[arg(long)]
    endorse: bool,
}

impl Approve {
    pub(super) fn execute(self, state: Option<PathBuf>) -> Result<Exit, Invalid> {
        self.calls.decide(state, Answer { endorse: self.endorse, ..Answer::approval(user()) })
    }
}

impl Calls {
    fn decide(self, state: Option<PathBuf>, answer: Answer) -> Result<Exit, Invalid> {
        let (state, entries) = (state.as_deref(), self.entries()?);
        let ids: Vec<_> = entries.iter().map(|entry| entry.id.clone()).collect();
        let first = text::brief(ids.first().map_or("", String::as_str), 40);
        let journal = state::holding(state, &format!("held call {first}"))?;
        cluster::copy(|cluster| cluster.holding(Some(&ids)))?;
        if self.from.is_some() {
            let held = journal.held(None)?;
            let held: HashMap<_, _> = held.iter().map(|call| (&call.id, call)).collect();
            for entry in &entries {
                held.get(&entry.id).map_or(Ok(()), |call| entry.agrees_with(call))?;
            }
        }
        let verb = if answer.approved { "approved" } else { "denied" };
        let calls = journal
            .answer(&ids, answer.clone())
            .map_err(|error| Invalid::new(error).hint("nothing was decided"))?;
        let runs: BTreeSet<_> = calls.iter().map(|call| &call.run).collect();
        if let Some(cluster) = cluster::get()? {
            for &run in &runs {
                let own = calls.iter().filter(|call| call.run == *run).map(|call| call.id.clone());
                cluster.answer(run, &own.collect::<Vec<_>>(), &answer)?;
            }
        }
        let written = if self.json {
            let endorsed: Vec<_> = calls.iter().flat_map(|call| answer.endorsed(call)).collect();
            out::json(
                &json!({"status": verb, "by": answer.by, "approvals": calls, "endorsed": endorsed}),
            )
        } else {
            let lines = calls.iter().map(|call| {
                let endorsed = answer.endorsed(call).iter();
                let endorsed =
                    endorsed.map(|it| format!("  endorsed: {}\n", printable(&it.to_string())));
                let (id, action) = (printable(&call.id), printable(&call.action));
                format!("{id} {verb}: {action}\n{}", endorsed.collect::<String>())
            });
            out::print(&lines.collect::<String>())
        };
        let wakes =
            |status| cluster::address().is_some() && status == RunStatus::Ended(Status::Waiting);
        for run in runs {
            // The decision stands even if this cannot be read.
            out::note(
                if journal.status(run).is_ok_and(|it| it == RunStatus::Running || wakes(it)) {
                    format!("Run {run} is under way, and goes on by itself.")
                } else if is_undone(&journal, run) {
                    format!("Run {run} was undone, so it cannot go on.")
                } else {
                    format!("To go on: {}", state::command(state, &format!("resume {run}")))
                },
            );
        }
        Ok(out::settle(written, Exit::Success))
    }

    fn entries(&self) -> Result<Vec<Entry>, Invalid> {
        let mut entries: Vec<_> = self.ids.iter().map(|id| Entry::new(id)).collect();
        entries.extend(self.from.as_deref().map(reviewed::read).transpose()?.unwrap_or_default());
        let mut seen = HashSet::new();
        match entries.iter().find(|entry| !seen.insert(&entry.id)) {
            Some(Entry { id, .. }) => {
                Err(Invalid::new(format_args!("{} is given twice", text::brief(id, 40)))
                    .hint("nothing was decided"))
            }
            None => Ok(entries),
        }
    }
}

/// Whether the engine would refuse to resume `run`. An undo that failed changed nothing.
fn is_undone(journal: &SqliteJournal, run: &RunId) -> bool {
    let mut undone = HashSet::new();
    let read = journal.scan(run, &mut |event| match event.kind {
        EventKind::Undoing { call } | EventKind::Undone { call, error: None } => {
            undone.insert((event.origin.map(|origin| origin.task), call));
        }
        EventKind::Undone { call, .. } => {
            _ = undone.remove(&(event.origin.map(|origin| origin.task), call))
        }
        _ => {}
    });
    read.is_ok() && !undone.is_empty()
}

/// Anyone can set the name, so the id that the system vouches for goes with it.
fn user() -> String {
    let name = ["USER", "LOGNAME", "USERNAME"].into_iter().find_map(|name| env::var(name).ok());
    let name = name.unwrap_or_else(|| "user".into());
    #[cfg(unix)]
    let name = format!("{name} (uid {})", rustix::process::getuid().as_raw());
    name
}
