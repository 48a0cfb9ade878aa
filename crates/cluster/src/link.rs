//! The connection to NATS, and the three streams.

use std::{fmt::Display, path::PathBuf, sync::Arc, time::Duration};

use async_nats::{
    ConnectOptions, Event, ServerAddr,
    jetstream::{
        self, Context, ErrorCode,
        context::{CreateStreamError, CreateStreamErrorKind},
        stream::{Config, RetentionPolicy, Stream},
    },
};
use percent_encoding::percent_decode_str;
use remuda_journal::JournalError;
use tokio::{
    runtime::{Handle, Runtime},
    time::{Instant, sleep},
};

use crate::{Result, subjects};

/// How long a request is tried for. A cluster of servers takes up to ten seconds to elect a leader.
pub(crate) const PATIENCE: Duration = Duration::from_secs(30);
const ATTEMPT: Duration = Duration::from_secs(2);
const BACKOFF: Duration = Duration::from_millis(100);
/// Three pings without an answer end a connection, so that another server is tried.
const PING: Duration = Duration::from_secs(2);
/// What is stored changes only with this.
const FORMAT: &str = "Remuda, format 1";

/// Is told what goes wrong and is nobody's request.
type Warn = Arc<dyn Fn(&str) + Send + Sync>;

/// How to reach NATS.
#[derive(Clone, Default)]
pub struct Address {
    /// One URL, or several with commas between. A `user:password@` or `token@` in the first is used for all.
    pub urls: String,
    /// A `.creds` file.
    pub credentials: Option<PathBuf>,
    /// The certificates to trust, in place of the system's. With them, TLS is required.
    pub authority: Option<PathBuf>,
    /// This client's certificate and key.
    pub identity: Option<(PathBuf, PathBuf)>,
}

impl Address {
    /// Its URLs without their credentials.
    pub fn shown(&self) -> String {
        let bare = |it: &ServerAddr| format!("{}://{}:{}", it.scheme(), it.host(), it.port());
        let shown = |servers: Vec<_>| servers.iter().map(bare).collect::<Vec<_>>().join(",");
        self.servers().map_or("that URL".into(), shown)
    }

    fn servers(&self) -> Option<Vec<ServerAddr>> {
        // An `@` only after a comma, or after a `/`, is the end of a password that holds one.
        let first = self.urls.split(',').next()?;
        let is_cut =
            self.urls.contains('@') && !first.rsplit('/').find(|it| !it.is_empty())?.contains('@');
        let servers = self.urls.split(',').map(|url| url.trim().parse::<ServerAddr>().ok());
        let has_path = |it: &ServerAddr| it.clone().into_inner().path().len() > 1;
        servers
            .collect::<Option<Vec<_>>>()
            .filter(|servers| !is_cut && !servers.iter().any(has_path))
    }

    async fn connect(&self, warn: Warn) -> std::result::Result<async_nats::Client, String> {
        let servers = self.servers().ok_or(
            "write it as nats://HOST:4222, with any `,`, `/` or `@` of a password percent-encoded",
        )?;
        let mut options = ConnectOptions::new().name("remuda").ping_interval(PING);
        let plain = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
        options = match servers.first().map(|first| (first.username(), first.password())) {
            Some((Some(user), Some(password))) => {
                options.user_and_password(plain(user), plain(password))
            }
            Some((Some(token), None)) => options.token(plain(token)),
            _ => options,
        };
        if let Some(file) = &self.credentials {
            let read = options.credentials_file(file).await;
            options = read.map_err(|error| format!("{}: {error}", file.display()))?;
        }
        if let Some(file) = &self.authority {
            options = options.add_root_certificates(file.clone());
        }
        if let Some((certificate, key)) = &self.identity {
            options = options.add_client_certificate(certificate.clone(), key.clone());
        }
        // The servers that one tells of have no scheme, and must not be reached in the clear.
        let is_tls = servers.iter().any(|server| server.scheme() == "tls");
        let options = options
            .require_tls(is_tls || self.authority.is_some() || self.identity.is_some())
            .reconnect_delay_callback(|attempts| {
                BACKOFF * attempts.saturating_sub(1).min(10) as u32
            })
            .event_callback(move |event| {
                match event {
                    Event::Disconnected => {
                        warn("the connection to NATS is lost, and is being made again")
                    }
                    Event::ServerError(error) => warn(&format!("NATS says: {error}")),
                    _ => {}
                }
                std::future::ready(())
            });
        options.connect(servers).await.map_err(|error| error.to_string())
    }
}

