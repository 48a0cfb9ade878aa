//! What an MCP server says about its tools.

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// A tool as its server lists it. All of this is the server's word.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ServerTool {
    /// Its name on that server.
    pub name: String,
    /// What a model is told about it.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub description: String,
    /// The JSON Schema of its arguments.
    #[serde(skip_serializing_if = "Value::is_null")]
    pub parameters: Value,
    /// A hash of its whole definition. It is empty where only the name was kept.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub pin: String,
    /// Its annotations, which decide nothing and so are not stored.
    #[serde(skip)]
    pub hints: Hints,
}

/// What a server claims that a tool does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Hints {
    /// It changes nothing.
    pub read_only: Option<bool>,
    /// What it changes may be lost.
    pub destructive: Option<bool>,
    /// A second call does no more than the first.
    pub idempotent: Option<bool>,
    /// It deals with outsiders.
    pub open_world: Option<bool>,
}
