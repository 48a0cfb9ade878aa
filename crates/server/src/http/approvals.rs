//! `/v1/approvals`.

use axum::{Extension, Json, extract::State};
use serde::Deserialize;
use serde_json::{Value, json};

use super::request::{Body, Paging, Path, Query, cut};
use crate::{
    Service,
    refusal::Refusal,
    service::{Bearer, Decision},
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Approval {
    #[serde(default)]
    endorse: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Denial {
    reason: Option<String>,
}

pub(super) async fn list(
    State(service): State<Service>,
    Extension(bearer): Extension<Bearer>,
    Query(paging): Query<Paging>,
) -> Result<Json<Value>, Refusal> {
    let size = paging.size()?;
    let mut held = service.held(&bearer, paging.cursor.unwrap_or(0), size + 1).await?;
    let next = cut(&mut held, size, |(place, _)| *place);
    let approvals: Vec<_> = held.into_iter().map(|(_, request)| request).collect();
    Ok(Json(json!({"approvals": approvals, "next": next})))
}

pub(super) async fn read(
    State(service): State<Service>,
    Extension(bearer): Extension<Bearer>,
    Path(id): Path<String>,
) -> Result<Json<Value>, Refusal> {
    Ok(Json(json!(service.held_call(&bearer, &id).await?)))
}

pub(super) async fn approve(
    State(service): State<Service>,
    Extension(bearer): Extension<Bearer>,
    Path(id): Path<String>,
    Body(Approval { endorse }): Body<Approval>,
) -> Result<Json<Value>, Refusal> {
    let decision = if endorse { Decision::Endorse } else { Decision::Approve };
    let request = service.decide(&bearer, &id, decision).await?;
    Ok(Json(json!({"id": id, "run": request.run, "approved": true})))
}

pub(super) async fn deny(
    State(service): State<Service>,
    Extension(bearer): Extension<Bearer>,
    Path(id): Path<String>,
    Body(Denial { reason }): Body<Denial>,
) -> Result<Json<Value>, Refusal> {
    let request = service.decide(&bearer, &id, Decision::Deny(reason)).await?;
    Ok(Json(json!({"id": id, "run": request.run, "approved": false})))
}
