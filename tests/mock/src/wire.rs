//! The bytes and the bill for a response.

use bytes::Bytes;
use serde_json::{Value, json};

use crate::{
    Request, Response,
    response::{Content, Ending, event},
};

const BYTES_PER_TOKEN: u64 = 4;
const CHARS_PER_CHUNK: usize = 4;

pub(crate) struct Rendered {
    pub(crate) status: u16,
    pub(crate) streamed: bool,
    pub(crate) pieces: Vec<Bytes>,
}

/// The input and output tokens that `response` costs.
pub(crate) fn bill(request: &Request, response: &Response) -> (u64, u64) {
    let read = request.bytes.div_ceil(BYTES_PER_TOKEN);
    let (input, output) = response.usage.unwrap_or(match &response.content {
        Content::Reply { text, calls } if response.ending != Ending::Silent => {
            let called: usize = calls.iter().map(|(name, given)| name.len() + given.len()).sum();
            (read, ((text.len() + called) as u64).div_ceil(BYTES_PER_TOKEN))
        }
        Content::Reply { .. } | Content::Hang => (read, 0),
        Content::Whole { .. } | Content::Stream(_) => (0, 0),
    });
    (input, output.min(request.cap()))
}

/// What to send for the server's `nth` request, or nothing if it hangs.
pub(crate) fn render(request: &Request, response: &Response, nth: usize) -> Option<Rendered> {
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
    let (input, output) = bill(request, response);
    let total = input.saturating_add(output);
    let usage = json!({"prompt_tokens": input, "completion_tokens": output, "total_tokens": total});
    let usage = response.reports_usage.then_some(usage);
    let reply = Reply { request, nth, text, calls, usage };
    if !request.streamed() && response.ending != Ending::Silent {
        return Some(whole(200, reply.whole()));
    }
    let mut pieces = reply.chunks();
    match response.ending {
        Ending::Clean => pieces.extend(reply.closing_chunks()),
        Ending::Broken => pieces.truncate(pieces.len().div_ceil(2)),
        Ending::Silent => pieces.truncate(1),
    }
    Some(stream(pieces))
}

struct Reply<'a> {
    request: &'a Request,
    nth: usize,
    text: &'a str,
    calls: &'a [(String, String)],
    usage: Option<Value>,
}

impl Reply<'_> {
    fn whole(&self) -> String {
        let mut message = json!({"role": "assistant", "content": self.text, "refusal": null});
        if !self.calls.is_empty() {
            message["content"] = Value::Null;
            let calls = self.calls.iter().enumerate();
            message["tool_calls"] = calls.map(|(i, (name, all))| self.call(i, name, all)).collect();
        }
        let choice = json!({"index": 0, "message": message, "finish_reason": self.finish()});
        self.envelope("chat.completion", choice, self.usage.as_ref())
    }

    fn chunks(&self) -> Vec<Bytes> {
        let mut deltas = vec![json!({"role": "assistant", "content": ""})];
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
        let usage = self.usage.as_ref().filter(|_| asked);
        let usage =
            usage.map(|usage| event(self.envelope("chat.completion.chunk", "", Some(usage))));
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

fn fragments(text: &str) -> impl Iterator<Item = String> {
    let mut chars = text.chars();
    std::iter::repeat_with(move || chars.by_ref().take(CHARS_PER_CHUNK).collect::<String>())
        .take_while(|fragment| !fragment.is_empty())
}
