//! One model's address and key, and an attempt against them.

use std::pin::pin;

use hyper::Uri;
use hyper_util::client::proxy::matcher::Matcher;
use remuda_team::{ModelSpec, Preset, Provider};
use secrecy::{ExposeSecret, SecretString};

use super::{
    body::{Tap, cause, read_complaint, read_reply},
    headers::{headers, read_secret},
    http::Http,
    pool::{Pool, Unanswered},
    watch::Watch,
};
use crate::{
    Billed, Completion, Conversation, Draft, Failure, FailureKind, Request,
    complaint::{self, asked_wait},
    format::Format,
};

/// A header's value that is shorter than this is no secret, and hiding it would garble a message.
const SHORTEST_SECRET: usize = 4;
const LONGEST_MESSAGE_CHARS: usize = 600;

pub(crate) struct Endpoint {
    pool: Pool,
    url: Uri,
    secrets: Vec<SecretString>,
}

impl Endpoint {
    pub(crate) fn new(spec: &ModelSpec, format: &dyn Format, http: &Http) -> Result<Self, String> {
        let url = address(spec, format.path())?;
        let (headers, secrets) = headers(spec)?;
        let own = spec.proxy_env.as_deref().map(proxied).transpose()?;
        let http = own.as_ref().unwrap_or(http);
        Ok(Self { pool: http.pool(&url, headers)?, url, secrets })
    }

    pub(crate) async fn complete(
        &self,
        conversation: &Conversation,
        request: Request<'_>,
    ) -> Result<Completion, Failure> {
        let timer = pin!(tokio::time::sleep(request.patience.for_silence().0));
        let watch = &mut Watch::new(timer, request.patience);
        let trace = request.trace.map(|trace| &trace.context);
        let payload = conversation.payload(request);
        let (head, mut body) = match watch.wait(pin!(self.pool.post(trace, payload))).await {
            None => return Err(self.explain(Failure::stalled(watch.limit()))),
            Some(Err(error)) => return Err(self.explain(unanswered(&error))),
            Some(Ok(answer)) => {
                let (head, body) = answer.into_parts();
                let matters = !head.status.is_success() || asked_wait(&head.headers).is_some();
                (matters.then(|| Box::new(head)), body)
            }
        };
        if let Some(head) = head.as_ref().filter(|head| !head.status.is_success()) {
            let text = read_complaint(&mut body, watch).await;
            return Err(self.explain(complaint::refusal(head.status, &head.headers, &text)));
        }
        let reader = conversation.prompt.format.reader(request.reservation.output_cap());
        let mut tap =
            Tap { reader, draft: conversation.draft().map(Draft::writer), trace: request.trace };
        if let Err(failure) = read_reply(&mut body, watch, &mut tap).await {
            // A gateway that has to send its status early says here how long its later error lasts.
            let wait = head.and_then(|head| asked_wait(&head.headers));
            return Err(self.explain(failure.after(wait)));
        }
        Ok(tap.reader.finish(&conversation.prompt.model))
    }

    /// Names the host, and makes a server's words safe to show: one short line without the key.
    fn explain(&self, mut failure: Failure) -> Failure {
        for key in self.secrets.iter().filter(|key| key.expose_secret().len() >= SHORTEST_SECRET) {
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

/// The model's URL with `path` put before its query, unless it is there already.
fn address(spec: &ModelSpec, path: &str) -> Result<Uri, String> {
    let (base, query) =
        spec.url().split_at(spec.url().find(['?', '#']).unwrap_or(spec.url().len()));
    let base = base.trim_end_matches('/');
    // Anthropic's SDKs and Azure's portal both give a base URL without the version.
    let version = match spec.provider {
        _ if base.ends_with(path) || base.ends_with("/v1") => "",
        Provider::Anthropic => "/v1",
        _ if spec.vendor() == Some(Preset::Azure) && base.matches('/').count() == 2 => "/openai/v1",
        _ => "",
    };
    Uri::try_from([base.trim_end_matches(path), version, path, query].concat())
        .ok()
        .filter(|url| matches!(url.scheme_str(), Some("http" | "https")))
        .ok_or_else(|| "base_url is not a URL that starts with http:// or https://".into())
}

/// A pool of its own, by way of the proxy in `variable`.
fn proxied(variable: &str) -> Result<Http, String> {
    let proxies = Matcher::builder()
        .all(read_secret(variable, "a proxy")?.expose_secret().to_owned())
        .build_lossy();
    // A URL that cannot be read would otherwise send the requests straight to the provider.
    match proxies.intercept(&Uri::from_static("https://any.invalid")) {
        Some(_) => Ok(Http::with(proxies, None)),
        None => Err(format!("the environment variable {variable} does not hold a proxy's URL")),
    }
}
