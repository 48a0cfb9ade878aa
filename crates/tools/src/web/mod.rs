//! `http_fetch` and `web_search`.

mod client;
mod fetch;
mod html;
mod route;
mod search;

use std::{env, sync::Arc};

use http::{HeaderMap, HeaderName, HeaderValue};
use remuda_policy::{Reach, WebScope};
use remuda_team::Team;
use remuda_types::ToolId;
use serde_json::Value;
use tokio::{sync::Semaphore, time::timeout};
use url::Url;

use self::client::Client;
use crate::{Error, Output, output::Bounds};

/// How many calls of one tool may be under way, each with a connection and a page in memory.
const MAX_CALLS: usize = 64;

pub(crate) struct WebTool {
    kind: Kind,
    client: Client,
    credentials: HeaderMap,
    calls: Semaphore,
}

enum Kind {
    Fetch(Arc<WebScope>),
    Search(Url),
}

impl WebTool {
    pub(crate) fn new(team: &Team, tool: ToolId) -> Result<Self, Error> {
        let (spec, contract) = (team.tool_spec(tool), team.policy().contract(tool));
        let unfit = |key: &str, why: String| Error::Setting {
            key: format!("tools.{}.{key}", contract.name),
            why,
        };
        let mut credentials = HeaderMap::new();
        for (header, variable) in &spec.headers_env {
            let unfit = |why: &str| unfit(&format!("headers_env.{header}"), why.into());
            let name = HeaderName::try_from(header)
                .map_err(|_| unfit("this is not the name of a header"))?;
            let value = env::var(variable).ok().filter(|value| !value.trim().is_empty());
            let value =
                value.ok_or_else(|| unfit(&format!("the variable {variable} is not set")))?;
            let mut value = HeaderValue::try_from(value.trim())
                .map_err(|_| unfit(&format!("the variable {variable} holds what no header can")))?;
            value.set_sensitive(true);
            credentials.insert(name, value);
        }
        let (kind, scope) = match &contract.reach {
            Reach::Web(scope) => (Kind::Fetch(scope.clone()), Some(scope.clone())),
            _ => {
                let endpoint = Url::parse(spec.endpoint.as_deref().unwrap_or_default());
                (
                    Kind::Search(endpoint.map_err(|error| unfit("endpoint", error.to_string()))?),
                    None,
                )
            }
        };
        let max_page_bytes = usize::try_from(spec.max_page_bytes()).unwrap_or(usize::MAX);
        let client = Client::new(scope, max_page_bytes);
        Ok(Self { kind, client, credentials, calls: Semaphore::new(MAX_CALLS) })
    }

    pub(crate) async fn run(&self, arguments: Value, bounds: &Bounds) -> Output {
        let _place = self.calls.acquire().await;
        let text = |name| arguments[name].as_str().unwrap_or_default();
        let work = async {
            match &self.kind {
                Kind::Fetch(scope) => {
                    let page = self.fetch(scope, text("url")).await?;
                    // JSON Schema takes `3.0` for an integer.
                    let offset = arguments["offset"].as_f64().map_or(0, |offset| offset as usize);
                    fetch::part(&page, offset, bounds.max_result_bytes).map(Output::ok)
                }
                Kind::Search(endpoint) => self
                    .search(endpoint, text("query"))
                    .await
                    .map(|found| bounds.cut(Output::ok(found))),
            }
        };
        // One deadline for all of it, so that a server gains nothing by dripping or by redirecting.
        match timeout(bounds.timeout, work).await {
            Ok(Ok(output)) => output,
            Ok(Err(failure)) => bounds.cut(failure),
            Err(_) => bounds.timed_out(),
        }
    }
}
