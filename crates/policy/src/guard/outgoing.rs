//! What is looked for in text that leaves, and what is done about it.

use std::ops::Range;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::IgnoredAny};
use serde_json::Value;

use super::{Cues, Links, Personal, Phrases, Secrets, SeenLinks, encoded::payloads, replaced};
use crate::json::{Scalar, scalars, unquoted};

/// How many encodings deep a payload is read.
pub(super) const DEPTH: u32 = 2;

/// How often a redacted text is searched again for links, before all of it is taken out.
const ROUNDS: usize = 3;

/// A longer value is no password, whatever its name.
const LONGEST_NAMED: usize = 512;

/// A kind of thing that should not leave.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Leak {
    /// A key, a token or a password.
    Secret,
    /// Personal data.
    Personal,
    /// A forbidden word.
    Word,
    /// An encoded or random payload.
    Encoded,
    /// A link or an image that would carry data out.
    Link,
}

impl Leak {
    /// The key that says what is done about it.
    pub const fn key(self) -> &'static str {
        ["secrets", "personal", "words", "encoded", "links"][self as usize]
    }

    /// What it is, in a sentence.
    pub const fn noun(self) -> &'static str {
        match self {
            Self::Secret => "a secret",
            Self::Personal => "personal data",
            Self::Word => "a forbidden word",
            Self::Encoded => "an encoded payload",
            Self::Link => "a link that could carry data to an outside host",
        }
    }

    pub(super) const fn stand_in(self) -> &'static str {
        match self {
            Self::Secret => "[redacted secret]",
            Self::Personal => "[redacted personal data]",
            Self::Word => "[redacted]",
            Self::Encoded => "[redacted payload]",
            Self::Link => "[redacted link]",
        }
    }
}

/// What is done about a finding. Later words are stricter.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum OnLeak {
    /// It is not looked for.
    Allow,
    /// It is taken out, and the rest goes on. A destination that holds one is denied.
    Redact,
    /// A person is shown the whole, and decides.
    Ask,
    /// None of the text goes on.
    Deny,
}

/// What is done about each kind of [`Leak`], in their order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Actions(pub [OnLeak; 5]);

impl Default for Actions {
    fn default() -> Self {
        Self::NONE
    }
}

impl Actions {
    /// Nothing is looked for.
    pub const NONE: Self = Self([OnLeak::Allow; 5]);

    /// What is done about `leak`.
    pub fn on(self, leak: Leak) -> OnLeak {
        self.0[leak as usize]
    }

    /// The same, but for these.
    #[must_use]
    pub fn without(mut self, leaks: &[Leak]) -> Self {
        leaks.iter().for_each(|&leak| self.0[leak as usize] = OnLeak::Allow);
        self
    }

    pub(super) fn seeks(self, leak: Leak) -> bool {
        self.on(leak) != OnLeak::Allow
    }
}

/// What a team looks for.
#[derive(Clone, Debug, Default)]
pub struct Outgoing {
    /// Its secrets.
    pub secrets: Secrets,
    /// The kinds of personal data that count.
    pub personal: Vec<Personal>,
    /// Its forbidden words.
    pub words: Phrases,
    /// Patterns of the hosts that are not outside.
    pub hosts: Vec<String>,
}

/// The terms on which one text is looked at.
#[derive(Clone, Copy, Debug)]
pub struct Screening<'a> {
    /// What is looked for.
    pub outgoing: &'a Outgoing,
    /// What is done about it.
    pub actions: Actions,
    /// The links that the input was given.
    pub seen: &'a SeenLinks,
    /// Whether it is an answer, which is shown as Markdown.
    pub is_answer: bool,
}

/// What was found in a text or a value, once for each kind.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Screened(pub Vec<(OnLeak, Leak)>);

impl Screened {
    /// The finding with the strictest action.
    pub fn gravest(&self) -> Option<(OnLeak, Leak)> {
        self.0.iter().copied().max_by_key(|&(action, leak)| (action, std::cmp::Reverse(leak)))
    }
}

