//! A remote agent, over A2A's JSON-RPC binding.
//!
//! The messages and their encoding are the official SDK's. Its transport is not used, because that reads
//! a response of any size, and a remote agent is not trusted.

use std::{sync::Arc, time::Duration};

use a2a::{
    CancelTaskRequest, GetTaskRequest, JsonRpcId, JsonRpcRequest, JsonRpcResponse, Message, Part,
    PartContent, Role, SendMessageConfiguration, SendMessageRequest, SendMessageResponse, Task,
    TaskState, methods,
};
use a2a_pb::protojson_conv::{self, ProtoJsonPayload};
use http_body_util::{BodyExt, Limited};
use remuda_team::RemoteSpec;
use remuda_types::TraceContext;
use reqwest::{Client, RequestBuilder, Url, header::HeaderValue};
use serde_json::Value;
use tokio::{
    sync::{OnceCell, RwLock},
    time::{sleep, timeout},
};

use crate::{
    CallKey, Error, Output, Trouble,
    endpoint::{causes, client},
    output::Bounds,
};

const LARGEST_RESPONSE: usize = 8 << 20;
const FIRST_LOOK: Duration = Duration::from_millis(10);
const SLOWEST_LOOK: Duration = Duration::from_secs(1);
/// So many looks in a row may fail before the task counts as lost.
const MISSED_LOOKS: u32 = 5;
const CANCEL_TIME: Duration = Duration::from_secs(2);

pub(crate) struct Remote {
    client: Client,
    card: Url,
    token: Option<String>,
    /// Where its card says that it takes requests, and the tenant to name there.
    interface: OnceCell<(Url, Option<String>)>,
    /// Shared by the cancellations that are on their way.
    cancelling: Arc<RwLock<()>>,
}

/// Each goes on from "The remote agent".
enum Fault {
    /// It did not take the request, and might later.
    Unsent(String),
    /// It answered, and said no.
    Refused(String),
    /// It may have the request.
    Lost(String),
}

/// A task of the remote agent's, which is cancelled if nobody waits for its end.
struct Open(Arc<Remote>, Option<String>, Option<Arc<TraceContext>>);

impl Drop for Open {
    fn drop(&mut self) {
        let (Some(id), Ok(runtime)) = (self.1.take(), tokio::runtime::Handle::try_current()) else {
            return;
        };
        let (remote, span) = (self.0.clone(), self.2.take());
        let cancelling = remote.cancelling.clone().try_read_owned();
        runtime.spawn(timeout(CANCEL_TIME, async move {
            let _cancelling = cancelling;
            let request = CancelTaskRequest { id, metadata: None, tenant: remote.tenant() };
            let _ = remote.ask::<Task>(methods::CANCEL_TASK, &request, span.as_deref()).await;
        }));
    }
}

impl Remote {
    pub(crate) fn new(agent: &str, spec: &RemoteSpec) -> Result<Self, Error> {
        let unfit = |key: &str, why: String| Error::Setting {
            key: format!("agents.{agent}.a2a.{key}"),
            why,
        };
        let mut card = Url::parse(&spec.url).map_err(|error| unfit("url", error.to_string()))?;
        if !card.path().ends_with(".json") {
            card.set_path(&format!(
                "{}/.well-known/agent-card.json",
                card.path().trim_end_matches('/')
            ));
        }
        let token = spec.token_env.as_ref().map(|name| {
            let token =
                std::env::var(name).map(|token| token.trim().to_owned()).unwrap_or_default();
            let is_fit = !token.is_empty() && HeaderValue::from_str(&token).is_ok();
            is_fit
                .then_some(token)
                .ok_or_else(|| unfit("token_env", format!("{name} is not set to a token")))
        });
        let client = client(&card).map_err(|why| unfit("url", format!("it {why}")))?;
        Ok(Self {
            client,
            card,
            token: token.transpose()?,
            interface: OnceCell::new(),
            cancelling: Arc::default(),
        })
    }

    pub(crate) async fn tidy_up(&self) {
        drop(self.cancelling.write().await);
    }

    pub(crate) async fn run(
        self: Arc<Self>,
        arguments: Value,
        key: CallKey,
        bounds: &Bounds,
    ) -> Output {
        let task = arguments["task"].as_str().unwrap_or_default();
        let said = |how: String| format!("The remote agent {how}");
        let mut output =
            match timeout(bounds.timeout, self.converse(task, &key, bounds.timeout)).await {
                Ok(Ok(answer)) => Output::ok(answer),
                Ok(Err(Fault::Unsent(how))) => Output::troubled(said(how), Some(Trouble::Passing)),
                Ok(Err(Fault::Refused(how))) => Output::error(said(how)),
                Ok(Err(Fault::Lost(how))) => {
                    bounds.interrupted(&format!("lost its remote agent, which {how}"))
                }
                Err(_) => bounds.timed_out(),
            };
        if let Some(token) = &self.token {
            output.content = output.content.replace(token, "[token]");
        }
        bounds.cut(output)
    }

