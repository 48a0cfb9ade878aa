//! `${name}` in values. It is filled in after parsing, so a value can never add structure.

use std::borrow::Cow;

use indexmap::IndexMap;

use super::tree::Node;
use crate::{
    bounds,
    problem::quoted,
    report::{At, Report},
};

pub(super) struct Variables {
    /// `None` for one that has no value, which is reported once and not at every use.
    values: IndexMap<String, Option<String>>,
    /// The bytes that values may still add.
    room: usize,
}

impl Variables {
    /// The declared variables, with the `given` values over their defaults.
    pub(super) fn new(root: &Node, given: &[(String, String)], report: &mut Report) -> Self {
        let section = At::top("variables");
        let declared = root.entry("variables").and_then(|entry| entry.value.map());
        let mut values = IndexMap::new();
        for (name, entry) in declared.into_iter().flatten() {
            let default = entry.value.scalar().filter(|scalar| !scalar.is_null());
            values.insert(name.to_string(), default.map(|scalar| scalar.text.to_string()));
        }
        for (name, value) in given {
            if let Some(slot) = values.get_mut(name) {
                *slot = Some(value.clone());
            } else {
                let message =
                    format!("{} is set, but the team declares no such variable", quoted(name));
                report.error(&section, message).suggest(name, values.keys().map(String::as_str));
            }
        }
        for ((name, value), entry) in
            values.iter().zip(declared.into_iter().flat_map(IndexMap::values))
        {
            let at = section.key(name);
            if name.is_empty() || !name.chars().all(|c| c.is_alphanumeric() || "_-.".contains(c)) {
                let message = "a variable's name may hold only letters, digits, `_`, `-` and `.`";
                report.error(&at, message).placed(entry.place);
            } else if value.is_none() && entry.value.is_null() {
                let added =
                    report.error(&at, format!("the variable {} has no value", quoted(name)));
                added.hint(format!("give it one with `--set {name}=VALUE`, or a default here"));
            }
        }
        Self { values, room: bounds::TEXT_BYTES }
    }

    /// `text` with its variables filled in, or `None` if the report says why that cannot be done.
    pub(super) fn fill<'t>(
        &mut self,
        text: &'t str,
        at: &At<'_>,
        report: &mut Report,
    ) -> Option<Cow<'t, str>> {
        if !text.contains("${") || declares(at) {
            return Some(text.into());
        }
        let (mut filled, mut rest) = (String::new(), text);
        while let Some((before, after)) = rest.split_once("${") {
            let escaped = before.strip_suffix('$');
            filled.push_str(escaped.unwrap_or(before));
            if escaped.is_some() || self.values.is_empty() {
                filled.push_str("${");
                rest = after;
                continue;
            }
            let Some((name, after)) = after.split_once('}') else {
                report
                    .error(at, "`${` is not closed")
                    .hint("write `$${` for the characters themselves");
                return None;
            };
            let Some(value) = self.values.get(name) else {
                let message =
                    format!("unknown variable {} (write `$${{` for a plain `${{`)", quoted(name));
                report.error(at, message).suggest(name, self.values.keys().map(String::as_str));
                return None;
            };
            let value = value.as_deref()?;
            let Some(room) = self.room.checked_sub(value.len()) else {
                report.error(
                    at,
                    format!("variables may add at most {} MiB of text", bounds::TEXT_BYTES >> 20),
                );
                return None;
            };
            self.room = room;
            filled.push_str(value);
            rest = after;
        }
        Some((filled + rest).into())
    }
}

/// Whether this is a variable's default, which is taken as it stands.
pub(super) fn declares(at: &At<'_>) -> bool {
    matches!(at, At::Key(At::Key(At::Top, "variables"), _))
}
