//! What a provider's wire format has to supply. The rest of the crate knows no format.

use std::ops::Range;

use hyper::header::HeaderName;
use remuda_types::{Reply, Text, ToolDefinition};

use crate::{Completion, Failure};

/// A request is a head that is fixed for an agent, a history that only grows, and a short tail.
///
/// Text goes into the history as the inside of a JSON string, and its range is all that is kept.
pub(crate) trait Format: Send + Sync {
    /// What follows the base URL.
    fn path(&self) -> &'static str;

    /// The header that carries the key, and what stands before the key in it.
    fn key_header(&self) -> (HeaderName, &'static str);

    fn head(&self, system: &str, tools: &[ToolDefinition]) -> String;

    /// Appends a user's text. `joins` says that the message before it is a user's too.
    fn user(&self, history: &mut String, text: &str, joins: bool) -> Range<usize>;

    /// Appends a reply, with those of its opaque fields that `model` wrote.
    fn reply(&self, history: &mut String, reply: &Reply, model: &str);

    /// Appends a result, and gives the ranges of the call's id and of the content.
    fn result(&self, history: &mut String, call: &str, content: &str) -> [Range<usize>; 2];

    /// Ends a request. Two tails may differ by no more than a later call's allowance.
    fn tail(&self, output_cap: u64, forbid_tools: bool) -> String;

    fn reader(&self) -> Box<dyn Reader>;
}

/// Puts one reply together.
pub(crate) trait Reader: Send {
    /// Takes in one event of a stream.
    fn event(&mut self, name: &str, data: &str) -> Result<(), Failure>;

    /// Takes in a reply that was not streamed.
    fn whole(&mut self, json: &str) -> Result<(), Failure>;

    fn state(&self) -> State;

    /// The reply, whose calls have the ids that the server gave, if any.
    fn finish(self: Box<Self>, model: &Text) -> Completion;
}

/// How far a reply has come.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct State {
    pub(crate) stage: Stage,
    /// The bytes of content, reasoning and calls so far.
    pub(crate) progress: usize,
    /// The bytes that are held besides those.
    pub(crate) extra: usize,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Stage {
    #[default]
    Writing,
    /// The model has stopped, but its usage may be still to come.
    Finished,
    /// The server has nothing more to say.
    Closed,
}
