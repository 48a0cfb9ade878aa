//! `--inputs`: a file of tasks, all checked before any is run.

mod columns;
mod json;
mod table;

use std::{
    collections::{BTreeSet, HashMap},
    path::Path,
};

use remuda::Input;
use remuda_team::Team;

pub(crate) use self::columns::Columns;
use self::columns::{DATA, ID, Source, TASK, is_named};
use crate::{exit::Invalid, source, text};

const MOST_ROWS: usize = 1_000_000;
/// Parsing a row takes many times its size, where it has little but separators.
const ROW_BYTES: usize = 16 << 20;
/// How many columns are named as unseen.
const MOST_UNSEEN: usize = 100;
const SHAPE: &str = "write a line such as {\"id\": \"a1\", \"task\": \"…\"} for each input, \
    or a CSV file whose header has `task`";

pub(crate) struct Batch {
    pub(crate) inputs: Vec<Input>,
    /// What the user should know about how the file was read.
    pub(crate) notes: Vec<String>,
}

/// The rows so far, in whichever format they came.
struct Rows<'a> {
    path: &'a Path,
    sources: &'a [Source],
    /// For each source, whether any row has it.
    found: Vec<bool>,
    batch: Batch,
    /// The line of each id.
    ids: HashMap<String, usize>,
    unseen: BTreeSet<String>,
}

/// The value of `--field`.
pub(crate) fn field(text: &str) -> Result<(String, String), &'static str> {
    let pair = text.split_once('=').filter(|(name, _)| !name.trim().is_empty());
    pair.map(|(name, value)| (name.into(), value.into())).ok_or("write it as NAME=VALUE")
}

pub(crate) fn read(path: &Path, columns: &Columns, team: &Team) -> Result<Batch, Invalid> {
    let wanted = team.tools().flat_map(|(tool, _)| team.policy().contract(tool).input_fields());
    let sources = &columns.sources(&wanted.map(|name| name.trim().to_lowercase()).collect())?;
    let content = source::read_lines(path)?;
    let batch = Batch { inputs: Vec::new(), notes: Vec::new() };
    let (ids, unseen) = Default::default();
    let mut rows = Rows { path, sources, found: vec![false; sources.len()], batch, ids, unseen };
    if content.starts_with("```") {
        return Err(rows
            .error(1, "this is Markdown's code fence")
            .hint("remove both of its lines"));
    }
    match content.trim_start().chars().next() {
        None => {}
        _ if source::has_extension(path, &["csv", "tsv"]) => table::read(&content, &mut rows)?,
        Some('{' | '[') => json::read(&content, &mut rows)?,
        _ if source::has_extension(path, &["json", "jsonl"]) => json::read(&content, &mut rows)?,
        _ => table::read(&content, &mut rows)?,
    }
    rows.finish()
}

