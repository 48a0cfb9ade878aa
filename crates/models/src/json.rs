//! JSON that is written by appending and read by borrowing.

use std::{borrow::Cow, fmt, marker::PhantomData, ops::Range};

use serde::{
    Deserialize, Deserializer,
    de::{IgnoredAny, MapAccess, SeqAccess, Visitor},
};
use serde_json::value::RawValue;
use smallvec::SmallVec;

/// Ids and names are no longer than this, and seldom have anything to escape.
const SHORT: usize = 64;

/// Appends `text` as the inside of a JSON string, and says where it went.
pub(crate) fn escape(out: &mut String, text: &str) -> Range<usize> {
    let start = out.len();
    if text.len() <= SHORT && text.bytes().all(|byte| !matches!(byte, ..b' ' | b'"' | b'\\')) {
        out.push_str(text);
    } else {
        // Escaping in place would reserve six times the text in a buffer that lives for a whole task.
        let escaped = json_escape_simd::escape(text);
        // With room for what closes a message, so that a long text is not moved again for that.
        out.reserve(escaped.len() + SHORT);
        out.push_str(inside(&escaped).unwrap_or_default());
    }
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
            Ok(lossy(bytes).into_owned())
        }
    }

    if !escaped.as_ref().contains('\\') {
        return escaped.into();
    }
    if let Some(text) = unescape_usual(escaped.as_ref()) {
        return text;
    }
    let quoted = ["\"", escaped.as_ref(), "\""].concat();
    serde_json::Deserializer::from_str(&quoted)
        .deserialize_bytes(Lossy)
        .unwrap_or_else(|_| escaped.into())
}

/// The same, unless it has a rare escape. Every call's arguments come this way, and the parser would
/// copy them three times.
fn unescape_usual(escaped: &str) -> Option<String> {
    let (mut text, mut rest) = (String::with_capacity(escaped.len()), escaped);
    while let Some(at) = rest.bytes().position(|byte| byte == b'\\') {
        text.push_str(&rest[..at]);
        text.push(match rest.as_bytes().get(at + 1)? {
            b'n' => '\n',
            same @ (b'"' | b'\\') => char::from(*same),
            _ => return None,
        });
        rest = &rest[at + 2..];
    }
    Some(text + rest)
}

/// [`String::from_utf8_lossy`], which by itself is slow to find that nothing is wrong.
pub(crate) fn lossy(bytes: &[u8]) -> Cow<'_, str> {
    str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::from)
}

/// Whether `text` is one whole JSON object.
pub(crate) fn is_object(text: &str) -> bool {
    text.trim_start().starts_with('{') && crate::fingerprint(text).is_some()
}

/// The first item of a list, if it has any.
pub(crate) struct First<T>(pub(crate) Option<T>);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for First<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(Self(None))
    }
}

impl<'de, T: Deserialize<'de>> Visitor<'de> for First<T> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self, A::Error> {
        let first = items.next_element()?;
        while items.next_element::<IgnoredAny>()?.is_some() {}
        Ok(Self(first))
    }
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
        Around::<()>::deserialize(deserializer).map(|around| around.others)
    }
}

/// A member that is parsed where it stands. Text that is left unparsed is read twice, and once more
/// when it is parsed, so that would take nine passes over a call's arguments.
pub(crate) trait Member {
    const NAME: Option<&str>;
}

impl Member for () {
    const NAME: Option<&str> = None;
}

/// An object's one parsed member, and its others.
pub(crate) struct Around<'a, T> {
    pub(crate) inner: Option<T>,
    pub(crate) others: Members<'a>,
}

impl<'de, T: Member + Deserialize<'de>> Deserialize<'de> for Around<'de, T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

        struct Each<T>(PhantomData<T>);

        impl<'de, T: Member + Deserialize<'de>> Visitor<'de> for Each<T> {
            type Value = Around<'de, T>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("an object")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
                let (mut inner, mut others) = (None, SmallVec::new());
                while let Some(Key(key)) = map.next_key()? {
                    if T::NAME == Some(&key) {
                        inner = map.next_value::<Option<T>>()?.or(inner);
                    } else if let Some(value) = map.next_value()? {
                        others.push((key, value));
                    }
                }
                Ok(Around { inner, others: Members(others) })
            }
        }

        deserializer.deserialize_map(Each(PhantomData))
    }
}
