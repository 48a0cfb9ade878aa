//! Tools and their contracts.

use std::{path::PathBuf, time::Duration};

use indexmap::IndexMap;
use remuda_policy::{Approval, ArgumentRule, FieldRule};
use remuda_types::{Effect, Scope, Sensitivity, Trust};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{BreakerSpec, LabelSpec, SandboxSpec, ToolLimits};
use crate::load::written::{Size, Time};

/// A tool that comes with Remuda.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Builtin {
    /// Takes `{path?, offset?}`, and lists the files beneath it, one a line.
    ListFiles,
    /// Takes `{path, offset?}`.
    ReadFile,
    /// Takes `{query, path?, regex?}`, and lists the matching lines.
    SearchFiles,
    /// Takes `{path, content}`.
    WriteFile,
    /// Takes `{path, old, new, all?}`, and replaces one text in a file by another.
    EditFile,
    /// Takes `{path, to}`, and moves a file to where there is none.
    MoveFile,
    /// Takes `{path}`.
    DeleteFile,
    /// Takes `{url, offset?}`, and gives the page as text.
    HttpFetch,
    /// Takes `{query}`, and lists what a SearXNG-style endpoint finds.
    WebSearch,
    /// Takes `{command}`, and runs it with `sh` in a sandbox.
    Shell,
    /// Takes `{key, value}`, and keeps it in the memory of its `scope`.
    Remember,
    /// Takes `{query?}`, and gives the memories that match, with their labels.
    Recall,
}

/// A tool and its contract.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ToolSpec {
    /// The built-in tool that this is.
    pub builtin: Option<Builtin>,
    /// In place of `builtin`: the program and arguments to run, with no shell, in the team file's folder.
    /// It gets the call's arguments as JSON on stdin and writes its result to stdout.
    pub command: Option<Vec<String>>,
    /// For a command: the program and arguments with which `remuda undo` takes one of its calls back.
    /// It gets `{"arguments", "result"}` on stdin, and the call's idempotency key.
    pub undo: Option<Vec<String>>,
    /// Whether the program that embeds Remuda supplies it. No file can set this.
    #[serde(skip)]
    pub native: bool,
    /// The server that it belongs to. Checking sets this.
    #[serde(skip)]
    pub served: Option<Box<super::Served>>,
    /// The remote agent that it reaches, with its name. Checking sets this.
    #[serde(skip)]
    pub remote: Option<Box<(String, super::RemoteSpec)>>,
    /// For a server's tool: the hash of its definition, from `remuda tools`. Once the server gives
    /// another definition, the tool is refused.
    pub pin: Option<String>,
    /// What the model is told about it.
    pub description: Option<String>,
    /// The JSON Schema of its arguments. Default: no arguments.
    pub parameters: Option<Value>,
    /// What it does to the world. A tool with none is held for a person every time.
    pub effect: Option<Effect>,
    /// When a person is asked. Default: by its effect.
    pub approval: Option<Approval>,
    /// The roles and constraints of its arguments.
    pub arguments: IndexMap<String, ArgumentRule>,
    /// The label of its results. Default: untrusted and private.
    pub result: LabelSpec,
    /// The fields of a JSON result that have a label of their own or vouch for values, by path: `a.b`, with
    /// `*` for any name and `.` for the whole. A path goes through lists.
    pub result_fields: IndexMap<String, FieldRule>,
    /// The worst trust with which a task may call it. No approval overrides this.
    pub min_trust: Option<Trust>,
    /// A CEL condition on `args`, `input`, `label` and `principal`. A call is denied unless it holds.
    pub when: Option<String>,
    /// A condition like `when`. A call is held if it holds.
    pub ask_when: Option<String>,
    /// What its calls may add up to, for all agents together.
    pub limits: ToolLimits,
    /// For a tool that is not built in: the folders in which it keeps data, whose labels its results take
    /// on. Default: those of its sandbox, or else the team's folder. A server is a store as well.
    pub store: Option<Vec<PathBuf>>,
    /// Whether the agent gets a handle in place of each result, which it can pass on but not read.
    pub handle: bool,
    /// For a `fetch`: how many times for each input it may follow a link exactly as a fetch or a search
    /// gave it, whatever the task holds. Default: 0.
    pub follow_links: u32,
    /// Why what `remuda check` finds about it is meant. This changes nothing in a run.
    pub accepted: Accepted,
    /// How long one call may take. Default: 60s.
    #[serde(deserialize_with = "Time::read")]
    #[schemars(with = "Time")]
    pub timeout: Option<Duration>,
    /// Whether running a call twice does no more than running it once. Such a call is tried again after
    /// a timeout or a passing error. Default: after a passing error only, if it changes nothing.
    pub idempotent: Option<bool>,
    /// Further attempts at a call that may be tried again. Default: 2.
    pub retries: Option<u32>,
    /// For a command: the exit codes of a passing error. Default: 75.
    pub retry_on: Option<Vec<u32>>,
    /// For a command: the exit codes that fail the task, instead of being told to the model.
    pub fatal_on: Vec<u32>,
    /// Its circuit breaker, which counts its failed calls. A built-in tool has none.
    pub breaker: Option<Box<BreakerSpec>>,
    /// Where a result is cut. A model reads what is left a page at a time. Default: 1 MiB, or 64 KiB
    /// for a built-in.
    #[serde(deserialize_with = "Size::read")]
    #[schemars(with = "Size")]
    pub max_result_bytes: Option<u64>,
    /// For a command or `shell`: the environment variables that it gets, besides a few harmless ones.
    pub env: Vec<String>,
    /// For a file tool: the folder that it is confined to. Required.
    pub root: Option<PathBuf>,
    /// For a file tool: patterns of paths that it refuses, besides those of secrets.
    pub deny: Vec<String>,
    /// For a file tool: patterns of paths that it serves although they look like secrets.
    pub allow_secrets: Vec<String>,
    /// For a file tool: how many names a path may have. Default: 16.
    pub max_depth: Option<u32>,
    /// For a file tool: the largest file that it reads, searches or writes. Default: 16 MiB.
    #[serde(deserialize_with = "Size::read")]
    #[schemars(with = "Size")]
    pub max_file_bytes: Option<u64>,
    /// For a command or `shell`: what it may reach. Required for `shell` and for `effect: execute`.
    pub sandbox: Option<Box<SandboxSpec>>,
    /// For `remember`: who shares what it writes. Default: `team`. For `recall`: the one scope that it
    /// reads. Default: all.
    pub scope: Option<Scope>,
    /// For `remember`: how long an entry can be recalled. Default: 90d, or as long as its run.
    #[serde(deserialize_with = "Time::read")]
    #[schemars(with = "Time")]
    pub expire: Option<Duration>,
    /// For `http_fetch`: patterns of the hosts or URLs that it may reach. `*` is any public host. Required.
    pub hosts: Vec<String>,
    /// For `http_fetch`: private addresses or ranges, such as `10.0.0.0/8`, that the names in `hosts` may have.
    pub addresses: Vec<String>,
    /// For `web_search`: the URL to which `q` and `format=json` are added. Required.
    pub endpoint: Option<String>,
    /// For a web tool: headers, each with the environment variable that holds its value. They go only to
    /// the `endpoint`, or to the first of `hosts`.
    pub headers_env: IndexMap<String, String>,
    /// For a web tool: the largest response that it takes, compressed or not. Default: 4 MiB.
    #[serde(deserialize_with = "Size::read")]
    #[schemars(with = "Size")]
    pub max_page_bytes: Option<u64>,
    /// For a web tool, or code that runs with `sandbox.network`: the highest sensitivity with which an
    /// untrusted task may call it unasked. Default: `public`.
    pub clearance: Option<Sensitivity>,
}

