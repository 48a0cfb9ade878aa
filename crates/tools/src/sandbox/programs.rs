//! `allow` and `deny`. They decide which files exist, and never look at a command line, so no way of
//! spelling one makes a difference.

use std::{
    collections::{BTreeSet, HashSet},
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use remuda_policy::Pattern;
use remuda_team::{SandboxSpec, resolve};

use super::view::{Mount, View, names};

/// Every command line needs the first, and most scripts start with the second.
const ALWAYS: [&str; 2] = ["sh", "env"];
const ADMINISTRATION: [&str; 3] = ["/sbin", "/usr/sbin", "/usr/local/sbin"];

pub(super) fn limit(view: &mut View, spec: &SandboxSpec) {
    if spec.allow.is_empty() && spec.deny.is_empty() {
        return;
    }
    let folders = view.path.iter().map(PathBuf::as_path).chain(ADMINISTRATION.map(Path::new));
    let folders: BTreeSet<_> = folders
        .map(resolve)
        .filter(|folder| folder.is_dir() && view.shows(folder) && !view.is_writable(folder))
        .collect();
    // Each name, where it stands, and the file that it leads to.
    let installed: Vec<_> = folders
        .iter()
        .flat_map(|folder| names(folder).map(|name| (folder.join(&name), name)))
        .map(|(path, name)| (name, resolve(&path), path))
        .filter(|(_, file, _)| file.is_file() && view.shows(file))
        .collect();
    let on = |list: &[String], name: &str| list.iter().any(|item| Pattern::new(item).matches(name));

    if !spec.allow.is_empty() {
        for folder in &folders {
            view.fix(folder.clone(), Mount::Empty);
        }
        for (name, file, path) in &installed {
            if ALWAYS.contains(&name.as_str()) || on(&spec.allow, name) {
                view.mounts.insert(path.clone(), Mount::Link(file.clone()));
                if file == path || !view.shows(file) {
                    view.mounts.insert(file.clone(), Mount::System);
                }
            }
        }
    }

    // A program often has several names, as hard links.
    let identity = |file: &Path| fs::metadata(file).ok().map(|found| (found.dev(), found.ino()));
    let denied = installed.iter().filter(|(name, ..)| on(&spec.deny, name));
    let denied: HashSet<_> = denied.filter_map(|(_, file, _)| identity(file)).collect();
    for (_, file, _) in &installed {
        if identity(file).is_some_and(|identity| denied.contains(&identity)) {
            view.fix(file.clone(), Mount::Covered);
        }
    }
}
