//! `edit_file`, `move_file` and `delete_file`.

use std::{borrow::Cow, io};

use cap_std::fs::Dir;
use serde_json::Value;

use super::{
    Job,
    open::{PROTECTED, split_file},
    read::text,
};
use crate::Output;

/// One replacement in a text.
#[derive(Clone, Copy)]
pub(super) struct Edit<'a> {
    pub(super) old: &'a str,
    pub(super) new: &'a str,
    pub(super) all: bool,
}

impl<'a> Edit<'a> {
    pub(super) fn of(arguments: &'a Value) -> Self {
        let text = |name| arguments[name].as_str().unwrap_or_default();
        Self { old: text("old"), new: text("new"), all: arguments["all"] == true }
    }

    /// The new text, if it has at most `most` bytes, and how many places were changed.
    pub(super) fn apply(self, text: &str, most: u64) -> Result<(String, usize), Output> {
        // Models write `\n` whatever the file has.
        let crlf =
            text.contains("\r\n") && text.matches('\n').count() == text.matches("\r\n").count();
        let as_in_file = |part: &'a str| match crlf {
            true => Cow::from(part.replace("\r\n", "\n").replace('\n', "\r\n")),
            false => part.into(),
        };
        let (old, new) = (as_in_file(self.old), as_in_file(self.new));
        if old.is_empty() {
            return Err(Output::error("`old` is empty. Give the text to replace."));
        }
        let Some(first) = text.find(&*old) else {
            return Err(Output::error(
                "`old` is not in the file. Read the file, and give the text exactly as it stands there.",
            ));
        };
        // A second place may overlap the first.
        if !self.all && text[text.ceil_char_boundary(first + 1)..].contains(&*old) {
            return Err(Output::error(
                "`old` is in the file more than once. Give more of the text around it, or set `all`.",
            ));
        }
        let places = text.matches(&*old).count();
        let kept = (text.len() - places * old.len()) as u64;
        if kept.saturating_add((places as u64).saturating_mul(new.len() as u64)) > most {
            return Err(Output::refused(format!(
                "The file would be larger than `max_file_bytes`, which is {most}."
            )));
        }
        Ok((text.replace(&*old, &new), places))
    }
}

impl Job<'_> {
    pub(super) fn edit(&self, path: &str, edit: Edit<'_>) -> Result<String, Output> {
        let (old, new) = (self.unmasked(path, edit.old)?, self.unmasked(path, edit.new)?);
        let edit = Edit { old: &old, new: &new, ..edit };
        let (bytes, _) = self.contents(path)?;
        let (edited, places) = edit.apply(text(&bytes, false)?, self.tool.max_file_bytes)?;
        self.write(path, edited.as_bytes(), None)?;
        Ok(format!("Edited {path} in {places} {}.", if places == 1 { "place" } else { "places" }))
    }

    pub(super) fn rename(&self, path: &str, to: &str) -> Result<String, Output> {
        let to = self.tool.scope.check(to).map_err(Output::refused)?;
        let ((folder, name), (new_folder, new_name)) = (split_file(path)?, split_file(&to)?);
        let folder = self.folder(folder, false)?;
        self.admit_file(&folder.symlink_metadata(name)?)?;
        if self.guard.reserves(&self.tool.root.join(&to)) {
            return Err(Output::refused(PROTECTED));
        }
        self.go_on()?;
        match rename_to_new(&folder, name, &*self.folder(new_folder, true)?, new_name) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                Err(Output::error(format!(
                    "{to} exists, and a move replaces nothing. Give a new path, with the file's name."
                )))
            }
            renamed => Ok(renamed.map(|()| format!("Moved {path} to {to}."))?),
        }
    }

    pub(super) fn delete(&self, path: &str) -> Result<String, Output> {
        let (folder, name) = split_file(path)?;
        let folder = self.folder(folder, false)?;
        // What cannot be read has no snapshot, and so could not be brought back.
        let (file, _) = self.file(&folder, name)?;
        if file.metadata()?.permissions().readonly() {
            return Err(Output::refused("The file is read-only. Leave it."));
        }
        self.go_on()?;
        folder.remove_file(name)?;
        Ok(format!("Deleted {path}."))
    }
}

/// Renames unless the new name is taken, with no moment between the check and the act.
fn rename_to_new(folder: &Dir, name: &str, new_folder: &Dir, new_name: &str) -> io::Result<()> {
    #[cfg(any(target_os = "linux", target_vendor = "apple"))]
    {
        use rustix::{fs, io::Errno};
        match fs::renameat_with(folder, name, new_folder, new_name, fs::RenameFlags::NOREPLACE) {
            // Network file systems lack this.
            Err(Errno::INVAL | Errno::NOTSUP) => {}
            renamed => return Ok(renamed?),
        }
    }
    folder.hard_link(name, new_folder, new_name)?;
    folder.remove_file(name)
}
