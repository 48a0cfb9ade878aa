//! The server, on a thread and a runtime of its own, and what it counts.

use std::{
    io,
    net::{Ipv4Addr, SocketAddr},
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, mpsc},
    thread::JoinHandle,
    time::Duration,
};

use bytes::Bytes;
use futures_util::stream;
use http_body_util::{BodyExt, Full, StreamBody, combinators::UnsyncBoxBody};
use hyper::{
    body::{Frame, Incoming},
    header::{HeaderName, HeaderValue},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use serde_json::json;
use tokio::{
    net::{TcpListener, TcpSocket},
    sync::oneshot,
    time::{Instant, sleep},
};

use crate::{
    Request, Response,
    anthropic::{self, Cache},
    request::Format,
    response::Ending,
    responses, rules,
    wire::{self, Rendered},
};

const BACKLOG: u32 = 65_535;
/// The time between keep-alive comments, and for a body to leave before its connection is dropped.
const BEAT: Duration = Duration::from_millis(20);

type Body = UnsyncBoxBody<Bytes, io::Error>;
type Error = Box<dyn std::error::Error + Send + Sync>;

/// A running server on a loopback port. Dropping it closes every connection.
pub struct Mock {
    address: SocketAddr,
    shared: Arc<Shared>,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

struct Shared {
    handler: Box<dyn Fn(&Request) -> Response + Send + Sync>,
    records: bool,
    log: Mutex<Log>,
}

#[derive(Default)]
struct Log {
    requests: Vec<Request>,
    rejections: Vec<String>,
    tokens: u64,
    cache: Cache,
    calls: usize,
    connections: usize,
    in_flight: usize,
    peak_in_flight: usize,
}

impl Mock {
    /// Starts a server. `handler` runs on its only thread, so it should wait by
    /// [`Response::after`] and never block. A panic in it is answered and listed as a rejection.
    pub fn start(handler: impl Fn(&Request) -> Response + Send + Sync + 'static) -> Self {
        Self::launch(Shared { handler: Box::new(handler), records: true, log: Mutex::default() })
    }

    /// Starts a server that counts requests but keeps none, for benchmarks.
    pub fn unrecorded(handler: impl Fn(&Request) -> Response + Send + Sync + 'static) -> Self {
        Self::launch(Shared { handler: Box::new(handler), records: false, log: Mutex::default() })
    }

    #[expect(clippy::expect_used, reason = "a test cannot go on without its server")]
    fn launch(shared: Shared) -> Self {
        let shared = Arc::new(shared);
        let (stop, stopped) = oneshot::channel();
        let (bound, address) = mpsc::sync_channel(1);
        let served = shared.clone();
        let thread = std::thread::spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            runtime.expect("a runtime for the mock").block_on(async {
                let listener = listen().expect("a loopback port for the mock");
                _ = bound.send(listener.local_addr().expect("the mock's address"));
                tokio::spawn(accept(listener, served));
                _ = stopped.await;
            });
        });
        let address = address.recv().expect("the mock to start");
        Self { address, shared, running: Some((stop, thread)) }
    }

    /// The base URL, which ends in `/v1`.
    pub fn url(&self) -> String {
        format!("http://{}/v1", self.address)
    }

    /// Every request so far, refused ones too, in order of arrival.
    pub fn requests(&self) -> Vec<Request> {
        self.shared.log.lock().requests.clone()
    }

    /// The input and output tokens billed so far.
    pub fn tokens(&self) -> u64 {
        self.shared.log.lock().tokens
    }

    /// How many requests have arrived.
    pub fn calls(&self) -> usize {
        self.shared.log.lock().calls
    }

    /// How many connections have been accepted.
    pub fn connections(&self) -> usize {
        self.shared.log.lock().connections
    }

    /// The most requests that were ever under way at once.
    pub fn peak_in_flight(&self) -> usize {
        self.shared.log.lock().peak_in_flight
    }

    /// How many requests are under way now: not fully answered, and not given up by their client.
    pub fn open_streams(&self) -> usize {
        self.shared.log.lock().in_flight
    }

    /// Why each refused request was refused.
    pub fn rejections(&self) -> Vec<String> {
        self.shared.log.lock().rejections.clone()
    }
}

impl Drop for Mock {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            _ = thread.join();
        }
    }
}

fn listen() -> io::Result<TcpListener> {
    let socket = TcpSocket::new_v4()?;
    socket.bind((Ipv4Addr::LOCALHOST, 0).into())?;
    socket.listen(BACKLOG)
}