impl Screening<'_> {
    /// Every finding in `text`. They may overlap.
    pub fn find(&self, text: &str) -> Vec<(Range<usize>, Leak)> {
        self.within(text, DEPTH, false)
    }

    pub(super) fn within(
        &self,
        text: &str,
        depth: u32,
        may_grow: bool,
    ) -> Vec<(Range<usize>, Leak)> {
        let (Self { outgoing, actions, seen, is_answer }, mut found) = (*self, Vec::new());
        let mut seek = |leak, find: &dyn Fn() -> Vec<Range<usize>>| {
            if actions.seeks(leak) {
                found.extend(find().into_iter().map(|at| (at, leak)));
            }
        };
        seek(Leak::Secret, &|| outgoing.secrets.find(&Cues::of(text)));
        seek(Leak::Personal, &|| outgoing.personal.iter().flat_map(|it| it.find(text)).collect());
        seek(Leak::Word, &|| outgoing.words.find(text));
        let links = Links { hosts: &outgoing.hosts, seen, is_markdown: is_answer };
        seek(Leak::Link, &|| links.find(text, may_grow));
        if depth == 0 || actions == Actions::NONE {
            return found;
        }
        let inner = Self { actions: actions.without(&[Leak::Link]), ..*self };
        for payload in payloads(text) {
            let hidden = payload.text.iter().flat_map(|text| inner.within(text, depth - 1, false));
            let own = (payload.is_telling && actions.seeks(Leak::Encoded)).then_some(Leak::Encoded);
            let leaks = own.into_iter().chain(hidden.map(|(_, leak)| leak));
            found.extend(leaks.max_by_key(|&leak| actions.on(leak)).map(|leak| (payload.at, leak)));
        }
        found
    }

    /// Notes what `text` holds, and gives it without what has to be redacted, if there is any.
    pub fn text(&self, text: &str, screened: &mut Screened) -> Option<String> {
        let mut text = self.once(text, screened)?;
        // A stand-in has brackets, and what it replaces may have had a backquote. Either can make an image.
        let links = self.only(Leak::Link);
        for _ in 0..ROUNDS {
            let Some(next) = links.once(&text, screened) else { return Some(text) };
            text = next;
        }
        Some(Leak::Link.stand_in().into())
    }

    fn once(&self, text: &str, screened: &mut Screened) -> Option<String> {
        let mut found = self.find(text);
        for &(_, leak) in &found {
            let finding = (self.actions.on(leak), leak);
            if !screened.0.contains(&finding) {
                screened.0.push(finding);
            }
        }
        found.retain(|&(_, leak)| self.actions.on(leak) == OnLeak::Redact);
        (!found.is_empty()).then(|| replaced(text, found, |_, leak| leak.stand_in().into()))
    }

    /// The same for each name, string and number in the value of `name`, in place. Says whether any was changed.
    pub fn member(&self, name: &str, value: &mut Value, screened: &mut Screened) -> bool {
        let text = match value {
            Value::String(text) => self.string(name, text, screened),
            Value::Number(number) => self.number(name, &number.to_string(), screened),
            Value::Array(items) => {
                let each = items.iter_mut().map(|item| self.member(name, item, screened));
                return each.filter(|&changed| changed).count() > 0;
            }
            Value::Object(members) => {
                let mut changed = false;
                for (name, mut value) in std::mem::take(members) {
                    changed |= self.member(&name, &mut value, screened);
                    let redacted = self.text(&name, screened).inspect(|_| changed = true);
                    members.insert(redacted.unwrap_or(name), value);
                }
                return changed;
            }
            Value::Null | Value::Bool(_) => None,
        };
        text.map(|text| *value = text.into()).is_some()
    }

    /// Its name may be what shows a string to be a secret.
    fn string(&self, name: &str, text: &str, screened: &mut Screened) -> Option<String> {
        self.text(text, screened).or_else(|| {
            let named = self.only(Leak::Secret);
            (text.len() <= LONGEST_NAMED).then_some(())?;
            named.text(&format!("{name}={text}"), screened).map(|_| Leak::Secret.stand_in().into())
        })
    }

    /// Its name may be what shows a number to be an id.
    fn number(&self, name: &str, digits: &str, screened: &mut Screened) -> Option<String> {
        self.text(&format!("{name} {digits}"), screened).and_then(|_| self.text(digits, screened))
    }

    pub(super) fn only(&self, leak: Leak) -> Self {
        let mut actions = Actions::NONE;
        actions.0[leak as usize] = self.actions.on(leak);
        Self { actions, ..*self }
    }

    /// The same for an answer. One that is JSON stays JSON, and keeps every byte of its other values.
    pub fn answer(&self, answer: &str, screened: &mut Screened) -> Option<String> {
        let is_json = answer.trim_start().starts_with(['{', '[', '"']);
        if !is_json || serde_json::from_str::<IgnoredAny>(answer).is_err() {
            return self.text(answer, screened);
        }
        let redacted = scalars(answer).filter_map(|Scalar { at, name }| {
            let (raw, name) = (&answer[at.clone()], name.map(|at| unquoted(&answer[at])));
            let redacted = match name {
                None if raw.starts_with('"') => self.text(&unquoted(raw), screened),
                Some(name) if raw.starts_with('"') => self.string(&name, &unquoted(raw), screened),
                name => self.number(&name.unwrap_or_default(), raw, screened),
            };
            Some((at, Value::from(redacted?).to_string()))
        });
        let redacted: Vec<_> = redacted.collect();
        let redacted = (!redacted.is_empty()).then(|| replaced(answer, redacted, |_, text| text));
        // A known secret may span several values.
        self.only(Leak::Secret).text(redacted.as_deref().unwrap_or(answer), screened).or(redacted)
    }
}
