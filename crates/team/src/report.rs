//! Gathers the problems of loading and checking, and finds their places in the file.

use std::fmt::Write;

use remuda_policy::nearest;

use crate::{
    Problem, Problems, Severity, bounds,
    document::Kind,
    load::tree::{Node, Place},
    problem::{Excerpt, quoted},
};

/// The way to a key. It lives on the stack, and costs nothing until a problem needs it.
#[derive(Clone, Copy)]
pub(crate) enum At<'a> {
    Top,
    Key(&'a At<'a>, &'a str),
    Index(&'a At<'a>, usize),
}

impl<'a> At<'a> {
    pub(crate) const fn top(key: &'a str) -> Self {
        Self::Key(&At::Top, key)
    }

    pub(crate) fn key(&'a self, key: &'a str) -> Self {
        Self::Key(self, key)
    }

    pub(crate) fn index(&'a self, index: usize) -> Self {
        Self::Index(self, index)
    }

    /// The nearest key, in backquotes, for a message.
    pub(crate) fn name(&self) -> String {
        match self {
            Self::Top => "the file".into(),
            Self::Key(_, key) => quoted(key),
            Self::Index(list, _) => format!("each item of {}", list.name()),
        }
    }

    fn path(&self) -> String {
        let (Self::Key(parent, _) | Self::Index(parent, _)) = self else { return String::new() };
        let mut path = parent.path();
        let _ = match self {
            Self::Index(_, index) => write!(path, "[{index}]"),
            Self::Key(At::Top, key) => write!(path, "{key}"),
            Self::Key(_, key) => write!(path, ".{key}"),
            Self::Top => Ok(()),
        };
        path
    }

    /// The node here if the file has it, and the place of the nearest key that it does have.
    fn find<'n>(&self, root: &'n Node) -> (Option<&'n Node>, Option<Place>) {
        let (parent, place) = match self {
            Self::Top => return (Some(root), None),
            Self::Key(parent, _) | Self::Index(parent, _) => parent.find(root),
        };
        let found = parent.and_then(|parent| match self {
            Self::Key(_, key) => parent.entry(key).map(|entry| (&entry.value, entry.place)),
            Self::Index(_, index) => parent.item(*index).map(|item| (item, item.place)),
            Self::Top => None,
        });
        found.map_or((None, place), |(node, place)| (Some(node), Some(place)))
    }
}

/// A problem in the making. Dropping it is fine: it is already in the report, if it belongs there.
pub(crate) struct Added<'a> {
    problem: Option<&'a mut Problem>,
    compared: &'a mut usize,
}

impl Added<'_> {
    pub(crate) fn hint(self, hint: impl Into<String>) {
        if let Some(problem) = self.problem {
            problem.hint = Some(hint.into());
        }
    }

    pub(crate) fn placed(mut self, place: Place) -> Self {
        if let Some(problem) = &mut self.problem {
            (problem.line, problem.column) = (Some(place.line), Some(place.column));
        }
        self
    }

    /// Hints at the nearest of the `known` names, or else lists them if they are few.
    pub(crate) fn suggest<'k>(self, name: &str, known: impl Iterator<Item = &'k str> + Clone) {
        /// Pairs of characters that all hints together may compare, so that a large team with many
        /// errors still fails quickly.
        const COMPARED: usize = 20_000_000;
        const LISTED: usize = 20;
        if self.problem.is_none() {
            return;
        }
        let few: Vec<_> = known.clone().take(LISTED + 1).map(quoted).collect();
        let affordable = known.take_while(|other| {
            *self.compared =
                self.compared.saturating_add((name.len() + 1).saturating_mul(other.len()));
            *self.compared < COMPARED
        });
        if let Some(near) = nearest(name, affordable) {
            self.hint(format!("did you mean {}?", quoted(near)));
        } else if (1..=LISTED).contains(&few.len()) {
            self.hint(format!("the choices are {}", few.join(", ")));
        }
    }
}

/// The problems so far, and the source that they point into.
#[derive(Clone, Debug, Default)]
pub(crate) struct Report {
    pub(crate) kind: Kind,
    pub(crate) file: Option<String>,
    pub(crate) text: String,
    pub(crate) root: Option<Node>,
    problems: Vec<Problem>,
    /// Paths whose values could not be read. What stands in for them is no ground for a complaint.
    doubted: Vec<String>,
    /// Lines that may hold a secret, and so are not shown.
    withheld: Vec<u32>,
    /// The work that has gone into hints.
    compared: usize,
    /// Whether a problem has found no room.
    overflow: bool,
}

impl Report {
    pub(crate) fn of(kind: Kind) -> Self {
        Self { kind, ..Self::default() }
    }

    /// A report on the same source, with no problems yet.
    pub(crate) fn emptied(self) -> Self {
        Self { problems: Vec::new(), doubted: Vec::new(), overflow: false, ..self }
    }

