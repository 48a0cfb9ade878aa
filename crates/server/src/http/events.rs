//! A run's events over SSE.
//!
//! A stored event holds all that a resume needs: the team file, whole conversations, files as they were.
//! Callers get only the fields that are listed here, so one that is added later stays in until it is listed.

use std::sync::Arc;

use axum::{
    Extension,
    extract::State,
    http::{HeaderMap, StatusCode},
    response::{
        IntoResponse, Response,
        sse::{self, KeepAlive, Sse},
    },
};
use futures_util::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use remuda_policy::Masker;
use remuda_types::{Cast, Event, EventKind, Text};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::request::{Path, Query};
use crate::{Right, Service, refusal::Refusal, service::Bearer};

/// Fields whose own fields are given in their place.
const WRAPPERS: [&str; 6] = ["outcome", "result", "reply", "assignment", "answer", "request"];
/// Fields that hold only numbers, names and Remuda's own words.
const STRUCTURE: [&str; 18] = [
    "call",
    "first_call",
    "parent",
    "hops",
    "id",
    "status",
    "verdict",
    "rule",
    "label",
    "usage",
    "key",
    "state",
    "approved",
    "endorse",
    "by",
    "principal",
    "fault",
    "expires_unix_ms",
];
/// Fields that a model, a tool or a user may have written.
const CONTENT: [&str; 13] = [
    "task",
    "data",
    "text",
    "calls",
    "name",
    "arguments",
    "content",
    "output",
    "reason",
    "detail",
    "why",
    "error",
    "message",
];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct After {
    after: Option<u64>,
}

pub(super) async fn stream(
    State(service): State<Service>,
    Extension(bearer): Extension<Bearer>,
    Path(run): Path<String>,
    Query(After { after }): Query<After>,
    headers: HeaderMap,
) -> Result<Response, Refusal> {
    let last = headers
        .get("last-event-id")
        .map(|id| id.to_str().ok().and_then(|id| id.parse::<u64>().ok()));
    let last =
        last.map(|id| id.ok_or_else(|| Refusal::invalid("`Last-Event-ID` must be a whole number")));
    let from = last.transpose()?.or(after).map_or(0, |last| last.saturating_add(1));
    let found = service.read(&bearer, &run).await?;
    if from > found.stored.events {
        return Err(Refusal::invalid(format!("the run has no event {}", from - 1)));
    }
    // This is how an `EventSource` is told not to connect again.
    if found.standing().is_final() && from == found.stored.events {
        return Ok(StatusCode::NO_CONTENT.into_response());
    }
    let (run, may_inspect) = (found.id().clone(), bearer.may(Right::Inspect));
    let pages = service.events(&run, from);
    let cast = service.stored(move |it| it.journal.session(&run)).await?.cast.clone();
    let lens = Arc::new(Mutex::new(Lens { cast, may_inspect }));
    // Masking takes time, which a subscriber must not take from the runs.
    let pages = pages.and_then(move |page| {
        let (service, lens) = (service.clone(), lens.clone());
        async move {
            let write = move |it: &Service| {
                Ok(page
                    .iter()
                    .map(|event| lens.lock().write(event, &it.options.masker))
                    .collect::<Vec<_>>())
            };
            Ok(stream::iter(service.stored(write).await?).map(Ok))
        }
    });
    let events = pages.try_flatten().map_err(|refusal: Refusal| refusal.message);
    Ok(([("x-accel-buffering", "no")], Sse::new(events).keep_alive(KeepAlive::new()))
        .into_response())
}

struct Lens {
    cast: Arc<Cast>,
    may_inspect: bool,
}

impl Lens {
    /// What a caller is shown of an event.
    fn write(&mut self, event: &Event, masker: &Masker) -> sse::Event {
        if let EventKind::RunResumed { session, .. } = &event.kind {
            self.cast = session.cast.clone();
        }
        let (kind, fields) = match json!(event.kind) {
            Value::Object(tagged) => tagged.into_iter().next().unwrap_or_default(),
            word => (word.as_str().unwrap_or_default().into(), Value::Null),
        };
        // What the run's report has anyway.
        let is_report =
            matches!(event.kind, EventKind::InputFinished { .. } | EventKind::RunFinished { .. });
        let mut shown = Map::new();
        let mut objects = vec![fields];
        while let Some(Value::Object(fields)) = objects.pop() {
            for (name, value) in fields {
                let value = match &*name {
                    name if WRAPPERS.contains(&name) && value.is_object() => {
                        objects.push(value);
                        continue;
                    }
                    name if STRUCTURE.contains(&name) => value,
                    "output" if is_report => value,
                    name if CONTENT.contains(&name) && (self.may_inspect || is_report) => {
                        masker.mask_json(&value)
                    }
                    name => match self.named(name, value) {
                        Some(named) => named,
                        None => continue,
                    },
                };
                shown.insert(if name == "task" { "text".into() } else { name }, value);
            }
        }
        let mut shown = Value::Object(shown);
        (shown["seq"], shown["type"], shown["seconds"]) =
            (json!(event.seq), json!(kind), json!(event.at.as_secs_f64()));
        if let Some(origin) = event.origin {
            (shown["task"], shown["agent"]) =
                (json!(origin.task), json!(self.agent(origin.agent.index())));
        }
        sse::Event::default().id(event.seq.to_string()).event(kind).data(shown.to_string())
    }

    fn agent(&self, at: usize) -> Option<&Text> {
        self.cast.agents.get(at)
    }

    /// What a field that names a part of the team stands for.
    fn named(&self, field: &str, value: Value) -> Option<Value> {
        let at = value.as_u64().map(|at| at as usize);
        Some(match (field, at) {
            ("model", Some(at)) => json!(self.cast.models.get(at)?),
            ("tool", Some(at)) => json!(self.cast.tools.get(at)?.0),
            ("tool", None) => value,
            ("edge", Some(at)) => {
                let edge = self.cast.edges.get(at)?;
                json!({"from": self.agent(edge.from.index()), "to": self.agent(edge.to.index()), "kind": edge.kind})
            }
            _ => return None,
        })
    }
}
