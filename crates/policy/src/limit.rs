//! Cumulative limits: what a call would use of each, and whether that much is left.

use std::{collections::BTreeMap, fmt};

use remuda_types::{Findings, ToolId};
use serde_json::Value;

use crate::{
    Amount, Contract, Role, Ruling,
    arguments::{given, text_bytes},
    resource::{self, Key},
};

/// What a limit counts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Measure {
    /// Calls.
    Calls,
    /// The sizes of the numbers at this path in the arguments.
    Sum(String),
    /// The rows of results.
    RowsRead,
    /// The bytes of results.
    BytesRead,
    /// The items and lines of content.
    RowsSent,
    /// The bytes of text in the arguments.
    BytesSent,
}

impl fmt::Display for Measure {
    /// Its key in a team file.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Calls => "calls",
            Self::Sum(path) => return write!(f, "sum.{path}"),
            Self::RowsRead => "rows_read",
            Self::BytesRead => "bytes_read",
            Self::RowsSent => "rows_sent",
            Self::BytesSent => "bytes_sent",
        })
    }
}

/// What a limit is counted over. Each covers all agents together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Per {
    /// The whole run.
    Run,
    /// Each input.
    Input,
    /// Each resource, over the whole run.
    Resource,
}

impl Per {
    /// The keys of a tool under which such limits are.
    pub const fn keys(self) -> &'static [&'static str] {
        match self {
            Self::Run => &["limits"],
            Self::Input => &["limits", "per_input"],
            Self::Resource => &["limits", "per_resource"],
        }
    }
}

/// The most that a tool's calls may add up to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Limit {
    /// What it is counted over.
    pub per: Per,
    /// What it counts.
    pub measure: Measure,
    /// The highest total that is allowed.
    pub most: Amount,
}

impl Limit {
    /// Its key under its tool.
    pub fn key(&self) -> String {
        format!("{}.{}", self.per.keys().join("."), self.measure)
    }

    /// Whether only a call's result shows how much it uses.
    pub(crate) fn is_on_results(&self) -> bool {
        matches!(self.measure, Measure::RowsRead | Measure::BytesRead)
    }

    /// It does not say how much is left, which would tell one input about the others.
    pub(crate) fn refusal(&self, contract: &Contract) -> Ruling {
        let over = match self.per {
            Per::Run => "this run",
            Per::Input => "this input",
            Per::Resource => "one resource",
        };
        let instead = match self.measure {
            Measure::Calls => "Go on without it.",
            _ if self.most == Amount::default() => "Go on without it.",
            _ => "Ask for less, or go on without it.",
        };
        let Self { measure, most, .. } = self;
        let why = format!(
            "This would pass the limit on `{}` for {over} ({measure}: {most}). {instead}",
            contract.name
        );
        Ruling::new(contract.key(self.key()), why)
    }
}

/// One running total: the first of the tools that share it, which of its limits, and for which resource.
pub(crate) type Meter = (ToolId, usize, Option<Key>);

/// What one call adds to each total.
#[derive(Clone, Debug, Default)]
pub(crate) struct Charges(pub(crate) BTreeMap<Meter, Amount>);

impl Charges {
    /// What a call with these arguments uses, and the denial if part of that cannot be told.
    pub(crate) fn of_call(
        contract: &Contract,
        counter: ToolId,
        arguments: &Value,
    ) -> (Self, Option<Ruling>) {
        let (mut charges, mut fault, mut resources) = (Self::default(), None, None);
        for (at, limit) in contract.terms.limits.iter().enumerate() {
            let amount = match &limit.measure {
                Measure::Calls => Amount::whole(1),
                Measure::Sum(path) => sum(arguments, path).unwrap_or_else(|| {
                    let why = format!(
                        "`{path}` counts towards a limit, so it must be a plain number, such as 12.5. Correct it and \
                         call again."
                    );
                    fault = Some(Ruling::new(contract.key(limit.key()), why));
                    Amount::default()
                }),
                Measure::RowsSent => Amount::whole(rows_sent(contract, arguments)),
                Measure::BytesSent => Amount::whole(given(arguments).map(|it| text_bytes(it.1)).sum()),
                Measure::RowsRead | Measure::BytesRead => Amount::default(),
            };
            if limit.per == Per::Resource {
                let keys = resources.get_or_insert_with(|| resource::keys(contract, arguments));
                keys.iter().for_each(|&key| charges.add((counter, at, Some(key)), amount));
            } else {
                charges.add((counter, at, None), amount);
            }
        }
        (charges, fault)
    }

