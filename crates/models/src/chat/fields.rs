//! Fields that a provider adds and wants back, put together from the chunks of a stream.

use indexmap::IndexMap;
use remuda_types::{Opaque, Text};
use serde_json::value::RawValue;

use crate::json::{self, Members};

/// Names and their JSON. No value is parsed and written again, so none can change.
#[derive(Default)]
pub(super) struct Fields(IndexMap<String, String>);

/// Whether a field of this name carries the model's thinking.
pub(super) fn is_reasoning(name: &str) -> bool {
    ["reasoning", "think", "thought"].iter().any(|word| name.contains(word))
}

impl Fields {
    /// Adds a field or its next piece, and says how many more bytes are held. Text and lists grow,
    /// objects gain members, and anything else is replaced.
    pub(super) fn add(&mut self, name: &str, value: &RawValue) -> usize {
        let piece = value.get();
        let Some(held) = self.0.get_mut(name) else {
            self.0.insert(name.into(), piece.into());
            return name.len() + piece.len();
        };
        let before = held.len();
        let inner = piece.get(1..piece.len().saturating_sub(1)).unwrap_or_default();
        // A tag may be repeated on every chunk, but a repeat in prose is more prose.
        let prose = is_reasoning(name) || matches!(name, "text" | "summary");
        match (held.as_bytes().first(), piece.as_bytes().first()) {
            _ if !prose && held == piece => {}
            (Some(b'"'), Some(b'"')) => held.insert_str(before - 1, inner),
            (Some(b'['), Some(b'[')) if inner.trim().is_empty() => {}
            (Some(b'['), Some(b'[')) if !held[1..].trim_start().starts_with(']') => {
                held.pop();
                held.extend([",", inner, "]"]);
            }
            (Some(b'{'), Some(b'{')) => *held = overlay(held, piece),
            _ => *held = piece.into(),
        }
        held.len().saturating_sub(before)
    }

    /// Joins each run of `reasoning_details` that is one block of text in pieces, since its
    /// signature holds only for the whole.
    pub(super) fn join_details(&mut self) {
        let Some(held) = self.0.get_mut("reasoning_details") else { return };
        let Ok(items) = serde_json::from_str::<Vec<&RawValue>>(held) else { return };
        let blocks = items.chunk_by(|a, b| continues(a, b)).map(|pieces| match pieces {
            [only] => only.get().to_owned(),
            _ => {
                let mut block = Self::default();
                for (name, value) in
                    pieces.iter().filter_map(|p| members(p.get())).flat_map(|m| m.0)
                {
                    block.add(&name, value);
                }
                block.to_json()
            }
        });
        *held = format!("[{}]", blocks.collect::<Vec<_>>().join(","));
    }

    pub(super) fn into_opaque(self, model: &Text) -> Option<Opaque> {
        (!self.0.is_empty()).then(|| Opaque { model: model.clone(), fields: self.to_json() })
    }

    fn to_json(&self) -> String {
        let mut object = String::from("{");
        for (index, (name, value)) in self.0.iter().enumerate() {
            json::between(&mut object, if index == 0 { "\"" } else { ",\"" }, name, "\":");
            object.push_str(value);
        }
        object + "}"
    }
}

fn members(json: &str) -> Option<Members<'_>> {
    serde_json::from_str(json).ok()
}

fn overlay(under: &str, over: &str) -> String {
    let both = [under, over].into_iter().filter_map(members).flat_map(|members| members.0);
    Fields(both.map(|(name, value)| (name.into(), value.get().into())).collect()).to_json()
}

fn continues(first: &RawValue, second: &RawValue) -> bool {
    let (Some(first), Some(second)) = (members(first.get()), members(second.get())) else {
        return false;
    };
    let same = |name| first.get(name).map(RawValue::get) == second.get(name).map(RawValue::get);
    matches!(json::filled(first.get("type")), Some("reasoning.text" | "reasoning.summary"))
        && json::filled(first.get("signature")).is_none()
        && same("type")
        && same("index")
}
