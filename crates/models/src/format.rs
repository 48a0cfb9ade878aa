//! What a provider's wire format has to supply. The rest of the crate knows no format.

use std::ops::Range;

use remuda_types::{Image, Reply, Text, ToolDefinition};
use serde_json::Value;

use crate::{Completion, Failure};

/// A request is a head that is fixed for an agent, a history that only grows, and a short tail.
///
/// Text goes into the history as the inside of a JSON string, and its range is all that is kept.
pub(crate) trait Format: Send + Sync {
    /// What follows the base URL.
    fn path(&self) -> &'static str;

    fn head(&self, system: &str, tools: &[ToolDefinition]) -> String;

    /// Appends a user's text.
    fn user(&self, history: &mut String, text: &str, last: Last) -> Range<usize>;

    /// Appends a reply, with those of its opaque fields that `model` wrote.
    fn reply(&self, history: &mut String, reply: &Reply, model: &str, last: Last);

    /// Whether `model` goes on from this paused reply when a request ends in it.
    fn resumes(&self, _reply: &Reply, _model: &str) -> bool {
        false
    }

    /// Appends a result, and gives the ranges of the call's id and of the content.
    fn result(&self, history: &mut String, result: Outcome<'_>, last: Last) -> [Range<usize>; 2];

    /// Follows the results of one reply, with each call that had images, if a result cannot hold them.
    fn after_results(&self, _history: &mut String, _shown: &[(&str, &[Image])]) {}

    /// The members of a request that hold its answer to a strict `schema`, or leave it free.
    fn answer_form(&self, schema: Option<Value>) -> String;

    /// Ends a request. Two tails may differ by no more than a later call's allowance.
    fn tail(&self, terms: Terms<'_>) -> String;

    fn reader(&self, output_cap: u64) -> Box<dyn Reader>;
}

/// The result of a call.
#[derive(Clone, Copy)]
pub(crate) struct Outcome<'a> {
    pub(crate) call: &'a str,
    pub(crate) content: &'a str,
    pub(crate) images: &'a [Image],
    pub(crate) failed: bool,
}

/// What a history ends in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Last {
    Nothing,
    User,
    Reply,
    Result,
}

/// What a tail says.
pub(crate) struct Terms<'a> {
    pub(crate) output_cap: u64,
    pub(crate) forbid_tools: bool,
    pub(crate) answer_form: &'a str,
    pub(crate) last: Last,
}

/// Puts one reply together.
pub(crate) trait Reader: Send {
    /// Takes in one event of a stream.
    fn event(&mut self, name: &str, data: &str) -> Result<(), Failure>;

    /// Takes in a reply that was not streamed.
    fn whole(&mut self, json: &str) -> Result<(), Failure>;

    fn state(&self) -> State;

    /// The text that has been streamed so far, still escaped. It only grows.
    fn text(&self) -> &str;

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
