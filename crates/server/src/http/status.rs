//! What a server says of itself.

use axum::{Extension, Json, extract::State, http::header, response::IntoResponse};
use serde_json::{Value, json};

use crate::{Service, refusal::Refusal, service::Bearer};

pub(super) async fn health() -> Json<Value> {
    Json(json!({"status": "ok"}))
}

/// Whether it takes new runs: it is not draining, and its journal answers.
pub(super) async fn readiness(State(service): State<Service>) -> Result<Json<Value>, Refusal> {
    service.is_open()?;
    let any = |it: &Service| {
        it.tenants
            .first()
            .map(|(_, tenant)| tenant.purse.spent(&it.journal, it.tenancy(tenant)))
            .transpose()
    };
    service.stored(any).await?;
    Ok(Json(json!({"status": "ready"})))
}

pub(super) async fn metrics(
    State(service): State<Service>,
    bearer: Option<Extension<Bearer>>,
) -> Result<impl IntoResponse, Refusal> {
    let page =
        service.stored(move |it| it.metrics(bearer.as_ref().map(|bearer| &bearer.tenant))).await?;
    Ok(([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], page))
}

pub(super) async fn me(
    State(service): State<Service>,
    Extension(bearer): Extension<Bearer>,
) -> Result<Json<Value>, Refusal> {
    let (Bearer { tenant, token }, spent) = (&bearer, service.spent(&bearer).await?);
    let budget = json!({
        "limits": tenant.purse.budget.limits, "spent": spent, "renews_unix_ms": tenant.purse.renews_unix_ms(),
    });
    Ok(Json(json!({
        "team": service.team(), "tenant": tenant.name, "principal": token.principal, "rights": token.rights,
        "budget": budget,
    })))
}
