//! CSV and its relatives, as spreadsheets and people save them.

use std::{
    cmp::Reverse,
    io::{Read, Take},
};

use csv::{Reader, ReaderBuilder, StringRecord};

use super::{Lines, ROW_BYTES, Rows, Source, is_named};
use crate::{exit::Invalid, source, text};

/// How far down the header may be.
const HEADER_LINES: usize = 50;
/// How far down it is guessed at, for a hint.
const TITLE_LINES: usize = 6;
const HEADER_BYTES: usize = 1 << 20;

struct Header {
    offset: usize,
    separator: u8,
    names: StringRecord,
}

impl Header {
    fn has(&self, source: &Source) -> bool {
        self.names.iter().any(|name| is_named(name, &source.column))
    }

    /// Whether this is rather a row that happens to say "task", in a table that started above it.
    fn is_a_row(&self, text: &str, others: &[Source]) -> bool {
        let width = filled_width(&self.names);
        let sure = others.iter().any(|source| self.has(source));
        let mut above = reader(&text[..self.offset], self.separator).into_records().flatten();
        !sure && width > 1 && above.any(|line| filled_width(&line) >= width)
    }
}

pub(super) fn read(whole: &str, rows: &mut Rows<'_>) -> Result<(), Invalid> {
    let usual = if source::has_extension(rows.path, &["tsv"]) { b"\t,;|" } else { b",;\t|" };
    let (separators, text) = declared_separator(whole).unwrap_or((usual, whole));
    let Some(Header { offset, separator, names }) = find_header(text, separators, rows.sources)
    else {
        let names = text::brief(&likely_names(text, separators), 200);
        let task = text::brief(rows.sources.first().map_or("", |task| &task.column), 60);
        let message = format!("has no `{task}` column");
        return Err(Invalid::in_file(rows.path, None, message).hint(format_args!(
            "say which to use, with --column task=NAME --column id=NAME; its columns seem to be {names}"
        )));
    };
    let (titles, body) = text.split_at(offset);
    let (start, mut lines) = (whole.len() - body.len(), Lines::new(whole));
    let header_line = lines.at(start);
    if titles.contains(char::is_alphanumeric) {
        let note = format!("the header is on line {header_line}; what is above it was skipped.");
        rows.batch.notes.push(note);
    }
    let places = rows.locate(header_line, names.iter())?;
    // A column is there even if no row reaches it.
    rows.found = places.iter().map(Option::is_some).collect();
    let width = filled_width(&names);

    let (mut reader, mut record) = (reader(body, separator), StringRecord::new());
    loop {
        let before = reader.position().byte() as usize;
        let rest = body.get(before..).unwrap_or_default().trim_start_matches('\n');
        let line = lines.at(whole.len() - rest.len());
        reader.get_mut().set_limit(ROW_BYTES as u64 + 1);
        let more = reader.read_record(&mut record).map_err(|error| rows.error(line, error))?;
        rows.admit(line, reader.position().byte() as usize - before)?;
        if !more {
            return Ok(());
        }
        if !well_quoted(rest, &record) {
            return Err(rows
                .error(line, "a quote is not closed at the end of its cell")
                .hint("put quotes around the whole cell, and write each quote within it twice"));
        }
        let raw = body.get(before..reader.position().byte() as usize).unwrap_or_default();
        if separator == b'\t' && may_be_rows(raw, names.len()) {
            return Err(rows
                .error(line, "a quote here may open a cell of several lines, or be text in one of several rows")
                .hint("save the file as CSV, which leaves no doubt"));
        }
        match filled_width(&record) {
            // Exports that were joined repeat their header.
            _ if line == header_line || width > 1 && record == names => {}
            0 => {}
            // Markdown's rule beneath its header.
            _ if separator == b'|' && record.as_slice().chars().all(|c| "-: ".contains(c)) => {}
            cells if cells > width => {
                let message = format!("this row has {cells} cells, but the header has {width}");
                let separator = char::from(separator);
                return Err(rows
                    .error(line, message)
                    .hint(format_args!("put quotes around a cell that holds {separator:?}")));
            }
            _ => {
                let cell = |place: &Option<usize>| Some(record.get((*place)?)?.trim());
                rows.add(line, &places.iter().map(cell).collect::<Vec<_>>())?;
            }
        }
    }
}

