//! One request and its answer in HTTP/1, made on the caller's own task.
//!
//! A swarm has a connection for each agent. hyper gives each a task, two channels and 30 KiB of
//! buffers, which was half of a swarm's memory. Here ureq-proto does the framing, and an idle
//! connection is only its socket.

use std::{
    io::IoSlice,
    mem::MaybeUninit,
    pin::Pin,
    task::{Context, Poll, Waker, ready},
};

use bytes::{Buf, Bytes, buf::Chain};
use hyper::{HeaderMap, Request, Response, Uri, header::CONTENT_LENGTH};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use ureq_proto::{
    BodyMode,
    client::{
        Call, RecvBodyResult, RecvResponseResult, SendRequestResult,
        state::{RecvBody, RecvResponse},
    },
};

use super::connect::{Error, Stream};
use crate::conversation::Payload;

const CLOSED: &str = "the connection was closed";
const READ_BYTES: usize = 16 << 10;
const SLICES_PER_WRITE: usize = 64;
/// The most that may come with none of the body in it: heads, chunk sizes and trailers.
const MOST_FRAMING_BYTES: usize = 256 << 10;

/// A request under way. Dropping it closes the connection.
pub(super) struct Exchange {
    wire: Wire,
    stage: Stage,
}

enum Stage {
    Head(Call<RecvResponse>),
    Body(Call<RecvBody>),
    Ended { reusable: bool },
}

struct Wire {
    stream: Stream,
    /// Some servers answer before they have read it all, so it is written between reads.
    unsent: Option<Chain<Bytes, Payload>>,
    unread: Vec<u8>,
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
        url: &Uri,
        headers: &HeaderMap,
        body: Payload,
    ) -> Result<Box<Self>, Error> {
        let (head, call) = head(url, headers, body.remaining(), stream.forwarded)?;
        let unsent = Some(Bytes::from(head).chain(body));
        let wire = Wire { stream, unsent, unread: Vec::new(), framing_bytes: 0, broken: false };
        Ok(Box::new(Self { wire, stage: Stage::Head(call) }))
    }

    /// The head of the answer.
    pub(super) fn poll_head(&mut self, cx: &mut Context<'_>) -> Poll<Result<Response<()>, Error>> {
        while let Stage::Head(call) = &mut self.stage {
            let (used, answer) = match self.wire.unread.as_slice() {
                [] => (0, None),
                unread => call.try_response(unread, false)?,
            };
            self.wire.unread.drain(..used);
            if let Some(answer) = answer {
                self.stage.proceed();
                return Poll::Ready(Ok(answer));
            }
            if used == 0 && !ready!(self.wire.poll_more(cx))? {
                break;
            }
        }
        Poll::Ready(Err(CLOSED.into()))
    }

    /// The next bytes of the body, or `None` at its end.
    pub(super) fn poll_data(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<Bytes>, Error>> {
        let wire = &mut self.wire;
        while let Stage::Body(call) = &mut self.stage {
            let mut data = vec![0; wire.unread.len()];
            let (used, decoded) = call.read(&wire.unread, &mut data)?;
            wire.unread.drain(..used);
            let until_close = call.body_mode() == BodyMode::CloseDelimited;
            if call.can_proceed() && !until_close {
                self.stage.proceed();
            }
            if decoded > 0 {
                wire.framing_bytes = 0;
                data.truncate(decoded);
                return Poll::Ready(Ok(Some(data.into())));
            }
            if used == 0 && matches!(self.stage, Stage::Body(_)) && !ready!(wire.poll_more(cx))? {
                if !until_close {
                    return Poll::Ready(Err(CLOSED.into()));
                }
                self.stage.proceed();
            }
        }
        Poll::Ready(Ok(None))
    }

    /// The connection, if the exchange is whole and another may follow it.
    pub(super) fn into_idle(self) -> Option<Stream> {
        let Wire { stream, unsent, unread, broken, .. } = self.wire;
        let whole = unsent.is_none() && unread.is_empty() && !broken;
        (whole && matches!(self.stage, Stage::Ended { reusable: true })).then_some(stream)
    }
}

impl Stage {
    fn proceed(&mut self) {
        match std::mem::replace(self, Self::Ended { reusable: false }) {
            Self::Head(call) => {
                if let Some(RecvResponseResult::RecvBody(call)) = call.proceed() {
                    *self = Self::Body(call);
                }
            }
            Self::Body(call) => {
                if let Some(RecvBodyResult::Cleanup(call)) = call.proceed() {
                    *self = Self::Ended { reusable: !call.must_close_connection() };
                }
            }
            Self::Ended { .. } => {}
        }
    }
}

/// The head of a request, and what reads its answer.
fn head(
    url: &Uri,
    headers: &HeaderMap,
    body_bytes: usize,
    forwarded: bool,
) -> Result<(Vec<u8>, Call<RecvResponse>), Error> {
    let mut call = Call::new(Request::post(url).header(CONTENT_LENGTH, body_bytes).body(())?)?;
    call.absolute_form(forwarded);
    let mut call = call.proceed();
    let target = url.path_and_query().map_or(0, |target| target.as_str().len());
    let mut head = vec![0; 512 + target + 2 * url.host().map_or(0, str::len)];
    let written = call.write(&mut head)?;
    // ureq-proto logs what it writes at the trace level, so it is not shown the headers with the key.
    head.truncate(written.saturating_sub(b"\r\n".len()));
    for (name, value) in headers {
        for part in [name.as_ref(), b": ".as_slice(), value.as_bytes(), b"\r\n"] {
            head.extend_from_slice(part);
        }
    }
    head.extend_from_slice(b"\r\n");
    let Some(SendRequestResult::SendBody(mut call)) = call.proceed()? else {
        return Err("the URL is too long".into());
    };
    call.consume_direct_write(body_bytes)?;
    Ok((head, call.proceed().ok_or("the request has no end")?))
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
