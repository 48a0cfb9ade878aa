//! Values that are written with a unit, as serde and the schema see them.

use std::{borrow::Cow, fmt, time::Duration};

use remuda_types::{Rate, Share, Usd};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{
    Deserialize, Deserializer,
    de::{Error, Visitor},
};

use crate::{Each, units};

/// Declares each unit: its value, its parser, a text that parses, and its schema.
macro_rules! units {
    ($($name:ident: $value:ty = $parse:path, $sample:literal, $schema:tt;)*) => {
        $(
            pub(crate) struct $name;

            impl $name {
                pub(crate) fn read<'de, D: Deserializer<'de>, T: From<$value>>(from: D) -> Result<T, D::Error> {
                    let text = from.deserialize_newtype_struct(stringify!($name), AsText)?;
                    $parse(&text).map(T::from).map_err(D::Error::custom)
                }
            }

            impl JsonSchema for $name {
                fn inline_schema() -> bool {
                    true
                }

                fn schema_name() -> Cow<'static, str> {
                    stringify!($name).into()
                }

                fn json_schema(_: &mut SchemaGenerator) -> Schema {
                    json_schema!($schema)
                }
            }
        )*

        /// Why `text` is not of the named unit. An error from `read` would end the reading, so the
        /// reader asks here first.
        pub(super) fn verify(unit: &str, text: &str) -> Result<(), String> {
            match unit {
                $(stringify!($name) => $parse(text).map(drop),)*
                _ => Ok(()),
            }
        }

        /// What stands in for a wrong value of the named unit.
        pub(super) fn sample(unit: &str) -> &'static str {
            match unit {
                $(stringify!($name) => $sample,)*
                _ => "",
            }
        }
    };
}

units! {
    Time: Duration = units::duration, "1s", {
        "title": "time", "type": ["string", "integer"], "pattern": r"^\s*[0-9.]|\$\{", "minimum": 0, "maximum": 0
    };
    Money: Usd = units::usd, "1", {
        "title": "dollars", "type": ["number", "string"], "pattern": r"^\s*[$+0-9.]|\$\{", "minimum": 0
    };
    Size: u64 = units::size, "1KiB", {
        "title": "size", "type": ["number", "string"], "pattern": r"^\s*[+0-9.]|\$\{", "minimum": 1
    };
    Pace: Rate = units::rate, "1/s", {
        "title": "rate", "type": ["string"], "pattern": r"/| per |\$\{"
    };
    Part: Share = units::share, "50%", {
        "title": "share", "type": ["number", "string"], "pattern": r"^\s*[+0-9.]|\$\{", "minimum": 0, "maximum": 1
    };
    Items: Each = each, "1", {
        "title": "count or text", "type": ["integer", "string"], "minimum": 0
    };
}

fn each(text: &str) -> Result<Each, String> {
    match units::count(text) {
        Ok(count) => Ok(Each::Count(count.try_into().unwrap_or(u32::MAX))),
        Err(error) if units::number(text).is_some() => Err(error),
        Err(_) => Ok(Each::Lines(text.into())),
    }
}

pub(crate) struct AsText;

impl<'de> Visitor<'de> for AsText {
    type Value = String;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("text")
    }

    fn visit_newtype_struct<D: Deserializer<'de>>(self, from: D) -> Result<String, D::Error> {
        String::deserialize(from)
    }
}
