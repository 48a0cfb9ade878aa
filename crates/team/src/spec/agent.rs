//! Agents, and the edges between them.

use std::time::Duration;

use indexmap::IndexMap;
use remuda_topology::Edge;
use remuda_types::{AgentId, EdgeKind, Rate, Rights, Sensitivity, Share, Trust};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::{BreakerSpec, ExpirySpec, OnFailure, QuotaSpec, UntilSpec};
use crate::load::written::{Pace, Part, Time};

/// An agent: a role that any number of tasks can take.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct AgentSpec {
    /// What its callers are told about it.
    pub description: Option<String>,
    /// The start of its system message. Required, unless it has `a2a`.
    pub prompt: String,
    /// Its model. Default: `default`.
    pub model: Option<String>,
    /// In place of `prompt`, `model` and `tools`: where it runs, if it is a remote agent.
    pub a2a: Option<Box<super::RemoteSpec>>,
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
    /// When the grants of some of its tools end, by name or pattern. The tools of one pattern share its uses.
    pub expire: IndexMap<String, ExpirySpec>,
    /// Whether each of its tasks must first name, with `declare_plan`, the tools that it and the tasks
    /// beneath it will use. Default: false.
    pub plan: bool,
    /// Whether it can ask, with `check_call`, what would become of a call. Default: false.
    pub self_check: bool,
    /// A JSON Schema that its answer must match.
    pub returns: Option<Value>,
    /// It is done only when this check succeeds. A failure goes back to it.
    pub until: Option<Box<UntilSpec>>,
    /// Model replies in one of its tasks. Default: `limits.turns`.
    pub turns: Option<u32>,
    /// What its own calls may use in one run, over all of its tasks.
    pub quota: Option<Box<QuotaSpec>>,
    /// What each of its tasks may use, with all the work that it sends to others.
    pub task_quota: Option<Box<QuotaSpec>>,
    /// What happens when one of its tasks fails. Default: `escalate`.
    pub on_failure: OnFailure,
    /// With `on_failure: restart`: how often one task is restarted. Default: 2.
    pub restarts: Option<u32>,
    /// Its circuit breaker, which counts its failed tasks. While it is open, nothing is sent to it.
    pub breaker: Option<Box<BreakerSpec>>,
}

impl Default for AgentSpec {
    fn default() -> Self {
        Self {
            description: None,
            prompt: String::new(),
            model: None,
            a2a: None,
            native: false,
            replicas: 8,
            mailbox: 1_024,
            tools: Vec::new(),
            deny_tools: Vec::new(),
            expire: IndexMap::new(),
            plan: false,
            self_check: false,
            returns: None,
            until: None,
            turns: None,
            quota: None,
            task_quota: None,
            on_failure: OnFailure::default(),
            restarts: None,
            breaker: None,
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
    /// For `delegate`: whether the caller gets a handle in place of the answer, which it can pass on but
    /// not read.
    pub handle: bool,
    /// For `handoff` and `next`: whether the sender's conversation goes along. Default: false.
    pub history: bool,
    /// For `next`: a CEL condition on `answer` (the sender's text), `json` (that text parsed, or
    /// null) and `task`. The first edge whose condition holds is followed.
    pub when: Option<String>,
    /// The most of the run's pool that all work sent over it may use, such as `25%`.
    #[serde(deserialize_with = "Part::read")]
    #[schemars(with = "Part")]
    pub share: Option<Share>,
    /// For `notify`: how long a message keeps the same text from being sent again for the same input.
    /// `0s` sends them all. Default: 1m.
    #[serde(deserialize_with = "Time::read")]
    #[schemars(with = "Time")]
    pub dedupe: Option<Duration>,
}

impl EdgeSpec {
    /// An edge on the default terms.
    pub fn new(from: impl Into<String>, to: impl Into<String>, kind: EdgeKind) -> Self {
        let Edge { trust, reply_trust, clearance, rights, rate, burst, .. } =
            Edge::new(AgentId(0), AgentId(0), kind);
        Self {
            from: from.into(),
            to: to.into(),
            kind,
            trust,
            reply_trust,
            clearance,
            rights,
            rate,
            burst,
            returns: None,
            handle: false,
            history: false,
            when: None,
            share: None,
            dedupe: None,
        }
    }

    /// How long a notification keeps its like from being sent.
    pub fn dedupe(&self) -> Duration {
        self.dedupe.unwrap_or(Duration::from_secs(60))
    }
}

impl Default for EdgeSpec {
    fn default() -> Self {
        Self::new("", "", EdgeKind::Delegate)
    }
}
