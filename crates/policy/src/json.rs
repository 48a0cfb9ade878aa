//! JSON as it was written. A parsed value has lost its repeated keys, and the digits of its long numbers.

use std::{collections::BTreeMap, ops::Range};

use serde_json::{Value, value::RawValue};

/// No more of a name is needed to tell what its value is.
const LONGEST_NAME: usize = 256;
/// A float keeps so many digits.
const EXACT_DIGITS: usize = 15;

/// A string, with its quotes, or a number.
pub(crate) struct Scalar {
    pub(crate) at: Range<usize>,
    /// The key that it stands under, which a key itself has not.
    pub(crate) name: Option<Range<usize>>,
}

/// Each one in a valid `json`, in order.
pub(crate) fn scalars(json: &str) -> impl Iterator<Item = Scalar> {
    let (bytes, mut at) = (json.as_bytes(), 0);
    let (mut name, mut outer) = (None, Vec::new());
    std::iter::from_fn(move || {
        loop {
            let start = at;
            at += 1;
            match bytes.get(start)? {
                b'{' => outer.push(name.take()),
                b'}' => name = outer.pop().flatten(),
                b'"' => {
                    while *bytes.get(at)? != b'"' {
                        at += 1 + usize::from(bytes[at] == b'\\');
                    }
                    at += 1;
                    if !json[at..].trim_start().starts_with(':') {
                        return Some(Scalar { at: start..at, name: name.clone() });
                    }
                    name = (at - start <= LONGEST_NAME).then_some(start..at);
                    return Some(Scalar { at: start..at, name: None });
                }
                b'-' | b'0'..=b'9' => {
                    let in_number = |byte: &&u8| byte.is_ascii_digit() || b".eE+-".contains(byte);
                    at += bytes[at..].iter().take_while(in_number).count();
                    return Some(Scalar { at: start..at, name: name.clone() });
                }
                _ => {}
            }
        }
    })
}

/// What a string of JSON says. One with half of a surrogate pair is read as it stands.
pub(crate) fn unquoted(string: &str) -> String {
    serde_json::from_str(string).unwrap_or_else(|_| string.trim_matches('"').into())
}

/// A text as it stands between the quotes of a string.
pub(crate) fn escaped(text: &str) -> String {
    let quoted = Value::from(text).to_string();
    quoted[1..quoted.len() - 1].into()
}

/// A text as it is, and within JSON as most libraries, Python, PHP and Go escape it.
pub(crate) fn spellings(text: &str) -> [String; 6] {
    let inner = escaped(text);
    let coded = |is_coded: fn(char) -> bool| -> String {
        let units = |c: char| -> String {
            c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect()
        };
        inner.chars().map(|c| if is_coded(c) { units(c) } else { c.into() }).collect()
    };
    let (ascii, html) = (coded(|c| !c.is_ascii()), coded(|c| "&<>".contains(c)));
    [text.into(), inner.replace('/', "\\/"), ascii.replace('/', "\\/"), ascii, html, inner]
}

/// The `value` of `json` in its one spelling, in which a long number has all of its digits.
pub(crate) fn tidy(value: &Value, json: &str) -> String {
    match value {
        Value::Number(number) if number.is_f64() && json.trim().len() > EXACT_DIGITS => {
            json.trim().into()
        }
        Value::Array(items) if has_float(value) => {
            let written: Vec<&RawValue> = serde_json::from_str(json).unwrap_or_default();
            let items = items.iter().zip(written).map(|(item, json)| tidy(item, json.get()));
            format!("[{}]", items.collect::<Vec<_>>().join(","))
        }
        Value::Object(members) if has_float(value) => {
            let written: BTreeMap<String, &RawValue> =
                serde_json::from_str(json).unwrap_or_default();
            let members = members.iter().map(|(name, member)| {
                let json = written.get(name).map_or("", |json| json.get());
                format!("{}:{}", Value::from(&**name), tidy(member, json))
            });
            format!("{{{}}}", members.collect::<Vec<_>>().join(","))
        }
        _ => value.to_string(),
    }
}

fn has_float(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(has_float),
        Value::Object(members) => members.values().any(has_float),
        _ => value.is_f64(),
    }
}
