//! The files that no tool may reach: the team's own, and the state directory.

use std::{
    cell::OnceCell,
    collections::HashSet,
    fs,
    path::{Component, Path, PathBuf},
};

use cap_fs_ext::MetadataExt;
use cap_std::fs::Metadata;

/// How many protected files are compared with a file that has several names.
const MAX_CONTENTS: usize = 100_000;

/// A device and an inode, which no other name or spelling changes.
pub(super) type Identity = (u64, u64);

pub(super) fn identity(metadata: &impl MetadataExt) -> Identity {
    (metadata.dev(), metadata.ino())
}

/// That of what is at `path`, or of what a link there leads to if it is to `follow` one.
#[cfg(unix)]
pub(super) fn identity_at(path: &Path, follow: bool) -> Option<Identity> {
    let found = if follow { fs::metadata(path) } else { fs::symlink_metadata(path) };
    Some(identity(&found.ok()?))
}

/// Windows gives an identity only for what is opened.
#[cfg(not(unix))]
pub(super) fn identity_at(path: &Path, follow: bool) -> Option<Identity> {
    let path = if follow { &fs::canonicalize(path).ok()? } else { path };
    let folder = cap_std::fs::Dir::open_ambient_dir(path.parent()?, cap_std::ambient_authority());
    Some(identity(&folder.ok()?.symlink_metadata(path.file_name()?).ok()?))
}

/// Made anew for each call, since the state directory may appear and the team file be replaced.
pub(super) struct Guard<'a> {
    paths: &'a [PathBuf],
    pub(super) identities: Vec<Identity>,
    contents: OnceCell<Option<HashSet<Identity>>>,
}

impl<'a> Guard<'a> {
    pub(super) fn new(paths: &'a [PathBuf]) -> Self {
        let identities = paths.iter().filter_map(|path| identity_at(path, true));
        Self { paths, identities: identities.collect(), contents: OnceCell::new() }
    }

    /// Whether this is a protected file or folder, or a hard link to a file in one.
    pub(super) fn protects(&self, metadata: &Metadata) -> bool {
        let id = identity(metadata);
        let inside = || {
            self.contents
                .get_or_init(|| self.contents())
                .as_ref()
                .is_none_or(|files| files.contains(&id))
        };
        self.identities.contains(&id) || (metadata.is_file() && metadata.nlink() > 1 && inside())
    }

    /// Whether writing `target` would take the place of something protected. What does not exist yet has
    /// no identity, so this alone goes by name, in any letter case.
    pub(super) fn reserves(&self, target: &Path) -> bool {
        let fold = |name: Component<'_>| name.as_os_str().to_string_lossy().to_lowercase();
        self.paths.iter().any(|path| {
            path.components().map(fold).zip(target.components().map(fold)).all(|(a, b)| a == b)
        })
    }

    /// Every file in the protected folders, or `None` if they cannot all be known.
    fn contents(&self) -> Option<HashSet<Identity>> {
        let mut folders: Vec<_> = self.paths.iter().filter(|path| path.is_dir()).cloned().collect();
        let mut found = HashSet::new();
        while let Some(folder) = folders.pop() {
            for entry in fs::read_dir(folder).ok()?.flatten() {
                let Some(id) = identity_at(&entry.path(), false) else { continue };
                if found.insert(id) && entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    folders.push(entry.path());
                }
                if found.len() > MAX_CONTENTS {
                    return None;
                }
            }
        }
        Some(found)
    }
}
