//! The team as an A2A agent. A task is a run, a context is a chain of follow-ups, and a run that waits
//! for a person is `input-required`.

mod handler;
mod message;
mod task;

use std::sync::Arc;

use axum::{
    Extension, Json,
    extract::{Request, State},
    http::{HeaderMap, Uri},
    response::{IntoResponse, Response},
};
use serde_json::{Value, json};
use tower_service::Service as _;

use self::handler::Agent;
use crate::{
    Service,
    http::{guard::text, request::parent_span},
    service::Bearer,
};

/// It needs no token, since it is how a caller learns that it needs one. It has only the team's name and
/// description.
pub(crate) async fn card(State(service): State<Service>, headers: HeaderMap) -> Json<Value> {
    let url = match &service.url {
        Some(url) => format!("{}/a2a", url.origin().ascii_serialization()),
        None => format!("http://{}/a2a", text(&headers, "host").unwrap_or_default()),
    };
    let (name, description) = (service.team(), service.description());
    Json(json!({
        "name": name,
        "description": description,
        "version": env!("CARGO_PKG_VERSION"),
        "supportedInterfaces": [{"url": url, "protocolBinding": "JSONRPC", "protocolVersion": "1.0"}],
        "capabilities": {"streaming": true, "pushNotifications": false},
        "securitySchemes": {"bearer": {"httpAuthSecurityScheme": {"scheme": "bearer"}}},
        "securityRequirements": [{"schemes": {"bearer": {"list": []}}}],
        "defaultInputModes": ["text/plain", "application/json"],
        "defaultOutputModes": ["text/plain"],
        "skills": [{"id": "task", "name": name, "description": description, "tags": ["team"]}],
    }))
}

pub(crate) async fn serve(
    State(service): State<Service>,
    Extension(bearer): Extension<Bearer>,
    mut request: Request,
) -> Response {
    let agent = Arc::new(Agent {
        service,
        bearer,
        parent: parent_span(request.headers()),
        refusal: None.into(),
    });
    let query = request.uri().query().map(|query| format!("/?{query}"));
    *request.uri_mut() = query.and_then(|path| path.parse().ok()).unwrap_or(Uri::from_static("/"));
    let Ok(response) = a2a_server::jsonrpc::jsonrpc_router(agent.clone()).call(request).await;
    // A2A leaves permission and overload to the transport.
    agent.refusal.lock().take().map_or(response, IntoResponse::into_response)
}
