//! `list_files` and `search_files`.

use std::{io::Read, ops::ControlFlow};

use regex::{Regex, RegexBuilder};

use super::{Job, open::split, read::text};
use crate::Output;

const MAX_QUERY_BYTES: usize = 1024;
const MAX_SEARCH_BYTES: usize = 1 << 30;
/// How much of a long line is shown on each side of where its match starts.
const REACH_BYTES: usize = 200;

impl Job<'_> {
    pub(super) fn list(&self, path: &str, offset: u64) -> Result<String, Output> {
        let (mut lines, mut seen) = (self.lines(), 0);
        let note = self.walk(path, |_, path| {
            if seen >= offset && !lines.push(path) {
                return ControlFlow::Break(format!(
                    "The list was cut. For the rest, call again with offset {seen}."
                ));
            }
            seen += 1;
            ControlFlow::Continue(())
        })?;
        Ok(lines.finish(
            if seen == 0 { "There are no files." } else { "There are no more files." },
            note,
        ))
    }

    pub(super) fn search(&self, path: &str, query: &str, is_regex: bool) -> Result<String, Output> {
        let regex = compile(query, is_regex)?;
        let (mut lines, mut searched, mut unreadable) = (self.lines(), 0, 0);
        let mut bytes = Vec::new();
        let cut = || {
            ControlFlow::Break(
                "The search was cut. For the rest, give a narrower path or query.".into(),
            )
        };
        let note = self.walk(path, |folder, path| {
            if searched > MAX_SEARCH_BYTES {
                return cut();
            }
            bytes.clear();
            let file = self.file(folder, split(path).1);
            let read =
                file.and_then(|(file, length)| Ok(file.take(length).read_to_end(&mut bytes)?));
            searched += bytes.len();
            let Ok(text) = read.and_then(|_| text(&bytes, true)) else {
                unreadable += 1;
                return ControlFlow::Continue(());
            };
            for (number, line) in (1..).zip(text.lines()).take_while(|_| self.go_on().is_ok()) {
                if let Some(found) = regex.find(line)
                    && !lines.push(&format!("{path}:{number}:{}", excerpt(line, found.start())))
                {
                    return cut();
                }
            }
            ControlFlow::Continue(())
        })?;
        let skipped = (unreadable > 0).then(|| {
            format!("Files not searched, being binary, not UTF-8 or unreadable: {unreadable}.")
        });
        Ok(lines.finish("No line matches.", note.into_iter().chain(skipped)))
    }

    fn lines(&self) -> Lines {
        Lines { text: String::new(), max_bytes: self.tool.bounds.max_result_bytes }
    }
}

fn compile(query: &str, is_regex: bool) -> Result<Regex, Output> {
    if !(1..=MAX_QUERY_BYTES).contains(&query.len()) {
        return Err(Output::error(format!(
            "The query must have from 1 to {MAX_QUERY_BYTES} bytes."
        )));
    }
    let pattern = if is_regex { query.into() } else { regex::escape(query) };
    let regex = RegexBuilder::new(&pattern).case_insensitive(!is_regex).size_limit(2 << 20).build();
    regex.map_err(|error| {
        Output::error(format!("The query is not a usable regular expression: {error}"))
    })
}

fn excerpt(line: &str, at: usize) -> String {
    let start = line.floor_char_boundary(if line.len() > 2 * REACH_BYTES {
        at.saturating_sub(REACH_BYTES)
    } else {
        0
    });
    let end = line.floor_char_boundary(start + 2 * REACH_BYTES);
    let mark = |cut| if cut { "…" } else { "" };
    format!("{}{}{}", mark(start > 0), &line[start..end], mark(end < line.len()))
}

/// A result that is cut between lines.
struct Lines {
    text: String,
    max_bytes: usize,
}

impl Lines {
    /// Adds a line if it fits. The first always does, so that paging gets on.
    fn push(&mut self, line: &str) -> bool {
        if !self.text.is_empty() {
            if self.text.len() + 1 + line.len() > self.max_bytes {
                return false;
            }
            self.text.push('\n');
        }
        self.text.push_str(line);
        true
    }

    fn finish(self, if_empty: &str, notes: impl IntoIterator<Item = String>) -> String {
        let text = if self.text.is_empty() { format!("[{if_empty}]") } else { self.text };
        notes.into_iter().fold(text, |text, note| format!("{text}\n[{note}]"))
    }
}
