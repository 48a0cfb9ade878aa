//! JSON Lines, and arrays. Values stay raw, so that `1.10` and a long number are kept as typed.

use std::fmt;

use serde::{
    Deserializer as _,
    de::{MapAccess, Visitor},
};
use serde_json::{Deserializer, value::RawValue};

use super::{FIELDS, Lines, Rows, SHAPE};
use crate::exit::Invalid;

pub(super) fn read(text: &str, rows: &mut Rows<'_>) -> Result<(), Invalid> {
    let mut lines = Lines::new(text);
    if text.trim_start().starts_with('[') {
        let items: Vec<&RawValue> =
            serde_json::from_str(text).map_err(|error| broken(rows, error.line(), &error))?;
        let offset = |item: &RawValue| item.get().as_ptr().addr() - text.as_ptr().addr();
        return items.into_iter().try_for_each(|item| row(item, lines.at(offset(item)), rows));
    }
    let mut values = Deserializer::from_str(text).into_iter::<&RawValue>();
    loop {
        // A line that breaks off is noticed on the next, so name the one where its value starts.
        let rest = text.get(values.byte_offset()..).unwrap_or_default();
        let line = lines.at(text.len() - rest.trim_start().len());
        let Some(value) = values.next() else { return Ok(()) };
        row(value.map_err(|error| broken(rows, line, &error))?, line, rows)?;
    }
}

fn broken(rows: &Rows<'_>, line: usize, error: &serde_json::Error) -> Invalid {
    rows.error(line, format_args!("this is not valid JSON: {error}"))
}

fn row(value: &RawValue, line: usize, rows: &mut Rows<'_>) -> Result<(), Invalid> {
    let members = Deserializer::from_str(value.get())
        .deserialize_map(Members)
        .map_err(|_| rows.error(line, "each input must be a JSON object").hint(SHAPE))?;
    let (places, kept) = rows.locate(line, members.iter().map(|(name, _)| name.as_str()))?;
    let mut fields = [None, None, None];
    for ((field, name), place) in fields.iter_mut().zip(FIELDS).zip(places) {
        let raw = place.map_or("null", |place| members[place].1.get());
        *field = match (name, raw.chars().next()) {
            (_, Some('n')) => None,
            (_, Some('"')) => Some(serde_json::from_str::<String>(raw).map_err(|_| {
                rows.error(line, format_args!("`{name}` has half of a surrogate pair"))
            })?),
            ("data", _) | ("id", Some('-' | '0'..='9')) => Some(raw.to_owned()),
            ("id", _) => return Err(rows.error(line, "`id` must be a string or a number")),
            _ => {
                return Err(rows
                    .error(line, "`task` must be a string")
                    .hint("`data` can hold any JSON value"));
            }
        };
    }
    let text = |raw: &str| serde_json::from_str(raw).unwrap_or_else(|_| Some(raw.to_owned()));
    let kept = kept.iter().filter_map(|(name, place)| Some((name, text(members[*place].1.get())?)));
    let kept: Vec<_> = kept.collect();
    let kept = kept.iter().map(|(name, value)| (name.as_str(), value.as_str()));
    rows.add(line, fields.each_ref().map(Option::as_deref), kept)
}

/// Every member of an object. A map would silently keep only one of two that share a name.
struct Members;

impl<'a> Visitor<'a> for Members {
    type Value = Vec<(String, &'a RawValue)>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        std::iter::from_fn(|| map.next_entry().transpose()).collect()
    }
}
