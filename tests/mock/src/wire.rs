//! The bytes and the bill for a response.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

use bytes::Bytes;
use serde_json::{Value, json};

use crate::{
    Request, Response,
    anthropic::{self, Cache},
    request::{Format, text},
    response::{Content, Ending, event},
    responses,
};

const BYTES_PER_TOKEN: u64 = 4;
const CHARS_PER_CHUNK: usize = 4;
const IMAGE_TOKENS: u64 = 1500;
/// Anthropic's own instructions on how to call tools.
const TOOL_PROMPT_TOKENS: u64 = 700;

pub(crate) struct Rendered {
    pub(crate) status: u16,
    pub(crate) streamed: bool,
    pub(crate) pieces: Vec<Bytes>,
}

/// All input and output tokens, and the parts of them that are reported apart.
#[derive(Clone, Copy)]
pub(crate) struct Bill {
    pub(crate) input: u64,
    pub(crate) output: u64,
    pub(crate) cache_read: u64,
    pub(crate) cache_write: u64,
    pub(crate) reasoning: u64,
}

pub(crate) fn bill(request: &Request, response: &Response, cache: &mut Cache) -> Bill {
    let (images, is_anthropic) = (request.images(), request.format == Format::Anthropic);
    let text_bytes = request.bytes - images.iter().map(|data| data.len() as u64).sum::<u64>();
    let hidden = if is_anthropic && !request.tools().is_empty() { TOOL_PROMPT_TOKENS } else { 0 };
    let read = text_bytes.div_ceil(BYTES_PER_TOKEN) + images.len() as u64 * IMAGE_TOKENS + hidden;
    let reasoning =
        (response.thinking.as_ref().map_or(0, String::len) as u64).div_ceil(BYTES_PER_TOKEN);
    let (input, output) = response.usage.unwrap_or(match &response.content {
        Content::Reply { text, calls } if response.ending != Ending::Silent => {
            let called: usize = calls.iter().map(|(name, given)| name.len() + given.len()).sum();
            (read, ((text.len() + called) as u64).div_ceil(BYTES_PER_TOKEN) + reasoning)
        }
        Content::Reply { .. } | Content::Hang => (read, 0),
        Content::Whole { .. } | Content::Stream(_) => (0, 0),
    });
    let served = || (is_anthropic && input > 0).then(|| cache.serve(&request.body, input));
    let (cache_read, cache_write) = response.cached.or_else(served).unwrap_or_default();
    Bill { input, output: output.min(request.cap()), cache_read, cache_write, reasoning }
}

/// What to send for the server's `nth` request, or nothing if it hangs.
pub(crate) fn render(
    request: &Request,
    response: &Response,
    bill: Bill,
    nth: usize,
) -> Option<Rendered> {
    let whole = |status, body: String| {
        let mut body = Bytes::from(body);
        if response.ending == Ending::Broken {
            body.truncate(body.len() / 2);
        }
        Rendered { status, streamed: false, pieces: vec![body] }
    };
    let stream = |pieces| Rendered { status: 200, streamed: true, pieces };
    let (text, calls) = match &response.content {
        Content::Hang => return None,
        Content::Whole { status, body } => return Some(whole(*status, body.clone())),
        Content::Stream(pieces) => return Some(stream(pieces.clone())),
        Content::Reply { text, calls } => (text, calls),
    };
    let (bill, thinking) = (response.reports_usage.then_some(bill), response.thinking.as_deref());
    let reply = Reply { request, nth, text, calls, thinking, bill };
    if !request.streamed() && response.ending != Ending::Silent {
        return Some(whole(
            200,
            match request.format {
                Format::Chat => reply.whole(),
                Format::Responses => responses::whole(&reply).to_string(),
                Format::Anthropic => anthropic::whole(&reply).to_string(),
            },
        ));
    }
    let [mut pieces, closing] = match request.format {
        Format::Chat => [reply.chunks(), reply.closing_chunks().collect()],
        Format::Responses => responses::chunks(&reply),
        Format::Anthropic => anthropic::chunks(&reply),
    };
    match response.ending {
        Ending::Clean => pieces.extend(closing),
        Ending::Broken => pieces.truncate(pieces.len().div_ceil(2)),
        Ending::Silent => pieces.truncate(1),
    }
    Some(stream(pieces))
}

