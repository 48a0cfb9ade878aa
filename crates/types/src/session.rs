//! What a run's events say about the team and the inputs, so that they can be read without either.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{AgentId, EdgeKind, Effect, Fields, Label, Limits, Message, Text, Trust};

/// The terms on which a run was started or resumed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Session {
    /// When, in milliseconds since 1970.
    pub unix_ms: u64,
    /// What the ids in the events stand for. A later session's may add to it, and changes no id.
    pub cast: Arc<Cast>,
    /// What the whole run may spend. A limit for each input counts only in a run of one input.
    pub limits: Limits,
    /// How long it may take, by the same rule.
    pub time: Option<Duration>,
    /// Whether any of its models is simulated.
    pub simulated: bool,
    /// Whatever the calling program needs to build the same team again.
    pub source: Option<Arc<Value>>,
    /// How the run is traced, if it ever was.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tracing: Option<crate::Tracing>,
}

/// A team's parts, in the order of their ids.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Cast {
    /// The team's name.
    pub team: Text,
    /// A hash of all that decides what its agents may do.
    pub policy: Text,
    /// The agents.
    pub agents: Vec<Text>,
    /// The models.
    pub models: Vec<Text>,
    /// The tools, with their effects.
    pub tools: Vec<(Text, Option<Effect>)>,
    /// The edges.
    pub edges: Vec<CastEdge>,
    /// The tools that each MCP server had. Of one that no agent was granted, only the name is kept.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub servers: BTreeMap<String, Vec<crate::ServerTool>>,
}

/// An edge, with the terms that change a label.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CastEdge {
    /// The sender.
    pub from: AgentId,
    /// The receiver.
    pub to: AgentId,
    /// Who follows it.
    pub kind: EdgeKind,
    /// The ceiling on the trust of what goes down.
    pub trust: Trust,
    /// The ceiling on the trust of what comes back.
    pub reply_trust: Trust,
}

/// Who asked a server for a run, besides its principal.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Caller {
    /// The tenant. Nothing of the run reaches another.
    pub tenant: Text,
    /// The request's idempotency key, and a hash of what it asked for.
    pub key: Option<(Text, Text)>,
    /// The conversation that the run belongs to, unless it begins one that has its own id.
    pub thread: Option<Text>,
}

/// One input of a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Assignment {
    /// Names its result.
    pub id: Text,
    /// What is asked.
    pub task: Text,
    /// The label of the task alone.
    pub label: Label,
    /// Untrusted material to work on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub data: Option<Text>,
    /// What the system fills arguments from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fields: Option<Arc<crate::Fields>>,
    /// The task profile that the operator or the calling code named.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub profile: Option<Text>,
    /// The conversation that it follows up.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub earlier: Option<Arc<Earlier>>,
}

/// A conversation from another run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Earlier {
    /// That run.
    pub run: crate::RunId,
    /// Its messages, with a result for every call.
    pub messages: Vec<Message>,
    /// The worst of all that went into them.
    pub label: Label,
    /// The tool and arguments of each call that may or may not have taken effect.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub doubts: Vec<(Text, Text)>,
    /// The task profile that was named for it, which holds until another is named.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub profile: Option<Text>,
    /// Its input's fields, which hold until any is given again.
    #[serde(skip)]
    pub fields: Option<Arc<Fields>>,
}

/// The time of day, in milliseconds since 1970. It is for people and for expiry: no limit of a
/// run is measured on it.
pub fn unix_ms() -> u64 {
    let now = std::time::SystemTime::now().duration_since(std::time::UNIX_EPOCH);
    now.unwrap_or_default().as_millis() as u64
}

/// Bits for an id. They come from the system, where a generator could be seeded by the host program.
pub fn random_bits() -> u64 {
    std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), ())
}
