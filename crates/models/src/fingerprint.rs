//! A hash of what JSON says, made while it is read, so that no tree of it has to be built.

use std::{
    fmt,
    hash::{BuildHasher, Hash},
};

use foldhash::quality::FixedState;
use serde::{
    Deserialize, Deserializer,
    de::{MapAccess, SeqAccess, Visitor},
};

/// The same for any spacing, escaping and order of keys. `None` if `json` is not one whole value.
pub fn fingerprint(json: &str) -> Option<u64> {
    serde_json::from_str(json).ok().map(|Print(print)| print)
}

struct Print(u64);

fn print<E>(kind: char, value: impl Hash) -> Result<Print, E> {
    Ok(Print(FixedState::default().hash_one((kind, value))))
}

impl<'de> Deserialize<'de> for Print {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Printer)
    }
}

struct Printer;

impl<'de> Visitor<'de> for Printer {
    type Value = Print;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
    }

    fn visit_unit<E>(self) -> Result<Print, E> {
        print('n', ())
    }

    fn visit_bool<E>(self, value: bool) -> Result<Print, E> {
        print('b', value)
    }

    fn visit_u64<E>(self, value: u64) -> Result<Print, E> {
        print('+', value)
    }

    fn visit_i64<E>(self, value: i64) -> Result<Print, E> {
        print('-', value)
    }

    fn visit_f64<E>(self, value: f64) -> Result<Print, E> {
        print('.', value.to_bits())
    }

    fn visit_str<E>(self, value: &str) -> Result<Print, E> {
        print('"', value)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Print, A::Error> {
        let mut all = print('[', ())?;
        while let Some(Print(item)) = items.next_element()? {
            all = print(',', (all.0, item))?;
        }
        Ok(all)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Print, A::Error> {
        let mut sum = 0_u64;
        while let Some((Print(key), Print(value))) = members.next_entry()? {
            sum = sum.wrapping_add(print(':', (key, value))?.0);
        }
        print('{', sum)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::fingerprint;

    #[test]
    fn only_what_json_says_counts() {
        let print = fingerprint(r#"{"a":[1,null],"b":{"c":"é","d":-1.5}}"#).unwrap();
        assert_eq!(
            fingerprint(r#" {"b": {"d":-15e-1, "c":"\u00e9"}, "a":[1, null]}"#),
            Some(print)
        );
        let apart = r#"null 0 1 -1 1.5 true false "" "1" [] {} [[]] [1,2] [2,1] [[1],2] [1,[2]]
            {"a":1,"b":2} {"a":2,"b":1} {"a":"b"} {"b":"a"} ["a","b"] {"a":{"b":2}}"#;
        let prints: HashSet<_> = apart.split_whitespace().flat_map(fingerprint).collect();
        assert_eq!(prints.len(), apart.split_whitespace().count());
        for broken in ["", "{", "{} {}", r#"{"a":"\ud800"}"#, "1e999", &"[".repeat(100_000)] {
            assert_eq!(fingerprint(broken), None);
        }
    }
}
