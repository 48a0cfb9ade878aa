//! A request as the server received it.

use hyper::HeaderMap;
use serde_json::Value;
use tokio::time::Instant;

/// One request for a chat completion.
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
}

impl Request {
    /// Its messages.
    pub fn messages(&self) -> &[Value] {
        list(&self.body["messages"])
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

    /// All tool results, in order.
    pub fn results(&self) -> Vec<&str> {
        self.said_by("tool").collect()
    }

    /// The tool results that follow the last assistant message.
    pub fn last_results(&self) -> Vec<&str> {
        let last = self.messages().rsplit(|message| message["role"] == "assistant").next();
        contents(last.unwrap_or_default(), "tool").collect()
    }

    /// The names of the tools that it offers.
    pub fn tools(&self) -> Vec<&str> {
        list(&self.body["tools"]).iter().map(|tool| text(&tool["function"]["name"])).collect()
    }

    /// The output cap, from either field. A request with none, which is refused, gives 0.
    pub fn cap(&self) -> u64 {
        let field = |name: &str| self.body[name].as_u64();
        field("max_completion_tokens").or(field("max_tokens")).unwrap_or_default()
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

pub(crate) fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
