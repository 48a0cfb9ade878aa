//! One life of a server, from its start to its end.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::SeqCst},
    },
    time::Duration,
};

use remuda_types::ServerTool;
use rmcp::{
    RoleClient, ServiceError,
    model::{
        CallToolRequestParams, CallToolResult, ClientCapabilities, ClientConfig, ErrorCode,
        Implementation, ProtocolVersion,
    },
    service::{
        ClientCacheConfig, ClientInitializeError, ClientLifecycleMode, RunningService,
        serve_client_with_lifecycle,
    },
    transport::async_rw::AsyncRwTransport,
};
use tokio::{
    sync::Mutex,
    time::{Instant, sleep, timeout, timeout_at},
};

use super::{
    http,
    launch::{Launch, Way},
    listing,
    process::Process,
};

/// How far apart a process's exit and the end of its output may be seen.
const LINGER: Duration = Duration::from_millis(250);
/// How long a session may take to be closed.
const GOODBYE: Duration = Duration::from_secs(1);

/// Why a request has no result. Each text goes on from "The server".
#[derive(Debug)]
pub(super) enum Fault {
    /// The server did not get it or take it on, and may do so later.
    Unsent(String),
    /// The server would not do it.
    Refused(String),
    /// The server may have done it, and the connection may be broken.
    Lost(String),
    /// The server may have done it, but its answer is of no use.
    Unreadable(String),
}

impl Fault {
    pub(super) fn too_large(limit: usize) -> Self {
        Self::Unreadable(format!("sent a message of more than {limit} bytes (`max_message_bytes`)"))
    }

    fn closed() -> Self {
        Self::Lost("closed the connection".into())
    }

    pub(super) fn words(&self) -> &str {
        let (Self::Unsent(why) | Self::Refused(why) | Self::Lost(why) | Self::Unreadable(why)) =
            self;
        why
    }
}

impl From<ServiceError> for Fault {
    fn from(error: ServiceError) -> Self {
        match error {
            ServiceError::McpError(error) => {
                let said = format!("answered with the error {}: {}", error.code.0, error.message);
                // It gave up half way, or its answer was lost with its session.
                let is_internal = error.code == ErrorCode::INTERNAL_ERROR;
                if is_internal { Self::Unreadable(said) } else { Self::Refused(said) }
            }
            ServiceError::TransportSend(error) => http::fault(&error).unwrap_or_else(Self::closed),
            ServiceError::TransportClosed => Self::closed(),
            ServiceError::ResponseTooLarge { max_line_length } => Self::too_large(max_line_length),
            other => Self::Unreadable(format!("gave no answer that can be used ({other})")),
        }
    }
}

impl From<ClientInitializeError> for Fault {
    fn from(error: ClientInitializeError) -> Self {
        use ClientInitializeError as Start;
        match error {
            Start::LegacyFallbackFailed { fallback, .. } => (*fallback).into(),
            Start::TransportError { error, .. } => ServiceError::TransportSend(error).into(),
            Start::ConnectionClosed(_) => Self::closed(),
            Start::ResponseTooLarge { max_line_length } => Self::too_large(max_line_length),
            other => Self::Unreadable(format!("does not speak MCP as expected ({other})")),
        }
    }
}

pub(super) struct Connection {
    service: RunningService<RoleClient, ClientConfig>,
    process: Option<Process>,
    /// How many fresh lists have been asked for, and the last that came with its number.
    asked: AtomicU64,
    latest: Mutex<(u64, Vec<ServerTool>)>,
}

impl Connection {
    /// Starts the server and lists its tools. An error is fit to show.
    pub(super) async fn open(
        launch: &Launch,
        legacy: bool,
    ) -> Result<(Self, Vec<ServerTool>), String> {
        let deadline = Instant::now() + launch.start_timeout;
        let opened = match Self::attempt(launch, legacy, deadline).await {
            // Some older servers crash on a request that they do not know, or answer it with anything.
            Err(Fault::Lost(_) | Fault::Unreadable(_)) if !legacy => {
                Self::attempt(launch, true, deadline).await
            }
            opened => opened,
        };
        opened.map_err(|fault| launch.explain(&fault))
    }

