//! What a traced request sends along, and notes of its answer.

use std::{fmt, sync::OnceLock};

use remuda_types::{Receipt, Text, TraceContext};
use serde::{
    Deserialize, Deserializer,
    de::{DeserializeSeed, IgnoredAny, MapAccess, Visitor},
};
use tokio::time::Instant;

/// No provider's id or model name is longer.
const LONGEST_NAME: usize = 256;

/// The span of one attempt.
#[derive(Debug)]
pub struct Trace {
    pub(super) context: TraceContext,
    sent: Instant,
    receipt: OnceLock<Receipt>,
}

impl Trace {
    /// An attempt that begins now, and that the provider is told is this span.
    pub fn new(context: TraceContext) -> Self {
        Self { context, sent: Instant::now(), receipt: OnceLock::new() }
    }

    /// What the provider said of its reply.
    pub fn receipt(self) -> Option<Receipt> {
        self.receipt.into_inner()
    }

    /// Takes the receipt from the first object of an answer.
    pub(super) fn note(&self, json: &str, streamed: bool) {
        if self.receipt.get().is_none() && json.trim_start().starts_with('{') {
            let mut names = Names::default();
            // What it leaves unread counts as an error.
            _ = (&mut names).deserialize(&mut serde_json::Deserializer::from_str(json));
            let Names { id, model } = names;
            let fit = |name: Option<Text>| name.filter(|n| (1..=LONGEST_NAME).contains(&n.len()));
            let first_chunk = streamed.then(|| self.sent.elapsed());
            let _ = self.receipt.set(Receipt { id: fit(id), model: fit(model), first_chunk });
        }
    }
}

/// Every format names its reply in the first object that it sends: there, or one level down.
#[derive(Default)]
struct Names {
    id: Option<Text>,
    model: Option<Text>,
}

#[derive(Deserialize)]
#[serde(field_identifier, rename_all = "lowercase")]
enum Key {
    Id,
    Model,
    #[serde(alias = "message")]
    Response,
    #[serde(other)]
    Other,
}

impl<'de> DeserializeSeed<'de> for &mut Names {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_map(self)
    }
}

impl<'de> Visitor<'de> for &mut Names {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    /// Stops once it has both, which is mostly long before the end.
    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        while self.id.is_none() || self.model.is_none() {
            match map.next_key()? {
                Some(Key::Id) => self.id = map.next_value()?,
                Some(Key::Model) => self.model = map.next_value()?,
                Some(Key::Response) => map.next_value_seed(&mut *self)?,
                Some(Key::Other) => _ = map.next_value::<IgnoredAny>()?,
                None => break,
            }
        }
        Ok(())
    }
}
