//! A response, from one JSON object or from a stream of events. Deltas only show progress: the reply
//! is made of whole items.

use remuda_types::{Finish, Text, Tokens, ToolCall};
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::{
    Completion, Failure, complaint,
    count::count,
    format::{Reader, Stage, State},
    json::{self, Members},
    parts::{Assembly, ITEMS},
    stop,
};

const ANSWER: &str = "final_answer";

#[derive(Default)]
pub(super) struct ResponseReader {
    output_cap: u64,
    /// The JSON of each item that is done.
    items: Vec<String>,
    /// The deltas of its text, still escaped.
    text: String,
    finish: Option<Finish>,
    tokens: Option<Tokens>,
    state: State,
}

/// The members of an event, and of a response.
#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a, 'a: 'de"))]
struct Event<'a> {
    #[serde(rename = "type")]
    kind: Option<&'a str>,
    delta: Option<&'a RawValue>,
    item: Option<&'a RawValue>,
    response: Option<&'a RawValue>,
    status: Option<&'a RawValue>,
    incomplete_details: Option<Members<'a>>,
    output: Option<Vec<&'a RawValue>>,
    usage: Option<&'a RawValue>,
    error: Option<&'a RawValue>,
}

impl Reader for ResponseReader {
    fn event(&mut self, name: &str, data: &str) -> Result<(), Failure> {
        if self.state.stage == Stage::Closed
            || name != "error" && !data.trim_start().starts_with('{')
        {
            return Ok(());
        }
        let event = if name == "error" { None } else { Some(read(data)?) };
        let Some(event) =
            event.filter(|event| event.kind != Some("error") && event.error.is_none())
        else {
            return Err(complaint::late_error(data));
        };
        let delta = json::filled(event.delta).unwrap_or_default();
        self.state.progress += delta.len();
        match event.kind.unwrap_or(name) {
            "response.output_text.delta" => self.text.push_str(delta),
            // A model that reasons in silence shows nothing else.
            "response.output_item.added" => self.state.progress += 1,
            "response.output_item.done" => {
                let item = event.item.map_or("", RawValue::get);
                self.state.progress += size_of::<String>() + item.len();
                self.items.push(item.into());
            }
            kind @ ("response.completed" | "response.incomplete" | "response.failed") => {
                let json = event.response.map_or("{}", RawValue::get);
                // Azure gives the cause in an `error` event after a failure that says nothing.
                let is_bare = |it: Event<'_>| it.error.is_none() && it.usage.is_none();
                if !(kind == "response.failed" && read(json).is_ok_and(is_bare)) {
                    self.close(json, kind.strip_prefix("response."))?;
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn whole(&mut self, json: &str) -> Result<(), Failure> {
        self.close(json, None)
    }

    fn state(&self) -> State {
        self.state
    }

    fn text(&self) -> &str {
        &self.text
    }

    fn finish(self: Box<Self>, model: &Text) -> Completion {
        let ending = self.finish.unwrap_or(Finish::Done);
        let (mut reply, mut finish, mut said) = (Assembly::default(), ending, false);
        let has_answer = self.items.iter().any(|json| {
            json.contains(ANSWER)
                && serde_json::from_str(json).is_ok_and(|item| phase(&item) == Some(ANSWER))
        });
        for (place, json) in self.items.iter().enumerate() {
            let Ok(item) = serde_json::from_str::<Members<'_>>(json) else { continue };
            match json::filled(item.get("type")).unwrap_or_default() {
                // What it says on the way is no part of its answer, which may have to be JSON.
                "message" if has_answer && phase(&item) == Some("commentary") => {
                    reply.own(json.clone())
                }
                "message" => {
                    let (text, refused) = words(&item);
                    (finish, said) = (if refused { Finish::Refused } else { finish }, true);
                    reply.is_particular |= item.get("phase").is_some();
                    reply.text(&text, wanted_back(&item));
                }
                "function_call" => {
                    let is_last = place + 1 == self.items.len();
                    reply.call(call(&item, stop::is_cut(ending), is_last), wanted_back(&item));
                }
                // With only an id, it would refer to something that the provider did not store.
                "reasoning"
                    if json::filled(item.get("encrypted_content")).is_some()
                        || item.get("content").is_some_and(|content| content.get() != "[]") =>
                {
                    reply.own(json.clone());
                }
                _ => {}
            }
        }
        if !said {
            reply.text(&json::unescape(self.text), String::new());
        }
        Completion { reply: reply.finish(finish, model, ITEMS), tokens: self.tokens }
    }
}

impl ResponseReader {
    pub(super) fn new(output_cap: u64) -> Self {
        Self { output_cap, ..Self::default() }
    }

    /// Takes in the response as it ended, whose `status` an event may have given.
    fn close(&mut self, json: &str, status: Option<&str>) -> Result<(), Failure> {
        let response = read(json)?;
        self.tokens = response.usage.and_then(count);
        if let Some(error) = response.error {
            return Err(complaint::late_error(error.get()).at_a_cost(self.tokens));
        }
        let reason =
            response.incomplete_details.and_then(|details| json::filled(details.get("reason")));
        self.finish = Some(match json::filled(response.status).or(status) {
            Some("incomplete") => stop::trouble(reason.unwrap_or_default())
                .map_err(|failure| failure.at_a_cost(self.tokens))?
                .unwrap_or(Finish::Length),
            None | Some("completed") if response.output.is_some() || status.is_some() => {
                // llama.cpp calls a reply completed even if it ran into the cap.
                let at_cap = self.tokens.is_some_and(|tokens| tokens.output >= self.output_cap);
                if at_cap { Finish::Length } else { Finish::Done }
            }
            _ => return Err(Failure::broken(format!("no reply in {json}")).at_a_cost(self.tokens)),
        });
        // The items that were streamed are the ones whose encrypted reasoning is whole.
        let output = response.output.unwrap_or_default().into_iter().skip(self.items.len());
        self.items.extend(output.map(|item| item.get().into()));
        self.state.stage = Stage::Closed;
        Ok(())
    }
}

fn phase<'a>(message: &Members<'a>) -> Option<&'a str> {
    json::filled(message.get("phase"))
}

/// The text of a message, and whether it is a refusal.
fn words(message: &Members<'_>) -> (String, bool) {
    let content = message.get("content");
    let parts =
        content.and_then(|parts| serde_json::from_str::<Vec<Members<'_>>>(parts.get()).ok());
    let all = |name| -> String {
        parts.iter().flatten().filter_map(|part| json::filled(part.get(name))).collect()
    };
    let refusal = all("refusal");
    let text = [json::filled(content).unwrap_or_default(), &all("text"), &refusal].concat();
    (json::unescape(text), !refusal.is_empty())
}

fn call(item: &Members<'_>, cut: bool, is_last: bool) -> ToolCall {
    let [id, name] = ["call_id", "name"]
        .map(|name| json::unescape(json::filled(item.get(name)).unwrap_or_default()));
    let given = item.get("arguments").map_or("", RawValue::get);
    let arguments = json::inside(given).map_or_else(|| given.into(), json::unescape);
    // Some servers put `{}` in place of arguments that they never saw the end of.
    let is_open = !json::is_object(&arguments) || is_last && arguments.trim() == "{}";
    let truncated = cut && is_open || json::filled(item.get("status")) == Some("incomplete");
    ToolCall { id, name, arguments, truncated, opaque: None }
}

/// Reasoning is taken back only with the id of the item that followed it.
fn wanted_back(item: &Members<'_>) -> String {
    let member = |name| Some(format!(r#","{name}":{}"#, item.get(name)?.get()));
    ["id", "phase"].into_iter().filter_map(member).collect()
}

fn read(json: &str) -> Result<Event<'_>, Failure> {
    serde_json::from_str(json)
        .map_err(|error| Failure::broken(format!("the reply is not a response: {error}")))
}