/// Threads of its own, so that leases are renewed however busy the agents are, and so that a caller
/// which cannot await can still ask.
struct Threads(Option<Runtime>);

impl Drop for Threads {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

pub(crate) struct Link {
    pub(crate) client: async_nats::Client,
    pub(crate) jetstream: Context,
    pub(crate) kept: Stream,
    pub(crate) latest: Stream,
    pub(crate) queued: Stream,
    pub(crate) threads: Handle,
    pub(crate) warn: Warn,
    _threads: Threads,
}

/// A connection to a cluster. Clones share it.
#[derive(Clone)]
pub struct Cluster(pub(crate) Arc<Link>);

impl Cluster {
    /// Connects, and makes the streams that are missing. It blocks until then. `warn` is told what goes
    /// wrong in the background.
    pub fn connect(address: &Address, warn: impl Fn(&str) + Send + Sync + 'static) -> Result<Self> {
        let failed = |why| JournalError(format!("cannot use NATS at {}: {why}", address.shown()));
        let mut builder = tokio::runtime::Builder::new_multi_thread();
        let runtime = builder.worker_threads(2).thread_name("nats").enable_all().build();
        let runtime = runtime.map_err(|error| failed(error.to_string()))?;
        let (threads, _threads) = (runtime.handle().clone(), Threads(Some(runtime)));
        let (address, warn) = (address.clone(), Arc::new(warn) as Warn);
        let link = wait(&threads.clone(), async move {
            let client = address.connect(warn.clone()).await?;
            let server = client.server_info();
            if !server.jetstream || !client.is_server_compatible(2, 10, 0) {
                let has = if server.jetstream { server.version } else { "no JetStream".into() };
                return Err(format!(
                    "it needs nats-server 2.10 or later with `-js`, and found {has}"
                ));
            }
            let mut jetstream = jetstream::new(client.clone());
            jetstream.set_timeout(ATTEMPT);
            let open = async |name: &str, subjects: &[&str], config: Config| {
                let config = Config {
                    name: name.into(),
                    description: Some(FORMAT.into()),
                    subjects: subjects.iter().map(ToString::to_string).collect(),
                    num_replicas: if server.cluster.is_some() { 3 } else { 1 },
                    ..config
                };
                let get = || async {
                    match jetstream.get_or_create_stream(config.clone()).await {
                        Err(error) if !is_lasting(&error) => Err(error),
                        got => Ok(got),
                    }
                };
                let needs =
                    if server.cluster.is_some() { ", which needs three servers" } else { "" };
                let stream = persist(get)
                    .await
                    .map_err(|error| format!("the stream {name}{needs}: {error}"))?
                    .map_err(|error| format!("the stream {name}: {error}"))?;
                match stream.cached_info().config.description.as_deref() {
                    Some(FORMAT) => Ok(stream),
                    other => Err(format!("the stream {name} is {other:?}, and not {FORMAT:?}")),
                }
            };
            let only_latest = Config { max_messages_per_subject: 1, ..Config::default() };
            let queue = Config { retention: RetentionPolicy::WorkQueue, ..Config::default() };
            let (kept, latest, queued) = tokio::try_join!(
                open("REMUDA", &subjects::KEPT, Config::default()),
                open("REMUDA_STATE", &[subjects::LATEST], only_latest),
                open("REMUDA_WORK", &[subjects::QUEUED], queue),
            )?;
            Ok((client, jetstream, [kept, latest, queued], warn))
        });
        let (client, jetstream, [kept, latest, queued], warn) = link?.map_err(failed)?;
        Ok(Self(Arc::new(Link {
            client,
            jetstream,
            kept,
            latest,
            queued,
            threads,
            warn,
            _threads,
        })))
    }

