//! A serde deserializer over the tree that never stops at a mistake.
//!
//! The type that is asked for decides how a scalar is read, so `no` and `1.10` stay text where text
//! is wanted. A wrong value is reported and a stand-in takes its place, so that one reading finds
//! every problem. The report then doubts that key, and no check complains about the stand-in.

use std::borrow::Cow;

use remuda_policy::nearest;
use serde::{
    Deserializer,
    de::{DeserializeSeed, IntoDeserializer, MapAccess, SeqAccess, Visitor, value::Error},
    forward_to_deserialize_any,
};
use serde_json::Number;

use super::{
    tree::{Content, Node},
    variables::{self, Variables},
    written,
};
use crate::{
    problem::quoted,
    report::{At, Report},
    spec, units,
};

pub(super) struct Reader<'a> {
    node: &'a Node,
    at: &'a At<'a>,
    variables: &'a mut Variables,
    report: &'a mut Report,
}

impl<'a> Reader<'a> {
    pub(super) fn new(
        root: &'a Node,
        variables: &'a mut Variables,
        report: &'a mut Report,
    ) -> Self {
        Self { node: root, at: &At::Top, variables, report }
    }

    fn child<'c>(&'c mut self, node: &'c Node, at: &'c At<'c>) -> Reader<'c> {
        Reader { node, at, variables: self.variables, report: self.report }
    }

    fn mismatch(&mut self, expected: &str) {
        let (found, hint) = match &self.node.content {
            Content::Scalar(_) if expected == "a list" => {
                ("a single value", Some("write a list as `[a, b]`"))
            }
            Content::Scalar(_) => ("a single value", None),
            Content::List(_) => ("a list", None),
            Content::Map(_) if expected == "a list" => ("a map", Some("start each item with `- `")),
            Content::Map(_) if expected == "text" => {
                ("a map", Some("put quotes around text that holds `: ` or `{`"))
            }
            Content::Map(_) => ("a map", None),
        };
        let added = self
            .report
            .error(self.at, format!("{} must be {expected}, not {found}", self.at.name()));
        if let Some(hint) = hint {
            added.hint(hint);
        }
        self.report.doubt(self.at);
    }

    /// Reports a key with nothing after it, which must never be taken for "no limit".
    fn blank(&mut self) {
        let added = self.report.error(self.at, format!("{} has no value", self.at.name()));
        added.hint("give it one, or remove it");
        self.report.doubt(self.at);
    }

    /// The scalar here, with its variables filled in.
    fn text(&mut self, expected: &str) -> Option<Cow<'a, str>> {
        let Some(scalar) = self.node.scalar() else {
            self.mismatch(expected);
            return None;
        };
        // In a list, such as a command's, `null` and `~` are words like any other.
        if scalar.is_null() && (scalar.text.is_empty() || matches!(self.at, At::Key(..))) {
            self.blank();
            return None;
        }
        let filled = self.variables.fill(&scalar.text, self.at, self.report);
        if filled.is_none() {
            self.report.doubt(self.at);
        }
        filled
    }

    fn parsed<T>(
        &mut self,
        expected: &str,
        parse: impl FnOnce(&str) -> Result<T, String>,
    ) -> Option<T> {
        let parsed = parse(&self.text(expected)?);
        if let Err(why) = &parsed {
            self.report.error(self.at, format!("{}: {why}", self.at.name()));
            self.report.doubt(self.at);
        }
        parsed.ok()
    }

    fn count(&mut self, most: u64) -> u64 {
        let within = |text: &str| match units::count(text)? {
            count if count > most => Err(format!("{} is too large", quoted(text))),
            count => Ok(count),
        };
        self.parsed("a whole number", within).unwrap_or(1)
    }

    /// The entries of the map here. An empty section has none.
    fn entries(&mut self) -> impl Iterator<Item = (&'a str, &'a Node)> + use<'a> {
        if self.node.map().is_none() && !self.node.is_null() {
            self.mismatch("a map of keys");
        }
        self.node.map().into_iter().flatten().map(|(key, entry)| (&**key, &entry.value))
    }

    /// Reports the keys that a struct does not have, and those that it lacks.
    fn check_keys(&mut self, name: &str, fields: &[&str]) {
        for (key, entry) in self.node.map().into_iter().flatten() {
            let holds_anchors = matches!(self.at, At::Top) && key.starts_with("x-");
            if fields.contains(&&**key) || holds_anchors {
                continue;
            }
            let added =
                self.report.error(&self.at.key(key), format!("unknown key {}", quoted(key)));
            added.placed(entry.place).suggest(key, fields.iter().copied());
            let meant = nearest(key, fields.iter().copied());
            if let Some(meant) = meant.filter(|meant| self.node.entry(meant).is_none()) {
                self.report.doubt(&self.at.key(meant));
            }
        }
        // A remote agent has no prompt.
        let is_excused = name == "AgentSpec" && self.node.entry("a2a").is_some();
        for key in
            spec::required(name).iter().filter(|key| !is_excused && self.node.entry(key).is_none())
        {
            let at = self.at.key(key);
            let added = self.report.error(&at, format!("`{key}` is missing"));
            if matches!(self.at, At::Top) {
                added.placed(self.node.place);
            }
            self.report.doubt(&at);
        }
    }
}

