//! The HTTP side. One table gives the router, the right that each route needs, and the OpenAPI document,
//! so no route can be added unguarded or undocumented.

mod approvals;
mod events;
pub(crate) mod guard;
mod listen;
mod openapi;
pub(crate) mod request;
mod runs;
mod status;

use axum::{
    Router,
    extract::DefaultBodyLimit,
    handler::Handler,
    http::StatusCode,
    middleware::from_fn_with_state,
    routing::{self, MethodRouter},
};

use self::guard::Need;
use crate::{Right, Service, a2a, console, mcp, refusal::Refusal};

struct Route {
    method: &'static str,
    path: &'static str,
    need: Need,
    handler: MethodRouter<Service>,
}

fn get<T: 'static>(
    path: &'static str,
    need: impl Into<Need>,
    handler: impl Handler<T, Service>,
) -> Route {
    Route { method: "get", path, need: need.into(), handler: routing::get(handler) }
}

fn post<T: 'static>(
    path: &'static str,
    need: impl Into<Need>,
    handler: impl Handler<T, Service>,
) -> Route {
    Route { method: "post", path, need: need.into(), handler: routing::post(handler) }
}

fn routes() -> Vec<Route> {
    use Right::{Approve, Control, Read, Run};
    vec![
        post("/v1/runs", Run, runs::start),
        get("/v1/runs", Read, runs::list),
        get("/v1/runs/{run}", Read, runs::read),
        get("/v1/runs/{run}/events", Read, events::stream),
        post("/v1/runs/{run}/follow-up", Run, runs::follow_up),
        post("/v1/runs/{run}/cancel", Control, runs::cancel),
        post("/v1/runs/{run}/pause", Control, runs::pause),
        post("/v1/runs/{run}/resume", Control, runs::resume),
        post("/v1/runs/{run}/agents/{agent}/stop", Control, runs::stop_agent),
        get("/v1/approvals", Approve, approvals::list),
        get("/v1/approvals/{id}", Approve, approvals::read),
        post("/v1/approvals/{id}/approve", Approve, approvals::approve),
        post("/v1/approvals/{id}/deny", Approve, approvals::deny),
        get("/v1/me", Need::Token, status::me),
        get("/metrics", Need::Metrics, status::metrics),
        get("/healthz", Need::Nothing, status::health),
        get("/readyz", Need::Nothing, status::readiness),
        get("/openapi.json", Need::Nothing, openapi::document),
        get("/.well-known/agent-card.json", Need::Nothing, a2a::card),
        post("/a2a", Need::Token, a2a::serve),
        post("/mcp", Run, mcp::serve),
        get("/", Need::Nothing, console::shell),
        get("/console/style.css", Need::Nothing, console::style),
        get("/console/script.js", Need::Nothing, console::script),
        get("/console/side", Need::Token, console::side),
        get("/console/home", Need::Token, console::home),
        get("/console/approvals", Approve, console::inbox),
        get("/console/runs/{run}", Read, console::run),
    ]
}

fn router(service: &Service) -> Router {
    let guarded = |router: Router<Service>, Route { path, need, handler, .. }| {
        let guard = from_fn_with_state((service.clone(), path, need), guard::admit);
        router.route(path, handler.route_layer(guard))
    };
    let refuse = |status, code, message| move || async move { Refusal::new(status, code, message) };
    routes()
        .into_iter()
        .fold(Router::new(), guarded)
        .fallback(refuse(
            StatusCode::NOT_FOUND,
            "not_found",
            "there is no such route: see /openapi.json",
        ))
        .method_not_allowed_fallback(refuse(
            StatusCode::METHOD_NOT_ALLOWED,
            "method",
            "the route has no such method",
        ))
        // The guard has read the body, up to the server's own limit.
        .layer(DefaultBodyLimit::disable())
        .layer(from_fn_with_state(service.clone(), guard::screen))
        .with_state(service.clone())
}
