//! The folders of file tools. A model that can write what a command runs can run anything, so no
//! writable root may hold a command's program, its files or its working folder.

use std::{
    collections::{HashMap, HashSet},
    env, fs,
    path::{Component, Path, PathBuf},
};

use super::{Checker, tools::TOOLS};
use crate::{Builtin, Tool, problem::quoted, report::At};

/// Each writable root, with the name of the first tool that has it.
type Writable<'a> = HashMap<&'a Path, &'a str>;

impl Checker<'_> {
    /// The team's folder, absolute and with links resolved.
    pub(super) fn folder(&mut self, folder: &Path) -> Option<PathBuf> {
        let report = |error| {
            self.report.error(
                &At::Top,
                format!("cannot find the team's folder {}: {error}", shown(folder)),
            );
        };
        // The dot makes an empty path, the parent of a bare file name, the current directory.
        std::path::absolute(Path::new(".").join(folder))
            .map(|folder| resolve(&folder))
            .map_err(report)
            .ok()
    }

    pub(super) fn roots(&mut self, folder: &Path, tools: &[Tool]) {
        let specs = &self.spec.tools;
        let rooted = || {
            specs.iter().zip(tools).filter_map(|(spec, tool)| Some((spec, tool.root.as_deref()?)))
        };
        let writes = rooted().rev().filter(|((name, spec), _)| {
            spec.builtin == Some(Builtin::WriteFile)
                && !self.report.doubts(&TOOLS.key(name).key("root"))
        });
        let writable: Writable<'_> =
            writes.map(|((name, _), root)| (root, name.as_str())).collect();
        let created: HashSet<_> = writable.keys().flat_map(|root| root.ancestors()).collect();

        for ((name, _), root) in rooted() {
            let at = TOOLS.key(name);
            let at = at.key("root");
            if let Some(file) =
                root.ancestors().find(|path| path.exists()).filter(|path| !path.is_dir())
            {
                self.report
                    .error(&at, format!("`root` must be a folder, but {} is a file", shown(file)));
            } else if !root.exists() && !created.contains(root) && writer(&writable, root).is_none()
            {
                let added =
                    self.report.error(&at, format!("the folder {} does not exist", shown(root)));
                added.hint("`root` is relative to the team file's folder");
            }
        }

        if writable.is_empty() {
            return;
        }
        let commands = specs.iter().flat_map(|(name, spec)| {
            let given = [("command", &spec.command), ("`undo` of", &spec.undo)].into_iter();
            given.filter_map(move |(key, words)| Some((name, key, words.as_ref()?)))
        });
        for (name, key, command) in commands {
            if let Some((tool, what)) = exposure(&writable, folder, command) {
                let message =
                    format!("this writable root holds {what} of the {key} {}", quoted(name));
                let added = self.report.error(&TOOLS.key(tool).key("root"), message);
                added.hint(
                    "a model could change what the command runs; give writes a folder of their own",
                );
            }
        }
    }
}

/// A tool that could change what `command` runs, and the thing that it could write.
fn exposure<'a>(
    writable: &Writable<'a>,
    folder: &Path,
    command: &[String],
) -> Option<(&'a str, String)> {
    if let Some(tool) = writer(writable, folder) {
        return Some((tool, "the working folder".into()));
    }
    let (program, arguments) = command.split_first()?;
    let programs =
        candidates(folder, program).into_iter().map(|path| ("program", program.as_str(), path));
    // A file that is not there yet counts too, since the model could write it.
    let files = arguments
        .iter()
        .flat_map(|word| [Some(word.as_str()), word.split_once('=').map(|pair| pair.1)]);
    let files = files.flatten().map(|word| ("file", word, folder.join(word)));
    programs.chain(files).filter(|(.., path)| !path.is_dir()).find_map(|(what, word, path)| {
        let (end, links) = follow(&path);
        let tool = links.iter().chain([&end]).find_map(|path| writer(writable, path.parent()?))?;
        Some((tool, format!("the {what} {}", quoted(word))))
    })
}

/// The tool whose root is or holds this folder.
fn writer<'a>(writable: &Writable<'a>, folder: &Path) -> Option<&'a str> {
    folder.ancestors().find_map(|folder| writable.get(folder).copied())
}

/// The places where the system looks for a program, up to the first that has it.
fn candidates(folder: &Path, program: &str) -> Vec<PathBuf> {
    if program.contains(std::path::is_separator) {
        return vec![folder.join(program)];
    }
    let search = env::var_os("PATH").unwrap_or_default();
    let mut places: Vec<_> =
        env::split_paths(&search).map(|place| folder.join(place).join(program)).collect();
    places.truncate(
        places.iter().position(|place| place.is_file()).map_or(usize::MAX, |found| found + 1),
    );
    places
}

/// The absolute path that `path` leads to. Unlike `canonicalize`, this works where its end does not
/// exist yet.
pub fn resolve(path: &Path) -> PathBuf {
    follow(&std::path::absolute(path).unwrap_or_else(|_| path.into())).0
}

/// Where an absolute path leads, and the links on the way.
fn follow(path: &Path) -> (PathBuf, Vec<PathBuf>) {
    let (mut end, mut links) = (PathBuf::new(), Vec::new());
    walk(path, &mut end, &mut links);
    (end, links)
}

fn walk(path: &Path, end: &mut PathBuf, links: &mut Vec<PathBuf>) {
    /// More than any system follows, so that only a loop is cut short.
    const LINKS: usize = 64;
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir => drop(end.pop()),
            _ => end.push(component),
        }
        if let Some(target) = fs::read_link(&end).ok().filter(|_| links.len() < LINKS) {
            links.push(end.clone());
            end.pop();
            walk(&target, end, links);
        }
    }
}

fn shown(path: &Path) -> String {
    format!("`{}`", path.display())
}
