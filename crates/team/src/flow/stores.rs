//! Where each tool keeps data that a later call could read.

use std::path::{Path, PathBuf};

use remuda_types::{Effect, ToolId};
use sha2::{Digest, Sha256};

use crate::{Builtin, SandboxSpec, ServerSpec, Team, resolve};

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
        let server = spec.served.as_ref().and_then(|served| self.spec.servers.get(&served.server));
        let sandbox =
            spec.sandbox.as_deref().or(server.and_then(|server| server.sandbox.as_deref()));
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
