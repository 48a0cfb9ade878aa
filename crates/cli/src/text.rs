//! Words and numbers for people. Foreign text passes through here on its way to a terminal.

use std::{
    fmt::Write,
    time::{Duration, UNIX_EPOCH},
};

use console::{Alignment, StyledObject, measure_text_width, pad_str};
use remuda_team::{Problem, printable};
pub(crate) use remuda_views::figure::{counted, number, tally};

use crate::secrets;

/// How far past a cut a secret is looked for, so that the cut leaves no start of one.
const LONGEST_SECRET: usize = 4096;

/// Styles text for stderr, where that is a terminal and `NO_COLOR` is not set.
pub(crate) fn paint<D>(text: D) -> StyledObject<D> {
    console::style(text).for_stderr()
}

/// Foreign text with its lines and tabs, and an escape for whatever else could steer a terminal.
pub(crate) fn lines(text: &str) -> String {
    let line = |line: &str| line.split('\t').map(printable).collect::<Vec<_>>().join("\t");
    text.lines().map(line).collect::<Vec<_>>().join("\n")
}

/// The start of foreign text, masked, on one line of at most `width` columns.
pub(crate) fn brief(text: &str, width: usize) -> String {
    let text = secrets::mask(&text[..text.floor_char_boundary(width * 16 + LONGEST_SECRET)]);
    let start = &text[..text.floor_char_boundary(width * 16)];
    let words = start.split_whitespace().collect::<Vec<_>>().join(" ");
    let cut = if start.len() < text.len() { "…" } else { "" };
    console::truncate_str(&(printable(&words) + cut), width, "…").into_owned()
}

/// The same JSON value, with an escape for each character that steers a terminal or shows as nothing.
pub(crate) fn visible_json(json: &str) -> String {
    let mut shown = String::with_capacity(json.len());
    for c in json.chars() {
        if c < '\x7f' || c.escape_debug().len() == 1 {
            shown.push(c);
            continue;
        }
        for unit in c.encode_utf16(&mut [0; 2]) {
            let _ = write!(shown, "\\u{unit:04x}");
        }
    }
    shown
}

/// A team's problems, each with its source line and hint.
pub(crate) fn problems(problems: &[Problem]) -> String {
    problems.iter().map(Problem::to_string).collect::<Vec<_>>().join("\n\n")
}

/// A problem's place and message.
pub(crate) fn headline(problem: &Problem) -> String {
    problem.to_string().lines().next().unwrap_or_default().to_owned()
}

/// `0.4s`, `2m 05s` or `1h 30m`.
pub(crate) fn time(time: Duration) -> String {
    match time.as_secs() {
        0..60 => format!("{:.1}s", time.as_secs_f64()),
        seconds @ 60..3600 => format!("{}m {:02}s", seconds / 60, seconds % 60),
        seconds => format!("{}h {:02}m", seconds / 3600, seconds / 60 % 60),
    }
}

/// `2030-01-31T09:30:00Z`.
pub(crate) fn date(unix_ms: u64) -> String {
    /// The end of the year 9999, where the format ends.
    const LATEST_MS: u64 = 253_402_300_799_000;
    let time = UNIX_EPOCH + Duration::from_millis(unix_ms.min(LATEST_MS));
    humantime::format_rfc3339_seconds(time).to_string()
}

/// Rows under their headings, without the columns that are empty. The first `words` columns are
/// aligned to the left, and the rest to the right.
pub(crate) fn table<'a>(
    headings: impl AsRef<[&'a str]>,
    rows: &[impl AsRef<[String]>],
    words: usize,
) -> Vec<String> {
    let headings: Vec<_> = headings.as_ref().iter().map(|&heading| heading.to_owned()).collect();
    let rows = || rows.iter().map(AsRef::as_ref);
    let widths = headings.iter().enumerate().filter_map(|(column, heading)| {
        let widest = rows().map(|row: &[String]| measure_text_width(&row[column])).max();
        widest.filter(|&width| width > 0).map(|width| (column, width.max(heading.len())))
    });
    let widths: Vec<_> = widths.collect();
    let line = |row: &[String]| {
        let cells = widths.iter().map(|&(column, width)| {
            let side = if column < words { Alignment::Left } else { Alignment::Right };
            pad_str(&row[column], width, side, None)
        });
        cells.collect::<Vec<_>>().join("  ").trim_end().to_owned()
    };
    [&headings[..]].into_iter().chain(rows()).map(line).collect()
}

/// `text`, filled to `width` columns.
pub(crate) fn padded(text: &str, width: usize) -> String {
    pad_str(text, width, Alignment::Left, None).into_owned()
}

/// An agent's name, short enough for a column.
pub(crate) fn name(name: &str) -> String {
    brief(name, 24)
}

/// The width of the column that holds these names.
pub(crate) fn name_width<'a>(names: impl Iterator<Item = &'a str>) -> usize {
    names.map(|each| measure_text_width(&name(each))).max().unwrap_or_default()
}

/// A blank name is most often a variable that was not set, and would make all such users one.
pub(crate) fn principal(name: &str) -> Result<String, &'static str> {
    Some(name.into()).filter(|_| !name.trim().is_empty()).ok_or("a user's name cannot be blank")
}
