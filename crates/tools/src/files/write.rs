//! `write_file`.

use std::{
    io::{ErrorKind, Write},
    process,
    sync::atomic::{AtomicU64, Ordering},
};

use cap_std::fs::{Dir, File, OpenOptions};

use super::{
    Job,
    open::{PROTECTED, split_file},
    restore,
};
use crate::Output;

/// How the name of a file that is still being written starts.
pub(super) const UNFINISHED: &str = ".remuda-unfinished-";

impl Job<'_> {
    /// Writes beside the file and renames, so that a reader or a crash sees the old text or the new.
    /// The file keeps its permissions, and a new one gets `mode` if that is given.
    pub(super) fn write(
        &self,
        path: &str,
        content: &[u8],
        mode: Option<u32>,
    ) -> Result<String, Output> {
        let (folder, name) = split_file(path)?;
        self.admit_length(content.len() as u64)?;
        if self.guard.reserves(&self.tool.root.join(path)) {
            return Err(Output::refused(PROTECTED));
        }
        self.go_on()?;
        let folder = self.folder(folder, true)?;
        let old = match folder.symlink_metadata(name) {
            Ok(old) => self.admit_file(&old).map(|()| Some(old))?,
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            Err(error) => return Err(error.into()),
        };
        // A rename asks only the folder's permission.
        if old.as_ref().is_some_and(|old| old.permissions().readonly()) {
            return Err(Output::refused("The file is read-only. Write another."));
        }

        let (draft, file) = create_unfinished(&folder)?;
        let written = fill(file, old.as_ref().map_or(mode, restore::mode), content)
            .and_then(|()| self.go_on());
        if let Err(failure) = written.and_then(|()| Ok(folder.rename(&draft, &folder, name)?)) {
            folder.remove_file(&draft).ok();
            return Err(failure);
        }
        Ok(format!("Wrote {} bytes to {path}.", content.len()))
    }
}

fn create_unfinished(folder: &Dir) -> Result<(String, File), Output> {
    static COUNT: AtomicU64 = AtomicU64::new(0);
    loop {
        let name =
            format!("{UNFINISHED}{}-{}", process::id(), COUNT.fetch_add(1, Ordering::Relaxed));
        match folder.open_with(&name, OpenOptions::new().write(true).create_new(true)) {
            // A process that had the same id was killed while writing.
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            opened => return Ok((name, opened?)),
        }
    }
}

fn fill(mut file: File, _mode: Option<u32>, content: &[u8]) -> Result<(), Output> {
    #[cfg(unix)]
    if let Some(mode) = _mode {
        file.set_permissions(cap_std::fs::PermissionsExt::from_mode(mode))?;
    }
    file.write_all(content)?;
    Ok(file.sync_data()?)
}
