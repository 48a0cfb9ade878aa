//! How a command ends.

use std::{
    fmt::{self, Display},
    io,
    path::Path,
};

use remuda::Status;
use remuda_team::{Problem, Problems, printable};
use serde::Serialize;
use serde_json::{Value, json};

use crate::{out, secrets, text};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Exit {
    Success = 0,
    Failed = 1,
    Invalid = 2,
    Stopped = 3,
    Waiting = 4,
    Threshold = 5,
    Cancelled = 130,
}

impl From<Status> for Exit {
    fn from(status: Status) -> Self {
        match status {
            Status::Completed => Self::Success,
            Status::Failed => Self::Failed,
            Status::Stopped => Self::Stopped,
            Status::Waiting => Self::Waiting,
            Status::Cancelled => Self::Cancelled,
        }
    }
}

/// Bad usage, a bad team or bad input. Nothing has been spent.
#[derive(Serialize)]
#[serde(tag = "status", rename = "invalid")]
pub(crate) struct Invalid {
    reason: String,
    problems: Vec<Value>,
    /// All of the above, safe for a terminal.
    #[serde(skip)]
    shown: String,
}

impl Invalid {
    pub(crate) fn new(message: impl Display) -> Self {
        Self::placed(None, None, &message.to_string())
    }

    pub(crate) fn in_file(file: &Path, line: Option<usize>, message: impl Display) -> Self {
        let file = if file == "-" { "stdin".into() } else { file.to_string_lossy() };
        Self::placed(Some(&file), line, &message.to_string())
    }

    pub(crate) fn unwritable(file: &Path, error: &io::Error) -> Self {
        Self::in_file(file, None, format_args!("cannot be written: {error}"))
    }

    /// One problem, in the shape that those of a team have.
    fn placed(file: Option<&str>, line: Option<usize>, message: &str) -> Self {
        let reason = match (file, line) {
            (Some(file), Some(line)) => format!("{file}, line {line}: {message}"),
            (Some(file), None) => format!("{file}: {message}"),
            (None, _) => message.to_owned(),
        };
        let problem = json!({
            "severity": "error", "message": message, "hint": null,
            "path": "", "file": file, "line": line, "column": null,
        });
        let shown = format!("{} {}", text::paint("error:").red().bold(), printable(&reason));
        Self { reason, problems: vec![problem], shown }
    }

    pub(crate) fn hint(mut self, hint: impl Display) -> Self {
        let hint = hint.to_string();
        self.shown += &format!("\n  hint: {}", printable(&hint));
        if let Some(problem) = self.problems.last_mut() {
            problem["hint"] = hint.into();
        }
        self
    }

    pub(crate) fn usage(error: &clap::Error) -> Self {
        let whole = error.render().to_string();
        let first = whole.split("\n\n").next().unwrap_or_default().trim_start_matches("error:");
        let reason = first.split_whitespace().collect::<Vec<_>>().join(" ");
        Self { shown: text::lines(whole.trim_end()), ..Self::new(reason) }
    }

    pub(crate) fn team(problems: &[Problem]) -> Self {
        let first = problems.first().map(text::headline).unwrap_or_default();
        let reason = match problems.len() {
            0 | 1 => first,
            count => format!("{first} (and {} more)", count - 1),
        };
        let shown = text::problems(problems);
        Self { reason, problems: problems.iter().map(|problem| json!(problem)).collect(), shown }
    }

    pub(crate) fn show(&self, json: bool) -> Exit {
        out::note(secrets::mask(&self.shown));
        if json {
            out::settle(out::json(&secrets::masker().mask_json(&json!(self))), Exit::Invalid);
        }
        Exit::Invalid
    }
}

impl Display for Invalid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.reason)
    }
}

impl From<remuda::JournalError> for Invalid {
    fn from(error: remuda::JournalError) -> Self {
        Self::new(error)
    }
}

impl From<Problems> for Invalid {
    fn from(problems: Problems) -> Self {
        Self::team(&problems)
    }
}

impl From<remuda::Error> for Invalid {
    fn from(error: remuda::Error) -> Self {
        match error {
            remuda::Error::Team(problems) => problems.into(),
            // A server's stderr has lines of its own.
            remuda::Error::Tool(_) => {
                let shown = format!(
                    "{} {}",
                    text::paint("error:").red().bold(),
                    text::lines(&error.to_string())
                );
                Self { shown, ..Self::new(error) }
            }
            remuda::Error::Unlimited(_) => {
                Self::new(error).hint("or give --tokens, --usd or --model-calls")
            }
            _ => Self::new(error),
        }
    }
}
