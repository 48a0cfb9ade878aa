//! What a handler tells the server to do.

use std::time::Duration;

use bytes::Bytes;

/// An answer to one request.
///
/// A reply is billed as a quarter of the request's bytes and a quarter of its own. An image counts as
/// 1,500 tokens, and Anthropic adds 700 for a request with tools. The bill for
/// output never passes the request's cap, but the reply is not cut. Error statuses cost nothing,
/// and raw answers only what [`Response::usage`] says.
#[derive(Clone, Debug)]
#[must_use]
pub struct Response {
    pub(crate) content: Content,
    pub(crate) ending: Ending,
    pub(crate) delay: Duration,
    pub(crate) gap: Duration,
    pub(crate) headers: Vec<(String, String)>,
    pub(crate) usage: Option<(u64, u64)>,
    pub(crate) reports_usage: bool,
    pub(crate) thinking: Option<String>,
    pub(crate) cached: Option<(u64, u64)>,
}

#[derive(Clone, Debug)]
pub(crate) enum Content {
    Reply { text: String, calls: Vec<(String, String)> },
    Whole { status: u16, body: String },
    Stream(Vec<Bytes>),
    Hang,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Ending {
    Clean,
    Broken,
    Silent,
}

impl Response {
    fn new(content: Content) -> Self {
        Self {
            content,
            ending: Ending::Clean,
            delay: Duration::ZERO,
            gap: Duration::ZERO,
            headers: Vec::new(),
            usage: None,
            reports_usage: true,
            thinking: None,
            cached: None,
        }
    }

    /// A reply of text. A stream carries four characters in each chunk.
    pub fn say(text: impl Into<String>) -> Self {
        Self::new(Content::Reply { text: text.into(), calls: Vec::new() })
    }

    /// A reply with one call. The arguments are a JSON value, or any text to send as it is.
    pub fn call(name: impl Into<String>, arguments: impl ToString) -> Self {
        Self::calls([(name, arguments)])
    }

    /// A reply with a call for each name and arguments.
    pub fn calls(calls: impl IntoIterator<Item = (impl Into<String>, impl ToString)>) -> Self {
        let calls = calls.into_iter().map(|(name, given)| (name.into(), given.to_string()));
        Self::new(Content::Reply { text: String::new(), calls: calls.collect() })
    }

    /// This status and body.
    pub fn status(status: u16, body: impl ToString) -> Self {
        Self::new(Content::Whole { status, body: body.to_string() })
    }

    /// Status 200 and this body, even if a stream was asked for.
    pub fn raw_json(body: impl ToString) -> Self {
        Self::status(200, body)
    }

    /// A stream with one `data:` event for each chunk. `[DONE]` is sent only if it is among them.
    pub fn raw_stream(chunks: impl IntoIterator<Item = impl ToString>) -> Self {
        Self::raw_bytes(chunks.into_iter().map(event))
    }

    /// A stream of exactly these pieces.
    pub fn raw_bytes(pieces: impl IntoIterator<Item = impl Into<Bytes>>) -> Self {
        Self::new(Content::Stream(pieces.into_iter().map(Into::into).collect()))
    }

    /// No answer at all, until the client leaves. The input is billed.
    pub fn hang() -> Self {
        Self::new(Content::Hang)
    }

    /// Waits this long before the status line.
    pub fn after(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }

    /// Waits this long before each chunk of a stream.
    pub fn every(self, gap: Duration) -> Self {
        Self { gap, ..self }
    }

    /// Sets a header.
    pub fn header(mut self, name: impl Into<String>, value: impl ToString) -> Self {
        self.headers.push((name.into(), value.to_string()));
        self
    }

    /// Bills these tokens instead.
    pub fn usage(self, input: u64, output: u64) -> Self {
        Self { usage: Some((input, output)), ..self }
    }

    /// Reports so much of the input as read from a cache, and so much as written to it. Without this,
    /// only Anthropic's format has a cache, which follows the request's breakpoints.
    pub fn cached(self, read: u64, written: u64) -> Self {
        Self { cached: Some((read, written)), ..self }
    }

    /// Reasons before the reply. Responses and Anthropic refuse a later request that has changed that.
    pub fn thinking(self, text: impl Into<String>) -> Self {
        Self { thinking: Some(text.into()), ..self }
    }

    /// Bills the reply, but does not tell the client.
    pub fn no_usage(self) -> Self {
        Self { reports_usage: false, ..self }
    }

    /// Drops the connection half way through the body, or after the last chunk of a raw stream.
    pub fn broken(self) -> Self {
        Self { ending: Ending::Broken, ..self }
    }

    /// Sends only keep-alive comments after a reply's opening chunk, or a raw stream's last one.
    pub fn silent(self) -> Self {
        Self { ending: Ending::Silent, ..self }
    }
}

pub(crate) fn event(data: impl ToString) -> Bytes {
    format!("data: {}\n\n", data.to_string()).into()
}
