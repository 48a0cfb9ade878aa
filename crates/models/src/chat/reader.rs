//! A reply, from one JSON object or from a stream of them.

use remuda_types::{Finish, Reply, Text, Tokens};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::value::RawValue;

use super::{
    calls::{Calls, Entry},
    fields::{Fields, is_reasoning},
};
use crate::{
    Completion, Failure, complaint,
    count::{Usage, count},
    format::{Reader, Stage, State},
    json::{self, Around, First, Members},
    stop,
};

#[derive(Default)]
pub(super) struct ChatReader {
    /// Stays escaped until the end, which is faster and joins a split surrogate pair.
    text: String,
    calls: Calls,
    fields: Fields,
    finish: Option<Finish>,
    refused: bool,
    /// Whether any choice has come.
    answered: bool,
    /// Whether one came as a delta.
    streamed: bool,
    tokens: Option<Tokens>,
    state: State,
}

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a, 'a: 'de, U: Deserialize<'de>"))]
struct Envelope<'a, U> {
    choices: Option<First<Choice<'a>>>,
    usage: Option<U>,
    error: Option<&'a RawValue>,
}

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a, 'a: 'de"))]
struct Choice<'a> {
    delta: Option<Message<'a>>,
    message: Option<Message<'a>>,
    finish_reason: Option<&'a RawValue>,
    usage: Option<&'a RawValue>,
    error: Option<&'a RawValue>,
}

type Message<'a> = Around<'a, Vec<Entry<'a>>>;

impl Reader for ChatReader {
    fn event(&mut self, name: &str, data: &str) -> Result<(), Failure> {
        match data.trim() {
            _ if self.state.stage == Stage::Closed => Ok(()),
            error if name == "error" => Err(complaint::late_error(error)),
            "[DONE]" => self.close("the stream"),
            chunk if chunk.starts_with('{') => self.envelope(chunk),
            _ping => Ok(()),
        }
    }

    fn whole(&mut self, json: &str) -> Result<(), Failure> {
        self.envelope(json)?;
        self.close(json)
    }

    fn state(&self) -> State {
        self.state
    }

    fn text(&self) -> &str {
        &self.text
    }

    fn finish(mut self: Box<Self>, model: &Text) -> Completion {
        let ending = self.finish.unwrap_or(Finish::Done);
        if self.streamed {
            self.fields.join_details();
        }
        let reply = Reply {
            text: json::unescape(self.text),
            calls: self.calls.finish(stop::is_cut(ending), model),
            finish: if self.refused { Finish::Refused } else { ending },
            opaque: self.fields.into_opaque(model),
        };
        Completion { reply, tokens: self.tokens }
    }
}

impl ChatReader {
    fn close(&mut self, source: &str) -> Result<(), Failure> {
        if !self.answered {
            return Err(Failure::broken(format!("no reply in {source}")).at_a_cost(self.tokens));
        }
        self.state.stage = Stage::Closed;
        Ok(())
    }

    fn envelope(&mut self, json: &str) -> Result<(), Failure> {
        // A count that cannot be read does not spoil its reply.
        let envelope = serde_json::from_str::<Envelope<'_, Usage<'_>>>(json).or_else(|_| {
            let Envelope::<'_, IgnoredAny> { choices, error, .. } =
                serde_json::from_str(json).map_err(unreadable)?;
            Ok(Envelope { choices, usage: None, error })
        })?;
        let choice = envelope.choices.as_ref().and_then(|choices| choices.0.as_ref());
        let tokens = envelope.usage.as_ref().map_or_else(|| count(choice?.usage?), Usage::tokens);
        let error = envelope.error.or(choice.and_then(|choice| choice.error));
        if let Some(error) = error.filter(|error| !matches!(error.get(), "{}" | "\"\"" | "false")) {
            return Err(complaint::late_error(error.get()).at_a_cost(tokens));
        }
        let before = self.state.progress;
        if let Some(choice) = choice {
            self.choice(choice).map_err(|failure| failure.at_a_cost(tokens))?;
        }
        // A count from before the model's latest words is not the whole bill.
        if tokens.is_some() || self.state.progress != before {
            self.tokens = tokens;
        }
        Ok(())
    }

    fn choice(&mut self, choice: &Choice<'_>) -> Result<(), Failure> {
        // Beside deltas, a message only repeats them.
        let says = |delta: &Message<'_>| delta.inner.is_some() || !delta.others.0.is_empty();
        self.streamed |= choice.delta.as_ref().is_some_and(says);
        if let Some(message) = if self.streamed { &choice.delta } else { &choice.message } {
            let before = self.state.progress;
            self.answered = true;
            self.message(message).map_err(unreadable)?;
            if self.state.progress != before {
                // Some servers give a finish reason after each call, and then go on.
                self.state.stage = Stage::Writing;
            }
        }
        let Some(reason) = json::filled(choice.finish_reason) else { return Ok(()) };
        let finish = stop::trouble(reason)?.unwrap_or(Finish::Done);
        // A later `stop` does not mend a reply that was cut.
        self.finish = self.finish.max(Some(finish));
        self.answered = true;
        self.state.stage = Stage::Finished;
        Ok(())
    }

    fn message(&mut self, message: &Message<'_>) -> serde_json::Result<()> {
        let calls = message.inner.as_deref().unwrap_or_default();
        for entry in calls {
            self.state.progress += self.calls.add(entry, self.streamed);
        }
        for (name, value) in &message.others.0 {
            match &**name {
                "content" => self.content(value)?,
                "refusal" => self.refused |= self.write(Some(value)),
                // The older form of a call, unless it only mirrors the newer.
                "function_call" if calls.is_empty() => {
                    let entry = serde_json::from_str(value.get())?;
                    self.state.progress += self.calls.add(&entry, self.streamed);
                }
                // Standard fields, which servers send but do not all take back.
                "role" | "name" | "index" | "function_call" | "tool_call_id" | "annotations"
                | "audio" | "logprobs" => {}
                _ if is_reasoning(name) => self.state.progress += self.fields.add(name, value),
                _ => self.state.extra += self.fields.add(name, value),
            }
        }
        Ok(())
    }

    fn content(&mut self, content: &RawValue) -> serde_json::Result<()> {
        if content.get().starts_with('"') {
            self.write(Some(content));
            return Ok(());
        }
        for part in serde_json::from_str::<Vec<&RawValue>>(content.get())? {
            if part.get().starts_with('"') {
                self.write(Some(part));
                continue;
            }
            let members: Members<'_> = serde_json::from_str(part.get())?;
            if json::filled(members.get("type")).is_some_and(is_reasoning) {
                self.state.progress += part.get().len();
            } else {
                self.write(members.get("text"));
                self.refused |= self.write(members.get("refusal"));
            }
        }
        Ok(())
    }

    /// Adds to the text, and says whether there was anything to add.
    fn write(&mut self, value: Option<&RawValue>) -> bool {
        let text = json::filled(value).unwrap_or_default();
        self.text.push_str(text);
        self.state.progress += text.len();
        !text.is_empty()
    }
}

fn unreadable(error: serde_json::Error) -> Failure {
    Failure::broken(format!("the reply is not a chat completion: {error}"))
}