pub(crate) struct Reply<'a> {
    pub(crate) request: &'a Request,
    pub(crate) nth: usize,
    pub(crate) text: &'a str,
    pub(crate) calls: &'a [(String, String)],
    pub(crate) thinking: Option<&'a str>,
    pub(crate) bill: Option<Bill>,
}

/// These write Chat Completions.
impl Reply<'_> {
    fn usage(&self) -> Option<Value> {
        let Bill { input, output, cache_read, cache_write, reasoning } = self.bill?;
        let mut usage = json!({"prompt_tokens": input, "completion_tokens": output, "total_tokens": input.saturating_add(output)});
        if cache_read + cache_write + reasoning > 0 {
            usage["prompt_tokens_details"] =
                json!({"cached_tokens": cache_read, "cache_write_tokens": cache_write});
            usage["completion_tokens_details"] = json!({"reasoning_tokens": reasoning});
        }
        Some(usage)
    }

    fn whole(&self) -> String {
        let mut message = json!({"role": "assistant", "content": self.text, "refusal": null});
        if let Some(thinking) = self.thinking {
            message["reasoning_content"] = thinking.into();
        }
        if !self.calls.is_empty() {
            message["content"] = Value::Null;
            let calls = self.calls.iter().enumerate();
            message["tool_calls"] = calls.map(|(i, (name, all))| self.call(i, name, all)).collect();
        }
        let choice = json!({"index": 0, "message": message, "finish_reason": self.finish()});
        self.envelope("chat.completion", choice, self.usage().as_ref())
    }

    fn chunks(&self) -> Vec<Bytes> {
        let mut deltas = vec![json!({"role": "assistant", "content": ""})];
        deltas.extend(
            fragments(self.thinking.unwrap_or_default())
                .map(|text| json!({"reasoning_content": text})),
        );
        deltas.extend(fragments(self.text).map(|text| json!({"content": text})));
        for (index, (name, arguments)) in self.calls.iter().enumerate() {
            let mut opening = self.call(index, name, "");
            opening["index"] = index.into();
            let rest = fragments(arguments)
                .map(|text| json!({"index": index, "function": {"arguments": text}}));
            let parts = [opening].into_iter().chain(rest);
            deltas.extend(parts.map(|part| json!({"tool_calls": [part]})));
        }
        deltas.into_iter().map(|delta| self.chunk(delta, None)).collect()
    }

    fn closing_chunks(&self) -> impl Iterator<Item = Bytes> {
        let asked = self.request.body["stream_options"]["include_usage"] == true;
        let usage = self.usage().filter(|_| asked);
        let usage =
            usage.map(|usage| event(self.envelope("chat.completion.chunk", "", Some(&usage))));
        [self.chunk(json!({}), Some(self.finish()))]
            .into_iter()
            .chain(usage)
            .chain([event("[DONE]")])
    }

    fn chunk(&self, delta: Value, finish: Option<&str>) -> Bytes {
        let choice = json!({"index": 0, "delta": delta, "finish_reason": finish});
        event(self.envelope("chat.completion.chunk", choice, None))
    }

    fn envelope(
        &self,
        object: &str,
        choice: impl std::fmt::Display,
        usage: Option<&Value>,
    ) -> String {
        let (nth, model) = (self.nth, &self.request.body["model"]);
        let usage = usage.map(|usage| format!(r#","usage":{usage}"#)).unwrap_or_default();
        format!(
            r#"{{"id":"chatcmpl-{nth}","object":"{object}","created":0,"model":{model},"choices":[{choice}]{usage}}}"#
        )
    }

    fn call(&self, index: usize, name: &str, arguments: &str) -> Value {
        let id = format!("call_{}_{index}", self.nth);
        json!({"id": id, "type": "function", "function": {"name": name, "arguments": arguments}})
    }

    fn finish(&self) -> &'static str {
        if self.calls.is_empty() { "stop" } else { "tool_calls" }
    }
}

/// An event that is named by its `type`.
pub(crate) fn named_event(data: &Value) -> Bytes {
    format!("event: {}\ndata: {data}\n\n", text(&data["type"])).into()
}

pub(crate) fn hash(value: &impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(value)
}

pub(crate) fn fragments(text: &str) -> impl Iterator<Item = String> {
    let mut chars = text.chars();
    std::iter::repeat_with(move || chars.by_ref().take(CHARS_PER_CHUNK).collect::<String>())
        .take_while(|fragment| !fragment.is_empty())
}
