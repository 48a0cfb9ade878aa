//! `remuda memory`.

use std::{io, path::PathBuf};

use remuda::{
    RunId, Text,
    memory::{Entry, Kept, unix_ms},
};
use serde_json::{Value, json};

use crate::{
    cluster,
    exit::{Exit, Invalid},
    out, state, text,
};

const EXAMPLES: &str = "\
Examples:
  remuda memory --user ann               What agents recall for her
  remuda memory history payee            Every version, and the run that wrote it
  remuda memory rollback payee           Have the version before stand again
  remuda memory rollback --run last      Take back all that a run wrote
  remuda memory delete m3f9a1c07be42";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Memory {
    #[command(subcommand)]
    action: Option<Action>,
    #[command(flatten)]
    filter: Filter,
    /// Print the result as one JSON value
    #[arg(long, global = true)]
    pub(super) json: bool,
}

#[derive(clap::Args, Default, PartialEq)]
struct Filter {
    /// Only this principal's
    #[arg(long, value_name = "NAME")]
    user: Option<String>,
    /// Only this tenant's
    #[arg(long, value_name = "NAME")]
    tenant: Option<String>,
    /// Only those that this run wrote to: its id, or `last`
    #[arg(long, value_name = "RUN")]
    run: Option<String>,
    /// Also those that are deleted, expired or kept for one run
    #[arg(long)]
    all: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the entries that later runs can recall (the default)
    List(Filter),
    /// Show every version of an entry
    History {
        /// Its id, or its key if no other has that
        entry: String,
    },
    /// Keep an entry from being recalled; a rollback undoes this
    Delete {
        /// Its id, or its key if no other has that
        entry: String,
        /// Erase it and its history for good
        #[arg(long)]
        purge: bool,
    },
    /// Have an earlier version stand again
    Rollback {
        /// An entry's id, or its key if no other has that
        #[arg(required_unless_present = "run")]
        entry: Option<String>,
        /// The version to go back to [default: the one before]
        #[arg(long, value_name = "N", conflicts_with = "run")]
        to: Option<usize>,
        /// Take back every write of this run: its id, or `last`
        #[arg(long, value_name = "RUN", conflicts_with = "entry")]
        run: Option<String>,
    },
}

impl Memory {
    pub(super) fn execute(self, state: Option<PathBuf>) -> Result<Exit, Invalid> {
        let (state, json) = (state.as_deref(), self.json);
        if self.action.is_some() && self.filter != Filter::default() {
            return Err(Invalid::new("--user, --tenant, --run and --all apply only to the list")
                .hint("name an entry by its id, and put a subcommand's options after it"));
        }
        let journal = || state::holding(state, "memory");
        let shelves = cluster::get()?.map(|cluster| cluster.shelves()).transpose()?;
        shelves.iter().try_for_each(|shelves| Ok::<_, Invalid>(shelves.copy_to(&journal()?)?))?;
        // A cluster has a change before anybody is told of it.
        let changed = |entries: &[Entry], if_none| {
            shelves
                .into_iter()
                .try_for_each(|shelves| Ok::<_, Invalid>(shelves.take_from(&journal()?)?))?;
            Ok::<_, Invalid>(list(entries, json, if_none))
        };
        let written = match self.action.unwrap_or(Action::List(self.filter)) {
            Action::List(filter) => list(&filter.apply(state)?, json, "No memory is stored."),
            Action::History { entry } => history(&journal()?.memory(&entry)?, json),
            Action::Delete { entry, purge: false } => {
                changed(&[journal()?.delete_memory(&entry, "remuda memory delete")?], "")?
            }
            Action::Delete { entry, purge: true } => {
                let erased = Entry { versions: Vec::new(), ..journal()?.purge_memory(&entry)? };
                changed(&[erased], "")?
            }
            Action::Rollback { run: Some(run), .. } => {
                let entries = journal()?.roll_back_memories(&writer(state, &run)?)?;
                changed(&entries, "That run wrote no memory.")?
            }
            Action::Rollback { entry, to, .. } => {
                changed(&[journal()?.roll_back_memory(&entry.unwrap_or_default(), to)?], "")?
            }
        };
        Ok(out::settle(written, Exit::Success))
    }
}

/// The run that `name` stands for. One that has been pruned is still known by its whole id.
fn writer(state: Option<&std::path::Path>, name: &str) -> Result<RunId, Invalid> {
    let (journal, whole) = (state::holding(state, &format!("run {name}"))?, RunId(name.into()));
    cluster::copy(|cluster| cluster.named(name))?;
    journal.find(name).or_else(|unknown| {
        let has_written = journal.memories()?.iter().any(|entry| wrote(&whole, entry));
        has_written.then_some(whole).ok_or(unknown.into())
    })
}

