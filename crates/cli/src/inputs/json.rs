//! JSON Lines, and arrays. Values stay raw, so that `1.10` and a long number are kept as typed.

use std::fmt;

use serde::{
    Deserializer as _,
    de::{MapAccess, SeqAccess, Visitor},
};
use serde_json::{Deserializer, value::RawValue};

use super::{ID, Lines, MOST_ROWS, Rows, SHAPE, Source, TASK};
use crate::exit::Invalid;

pub(super) fn read(text: &str, rows: &mut Rows<'_>) -> Result<(), Invalid> {
    let mut lines = Lines::new(text);
    if text.trim_start().starts_with('[') {
        let (mut items, mut parser) = (Vec::new(), Deserializer::from_str(text));
        let parsed = parser.deserialize_seq(Items(&mut items)).and_then(|()| parser.end());
        // With more than that, the list was left unread, and its last item is refused below.
        if items.len() <= MOST_ROWS {
            parsed.map_err(|error| broken(rows, error.line(), &error))?;
        }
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
    rows.admit(line, value.get().len())?;
    let members = Deserializer::from_str(value.get())
        .deserialize_map(Members)
        .map_err(|_| rows.error(line, "each input must be a JSON object").hint(SHAPE))?;
    let places = rows.locate(line, members.iter().map(|(name, _)| name.as_str()))?;
    let text = |(Source { field, column, is_shared, .. }, place): (&Source, Option<usize>)| {
        let raw = place.map_or("null", |place| members[place].1.get());
        match (field.as_str(), raw.chars().next()) {
            (_, Some('n')) => Ok(None),
            (_, Some('"')) => serde_json::from_str(raw).map_err(|_| {
                rows.error(line, format_args!("`{column}` has half of a surrogate pair"))
            }),
            (TASK, _) if !is_shared => Err(rows
                .error(line, format_args!("`{column}` must be a string"))
                .hint("`data` can hold any JSON value")),
            (ID, Some('[' | '{' | 't' | 'f')) => {
                Err(rows.error(line, format_args!("`{column}` must be a string or a number")))
            }
            _ => Ok(Some(raw.to_owned())),
        }
    };
    let values: Result<Vec<_>, _> = rows.sources.iter().zip(places).map(text).collect();
    rows.add(line, &values?)
}

/// The items of a list, up to the first that is past the limit.
struct Items<'i, 'a>(&'i mut Vec<&'a RawValue>);

impl<'a> Visitor<'a> for Items<'_, 'a> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list")
    }

    fn visit_seq<A: SeqAccess<'a>>(self, mut list: A) -> Result<(), A::Error> {
        let mut items = std::iter::from_fn(|| list.next_element().transpose()).take(MOST_ROWS + 1);
        items.try_for_each(|item| item.map(|item| self.0.push(item)))
    }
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
