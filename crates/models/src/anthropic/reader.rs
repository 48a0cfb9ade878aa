//! A message, from one JSON object or from a stream of events.

use std::collections::BTreeMap;

use remuda_types::{Finish, Text, ToolCall};
use serde::Deserialize;
use serde_json::{Map, Value, value::RawValue};

use super::usage::Usage;
use crate::{
    Completion, Failure, complaint,
    format::{Reader, Stage, State},
    json::{self, Members},
    parts::{Assembly, BLOCKS},
    stop,
};

#[derive(Default)]
pub(super) struct MessageReader {
    blocks: BTreeMap<usize, Block>,
    /// The text of all blocks.
    text: String,
    finish: Option<Finish>,
    usage: Usage,
    state: State,
}

/// A block so far. Its text stays escaped, because a delta can end within a surrogate pair.
#[derive(Default)]
struct Block {
    /// Its JSON as it started, which is all of it unless deltas follow.
    start: String,
    /// The deltas of its text, thinking or input.
    body: String,
    signature: String,
}

/// The members of an event, and of a message.
#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a, 'a: 'de"))]
struct Event<'a> {
    #[serde(rename = "type")]
    kind: Option<&'a str>,
    index: Option<usize>,
    message: Option<&'a RawValue>,
    content: Option<Vec<&'a RawValue>>,
    content_block: Option<&'a RawValue>,
    delta: Option<Members<'a>>,
    stop_reason: Option<&'a RawValue>,
    usage: Option<&'a RawValue>,
    error: Option<&'a RawValue>,
}

impl Reader for MessageReader {
    fn event(&mut self, name: &str, data: &str) -> Result<(), Failure> {
        if name == "error" && self.state.stage != Stage::Closed {
            return Err(complaint::late_error(data));
        }
        if self.state.stage == Stage::Closed || !data.trim_start().starts_with('{') {
            return Ok(());
        }
        let event = read(data)?;
        let delta = |name| event.delta.as_ref().and_then(|delta| delta.get(name));
        match event.kind.unwrap_or(name) {
            "message_start" => {
                let message = event.message.map(|message| read(message.get())).transpose()?;
                self.usage.update(message.and_then(|message| message.usage));
                // What it counts of the output is only a beginning.
                self.usage.output_tokens = None;
            }
            "content_block_start" => {
                let index = event.index.unwrap_or(self.blocks.len());
                event.content_block.into_iter().for_each(|block| self.start(index, block));
            }
            "content_block_delta" => {
                let [text, thinking, input, signature] =
                    ["text", "thinking", "partial_json", "signature"]
                        .map(|name| json::filled(delta(name)).unwrap_or_default());
                let index = event.index.unwrap_or(self.blocks.len().saturating_sub(1));
                let block = self.blocks.get_mut(&index);
                let block = block.ok_or_else(|| {
                    Failure::broken("the stream adds to a block that it never started")
                })?;
                block.body.extend([text, thinking, input]);
                block.signature.push_str(signature);
                self.text.push_str(text);
                self.state.progress += text.len() + thinking.len() + input.len() + signature.len();
                self.usage.output_tokens = None;
            }
            "message_delta" => {
                self.usage.update(event.usage);
                self.stop(delta("stop_reason"))?;
            }
            "message_stop" if self.finish.is_none() && self.blocks.is_empty() => {
                return Err(Failure::broken("no reply in the stream"));
            }
            "message_stop" => self.state.stage = Stage::Closed,
            _ => {}
        }
        Ok(())
    }

    fn whole(&mut self, json: &str) -> Result<(), Failure> {
        let message = read(json)?;
        let content =
            message.content.ok_or_else(|| Failure::broken(format!("no reply in {json}")))?;
        content.into_iter().enumerate().for_each(|(index, block)| self.start(index, block));
        self.usage.update(message.usage);
        self.stop(message.stop_reason)
    }

    fn state(&self) -> State {
        self.state
    }

    fn text(&self) -> &str {
        &self.text
    }

    fn finish(self: Box<Self>, model: &Text) -> Completion {
        let (finish, count) = (self.finish.unwrap_or(Finish::Done), self.blocks.len());
        let mut reply = Assembly::default();
        for (place, block) in self.blocks.into_values().enumerate() {
            block.add_to(&mut reply, stop::is_cut(finish) && place + 1 == count);
        }
        Completion { reply: reply.finish(finish, model, BLOCKS), tokens: self.usage.tokens() }
    }
}

impl MessageReader {
    fn start(&mut self, index: usize, block: &RawValue) {
        self.state.progress += size_of::<Block>() + block.get().len();
        self.blocks.insert(index, Block { start: block.get().into(), ..Block::default() });
    }

    fn stop(&mut self, reason: Option<&RawValue>) -> Result<(), Failure> {
        let Some(reason) = json::filled(reason) else { return Ok(()) };
        let trouble = stop::trouble(reason).map_err(|it| it.at_a_cost(self.usage.tokens()))?;
        self.finish = trouble.or(Some(Finish::Done));
        self.state.stage = Stage::Finished;
        Ok(())
    }
}

impl Block {
    /// `cut` says that the reply was cut short in this block.
    fn add_to(self, reply: &mut Assembly, cut: bool) {
        let Ok(start) = serde_json::from_str::<Members<'_>>(&self.start) else { return };
        let given = |name| json::filled(start.get(name)).unwrap_or_default();
        let has_deltas = !(self.body.is_empty() && self.signature.is_empty());
        match given("type") {
            "text" => {
                reply.text(&json::unescape([given("text"), &self.body].concat()), String::new())
            }
            "tool_use" => {
                let input = start.get("input").map_or("", RawValue::get);
                let arguments = if has_deltas { json::unescape(self.body) } else { input.into() };
                // An input that came whole was closed by the server, wherever the model stopped.
                let truncated = cut && !(has_deltas && json::is_object(&arguments));
                let [id, name] = ["id", "name"].map(|name| json::unescape(given(name)));
                reply
                    .call(ToolCall { id, name, arguments, truncated, opaque: None }, String::new());
            }
            "thinking" if has_deltas => reply.own(format!(
                r#"{{"type":"thinking","thinking":"{}{}","signature":"{}{}"}}"#,
                given("thinking"),
                self.body,
                given("signature"),
                self.signature
            )),
            "thinking" | "redacted_thinking" => reply.own(self.start.clone()),
            // A gateway may add tools that the provider runs. Their calls are what a turn pauses for.
            "server_tool_use" | "mcp_tool_use" => {
                let mut block: Map<_, _> = serde_json::from_str(&self.start).unwrap_or_default();
                let input = serde_json::from_str(&json::unescape(&*self.body));
                block.extend(input.map(|input| ("input".into(), input)));
                reply.hosted(Value::from(block).to_string());
            }
            kind if kind.ends_with("_tool_result") => reply.hosted(self.start.clone()),
            _ => {}
        }
    }
}

fn read(json: &str) -> Result<Event<'_>, Failure> {
    let event: Event<'_> = serde_json::from_str(json).map_err(|error| {
        Failure::broken(format!("the reply is not an Anthropic message: {error}"))
    })?;
    event.error.map_or(Ok(event), |_| Err(complaint::late_error(json)))
}
