//! One model's address and key, and an attempt against them.

use hyper::{
    HeaderMap, Uri,
    header::{CONTENT_TYPE, HeaderValue, PROXY_AUTHORIZATION, USER_AGENT},
};
use std::pin::pin;

use remuda_team::ModelSpec;
use secrecy::{ExposeSecret, SecretString};

use super::{
    body::{cause, read_complaint, read_reply},
    http::Http,
    pool::{Pool, Unanswered},
    receipt::Noting,
    watch::Watch,
};
use crate::{
    Billed, Completion, Conversation, Failure, FailureKind, Request, complaint, format::Format,
};

const AGENT: &str = concat!("remuda/", env!("CARGO_PKG_VERSION"));
const LONGEST_MESSAGE_CHARS: usize = 600;

pub(crate) struct Endpoint {
    pool: Pool,
    url: Uri,
    headers: HeaderMap,
    key: Option<SecretString>,
}

impl Endpoint {
    pub(crate) fn new(spec: &ModelSpec, format: &dyn Format, http: &Http) -> Result<Self, String> {
        let url = address(spec.url(), format.path())?;
        let mut headers = HeaderMap::from_iter([
            (CONTENT_TYPE, HeaderValue::from_static("application/json")),
            (USER_AGENT, HeaderValue::from_static(AGENT)),
        ]);
        let key = spec.key_env().map(read_key).transpose()?;
        if let Some(key) = &key {
            let (name, scheme) = format.key_header();
            let mut value = HeaderValue::try_from([scheme, key.expose_secret()].concat())
                .map_err(|error| error.to_string())?;
            value.set_sensitive(true);
            headers.insert(name, value);
        }
        let (pool, credentials) = http.pool(&url)?;
        headers.extend(credentials.map(|value| (PROXY_AUTHORIZATION, value)));
        Ok(Self { pool, url, headers, key })
    }

    pub(crate) async fn complete(
        &self,
        conversation: &Conversation,
        request: Request<'_>,
    ) -> Result<Completion, Failure> {
        let timer = pin!(tokio::time::sleep(request.patience.for_silence().0));
        let watch = &mut Watch::new(timer, request.patience);
        let traced = self.traced(request);
        let headers = traced.as_deref().unwrap_or(&self.headers);
        let payload = conversation.payload(request);
        let (refused, mut body) = match watch.wait(pin!(self.pool.post(headers, payload))).await {
            None => return Err(self.explain(Failure::stalled(watch.limit()))),
            Some(Err(error)) => return Err(self.explain(unanswered(&error))),
            Some(Ok(answer)) => {
                let (head, body) = answer.into_parts();
                ((!head.status.is_success()).then(|| Box::new(head)), body)
            }
        };
        if let Some(head) = refused {
            let text = read_complaint(&mut body, watch).await;
            return Err(self.explain(complaint::refusal(head.status, &head.headers, &text)));
        }
        let reader = conversation.prompt.format.reader();
        let mut reader = match request.trace {
            Some(trace) => Box::new(Noting { reader, trace }),
            None => reader,
        };
        read_reply(&mut body, watch, &mut *reader)
            .await
            .map_err(|failure| self.explain(failure))?;
        Ok(reader.finish(&conversation.prompt.model))
    }

    /// The headers of a request that is part of a trace.
    fn traced(&self, request: Request<'_>) -> Option<Box<HeaderMap>> {
        let fields = request.trace?.context.fields();
        let mut headers = Box::new(self.headers.clone());
        for (name, value) in fields {
            if let Ok(value) = value.try_into() {
                headers.insert(name, value);
            }
        }
        Some(headers)
    }

    /// Names the host, and makes a server's words safe to show: one short line without the key.
    fn explain(&self, mut failure: Failure) -> Failure {
        if let Some(key) = &self.key {
            failure.message = failure.message.replace(key.expose_secret(), "[key]");
        }
        let authority = self.url.authority().map_or("", |authority| authority.as_str());
        let host = authority.rsplit('@').next().unwrap_or_default();
        let words = failure.message.split(|c: char| c.is_whitespace() || c.is_control());
        let mut chars =
            words.filter(|word| !word.is_empty()).flat_map(|w| " ".chars().chain(w.chars()));
        let line: String = chars.by_ref().take(LONGEST_MESSAGE_CHARS).collect();
        let message = format!("{host}:{line}{}", if chars.next().is_some() { "…" } else { "" });
        Failure { message, ..failure }
    }
}

fn unanswered(why: &Unanswered) -> Failure {
    match why {
        Unanswered::NoConnection(error) => {
            let failure = Failure::broken(format!("cannot connect: {}", cause(&**error)));
            Failure { kind: FailureKind::Connect, billed: Billed::Nothing, ..failure }
        }
        Unanswered::Broken(error) => Failure::broken(format!("no answer: {}", cause(&**error))),
    }
}

/// `base` with `path` put before its query, unless it is there already.
fn address(base: &str, path: &str) -> Result<Uri, String> {
    let (base, query) = base.split_at(base.find(['?', '#']).unwrap_or(base.len()));
    let base = base.trim_end_matches('/').trim_end_matches(path);
    Uri::try_from([base, path, query].concat())
        .ok()
        .filter(|url| matches!(url.scheme_str(), Some("http" | "https")))
        .ok_or_else(|| "base_url is not a URL that starts with http:// or https://".into())
}

fn read_key(variable: &str) -> Result<SecretString, String> {
    let value = std::env::var_os(variable);
    let problem = match value.as_ref().map(|value| value.to_str().map(str::trim)) {
        None => "is not set",
        Some(Some("")) => "is empty",
        Some(Some(key)) if key.bytes().all(|byte| matches!(byte, b' '..=b'~')) => {
            return Ok(key.into());
        }
        Some(_) => "holds characters that no key has",
    };
    Err(format!("it needs a key, but the environment variable {variable} {problem}"))
}