impl Rows<'_> {
    fn error(&self, line: usize, message: impl std::fmt::Display) -> Invalid {
        Invalid::in_file(self.path, Some(line), message)
    }

    fn admit(&self, line: usize, bytes: usize) -> Result<(), Invalid> {
        if bytes > ROW_BYTES {
            let message = format!("this row is over the limit of {} MiB", ROW_BYTES >> 20);
            return Err(self
                .error(line, message)
                .hint("a quote that is not closed can cause this"));
        }
        Ok(())
    }

    /// The place of each source among these names.
    fn locate<'n>(
        &mut self,
        line: usize,
        names: impl Iterator<Item = &'n str>,
    ) -> Result<Vec<Option<usize>>, Invalid> {
        let mut places = vec![None; self.sources.len()];
        for (at, name) in names.map(str::trim).enumerate().filter(|(_, name)| !name.is_empty()) {
            let mut is_seen = false;
            for (Source { column, .. }, place) in self.sources.iter().zip(&mut places) {
                let fits = is_named(name, column);
                if fits && place.replace(at).is_some() {
                    return Err(self.error(line, format_args!("`{column}` is given twice")));
                }
                is_seen |= fits;
            }
            if !is_seen && self.unseen.len() < MOST_UNSEEN {
                self.unseen.insert(name.into());
            }
        }
        Ok(places)
    }

    /// Adds a row, which has a value or none for each source.
    fn add(&mut self, line: usize, values: &[Option<impl AsRef<str>>]) -> Result<(), Invalid> {
        self.found.iter_mut().zip(values).for_each(|(found, value)| *found |= value.is_some());
        let given = self.sources.iter().zip(values);
        let given = given.filter_map(|(source, value)| Some((source, value.as_ref()?.as_ref())));
        let text_of = |field: &str| {
            let own =
                given.clone().filter(|(it, text)| it.field == field && !text.trim().is_empty());
            let parts = own.map(
                |(Source { column, is_shared, .. }, text)| {
                    if *is_shared { format!("{column}: {text}") } else { text.into() }
                },
            );
            parts.reduce(|whole, part| whole + "\n" + &part)
        };
        let position = self.batch.inputs.len() + 1;
        if position > MOST_ROWS {
            let most = text::counted(MOST_ROWS as u64, "input");
            return Err(self.error(line, format_args!("a file may hold at most {most}")));
        }
        let Some(task) = text_of(TASK) else {
            let others = Some(self.unseen()).filter(|names| !names.is_empty());
            let others = others.map(|names| format!("; the other names are {names}"));
            return Err(self.error(line, "`task` is missing or empty").hint(format_args!(
                "every row needs one; if it has another name, add --column task=NAME{}",
                others.unwrap_or_default()
            )));
        };
        let id = text_of(ID).unwrap_or_else(|| position.to_string());
        if let Some(first) = self.ids.insert(id.clone(), line) {
            let id = text::brief(&id, 60);
            return Err(self
                .error(line, format_args!("duplicate id `{id}`, which line {first} also has"))
                .hint("give each row its own id; a row with none gets its position, from 1"));
        }
        let data = text_of(DATA);
        let fields = given.filter(|(source, _)| ![TASK, ID, DATA].contains(&&*source.field));
        let input = fields.fold(Input::new(task).id(id), |input, (source, text)| {
            input.field(&source.field, text)
        });
        self.batch.inputs.push(data.into_iter().fold(input, Input::data));
        Ok(())
    }

    fn finish(mut self) -> Result<Batch, Invalid> {
        if self.batch.inputs.is_empty() {
            return Err(Invalid::in_file(self.path, None, "is empty: it has no inputs").hint(SHAPE));
        }
        let missing = self.sources.iter().zip(&self.found).filter(|(_, found)| !**found);
        for (Source { field, column, is_given, .. }, _) in missing {
            if *is_given {
                let message = format!("has no `{}` column", text::brief(column, 60));
                return Err(Invalid::in_file(self.path, None, message)
                    .hint(format_args!("its others are {}", self.unseen())));
            }
            if ![ID, DATA].contains(&&**field) {
                let note =
                    format!("no row has the field `{field}`, so calls that need it are refused.");
                self.batch.notes.push(note);
            }
        }
        if !self.unseen.is_empty() {
            self.batch.notes.push(format!(
                "the model sees only `task` and `data`, not {}. --column adds to those.",
                self.unseen()
            ));
        }
        Ok(self.batch)
    }

    fn unseen(&self) -> String {
        let names: Vec<_> = self.unseen.iter().map(|name| format!("`{name}`")).collect();
        text::brief(&names.join(", "), 120)
    }
}

/// Finds the lines of offsets that only grow, in one pass over the text.
struct Lines<'a> {
    text: &'a [u8],
    offset: usize,
    line: usize,
}

impl<'a> Lines<'a> {
    fn new(text: &'a str) -> Self {
        Self { text: text.as_bytes(), offset: 0, line: 1 }
    }

    fn at(&mut self, offset: usize) -> usize {
        let passed = self.text.get(self.offset..offset).unwrap_or_default();
        self.line += passed.iter().filter(|&&byte| byte == b'\n').count();
        self.offset += passed.len();
        self.line
    }
}
