//! A provider of Chat Completions that is lean enough to keep up with the client on one core.

use std::{
    io::{self, BufRead, BufReader, Write},
    net::Ipv4Addr,
    process::{Command, Stdio},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::{Request, Response, body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use remuda_workloads::{
    Job,
    meter::{self, Core},
    swarm::{ANSWER, MODEL, PROMPT, Swarm, TOOL},
};
use serde::Deserialize;
use tokio::net::{TcpListener, TcpSocket};

/// Runs `client` with the port of a mock in a process of its own, if `job` is a swarm, and verifies
/// how many requests it made.
pub(crate) fn beside<T>(job: Job, client: impl FnOnce(Option<u16>) -> Result<T>) -> Result<T> {
    let Some(swarm) = Swarm::of(job) else { return client(None) };
    let mut mock = Command::new(std::env::current_exe()?)
        .args(["mock", &job.workload.to_string()])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()?;
    let mut lines = BufReader::new(mock.stdout.take().context("the mock has no output")?).lines();
    let mut line = || anyhow::Ok(lines.next().context("the mock ended early")??);
    let result = line().and_then(|port| client(Some(port.parse()?)));
    // Waiting closes its standard input.
    mock.wait()?;
    let result = result?;
    let (answered, due) = (line()?.parse::<u64>()?, swarm.model_calls());
    ensure!(answered == due, "the mock got {answered} requests, not {due}");
    Ok(result)
}

/// Prints a port, serves until standard input closes, and prints how many requests came. So it
/// never outlives the process that started it.
pub(crate) fn main(job: Job) -> Result<()> {
    meter::pin(Core::Mock);
    let runtime = meter::one_thread()?;
    let _entered = runtime.enter();
    let (mock, port) = Mock::start(Swarm::of(job).context("only a swarm has a mock")?)?;
    println!("{port}");
    runtime.block_on(runtime.spawn_blocking(|| io::copy(&mut io::stdin(), &mut io::sink())))??;
    Ok(writeln!(io::stdout(), "{}", mock.requests())?)
}

pub(crate) struct Mock {
    swarm: Swarm,
    requests: AtomicU64,
}

impl Mock {
    /// Serves on a free port of loopback, for as long as the current runtime lasts.
    pub(crate) fn start(swarm: Swarm) -> Result<(Arc<Self>, u16)> {
        let socket = TcpSocket::new_v4()?;
        socket.set_nodelay(true)?;
        socket.bind((Ipv4Addr::LOCALHOST, 0).into())?;
        let listener = socket.listen(4096)?;
        let port = listener.local_addr()?.port();
        let mock = Arc::new(Self { swarm, requests: AtomicU64::new(0) });
        tokio::spawn(mock.clone().accept(listener));
        Ok((mock, port))
    }

    pub(crate) fn requests(&self) -> u64 {
        self.requests.load(Relaxed)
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

    async fn respond(&self, request: Request<Incoming>) -> Result<Response<Full<Bytes>>> {
        self.requests.fetch_add(1, Relaxed);
        let (status, body) = match self.reply(&request.collect().await?.to_bytes()) {
            Ok(reply) => (200, reply),
            Err(error) => (400, serde_json::json!({"error": error.to_string()}).to_string()),
        };
        let head = Response::builder().status(status).header("content-type", "application/json");
        Ok(head.body(body.into())?)
    }

    /// Only an agent's last request is parsed, as that holds all that the earlier ones did.
    pub(crate) fn reply(&self, request: &[u8]) -> Result<String> {
        let turn = memchr::memmem::find_iter(request, br#""tool_call_id":"call_"#).count();
        let (message, finish) = if turn < self.swarm.tool_calls {
            let function =
                format!(r#""name":"{TOOL}","arguments":"{{\"query\":\"item-{turn}\"}}""#);
            let call = format!(r#""id":"call_{turn}","type":"function","function":{{{function}}}"#);
            (format!(r#""content":null,"tool_calls":[{{{call}}}]"#), "tool_calls")
        } else {
            self.verify(&serde_json::from_slice(request)?)?;
            (format!(r#""content":"{ANSWER}""#), "stop")
        };
        let (input, total) = (request.len() / 4, request.len() / 4 + 12);
        Ok(format!(
            concat!(
                r#"{{"id":"chatcmpl-{}","object":"chat.completion","created":1700000000,"#,
                r#""model":"{}","choices":[{{"index":0,"message":{{"role":"assistant",{}}},"#,
                r#""logprobs":null,"finish_reason":"{}"}}],"#,
                r#""usage":{{"prompt_tokens":{},"completion_tokens":12,"total_tokens":{}}}}}"#,
            ),
            turn, MODEL, message, finish, input, total
        ))
    }

    /// A side that dropped or cut part of the conversation would have had less to send.
    fn verify(&self, Chat { messages, tools }: &Chat) -> Result<()> {
        let texts = |role| {
            let of_role = messages.iter().filter(move |message| message.role == role);
            of_role.map(|message| message.content.as_deref().unwrap_or_default())
        };
        ensure!(texts("system").any(|text| text.contains(PROMPT)), "the prompt is missing");
        ensure!(tools.len() == 1, "the request offers {} tools", tools.len());
        let due = self.swarm.tool_calls;
        ensure!(texts("assistant").count() == due, "a reply is missing");
        let facts = (0..due).map(|turn| self.swarm.fact(&format!("item-{turn}")));
        ensure!(facts.eq(texts("tool")), "a result is not whole");
        Ok(())
    }
}

#[derive(Deserialize)]
struct Chat {
    messages: Vec<Message>,
    tools: Vec<serde::de::IgnoredAny>,
}

#[derive(Deserialize)]
struct Message {
    role: String,
    content: Option<String>,
}
