//! The folders of file tools and sandboxes. A model that can write what a command runs can run anything, so no
//! writable root may hold a command's program, its files or its working folder.

use std::{
    collections::{HashMap, HashSet},
    env, fs,
    path::{Component, Path, PathBuf},
};

use super::{Checker, tools::TOOLS};
use crate::{Builtin, SandboxSpec, Tool, problem::quoted, report::At};

/// Each writable root, with the first place that declares it.
type Writable<'a> = HashMap<PathBuf, Owner<'a>>;

/// Where a folder is declared.
#[derive(Clone, Copy)]
enum Owner<'a> {
    /// As the `root` of this tool.
    Root(&'a str),
    /// In the sandbox of this item of this top-level map: the key, and the place in its list.
    Sandbox(&'static str, &'a str, &'static str, usize),
}

impl Owner<'_> {
    fn at<T>(self, report: impl FnOnce(&At<'_>) -> T) -> T {
        match self {
            Self::Root(tool) => report(&TOOLS.key(tool).key("root")),
            Self::Sandbox(top, name, key, index) => {
                report(&At::top(top).key(name).key("sandbox").key(key).index(index))
            }
        }
    }
}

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

    /// Whether the user has to give this value, so that a folder which it names may be mistyped.
    fn is_asked_for(&self, at: &At<'_>) -> bool {
        let mut required = self.spec.variables.iter().filter(|(_, default)| default.is_none());
        let written = self.report.written(at).unwrap_or_default();
        required.any(|(name, _)| written.ends_with(&format!("${{{name}}}")))
    }

    pub(super) fn roots(&mut self, folder: &Path, tools: &[Tool]) {
        let specs = &self.spec.tools;
        let servers = self.spec.servers.iter().filter(|(name, _)| self.spec.uses_server(name));
        let servers: Vec<_> = servers.map(|(name, spec)| (name.as_str(), spec)).collect();
        let confined = servers
            .iter()
            .filter_map(|&(name, spec)| Some(("servers", name, spec.sandbox.as_deref()?)));
        let sandboxes: Vec<_> = specs
            .iter()
            .filter_map(|(name, spec)| Some(("tools", name.as_str(), spec.sandbox.as_deref()?)))
            .chain(confined)
            .collect();
        // Each declared path, and whether it is written to.
        let mut declared = Vec::new();
        for ((name, spec), tool) in specs.iter().zip(tools) {
            let writes = spec.builtin.is_some_and(Builtin::changes_files);
            let root = spec.root.as_ref().filter(|_| tool.root.is_some());
            declared.extend(root.map(|root| {
                (follow(&SandboxSpec::locate(root, folder)), Owner::Root(name), writes)
            }));
        }
        for &(top, name, spec) in &sandboxes {
            for (key, paths) in
                [("write", &spec.write), ("read", &spec.read), ("toolchain", &spec.toolchain)]
            {
                declared.extend(paths.iter().enumerate().map(|(index, path)| {
                    let path = follow(&SandboxSpec::locate(path, folder));
                    (path, Owner::Sandbox(top, name, key, index), key == "write")
                }));
            }
        }
        declared.retain(|(_, owner, _)| !owner.at(|at| self.report.doubts(at)));
        let writes = declared.iter().rev().filter(|(.., writes)| *writes);
        let writable: Writable<'_> =
            writes.map(|((root, _), owner, _)| (root.clone(), *owner)).collect();
        let sandboxed: HashSet<_> =
            sandboxes.iter().flat_map(|(.., spec)| spec.writable(folder)).collect();
        let created: HashSet<_> = writable.keys().flat_map(|root| root.ancestors()).collect();

        for ((root, links), owner, writes) in &declared {
            // A sandboxed program can make links, and one would move this folder in the next run.
            let planted = links.iter().find(|link| {
                link.ancestors()
                    .skip(1)
                    .any(|above| sandboxed.contains(above) && !root.starts_with(above))
            });
            let may_be_file = !writes && matches!(owner, Owner::Sandbox(..));
            let file = root.ancestors().find(|path| path.exists()).filter(|path| !path.is_dir());
            owner.at(|at| {
                if let Some(link) = planted {
                    let message = format!(
                        "the link {} leads out of a folder that a sandbox writes",
                        shown(link)
                    );
                    self.report
                        .error(at, message)
                        .hint("a model may have made it; name the real folder");
                } else if let Some(file) = file.filter(|_| !may_be_file) {
                    let message =
                        format!("{} must be a folder, but {} is a file", at.name(), shown(file));
                    self.report.error(at, message);
                } else if !root.exists()
                    && (!created.contains(&**root) && writer(&writable, root).is_none()
                        || !writes && self.is_asked_for(at))
                {
                    let added =
                        self.report.error(at, format!("the folder {} does not exist", shown(root)));
                    added.hint(
                        "create it, or mend its name; paths are relative to the team file's folder",
                    );
                }
            });
        }
        if writable.is_empty() {
            return;
        }

        // What is declared to run a model's code, in a sandbox, is meant to run what it wrote.
        let commands =
            specs.iter().filter(|(_, spec)| !spec.executes()).flat_map(|(name, spec)| {
                let given = [("command", &spec.command), ("`undo` of", &spec.undo)].into_iter();
                given.filter_map(move |(key, words)| Some((name.as_str(), key, words.as_deref()?)))
            });
        let servers =
            servers.iter().filter_map(|&(name, spec)| Some((name, "server", spec.words()?)));
        let commands = commands
            .chain(servers)
            .map(|(name, key, words)| (name, key, exposure(&writable, folder, words)));
        let confiners = sandboxes.iter().map(|&(_, name, spec)| {
            let exposed = match &spec.wrapper {
                Some(words) => exposure(&writable, folder, words),
                None => exposed_file(&writable, folder, &["bwrap".into()]),
            };
            (name, "sandbox of", exposed)
        });
        for (name, key, exposed) in commands.chain(confiners) {
            let Some((owner, what)) = exposed else { continue };
            let message = format!("this writable root holds {what} of the {key} {}", quoted(name));
            let hint =
                "a model could change what the command runs; give writes a folder of their own";
            owner.at(|at| {
                self.report.error(at, message).hint(hint);
            });
        }
    }
}

/// A root through which a model could change what `command` runs, and the thing that it could write.
fn exposure<'a>(
    writable: &Writable<'a>,
    folder: &Path,
    command: &[String],
) -> Option<(Owner<'a>, String)> {
    let working = writer(writable, folder).map(|owner| (owner, "the working folder".into()));
    working.or_else(|| exposed_file(writable, folder, command))
}

fn exposed_file<'a>(
    writable: &Writable<'a>,
    folder: &Path,
    command: &[String],
) -> Option<(Owner<'a>, String)> {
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
        let owner = links.iter().chain([&end]).find_map(|path| writer(writable, path.parent()?))?;
        Some((owner, format!("the {what} {}", quoted(word))))
    })
}

/// Who declares a writable root that is or holds this folder.
fn writer<'a>(writable: &Writable<'a>, folder: &Path) -> Option<Owner<'a>> {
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
