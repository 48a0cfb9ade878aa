//! Who may write a run. A lease is a lock on a file, which the system lets go when its process dies.

use std::{
    collections::BTreeSet,
    fs::{self, File, TryLockError},
    io,
    path::{Path, PathBuf},
};

use remuda_types::RunId;

use super::file::{Fault, private};

const SUFFIX: &str = ".remuda-lease";

/// Refuses an id that could not safely be part of a file's name.
pub(super) fn check_name(run: &RunId) -> Result<(), Fault> {
    let plain = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_');
    if (1..=128).contains(&run.0.len()) && run.0.bytes().all(plain) {
        return Ok(());
    }
    Err(Fault::Refused(format!("{:?} is not the id of a run", run.0)))
}

/// Unlocks explicitly, because a child process that is being started shares the open file.
struct Locked(File);

impl Drop for Locked {
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}

/// A brief lock on the state directory. Leases are taken, probed and removed only under it, so a
/// probe is never mistaken for a holder, and nobody locks a file that is being removed.
pub(super) struct Gate<'a> {
    directory: &'a Path,
    _locked: Locked,
}

impl<'a> Gate<'a> {
    pub(super) fn enter(directory: &'a Path) -> io::Result<Self> {
        let file = if cfg!(unix) {
            File::open(directory)?
        } else {
            private().create(true).open(directory.join("journal.lock"))?
        };
        file.lock()?;
        Ok(Self { directory, _locked: Locked(file) })
    }

    pub(super) fn take(&self, run: &RunId) -> Result<Held, Fault> {
        let path = self.directory.join(format!("{run}{SUFFIX}"));
        match try_lock(private().create(true).open(&path)?)? {
            Some(locked) => Ok(Held { path, locked: Some(locked) }),
            None => Err(Fault::Refused(format!("the run {run} is under way"))),
        }
    }

    /// The ids of the runs that are leased.
    pub(super) fn leased(&self) -> io::Result<BTreeSet<String>> {
        self.probe(|_| {})
    }

    /// Removes the files that killed processes left. One that stays does no harm.
    pub(super) fn sweep(&self) {
        let _ = self.probe(|path| drop(fs::remove_file(path)));
    }

    fn probe(&self, on_free: impl Fn(&Path)) -> io::Result<BTreeSet<String>> {
        let mut leased = BTreeSet::new();
        for entry in fs::read_dir(self.directory)? {
            let path = entry?.path();
            let name = path.file_name().and_then(|name| name.to_str());
            let Some(run) = name.and_then(|name| name.strip_suffix(SUFFIX)) else { continue };
            match try_lock(File::open(&path)?)? {
                Some(_) => on_free(&path),
                None => drop(leased.insert(run.to_owned())),
            }
        }
        Ok(leased)
    }
}

fn try_lock(file: File) -> io::Result<Option<Locked>> {
    match file.try_lock() {
        Ok(()) => Ok(Some(Locked(file))),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

/// One run's lease.
pub(super) struct Held {
    path: PathBuf,
    locked: Option<Locked>,
}

impl Drop for Held {
    fn drop(&mut self) {
        if let Some(Ok(_gate)) = self.path.parent().map(Gate::enter) {
            self.locked = None;
            let _ = fs::remove_file(&self.path);
        }
    }
}
