//! What a team declares about a tool.

use std::sync::Arc;

use remuda_types::{Effect, Label, Sensitivity};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{FileScope, Schema, WebScope, pattern::hint};

/// When a person is asked about a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Approval {
    /// Every time, whatever the tool's effect.
    Always,
    /// Only when the call is not proven safe. For `send` and `spend`, the proof is that each
    /// destination is vouched for and cleared, and each link vouched for. For `destroy`, it is that
    /// the task is trusted.
    Unproven,
}

/// What an argument is to its tool.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// Where the call goes: an address, an account or a URL, or a list of them.
    Destination,
    /// What is sent there.
    Content,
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
    /// The highest sensitivity that may go to a destination on the `allow` list. Default: `private`,
    /// or `public` for a `fetch`.
    pub clearance: Option<Sensitivity>,
}

impl ArgumentRule {
    pub(crate) fn is_destination(&self) -> bool {
        self.role == Some(Role::Destination)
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
    /// The label of its results.
    pub result: Label,
    /// How many calls may run in one run.
    pub max_calls: Option<u64>,
    /// The scope of its `path` and `to` arguments.
    pub scope: Option<Arc<FileScope>>,
    /// What is enforced of where its calls go.
    pub reach: Reach,
}

impl Contract {
    /// What makes no sense in it: each a dotted key under the tool, and a message.
    pub fn problems(&self) -> Vec<(String, String)> {
        let mut problems = Vec::new();
        if let Some(why) = self.unprovable().filter(|_| self.approval == Some(Approval::Unproven)) {
            problems.push(("approval".into(), format!("`unproven` can prove nothing here: {why}")));
        }
        // Such a schema can declare arguments in places other than its own `properties`.
        let composed = ["$ref", "allOf", "anyOf", "oneOf", "if", "patternProperties"]
            .iter()
            .any(|keyword| self.schema.value().get(keyword).is_some());
        for (name, rule) in &self.arguments {
            if !composed && !self.schema.properties().any(|property| property == name) {
                let hint = hint(name, self.schema.properties());
                problems.push((
                    format!("arguments.{name}"),
                    format!("the tool has no parameter `{name}`{hint}"),
                ));
            }
            if rule.clearance.is_some() && (!rule.is_destination() || rule.allow.is_empty()) {
                let message =
                    "a clearance needs `role: destination` and an `allow` list to apply to";
                problems.push((format!("arguments.{name}.clearance"), message.into()));
            }
        }
        problems
    }

    fn unprovable(&self) -> Option<&'static str> {
        match self.effect {
            Some(Effect::Send | Effect::Spend)
                if !self.arguments.iter().any(|(_, rule)| rule.is_destination()) =>
            {
                Some("no argument has `role: destination`")
            }
            Some(Effect::Write) if self.scope.is_none() => {
                Some("a `write` tool with no root is always held")
            }
            Some(Effect::Admin) => Some("an `admin` tool is always held"),
            Some(Effect::Execute) if !matches!(self.reach, Reach::Sandbox { .. }) => {
                Some("an `execute` tool with no sandbox is always denied")
            }
            None => Some("a tool with no `effect` is always held"),
            Some(_) => None,
        }
    }

    pub(crate) fn rule(&self, argument: &str) -> Option<&ArgumentRule> {
        self.arguments.iter().find(|(name, _)| name == argument).map(|(_, rule)| rule)
    }

    /// The team-file key of something under this tool.
    pub(crate) fn key(&self, under: impl std::fmt::Display) -> String {
        match &self.served {
            Some((server, tool)) => format!("servers.{server}.tools.{tool}.{under}"),
            None => format!("tools.{}.{under}", self.name),
        }
    }
}
