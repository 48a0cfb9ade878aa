//! What the mock answers, and how it verifies a conversation.

use anyhow::{Result, ensure};
use bytes::Bytes;
use remuda_workloads::{
    Workload,
    swarm::{MODEL, PROMPT, Swarm, TOOL},
};
use serde::Deserialize;
use serde_json::{Value, json};

const OUTPUT_TOKENS: usize = 12;

pub(crate) enum Reply {
    Whole(String),
    Streamed(Vec<Bytes>),
}

/// Each turn's reply, written once but for its usage.
pub(crate) struct Replies {
    swarm: Swarm,
    /// Each turn's `choices`: one list, or one for each chunk that follows the words.
    turns: Vec<Vec<String>>,
    /// The chunks of text that every streamed reply begins with.
    words: Vec<Bytes>,
}

impl Replies {
    pub(crate) fn new(swarm: Swarm) -> Self {
        let argument = if swarm.job().workload == Workload::BinarySwarm { "path" } else { "query" };
        let call = |(turn, query)| {
            let function = json!({"name": TOOL, "arguments": json!({argument: query}).to_string()});
            json!({"id": format!("call_{turn}"), "type": "function", "function": function})
        };
        let choices = |mut call: Option<Value>| {
            let finish = if call.is_some() { "tool_calls" } else { "stop" };
            if swarm.is_streamed() {
                call.iter_mut().for_each(|call| call["index"] = 0.into());
                let call = call.map(|call| choice("delta", json!({"tool_calls": [call]}), None));
                return call
                    .into_iter()
                    .chain([choice("delta", json!({}), Some(finish))])
                    .collect();
            }
            let message = match call {
                Some(call) => json!({"role": "assistant", "content": null, "tool_calls": [call]}),
                None => json!({"role": "assistant", "content": swarm.answer()}),
            };
            vec![choice("message", message, Some(finish))]
        };
        let calls = swarm.queries().enumerate().map(call).map(Some);
        let turns = calls.chain([None]).map(choices).collect();
        let word = |(nth, word)| {
            let delta = match nth {
                0 => json!({"role": "assistant", "content": word}),
                _ => json!({"content": word}),
            };
            event(&choice("delta", delta, None), "null")
        };
        let words = swarm.answer().split_inclusive(' ').enumerate().map(word).collect();
        Self { swarm, turns, words }
    }

    /// Only an agent's last request is parsed, as that holds all that the earlier ones did.
    pub(crate) fn to(&self, request: &[u8]) -> Result<Reply> {
        let turn = memchr::memmem::find_iter(request, br#""tool_call_id":"#).count();
        if turn >= self.swarm.tool_calls {
            self.verify(&serde_json::from_slice(request)?)?;
        }
        let (input, choices) = (request.len() / 4, &self.turns[turn.min(self.swarm.tool_calls)]);
        let usage = format!(
            r#"{{"prompt_tokens":{input},"completion_tokens":{OUTPUT_TOKENS},"total_tokens":{}}}"#,
            input + OUTPUT_TOKENS
        );
        if !self.swarm.is_streamed() {
            return Ok(Reply::Whole(envelope("chat.completion", &choices[0], &usage)));
        }
        let mut events = self.words.clone();
        events.extend(choices.iter().map(|choices| event(choices, "null")));
        events.extend([event("[]", &usage), "data: [DONE]\n\n".into()]);
        Ok(Reply::Streamed(events))
    }

    /// A side that dropped or cut part of the conversation would have had less to send.
    fn verify(&self, Chat { messages, tools }: &Chat) -> Result<()> {
        let texts = |role| {
            let of_role = messages.iter().filter(move |message| message.role == role);
            of_role.map(|message| match &message.content {
                Value::Array(parts) => {
                    parts.iter().filter_map(|part| part["text"].as_str()).collect()
                }
                content => content.as_str().unwrap_or_default().to_owned(),
            })
        };
        ensure!(texts("system").any(|text| text.contains(PROMPT)), "the prompt is missing");
        ensure!(!tools.is_empty(), "the request offers no tool");
        ensure!(texts("assistant").count() == self.swarm.tool_calls, "a reply is missing");
        // A side may put words of its own around a result.
        let results = texts("tool").zip(self.swarm.queries());
        let whole = results.filter(|(text, query)| text.contains(&self.swarm.fact(query))).count();
        ensure!(whole == self.swarm.tool_calls, "a result is not whole");
        Ok(())
    }
}

fn choice(key: &str, said: Value, finish: Option<&str>) -> String {
    json!([{"index": 0, key: said, "logprobs": null, "finish_reason": finish}]).to_string()
}

fn envelope(object: &str, choices: &str, usage: &str) -> String {
    let head = format!(r#""id":"chatcmpl-1","object":"{object}","created":1700000000"#);
    format!(r#"{{{head},"model":"{MODEL}","choices":{choices},"usage":{usage}}}"#)
}

fn event(choices: &str, usage: &str) -> Bytes {
    format!("data: {}\n\n", envelope("chat.completion.chunk", choices, usage)).into()
}

#[derive(Deserialize)]
struct Chat {
    messages: Vec<Message>,
    tools: Vec<serde::de::IgnoredAny>,
}

#[derive(Deserialize)]
struct Message {
    role: String,
    #[serde(default)]
    content: Value,
}
