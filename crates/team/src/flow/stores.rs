//! Where each tool keeps data that a later call could read.

use std::{
    collections::BTreeMap,
    path::{Component, Path, PathBuf},
};

use remuda_types::{Effect, ToolId};
use sha2::{Digest, Sha256};

use crate::{Builtin, SandboxSpec, ServerSpec, Team, Tool, resolve};

/// The places that a tool reads and writes, each as a whole.
#[derive(Clone, Debug, Default)]
pub struct Stores {
    /// Where its results may come from.
    pub reads: Vec<String>,
    /// Where its arguments may stay.
    pub writes: Vec<String>,
}

/// The name under which the label of an absolute path is kept. It is in lower case, because some file
/// systems take any case for the same file.
pub fn place(path: &Path) -> String {
    let name = path.to_string_lossy().to_lowercase().replace(std::path::MAIN_SEPARATOR, "/");
    name.trim_end_matches('/').into()
}

fn wholes(folders: &[PathBuf]) -> Vec<String> {
    folders.iter().map(|folder| place(folder) + "/").collect()
}

impl Team {
    /// The stores of a tool. For a file tool that is its root, of which a call touches only a part.
    pub fn stores(&self, tool: ToolId) -> Stores {
        let (spec, effect) = (self.tool_spec(tool), self.policy().contract(tool).effect);
        let memory = |scope| format!("memory:{scope}/");
        match spec.builtin {
            Some(Builtin::Remember) => {
                return Stores { reads: Vec::new(), writes: vec![memory(spec.memory_scope())] };
            }
            Some(Builtin::Recall) => {
                return Stores {
                    reads: spec.recalled_scopes().map(memory).collect(),
                    writes: Vec::new(),
                };
            }
            _ => {}
        }
        if let Some((root, builtin)) = self.tool(tool).root.clone().zip(spec.builtin) {
            let root = wholes(&[root]);
            return match builtin {
                Builtin::DeleteFile => Stores::default(),
                Builtin::WriteFile | Builtin::MoveFile => {
                    Stores { reads: Vec::new(), writes: root }
                }
                Builtin::EditFile => Stores { reads: root.clone(), writes: root },
                _ => Stores { reads: root, writes: Vec::new() },
            };
        }
        let (server, sandbox) = (self.server_of(tool), self.sandbox_of(tool));
        let words = spec.command.as_deref().or(server.and_then(ServerSpec::words));
        let located = |paths: &[PathBuf]| -> Vec<_> {
            paths.iter().map(|path| resolve(&SandboxSpec::locate(path, &self.folder))).collect()
        };
        let stays = !effect.is_some_and(|effect| effect.is_harmless() || effect == Effect::Destroy);
        let mut stores = match (&spec.store, sandbox, words) {
            (Some(folders), ..) => {
                let reads = wholes(&located(folders));
                return Stores { writes: if stays { reads.clone() } else { Vec::new() }, reads };
            }
            (_, Some(sandbox), _) => {
                let writes = wholes(&located(&sandbox.write));
                Stores { reads: [wholes(&located(&sandbox.read)), writes.clone()].concat(), writes }
            }
            // What such a command takes in or gives out is not in local files.
            (.., Some(_)) if server.is_none() && is_remote(effect) => Stores::default(),
            (.., Some(words)) => {
                let named = words.iter().skip(1).map(|word| resolve(&self.folder.join(word)));
                let apart = named.filter(|path| !path.starts_with(&self.folder) && path.is_dir());
                let reads = wholes(&apart.chain([self.folder.clone()]).collect::<Vec<_>>());
                Stores { writes: reads.clone(), reads }
            }
            _ => Stores::default(),
        };
        if let Some(own) = server.map(|server| self.store_of(server)) {
            stores.reads.push(own.clone());
            stores.writes.push(own);
        }
        stores.writes.retain(|_| stays);
        stores
    }

    /// The places of its stores on this machine, each with a name that is the same on every machine
    /// which has the team's file. All end in `/`.
    pub fn store_names(&self) -> BTreeMap<String, String> {
        let (spec, team) = (&self.spec, self.spec.name.to_lowercase());
        let sandboxes = spec.tools.values().map(|tool| &tool.sandbox);
        let sandboxes =
            sandboxes.chain(spec.servers.values().map(|server| &server.sandbox)).flatten();
        let own = spec
            .tools
            .values()
            .flat_map(|tool| tool.root.iter().chain(tool.store.iter().flatten()));
        let written = own.chain(sandboxes.flat_map(|it| it.read.iter().chain(&it.write)));
        let folders = written.map(|path| &**path).chain([Path::new("")]).map(|path| {
            let steps: PathBuf =
                path.components().filter(|step| *step != Component::CurDir).collect();
            let is_within = steps.components().all(|step| matches!(step, Component::Normal(_)));
            let mark = if is_within && !steps.starts_with("~") { '/' } else { ':' };
            let name = format!("team:{team}{mark}{}", place(&steps));
            let here = place(&resolve(&SandboxSpec::locate(path, &self.folder)));
            (here + "/", name.trim_end_matches('/').to_owned() + "/")
        });
        let servers = spec
            .servers
            .iter()
            .map(|(key, it)| (self.store_of(it), format!("team:{team}:server:{key}/")));
        folders.chain(servers).collect()
    }

    /// A file tool or a sandboxed tool that could read or write the file at an absolute `path`, unless
    /// that is protected.
    pub fn reaches(&self, path: &Path) -> Option<&str> {
        let path = resolve(path);
        let reaches =
            |&(id, tool): &(ToolId, &Tool)| match (&tool.root, &self.policy().contract(id).scope) {
                (Some(root), Some(scope)) => path
                    .strip_prefix(root)
                    .is_ok_and(|within| scope.check(&within.to_string_lossy()).is_ok()),
                _ => self
                    .sandbox_of(id)
                    .into_iter()
                    .flat_map(|it| it.read.iter().chain(&it.write))
                    .any(|folder| {
                        path.starts_with(resolve(&SandboxSpec::locate(folder, &self.folder)))
                    }),
            };
        self.tools().find(reaches).map(|(id, _)| &*self.policy().contract(id).name)
    }

    fn server_of(&self, tool: ToolId) -> Option<&ServerSpec> {
        self.spec.servers.get(&self.tool_spec(tool).served.as_ref()?.server)
    }

    /// A tool's own sandbox, or its server's.
    fn sandbox_of(&self, tool: ToolId) -> Option<&SandboxSpec> {
        let own = self.tool_spec(tool).sandbox.as_deref();
        own.or_else(|| self.server_of(tool)?.sandbox.as_deref())
    }

    /// Names a server by what it is, so that other teams find its label. That may hold a secret.
    fn store_of(&self, server: &ServerSpec) -> String {
        let words = server.words().into_iter().flatten().map(|word| match self.folder.join(word) {
            file if file.is_file() => place(&resolve(&file)),
            _ => word.clone(),
        });
        let words: Vec<_> = words.chain(server.address().map(Into::into)).collect();
        format!("server:{:.16x}/", Sha256::digest(words.join("\0")))
    }
}

fn is_remote(effect: Option<Effect>) -> bool {
    matches!(effect, Some(Effect::Compute | Effect::Fetch | Effect::Send | Effect::Spend))
}