    pub(crate) fn error(&mut self, at: &At<'_>, message: impl Into<String>) -> Added<'_> {
        self.add(Severity::Error, at, message.into())
    }

    /// Warnings are kept only while there is no error.
    pub(crate) fn warning(&mut self, at: &At<'_>, message: impl Into<String>) -> Added<'_> {
        self.add(Severity::Warning, at, message.into())
    }

    /// An error about a value that may be a secret.
    pub(crate) fn secret(&mut self, at: &At<'_>, message: impl Into<String>) -> Added<'_> {
        if let Some((_, place)) = self.root.as_ref().map(|root| at.find(root)) {
            self.withheld.extend(place.into_iter().chain(self.place(at)).map(|place| place.line));
        }
        self.error(at, message)
    }

    /// A name that the top-level `section` does not declare.
    pub(crate) fn unknown<'k>(
        &mut self,
        at: &At<'_>,
        section: &str,
        name: &str,
        known: impl Iterator<Item = &'k String> + Clone,
    ) {
        if !self.doubts(&At::top(section)) {
            let message = format!("unknown {} {}", section.trim_end_matches('s'), quoted(name));
            let added = self.error(at, message);
            match known.clone().next() {
                Some(_) => added.suggest(name, known.map(String::as_str)),
                None => added.hint(format!("declare it under `{section}`")),
            }
        }
    }

    /// Silences what would be said from now on about this key and those beneath it.
    pub(crate) fn doubt(&mut self, at: &At<'_>) {
        // Past this, a team that fails anyway would pay for a long list on every complaint.
        if self.doubted.len() < 10 * bounds::PROBLEMS {
            self.doubted.push(at.path());
        }
    }

    pub(crate) fn doubts(&self, at: &At<'_>) -> bool {
        if self.doubted.is_empty() || self.overflow {
            return false;
        }
        let path = at.path();
        let mut beneath = self.doubted.iter().filter_map(|doubted| path.strip_prefix(doubted));
        beneath.any(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
    }

    /// Whether it has all the errors that it has room for.
    pub(crate) fn is_full(&self) -> bool {
        self.overflow && self.failed()
    }

    pub(crate) fn failed(&self) -> bool {
        self.severity() == Some(Severity::Error)
    }

    /// That of all its problems.
    fn severity(&self) -> Option<Severity> {
        self.problems.first().map(|problem| problem.severity)
    }

    /// Every problem in the order of the file, each with its source line.
    pub(crate) fn finish(mut self) -> Problems {
        self.problems.sort_by_key(|problem| (problem.line.is_none(), problem.line, problem.column));
        let mut lines = (1..).zip(self.text.lines()).peekable();
        for problem in &mut self.problems {
            let Some((line, column)) = problem.line.zip(problem.column) else { continue };
            while lines.next_if(|(number, _)| *number < line).is_some() {}
            let shown = lines
                .peek()
                .filter(|(_, text)| !self.withheld.contains(&line) && !names_secret(text));
            problem.excerpt = shown.map(|(_, text)| Excerpt::new(text, column));
        }
        if let Some(severity) = self.severity().filter(|_| self.overflow) {
            let message = format!("only the first {} problems are shown", bounds::PROBLEMS);
            self.problems.push(self.problem(severity, &At::Top, message));
        }
        Problems(self.problems)
    }

    fn add(&mut self, severity: Severity, at: &At<'_>, message: String) -> Added<'_> {
        let is_moot = self.doubts(at) || severity == Severity::Warning && self.failed();
        // No number of warnings may leave an error without room.
        if !is_moot && severity == Severity::Error && !self.failed() {
            (self.problems, self.overflow) = (Vec::new(), false);
        }
        let problem = if is_moot {
            None
        } else if self.problems.len() >= bounds::PROBLEMS {
            self.overflow = true;
            None
        } else {
            self.problems.push(self.problem(severity, at, message));
            self.problems.last_mut()
        };
        Added { problem, compared: &mut self.compared }
    }

    fn problem(&self, severity: Severity, at: &At<'_>, message: String) -> Problem {
        let place = self.place(at);
        Problem {
            severity,
            message,
            hint: None,
            path: at.path(),
            file: self.file.clone(),
            line: place.map(|place| place.line),
            column: place.map(|place| place.column),
            excerpt: None,
        }
    }

    /// A scalar as the file has it, with its variables not filled in.
    pub(crate) fn written(&self, at: &At<'_>) -> Option<&str> {
        Some(&at.find(self.root.as_ref()?).0?.scalar()?.text)
    }

    /// Where a scalar stands, or else the key of a map or list, or of what should have held this.
    fn place(&self, at: &At<'_>) -> Option<Place> {
        let (node, key) = at.find(self.root.as_ref()?);
        let scalar = node.filter(|node| node.scalar().is_some_and(|scalar| !scalar.is_null()));
        scalar.map(|node| node.place).or(key)
    }
}

/// Whether a line looks as if a credential was pasted into it, as under a made-up key `api_key`.
fn names_secret(line: &str) -> bool {
    let line = line.to_ascii_lowercase().replace(['_', '-', '"'], "");
    let in_url = line.split_once("://").is_some_and(|(_, rest)| rest.contains(['@', '?']));
    // `token: 500` is more likely a misspelt limit.
    let long = |value: &str| value.split_whitespace().next().is_some_and(|word| word.len() >= 16);
    let values = ["key:", "token:", "secret:", "bearer "].map(|word| line.split_once(word));
    in_url
        || line.contains("apikey")
        || line.contains("password:")
        || values.iter().flatten().any(|(_, value)| long(value))
}
