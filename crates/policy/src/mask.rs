//! Keeping secrets out of what is printed.

use std::{borrow::Cow, ops::Range, sync::LazyLock};

use regex::Regex;
use serde_json::Value;

use crate::{
    Fingerprint,
    json::{escaped, spellings},
};

const MASK: &str = "[masked]";

/// A shorter value would be found all over ordinary text.
const SHORTEST_SECRET: usize = 6;

/// How the name of a secret ends.
const NAMES: &str =
    "(?i-u:pass(?:word|wd|phrase)|secret|token|(?:api|access|private|secret)[_-]?key)";

/// In each shape, the group that takes part is the secret. `\\[nrt]` is a space in JSON text.
static SHAPES: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let keys = [
        r"(?:sk|xai|glpat|xox[abeprs])-[-_0-9A-Za-z]{16,}",
        r"(?:[sr]k_live|[sr]k_test|gh[pousr]|github_pat|hf|gsk|npm)_[_0-9A-Za-z]*[0-9A-Za-z]{16}[_0-9A-Za-z]*",
        r"A[KS]IA[0-9A-Z]{16}",
        r"AIza[-_0-9A-Za-z]{30,}",
        r"eyJ[-_0-9A-Za-z]{6,}\.[-_0-9A-Za-z]{2,}\.[-_0-9A-Za-z]*",
    ];
    let value = r#"(?:"((?:[^"\\\n]|\\.)+)|\\"([^"\\\n]+)|'([^'\n]+)|(?i-u:bearer +)?([^\s"'\\&,;=\[{][^\s"'\\&,;]*))"#;
    let shapes = [
        r"(-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?s:.*?)(?:-----END [A-Z ]*-----|\z))".into(),
        format!(r"(?:(?-u:\b)|\\[nrt])({})", keys.join("|")),
        r#"(?i-u:authorization)[\\"': =]+(?i-u:basic|bearer|token) +([-_.~+/=0-9A-Za-z]+)"#.into(),
        r"(?i-u:bearer) +([-_.~+/=0-9A-Za-z]{16,})".into(),
        r#"://[^\s/:@"]*:([^\s/"]+)@"#.into(),
        format!(r#"{NAMES}\\?["']?[ \t]*[:=][ \t]*{value}"#),
    ];
    Regex::new(&shapes.join("|")).ok()
});

static NAME: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(&format!("{NAMES}$")).ok());

/// Replaces known secrets, and text in the usual shapes of secrets, with `[masked]`.
#[derive(Clone)]
pub struct Masker {
    /// `None` masks nothing at all.
    secrets: Option<Vec<String>>,
    /// Of the secrets whose values it lacks.
    prints: Vec<Fingerprint>,
}

impl Masker {
    /// A masker that knows these values, besides the shapes. Values under six bytes are left out.
    pub fn new(secrets: impl IntoIterator<Item = String>) -> Self {
        let mut forms = Vec::new();
        for secret in secrets.into_iter().filter(|secret| secret.trim().len() >= SHORTEST_SECRET) {
            // A result that is JSON may itself be quoted in JSON.
            forms.extend(
                spellings(secret.trim()).into_iter().flat_map(|form| [escaped(&form), form]),
            );
        }
        forms.sort_unstable();
        forms.dedup();
        Self { secrets: Some(forms), prints: Vec::new() }
    }

    /// Adds to `prints` a fingerprint of each value that this was given and they lack.
    pub fn fingerprint(&self, prints: &mut Vec<Fingerprint>) {
        for secret in self.secrets.iter().flatten() {
            if !prints.iter().any(|print| print.is_of(secret)) {
                prints.push(Fingerprint::new(secret));
            }
        }
    }

    /// This masker, which also finds the secrets that `prints` were taken of.
    #[must_use]
    pub fn recognising(mut self, prints: &[Fingerprint]) -> Self {
        let is_new =
            |print: &&Fingerprint| !self.secrets.iter().flatten().any(|secret| print.is_of(secret));
        self.prints.extend(prints.iter().filter(is_new).cloned());
        self
    }

    /// A masker that changes nothing.
    pub fn none() -> Self {
        Self { secrets: None, prints: Vec::new() }
    }

    /// `text` without its secrets. Mask before cutting: half a secret is not recognised.
    pub fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let Some(secrets) = &self.secrets else { return text.into() };
        let Some(shapes) = &*SHAPES else { return MASK.into() };
        let known = secrets.iter().flat_map(|secret| text.match_indices(secret));
        let shaped =
            shapes.captures_iter(text).filter_map(|all| all.iter().skip(1).flatten().next());
        let mut found: Vec<Range<usize>> = known
            .map(|(at, secret)| at..at + secret.len())
            .chain(self.prints.iter().flat_map(|print| print.find(text)))
            .chain(shaped.map(|secret| secret.range()))
            .collect();
        if found.is_empty() {
            return text.into();
        }
        found.sort_unstable_by_key(|range| range.start);
        let (mut masked, mut done) = (String::new(), 0);
        for Range { start, end } in found {
            if start >= done {
                masked.extend([&text[done..start], MASK]);
            }
            done = done.max(end);
        }
        (masked + &text[done..]).into()
    }

    /// `value` without the secrets in its text, or the members that are named like secrets.
    pub fn mask_json(&self, value: &Value) -> Value {
        let member = |(name, value): (&String, &Value)| {
            let named =
                self.secrets.is_some() && NAME.as_ref().is_none_or(|end| end.is_match(name));
            let hidden = named && !value.is_null() && !value.is_boolean();
            (self.mask(name).into_owned(), if hidden { MASK.into() } else { self.mask_json(value) })
        };
        match value {
            Value::Array(items) => items.iter().map(|item| self.mask_json(item)).collect(),
            Value::Object(members) => Value::Object(members.iter().map(member).collect()),
            Value::String(text) => self.mask(text).into(),
            other => match self.mask(&other.to_string()) {
                Cow::Borrowed(_) => other.clone(),
                Cow::Owned(masked) => masked.into(),
            },
        }
    }
}
