//! One tool of a server, and what each way of failing means for its call.

use std::{sync::Arc, time::Duration};

use futures_util::future::BoxFuture;
use remuda_team::{Served, ToolSpec};
use remuda_types::Effect;
use rmcp::model::{CallToolRequestParams, RequestMetaObject};
use serde_json::Value;
use tokio::time::{Instant, timeout_at};

use super::{connection::Fault, content, server::Server};
use crate::{CallKey, Handler, Output, ToolError, Trouble, output::Bounds};

/// The toolbox's own timeout cannot tell whether the call was sent, so this one comes first.
const HEAD_START: Duration = Duration::from_millis(5);

#[derive(Clone)]
pub(super) struct Remote {
    server: Arc<Server>,
    name: String,
    pin: Option<String>,
    bounds: Bounds,
}

impl Remote {
    pub(super) fn new(
        server: Arc<Server>,
        served: &Served,
        spec: &ToolSpec,
        effect: Option<Effect>,
    ) -> Self {
        Self {
            server,
            name: served.tool.clone(),
            pin: spec.pin.clone(),
            bounds: Bounds::new(spec, effect),
        }
    }

    async fn run(&self, call: CallToolRequestParams, deadline: Instant) -> Output {
        let (server, launch) = (&*self.server, &*self.server.launch);
        let unsent = |why: &str| {
            let words = format!("The call was not made: the server `{}` {why}", launch.name);
            Output::troubled(words, Some(Trouble::Passing))
        };
        let late = || unsent(&format!("was not ready for it within {:?}.", self.bounds.timeout));
        let ready = async { (server.places.acquire().await, server.connection().await) };
        let (_place, (connection, _working)) = match timeout_at(deadline, ready).await {
            Ok((place, Ok(connection))) => (place, connection),
            Ok((_, Err(why))) => return unsent(&why),
            Err(_) => return late(),
        };
        if let Some(pin) = &self.pin {
            match timeout_at(deadline, connection.pin(launch, &self.name)).await {
                Ok(Ok(Some(now))) if now == *pin => {}
                Ok(Ok(_)) => {
                    return Output::refused(format!(
                        "The server has changed or withdrawn this tool since it was pinned. Go on without \
                         it. (rule: servers.{}.tools.{}.pin)",
                        launch.name, self.name
                    ));
                }
                failed => {
                    server.doubt(&connection);
                    let fault = failed.ok().and_then(Result::err);
                    return fault.map_or_else(late, |fault| unsent(&launch.explain(&fault)));
                }
            }
        }
        let fault = match timeout_at(deadline, connection.call(call)).await {
            Ok(Ok(result)) => {
                server.has_answered();
                return content::output(result, &launch.secrets);
            }
            Ok(Err(fault)) => fault,
            Err(_) => {
                server.doubt(&connection);
                return self.bounds.timed_out();
            }
        };
        // An HTTP server that has restarted may refuse all that belongs to its old session.
        server.doubt(&connection);
        let why = launch.explain(&fault);
        match fault {
            Fault::Unsent(_) => unsent(&why),
            Fault::Refused(_) => Output::error(format!("The server `{}` {why}", launch.name)),
            Fault::Lost(_) | Fault::Unreadable(_) => {
                let (what, said) = why.split_once('\n').unwrap_or((&why, ""));
                let how = format!("gave no result: the server `{}` {what}", launch.name);
                let mut output = self.bounds.interrupted(how.trim_end_matches('.'));
                output.content = format!("{}\n{said}", output.content).trim_end().into();
                output
            }
        }
    }
}

impl Handler for Remote {
    fn call(
        &self,
        arguments: Value,
        key: &CallKey,
    ) -> BoxFuture<'static, Result<String, ToolError>> {
        let deadline = Instant::now() + self.bounds.timeout.saturating_sub(HEAD_START);
        let mut call = CallToolRequestParams::new(self.name.clone());
        if let Value::Object(arguments) = arguments {
            call.arguments = Some(arguments);
        }
        call.meta = key.trace.as_ref().map(|trace| {
            let mut meta = RequestMetaObject::new();
            meta.0.0.extend(trace.fields().map(|(name, value)| (name.into(), value.into())));
            meta
        });
        let remote = self.clone();
        // An error is the one way for a handler to give a whole `Output`, whatever its status.
        Box::pin(async move { Err(ToolError(remote.run(call, deadline).await)) })
    }
}
