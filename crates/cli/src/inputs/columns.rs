//! Which column, or JSON member, gives each field of an input.

use std::collections::BTreeSet;

use unicode_normalization::UnicodeNormalization;

use crate::{exit::Invalid, text};

pub(super) const TASK: &str = "task";
pub(super) const ID: &str = "id";
pub(super) const DATA: &str = "data";

#[derive(clap::Args)]
pub(crate) struct Columns {
    /// With --inputs: take a field from the column of this name, as in task=Subject or
    /// "id=Ticket ID". Several for `task` or `data` are joined; repeatable
    #[arg(long = "column", value_name = "FIELD=NAME", value_parser = pair, requires = "inputs")]
    pairs: Vec<(String, String)>,
}

/// A field, and a column that gives it.
pub(super) struct Source {
    /// In lower case.
    pub(super) field: String,
    pub(super) column: String,
    /// Whether `--column` named it.
    pub(super) is_given: bool,
    /// Whether other columns give the same field.
    pub(super) is_shared: bool,
}

impl Columns {
    /// The sources of the task, the id, the data and the `wanted` fields, with the task's first.
    pub(super) fn sources(&self, wanted: &BTreeSet<String>) -> Result<Vec<Source>, Invalid> {
        let own = [TASK, ID, DATA];
        let others = wanted.iter().map(String::as_str).filter(|field| !own.contains(field));
        let fields: Vec<_> = own.into_iter().chain(others).collect();
        if let Some((field, _)) = self.pairs.iter().find(|(field, _)| !fields.contains(&&**field)) {
            let message = format!("the team reads no field `{}`", text::brief(field, 60));
            let fields = text::brief(&fields.join(", "), 200);
            return Err(Invalid::new(message)
                .hint(format_args!("write --column FIELD=NAME, where FIELD is one of {fields}")));
        }
        let mut sources = Vec::new();
        for field in fields {
            let given = self.pairs.iter().filter(|(own, _)| own == field);
            let given: Vec<_> = given.map(|(_, column)| column.as_str()).collect();
            let (is_given, is_shared) = (!given.is_empty(), given.len() > 1);
            if is_shared && ![TASK, DATA].contains(&field) {
                return Err(Invalid::new(format_args!("`{field}` can come from one column only")));
            }
            let columns = if is_given { given } else { vec![field] };
            sources.extend(columns.into_iter().map(|column| Source {
                field: field.into(),
                column: column.into(),
                is_given,
                is_shared,
            }));
        }
        Ok(sources)
    }
}

fn pair(text: &str) -> Result<(String, String), &'static str> {
    let pair = text.split_once('=').map(|(field, name)| (field.trim(), name.trim()));
    let pair = pair.filter(|(field, name)| !field.is_empty() && !name.is_empty());
    pair.map(|(field, name)| (field.to_lowercase(), name.into())).ok_or("write it as FIELD=NAME")
}

/// Whether two names differ only in letter case, in spaces, and in how their accents are stored.
pub(super) fn is_named(name: &str, other: &str) -> bool {
    fn letters(name: impl Iterator<Item = char>) -> impl Iterator<Item = char> {
        name.map(|c| if c.is_whitespace() { ' ' } else { c }).flat_map(char::to_lowercase)
    }
    let (name, other) = (name.trim(), other.trim());
    // Each row of JSON has its own names, and nearly all are plain.
    if name.is_ascii() && other.is_ascii() {
        return letters(name.chars()).eq(letters(other.chars()));
    }
    letters(name.nfd()).eq(letters(other.nfd()))
}