    /// What a result uses.
    pub(crate) fn of_result(contract: &Contract, counter: ToolId, findings: &Findings) -> Self {
        let charge = |(at, limit): (usize, &Limit)| match limit.measure {
            Measure::RowsRead => Some(((counter, at, None), Amount::whole(findings.rows))),
            Measure::BytesRead => Some(((counter, at, None), Amount::whole(findings.bytes))),
            _ => None,
        };
        Self(contract.terms.limits.iter().enumerate().filter_map(charge).collect())
    }

    fn add(&mut self, meter: Meter, amount: Amount) {
        let total = self.0.entry(meter).or_default();
        *total = total.plus(amount);
    }
}

/// `None` unless every value at the path is a number. One that is left out could have any default.
fn sum(value: &Value, path: &str) -> Option<Amount> {
    match value {
        Value::Array(items) => {
            items.iter().try_fold(Amount::default(), |total, it| Some(total.plus(sum(it, path)?)))
        }
        _ if path.is_empty() => Amount::of(value),
        _ => {
            let (step, rest) = path.split_once('.').unwrap_or((path, ""));
            sum(value.get(step)?, rest)
        }
    }
}

/// With no argument that is called content, all but the destinations are.
fn rows_sent(contract: &Contract, arguments: &Value) -> u64 {
    let any_content = contract.arguments.iter().any(|(_, rule)| rule.role == Some(Role::Content));
    let is_content = |name: &str| match contract.rule(name).and_then(|rule| rule.role) {
        Some(role) => role == Role::Content,
        None => !any_content,
    };
    given(arguments).filter(|(name, _)| is_content(name)).map(|(_, value)| rows(value)).sum()
}

/// The items of a list, the lines of a text, or the rows of all that is in an object. A table counts in
/// full wherever it stands: within an item, or written out as JSON in a text.
pub(crate) fn rows(value: &Value) -> u64 {
    Shape { reads_text: true }.rows(value)
}

#[derive(Clone, Copy)]
struct Shape {
    /// Only one layer of text is read as JSON, which bounds the work.
    reads_text: bool,
}

impl Shape {
    fn rows(self, value: &Value) -> u64 {
        // One line of text is a cell, and several may be a table.
        let nested = |value: &Value| match value {
            Value::Array(_) | Value::Object(_) => self.rows(value),
            _ => Some(self.rows(value)).filter(|&rows| rows > 1).unwrap_or(0),
        };
        let item = |it: &Value| if it.is_string() { self.rows(it) } else { self.records(it) };
        match value {
            Value::Null => 0,
            Value::String(text) => lines(text).max(self.written(text, Self::rows)),
            Value::Array(items) => items.iter().map(|it| item(it).max(1)).sum(),
            Value::Object(fields) => fields.values().map(nested).sum::<u64>().max(1),
            _ => 1,
        }
    }

    /// The rows of the tables within one item. Its own texts and its lists of plain values are cells.
    fn records(self, value: &Value) -> u64 {
        let is_record = |item: &Value| item.is_array() || item.is_object();
        match value {
            Value::Array(items) if items.iter().any(is_record) => self.rows(value),
            Value::Object(fields) => fields.values().map(|it| self.records(it)).sum(),
            Value::String(text) => self.written(text, Self::records),
            _ => 0,
        }
    }

    fn written(self, text: &str, count: fn(Self, &Value) -> u64) -> u64 {
        let may_be_json = self.reads_text && text.trim_start().starts_with(['[', '{']);
        let value = may_be_json.then(|| serde_json::from_str(text).ok()).flatten();
        value.map_or(0, |value| count(Self { reads_text: false }, &value))
    }
}

pub(crate) fn lines(text: &str) -> u64 {
    let ends = ['\n', '\r', '\u{85}', '\u{2028}', '\u{2029}'];
    text.split(ends).filter(|line| !line.trim().is_empty()).count() as u64
}
