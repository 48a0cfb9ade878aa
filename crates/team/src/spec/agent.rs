//! Agents, and the edges between them.

use remuda_types::{EdgeKind, Rate, Rights, Sensitivity, Trust};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::load::written::Pace;

/// An agent: a role that any number of tasks can take.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct AgentSpec {
    /// What its callers are told about it.
    pub description: Option<String>,
    /// The start of its system message.
    pub prompt: String,
    /// Its model. Default: `default`.
    pub model: Option<String>,
    /// Whether it is written in Rust, and so has no model. No file can set this.
    #[serde(skip)]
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

impl Default for AgentSpec {
    fn default() -> Self {
        Self {
            description: None,
            prompt: String::new(),
            model: None,
            native: false,
            replicas: 8,
            mailbox: 1_024,
            tools: Vec::new(),
            deny_tools: Vec::new(),
            returns: None,
        }
    }
}

/// A way from one agent to another.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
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
    #[serde(deserialize_with = "Pace::read")]
    #[schemars(with = "Pace")]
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

impl EdgeSpec {
    /// An edge on the default terms.
    pub fn new(from: impl Into<String>, to: impl Into<String>, kind: EdgeKind) -> Self {
        Self {
            from: from.into(),
            to: to.into(),
            kind,
            trust: Trust::Trusted,
            reply_trust: Trust::Trusted,
            clearance: Sensitivity::Confidential,
            rights: Rights::Own,
            rate: None,
            burst: 1,
            returns: None,
            history: false,
            when: None,
        }
    }
}

impl Default for EdgeSpec {
    fn default() -> Self {
        Self::new("", "", EdgeKind::Delegate)
    }
}
