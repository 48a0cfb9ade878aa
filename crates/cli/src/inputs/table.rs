//! CSV and its relatives, as spreadsheets and people save them.

use std::io::{Read, Take};

use csv::{Reader, ReaderBuilder, StringRecord};

use super::{Lines, ROW_BYTES, Rows, Source, is_named};
use crate::{exit::Invalid, source, text};

/// How far down the header may be.
const HEADER_LINES: usize = 50;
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
        let first = text::brief(text.trim_start().lines().next().unwrap_or_default(), 120);
        let task = text::brief(rows.sources.first().map_or("", |task| &task.column), 60);
        let message = format!("has no `{task}` column");
        return Err(Invalid::in_file(rows.path, None, message).hint(format_args!(
            "say which to use, with --column task=NAME --column id=NAME; the file starts `{first}`"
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
        match filled_width(&record) {
            // Exports that were joined repeat their header.
            _ if line == header_line || width > 1 && record == names => {}
            0 => {}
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

/// The first line that names the task's column.
fn find_header(text: &str, separators: &[u8], sources: &[Source]) -> Option<Header> {
    let (task, others) = sources.split_first()?;
    let text = &text[..text.floor_char_boundary(HEADER_BYTES)];
    let starts = text.split_inclusive('\n').scan(0, |next, line| {
        Some((std::mem::replace(next, *next + line.len()), line.contains(char::is_alphanumeric)))
    });
    let starts = starts.filter(|(_, filled)| *filled).take(HEADER_LINES);
    let mut headers = starts.map(|(offset, _)| {
        separators.iter().find_map(|&separator| {
            let names = reader(&text[offset..], separator).into_records().next()?.ok()?;
            let header = Header { offset, separator, names };
            (header.has(task) && !header.is_a_row(text, others)).then_some(header)
        })
    });
    let first = headers.by_ref().flatten().next()?;
    // The word alone may be a title, with the header beneath it.
    let lower = headers.next().flatten().filter(|_| filled_width(&first.names) == 1);
    Some(lower.unwrap_or(first))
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