fn wrote(run: &RunId, entry: &Entry) -> bool {
    entry.versions.iter().any(|kept| kept.written.run.as_ref() == Some(run))
}

impl Filter {
    fn apply(&self, state: Option<&std::path::Path>) -> Result<Vec<Entry>, Invalid> {
        let run = self.run.as_deref().map(|run| writer(state, run)).transpose()?;
        let journal = state::existing(state)?;
        let mut entries = journal.map(|it| it.memories()).transpose()?.unwrap_or_default();
        let is = |wanted: &Option<String>, own: &Option<Text>| {
            wanted.is_none() || wanted.as_deref() == own.as_deref()
        };
        entries.retain(|entry| {
            let is_live = entry.shelf.scope.is_lasting() && standing(entry.standing()) == "live";
            is(&self.user, &entry.shelf.user)
                && is(&self.tenant, &entry.shelf.tenant)
                && run.as_ref().map_or(is_live || self.all, |run| wrote(run, entry))
        });
        Ok(entries)
    }
}

fn standing(kept: Option<&Kept>) -> &'static str {
    match kept.map(|kept| &kept.written) {
        None => "gone",
        Some(version) if version.value.is_none() => "deleted",
        Some(version) if version.live(unix_ms()).is_none() => "expired",
        Some(_) => "live",
    }
}

/// An entry with the version that stands, in place of its history.
fn summary(entry: &Entry) -> Value {
    let mut summary = json!({"id": entry.id, "key": entry.key, "value": null});
    for part in [json!(entry.shelf), json!(entry.standing())] {
        part.as_object().into_iter().flatten().for_each(|(key, it)| summary[key] = it.clone());
    }
    summary["state"] = standing(entry.standing()).into();
    summary
}

fn owner(entry: &Entry) -> String {
    let (tenant, user) = (entry.shelf.tenant.as_deref(), entry.shelf.user.as_deref());
    let names: Vec<_> = tenant.into_iter().chain([user.unwrap_or("-")]).map(text::name).collect();
    names.join("/")
}

fn list(entries: &[Entry], json: bool, none: &str) -> io::Result<()> {
    if json {
        return out::json(&entries.iter().map(summary).collect::<Vec<_>>());
    }
    if entries.is_empty() {
        out::note(none);
        return Ok(());
    }
    let row = |entry: &Entry| {
        let live = entry.standing().filter(|&kept| standing(Some(kept)) == "live");
        let value = live.and_then(|kept| kept.written.value.as_deref());
        [
            entry.id.clone(),
            owner(entry),
            entry.shelf.scope.to_string(),
            text::brief(&entry.key, 30),
            value.map_or(format!("({})", standing(entry.standing())), |it| text::brief(it, 50)),
            live.map(|kept| kept.written.label.to_string()).unwrap_or_default(),
            entry.standing().map(|kept| kept.version.to_string()).unwrap_or_default(),
        ]
    };
    let headings = ["id", "user", "scope", "key", "value", "label", "version"];
    let table = text::table(headings, &entries.iter().map(row).collect::<Vec<_>>(), 6);
    out::print(&(table.join("\n") + "\n"))
}

fn history(entry: &Entry, json: bool) -> io::Result<()> {
    if json {
        return out::json(entry);
    }
    let (key, scope) = (text::brief(&entry.key, 128), entry.shelf.scope);
    let mut lines = vec![format!("{}  {key}  (scope {scope}, user {})", entry.id, owner(entry))];
    for kept in entry.versions.iter().rev() {
        let Kept { version, written, rolled_back_unix_ms, .. } = kept;
        let state = match rolled_back_unix_ms {
            Some(when) => format!("rolled back {}", text::date(*when)),
            None if entry.standing() == Some(kept) => standing(Some(kept)).into(),
            None => "replaced".into(),
        };
        let (when, source) =
            (text::date(written.written_unix_ms), text::brief(&written.source, 80));
        let run = written.run.iter().map(|run| format!(" in run {run} ({})", written.label));
        let expiry = written.expires_unix_ms.map(|end| format!(", until {}", text::date(end)));
        lines.push(format!("\nversion {version}: {state}"));
        lines.push(format!("  {when} by {source}{}", run.chain(expiry).collect::<String>()));
        let value = text::lines(written.value.as_deref().unwrap_or("(deleted)"));
        lines.extend(value.lines().map(|line| format!("  │ {line}")));
    }
    out::print(&(lines.join("\n") + "\n"))
}
