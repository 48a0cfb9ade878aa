//! The answer while it is being written. It stands in the panel, which is wiped, so whatever turns out
//! not to be the answer leaves no trace, and the answer itself is printed once.

use crate::{
    secrets,
    text::{self, paint},
};

const GUTTER: &str = "│ ";
const TAB: &str = "    ";
/// More than any screen shows. Only this much is masked and wrapped for each frame.
const SHOWN_BYTES: usize = 64 << 10;

/// The end of `draft` in at most so many `rows`, under a heading, or nothing if it is blank.
pub(super) fn lines(draft: &str, rows: usize, columns: usize) -> Vec<String> {
    let draft = &draft[draft.ceil_char_boundary(draft.len().saturating_sub(SHOWN_BYTES))..];
    // A secret is recognised only once it is whole, so the last word waits.
    let last_word = draft.rsplit(|c: char| !c.is_ascii_graphic()).next().unwrap_or_default();
    let draft = draft[..draft.len() - last_word.len()].trim();
    let draft = if draft.is_empty() && !last_word.is_empty() { "…" } else { draft };
    if draft.is_empty() || rows < 3 {
        return Vec::new();
    }
    let safe = text::lines(&secrets::mask(draft)).replace('\t', TAB);
    let width = columns.saturating_sub(GUTTER.chars().count() + 2).max(2);
    let wrapped: Vec<_> = safe.lines().flat_map(|line| wrap(line, width)).collect();
    let shown = &wrapped[wrapped.len().saturating_sub(rows - 2)..];
    let heading = [String::new(), paint("Draft, not yet the answer").dim().to_string()];
    heading
        .into_iter()
        .chain(shown.iter().map(|row| format!("{}{row}", paint(GUTTER).dim())))
        .collect()
}

/// Rows of at most `width` columns, broken after a space where there is one.
fn wrap(mut line: &str, width: usize) -> Vec<&str> {
    let mut rows = Vec::new();
    loop {
        let mut used = 0;
        let too_far = line.char_indices().find(|(_, c)| {
            used += console::measure_text_width(c.encode_utf8(&mut [0; 4]));
            used > width
        });
        let Some((end, _)) = too_far.filter(|(end, _)| *end > 0) else { break };
        let row;
        (row, line) = line.split_at(line[..end].rfind(' ').map_or(end, |space| space + 1));
        rows.push(row);
    }
    rows.push(line);
    rows
}