impl<'de> Deserializer<'de> for Reader<'_> {
    type Error = Error;

    /// For JSON Schemas and scripted arguments, where only the spelling gives a scalar's type.
    fn deserialize_any<V: Visitor<'de>>(mut self, visitor: V) -> Result<V::Value, Error> {
        let plain = match &self.node.content {
            Content::List(_) => return visitor.visit_seq(Items { next: 0, list: self }),
            Content::Map(_) => return self.deserialize_map(visitor),
            Content::Scalar(scalar) if scalar.is_null() => return visitor.visit_unit(),
            Content::Scalar(scalar) => scalar.plain,
        };
        let text = self.text("text").unwrap_or_default();
        match (&*text, text.parse::<Number>()) {
            _ if !plain => visitor.visit_str(&text),
            ("true" | "True" | "TRUE", _) => visitor.visit_bool(true),
            ("false" | "False" | "FALSE", _) => visitor.visit_bool(false),
            (_, Ok(number)) => number.deserialize_any(visitor).map_err(serde::de::Error::custom),
            _ => visitor.visit_str(&text),
        }
    }

    fn deserialize_bool<V: Visitor<'de>>(mut self, visitor: V) -> Result<V::Value, Error> {
        let parse = |text: &str| match &*text.to_ascii_lowercase() {
            "true" | "yes" | "on" => Ok(true),
            "false" | "no" | "off" => Ok(false),
            _ => Err(format!("{} is not true or false", quoted(text))),
        };
        visitor.visit_bool(self.parsed("true or false", parse).unwrap_or_default())
    }

    fn deserialize_u16<V: Visitor<'de>>(mut self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_u64(self.count(u16::MAX.into()))
    }

    fn deserialize_u32<V: Visitor<'de>>(mut self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_u64(self.count(u32::MAX.into()))
    }

    fn deserialize_u64<V: Visitor<'de>>(mut self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_u64(self.count(u64::MAX))
    }

    fn deserialize_f64<V: Visitor<'de>>(mut self, visitor: V) -> Result<V::Value, Error> {
        let parse = |text: &str| {
            // A comma may be a decimal one.
            let whole = || units::count(text).ok().filter(|_| !text.contains(','));
            units::number(text)
                .or_else(|| whole().map(|count| count as f64))
                .ok_or_else(|| format!("{} is not a number, such as 0.5", quoted(text)))
        };
        visitor.visit_f64(self.parsed("a number", parse).unwrap_or_default())
    }

    fn deserialize_string<V: Visitor<'de>>(mut self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_string(self.text("text").unwrap_or_default().into_owned())
    }

    fn deserialize_option<V: Visitor<'de>>(mut self, visitor: V) -> Result<V::Value, Error> {
        if !self.node.is_null() {
            return visitor.visit_some(self);
        }
        if !variables::declares(self.at) && !matches!(self.at, At::Key(_, "description")) {
            self.blank();
        }
        visitor.visit_none()
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        mut self,
        unit: &'static str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        let verify = self.report.kind.verify;
        let text = self.parsed("a single value", |text| {
            written::verify(unit, text).and(verify(unit, text)).map(|()| text.to_owned())
        });
        visitor.visit_newtype_struct(
            text.as_deref().unwrap_or(written::sample(unit)).into_deserializer(),
        )
    }

    fn deserialize_enum<V: Visitor<'de>>(
        mut self,
        _: &'static str,
        words: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        let fold = |word: &str| word.trim().to_ascii_lowercase().replace('-', "_");
        let word = self.text("one word").and_then(|text| {
            let word = words.iter().find(|word| **word == text || fold(word) == fold(&text));
            if word.is_none() {
                let message = format!("{} cannot be {}", self.at.name(), quoted(&text));
                self.report.error(self.at, message).suggest(&text, words.iter().copied());
                self.report.doubt(self.at);
            }
            word
        });
        visitor.visit_enum(word.or(words.first()).copied().unwrap_or_default().into_deserializer())
    }

    fn deserialize_seq<V: Visitor<'de>>(mut self, visitor: V) -> Result<V::Value, Error> {
        let is_blank = match self.at {
            // It reads as "nothing is allowed", but would be the same as no list at all.
            At::Key(_, "allow" | "domains") => self.node.item(0).is_none(),
            // It reads as the default, but would turn that off.
            At::Key(At::Key(At::Top, "guards"), "personal") => self.node.is_null(),
            _ => false,
        };
        if self.node.list().is_none() && !self.node.is_null() {
            self.mismatch("a list");
        } else if is_blank {
            self.blank();
        }
        visitor.visit_seq(Items { next: 0, list: self })
    }

    fn deserialize_map<V: Visitor<'de>>(mut self, visitor: V) -> Result<V::Value, Error> {
        let entries = self.entries();
        visitor.visit_map(Entries { entries, current: ("", self.node), map: self })
    }

    fn deserialize_struct<V: Visitor<'de>>(
        mut self,
        name: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        let entries = self.entries().filter(|(key, _)| fields.contains(key));
        self.check_keys(name, fields);
        visitor.visit_map(Entries { entries, current: ("", self.node), map: self })
    }

    forward_to_deserialize_any! {
        i8 i16 i32 i64 u8 f32 char str bytes byte_buf unit unit_struct tuple tuple_struct identifier ignored_any
    }
}

struct Items<'a> {
    list: Reader<'a>,
    next: usize,
}

impl<'de> SeqAccess<'de> for Items<'_> {
    type Error = Error;

    fn next_element_seed<T: DeserializeSeed<'de>>(
        &mut self,
        seed: T,
    ) -> Result<Option<T::Value>, Error> {
        let (item, at) = (self.list.node.item(self.next), self.list.at.index(self.next));
        self.next += 1;
        item.map(|item| seed.deserialize(self.list.child(item, &at))).transpose()
    }
}

struct Entries<'a, I> {
    map: Reader<'a>,
    entries: I,
    current: (&'a str, &'a Node),
}

impl<'de, 'a, I: Iterator<Item = (&'a str, &'a Node)>> MapAccess<'de> for Entries<'a, I> {
    type Error = Error;

    fn next_key_seed<K: DeserializeSeed<'de>>(
        &mut self,
        seed: K,
    ) -> Result<Option<K::Value>, Error> {
        let Some(entry) = self.entries.next() else { return Ok(None) };
        self.current = entry;
        seed.deserialize(entry.0.into_deserializer()).map(Some)
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, Error> {
        let (key, value) = self.current;
        let at = self.map.at.key(key);
        seed.deserialize(self.map.child(value, &at))
    }
}