/// The reasons for which `remuda check` does not warn about a tool.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Accepted {
    /// Why untrusted text may reach it with no person.
    pub untrusted: Option<String>,
    /// Why data above `public` may leave by it with no person.
    pub sensitive: Option<String>,
}

impl Accepted {
    /// A blank reason is none.
    pub(crate) fn of(&self, hazard: crate::Hazard) -> Option<&str> {
        let reason =
            if hazard == crate::Hazard::Untrusted { &self.untrusted } else { &self.sensitive };
        reason.as_deref().map(str::trim).filter(|reason| !reason.is_empty())
    }
}

impl ToolSpec {
    /// How long one call may take.
    pub fn timeout(&self) -> Duration {
        self.timeout.unwrap_or(Duration::from_secs(60))
    }

    /// What each attempt at a call is charged.
    pub fn cost(&self) -> remuda_types::Usd {
        self.remote.as_ref().and_then(|remote| remote.1.cost).unwrap_or_default()
    }

    /// Further attempts at a call that may be tried again.
    pub fn retries(&self) -> u32 {
        self.retries.unwrap_or(2)
    }

    /// The exit codes of a command's passing errors. The default is `EX_TEMPFAIL`.
    pub fn retry_on(&self) -> &[u32] {
        self.retry_on.as_deref().unwrap_or(&[75])
    }

    /// Where a result is cut.
    pub fn max_result_bytes(&self) -> u64 {
        self.max_result_bytes.unwrap_or(if self.builtin.is_some() { 64 << 10 } else { 1 << 20 })
    }

    /// The largest file that a file tool reads, searches or writes.
    pub fn max_file_bytes(&self) -> u64 {
        self.max_file_bytes.unwrap_or(16 << 20)
    }

    /// The largest response that a web tool takes.
    pub fn max_page_bytes(&self) -> u64 {
        self.max_page_bytes.unwrap_or(4 << 20)
    }

    /// Whether it is `remember` or `recall`.
    pub fn is_memory(&self) -> bool {
        matches!(self.builtin, Some(Builtin::Remember | Builtin::Recall))
    }

    /// The scope that `remember` writes to.
    pub fn memory_scope(&self) -> Scope {
        self.scope.unwrap_or(Scope::Team)
    }

    /// The scopes that `recall` reads.
    pub fn recalled_scopes(&self) -> impl Iterator<Item = Scope> {
        let all = [Scope::Task, Scope::Run, Scope::Team, Scope::User];
        all.into_iter().filter(|&scope| self.scope.is_none_or(|only| only == scope))
    }

    /// How long what `remember` writes can be recalled.
    pub fn memory_expiry(&self) -> Option<Duration> {
        self.expire.or(self.memory_scope().is_lasting().then_some(Duration::from_hours(90 * 24)))
    }

    /// Whether it runs code that a model supplies.
    pub(crate) fn executes(&self) -> bool {
        self.builtin.map(Builtin::effect).or(self.effect) == Some(Effect::Execute)
    }

    pub(crate) fn max_depth(&self) -> u32 {
        self.max_depth.unwrap_or(16)
    }
}
