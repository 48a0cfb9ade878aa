//! CSV and its relatives, as spreadsheets and people save them.

use csv::{Reader, ReaderBuilder, StringRecord};

use super::{Lines, Rows, is_named};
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
    /// Whether this is rather a row that happens to say "task", in a table that started above it.
    fn is_a_row(&self, text: &str) -> bool {
        let width = filled_width(&self.names);
        let sure = self.names.iter().any(|name| is_named(name, "id") || is_named(name, "data"));
        let mut above = reader(&text[..self.offset], self.separator).into_records().flatten();
        !sure && width > 1 && above.any(|line| filled_width(&line) >= width)
    }
}

pub(super) fn read(whole: &str, rows: &mut Rows<'_>) -> Result<(), Invalid> {
    let usual = if source::has_extension(rows.path, &["tsv"]) { b"\t,;|" } else { b",;\t|" };
    let (separators, text) = declared_separator(whole).unwrap_or((usual, whole));
    let Some(Header { offset, separator, names }) = find_header(text, separators) else {
        let first = text::brief(text.trim_start().lines().next().unwrap_or_default(), 60);
        return Err(Invalid::in_file(rows.path, None, "has no `task` column").hint(format_args!(
            "name one column `task` in the header; the file starts `{first}`"
        )));
    };
    let (titles, body) = text.split_at(offset);
    let (start, mut lines) = (whole.len() - body.len(), Lines::new(whole));
    let header_line = lines.at(start);
    if titles.contains(char::is_alphanumeric) {
        let note = format!("the header is on line {header_line}; what is above it was skipped.");
        rows.batch.notes.push(note);
    }
    let (places, kept) = rows.locate(header_line, names.iter())?;
    let width = filled_width(&names);

    let (mut reader, mut record) = (reader(body, separator), StringRecord::new());
    loop {
        let rest = body.get(reader.position().byte() as usize..).unwrap_or_default();
        let rest = rest.trim_start_matches('\n');
        let line = lines.at(whole.len() - rest.len());
        if !reader.read_record(&mut record).map_err(|error| rows.error(line, error))? {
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
                let cell = |place| record.get(place).map(str::trim);
                let fields = kept.iter().filter_map(|(name, place)| Some((&**name, cell(*place)?)));
                rows.add(line, places.map(|place| cell(place?)), fields)?;
            }
        }
    }
}

fn reader(text: &str, separator: u8) -> Reader<&[u8]> {
    let mut builder = ReaderBuilder::new();
    builder.delimiter(separator).has_headers(false).flexible(true).from_reader(text.as_bytes())
}

/// Excel's `sep=;` line, and what follows it.
fn declared_separator(text: &str) -> Option<(&[u8], &str)> {
    let (first, rest) = text.split_once('\n')?;
    let (word, separator) = first.trim_matches('"').split_once('=')?;
    (is_named(word, "sep") && separator.len() == 1).then_some((separator.as_bytes(), rest))
}

/// The first line that has a cell named `task`.
fn find_header(text: &str, separators: &[u8]) -> Option<Header> {
    let text = &text[..text.floor_char_boundary(HEADER_BYTES)];
    let starts = text.split_inclusive('\n').scan(0, |next, line| {
        Some((std::mem::replace(next, *next + line.len()), line.contains(char::is_alphanumeric)))
    });
    let starts = starts.filter(|(_, filled)| *filled).take(HEADER_LINES);
    let mut headers = starts.map(|(offset, _)| {
        separators.iter().find_map(|&separator| {
            let names = reader(&text[offset..], separator).into_records().next()?.ok()?;
            let fits = names.iter().any(|name| is_named(name, "task"));
            let header = fits.then_some(Header { offset, separator, names });
            header.filter(|header| !header.is_a_row(text))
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
