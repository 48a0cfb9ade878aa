//! Conversations, in no provider's format.

use std::{ops::Deref, sync::Arc};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Label, Text, kind::words};

/// A tool as a model is shown it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolDefinition {
    /// The name that the model calls it by.
    pub name: String,
    /// What it is for.
    pub description: String,
    /// The JSON Schema of its arguments.
    pub parameters: Value,
}

/// Fields that a provider added to a reply or a call and wants back untouched.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Opaque {
    /// The team's name for the model that wrote them. They go back to no other.
    pub model: Text,
    /// A JSON object, with each value as it was received.
    pub fields: String,
}

/// A call that a model proposes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ToolCall {
    /// Pairs the call with its result. Never empty, and unique within its reply.
    pub id: String,
    /// The name of the tool or edge, which may be one that does not exist.
    pub name: String,
    /// The arguments as the model wrote them, which may not be valid JSON.
    pub arguments: String,
    /// Whether the reply ended before this call was known to be whole. Such a call never runs.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub truncated: bool,
    /// What the provider wants back with it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub opaque: Option<Opaque>,
}

words! {
    /// Why a model stopped writing.
    Finish {
        /// It was done.
        Done = "done",
        /// It stopped in the middle of its turn, and goes on when it is asked again.
        Paused = "paused",
        /// It reached the output cap.
        Length = "length",
        /// The model or the provider's filter refused.
        Refused = "refused",
    }
}

/// One whole reply of a model.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reply {
    /// Its words, which may be empty.
    pub text: String,
    /// The calls that it proposes.
    pub calls: Vec<ToolCall>,
    /// Why it ended.
    pub finish: Finish,
    /// What the provider wants back with it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub opaque: Option<Opaque>,
}

words! {
    /// How a call ended.
    CallStatus {
        /// It ran and succeeded.
        Ok = "ok",
        /// It ran and failed.
        Error = "error",
        /// It did not run.
        Refused = "refused",
        /// It started, but whether it took effect is not known.
        Unknown = "unknown",
    }
}

/// A picture that a tool gave.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Image {
    /// Its type as the tool named it, such as `image/png`.
    pub media_type: Text,
    /// Its bytes, in base 64.
    pub data: Text,
}

/// The pictures of one result. Most results have none, which takes one word and no allocation.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Images(Option<Arc<Vec<Image>>>);

impl From<Vec<Image>> for Images {
    fn from(images: Vec<Image>) -> Self {
        Self((!images.is_empty()).then(|| Arc::new(images)))
    }
}

impl Deref for Images {
    type Target = [Image];

    fn deref(&self) -> &[Image] {
        self.0.as_deref().map_or(&[], Vec::as_slice)
    }
}

/// The one result of a call.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CallResult {
    /// How the call ended.
    pub status: CallStatus,
    /// What the model reads.
    pub content: Text,
    /// The label that reading it brings.
    pub label: Label,
    /// The pictures that come with it, under the same label.
    #[serde(default, skip_serializing_if = "<[Image]>::is_empty")]
    pub images: Images,
    /// Whether it seems meant to instruct its reader, who is then warned.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub suspect: bool,
}

impl CallResult {
    /// A result that is text alone.
    pub fn new(status: CallStatus, content: impl Into<Text>, label: Label) -> Self {
        Self { status, content: content.into(), label, images: Images::default(), suspect: false }
    }
}

/// One entry of a conversation, after its system prompt.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Message {
    /// A task, or a note from the runtime.
    User(Text),
    /// A reply of the model.
    Assistant(Arc<Reply>),
    /// The result of a call in the reply before it.
    Result {
        /// The id of that call.
        call: String,
        /// What the model reads.
        content: Text,
        /// The pictures that come with it.
        #[serde(default, skip_serializing_if = "<[Image]>::is_empty")]
        images: Images,
        /// Whether the call ended in any way but `ok`.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        failed: bool,
    },
}
