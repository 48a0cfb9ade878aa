//! What a script is told, and what it can answer.

use std::{cell::OnceCell, time::Duration};

use remuda_types::{Message, ToolDefinition};
use serde_json::Value;

use crate::Conversation;

/// Decides each reply of a simulated model. Any `Fn(&Turn) -> Step` is one.
pub trait Script: Send + Sync + 'static {
    /// The reply for this turn.
    fn reply(&self, turn: &Turn<'_>) -> Step;
}

impl<F: Fn(&Turn<'_>) -> Step + Send + Sync + 'static> Script for F {
    fn reply(&self, turn: &Turn<'_>) -> Step {
        self(turn)
    }
}

/// What a model would see when asked for a reply.
#[derive(Debug)]
pub struct Turn<'a> {
    conversation: &'a Conversation,
    /// The bytes that the output cap leaves for the reply.
    pub(super) room: usize,
    task: OnceCell<String>,
    results: OnceCell<Vec<String>>,
}

impl<'a> Turn<'a> {
    pub(super) fn new(conversation: &'a Conversation, room: usize) -> Self {
        Self { conversation, room, task: OnceCell::new(), results: OnceCell::new() }
    }

    /// The agent that asks.
    pub fn agent(&self) -> &str {
        &self.conversation.prompt.agent
    }

    /// How many replies this task has had. Those in an inherited history do not count.
    pub fn number(&self) -> usize {
        self.conversation.replies()
    }

    /// How many attempts at this same turn have failed.
    pub fn attempt(&self) -> u32 {
        self.conversation.attempts
    }

    /// The text of the task.
    pub fn task(&self) -> &str {
        self.task.get_or_init(|| self.conversation.task())
    }

    /// The results of the previous turn's calls, in order.
    pub fn results(&self) -> &[String] {
        self.results.get_or_init(|| self.conversation.results(self.number().saturating_sub(1)))
    }

    /// The whole conversation after the system message.
    pub fn messages(&self) -> Vec<Message> {
        self.conversation.messages()
    }

    /// The system message.
    pub fn system(&self) -> &str {
        &self.conversation.prompt.system
    }

    /// The tools and edges that the agent is offered.
    pub fn tools(&self) -> &[ToolDefinition] {
        &self.conversation.prompt.tools
    }

    pub(super) fn all_results(&self) -> Vec<String> {
        self.conversation.results(0)
    }

    /// An answer for when the script has none.
    pub(super) fn summary(&self) -> String {
        let opening = format!("[simulated] {}: {}", self.agent(), self.task());
        self.results().iter().fold(opening, |text, result| text + "\n" + result)
    }
}

/// One reply of a script.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct Step {
    pub(super) text: String,
    /// Names and arguments.
    pub(super) calls: Vec<(String, String)>,
    pub(super) status: Option<u16>,
    pub(super) latency: Option<Duration>,
}

impl Step {
    /// Replies with text. With no calls, that is the answer.
    pub fn say(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    /// Calls a tool or an edge, by the name that a model sees.
    pub fn call(name: impl Into<String>, arguments: Value) -> Self {
        Self::default().and_call(name, arguments)
    }

    /// Makes one more call in the same reply.
    pub fn and_call(mut self, name: impl Into<String>, arguments: Value) -> Self {
        self.calls.push((name.into(), arguments.to_string()));
        self
    }

    /// Fails as a provider would with this HTTP status.
    pub fn fail(status: u16) -> Self {
        Self { status: Some(status), ..Self::default() }
    }

    /// Takes this long, in place of the model's `latency`.
    pub fn after(self, latency: Duration) -> Self {
        Self { latency: Some(latency), ..self }
    }
}
