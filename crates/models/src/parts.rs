//! A reply as a list of parts, for the formats that want reasoning back exactly where it stood.
//!
//! The reply's opaque fields hold the provider's own parts as they came, and only the places of its
//! text and calls.

use std::collections::BTreeMap;

use remuda_types::{Finish, Opaque, Reply, Text, ToolCall};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

/// The one opaque field of a reply of Anthropic's, and of one of Responses.
pub(crate) const BLOCKS: &str = "anthropic_content";
pub(crate) const ITEMS: &str = "responses_output";

/// `members` are what the provider wants back in the same object, each after a comma.
pub(crate) enum Part<'a> {
    Own(&'a str),
    Text { text: &'a str, members: String },
    Call { call: &'a ToolCall, members: String },
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
enum Place<Json> {
    Own(Json),
    Said { bytes: usize, members: String },
    Called { members: String },
}

/// The parts of `reply`, in order. Those under `field` are among them only if `model` wrote them.
pub(crate) fn parts<'a>(reply: &'a Reply, model: &str, field: &str) -> Vec<Part<'a>> {
    let stored = |opaque: &'a Opaque| {
        serde_json::from_str::<BTreeMap<&str, Vec<Place<&RawValue>>>>(&opaque.fields)
            .ok()?
            .remove(field)
    };
    let places = reply.opaque.as_ref().filter(|opaque| &*opaque.model == model).and_then(stored);
    let (mut rest, mut calls) = (reply.text.as_str(), reply.calls.iter());
    let place = |place: Place<&'a RawValue>| match place {
        Place::Own(json) => Some(Part::Own(json.get())),
        Place::Said { bytes, members } => {
            let text;
            (text, rest) = rest.split_at_checked(bytes)?;
            Some(Part::Text { text, members })
        }
        Place::Called { members } => Some(Part::Call { call: calls.next()?, members }),
    };
    let mut parts: Vec<_> = places.into_iter().flatten().filter_map(place).collect();
    parts.extend((!rest.is_empty()).then(|| Part::Text { text: rest, members: String::new() }));
    parts.extend(calls.map(|call| Part::Call { call, members: String::new() }));
    parts
}

/// A reply that is being put together from its parts.
#[derive(Default)]
pub(crate) struct Assembly {
    text: String,
    calls: Vec<ToolCall>,
    places: Vec<Place<Box<RawValue>>>,
    /// Whether the provider needs more back than the text and the calls.
    pub(crate) is_particular: bool,
    /// How many places there are up to the last that is of a tool which the provider runs.
    hosted: usize,
}

impl Assembly {
    pub(crate) fn own(&mut self, json: String) {
        self.places.extend(RawValue::from_string(json).map(Place::Own));
        self.is_particular = true;
    }

    pub(crate) fn hosted(&mut self, json: String) {
        self.own(json);
        self.hosted = self.places.len();
    }

    pub(crate) fn text(&mut self, text: &str, members: String) {
        self.text.push_str(text);
        self.places.push(Place::Said { bytes: text.len(), members });
    }

    pub(crate) fn call(&mut self, call: ToolCall, members: String) {
        self.calls.push(call);
        self.places.push(Place::Called { members });
    }

    pub(crate) fn finish(mut self, finish: Finish, model: &Text, field: &str) -> Reply {
        // Providers refuse reasoning that led to nothing.
        let is_idle =
            |place: &mut Place<_>| matches!(place, Place::Own(_) | Place::Said { bytes: 0, .. });
        while self.places.len() > self.hosted && self.places.pop_if(is_idle).is_some() {}
        let kept = (self.is_particular && !self.places.is_empty()).then_some(self.places);
        let fields =
            kept.and_then(|places| serde_json::to_string(&BTreeMap::from([(field, places)])).ok());
        let opaque = fields.map(|fields| Opaque { model: model.clone(), fields });
        Reply { text: self.text, calls: self.calls, finish, opaque }
    }
}