fn reader(text: &str, separator: u8) -> Reader<Take<&[u8]>> {
    let (mut builder, bytes) = (ReaderBuilder::new(), text.as_bytes().take(u64::MAX));
    builder.delimiter(separator).has_headers(false).flexible(true).from_reader(bytes)
}

/// Excel's `sep=;` line, and what follows it.
fn declared_separator(text: &str) -> Option<(&[u8], &str)> {
    let (first, rest) = text.split_once('\n')?;
    let (word, separator) = first.trim_matches('"').split_once('=')?;
    (is_named(word, "sep") && separator.len() == 1).then_some((separator.as_bytes(), rest))
}

/// Where each of the lines starts that could be the header.
fn starts(text: &str) -> impl Iterator<Item = usize> {
    let starts = text.split_inclusive('\n').scan(0, |next, line| {
        Some((std::mem::replace(next, *next + line.len()), line.contains(char::is_alphanumeric)))
    });
    starts.filter_map(|(offset, filled)| filled.then_some(offset)).take(HEADER_LINES)
}

/// The line at `offset`, as each separator parts it.
fn readings<'a>(
    text: &'a str,
    offset: usize,
    separators: &'a [u8],
) -> impl Iterator<Item = Header> {
    separators.iter().filter_map(move |&separator| {
        let names = reader(&text[offset..], separator).into_records().next()?.ok()?;
        Some(Header { offset, separator, names })
    })
}

/// The first line that names the task's column, unless that is a title.
fn find_header(text: &str, separators: &[u8], sources: &[Source]) -> Option<Header> {
    let (task, others) = sources.split_first()?;
    let text = &text[..text.floor_char_boundary(HEADER_BYTES)];
    let naming = |offset| readings(text, offset, separators).filter(|header| header.has(task));
    let mut starts = starts(text);
    let first = starts.by_ref().flat_map(naming).find(|header| !header.is_a_row(text, others))?;
    // The word alone may be a title, and so may a label with its value. Any other line beneath is a row.
    let is_label = first.names.get(0).is_some_and(|cell| cell.trim_end().ends_with(':'));
    let is_beneath_title = |lower: &Header| {
        is_label && lower.names != first.names
            || filled_width(&first.names) == 1 && !lower.is_a_row(text, others)
    };
    let lower = starts.next().into_iter().flat_map(naming).find(is_beneath_title);
    Some(lower.unwrap_or(first))
}

/// The cells of the first of the fullest lines.
fn likely_names(text: &str, separators: &[u8]) -> String {
    let text = &text[..text.floor_char_boundary(HEADER_BYTES)];
    let filled = |header: Header| {
        let names = header.names.iter().map(str::trim).filter(|name| !name.is_empty());
        names.map(|name| format!("`{name}`")).collect::<Vec<_>>()
    };
    let lines =
        starts(text).take(TITLE_LINES).flat_map(|offset| readings(text, offset, separators));
    lines.map(filled).min_by_key(|names| Reverse(names.len())).unwrap_or_default().join(", ")
}

/// Whether one record could as well be several rows. Many programs put no quotes around cells between
/// tabs, so that one at the start of a cell pairs up with another that is rows below.
fn may_be_rows(raw: &str, width: usize) -> bool {
    let lines = raw.trim_matches('\n').lines();
    let is_row = |line: &str| !line.starts_with('\t') && line.split('\t').count() == width;
    width > 1 && lines.clone().nth(1).is_some() && lines.clone().all(is_row)
}

/// The number of cells, without the empty ones at the end.
fn filled_width(record: &StringRecord) -> usize {
    record.len() - record.iter().rev().take_while(|cell| cell.trim().is_empty()).count()
}

/// Whether `raw` starts with this record, quoted properly. The parser accepts anything, and would
/// let a stray quote swallow the rows after it.
fn well_quoted(raw: &str, record: &StringRecord) -> bool {
    let past = |raw: &str, cell: &str| -> Option<usize> {
        if !raw.starts_with('"') {
            return Some(cell.len());
        }
        let quoted = format!("\"{}\"", cell.trim_end().replace('"', "\"\""));
        let exact = format!("\"{}\"", cell.replace('"', "\"\""));
        // Spaces after the closing quote end up in the cell, and do no harm.
        (raw.starts_with(&exact) || raw.starts_with(&quoted)).then_some(exact.len())
    };
    let rest = record
        .iter()
        .try_fold(raw, |raw, cell| Some(raw.get(past(raw, cell)? + 1..).unwrap_or_default()));
    rest.is_some()
}
