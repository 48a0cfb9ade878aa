//! `/v1/runs`.

use std::{collections::BTreeMap, time::Duration};

use axum::{
    Extension, Json,
    extract::State,
    http::{HeaderMap, StatusCode, header},
    response::{IntoResponse, Response},
};
use remuda_journal::RunFilter;
use remuda_team::units;
use remuda_types::RunId;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::timeout;

use super::request::{Body, Paging, Path, Query, cut, parent_span};
use crate::{
    Right, Service,
    refusal::Refusal,
    service::{Ask, Bearer, Found, Order, Standing, Started},
};

const LONGEST_WAIT: Duration = Duration::from_secs(600);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct NewRun {
    task: String,
    data: Option<String>,
    #[serde(default)]
    fields: BTreeMap<String, String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Wait {
    wait: Option<String>,
}

impl Wait {
    fn time(&self) -> Result<Option<Duration>, Refusal> {
        let time = self.wait.as_deref().map(units::duration).transpose();
        match time.map_err(|why| Refusal::invalid(format!("`wait`: {why}")))? {
            Some(time) if time > LONGEST_WAIT => Err(Refusal::invalid("`wait` may be at most 10m")),
            time => Ok(time),
        }
    }
}

/// A run's report, once it rests or the `wait` is over.
async fn report(
    service: &Service,
    bearer: &Bearer,
    run: &RunId,
    wait: Option<Duration>,
) -> Result<(Standing, Value), Refusal> {
    if let Some(wait) = wait {
        let _ = timeout(wait, service.rest(run)).await;
    }
    let found = service.read(bearer, &run.0).await?;
    Ok((found.standing(), service.report_json(&found).await?))
}

async fn begin(
    service: &Service,
    bearer: &Bearer,
    (headers, wait): (&HeaderMap, Wait),
    NewRun { task, data, fields }: NewRun,
    follows: Option<String>,
) -> Result<Response, Refusal> {
    let wait = wait.time()?;
    wait.map_or(Ok(()), |_| bearer.needs(Right::Read))?;
    let key = headers.get("idempotency-key").map(|key| key.to_str().map(Into::into)).transpose();
    let key = key.map_err(|_| Refusal::invalid("an idempotency key must be ASCII"))?;
    let ask = Ask { task, data, fields, follows, thread: None, key, parent: parent_span(headers) };
    let Started { run, is_new } = service.start(bearer, ask).await?;
    let (standing, body) = match wait {
        None if is_new => (Standing::Running, json!({"run": run, "status": Standing::Running})),
        None => {
            let standing = service.refresh(&bearer.tenant, &run).await?.standing();
            (standing, json!({"run": run, "status": standing}))
        }
        wait => report(service, bearer, &run, wait).await?,
    };
    let status = if standing == Standing::Running { StatusCode::ACCEPTED } else { StatusCode::OK };
    let replayed = (!is_new).then_some([("idempotent-replayed", "true")]);
    Ok((status, [(header::LOCATION, format!("/v1/runs/{run}"))], replayed, Json(body))
        .into_response())
}

pub(super) async fn start(
    State(service): State<Service>,
    Extension(bearer): Extension<Bearer>,
    Query(wait): Query<Wait>,
    headers: HeaderMap,
    Body(new): Body<NewRun>,
) -> Result<Response, Refusal> {
    begin(&service, &bearer, (&headers, wait), new, None).await
}

pub(super) async fn follow_up(
    State(service): State<Service>,
    Extension(bearer): Extension<Bearer>,
    Path(run): Path<String>,
    Query(wait): Query<Wait>,
    headers: HeaderMap,
    Body(new): Body<NewRun>,
) -> Result<Response, Refusal> {
    begin(&service, &bearer, (&headers, wait), new, Some(run)).await
}

pub(super) async fn read(
    State(service): State<Service>,
    Extension(bearer): Extension<Bearer>,
    Path(run): Path<String>,
    Query(wait): Query<Wait>,
) -> Result<Json<Value>, Refusal> {
    let (wait, found) = (wait.time()?, service.read(&bearer, &run).await?);
    Ok(Json(match wait.filter(|_| found.live.is_some()) {
        None => service.report_json(&found).await?,
        wait => report(&service, &bearer, found.id(), wait).await?.1,
    }))
}

pub(super) async fn list(
    State(service): State<Service>,
    Extension(bearer): Extension<Bearer>,
    Query(paging): Query<Paging>,
) -> Result<Json<Value>, Refusal> {
    let (size, filter) =
        (paging.size()?, RunFilter { before: paging.cursor, ..RunFilter::default() });
    let mut runs = service.reach(&bearer, filter, size + 1).await?;
    let next = cut(&mut runs, size, |found| found.stored.place);
    let row = |found: &Found| {
        let (stored, standing) = (&found.stored.row, found.standing());
        let reason = stored.reason.as_deref().filter(|_| matches!(standing, Standing::Ended(_)));
        let mut row = json!(stored);
        (row["status"], row["reason"]) =
            (json!(standing), json!(reason.map(|it| service.masked(it))));
        row
    };
    Ok(Json(json!({"runs": runs.iter().map(row).collect::<Vec<_>>(), "next": next})))
}

macro_rules! orders {
    ($($name:ident: $order:ident),*) => {$(
        pub(super) async fn $name(
            State(service): State<Service>,
            Extension(bearer): Extension<Bearer>,
            Path(run): Path<String>,
        ) -> Result<Json<Value>, Refusal> {
            let found = service.steer(&bearer, &run, Order::$order).await?;
            Ok(Json(json!({"run": found.id(), "status": found.standing()})))
        }
    )*};
}

orders!(cancel: Cancel, pause: Pause, resume: Resume);

pub(super) async fn stop_agent(
    State(service): State<Service>,
    Extension(bearer): Extension<Bearer>,
    Path((run, agent)): Path<(String, String)>,
) -> Result<Json<Value>, Refusal> {
    let tasks = service.stop_agent(&bearer, &run, &agent).await?;
    Ok(Json(json!({"run": run, "agent": agent, "tasks": tasks})))
}