    /// What tells it from every other cluster, and from an earlier one on the same servers.
    pub fn id(&self) -> String {
        format!("{:x}", self.0.kept.cached_info().created.unix_timestamp_nanos())
    }

    /// Blocks until `work` is done. It must not be called from within such work.
    pub(crate) fn block<T: Send + 'static, F>(&self, work: impl FnOnce(Self) -> F) -> Result<T>
    where
        F: Future<Output = Result<T>> + Send + 'static,
    {
        wait(&self.0.threads, work(self.clone()))?
    }

    pub(crate) fn warn(&self, message: impl Display) {
        (self.0.warn)(&message.to_string());
    }

    /// Tells whoever listens that there is something new to read. They also look unasked, so it may be lost.
    pub(crate) async fn hint(&self, subject: String) {
        let _ = self.0.client.publish(subject, bytes::Bytes::new()).await;
    }

    /// Stores a message, which may then be there twice.
    pub(crate) async fn put(&self, subject: &str, payload: Vec<u8>) -> Result<()> {
        let payload = bytes::Bytes::from(payload);
        let publish =
            || async { self.0.jetstream.publish(subject.to_owned(), payload.clone()).await?.await };
        persist(publish).await.map(drop)
    }

    /// The most that one message can carry besides its headers.
    pub(crate) fn most_bytes(&self) -> usize {
        const HEADERS: usize = 512;
        /// Larger messages would hold up everything else on a server's connections.
        const PLENTY: usize = 128 << 10;
        self.0.client.max_payload().saturating_sub(HEADERS).clamp(1, PLENTY)
    }
}

/// Whether a stream is refused for how its account is set up, which no election changes.
fn is_lasting(error: &CreateStreamError) -> bool {
    const LASTING: [ErrorCode; 5] = [
        ErrorCode::JETSTREAM_NOT_ENABLED_FOR_ACCOUNT,
        ErrorCode::MAXIMUM_STREAMS_LIMIT,
        ErrorCode::NO_LIMITS,
        ErrorCode::STREAM_MAX_BYTES_REQUIRED,
        ErrorCode::STREAM_SUBJECT_OVERLAP,
    ];
    matches!(error.kind(), CreateStreamErrorKind::JetStream(it) if LASTING.contains(&it.error_code()))
}

fn wait<T: Send + 'static>(
    threads: &Handle,
    work: impl Future<Output = T> + Send + 'static,
) -> Result<T> {
    let (done, result) = std::sync::mpsc::sync_channel(1);
    threads.spawn(async move { done.send(work.await).ok() });
    result.recv().map_err(|_| ended())
}

/// Makes a request, and again after each failure for as long as an election can take.
pub(crate) async fn persist<T, E: Display, F>(mut request: impl FnMut() -> F) -> Result<T>
where
    F: Future<Output = std::result::Result<T, E>>,
{
    let began = Instant::now();
    loop {
        let why = match request().await {
            Ok(done) => return Ok(done),
            Err(error) => error.to_string(),
        };
        if began.elapsed() > PATIENCE {
            return Err(JournalError(format!("NATS failed for {PATIENCE:?}: {why}")));
        }
        back_off().await;
    }
}

pub(crate) async fn back_off() {
    sleep(BACKOFF.mul_f64(0.5 + fastrand::f64())).await;
}

/// The result of work that was spawned on the link's threads.
pub(crate) async fn joined<T>(work: tokio::task::JoinHandle<Result<T>>) -> Result<T> {
    work.await.unwrap_or_else(|_| Err(ended()))
}

fn ended() -> JournalError {
    JournalError("the connection to NATS has ended".into())
}
