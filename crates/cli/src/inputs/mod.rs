//! `--inputs`: a file of tasks, all checked before any is run.

mod json;
mod table;

use std::{
    collections::{BTreeSet, HashMap},
    path::Path,
};

use remuda::Input;
use remuda_team::Team;

use crate::{exit::Invalid, source, text};

const MOST_ROWS: usize = 1_000_000;
const FIELDS: [&str; 3] = ["task", "id", "data"];
const SHAPE: &str = "write a line such as {\"id\": \"a1\", \"task\": \"…\"} for each input, \
    or a CSV file whose header has `task`";

pub(crate) struct Batch {
    pub(crate) inputs: Vec<Input>,
    /// What the user should know about how the file was read.
    pub(crate) notes: Vec<String>,
}

/// The places of `task`, `id` and `data`, and of each other field that is kept.
type Places = ([Option<usize>; 3], Vec<(String, usize)>);

/// The rows so far, in whichever format they came.
struct Rows<'a> {
    path: &'a Path,
    batch: Batch,
    /// The line of each id.
    ids: HashMap<String, usize>,
    unseen: BTreeSet<String>,
    /// The fields that the team reads, in lower case. No others are kept.
    wanted: BTreeSet<String>,
    found: BTreeSet<String>,
}

/// The value of `--field`.
pub(crate) fn field(text: &str) -> Result<(String, String), &'static str> {
    let pair = text.split_once('=').filter(|(name, _)| !name.trim().is_empty());
    pair.map(|(name, value)| (name.into(), value.into())).ok_or("write it as NAME=VALUE")
}

pub(crate) fn read(path: &Path, team: &Team) -> Result<Batch, Invalid> {
    let content = source::read(path)?.replace("\r\n", "\n").replace('\r', "\n");
    let batch = Batch { inputs: Vec::new(), notes: Vec::new() };
    let wanted = team.tools().flat_map(|(tool, _)| team.policy().contract(tool).input_fields());
    let wanted = wanted.map(|name| name.trim().to_lowercase()).collect();
    let (ids, unseen, found) = Default::default();
    let mut rows = Rows { path, batch, ids, unseen, wanted, found };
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

    /// Where `task`, `id`, `data` and the fields that the team reads are among these names.
    fn locate<'n>(
        &mut self,
        line: usize,
        names: impl Iterator<Item = &'n str>,
    ) -> Result<Places, Invalid> {
        let (mut places, mut fields) = ([None; 3], Vec::new());
        for (place, name) in names.map(str::trim).enumerate() {
            let (own, lower) =
                (FIELDS.iter().position(|it| is_named(name, it)), name.to_lowercase());
            let is_again = own.is_some_and(|own| places[own].replace(place).is_some());
            if is_again || fields.iter().any(|(known, _)| *known == lower) {
                return Err(self.error(line, format_args!("`{lower}` is given twice")));
            }
            if self.wanted.contains(&lower) {
                fields.push((lower, place));
            } else if own.is_none() && !name.is_empty() {
                self.unseen.insert(name.into());
            }
        }
        Ok((places, fields))
    }

    fn add<'f>(
        &mut self,
        line: usize,
        [task, id, data]: [Option<&str>; 3],
        fields: impl Iterator<Item = (&'f str, &'f str)>,
    ) -> Result<(), Invalid> {
        let position = self.batch.inputs.len() + 1;
        if position > MOST_ROWS {
            let most = text::counted(MOST_ROWS as u64, "input");
            return Err(self.error(line, format_args!("a file may hold at most {most}")));
        }
        let Some(task) = task.filter(|task| !task.trim().is_empty()) else {
            return Err(self.error(line, "`task` is missing or empty").hint("every row needs one"));
        };
        let id = id.filter(|id| !id.trim().is_empty()).map_or(position.to_string(), Into::into);
        if let Some(first) = self.ids.insert(id.clone(), line) {
            let id = text::brief(&id, 60);
            return Err(self
                .error(line, format_args!("duplicate id `{id}`, which line {first} also has"))
                .hint("give each row its own id; a row with none gets its position, from 1"));
        }
        let data = data.filter(|data| !data.is_empty());
        let input = fields.fold(Input::new(task).id(id), |input, (name, value)| {
            self.found.extend((!self.found.contains(name)).then(|| name.into()));
            input.field(name, value)
        });
        self.batch.inputs.push(data.into_iter().fold(input, Input::data));
        Ok(())
    }

    fn finish(mut self) -> Result<Batch, Invalid> {
        if self.batch.inputs.is_empty() {
            return Err(Invalid::in_file(self.path, None, "is empty: it has no inputs").hint(SHAPE));
        }
        for name in self.wanted.difference(&self.found) {
            let note = format!("no row has the field `{name}`, so calls that need it are refused.");
            self.batch.notes.push(note);
        }
        if !self.unseen.is_empty() {
            let names: Vec<_> = self.unseen.iter().map(|name| format!("`{name}`")).collect();
            let names = text::brief(&names.join(", "), 120);
            self.batch.notes.push(format!("the model sees only `task` and `data`, not {names}."));
        }
        Ok(self.batch)
    }
}

fn is_named(name: &str, field: &str) -> bool {
    name.trim().eq_ignore_ascii_case(field)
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
