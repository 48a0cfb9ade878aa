//! A provider of Chat Completions and a receiver of OTLP, lean enough to keep up with the client
//! on one core.

use std::{
    convert::Infallible,
    io::{self, BufRead, BufReader, Write},
    net::Ipv4Addr,
    process::{Command, Stdio},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    vec,
};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use futures_util::stream::{self, Iter};
use http_body_util::{BodyExt, Either, Full, StreamBody};
use hyper::{
    Request, Response,
    body::{Frame, Incoming},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use remuda_workloads::{
    Job,
    meter::{self, Core},
    swarm::{MODEL, Swarm},
};
use serde::{Deserialize, Serialize};
use tokio::net::{TcpListener, TcpSocket};

use crate::replies::{Replies, Reply};

type Body = Either<Full<Bytes>, StreamBody<Iter<vec::IntoIter<Result<Frame<Bytes>, Infallible>>>>>;

/// Runs `client` with the port of a mock in a process of its own, if `job` is a swarm, and verifies
/// what it sent.
pub(crate) fn beside<T>(job: Job, client: impl FnOnce(Option<u16>) -> Result<T>) -> Result<T> {
    let Some(swarm) = Swarm::of(job) else { return client(None) };
    let mut mock = Command::new(std::env::current_exe()?)
        .arg("mock")
        .args(job.arguments())
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()?;
    let mut lines = BufReader::new(mock.stdout.take().context("the mock has no output")?).lines();
    let mut line = || anyhow::Ok(lines.next().context("the mock ended early")??);
    let result = line().and_then(|port| client(Some(port.parse()?)));
    // Waiting closes its standard input.
    mock.wait()?;
    let result = result?;
    Counts::verify(serde_json::from_str(&line()?)?, &swarm)?;
    Ok(result)
}

/// What a mock was sent.
#[derive(Debug, Deserialize, Serialize)]
pub(crate) struct Counts {
    requests: u64,
    call_spans: u64,
}

impl Counts {
    pub(crate) fn verify(self, swarm: &Swarm) -> Result<()> {
        let (Self { requests, call_spans }, due) = (self, swarm.model_calls());
        ensure!(requests == due, "the mock got {requests} requests, not {due}");
        let due = if swarm.is_traced() { due } else { 0 };
        ensure!(call_spans == due, "the mock got the spans of {call_spans} model calls, not {due}");
        Ok(())
    }
}

/// Prints a port, serves until standard input closes, and prints what it was sent. So it
/// never outlives the process that started it.
pub(crate) fn main(job: Job) -> Result<()> {
    meter::pin(Core::Mock);
    let runtime = meter::one_thread()?;
    let _entered = runtime.enter();
    let (mock, port) = Mock::start(Swarm::of(job).context("only a swarm has a mock")?)?;
    println!("{port}");
    runtime.block_on(runtime.spawn_blocking(|| io::copy(&mut io::stdin(), &mut io::sink())))??;
    Ok(writeln!(io::stdout(), "{}", serde_json::to_string(&mock.counts())?)?)
}

pub(crate) struct Mock {
    replies: Replies,
    requests: AtomicU64,
    call_spans: AtomicU64,
}

impl Mock {
    /// Serves on a free port of loopback, for as long as the current runtime lasts.
    pub(crate) fn start(swarm: Swarm) -> Result<(Arc<Self>, u16)> {
        let socket = TcpSocket::new_v4()?;
        socket.set_nodelay(true)?;
        socket.bind((Ipv4Addr::LOCALHOST, 0).into())?;
        let listener = socket.listen(4096)?;
        let port = listener.local_addr()?.port();
        let (requests, call_spans) = Default::default();
        let mock = Arc::new(Self { replies: Replies::new(swarm), requests, call_spans });
        tokio::spawn(mock.clone().accept(listener));
        Ok((mock, port))
    }

    pub(crate) fn counts(&self) -> Counts {
        Counts { requests: self.requests.load(Relaxed), call_spans: self.call_spans.load(Relaxed) }
    }

    async fn accept(self: Arc<Self>, listener: TcpListener) {
        let error = loop {
            let (mock, stream) = match listener.accept().await {
                Ok((stream, _)) => (self.clone(), TokioIo::new(stream)),
                Err(error) => break error,
            };
            tokio::spawn(async move {
                let service = service_fn(|request| mock.respond(request));
                http1::Builder::new().serve_connection(stream, service).await
            });
        };
        eprintln!("the mock takes no more connections: {error}");
    }

    async fn respond(&self, request: Request<Incoming>) -> Result<Response<Body>> {
        let is_chat = request.uri().path().ends_with("/chat/completions");
        let body = request.collect().await?.to_bytes();
        let whole = |bytes: Bytes| Either::Left(Full::new(bytes));
        let (status, kind, body) = if is_chat {
            self.requests.fetch_add(1, Relaxed);
            match self.replies.to(&body) {
                Ok(Reply::Whole(json)) => (200, "application/json", whole(json.into())),
                Ok(Reply::Streamed(events)) => {
                    let frames = events.into_iter().map(|event| Ok(Frame::data(event)));
                    let frames = stream::iter(frames.collect::<Vec<_>>());
                    (200, "text/event-stream", Either::Right(StreamBody::new(frames)))
                }
                Err(error) => (400, "text/plain", whole(error.to_string().into())),
            }
        } else {
            // Protobuf holds a span's name as it is.
            let spans = memchr::memmem::find_iter(&body, &format!("chat {MODEL}")).count();
            self.call_spans.fetch_add(spans as u64, Relaxed);
            (200, "application/x-protobuf", whole(Bytes::new()))
        };
        Ok(Response::builder().status(status).header("content-type", kind).body(body)?)
    }
}
