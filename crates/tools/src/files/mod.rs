//! The built-in file tools.
//!
//! A path is opened one name at a time, each beneath the handle of its folder, and no symbolic link
//! is followed. So the path that the scope judged is the path that is opened, whatever changes on
//! disk meanwhile.

mod change;
mod crew;
mod find;
mod guard;
mod masks;
mod open;
mod plan;
mod read;
mod restore;
mod walk;
mod write;

use std::{
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use parking_lot::{Mutex, MutexGuard};
use remuda_policy::{FileScope, guard::Secrets};
use remuda_team::{Builtin, Team};
use remuda_types::ToolId;
use serde_json::Value;

pub(crate) use self::crew::Crew;
pub use self::plan::{Plan, Step};
use self::{change::Edit, crew::Unfinished, guard::Guard, open::KnownRoot};
use crate::{Output, output::Bounds};

pub(crate) struct FileTool {
    pub(crate) builtin: Builtin,
    pub(crate) root: PathBuf,
    pub(crate) scope: Arc<FileScope>,
    pub(crate) protected: Arc<[PathBuf]>,
    pub(crate) max_file_bytes: u64,
    secrets: Secrets,
    pub(crate) bounds: Bounds,
    known_root: Mutex<Option<KnownRoot>>,
}

/// What no file tool of `team` may reach: its file, and these `others`.
pub(crate) fn protected(team: &Team, others: &[PathBuf]) -> Arc<[PathBuf]> {
    let all = others.iter().map(PathBuf::as_path).chain(team.file()).map(remuda_team::resolve);
    // Each costs every call a look at the disk.
    all.collect::<std::collections::BTreeSet<_>>().into_iter().collect()
}

impl FileTool {
    /// `None` for any other kind of tool.
    pub(crate) fn new(team: &Team, tool: ToolId, protected: &Arc<[PathBuf]>) -> Option<Self> {
        let (spec, contract) = (team.tool_spec(tool), team.policy().contract(tool));
        Some(Self {
            builtin: spec.builtin?,
            root: team.tool(tool).root.clone()?,
            scope: contract.scope.clone()?,
            protected: protected.clone(),
            max_file_bytes: spec.max_file_bytes(),
            secrets: team.policy().guards().outgoing.secrets.clone(),
            bounds: Bounds::new(spec, contract.effect),
            known_root: Mutex::default(),
        })
    }

    pub(crate) async fn run(self: Arc<Self>, arguments: Value, crew: &Crew) -> Output {
        let (bounds, waiter) = (self.bounds, Waiter(Arc::default()));
        let abandoned = waiter.0.clone();
        let work =
            move || self.work(&arguments, &abandoned).map_or_else(|failure| failure, Output::ok);
        crew.run(bounds.timeout, work).await.unwrap_or_else(|why| match why {
            Unfinished::Interrupted => bounds.interrupted("was interrupted"),
            Unfinished::TimedOut => bounds.timed_out(),
        })
    }

    fn work(&self, arguments: &Value, abandoned: &AtomicBool) -> Result<String, Output> {
        let text = |name| arguments[name].as_str().unwrap_or_default();
        // JSON Schema takes `3.0` for an integer.
        let offset = arguments["offset"].as_f64().map_or(0, |offset| offset as u64);
        self.on_path(text("path"), abandoned, |job, path| {
            let _turn = self.builtin.changes_files().then(|| job.turn(path));
            match self.builtin {
                Builtin::ListFiles => job.list(path, offset),
                Builtin::ReadFile => job.read(path, offset),
                Builtin::SearchFiles => job.search(path, text("query"), arguments["regex"] == true),
                Builtin::WriteFile => {
                    job.write(path, job.unmasked(path, text("content"))?.as_bytes(), None)
                }
                Builtin::EditFile => job.edit(path, Edit::of(arguments)),
                Builtin::MoveFile => job.rename(path, text("to")),
                Builtin::DeleteFile => job.delete(path),
                _ => Err(Output::refused("This is not a file tool.")),
            }
        })
    }

    fn on_path<T>(
        &self,
        path: &str,
        abandoned: &AtomicBool,
        work: impl FnOnce(&Job<'_>, &str) -> Result<T, Output>,
    ) -> Result<T, Output> {
        let path = self.scope.check(path).map_err(Output::refused)?;
        work(&Job { tool: self, guard: Guard::new(&self.protected), abandoned }, &path)
    }
}

/// Tells the thread when nobody waits for its result any more.
struct Waiter(Arc<AtomicBool>);

impl Drop for Waiter {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

/// One call, on its thread. Its paths have passed the scope and are in normal form.
struct Job<'a> {
    tool: &'a FileTool,
    guard: Guard<'a>,
    abandoned: &'a AtomicBool,
}

impl Job<'_> {
    /// Changes to one file take turns, whatever their tool or team, or of two edits one could be lost.
    fn turn(&self, path: &str) -> MutexGuard<'static, ()> {
        static TURNS: [Mutex<()>; 64] = [const { Mutex::new(()) }; 64];
        let file = self.tool.root.join(path).to_string_lossy().to_lowercase();
        let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(file);
        TURNS[hash as usize % TURNS.len()].lock()
    }

    fn go_on(&self) -> Result<(), Output> {
        if self.abandoned.load(Ordering::Relaxed) {
            Err(Output::error("The call was cancelled."))
        } else {
            Ok(())
        }
    }
}