async fn accept(listener: TcpListener, shared: Arc<Shared>) {
    loop {
        let Ok((socket, _)) = listener.accept().await else {
            // Out of file descriptors, until some connection closes.
            sleep(BEAT).await;
            continue;
        };
        _ = socket.set_nodelay(true);
        shared.log.lock().connections += 1;
        let shared = shared.clone();
        let service = service_fn(move |request| answer(shared.clone(), request));
        tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(socket), service));
    }
}

/// Counts a request as under way until it is dropped.
struct InFlight(Arc<Shared>);

impl InFlight {
    fn new(shared: Arc<Shared>) -> Self {
        let mut log = shared.log.lock();
        log.in_flight += 1;
        log.peak_in_flight = log.peak_in_flight.max(log.in_flight);
        drop(log);
        Self(shared)
    }
}

impl Drop for InFlight {
    fn drop(&mut self) {
        self.0.log.lock().in_flight -= 1;
    }
}

async fn answer(
    shared: Arc<Shared>,
    request: hyper::Request<Incoming>,
) -> Result<hyper::Response<Body>, Error> {
    let (parts, body) = request.into_parts();
    let body = body.collect().await?.to_bytes();
    let in_flight = InFlight::new(shared.clone());
    let json = serde_json::from_slice(&body).unwrap_or_default();
    let (format, translated) = match parts.uri.path().rsplit('/').next() {
        Some("messages") => (Format::Anthropic, Some(anthropic::as_chat(&json))),
        Some("responses") => (Format::Responses, Some(responses::as_chat(&json))),
        _ => (Format::Chat, None),
    };
    let request = Request {
        body: json,
        format,
        translated,
        bytes: body.len() as u64,
        target: parts.uri.to_string(),
        headers: parts.headers,
        arrived: Instant::now(),
    };
    let (response, rendered) = shared.decide(parts.uri.path(), request);
    let Some(rendered) = rendered else { return std::future::pending().await };
    if !response.delay.is_zero() {
        sleep(response.delay).await;
    }
    let kind = if rendered.streamed { "text/event-stream" } else { "application/json" };
    let head = hyper::Response::builder().status(rendered.status).header("content-type", kind);
    let mut answer = head.body(send(rendered, &response, in_flight))?;
    for (name, value) in response.headers {
        answer.headers_mut().insert(HeaderName::try_from(name)?, HeaderValue::try_from(value)?);
    }
    Ok(answer)
}

impl Shared {
    fn decide(&self, path: &str, request: Request) -> (Response, Option<Rendered>) {
        let response = self.handle(path, &request).unwrap_or_else(|why| {
            let error = json!({"error": {"message": why, "type": "invalid_request_error"}});
            self.log.lock().rejections.push(why);
            Response::status(400, error)
        });
        let mut log = self.log.lock();
        let bill = wire::bill(&request, &response, &mut log.cache);
        log.calls += 1;
        log.tokens = log.tokens.saturating_add(bill.input).saturating_add(bill.output);
        let rendered = wire::render(&request, &response, bill, log.calls);
        log.requests.extend(self.records.then_some(request));
        (response, rendered)
    }

    fn handle(&self, path: &str, request: &Request) -> Result<Response, String> {
        if !["/v1/chat/completions", "/v1/responses", "/v1/messages"]
            .contains(&path.trim_start_matches("/openai"))
        {
            return Err(format!("unknown path {path}"));
        }
        rules::check(request)?;
        catch_unwind(AssertUnwindSafe(|| (self.handler)(request)))
            .map_err(|_| "the mock's handler panicked".into())
    }
}

fn send(rendered: Rendered, response: &Response, in_flight: InFlight) -> Body {
    let Response { ending, gap, .. } = *response;
    let mut pieces = rendered.pieces.into_iter();
    if !rendered.streamed && ending == Ending::Clean {
        let body = Full::new(pieces.next().unwrap_or_default());
        return body.map_err(|never| match never {}).boxed_unsync();
    }
    let frames = stream::unfold((pieces, in_flight), move |(mut pieces, in_flight)| async move {
        let (wait, piece) = match (pieces.next(), ending) {
            (Some(piece), _) => (gap, Ok(piece)),
            (None, Ending::Clean) => return None,
            (None, Ending::Broken) => (BEAT, Err(io::Error::other("broken on purpose"))),
            (None, Ending::Silent) => (BEAT, Ok(Bytes::from_static(b": keep-alive\n\n"))),
        };
        if !wait.is_zero() {
            sleep(wait).await;
        }
        Some((piece.map(Frame::data), (pieces, in_flight)))
    });
    StreamBody::new(frames).boxed_unsync()
}