    /// Asks for the task's id first and its end later, so that it can be cancelled in between.
    async fn converse(
        self: &Arc<Self>,
        text: &str,
        key: &CallKey,
        patience: Duration,
    ) -> Result<String, Fault> {
        self.interface.get_or_try_init(|| self.discover()).await?;
        let configuration = SendMessageConfiguration {
            accepted_output_modes: Some(vec!["text/plain".into(), "application/json".into()]),
            task_push_notification_config: None,
            history_length: Some(0),
            return_immediately: Some(true),
        };
        // The id is the same at each attempt, so an agent that knows it need not do the task twice.
        let message = Message {
            message_id: key.to_string(),
            ..Message::new(Role::User, vec![Part::text(text)])
        };
        let request = SendMessageRequest {
            message,
            configuration: Some(configuration),
            metadata: None,
            tenant: self.tenant(),
        };
        let (span, mut open) = (key.trace.as_deref(), Open(self.clone(), None, key.trace.clone()));
        // Apart, so that a task whose id is still on its way when its caller leaves is cancelled too.
        let sent = tokio::spawn(timeout(patience, async move {
            let answer = open.0.ask(methods::SEND_MESSAGE, &request, open.2.as_deref()).await?;
            if let SendMessageResponse::Task(task) = &answer {
                open.1 = Some(task.id.clone());
            }
            Ok((answer, open))
        }));
        let sent = sent.await.ok().and_then(Result::ok);
        let (mut task, mut open) =
            match sent.ok_or_else(|| Fault::Lost("did not answer in time".into()))?? {
                (SendMessageResponse::Message(answer), _) => return Ok(words(&answer.parts)),
                (SendMessageResponse::Task(task), open) => (task, open),
            };
        let look =
            GetTaskRequest { id: task.id.clone(), history_length: Some(0), tenant: self.tenant() };
        let (mut pause, mut missed) = (FIRST_LOOK, 0);
        while matches!(task.status.state, TaskState::Submitted | TaskState::Working) {
            sleep(pause).await;
            pause = SLOWEST_LOOK.min(pause * 3 / 2);
            match self.ask(methods::GET_TASK, &look, span).await {
                Ok(now) => (task, missed) = (now, 0),
                Err(Fault::Unsent(_) | Fault::Lost(_)) if missed < MISSED_LOOKS => {
                    (pause, missed) = (SLOWEST_LOOK.min(pause * 2), missed + 1);
                }
                Err(Fault::Unsent(how) | Fault::Lost(how) | Fault::Refused(how)) => {
                    return Err(Fault::Lost(how));
                }
            }
        }
        open.1.take_if(|_| task.status.state.is_terminal());
        outcome(task)
    }

    fn tenant(&self) -> Option<String> {
        self.interface.get()?.1.clone()
    }

    /// A card that could name any server would decide where the token and the tasks go.
    async fn discover(&self) -> Result<(Url, Option<String>), Fault> {
        let card =
            self.exchange(self.client.get(self.card.clone())).await.map_err(
                |fault| match fault {
                    Fault::Unsent(how) | Fault::Lost(how) => Fault::Unsent(how),
                    Fault::Refused(how) => Fault::Refused(format!("has no card to give: it {how}")),
                },
            )?;
        let card: Value = serde_json::from_slice(&card).unwrap_or_default();
        let is_spoken = |interface: &&Value| {
            let version = interface["protocolVersion"].as_str().unwrap_or_default();
            interface["protocolBinding"] == "JSONRPC" && version.split('.').next() == Some("1")
        };
        let interface =
            card["supportedInterfaces"].as_array().into_iter().flatten().find(is_spoken);
        let interface = interface.ok_or_else(|| {
            Fault::Refused("has no card that offers A2A 1.0 over JSON-RPC.".into())
        })?;
        let url = interface["url"].as_str().and_then(|url| self.card.join(url).ok());
        let url = url.filter(|url| url.origin() == self.card.origin()).ok_or_else(|| {
            Fault::Refused("has a card that names another scheme, host or port than its `url`, so nothing was sent.".into())
        })?;
        Ok((url, interface["tenant"].as_str().filter(|tenant| !tenant.is_empty()).map(Into::into)))
    }

