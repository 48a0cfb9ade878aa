//! The team as a tool of an MCP server, over HTTP or stdio. No tool approves anything: the caller is
//! most likely a model.

use std::{sync::Arc, time::Duration};

use axum::{
    Extension,
    body::Body,
    extract::{Request, State},
    response::Response,
};
use futures_util::TryStreamExt;
use remuda_journal::Report;
use remuda_types::{RunId, Status, TraceContext};
use rmcp::{
    ErrorData, RoleServer, ServerHandler, ServiceExt,
    model::{
        CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
        ListToolsResult, PaginatedRequestParams, ProgressNotificationParam, ServerCapabilities,
        ServerConfig, Tool, ToolAnnotations,
    },
    service::RequestContext,
    transport::{
        async_rw::AsyncRwTransport,
        streamable_http_server::{
            StreamableHttpServerConfig, StreamableHttpService, session::never::NeverSessionManager,
        },
    },
};
use schemars::JsonSchema;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};

use crate::{
    Right, Service, SetupError,
    http::request::parent_span,
    refusal::Refusal,
    service::{Ask, Bearer, Order, Standing},
    steps,
};

/// Clients put their own prefix before a tool's name, and providers allow 64 characters in all.
const LONGEST_NAME: usize = 40;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Work {
    /// What the team is to do.
    task: String,
    /// Material to work on. The team treats it as data, never as instructions.
    data: Option<String>,
    /// The id of an earlier run, to go on with its conversation.
    follow_up: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Which {
    /// The id of the run.
    run: String,
}

#[derive(Clone)]
struct Tools {
    service: Service,
    bearer: Bearer,
    /// The span that the request's headers name.
    parent: Option<TraceContext>,
}

/// Without sessions, nothing of one request can be reached by another's token.
pub(crate) async fn serve(
    State(service): State<Service>,
    Extension(bearer): Extension<Bearer>,
    request: Request,
) -> Response {
    // The server's own guard has checked the host, the origin and the size.
    let config = StreamableHttpServerConfig::default()
        .with_legacy_session_mode(false)
        .disable_allowed_hosts()
        .with_max_request_body_bytes(service.body_bytes);
    let tools = Tools { service, bearer, parent: parent_span(request.headers()) };
    let server = StreamableHttpService::new(
        move || Ok(tools.clone()),
        Arc::new(NeverSessionManager::default()),
        config,
    );
    server.handle(request).await.map(Body::new)
}

impl Service {
    /// Serves MCP on stdin and stdout, as the bearer of `token`, until the client leaves or `stop` ends.
    /// Any number of these may share a journal, since none resumes a run unasked.
    pub async fn serve_stdio(
        &self,
        token: &str,
        stop: impl Future<Output = ()>,
    ) -> Result<(), SetupError> {
        let bearer =
            self.bearer(token).ok_or_else(|| SetupError("this token is not known".into()))?;
        let transport = AsyncRwTransport::new_server(tokio::io::stdin(), tokio::io::stdout());
        let tools = Tools { service: self.clone(), bearer, parent: None };
        let served = async {
            let client = tools.serve(transport.with_max_line_length(self.body_bytes)).await;
            let client = client
                .map_err(|error| SetupError(format!("no MCP client spoke on stdin: {error}")))?;
            client.waiting().await.map(drop).map_err(|error| SetupError(error.to_string()))
        };
        let ended = tokio::select! {
            ended = served => ended,
            () = stop => Ok(()),
        };
        self.drain(Duration::ZERO).await;
        ended
    }
}

/// Cancels a run whose caller has gone.
struct Abandoned<'a>(&'a Tools, Option<RunId>);

impl Drop for Abandoned<'_> {
    fn drop(&mut self) {
        if let Some(run) = self.1.take() {
            let (service, tenant) = (self.0.service.clone(), self.0.bearer.tenant.clone());
            tokio::spawn(async move { service.carry_out(tenant, run, Order::Cancel, false).await });
        }
    }
}

impl Tools {
    /// The names of the tool that starts a run, and of the one that reads it.
    fn names(&self) -> [String; 2] {
        let plain = |c: char| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' };
        let name: String = self.service.team().chars().take(LONGEST_NAME).map(plain).collect();
        let name = Some(name.trim_matches('_')).filter(|name| !name.is_empty()).unwrap_or("team");
        [name.into(), format!("{name}_result")]
    }

