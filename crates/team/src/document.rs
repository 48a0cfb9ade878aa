//! Other kinds of YAML file, read as a team file is and with errors as good.

use std::path::Path;

use serde::{Deserializer, de::DeserializeOwned};

use crate::{
    Problems,
    load::{self, written::AsText},
    report::{At, Report},
};

/// A kind of file.
#[derive(Clone, Copy, Debug)]
pub struct Kind {
    /// What messages call it, such as `team file`.
    pub name: &'static str,
    /// Says why a text is not of a unit that this kind's types have named to [`written`].
    pub verify: fn(unit: &str, text: &str) -> Result<(), String>,
}

impl Default for Kind {
    fn default() -> Self {
        Self { name: "team file", verify: |_, _| Ok(()) }
    }
}

/// The text of a value of `unit`. If it is wrong, that is reported and the text is empty.
pub fn written<'de, D: Deserializer<'de>>(from: D, unit: &'static str) -> Result<String, D::Error> {
    from.deserialize_newtype_struct(unit, AsText)
}

/// Declares, for each unit, a function that reads it. A wrong value has been reported, and is `None`.
/// It also declares the `verify` of their [`Kind`].
#[macro_export]
macro_rules! declare_units {
    ($($name:ident: $value:ty = $parse:expr;)*) => {
        $(pub(super) fn $name<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Option<$value>, D::Error> {
            Ok($parse(&$crate::document::written(from, stringify!($name))?).ok())
        })*

        pub(super) fn verify(unit: &str, text: &str) -> Result<(), String> {
            match unit {
                $(stringify!($name) => $parse(text).map(drop),)*
                _ => Ok(()),
            }
        }
    };
}

/// A file that has been read, and its problems so far.
#[derive(Clone, Debug, Default)]
pub struct Document(Report);

impl Document {
    /// Reads a file. This fails only where there is no YAML; other problems wait for [`Self::finish`].
    pub fn load<T: DeserializeOwned>(path: &Path, kind: Kind) -> Result<(T, Self), Problems> {
        let (_, text, report) = load::file(path, Report::of(kind))?;
        load::spec(&text, &[], report).map(|(spec, report)| (spec, Self(report)))
    }

    /// The same for text.
    pub fn parse<T: DeserializeOwned>(text: &str, kind: Kind) -> Result<(T, Self), Problems> {
        load::spec(text, &[], Report::of(kind)).map(|(spec, report)| (spec, Self(report)))
    }

    /// Reports a problem with the value that `keys` lead to. `[2]` leads into a list.
    pub fn error(&mut self, keys: &[&str], message: String) {
        follow(&At::Top, keys, |at| _ = self.0.error(at, message));
    }

    /// Reports that the last of `keys` names no such thing as `what`, and hints at one that is `known`.
    pub fn unknown(&mut self, keys: &[&str], what: &str, known: &[&str]) {
        let name = keys.last().copied().unwrap_or_default();
        follow(&At::Top, keys, |at| {
            let message = format!("{} matches no {what}", crate::problem::quoted(name));
            self.0.error(at, message).suggest(name, known.iter().copied());
        });
    }

    /// Every problem, if there is any.
    pub fn finish(self) -> Result<(), Problems> {
        if self.0.failed() { Err(self.0.finish()) } else { Ok(()) }
    }
}

fn follow(at: &At<'_>, keys: &[&str], there: impl FnOnce(&At<'_>)) {
    match keys {
        [] => there(at),
        [key, rest @ ..] => {
            match key.strip_prefix('[').and_then(|it| it.strip_suffix(']')?.parse().ok()) {
                Some(index) => follow(&at.index(index), rest, there),
                None => follow(&at.key(key), rest, there),
            }
        }
    }
}
