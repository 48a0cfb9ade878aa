//! One endpoint's connections. A request has a line to itself: a connection in HTTP/1, or one of
//! the streams of a connection in HTTP/2.

use std::{
    collections::VecDeque,
    future::poll_fn,
    pin::Pin,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    task::{Context, Poll, ready},
    time::Duration,
};

use bytes::Bytes;
use http_body_util::Full;
use hyper::{
    HeaderMap, Method, Request, Response, Uri,
    body::{Body as _, Incoming},
    client::conn::http2::{self, SendRequest},
};
use hyper_util::rt::TokioExecutor;
use parking_lot::Mutex;
use remuda_types::TraceContext;
use tokio::time::Instant;

use super::{
    connect::{Connector, Error, Stream, is_https},
    http1::{self, Exchange, Lead},
};
use crate::conversation::Payload;

const LONGEST_IDLE: Duration = Duration::from_secs(90);
/// RFC 9113 asks servers to allow this many. More requests than that get another connection, since
/// they would otherwise queue unseen while their time runs.
const STREAMS_PER_CONNECTION: usize = 100;

type Sender = SendRequest<Full<Payload>>;

enum Line {
    Http1(Stream),
    Http2(Sender),
}

/// Why a request has no answer.
pub(super) enum Unanswered {
    /// Nothing was sent.
    NoConnection(Error),
    Broken(Error),
}

pub(super) struct Pool {
    connector: Connector,
    url: Uri,
    headers: HeaderMap,
    lead: Lead,
    /// Oldest first.
    idle: Mutex<VecDeque<(Instant, Line)>>,
    /// Whether a new connection is likely to serve many. If so, those who need one take turns.
    multiplexes: AtomicBool,
    turn: tokio::sync::Mutex<()>,
}

impl Pool {
    pub(super) fn new(connector: Connector, url: Uri, headers: HeaderMap) -> Self {
        let (idle, turn) = Default::default();
        let lead = Lead::new(&url, &headers);
        Self { connector, multiplexes: is_https(&url).into(), url, headers, lead, idle, turn }
    }

    pub(super) async fn post(
        &self,
        trace: Option<&TraceContext>,
        mut payload: Payload,
    ) -> Result<Response<Body<'_>>, Unanswered> {
        if !self.multiplexes.load(Relaxed) {
            // The other tasks that are ready go first, so that their writes come in a row, as they do on
            // HTTP/2's one task. Then the engine's code and the kernel's do not evict each other.
            tokio::task::yield_now().await;
        }
        loop {
            let (line, is_new) = match self.take() {
                Some(line) => (line, false),
                None => Box::pin(self.open()).await.map_err(Unanswered::NoConnection)?,
            };
            let sender = match line {
                Line::Http1(stream) => {
                    let mut exchange = Exchange::start(stream, &self.lead, trace, payload);
                    let head = poll_fn(|cx| exchange.poll_head(cx)).await;
                    let body = Body { pool: self, source: Source::Http1(exchange) };
                    return Ok(head.map_err(Unanswered::Broken)?.map(|()| body));
                }
                Line::Http2(sender) => sender,
            };
            match Box::pin(self.post_in_http2(sender, trace, payload)).await {
                Ok(answer) => return Ok(answer),
                // The connection ended before the request left.
                Err((_, Some(unsent))) if !is_new => payload = unsent,
                Err((error, Some(_))) => return Err(Unanswered::NoConnection(error.into())),
                Err((error, None)) => return Err(Unanswered::Broken(error.into())),
            }
        }
    }

    async fn post_in_http2(
        &self,
        mut sender: Sender,
        trace: Option<&TraceContext>,
        payload: Payload,
    ) -> Result<Response<Body<'_>>, (hyper::Error, Option<Payload>)> {
        let mut post = Request::new(Full::new(payload));
        *post.method_mut() = Method::POST;
        *post.uri_mut() = self.url.clone();
        *post.headers_mut() = self.headers.clone();
        for (name, value) in trace.iter().flat_map(|trace| trace.fields()) {
            if let Ok(value) = value.try_into() {
                post.headers_mut().insert(name, value);
            }
        }
        match sender.try_send_request(post).await {
            Ok(answer) => {
                Ok(answer.map(|data| Body { pool: self, source: Source::Http2(sender, data) }))
            }
            Err(mut error) => {
                let unsent = error.take_message().and_then(|post| post.into_body().into_inner());
                Err((error.into_error(), unsent))
            }
        }
    }

    /// The line that was used last, since that is the likeliest to be open.
    fn take(&self) -> Option<Line> {
        loop {
            let (since, mut line) = self.idle.lock().pop_back()?;
            let is_open = match &mut line {
                Line::Http1(stream) => http1::is_quiet(stream),
                Line::Http2(sender) => !sender.is_closed(),
            };
            if is_open && since.elapsed() < LONGEST_IDLE {
                return Some(line);
            }
        }
    }

    fn give_back(&self, line: Line) {
        let (now, idle) = (Instant::now(), &mut *self.idle.lock());
        while idle.pop_front_if(|(since, _)| now - *since >= LONGEST_IDLE).is_some() {}
        idle.push_back((now, line));
    }

    /// A line, and whether its connection was made for it.
    async fn open(&self) -> Result<(Line, bool), Error> {
        let mut turn = None;
        if self.multiplexes.load(Relaxed) {
            turn = Some(self.turn.lock().await).filter(|_| self.multiplexes.load(Relaxed));
            if let Some(line) = self.take() {
                return Ok((line, false));
            }
        }
        let stream = self.connector.connect(self.url.clone()).await;
        // After a failure, each who waits finds out for itself, and not one time limit after another.
        self.multiplexes.store(stream.as_ref().is_ok_and(|stream| stream.is_http2), Relaxed);
        let stream = stream?;
        if !stream.is_http2 {
            return Ok((Line::Http1(stream), true));
        }
        let (sender, connection) =
            http2::handshake(TokioExecutor::new(), stream.io.into_inner()).await?;
        tokio::spawn(connection);
        (1..STREAMS_PER_CONNECTION).for_each(|_| self.give_back(Line::Http2(sender.clone())));
        drop(turn);
        Ok((Line::Http2(sender), true))
    }
}

/// The body of an answer. Dropping it ends the request, and frees its line if that can be used again.
pub(super) struct Body<'a> {
    pool: &'a Pool,
    source: Source,
}

enum Source {
    Http1(Box<Exchange>),
    Http2(Sender, Incoming),
    Dropped,
}

impl Body<'_> {
    /// The next bytes, or `None` at the end.
    pub(super) fn poll_data(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<Bytes>, Error>> {
        match &mut self.source {
            Source::Http1(exchange) => exchange.poll_data(cx),
            Source::Http2(_, data) => {
                let frame = ready!(Pin::new(data).poll_frame(cx)).transpose()?;
                Poll::Ready(Ok(frame.map(|frame| frame.into_data().unwrap_or_default())))
            }
            Source::Dropped => Poll::Ready(Ok(None)),
        }
    }
}

impl Drop for Body<'_> {
    fn drop(&mut self) {
        let line = match std::mem::replace(&mut self.source, Source::Dropped) {
            Source::Http1(exchange) => exchange.into_idle().map(Line::Http1),
            Source::Http2(sender, _) => Some(Line::Http2(sender)),
            Source::Dropped => None,
        };
        line.into_iter().for_each(|line| self.pool.give_back(line));
    }
}
