//! What a team file says, key for key. The comments here are the schema's descriptions.

use std::{path::PathBuf, time::Duration};

use indexmap::IndexMap;
use remuda_types::{EdgeKind, Effect, Price, Rate, Rights, Sensitivity, Trust, Usd};
use serde_json::{Map, Value};

/// A team of agents.
#[derive(Clone, Debug, Default)]
pub struct TeamSpec {
    /// The version of the file format: 1.
    pub version: u32,
    /// The team's name.
    pub name: String,
    /// What the team is for.
    pub description: Option<String>,
    /// The agent that receives each input.
    pub entry: String,
    /// The label of inputs, where the defaults do not fit.
    pub input: LabelSpec,
    /// Variables that `${name}` stands for in this file, each with its default, or null if
    /// `--set` must give it.
    pub variables: IndexMap<String, Option<String>>,
    /// The models. Agents use `default` unless they name another.
    pub models: IndexMap<String, ModelSpec>,
    /// What a run may spend, over all of its agents.
    pub budget: BudgetSpec,
    /// Limits on the shape of the work.
    pub limits: LimitsSpec,
    /// The tools and their contracts.
    pub tools: IndexMap<String, ToolSpec>,
    /// Tools that no agent may call, whatever it is granted. `*` matches any run of characters.
    pub deny_tools: Vec<String>,
    /// The agents.
    pub agents: IndexMap<String, AgentSpec>,
    /// The only ways along which messages travel.
    pub edges: Vec<EdgeSpec>,
}

/// A label, of which either half may be left to its default.
#[derive(Clone, Copy, Debug, Default)]
pub struct LabelSpec {
    /// Who could have written the data.
    pub trust: Option<Trust>,
    /// Who may see the data.
    pub sensitivity: Option<Sensitivity>,
}

/// A key that is set covers the whole run. One that is not has a default for each input.
#[derive(Clone, Copy, Debug, Default)]
pub struct BudgetSpec {
    /// Input and output tokens together. Default: 2,000,000 for each input.
    pub tokens: Option<u64>,
    /// US dollars. Every model in use needs a price. Default: 10 for each input, on priced models.
    pub usd: Option<Usd>,
    /// Time. Default: 30 minutes of work for each input.
    pub time: Option<Duration>,
    /// Requests to models, retries included. Default: 1,000 for each input.
    pub model_calls: Option<u64>,
    /// Tool calls that run. Default: 2,000 for each input.
    pub tool_calls: Option<u64>,
}

/// Limits on the shape of the work.
#[derive(Clone, Debug)]
pub struct LimitsSpec {
    /// Edges crossed from the entry agent. Replies do not count. Default: 8.
    pub max_hops: u32,
    /// Model replies in one task. Default: 50.
    pub turns: u32,
    /// Calls in one reply. Those past it are refused. Default: 64.
    pub calls_per_turn: u32,
    /// How long a model may go without progress. Default: 2m.
    pub stall: Duration,
    /// Tasks of one input that are queued, working or waiting. More are refused. Default: 10,000.
    pub live_tasks: u32,
    /// Inputs of one run that are under way at once. The rest wait their turn. Default: 4,096.
    pub live_inputs: u32,
}

/// The wire format of a model.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Provider {
    /// OpenAI's Chat Completions, and servers that are compatible with it.
    #[default]
    OpenaiChat,
    /// The simulated model, which needs no key or server.
    Sim,
}

/// The request field that carries the output cap.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CapField {
    /// `max_tokens`.
    MaxTokens,
    /// `max_completion_tokens`.
    MaxCompletionTokens,
}

/// A model, and the endpoint that serves it.
#[derive(Clone, Debug)]
pub struct ModelSpec {
    /// The wire format.
    pub provider: Provider,
    /// The provider's name for the model. Required, except for `sim`.
    pub model: Option<String>,
    /// The endpoint, up to `/chat/completions`. Default: OpenAI's.
    pub base_url: Option<String>,
    /// The environment variable that holds the key. Default: `OPENAI_API_KEY` where `base_url` is
    /// left out, and otherwise no key.
    pub api_key_env: Option<String>,
    /// The cap on each reply, reasoning included. Default: 4,096.
    pub max_output_tokens: u32,
    /// The field that carries that cap. Default: `max_completion_tokens` for OpenAI's and Azure's
    /// own hosts, and `max_tokens` for any other.
    pub cap_field: Option<CapField>,
    /// The sampling temperature. Default: the provider's.
    pub temperature: Option<f64>,
    /// Whether replies are streamed. Default: true.
    pub stream: bool,
    /// Requests in flight, over all agents and runs. Default: 64.
    pub concurrency: u32,
    /// Further attempts after a failure that may pass. Default: 2.
    pub retries: u32,
    /// US dollars for a million tokens.
    pub price: Option<Price>,
    /// For `sim`: how long each reply takes. Default: no time.
    pub latency: Duration,
    /// For `sim`: the steps that each agent's tasks take, one a turn.
    pub script: IndexMap<String, Vec<StepSpec>>,
}

