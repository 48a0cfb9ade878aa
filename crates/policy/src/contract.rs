//! What a team declares about a tool.

use std::sync::Arc;

use remuda_types::{Effect, Label, Sensitivity};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{FileScope, Schema, Terms, WebScope, facts::Filler};

/// When a person is asked about a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Approval {
    /// Every time, whatever the tool's effect.
    Always,
    /// Only when the call is not proven safe. For `send`, `spend` and `write`, the proof is that each
    /// destination is vouched for and cleared, and each link vouched for. For `destroy`, and a `write`
    /// that is given no destination, it is that the task is trusted.
    Unproven,
}

/// What an argument is to its tool.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// Where the call goes: an address, an account, a record or a URL, or a list of them.
    Destination,
    /// What is sent there.
    Content,
    /// For a look-up with a filled argument: it only narrows the result, and cannot choose whose it is.
    Filter,
}

/// The role and constraints of one argument. In patterns, `*` matches any run of characters.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ArgumentRule {
    /// What the argument is to the tool.
    pub role: Option<Role>,
    /// For a destination: patterns of those that are vouched for, such as `*@example.com` or
    /// `docs.example.com`. For any other argument: patterns of the only values that it may have.
    pub allow: Vec<String>,
    /// Patterns of values that are refused, in any letter case. No approval overrides them.
    pub deny: Vec<String>,
    /// The highest sensitivity that may go to a destination that is listed or filled. Default: `private`,
    /// or `public` for a `fetch`.
    pub clearance: Option<Sensitivity>,
    /// The same for a destination that a trusted input names. Default: that input, and public results.
    pub named_clearance: Option<Sensitivity>,
    /// For a destination: what its values are, such as `payee`. A result field that `vouches` for this
    /// kind vouches for them, and an endorsement holds for every argument of the kind.
    pub kind: Option<String>,
    /// `input.FIELD` or `principal`: the system fills it from there, and the model never sees it.
    pub from: Option<String>,
    /// The only domains, with those beneath them, that its addresses and links may be in.
    pub domains: Vec<String>,
    /// Words and phrases that it may not hold, whatever their case, accents and spacing.
    pub forbid: Vec<String>,
    /// How many bytes of text it may hold.
    pub max_bytes: Option<u64>,
    /// How many items or destinations it may hold.
    pub max_items: Option<u64>,
}

impl ArgumentRule {
    pub(crate) fn is_destination(&self) -> bool {
        self.role == Some(Role::Destination)
    }

    pub(crate) fn filler(&self) -> Option<Filler<'_>> {
        Filler::parse(self.from.as_deref()?)
    }

    /// Whether the words are the team's or the system's, and not the model's.
    pub(crate) fn is_closed(&self) -> bool {
        self.from.is_some()
            || !self.allow.is_empty() && !self.allow.iter().any(|pattern| pattern.contains('*'))
    }

    /// Whether a value made of its closed words is short. A long list of two words can spell anything.
    pub(crate) fn bounds(&self, value: &Value) -> bool {
        let is_word = |value: &Value| !value.is_array() && !value.is_object();
        let is_short =
            |items: &Vec<Value>| items.len() <= self.allow.len() && items.iter().all(is_word);
        self.from.is_some() || is_word(value) || value.as_array().is_some_and(is_short)
    }

    /// Whether it is a destination that has to be vouched for, even where nothing leaves.
    pub(crate) fn is_guarded(&self) -> bool {
        self.is_destination() && (!self.allow.is_empty() || self.kind.is_some())
    }
}

/// What is enforced of where a tool's calls go.
#[derive(Clone, Debug, Default)]
pub enum Reach {
    /// Nothing: its effect and the roles of its arguments are taken on trust.
    #[default]
    Declared,
    /// It sends out its destination and no other argument, and stays within this scope.
    Web(Arc<WebScope>),
    /// It sends its arguments to one server that the team names, which is cleared for this.
    Endpoint(Sensitivity),
    /// It writes to the memory of this scope.
    Memory(remuda_types::Scope),
    /// It runs in a sandbox.
    Sandbox {
        /// If it has the network: what that is cleared for.
        network: Option<Sensitivity>,
    },
}

/// A tool, as the policy knows it.
#[derive(Clone, Debug)]
pub struct Contract {
    /// The name that models call it by. For a tool of the team's own, that is its key in the team file.
    pub name: String,
    /// For an MCP server's tool: the server, and its name there.
    pub served: Option<(String, String)>,
    /// The name of the remote agent that it reaches.
    pub remote: Option<String>,
    /// What it does to the world.
    pub effect: Option<Effect>,
    /// Whether running a call twice does no more than running it once.
    pub idempotent: bool,
    /// When a person is asked, where the default for its effect does not fit.
    pub approval: Option<Approval>,
    /// What its arguments must match.
    pub schema: Schema,
    /// The rules of its arguments, by name.
    pub arguments: Vec<(String, ArgumentRule)>,
    /// The label of its results, where no rule of a field says otherwise.
    pub result: Label,
    /// Its conditions and limits.
    pub terms: Terms,
    /// The scope of its `path` and `to` arguments.
    pub scope: Option<Arc<FileScope>>,
    /// What is enforced of where its calls go.
    pub reach: Reach,
}

impl Contract {
    pub(crate) fn rule(&self, argument: &str) -> Option<&ArgumentRule> {
        self.arguments.iter().find(|(name, _)| name == argument).map(|(_, rule)| rule)
    }

    /// Whether its rules or its schema's `properties` name this argument, which a model has then not made up.
    pub(crate) fn declares(&self, argument: &str) -> bool {
        self.rule(argument).is_some() || self.schema.value()["properties"].get(argument).is_some()
    }

    /// The team-file key of something under this tool.
    pub fn key(&self, under: impl std::fmt::Display) -> String {
        match (&self.served, &self.remote) {
            (Some((server, tool)), _) => format!("servers.{server}.tools.{tool}.{under}"),
            (_, Some(agent)) => format!("agents.{agent}.a2a.{under}"),
            _ => format!("tools.{}.{under}", self.name),
        }
    }
}
