//! What a script is told, and what it can answer.

use std::{cell::OnceCell, time::Duration};

use remuda_types::{Message, TaskId, Tokens, ToolDefinition};
use serde_json::Value;

use super::BYTES_PER_TOKEN;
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
    may_call: bool,
    request_bytes: usize,
    task: OnceCell<String>,
    results: OnceCell<Vec<String>>,
}

impl<'a> Turn<'a> {
    pub(super) fn new(
        conversation: &'a Conversation,
        room: usize,
        may_call: bool,
        request_bytes: usize,
    ) -> Self {
        Self {
            conversation,
            room,
            may_call,
            request_bytes,
            task: OnceCell::new(),
            results: OnceCell::new(),
        }
    }

    /// The agent that asks.
    pub fn agent(&self) -> &str {
        &self.conversation.prompt.agent
    }

    /// The task that asks, as its events name it.
    pub fn task_id(&self) -> TaskId {
        self.conversation.owner
    }

    /// Whether the reply may hold calls. A write-up may not.
    pub fn may_call(&self) -> bool {
        self.may_call
    }

    /// The size of the request.
    pub fn request_bytes(&self) -> usize {
        self.request_bytes
    }

    /// The most tokens that the reply may have.
    pub fn output_cap(&self) -> u64 {
        (self.room / BYTES_PER_TOKEN) as u64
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
    pub(super) fault: Option<Fault>,
    pub(super) latency: Option<Duration>,
    pub(super) streaming: Duration,
    pub(super) reasoning: u64,
    pub(super) input: Option<Tokens>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fault {
    /// An HTTP status, and how long the server asks to be left alone.
    Status(u16, Option<Duration>),
    Broken,
    Crash,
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
    pub fn and_call(self, name: impl Into<String>, arguments: Value) -> Self {
        self.and_call_with(name, arguments.to_string())
    }

    /// The same, with the arguments as text, which need not be JSON.
    pub fn and_call_with(mut self, name: impl Into<String>, arguments: String) -> Self {
        self.calls.push((name.into(), arguments));
        self
    }

    /// Fails as a provider would with this HTTP status.
    pub fn fail(status: u16) -> Self {
        Self { fault: Some(Fault::Status(status, None)), ..Self::default() }
    }

    /// Fails with HTTP 429, and asks for this long a wait.
    pub fn rate_limited(retry_after: Duration) -> Self {
        Self { fault: Some(Fault::Status(429, Some(retry_after))), ..Self::default() }
    }

    /// Breaks off before the reply is whole, so that it is not known what was billed.
    pub fn broken() -> Self {
        Self { fault: Some(Fault::Broken), ..Self::default() }
    }

    /// Brings its task down as a panic would, but prints nothing.
    pub fn crash() -> Self {
        Self { fault: Some(Fault::Crash), ..Self::default() }
    }

    /// Takes this long to begin, in place of the model's `latency`.
    pub fn after(self, latency: Duration) -> Self {
        Self { latency: Some(latency), ..self }
    }

    /// Then takes this long to finish, with steady progress.
    pub fn streaming_for(self, streaming: Duration) -> Self {
        Self { streaming, ..self }
    }

    /// First spends so many tokens of the output cap on reasoning, which is billed and not shown.
    pub fn reasoning(self, tokens: u64) -> Self {
        Self { reasoning: tokens, ..self }
    }

    /// Bills the input of `tokens` and its cached parts, as far as what was reserved covers them.
    pub fn reading(self, tokens: Tokens) -> Self {
        Self { input: Some(tokens), ..self }
    }

    /// Its tokens, reasoning included, before the output cap cuts it.
    pub fn output_tokens(&self) -> u64 {
        let calls = self.calls.iter().map(|(name, arguments)| name.len() + arguments.len());
        let bytes = self.text.len() + calls.sum::<usize>();
        self.reasoning.saturating_add(bytes.div_ceil(BYTES_PER_TOKEN) as u64)
    }
}
