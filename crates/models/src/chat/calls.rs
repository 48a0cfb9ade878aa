//! Tool calls, put together from fragments whose every field some server bends.

use std::collections::BTreeMap;

use remuda_types::{Text, ToolCall};
use serde::Deserialize;
use serde_json::value::RawValue;
use smallvec::SmallVec;

use super::fields::Fields;
use crate::json::{self, Around, Member};

#[derive(Default)]
pub(super) struct Calls {
    slots: SmallVec<[Slot; 1]>,
    by_index: BTreeMap<u64, usize>,
    by_id: BTreeMap<String, usize>,
    latest: Option<usize>,
}

/// A call so far. Its text stays escaped, because a fragment can end within a surrogate pair.
#[derive(Default)]
struct Slot {
    id: String,
    name: String,
    arguments: String,
    fields: Fields,
}

#[derive(Clone, Copy, Deserialize)]
pub(super) struct Function<'a> {
    #[serde(borrow)]
    name: Option<&'a RawValue>,
    #[serde(borrow)]
    arguments: Option<&'a RawValue>,
}

impl Member for Function<'_> {
    const NAME: Option<&'static str> = Some("function");
}

/// One of `tool_calls`.
pub(super) type Entry<'a> = Around<'a, Function<'a>>;

impl Member for Vec<Entry<'_>> {
    const NAME: Option<&'static str> = Some("tool_calls");
}

/// What one entry of `tool_calls` says. Whatever it leaves out is empty.
struct Fragment<'a> {
    index: Option<u64>,
    id: &'a str,
    name: &'a str,
    arguments: &'a str,
}

impl Calls {
    /// Adds an entry of `tool_calls`, which is a call of its own unless it was `streamed`, and says
    /// how many more bytes are held.
    pub(super) fn add(
        &mut self,
        Around { inner, others: entry }: &Entry<'_>,
        streamed: bool,
    ) -> usize {
        let flat = || Function { name: entry.get("name"), arguments: entry.get("arguments") };
        let function = inner.unwrap_or_else(flat);
        let given = function.arguments.map_or("", RawValue::get);
        let mut escaped = String::new();
        let fragment = Fragment {
            index: entry.get("index").and_then(|index| index.get().trim_matches('"').parse().ok()),
            id: json::filled(entry.get("id")).unwrap_or_default(),
            name: json::filled(function.name).unwrap_or_default(),
            arguments: json::inside(given).unwrap_or_else(|| {
                json::escape(&mut escaped, given);
                &escaped
            }),
        };
        let known = if streamed { self.find(&fragment) } else { None };
        let place = known.unwrap_or(self.slots.len());
        let mut grown = 0;
        if known.is_none() {
            self.slots.push(Slot::default());
            grown += size_of::<Slot>();
        }
        let slot = &mut self.slots[place];
        if streamed {
            self.latest = Some(place);
            self.by_index.extend(fragment.index.map(|index| (index, place)));
            if slot.id.is_empty() && !fragment.id.is_empty() {
                self.by_id.insert(fragment.id.into(), place);
            }
        }
        grown += slot.add(&fragment);
        for (name, value) in &entry.0 {
            if !matches!(&**name, "index" | "id" | "type" | "name" | "arguments") {
                grown += slot.fields.add(name, value);
            }
        }
        grown
    }

    /// The call that `fragment` goes on with, or `None` if it starts one.
    fn find(&self, fragment: &Fragment<'_>) -> Option<usize> {
        let by_id = || self.by_id.get(fragment.id).copied();
        let mut place = match fragment.index {
            Some(index) => *self.by_index.get(&index)?,
            None => self.latest?,
        };
        let slot = &self.slots[place];
        if !fragment.id.is_empty() && !slot.id.is_empty() && slot.id != fragment.id {
            match by_id() {
                Some(other) => place = other,
                // Some servers make up a new id for every fragment.
                None if fragment.name.is_empty() && !slot.is_whole() => {}
                None => return None,
            }
        }
        (!self.slots[place].is_followed_by(fragment)).then_some(place)
    }

    /// The calls. In a reply that was `cut` short, only closed arguments show a call to be whole.
    pub(super) fn finish(mut self, cut: bool, model: &Text) -> Vec<ToolCall> {
        self.slots.retain(|slot| !(slot.name.is_empty() && slot.arguments.is_empty()));
        let count = self.slots.len();
        let call = |(place, slot): (usize, Slot)| {
            let arguments = json::unescape(slot.arguments);
            // Some servers put `{}` in place of arguments that they never saw the end of.
            let stand_in = place + 1 == count && arguments.trim() == "{}";
            ToolCall {
                id: json::unescape(slot.id),
                name: json::unescape(slot.name),
                truncated: cut && (stand_in || !json::is_object(&arguments)),
                arguments,
                opaque: slot.fields.into_opaque(model),
            }
        };
        // Collecting would use the slots' far larger buffer again, for as long as the task lasts.
        let mut calls = Vec::with_capacity(count);
        calls.extend(self.slots.into_iter().enumerate().map(call));
        calls
    }
}

impl Slot {
    fn add(&mut self, fragment: &Fragment<'_>) -> usize {
        let size = |slot: &Self| slot.id.len() + slot.name.len() + slot.arguments.len();
        let before = size(self);
        if self.id.is_empty() {
            self.id.push_str(fragment.id);
        }
        if self.name != fragment.name {
            self.name.push_str(fragment.name);
        }
        if !self.is_repeated_by(fragment) {
            self.arguments.push_str(fragment.arguments);
        }
        size(self) - before
    }

    fn is_whole(&self) -> bool {
        // Parsing at every fragment would take quadratic time. The letters are escaped line ends.
        let closed = self.arguments.trim_end_matches([' ', '\\', 'n', 'r']).ends_with('}');
        closed && json::is_object(&json::unescape(&*self.arguments))
    }

    /// Whether `fragment` is this whole call over again, as some servers end a call.
    fn is_repeated_by(&self, fragment: &Fragment<'_>) -> bool {
        let addressed = fragment.index.is_some() || !fragment.id.is_empty();
        addressed && self.arguments == fragment.arguments && self.is_whole()
    }

    /// Whether `fragment` starts another call, although no index or id tells the two apart.
    fn is_followed_by(&self, fragment: &Fragment<'_>) -> bool {
        if fragment.name.is_empty() || self.name.is_empty() {
            false
        } else if fragment.name == self.name {
            fragment.arguments.trim_start().starts_with('{')
                && !self.is_repeated_by(fragment)
                && self.is_whole()
        } else {
            // A name may itself come in pieces, before any arguments.
            !(self.arguments.is_empty() && fragment.index.is_some() && fragment.id.is_empty())
        }
    }
}