    async fn ask<T: ProtoJsonPayload>(
        &self,
        method: &str,
        request: &impl ProtoJsonPayload,
        span: Option<&TraceContext>,
    ) -> Result<T, Fault> {
        let unsent =
            |error: &dyn std::error::Error| Fault::Refused(format!("cannot be sent this: {error}"));
        let parameters = protojson_conv::to_value(request).map_err(|error| unsent(&error))?;
        let body = JsonRpcRequest::new(JsonRpcId::Number(1), method, Some(parameters));
        let url = self.interface.get().map_or(&self.card, |(url, _)| url).clone();
        let post = self.client.post(url).header("content-type", "application/json");
        let post = span
            .into_iter()
            .flat_map(TraceContext::fields)
            .fold(post, |post, (name, value)| post.header(name, value));
        let answer = self
            .exchange(post.body(serde_json::to_vec(&body).map_err(|error| unsent(&error))?))
            .await?;
        let garbled = || Fault::Lost("gave an answer that is not A2A".into());
        match serde_json::from_slice(&answer).map_err(|_| garbled())? {
            JsonRpcResponse { error: Some(error), .. }
                if error.code == a2a::error_code::INTERNAL_ERROR =>
            {
                Err(Fault::Lost(format!("failed: {}", error.message)))
            }
            JsonRpcResponse { error: Some(error), .. } => {
                Err(Fault::Refused(format!("refused: {}", error.message)))
            }
            JsonRpcResponse { result, .. } => {
                protojson_conv::from_value(result.ok_or_else(garbled)?).map_err(|_| garbled())
            }
        }
    }

    async fn exchange(&self, request: RequestBuilder) -> Result<bytes::Bytes, Fault> {
        // The card needs it too, since a request without it counts as one in version 0.3.
        let request = request.header("a2a-version", "1.0");
        let response = self.token.iter().fold(request, RequestBuilder::bearer_auth).send().await;
        let response = response.map_err(|error| match error.is_connect() {
            true => Fault::Unsent(format!("cannot be reached: {}", causes(&error))),
            false => Fault::Lost(format!("broke off: {}", causes(&error))),
        })?;
        let answered = format!("answered HTTP {}", response.status());
        match response.status().as_u16() {
            200 => {}
            429 | 503 => return Err(Fault::Unsent(answered)),
            401 => return Err(Fault::Refused(answered + "; see `token_env`")),
            300..500 => return Err(Fault::Refused(answered)),
            _ => return Err(Fault::Lost(answered)),
        }
        let body = Limited::new(reqwest::Body::from(response), LARGEST_RESPONSE).collect().await;
        let cut =
            |_| Fault::Lost(format!("broke off, or sent more than {} MiB", LARGEST_RESPONSE >> 20));
        body.map(|body| body.to_bytes()).map_err(cut)
    }
}

fn outcome(Task { status, artifacts, .. }: Task) -> Result<String, Fault> {
    let said = status.message.map(|message| words(&message.parts)).unwrap_or_default();
    let made: Vec<_> = artifacts.iter().flatten().map(|artifact| words(&artifact.parts)).collect();
    let how = match status.state {
        TaskState::Completed => return Ok(if made.is_empty() { said } else { made.join("\n\n") }),
        TaskState::InputRequired => {
            "needs more to go on, so its task was cancelled. Send a new one with what it asks for"
        }
        TaskState::AuthRequired => "wants a credential, so its task was cancelled",
        TaskState::Canceled => "cancelled its task",
        TaskState::Rejected => "rejected its task",
        _ => "failed",
    };
    Err(Fault::Refused(format!("{how}: {said}")))
}

/// Parts as text. No link is followed.
fn words(parts: &[Part]) -> String {
    let word = |part: &Part| match &part.content {
        PartContent::Text(text) => text.clone(),
        PartContent::Data(value) => value.to_string(),
        PartContent::Url(url) => format!("[a link to {url}]"),
        PartContent::Raw(bytes) => String::from_utf8(bytes.clone())
            .unwrap_or_else(|_| format!("[a file of {} bytes that is not text]", bytes.len())),
    };
    // Text that was streamed comes in parts that may end within a word.
    let is_text = |part: &Part| matches!(part.content, PartContent::Text(_));
    let passages = parts.chunk_by(|one, next| is_text(one) && is_text(next));
    passages.map(|parts| parts.iter().map(word).collect()).collect::<Vec<String>>().join("\n")
}
