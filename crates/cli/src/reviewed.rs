//! `--from`: a list of held calls that a person has reviewed.

use std::path::Path;

use remuda::ApprovalRequest;
use serde_json::{Deserializer, Map, Value, json};

use crate::{exit::Invalid, out, source, text};

const SHAPE: &str = "list one id on each line, or keep entries of `remuda approvals --json`";
/// A word with so many hexadecimal digits is meant as an id, even if it is mistyped.
const ID_DIGITS: usize = 10;

pub(crate) struct Entry {
    pub(crate) id: String,
    /// What else the list says about the call.
    claims: Map<String, Value>,
}

impl Entry {
    pub(crate) fn new(id: &str) -> Self {
        Self { id: id.trim().to_lowercase(), claims: Map::new() }
    }

    /// Refuses an entry that says anything which the stored call does not, since that is what runs.
    pub(crate) fn agrees_with(&self, request: &ApprovalRequest) -> Result<(), Invalid> {
        let stored = json!(request);
        match self.claims.iter().find(|(name, value)| stored.get(name) != Some(value)) {
            Some((name, _)) => Err(Invalid::new(format_args!(
                "the list's `{}` for {} is not that of the held call",
                text::brief(name, 40),
                self.id
            ))
            .hint("a call cannot be edited: remove its entry, and deny it with a reason")),
            None => Ok(()),
        }
    }
}

pub(crate) fn read(path: &Path) -> Result<Vec<Entry>, Invalid> {
    let content = source::read_lines(path)?;
    let entries = if content.trim_start().starts_with(['[', '{']) {
        from_json(&content).map_err(|why| Invalid::in_file(path, None, why))
    } else {
        from_lines(path, &content)
    };
    match entries {
        Ok(entries) if entries.is_empty() => Err(Invalid::in_file(path, None, "lists no call")),
        other => other,
    }
    .map_err(|invalid| invalid.hint(SHAPE))
}

/// Lists, JSON Lines, or the report of a run.
fn from_json(content: &str) -> Result<Vec<Entry>, String> {
    let mut entries = Vec::new();
    for value in Deserializer::from_str(content).into_iter::<Value>() {
        let mut value = value.map_err(|error| format!("this is not valid JSON: {error}"))?;
        let items = match value.get_mut("approvals").map(Value::take).unwrap_or(value) {
            Value::Array(items) => items,
            item => vec![item],
        };
        for item in items {
            let position = entries.len() + 1;
            entries.push(entry(item).ok_or_else(|| format!("entry {position} has no `id`"))?);
        }
    }
    Ok(entries)
}

fn entry(item: Value) -> Option<Entry> {
    let Value::Object(members) = item else { return item.as_str().map(Entry::new) };
    let members = members.into_iter().map(|(name, value)| (name.trim().to_lowercase(), value));
    let mut claims: Map<_, _> = members.collect();
    let named = Entry::new(claims.remove("id")?.as_str()?);
    Some(Entry { claims, ..named })
}

/// Ids, under any titles. A remark beside an id may say "no", so it is never passed over.
fn from_lines(path: &Path, content: &str) -> Result<Vec<Entry>, Invalid> {
    let is_id = |word: &&str| word.chars().filter(char::is_ascii_hexdigit).count() >= ID_DIGITS;
    let (mut entries, mut headed) = (Vec::new(), false);
    for (line, number) in content.lines().zip(1..) {
        let words = line.split(|c: char| c.is_whitespace() || ",;|\"'".contains(c));
        let words: Vec<_> = words.filter(|word| !word.is_empty()).collect();
        let shown = || text::brief(line, 60);
        match words[..] {
            [first, ..] if first.starts_with('#') => {}
            [only] if only.eq_ignore_ascii_case("id") => headed = true,
            _ if words.iter().all(is_id) => entries.extend(words.into_iter().map(Entry::new)),
            _ if !headed && entries.is_empty() && !words.iter().any(is_id) => {
                out::note(format_args!("note: line {number} is taken as a title: {}", shown()));
            }
            _ => {
                let message =
                    format!("`{}` is not an id alone, and other words might say \"no\"", shown());
                return Err(Invalid::in_file(path, Some(number), message));
            }
        }
    }
    Ok(entries)
}
