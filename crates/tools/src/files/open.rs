//! Opening what a path names, and nothing else. No message here holds a path of the host.

use std::{
    ffi::OsStr,
    io::{self, ErrorKind},
    path::Path,
    sync::Arc,
};

use cap_fs_ext::{DirExt, FollowSymlinks, OpenOptionsFollowExt, OpenOptionsSyncExt};
use cap_std::{
    ambient_authority,
    fs::{Dir, File, Metadata, OpenOptions},
};

use super::{
    Job,
    guard::{Identity, identity, identity_at},
};
use crate::Output;

pub(super) const PROTECTED: &str =
    "The path belongs to the team's own files, which no tool may reach. Use other files.";

impl From<io::Error> for Output {
    fn from(error: io::Error) -> Self {
        Self::error(match error.kind() {
            ErrorKind::NotFound => "There is no such file or folder.".into(),
            kind => format!("The path cannot be used: {kind}."),
        })
    }
}

/// A root that was admitted. While it is open, no other folder can get its identity.
pub(super) struct KnownRoot {
    folder: Arc<Dir>,
    identity: Identity,
    /// What was protected then.
    protected: Vec<Identity>,
}

/// The folder and the name of a path.
pub(super) fn split(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or(("", path))
}

impl Job<'_> {
    /// Opens a folder of the root.
    pub(super) fn folder(&self, path: &str, create: bool) -> Result<Arc<Dir>, Output> {
        self.descend(self.root(create)?, Path::new(path).iter(), create)
    }

    /// The way down starts at the top of the file system, so that a root which lies in a protected folder, or
    /// has been replaced by a link, is refused like any other path. It is taken again once either has changed.
    fn root(&self, create: bool) -> Result<Arc<Dir>, Output> {
        let root = &self.tool.root;
        let now = identity_at(root, false);
        if let Some(known) = &*self.tool.known_root.lock()
            && Some(known.identity) == now
            && known.protected == self.guard.identities
        {
            return Ok(known.folder.clone());
        }
        let top = root.ancestors().last().unwrap_or(root);
        let start = Dir::open_ambient_dir(top, ambient_authority())?.into();
        let folder = self.descend(start, root.iter().skip(top.iter().count()), create)?;
        *self.tool.known_root.lock() = Some(KnownRoot {
            identity: identity(&folder.dir_metadata()?),
            protected: self.guard.identities.clone(),
            folder: folder.clone(),
        });
        Ok(folder)
    }

    fn descend<'n>(
        &self,
        start: Arc<Dir>,
        mut names: impl Iterator<Item = &'n OsStr>,
        create: bool,
    ) -> Result<Arc<Dir>, Output> {
        names.try_fold(start, |parent, name| {
            if create && parent.symlink_metadata(name).is_err() {
                // Another call may be making the same folder.
                parent.create_dir(name).or_else(|e| {
                    if e.kind() == ErrorKind::AlreadyExists { Ok(()) } else { Err(e) }
                })?;
            }
            self.enter(&parent, name)
        })
    }

    pub(super) fn enter(&self, parent: &Dir, name: &OsStr) -> Result<Arc<Dir>, Output> {
        let folder = parent.open_dir_nofollow(name).or_else(|error| {
            self.admit(&parent.symlink_metadata(name)?)?;
            Err(Output::from(error))
        })?;
        self.admit(&folder.dir_metadata()?)?;
        Ok(folder.into())
    }

    /// Opens a file for reading, and gives its length.
    pub(super) fn file(&self, folder: &Dir, name: &str) -> Result<(File, u64), Output> {
        // Merely opening a device can have effects, so it is looked at first. The handle is what counts.
        self.admit_readable(&folder.symlink_metadata(name)?)?;
        let file = folder.open_with(
            name,
            OpenOptions::new().read(true).follow(FollowSymlinks::No).nonblock(true),
        )?;
        let metadata = file.metadata()?;
        self.admit_readable(&metadata)?;
        Ok((file, metadata.len()))
    }

    pub(super) fn admit_readable(&self, metadata: &Metadata) -> Result<(), Output> {
        self.admit_file(metadata)?;
        self.admit_length(metadata.len())
    }

    pub(super) fn admit_file(&self, metadata: &Metadata) -> Result<(), Output> {
        self.admit(metadata)?;
        if metadata.is_dir() { Err(not_a_file()) } else { Ok(()) }
    }

    pub(super) fn admit_length(&self, bytes: u64) -> Result<(), Output> {
        match self.tool.max_file_bytes {
            max if bytes > max => Err(Output::refused(format!(
                "The file is too large: {bytes} bytes, and `max_file_bytes` is {max}."
            ))),
            _ => Ok(()),
        }
    }

    fn admit(&self, metadata: &Metadata) -> Result<(), Output> {
        let refusal = if metadata.is_symlink() {
            "The path goes through a symbolic link, and file tools follow none. Use the file's real path."
        } else if !metadata.is_file() && !metadata.is_dir() {
            "The path is not a regular file. Use other files."
        } else if self.guard.protects(metadata) {
            PROTECTED
        } else {
            return Ok(());
        };
        Err(Output::refused(refusal))
    }
}

fn not_a_file() -> Output {
    Output::error("The path is a folder. Give the path of a file.")
}

/// The folder and the name of a path that must be a file's.
pub(super) fn split_file(path: &str) -> Result<(&str, &str), Output> {
    if path.is_empty() { Err(not_a_file()) } else { Ok(split(path)) }
}