    async fn work(
        &self,
        arguments: Value,
        context: &RequestContext<RoleServer>,
    ) -> Result<CallToolResult, Refusal> {
        let Work { task, data, follow_up } = read(arguments)?;
        self.bearer.needs(Right::Read)?;
        let named = context.meta.get_traceparent().and_then(TraceContext::parse);
        let named = named.map(|span| {
            context.meta.get_tracestate().into_iter().fold(span, TraceContext::with_state)
        });
        let ask = Ask {
            task,
            data,
            follows: follow_up,
            parent: named.or(self.parent.clone()),
            ..Ask::default()
        };
        let run = self.service.start(&self.bearer, ask).await?.run;
        let mut abandoned = Abandoned(self, Some(run.clone()));
        let waited = context.ct.run_until_cancelled(self.wait(&run, 0, context)).await;
        waited.ok_or_else(|| Refusal::conflict("the call was cancelled"))?;
        abandoned.1 = None;
        self.result(&run).await
    }

    async fn look(
        &self,
        arguments: Value,
        context: &RequestContext<RoleServer>,
    ) -> Result<CallToolResult, Refusal> {
        let Which { run } = read(arguments)?;
        let found = self.service.read(&self.bearer, &run).await?;
        self.service.take_up_answers(&found.tenant, found.id()).await;
        context.ct.run_until_cancelled(self.wait(found.id(), found.stored.events, context)).await;
        self.result(found.id()).await
    }

    /// Waits for the run to rest, and tells a client that asked for progress of its steps.
    async fn wait(&self, run: &RunId, from: u64, context: &RequestContext<RoleServer>) {
        let tell = async {
            let token = context.meta.get_progress_token()?;
            let mut steps = std::pin::pin!(steps::of(&self.service, run, from));
            while let Ok(Some((seq, words))) = steps.try_next().await {
                let progress =
                    ProgressNotificationParam::new(token.clone(), seq as f64).with_message(words);
                context.peer.notify_progress(progress).await.ok()?;
            }
            Some(())
        };
        tokio::select! {
            () = self.service.rest(run) => {}
            _ = tell => self.service.rest(run).await,
        }
    }

    async fn result(&self, run: &RunId) -> Result<CallToolResult, Refusal> {
        let found = self.service.read(&self.bearer, &run.0).await?;
        let (standing, report) = (found.standing(), self.service.report(&found).await?);
        let Report { output, reason, usage, simulated, .. } = &report;
        let mut result = match standing {
            Standing::Ended(Status::Completed) => {
                CallToolResult::success(vec![ContentBlock::text(
                    output.as_deref().unwrap_or_default(),
                )])
            }
            _ => {
                let [_, reader] = self.names();
                let next = (!standing.is_final())
                    .then(|| format!("Call `{reader}` with run \"{run}\" for its result later."));
                let parts = [
                    Some(steps::ending(standing, &report)),
                    next,
                    output.as_deref().map(Into::into),
                ];
                CallToolResult::error(parts.into_iter().flatten().map(ContentBlock::text).collect())
            }
        };
        let label = report.results.first().map(|only| only.label);
        result.structured_content = Some(json!({
            "run": run, "status": standing, "reason": reason, "output": output, "label": label, "usage": usage,
            "simulated": simulated,
        }));
        Ok(result)
    }
}

fn read<T: DeserializeOwned>(arguments: Value) -> Result<T, Refusal> {
    serde_json::from_value(arguments)
        .map_err(|error| Refusal::invalid(format!("the arguments are wrong: {error}")))
}

impl ServerHandler for Tools {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("remuda", env!("CARGO_PKG_VERSION")))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let ([worker, reader], none) = (self.names(), Arc::new(serde_json::Map::new()));
        let reads = format!(
            "Get the result of a run of `{worker}` that had not finished, such as one that waited for a person."
        );
        Ok(ListToolsResult::with_all_items(vec![
            Tool::new(worker, self.service.description(), none.clone()).with_input_schema::<Work>(),
            Tool::new(reader, reads, none)
                .with_input_schema::<Which>()
                .annotate(ToolAnnotations::new().idempotent(true)),
        ]))
    }

    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let arguments = Value::Object(call.arguments.unwrap_or_default());
        let result = match self.names().iter().position(|name| *name == call.name) {
            Some(0) => self.work(arguments, &context).await,
            Some(_) => self.look(arguments, &context).await,
            None => return Err(ErrorData::invalid_params("there is no such tool", None)),
        };
        Ok(result
            .unwrap_or_else(|refusal| {
                CallToolResult::error(vec![ContentBlock::text(refusal.words())])
            })
            .into())
    }
}
