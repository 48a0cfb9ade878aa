//! `write_file`.

use std::{
    io::{ErrorKind, Write},
    process,
    sync::atomic::{AtomicU64, Ordering},
};

use cap_std::fs::{Dir, File, OpenOptions, Permissions};

use super::{
    Job,
    open::{PROTECTED, split_file},
};
use crate::Output;

/// How the name of a file that is still being written starts.
pub(super) const UNFINISHED: &str = ".remuda-unfinished-";

impl Job<'_> {
    /// Writes beside the file and renames, so that a reader or a crash sees the old text or the new.
    pub(super) fn write(&self, path: &str, content: &[u8]) -> Result<String, Output> {
        let (folder, name) = split_file(path)?;
        self.admit_length(content.len() as u64)?;
        if self.guard.reserves(&self.tool.root.join(path)) {
            return Err(Output::refused(PROTECTED));
        }
        self.go_on()?;
        let folder = self.folder(folder, true)?;
        let permissions = match folder.symlink_metadata(name) {
            Ok(old) => self.admit_file(&old).map(|()| Some(old.permissions()))?,
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            Err(error) => return Err(error.into()),
        };
        // A rename asks only the folder's permission.
        if permissions.as_ref().is_some_and(Permissions::readonly) {
            return Err(Output::refused("The file is read-only. Write another."));
        }

        let (draft, file) = create_unfinished(&folder)?;
        let written = fill(file, permissions, content).and_then(|()| self.go_on());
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

fn fill(mut file: File, permissions: Option<Permissions>, content: &[u8]) -> Result<(), Output> {
    if let Some(permissions) = permissions {
        // A model's text must not inherit the right to run as the file's owner.
        #[cfg(unix)]
        let permissions = {
            use cap_std::fs::PermissionsExt;
            Permissions::from_mode(permissions.mode() & 0o777)
        };
        file.set_permissions(permissions)?;
    }
    file.write_all(content)?;
    Ok(file.sync_data()?)
}
