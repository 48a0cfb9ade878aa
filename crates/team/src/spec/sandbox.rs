//! What a sandboxed program may reach.

use std::{
    env,
    path::{Path, PathBuf},
};

use schemars::JsonSchema;
use serde::Deserialize;

use crate::{load::written::Size, resolve};

/// What a program may reach, besides the system's own programs and libraries. Paths may start with `~`.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SandboxSpec {
    /// Folders that it may read and change. A shell starts in the first.
    pub write: Vec<PathBuf>,
    /// Folders and files that it may read.
    pub read: Vec<PathBuf>,
    /// More folders of programs and libraries, such as `~/.rustup`. They are read-only, and secrets in
    /// them are not hidden.
    pub toolchain: Vec<PathBuf>,
    /// Patterns of paths in `write` and `read` that it gets although they look like secrets.
    pub allow_secrets: Vec<String>,
    /// Whether it shares this machine's network. Default: false.
    pub network: bool,
    /// Patterns of the names of the only installed programs that it has, besides `sh` and `env`.
    pub allow: Vec<String>,
    /// Patterns of the names of installed programs that it cannot run or read.
    pub deny: Vec<String>,
    /// The memory of all its processes together. Default: 2 GiB.
    #[serde(deserialize_with = "Size::read")]
    #[schemars(with = "Size")]
    pub memory: Option<u64>,
    /// How many processes and threads it may have at once. Default: 512.
    pub processes: Option<u32>,
    /// In place of the built-in sandbox: a command, such as a container runtime's, that is trusted to
    /// confine the program and arguments that are put after it.
    pub wrapper: Option<Vec<String>>,
}

impl SandboxSpec {
    /// The memory of all its processes together.
    pub fn memory_bytes(&self) -> u64 {
        self.memory.unwrap_or(2 << 30)
    }

    /// How many processes and threads it may have at once.
    pub fn processes(&self) -> u32 {
        self.processes.unwrap_or(512)
    }

    /// One of its paths, or the root of a file tool, as an absolute one, for a team in `folder`. Links are not followed.
    pub fn locate(path: &Path, folder: &Path) -> PathBuf {
        match path.strip_prefix("~").ok().zip(env::home_dir()) {
            Some((rest, home)) => folder.join(home).join(rest),
            None => folder.join(path),
        }
    }

    /// Where the folders of `write` lead.
    pub fn writable(&self, folder: &Path) -> Vec<PathBuf> {
        self.write.iter().map(|path| resolve(&Self::locate(path, folder))).collect()
    }
}
