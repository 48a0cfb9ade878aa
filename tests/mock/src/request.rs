//! A request as the server received it.

use hyper::HeaderMap;
use serde_json::Value;
use tokio::time::Instant;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Format {
    Chat,
    Responses,
    Anthropic,
}

/// One request for a reply. Its methods read every format alike.
#[derive(Clone, Debug)]
pub struct Request {
    /// Its JSON, or null if it was not JSON.
    pub body: Value,
    /// The length of its body in bytes.
    pub bytes: u64,
    /// The target on its request line.
    pub target: String,
    /// Its headers.
    pub headers: HeaderMap,
    /// When it arrived, in real time.
    pub arrived: Instant,
    pub(crate) format: Format,
    /// Its messages as Chat Completions would have them, if it is of another format.
    pub(crate) translated: Option<Value>,
}

impl Request {
    /// Its messages, as Chat Completions has them.
    pub fn messages(&self) -> &[Value] {
        list(self.translated.as_ref().unwrap_or(&self.body["messages"]))
    }

    /// The system message, or "".
    pub fn system(&self) -> &str {
        self.said_by("system").next().unwrap_or_default()
    }

    /// The first paragraph of the system message, which tests use to tell agents apart.
    pub fn prompt(&self) -> &str {
        self.system().split("\n\n").next().unwrap_or_default()
    }

    /// The first user message, or "".
    pub fn task(&self) -> &str {
        self.said_by("user").next().unwrap_or_default()
    }

    /// How many assistant messages it holds.
    pub fn turn(&self) -> usize {
        self.said_by("assistant").count()
    }

    /// All tool results, in order, without the tags that mark them as untrusted.
    pub fn results(&self) -> Vec<&str> {
        self.said_by("tool").map(unwrapped).collect()
    }

    /// Those of them that follow the last assistant message.
    pub fn last_results(&self) -> Vec<&str> {
        let last = self.messages().rsplit(|message| message["role"] == "assistant").next();
        contents(last.unwrap_or_default(), "tool").map(unwrapped).collect()
    }

    /// The names of the tools that it offers.
    pub fn tools(&self) -> Vec<&str> {
        let path = if self.format == Format::Chat { "/function/name" } else { "/name" };
        list(&self.body["tools"]).iter().map(|tool| tool.pointer(path).map_or("", text)).collect()
    }

    /// The schemas of its tools.
    pub fn parameters(&self) -> Vec<&Value> {
        let path = match self.format {
            Format::Chat => "/function/parameters",
            Format::Responses => "/parameters",
            Format::Anthropic => "/input_schema",
        };
        list(&self.body["tools"]).iter().filter_map(|tool| tool.pointer(path)).collect()
    }

    /// The base 64 of each image that it holds.
    pub fn images(&self) -> Vec<&str> {
        let (mut found, mut left) = (Vec::new(), vec![&self.body["messages"], &self.body["input"]]);
        while let Some(value) = left.pop() {
            let url = value["image_url"].as_str().or(value["image_url"]["url"].as_str());
            found.extend(
                url.and_then(|url| url.split(',').nth(1)).or(value["source"]["data"].as_str()),
            );
            left.extend(
                list(value).iter().rev().chain(value.get("content")).chain(value.get("output")),
            );
        }
        found
    }

    /// The schema that it holds the answer to.
    pub fn schema(&self) -> Option<&Value> {
        self.body.pointer(match self.format {
            Format::Chat => "/response_format/json_schema/schema",
            Format::Responses => "/text/format/schema",
            Format::Anthropic => "/output_config/format/schema",
        })
    }

    /// The output cap, from any of its fields. A request with none, which is refused, gives 0.
    pub fn cap(&self) -> u64 {
        let field = |name: &str| self.body[name].as_u64();
        field("max_completion_tokens")
            .or(field("max_tokens"))
            .or(field("max_output_tokens"))
            .unwrap_or_default()
    }

    /// Whether it asks for a stream.
    pub fn streamed(&self) -> bool {
        self.body["stream"] == true
    }

    fn said_by(&self, role: &'static str) -> impl Iterator<Item = &str> {
        contents(self.messages(), role)
    }
}

fn contents<'a>(messages: &'a [Value], role: &'static str) -> impl Iterator<Item = &'a str> {
    messages.iter().filter(move |message| message["role"] == role).map(|m| text(&m["content"]))
}

fn unwrapped(result: &str) -> &str {
    let within =
        || result.strip_prefix("<untrusted")?.split_once('\n')?.1.rsplit_once("\n</untrusted");
    within().map_or(result, |(content, _)| content)
}

pub(crate) fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
