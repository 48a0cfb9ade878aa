//! MCP servers.

use std::{fmt, path::PathBuf, sync::Arc, time::Duration};

use indexmap::IndexMap;
use remuda_types::ServerTool;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{SandboxSpec, ToolSpec};
use crate::load::written::{Size, Time};

/// An MCP server, which all agents and replicas share. It is started only if an agent is granted one
/// of its tools.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ServerSpec {
    /// The program and arguments of a server that speaks on stdio. It runs with no shell, in the team
    /// file's folder.
    pub command: Option<Vec<String>>,
    /// In place of `command`: the endpoint of a server that speaks streamable HTTP.
    pub url: Option<String>,
    /// For a command: the environment variables that it gets, besides a few harmless ones.
    pub env: Vec<String>,
    /// For a command: variables with values of their own, none of which may be a secret.
    pub set_env: IndexMap<String, String>,
    /// For a command: what it may reach. Default: all that its user may.
    pub sandbox: Option<Box<SandboxSpec>>,
    /// For a URL: the environment variable that holds its bearer token.
    pub token_env: Option<String>,
    /// For a URL: headers to send, none of which may be a secret.
    pub headers: IndexMap<String, String>,
    /// For a URL: headers to send, each with the environment variable that holds its value.
    pub headers_env: IndexMap<String, String>,
    /// Whether to open with `initialize`, as before 2026-07-28, and not ask first which versions it
    /// speaks. That saves ten seconds with a server that ignores the question.
    pub legacy: bool,
    /// How long it may take to start and list its tools. Default: 30s.
    #[serde(deserialize_with = "Time::read")]
    #[schemars(with = "Time")]
    pub start_timeout: Option<Duration>,
    /// How long a call may take, unless its tool has a `timeout`. Default: 60s.
    #[serde(deserialize_with = "Time::read")]
    #[schemars(with = "Time")]
    pub timeout: Option<Duration>,
    /// How many calls it is given at once. Default: 32.
    pub concurrency: Option<u32>,
    /// The largest message that is taken from it. Default: 8 MiB.
    #[serde(deserialize_with = "Size::read")]
    #[schemars(with = "Size")]
    pub max_message_bytes: Option<u64>,
    /// The contracts of its tools, by the server's names for them. A granted tool that has none is held
    /// for a person every time.
    pub tools: IndexMap<String, ToolSpec>,
    /// What a file of `import_servers` says about it. Checking sets this.
    #[serde(skip)]
    pub imported: Option<Arc<Imported>>,
    /// Whether the team has the running server's own list of tools. Checking sets this.
    #[serde(skip)]
    pub listed: bool,
}

impl ServerSpec {
    /// Its program and arguments, from the team or from an imported file.
    pub fn words(&self) -> Option<&[String]> {
        self.command.as_deref().or(self.imported.as_ref().and_then(|from| from.command.as_deref()))
    }

    /// Its URL, from the team or from an imported file.
    pub fn address(&self) -> Option<&str> {
        self.url.as_deref().or(self.imported.as_ref().and_then(|from| from.url.as_deref()))
    }

    /// The environment variables that the team names for it.
    pub fn variables(&self) -> impl Iterator<Item = &String> {
        self.env.iter().chain(&self.token_env).chain(self.headers_env.values())
    }

    /// How long it may take to start and list its tools.
    pub fn start_timeout(&self) -> Duration {
        self.start_timeout.unwrap_or(Duration::from_secs(30))
    }

    /// How many calls it is given at once.
    pub fn concurrency(&self) -> u32 {
        self.concurrency.unwrap_or(32)
    }

    /// The largest message that is taken from it.
    pub fn max_message_bytes(&self) -> u64 {
        self.max_message_bytes.unwrap_or(8 << 20)
    }
}

/// A server as another program's `mcpServers` file has it. Its values may hold secrets, and
/// placeholders such as `${env:NAME}`.
#[derive(Clone, Default)]
pub struct Imported {
    /// The file, as an absolute path.
    pub file: PathBuf,
    /// Its program and arguments.
    pub command: Option<Vec<String>>,
    /// The folder that it runs in.
    pub cwd: Option<String>,
    /// Its endpoint.
    pub url: Option<String>,
    /// Its environment.
    pub env: Vec<(String, String)>,
    /// Its headers.
    pub headers: Vec<(String, String)>,
    /// The tools that the file turns off.
    pub excluded: Vec<String>,
    /// The only tools that the file leaves on, if it lists them.
    pub included: Option<Vec<String>>,
    /// Why it cannot be used, which matters only to a team that grants its tools.
    pub fault: Option<String>,
}

impl Imported {
    /// Whether the file leaves this tool on.
    pub fn has(&self, tool: &str) -> bool {
        let among = |names: &Vec<String>| names.iter().any(|name| name == tool);
        !among(&self.excluded) && self.included.as_ref().is_none_or(among)
    }
}

impl fmt::Debug for Imported {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Imported").field("file", &self.file).finish_non_exhaustive()
    }
}

/// Which server's tool an entry of a checked team's `tools` is.
#[derive(Clone, Debug)]
pub struct Served {
    /// The server's key in the team.
    pub server: String,
    /// The server's name for the tool.
    pub tool: String,
    /// Its definition, once the server has given that.
    pub definition: Option<ServerTool>,
    /// Whether the team has a contract for it.
    pub contracted: bool,
    /// Why no call to it can be checked, so that it is denied to all.
    pub fault: Option<String>,
}

impl fmt::Display for Served {
    /// The name by which a team grants it.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.server, self.tool)
    }
}