/// One reply of the simulated model. Text may hold `{{task}}`, `{{result}}`, `{{results}}`,
/// `{{turn}}` and, within `each`, `{{item}}`.
#[derive(Clone, Debug, Default)]
pub struct StepSpec {
    /// The step is taken only in tasks whose text holds these words, in any letter case.
    pub when: Option<String>,
    /// The reply's text. With no calls, it is the answer.
    pub say: Option<String>,
    /// The calls that the reply proposes.
    pub calls: Vec<CallSpec>,
    /// Makes the request fail with this HTTP status instead.
    pub fail: Option<u16>,
    /// Takes this step again on every later turn.
    pub repeat: bool,
}

/// A call that the simulated model proposes.
#[derive(Clone, Debug, Default)]
pub struct CallSpec {
    /// The name of the tool or edge, as a model sees it.
    pub tool: String,
    /// The arguments.
    pub arguments: Map<String, Value>,
    /// Makes one call for each item.
    pub each: Option<Each>,
}

/// The items that a scripted call is repeated for.
#[derive(Clone, Debug)]
pub enum Each {
    /// The numbers from 1 to this one.
    Count(u32),
    /// The lines of this text, such as `{{result}}`, that are not blank.
    Lines(String),
}

/// A tool that comes with Remuda.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Builtin {
    /// Takes `{path?, offset?}`, and lists the files beneath it, one a line.
    ListFiles,
    /// Takes `{path, offset?}`.
    ReadFile,
    /// Takes `{query, path?, regex?}`, and lists the matching lines.
    SearchFiles,
    /// Takes `{path, content}`.
    WriteFile,
}

/// A tool and its contract.
#[derive(Clone, Debug, Default)]
pub struct ToolSpec {
    /// The built-in tool that this is.
    pub builtin: Option<Builtin>,
    /// Or the program and arguments to run, with no shell, in the team file's folder. It gets the
    /// call's arguments as JSON on stdin and writes its result to stdout.
    pub command: Option<Vec<String>>,
    /// Or whether the program that embeds Remuda supplies it. No file can set this.
    pub native: bool,
    /// What the model is told about it.
    pub description: Option<String>,
    /// The JSON Schema of its arguments. Default: no arguments.
    pub parameters: Option<Value>,
    /// What it does to the world. A tool with none is held for a person every time.
    pub effect: Option<Effect>,
    /// When a person is asked. Default: by its effect.
    pub approval: Option<remuda_policy::Approval>,
    /// The roles and constraints of its arguments.
    pub arguments: IndexMap<String, remuda_policy::ArgumentRule>,
    /// The label of its results. Default: untrusted and private.
    pub result: LabelSpec,
    /// Limits over the whole run, for all agents together.
    pub limits: ToolLimits,
    /// How long one call may take. Default: 60s.
    pub timeout: Option<Duration>,
    /// Where a result is cut. Default: 64 KiB.
    pub max_result_bytes: Option<u64>,
    /// For a command: the environment variables that it gets, besides a few harmless ones.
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
    pub max_file_bytes: Option<u64>,
}

/// Limits on one tool, over the whole run.
#[derive(Clone, Copy, Debug, Default)]
pub struct ToolLimits {
    /// How many calls may run.
    pub calls: Option<u64>,
}

/// An agent: a role that any number of tasks can take.
#[derive(Clone, Debug)]
pub struct AgentSpec {
    /// What its callers are told about it.
    pub description: Option<String>,
    /// The start of its system message.
    pub prompt: String,
    /// Its model. Default: `default`.
    pub model: Option<String>,
    /// Whether it is written in Rust, and so has no model. No file can set this.
    pub native: bool,
    /// How many of its tasks may work at once. Default: 8.
    pub replicas: u32,
    /// How many tasks may queue for it before senders have to wait. Default: 1,024.
    pub mailbox: u32,
    /// The tools that it is granted. `*` matches any run of characters.
    pub tools: Vec<String>,
    /// Tools that it may not call, although `tools` matches them.
    pub deny_tools: Vec<String>,
    /// A JSON Schema that its answer must match.
    pub returns: Option<Value>,
}

/// A way from one agent to another.
#[derive(Clone, Debug)]
pub struct EdgeSpec {
    /// The sender.
    pub from: String,
    /// The receiver.
    pub to: String,
    /// Who follows it, and where the answer goes. Default: `delegate`.
    pub kind: EdgeKind,
    /// The ceiling on the trust of what goes down. Default: `trusted`, which adds no distrust.
    pub trust: Trust,
    /// The ceiling on the trust of what comes back. Default: `trusted`.
    pub reply_trust: Trust,
    /// The highest sensitivity that may cross, either way. Default: `confidential`.
    pub clearance: Sensitivity,
    /// Whether the caller's grants cap the worker's. Default: `own`.
    pub rights: Rights,
    /// How often a message may cross, such as `20/s`. One over the rate waits.
    pub rate: Option<Rate>,
    /// How many messages may cross at once after a quiet spell. Default: 1.
    pub burst: u32,
    /// A JSON Schema that the answer must match to come back.
    pub returns: Option<Value>,
    /// For `handoff` and `next`: whether the sender's conversation goes along. Default: false.
    pub history: bool,
    /// For `next`: a CEL condition on `answer` (the sender's text), `json` (that text parsed, or
    /// null) and `task`. The first edge whose condition holds is followed.
    pub when: Option<String>,
}
