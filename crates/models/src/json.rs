//! JSON that is written by appending and read by borrowing.

use std::{borrow::Cow, fmt, ops::Range};

use serde::{
    Deserialize, Deserializer,
    de::{MapAccess, Visitor},
};
use serde_json::{Map, Value, value::RawValue};
use smallvec::SmallVec;

/// Appends `text` as the inside of a JSON string, and says where it went.
pub(crate) fn escape(out: &mut String, text: &str) -> Range<usize> {
    let start = out.len();
    // Escaping in place would reserve six times the text in a buffer that lives for a whole task.
    out.push_str(inside(&json_escape_simd::escape(text)).unwrap_or_default());
    start..out.len()
}

/// Appends `before`, `text` as the inside of a JSON string, and `after`.
pub(crate) fn between(out: &mut String, before: &str, text: &str, after: &str) -> Range<usize> {
    out.push_str(before);
    let range = escape(out, text);
    out.push_str(after);
    range
}

/// What stands between the quotes, if `json` is a string.
pub(crate) fn inside(json: &str) -> Option<&str> {
    json.strip_prefix('"')?.strip_suffix('"')
}

/// The inside of `value`, if it is a string that is not empty.
pub(crate) fn filled(value: Option<&RawValue>) -> Option<&str> {
    inside(value?.get()).filter(|text| !text.is_empty())
}

/// The text that the inside of a JSON string stands for. Half a surrogate pair is replaced.
pub(crate) fn unescape(escaped: impl AsRef<str> + Into<String>) -> String {
    struct Lossy;

    impl Visitor<'_> for Lossy {
        type Value = String;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a string")
        }

        fn visit_bytes<E>(self, bytes: &[u8]) -> Result<String, E> {
            Ok(String::from_utf8_lossy(bytes).into_owned())
        }
    }

    if !escaped.as_ref().contains('\\') {
        return escaped.into();
    }
    let quoted = ["\"", escaped.as_ref(), "\""].concat();
    serde_json::Deserializer::from_str(&quoted)
        .deserialize_bytes(Lossy)
        .unwrap_or_else(|_| escaped.into())
}

/// Whether `text` is one whole JSON object.
pub(crate) fn is_object(text: &str) -> bool {
    serde_json::from_str::<Map<String, Value>>(text).is_ok()
}

/// The members of an object that are not null, in order and unparsed.
pub(crate) struct Members<'a>(pub(crate) SmallVec<[(Cow<'a, str>, &'a RawValue); 3]>);

impl<'a> Members<'a> {
    pub(crate) fn get(&self, name: &str) -> Option<&'a RawValue> {
        self.0.iter().find(|(key, _)| key == name).map(|(_, value)| *value)
    }
}

impl<'de> Deserialize<'de> for Members<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

        struct Each;

        impl<'de> Visitor<'de> for Each {
            type Value = SmallVec<[(Cow<'de, str>, &'de RawValue); 3]>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("an object")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
                let mut members = SmallVec::new();
                while let Some((Key(key), value)) = map.next_entry::<_, Option<&RawValue>>()? {
                    if let Some(value) = value {
                        members.push((key, value));
                    }
                }
                Ok(members)
            }
        }

        deserializer.deserialize_map(Each).map(Self)
    }
}
