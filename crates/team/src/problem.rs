//! What is wrong with a team, and how that is shown.

use std::{error::Error, fmt, ops::Deref};

use serde::Serialize;
use unicode_width::UnicodeWidthStr;

/// Whether a problem keeps the team from running.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// It does.
    Error,
    /// It does not, but is probably a mistake.
    Warning,
}

/// One thing that is wrong with a team.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Problem {
    /// Whether it keeps the team from running.
    pub severity: Severity,
    /// What is wrong.
    pub message: String,
    /// What would mend it.
    pub hint: Option<String>,
    /// The key that it is about, such as `edges[0].to`. Empty for the team as a whole.
    pub path: String,
    /// The team's file, as it was named.
    pub file: Option<String>,
    /// The line, from 1, unless the key came from code.
    pub line: Option<u32>,
    /// The column, in characters from 1.
    pub column: Option<u32>,
    #[serde(skip)]
    pub(crate) excerpt: Option<Excerpt>,
}

/// The part of a source line around a problem.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Excerpt {
    before: String,
    after: String,
}

impl Excerpt {
    /// Characters on each side of the caret.
    const REACH: usize = 80;

    pub(crate) fn new(line: &str, column: u32) -> Self {
        let caret = (column as usize).saturating_sub(1);
        let skipped = caret.saturating_sub(Self::REACH);
        let mut rest = line.chars().skip(skipped).map(|c| if c == '\t' { ' ' } else { c });
        let before: String = rest.by_ref().take(caret - skipped).collect();
        let after: String = rest.by_ref().take(Self::REACH).collect();
        let dots = |cut: bool| if cut { "…" } else { "" };
        Self {
            before: format!("{}{}", dots(skipped > 0), printable(&before)),
            after: format!("{}{}", printable(&after), dots(rest.next().is_some())),
        }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let file = self.file.as_deref().map(printable);
        match (self.line.zip(self.column), file) {
            (Some((line, column)), file) => {
                write!(f, "{}:{line}:{column}: ", file.as_deref().unwrap_or("<team>"))?;
            }
            (None, _) if !self.path.is_empty() => write!(f, "{}: ", printable(&self.path))?,
            (None, Some(file)) => write!(f, "{file}: ")?,
            (None, None) => {}
        }
        let severity = match self.severity {
            Severity::Error => "error",
            Severity::Warning => "warning",
        };
        write!(f, "{severity}: {}", printable(&self.message))?;
        if let Some((line, Excerpt { before, after })) = self.line.zip(self.excerpt.as_ref()) {
            let (margin, indent) = (line.to_string().len(), before.width());
            write!(f, "\n  {line} | {before}{after}\n  {:margin$} | {:indent$}^", "", "")?;
        }
        self.hint.iter().try_for_each(|hint| write!(f, "\n  hint: {}", printable(hint)))
    }
}

/// Why a team cannot run: one error or more, in the order of its file.
#[derive(Clone, PartialEq, Eq, Serialize)]
pub struct Problems(pub(crate) Vec<Problem>);

impl Deref for Problems {
    type Target = [Problem];

    fn deref(&self) -> &[Problem] {
        &self.0
    }
}

impl fmt::Display for Problems {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shown: Vec<_> = self.iter().map(Problem::to_string).collect();
        f.write_str(&shown.join("\n\n"))
    }
}

/// As `Display`, since this is what a `main` that returns the error prints.
impl fmt::Debug for Problems {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Error for Problems {}

/// `text` on one line, with an escape for each character that could steer a terminal or reorder
/// what it shows.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if steers(c) {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown
}

/// Whether a character could steer a terminal or reorder what is shown.
pub fn steers(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// The start of a user's text, in backquotes, for a message.
pub fn quoted(text: &str) -> String {
    let mut rest = text.chars();
    let start: String = rest.by_ref().take(80).collect();
    format!("`{}{}`", printable(&start), if rest.next().is_some() { "…" } else { "" })
}
