//! Visiting the files that a tool may read.

use std::{ops::ControlFlow, sync::Arc};

use cap_std::fs::Dir;

use super::{Job, open::split, write::UNFINISHED};
use crate::Output;

/// How many names one call may look at.
const MAX_ENTRIES: usize = if cfg!(test) { 200 } else { 200_000 };

/// A folder under way, with the names that are left, last first.
struct Level {
    folder: Arc<Dir>,
    path: String,
    names: Vec<String>,
}

impl Job<'_> {
    /// Gives `visit` the folder and path of each file at or beneath `path`, by name within each folder.
    ///
    /// A walk that ends early gives a note for the model: the one that `visit` broke with, or its own.
    pub(super) fn walk(
        &self,
        path: &str,
        mut visit: impl FnMut(&Dir, &str) -> ControlFlow<String>,
    ) -> Result<Option<String>, Output> {
        // The root of a tool that writes is made by its first write.
        if path.is_empty() && matches!(self.tool.root.try_exists(), Ok(false)) {
            return Ok(None);
        }
        let (parent, name) = split(path);
        let mut start = self.folder(parent, false)?;
        if !name.is_empty() {
            let metadata = start.symlink_metadata(name)?;
            if !metadata.is_dir() {
                self.admit_readable(&metadata)?;
                return Ok(visit(&start, path).break_value());
            }
            start = self.enter(&start, name.as_ref())?;
        }

        let mut entries_left = MAX_ENTRIES;
        let mut levels = vec![self.level(start, path.into(), &mut entries_left)?];
        while let Some(level) = levels.last_mut() {
            self.go_on()?;
            let Some(name) = level.names.pop() else {
                levels.pop();
                continue;
            };
            let Ok(path) = self.tool.scope.check(&format!("./{}/{name}", level.path)) else {
                continue;
            };
            let Ok(metadata) = level.folder.symlink_metadata(&name) else { continue };
            if metadata.is_dir() {
                let folder = self.enter(&level.folder, name.as_ref());
                levels
                    .extend(folder.and_then(|folder| self.level(folder, path, &mut entries_left)));
            } else if self.admit_readable(&metadata).is_ok()
                && let ControlFlow::Break(note) = visit(&level.folder, &path)
            {
                return Ok(Some(note));
            }
        }
        Ok((entries_left == 0).then(|| {
            format!(
                "The result was cut after {MAX_ENTRIES} names. For the rest, give a narrower path."
            )
        }))
    }

    fn level(
        &self,
        folder: Arc<Dir>,
        path: String,
        entries_left: &mut usize,
    ) -> Result<Level, Output> {
        let mut names = Vec::new();
        for entry in folder.entries()?.take(*entries_left) {
            self.go_on()?;
            *entries_left -= 1;
            // A model has no way to ask for a name that is not UTF-8.
            let name = entry?.file_name().into_string().ok();
            names.extend(name.filter(|name| {
                !name.eq_ignore_ascii_case(".git") && !name.starts_with(UNFINISHED)
            }));
        }
        names.sort_unstable_by(|a, b| b.cmp(a));
        Ok(Level { folder, path, names })
    }
}