    async fn attempt(
        launch: &Launch,
        legacy: bool,
        deadline: Instant,
    ) -> Result<(Self, Vec<ServerTool>), Fault> {
        let client = Implementation::new("remuda", env!("CARGO_PKG_VERSION"));
        let mut config = ClientConfig::new(ClientCapabilities::default(), client);
        config.protocol_version = ProtocolVersion::LATEST_WITH_INITIALIZE;
        let preferred_versions = vec![ProtocolVersion::V_2026_07_28];
        let mode = match legacy {
            true => ClientLifecycleMode::Initialize,
            false => ClientLifecycleMode::Auto { preferred_versions, legacy_version: None },
        };
        let (process, serving): (_, futures_util::future::BoxFuture<'_, _>) = match &launch.way {
            Way::Http(endpoint) => (
                None,
                Box::pin(serve_client_with_lifecycle(config, endpoint.transport(launch), mode)),
            ),
            Way::Stdio(program) => {
                let (process, output, input) = Process::spawn(program)
                    .await
                    .map_err(|error| Fault::Refused(format!("could not be started: {error}")))?;
                let pipes = AsyncRwTransport::new(output, input);
                let pipes = pipes.with_max_line_length(launch.max_message_bytes);
                (Some(process), Box::pin(serve_client_with_lifecycle(config, pipes, mode)))
            }
        };
        let greeting = async {
            let service = serving.await?;
            // A pin is checked against what the server says now.
            service.set_response_cache_config(ClientCacheConfig::disabled()).await;
            let tools = match listing::list(&service, &launch.secrets).await {
                Err(Fault::Refused(_)) if offers_no_tools(&service) => Vec::new(),
                tools => tools?,
            };
            Ok((service, tools))
        };
        let Ok(greeted) = timeout_at(deadline, watched(process.as_ref(), greeting)).await else {
            let said = process.as_ref().map(Process::said).unwrap_or_default();
            let limit = launch.start_timeout;
            return Err(Fault::Refused(format!(
                "did not start within {limit:?} (`start_timeout`){said}"
            )));
        };
        let (service, tools) = greeted?;
        Ok((Self { service, process, asked: AtomicU64::new(0), latest: Mutex::default() }, tools))
    }

    pub(super) fn protocol(&self) -> String {
        let info = self.service.peer_info();
        let version = info.as_ref().map_or("", |info| info.protocol_version.as_str());
        version.chars().filter(char::is_ascii_graphic).take(32).collect()
    }

    pub(super) fn is_legacy(&self) -> bool {
        self.service.peer_info().is_some_and(|info| info.protocol_version.has_initialize())
    }

    /// Dropping the future cancels the request.
    pub(super) async fn call(&self, call: CallToolRequestParams) -> Result<CallToolResult, Fault> {
        watched(self.process.as_ref(), async { Ok(self.service.call_tool(call).await?) }).await
    }

    /// The pin of a tool in a list that was asked for after this was called, since a server need not
    /// tell of a change. Calls that wait together share one list.
    pub(super) async fn pin(&self, launch: &Launch, tool: &str) -> Result<Option<String>, Fault> {
        let before = self.asked.load(SeqCst);
        let mut latest = self.latest.lock().await;
        if latest.0 <= before {
            *latest = (self.asked.fetch_add(1, SeqCst) + 1, self.list(launch).await?);
        }
        Ok(latest.1.iter().find(|listed| listed.name == tool).map(|listed| listed.pin.clone()))
    }

    pub(super) async fn list(&self, launch: &Launch) -> Result<Vec<ServerTool>, Fault> {
        watched(self.process.as_ref(), listing::list(&self.service, &launch.secrets)).await
    }

    pub(super) fn is_over(&self) -> bool {
        self.service.is_transport_closed() || self.process.as_ref().is_some_and(Process::has_ended)
    }

    /// Ends the session, and then the process, with time to tidy up.
    pub(super) async fn close(mut self: Arc<Self>) {
        self.service.cancellation_token().cancel();
        if let Some(process) = &self.process {
            process.stop().await;
        } else if let Some(idle) = Arc::get_mut(&mut self) {
            idle.service.close_with_timeout(GOODBYE).await.ok();
        }
    }
}

fn offers_no_tools(service: &RunningService<RoleClient, ClientConfig>) -> bool {
    service.peer_info().is_some_and(|info| info.capabilities.tools.is_none())
}

/// A request that ends when the process does, and then says how that went.
async fn watched<T>(
    process: Option<&Process>,
    request: impl Future<Output = Result<T, Fault>>,
) -> Result<T, Fault> {
    let Some(process) = process else { return request.await };
    let result = tokio::select! {
        biased;
        result = request => result,
        // A child of the server may hold its output open.
        () = async { process.ended().await; sleep(LINGER).await } => Err(Fault::closed()),
    };
    let Err(Fault::Lost(why)) = result else { return result };
    let how = timeout(LINGER * 2, process.ended()).await.unwrap_or(why);
    Err(Fault::Lost(how + &process.said()))
}

impl Launch {
    /// A fault in words that are fit to store and to show.
    pub(super) fn explain(&self, fault: &Fault) -> String {
        let (what, said) = fault.words().split_once('\n').unwrap_or((fault.words(), ""));
        let [what, said] = [what, said].map(|text| self.secrets.complaint(text));
        let what = &what[..what.floor_char_boundary(600)];
        format!("{what}\n{said}").trim_end().into()
    }
}
