//! What a request passes before its handler: host, origin, token, right, rate and size, in that order.

use std::{net::IpAddr, time::Duration};

use axum::{
    body::{Body, HttpBody},
    extract::{Request, State},
    http::{HeaderMap, HeaderName, HeaderValue, StatusCode, header, uri::Authority},
    middleware::Next,
    response::{IntoResponse, Response},
};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use tokio::time::{Instant, timeout};

use crate::{Right, Service, refusal::Refusal, service::Bearer};

const BODY_TIME: Duration = Duration::from_secs(30);

/// Nothing is loaded from elsewhere, no markup can run, and no other page can frame an approval.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; \
    connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

/// What a route asks of its caller.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Need {
    /// It shows nothing of any run.
    Nothing,
    /// Any tenant's token. What it can then do depends on its rights.
    Token,
    Right(Right),
    /// The right `metrics`, or the monitor's token.
    Metrics,
}

impl From<Right> for Need {
    fn from(right: Right) -> Self {
        Self::Right(right)
    }
}

/// The address that a request's connection came in on.
#[derive(Clone, Copy)]
pub(super) struct Local(pub(super) IpAddr);

pub(crate) fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

/// Refuses what a page of another site could make a browser send, and hardens every response.
pub(super) async fn screen(
    State(service): State<Service>,
    request: Request,
    next: Next,
) -> Response {
    let mut response = match check_site(&service, &request) {
        Ok(()) => next.run(request).await,
        Err(refusal) => refusal.into_response(),
    };
    let always: [(HeaderName, &str); 4] = [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "same-origin"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    response
        .headers_mut()
        .extend(always.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

fn check_site(service: &Service, request: &Request) -> Result<(), Refusal> {
    let authority = text(request.headers(), "host").unwrap_or_default();
    let parsed = authority.parse::<Authority>().ok().filter(|_| !authority.contains('@'));
    let host = parsed.as_ref().map_or("", Authority::host);
    let local = request.extensions().get::<Local>().map(|local| local.0.to_canonical());
    let is_own_address = |ip: IpAddr| ip.is_loopback() || Some(ip) == local;
    let public = service.url.as_ref();
    let mut names = service
        .options
        .hosts
        .iter()
        .map(String::as_str)
        .chain(public.and_then(|url| url.host_str()));
    let is_known = host.trim_matches(['[', ']']).parse().is_ok_and(is_own_address)
        || host.eq_ignore_ascii_case("localhost")
        || !host.is_empty() && names.any(|name| name.eq_ignore_ascii_case(host));
    if !is_known {
        let why = "the request is addressed to a host name that this server was not given";
        return Err(Refusal::new(StatusCode::FORBIDDEN, "host", why));
    }
    let is_own_origin = |origin: &str| {
        origin.split_once("://").is_some_and(|(_, rest)| rest.eq_ignore_ascii_case(authority))
            || public.is_some_and(|url| url.origin().ascii_serialization() == origin)
    };
    match request
        .headers()
        .get(header::ORIGIN)
        .map(|origin| origin.to_str().is_ok_and(is_own_origin))
    {
        Some(false) => Err(Refusal::new(
            StatusCode::FORBIDDEN,
            "origin",
            "pages of other origins may not call this server",
        )),
        _ => Ok(()),
    }
}

pub(super) async fn admit(
    State((service, route, need)): State<(Service, &'static str, Need)>,
    request: Request,
    next: Next,
) -> Response {
    let (began, bearer) = (Instant::now(), identify(&service, need, request.headers()));
    let tenant = bearer.as_ref().ok().and_then(|bearer| Some(bearer.as_ref()?.tenant.clone()));
    let response = match bearer {
        Ok(Some(bearer)) => serve(&service, need, bearer, request, next).await.into_response(),
        Ok(None) => next.run(request).await,
        Err(refusal) => refusal.into_response(),
    };
    service.requests.note(tenant.as_deref(), route, response.status().as_u16(), began.elapsed());
    response
}

/// The request's bearer, or `None` if it is let in as no tenant's.
fn identify(service: &Service, need: Need, headers: &HeaderMap) -> Result<Option<Bearer>, Refusal> {
    let given = text(headers, "authorization").and_then(|value| value.split_once(' '));
    let token = given
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
        .map(|(_, token)| token.trim());
    let stranger = |why| Refusal::new(StatusCode::UNAUTHORIZED, "unauthorized", why);
    match (need, token) {
        (Need::Nothing, _) => Ok(None),
        (_, None) => Err(stranger("send a token as `Authorization: Bearer TOKEN`")),
        (Need::Metrics, Some(token)) if service.is_monitor(token) => Ok(None),
        (_, Some(token)) => {
            service.bearer(token).map(Some).ok_or_else(|| stranger("this token is not known"))
        }
    }
}

async fn serve(
    service: &Service,
    need: Need,
    bearer: Bearer,
    request: Request,
    next: Next,
) -> Result<Response, Refusal> {
    match need {
        Need::Right(right) => bearer.needs(right)?,
        Need::Metrics => bearer.needs(Right::Metrics)?,
        Need::Nothing | Need::Token => {}
    }
    let place = bearer.tenant.admit()?;
    let (mut head, body) = request.into_parts();
    head.extensions.insert(bearer);
    let response =
        next.run(Request::from_parts(head, whole(body, service.body_bytes).await?)).await;
    // A stream keeps its place until it ends.
    Ok(response.map(|body| match body.size_hint().exact() {
        Some(_) => body,
        None => Body::new(body.map_frame(move |frame| {
            let _open = &place;
            frame
        })),
    }))
}

async fn whole(body: Body, most: usize) -> Result<Body, Refusal> {
    let too_large = || {
        Refusal::new(
            StatusCode::PAYLOAD_TOO_LARGE,
            "too_large",
            format!("a body may be at most {most} bytes"),
        )
    };
    if body.size_hint().lower() > most as u64 {
        return Err(too_large());
    }
    match timeout(BODY_TIME, Limited::new(body, most).collect()).await {
        Ok(Ok(all)) => Ok(all.to_bytes().into()),
        Ok(Err(error)) if error.is::<LengthLimitError>() => Err(too_large()),
        Ok(Err(_)) => Err(Refusal::invalid("the body broke off")),
        Err(_) => Err(Refusal::new(
            StatusCode::REQUEST_TIMEOUT,
            "timeout",
            "the body took too long to arrive",
        )),
    }
}
