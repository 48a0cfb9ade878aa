//! One request and its answer in HTTP/1, made on the caller's own task.
//!
//! A swarm has a connection for each agent. hyper gives each a task, two channels and 30 KiB of
//! buffers, which was half of a swarm's memory. Here an idle connection is only its socket.

use std::{
    io::{Cursor, IoSlice, Write},
    mem::MaybeUninit,
    pin::Pin,
    task::{Context, Poll, Waker, ready},
};

use bytes::{Buf, Bytes, BytesMut, buf::Chain};
use hyper::{HeaderMap, Response, Uri};
use remuda_types::TraceContext;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::{
    connect::{Error, Stream, is_https},
    framing::{self, Head, Rest},
};
use crate::conversation::Payload;

const CLOSED: &str = "the connection was closed";
const READ_BYTES: usize = 16 << 10;
const SLICES_PER_WRITE: usize = 64;
/// The most that may come with none of the body in it: heads, chunk sizes and trailers.
const MOST_FRAMING_BYTES: usize = 256 << 10;

/// A request under way. Dropping it closes the connection.
pub(super) struct Exchange {
    wire: Wire,
    /// `None` until the head of the answer has come.
    rest: Option<Rest>,
    keeps_open: bool,
}

/// What the heads of all requests to one endpoint have, written once.
pub(super) struct Lead {
    /// Its scheme and host, which only a proxy is told.
    origin: String,
    /// From its path to its last header but those of a trace.
    common: Vec<u8>,
    /// Any headers of a trace that the team wrote itself, for a request that has none.
    untraced: Vec<u8>,
}

impl Lead {
    pub(super) fn new(url: &Uri, headers: &HeaderMap) -> Self {
        let (scheme, usual_port) = if is_https(url) { ("https", 443) } else { ("http", 80) };
        let mut host = url.host().unwrap_or_default().to_owned();
        host.extend(url.port_u16().filter(|&port| port != usual_port).map(|it| format!(":{it}")));
        let target = url.path_and_query().map_or("/", |target| target.as_str());
        let mut common = format!("{target} HTTP/1.1\r\nhost: {host}\r\n").into_bytes();
        let mut untraced = Vec::new();
        for (name, value) in headers {
            let is_of_trace = matches!(name.as_str(), "traceparent" | "tracestate");
            let line = [name.as_ref(), b": ".as_slice(), value.as_bytes(), b"\r\n"].concat();
            if is_of_trace { &mut untraced } else { &mut common }.extend(line);
        }
        Self { origin: format!("{scheme}://{host}"), common, untraced }
    }

    fn head(&self, forwarded: bool, trace: Option<&TraceContext>, body_bytes: usize) -> Vec<u8> {
        let mut head = Vec::with_capacity(self.common.len() + 128);
        head.extend(b"POST ");
        head.extend(if forwarded { self.origin.as_bytes() } else { b"" });
        head.extend(&self.common);
        match trace {
            Some(trace) => trace.fields().for_each(|(name, value)| {
                [name, ": ", &value, "\r\n"].iter().for_each(|part| head.extend(part.as_bytes()));
            }),
            None => head.extend(&self.untraced),
        }
        _ = write!(head, "content-length: {body_bytes}\r\n\r\n");
        head
    }
}

struct Wire {
    stream: Stream,
    /// Some servers answer before they have read it all, so it is written between reads.
    unsent: Option<Chain<Cursor<Vec<u8>>, Payload>>,
    unread: BytesMut,
    framing_bytes: usize,
    broken: bool,
}

/// Whether the server has neither closed an idle connection nor said something on it.
pub(super) fn is_quiet(stream: &mut Stream) -> bool {
    let nobody = &mut Context::from_waker(Waker::noop());
    Pin::new(&mut stream.io).poll_read(nobody, &mut ReadBuf::new(&mut [0])).is_pending()
}

impl Exchange {
    pub(super) fn start(
        stream: Stream,
        lead: &Lead,
        trace: Option<&TraceContext>,
        body: Payload,
    ) -> Box<Self> {
        let unsent =
            Some(Cursor::new(lead.head(stream.forwarded, trace, body.remaining())).chain(body));
        let wire =
            Wire { stream, unsent, unread: BytesMut::new(), framing_bytes: 0, broken: false };
        Box::new(Self { wire, rest: None, keeps_open: false })
    }

    /// The head of the answer.
    pub(super) fn poll_head(&mut self, cx: &mut Context<'_>) -> Poll<Result<Response<()>, Error>> {
        while ready!(self.wire.poll_more(cx))? {
            if let Some(Head { answer, rest, keeps_open }) = framing::head(&mut self.wire.unread)? {
                (self.rest, self.keeps_open) = (Some(rest), keeps_open);
                return Poll::Ready(Ok(answer));
            }
        }
        Poll::Ready(Err(CLOSED.into()))
    }

    /// The next bytes of the body, or `None` at its end.
    pub(super) fn poll_data(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<Bytes>, Error>> {
        while let Some(rest) = self.rest.as_mut().filter(|rest| **rest != Rest::NOTHING) {
            let data = rest.take(&mut self.wire.unread)?;
            if !data.is_empty() {
                self.wire.framing_bytes = 0;
                return Poll::Ready(Ok(Some(data.freeze())));
            }
            if *rest != Rest::NOTHING && !ready!(self.wire.poll_more(cx))? {
                if *rest != Rest::UntilClosed {
                    return Poll::Ready(Err(CLOSED.into()));
                }
                *rest = Rest::NOTHING;
            }
        }
        Poll::Ready(Ok(None))
    }

    /// The connection, if the exchange is whole and another may follow it.
    pub(super) fn into_idle(self) -> Option<Stream> {
        let Wire { stream, unsent, unread, broken, .. } = self.wire;
        let whole = unsent.is_none() && unread.is_empty() && !broken;
        (whole && self.keeps_open && self.rest == Some(Rest::NOTHING)).then_some(stream)
    }
}

impl Wire {
    /// Reads more, and says whether there was any.
    fn poll_more(&mut self, cx: &mut Context<'_>) -> Poll<Result<bool, Error>> {
        if let Poll::Ready(sent) = self.poll_send(cx) {
            // A server that stopped reading may have said why, so the read decides what is reported.
            (self.unsent, self.broken) = (None, self.broken || sent.is_err());
        }
        if self.framing_bytes > MOST_FRAMING_BYTES {
            return Poll::Ready(Err("its headers are too large".into()));
        }
        let mut buffer = [MaybeUninit::uninit(); READ_BYTES];
        let mut buffer = ReadBuf::uninit(&mut buffer);
        ready!(Pin::new(&mut self.stream.io).poll_read(cx, &mut buffer))?;
        self.unread.extend_from_slice(buffer.filled());
        self.framing_bytes += buffer.filled().len();
        Poll::Ready(Ok(!buffer.filled().is_empty()))
    }

    fn poll_send(&mut self, cx: &mut Context<'_>) -> Poll<std::io::Result<()>> {
        let Some(unsent) = &mut self.unsent else { return Poll::Ready(Ok(())) };
        while unsent.has_remaining() {
            let mut slices = [IoSlice::new(&[]); SLICES_PER_WRITE];
            let count = unsent.chunks_vectored(&mut slices);
            match ready!(Pin::new(&mut self.stream.io).poll_write_vectored(cx, &slices[..count]))? {
                0 => return Poll::Ready(Err(std::io::ErrorKind::WriteZero.into())),
                written => unsent.advance(written),
            }
        }
        Pin::new(&mut self.stream.io).poll_flush(cx)
    }
}
