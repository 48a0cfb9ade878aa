//! What servers say when they refuse a request, and what follows from it.

use std::time::{Duration, SystemTime};

use hyper::{HeaderMap, StatusCode};
use serde_json::Value;

use crate::{Billed, Failure, FailureKind, Retry};

/// Codes of an account that is out of money. They come as 429, but waiting does not help.
const SPENT: [&str; 4] =
    ["insufficient_quota", "credit_balance_exhausted", "spend_limit", "usage_limit_exceeded"];

/// No code for a full context window is common to all servers, so their wordings count too.
const OVERFLOWED: [&str; 15] = [
    "exceed context limit",
    "model_context_window_exceeded",
    "request_too_large",
    "context_length_exceeded",
    "exceed_context_size",
    "maximum context length",
    "exceeds the available context",
    "exceeds the context window",
    "prompt is too long",
    "input token count",
    "longer than the maximum model length",
    "context length is only",
    "maximum prompt length",
    "greater than the context length",
    "reduce the length of the messages",
];

/// OpenAI's 429 for a request that is larger than a whole minute's allowance, which no wait will help.
const OUTGROWN: &str = "tokens must be reduced in order to run";

/// The statuses that Anthropic's types and OpenAI's codes stand for, where an error comes after 200.
const STATUSES: [(&str, u16); 12] = [
    ("invalid_prompt", 400),
    ("authentication_error", 401),
    ("billing_error", 402),
    ("permission_error", 403),
    ("not_found_error", 404),
    ("rate_limit_error", 429),
    ("rate_limit_exceeded", 429),
    ("too_many_requests", 429),
    ("slow_down", 429),
    ("server_is_overloaded", 503),
    ("timeout_error", 504),
    ("overloaded_error", 529),
];

/// Parts of the many codes that blame the request, such as `invalid_image` and `bio_policy`.
const REJECTED: [&str; 4] = ["invalid_request", "image", "policy", "content_filter"];

/// The failure that an error status stands for.
pub(crate) fn refusal(status: StatusCode, headers: &HeaderMap, body: &str) -> Failure {
    let complaint = Complaint::new(body);
    let mut message = format!("HTTP {}", status.as_u16());
    if status.is_redirection() {
        message.push_str(" (redirects are not followed; check base_url)");
    }
    if !complaint.message.trim().is_empty() {
        message = format!("{message}: {}", complaint.message);
    }
    if status == StatusCode::NOT_FOUND {
        message.push_str(" (check the model's name, and base_url, which most often ends in /v1)");
    }
    let mut failure = Failure::status(status.as_u16(), message);
    let again = match header(headers, "x-should-retry") {
        Some("true") => true,
        Some("false") => false,
        _ => failure.retry != Retry::Never,
    };
    failure.retry = if again { Retry::Backoff } else { Retry::Never };
    complaint.refine(failure).after(asked_wait(headers))
}

/// The failure that an error object after HTTP 200 stands for.
pub(crate) fn late_error(json: &str) -> Failure {
    let complaint = Complaint::new(json);
    let message = format!("error after HTTP 200: {}", complaint.message);
    let failure = match complaint.status {
        Some(status) => Failure { billed: Billed::Unknown, ..Failure::status(status, message) },
        None => Failure::broken(message),
    };
    complaint.refine(failure)
}

struct Complaint {
    message: String,
    status: Option<u16>,
    /// Gemini asks for a wait here and in no header, and so does OpenAI within a stream.
    wait: Option<Duration>,
    /// All of it, in lower case.
    words: String,
}

impl Complaint {
    fn new(body: &str) -> Self {
        let (error, mut message) = error_in(body);
        // OpenRouter's own message says only that a provider failed.
        if let Some(raw) = error["metadata"]["raw"].as_str() {
            message = format!("{message}: {}", error_in(raw).1);
        }
        // Azure gives the number as text.
        let status = error["code"].to_string().trim_matches('"').parse().ok();
        let wait = error["details"].as_array().into_iter().flatten().find_map(|detail| {
            let seconds = detail["retryDelay"].as_str()?.strip_suffix('s')?.parse().ok()?;
            Duration::try_from_secs_f64(seconds).ok().filter(|wait| !wait.is_zero())
        });
        let named =
            STATUSES.iter().find(|(name, _)| error["type"] == *name || error["code"] == *name);
        let mut names = ["type", "code"].into_iter().filter_map(|key| error[key].as_str());
        let rejected = names.any(|name| REJECTED.iter().any(|part| name.contains(part)));
        Self {
            wait: wait.or_else(|| spelt_wait(&message)),
            message,
            status: status
                .filter(|status| (400..600).contains(status))
                .or(named.map(|(_, status)| *status))
                .or(rejected.then_some(400)),
            words: body.to_ascii_lowercase(),
        }
    }

    fn refine(&self, failure: Failure) -> Failure {
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| self.words.contains(phrase));
        let is_limited = failure.kind == FailureKind::Status(429);
        if says(if is_limited { &[OUTGROWN] } else { &OVERFLOWED }) {
            Failure { kind: FailureKind::Overflow, retry: Retry::Never, ..failure }
        } else if says(&SPENT) {
            Failure { retry: Retry::Never, ..failure }
        } else {
            failure.after(self.wait)
        }
    }
}

/// The error object in a body, wherever a server puts it, and its message.
fn error_in(body: &str) -> (Value, String) {
    let json: Value = serde_json::from_str(body).unwrap_or_default();
    let outer = json.get(0).unwrap_or(&json);
    let error = outer.get("error").unwrap_or(outer);
    let places = [&error["message"], &outer["message"], &error["detail"], error];
    (error.clone(), places.into_iter().find_map(Value::as_str).unwrap_or(body).into())
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

/// The wait in "Please try again in 1.5s" or "Please retry after 20 seconds".
fn spelt_wait(message: &str) -> Option<Duration> {
    let (_, rest) = message.split_once("ry again in ").or(message.split_once("retry after "))?;
    let (count, unit) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit() && c != '.')?);
    let per_second = match unit.trim_start().as_bytes() {
        [b'm', b's', ..] => 1e3,
        [b's', ..] => 1.0,
        _ => return None,
    };
    let wait = Duration::try_from_secs_f64(count.parse::<f64>().ok()? / per_second);
    wait.ok().filter(|wait| !wait.is_zero())
}

pub(crate) fn asked_wait(headers: &HeaderMap) -> Option<Duration> {
    let number = |name, per_second: f64| {
        let count = header(headers, name)?.parse().ok().filter(|count: &f64| *count > 0.0)?;
        Some(Duration::try_from_secs_f64(count / per_second).unwrap_or(Duration::MAX))
    };
    let date = |name| httpdate::parse_http_date(header(headers, name)?).ok();
    // Measuring from the server's own date makes a difference between the two clocks harmless.
    let until =
        || date("retry-after")?.duration_since(date("date").unwrap_or_else(SystemTime::now)).ok();
    let wait = number("retry-after-ms", 1e3).or_else(|| number("retry-after", 1.0)).or_else(until);
    wait.filter(|wait| !wait.is_zero())
}
