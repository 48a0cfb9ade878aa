//! Fields and headers that a model passes through. They may add to a request, but not change what
//! it can cost or where its content can go.

use http::{HeaderName, HeaderValue};
use remuda_policy::Masker;
use serde_json::{Map, Value};

use super::Checker;
use crate::{ModelSpec, problem::quoted, report::At};

/// Names are compared as their letters in lower case. Servers nest these in objects of their own.
const ANYWHERE: [(&[&str], &str, &str); 3] = [
    (
        &[
            "maxtokens",
            "maxcompletiontokens",
            "maxoutputtokens",
            "maxnewtokens",
            "maxtokenstosample",
            "npredict",
            "numpredict",
        ],
        "the budget sets each request's output cap",
        "set `max_output_tokens` on the model",
    ),
    (
        &[
            "n",
            "ncmpl",
            "bestof",
            "candidatecount",
            "numreturnsequences",
            "prediction",
            "models",
            "fallbacks",
        ],
        "it could be billed for more than the one reply that is reserved",
        "remove it",
    ),
    (
        &[
            "tools",
            "functions",
            "websearchoptions",
            "searchparameters",
            "enablesearch",
            "googlesearch",
            "datasources",
            "plugins",
            "mcpservers",
            "container",
        ],
        "a tool that the provider runs would pass neither the gate nor the budget",
        "declare the tool under `tools` or `servers`",
    ),
];

const AT_THE_TOP: [(&[&str], &str, &str); 3] = [
    (
        &[
            "messages",
            "input",
            "instructions",
            "system",
            "prompt",
            "previousresponseid",
            "conversation",
            "contextmanagement",
            "background",
            "toolchoice",
            "functioncall",
            "streamoptions",
            "store",
        ],
        "Remuda keeps the conversation, and has to know all that a request holds",
        "remove it",
    ),
    (
        &["model", "stream", "temperature", "cachecontrol"],
        "the model has a key for it",
        "use `model`, `stream`, `temperature` or `cache`",
    ),
    (
        &["responseformat", "outputformat"],
        "the answer's form has a key of its own",
        "use `returns`",
    ),
];

/// These decide where a request goes, and how it and its answer are read.
const FRAMING: [&str; 11] = [
    "host",
    "connection",
    "upgrade",
    "te",
    "expect",
    "transfer-encoding",
    "accept-encoding",
    "content-length",
    "content-type",
    "content-encoding",
    "proxy-authorization",
];

impl Checker<'_> {
    pub(super) fn passed(&mut self, at: &At<'_>, model: &ModelSpec) {
        self.fields(&at.key("extra"), &model.extra, None);
        let (literal, secret) = (at.key("headers"), at.key("headers_env"));
        for (name, value) in &model.headers {
            let (at, lower) = (literal.key(name), name.to_ascii_lowercase());
            self.header_name(&at, name);
            let named = ["auth", "key", "token", "secret", "password", "cookie"];
            if named.iter().any(|word| lower.contains(word))
                || Masker::new([]).mask(value) != **value
            {
                let added = self.report.secret(&at, "a credential must not stand in a team file");
                added.hint("put it in an environment variable, and name that under `headers_env`");
            } else if HeaderValue::try_from(value).is_err() {
                self.report.error(&at, "a header's value must be one line of text");
            }
        }
        for (name, variable) in &model.headers_env {
            self.header_name(&secret.key(name), name);
            self.variable(&secret.key(name), variable);
        }
    }

    fn header_name(&mut self, at: &At<'_>, name: &str) {
        match HeaderName::try_from(name) {
            Err(_) => {
                self.report.error(at, format!("{} is not a header's name", quoted(name)));
            }
            Ok(header) if FRAMING.contains(&header.as_str()) => {
                let message = format!("the header {} is Remuda's to set", quoted(name));
                self.report.error(at, message).hint("remove it");
            }
            Ok(_) => {}
        }
    }

    fn fields(&mut self, at: &At<'_>, fields: &Map<String, Value>, parent: Option<&str>) {
        for (name, value) in fields {
            let plain = name.replace(|c: char| !c.is_ascii_alphanumeric(), "").to_ascii_lowercase();
            let mut rules = ANYWHERE.iter().chain(AT_THE_TOP.iter().filter(|_| parent.is_none()));
            // These are a part of the cap, and the user's own labels.
            let is_harmless =
                matches!((parent, &*plain), (Some("reasoning"), "maxtokens") | (None, "metadata"));
            match (rules.find(|(names, ..)| names.contains(&&*plain)), value) {
                _ if is_harmless => {}
                (Some((_, why, hint)), _) => {
                    let message = format!("{} cannot be passed through: {why}", quoted(name));
                    self.report.error(&at.key(name), message).hint(*hint);
                }
                (None, Value::Object(inner)) => self.fields(&at.key(name), inner, Some(&plain)),
                (None, _) => {}
            }
        }
    }
}
