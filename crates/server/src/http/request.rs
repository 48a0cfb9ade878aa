//! The parts of a request, read so that a mistake in any of them is a refusal like all others.

use axum::{
    body::Bytes,
    extract::{self, FromRequest, FromRequestParts, Request},
    http::{HeaderMap, request::Parts},
};
use remuda_types::TraceContext;
use serde::de::DeserializeOwned;

use super::guard::text;
use crate::refusal::Refusal;

/// The most items on a page, and how many it has unless the caller says.
const LARGEST_PAGE: usize = 500;
const USUAL_PAGE: usize = 50;

/// A body of JSON, whatever its stated type. No body is an empty object.
pub(crate) struct Body<T>(pub(crate) T);

impl<T: DeserializeOwned, S: Send + Sync> FromRequest<S> for Body<T> {
    type Rejection = Refusal;

    async fn from_request(request: Request, state: &S) -> Result<Self, Refusal> {
        let bytes = Bytes::from_request(request, state).await.map_err(Refusal::invalid)?;
        let json =
            match bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).trim_ascii_start() {
                [] => b"{}",
                json @ [b'{', ..] => json,
                _ => return Err(Refusal::invalid("the body must be a JSON object, in UTF-8")),
            };
        let cause = |error: &dyn std::error::Error| {
            error.source().map_or(error.to_string(), ToString::to_string)
        };
        let read = axum::Json::from_bytes(json);
        read.map(|read| Self(read.0))
            .map_err(|error| Refusal::invalid(format!("the body is wrong: {}", cause(&error))))
    }
}

macro_rules! refusing {
    ($($name:ident),*) => {$(
        pub(crate) struct $name<T>(pub(crate) T);

        impl<T: DeserializeOwned + Send, S: Send + Sync> FromRequestParts<S> for $name<T> {
            type Rejection = Refusal;

            async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Refusal> {
                let read = extract::$name::from_request_parts(parts, state).await;
                read.map(|read| Self(read.0)).map_err(|error| Refusal::invalid(error.body_text()))
            }
        }
    )*};
}

refusing!(Path, Query);

/// Which page of a list.
#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Paging {
    pub(crate) limit: Option<usize>,
    pub(crate) cursor: Option<i64>,
}

impl Paging {
    pub(crate) fn size(&self) -> Result<usize, Refusal> {
        let size =
            Some(self.limit.unwrap_or(USUAL_PAGE)).filter(|size| (1..=LARGEST_PAGE).contains(size));
        size.ok_or_else(|| Refusal::invalid(format!("a page holds from 1 to {LARGEST_PAGE} items")))
    }
}

/// Cuts a list that was read with one item to spare down to `size`, and gives the next page's cursor.
pub(crate) fn cut<T, P: ToString>(
    items: &mut Vec<T>,
    size: usize,
    place: impl Fn(&T) -> P,
) -> Option<String> {
    let has_more = items.len() > size;
    items.truncate(size);
    items.last().filter(|_| has_more).map(|last| place(last).to_string())
}

/// The caller's span.
pub(crate) fn parent_span(headers: &HeaderMap) -> Option<TraceContext> {
    let span = TraceContext::parse(text(headers, "traceparent")?)?;
    Some(text(headers, "tracestate").into_iter().fold(span, TraceContext::with_state))
}
