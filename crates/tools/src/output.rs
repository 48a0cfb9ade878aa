//! What a call gives back, and the limits on it.

use std::time::Duration;

use remuda_team::ToolSpec;
use remuda_types::{CallStatus, Effect, Images};
use serde::{Deserialize, Serialize};

/// The result of running a tool.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Output {
    /// How the call ended. `Refused` is a confinement that only running it could find.
    pub status: CallStatus,
    /// What the model reads.
    pub content: String,
    /// What kind of error it is, if it is more than one for the model to read.
    pub trouble: Option<Trouble>,
    /// The pictures that come with it. The engine checks them, and tells the model of any it leaves out.
    pub images: Images,
}

/// What is to be done about an error, where telling the model is not all.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Trouble {
    /// It may pass, so an idempotent call can be tried again.
    Passing,
    /// The call timed out or died before it gave a result.
    Interrupted,
    /// Nothing that a model does can mend it, so the task fails.
    Fatal,
}

impl Output {
    /// A call that succeeded.
    pub fn ok(content: impl Into<String>) -> Self {
        let images = Images::default();
        Self { status: CallStatus::Ok, content: content.into(), trouble: None, images }
    }

    /// One that ran and failed.
    pub fn error(content: impl Into<String>) -> Self {
        Self { status: CallStatus::Error, ..Self::ok(content) }
    }

    pub(crate) fn troubled(content: impl Into<String>, trouble: Option<Trouble>) -> Self {
        Self { trouble, ..Self::error(content) }
    }

    /// One that was found to be out of bounds.
    pub fn refused(content: impl Into<String>) -> Self {
        Self { status: CallStatus::Refused, ..Self::ok(content) }
    }
}

/// The limits on one call of a tool.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Bounds {
    pub(crate) timeout: Duration,
    pub(crate) max_result_bytes: usize,
    /// Whether a call that stops half way leaves nothing behind.
    harmless: bool,
}

impl Bounds {
    pub(crate) fn new(spec: &ToolSpec, effect: Option<Effect>) -> Self {
        Self {
            timeout: spec.timeout(),
            max_result_bytes: usize::try_from(spec.max_result_bytes()).unwrap_or(usize::MAX),
            // Nobody here knows what a remote agent does with a task.
            harmless: spec
                .remote
                .as_ref()
                .map_or(effect.is_some_and(Effect::is_harmless), |it| it.1.idempotent),
        }
    }

    /// The result of a call that ended without giving one.
    pub(crate) fn interrupted(&self, how: &str) -> Output {
        if self.harmless {
            return Output::troubled(format!("The tool {how}."), Some(Trouble::Interrupted));
        }
        let content = format!(
            "The tool {how}. Whether it took effect is not known, so do not simply repeat the call."
        );
        Output {
            status: CallStatus::Unknown,
            ..Output::troubled(content, Some(Trouble::Interrupted))
        }
    }

    pub(crate) fn timed_out(&self) -> Output {
        self.interrupted(&format!("timed out after {:?}", self.timeout))
    }

    /// Cuts a result that is over the limit, and says so.
    pub(crate) fn cut(&self, mut output: Output) -> Output {
        if output.content.len() > self.max_result_bytes {
            let kept = &output.content[..output.content.floor_char_boundary(self.max_result_bytes)];
            let rest = if self.harmless {
                "For the rest, call again and ask for less at a time."
            } else {
                "The call has run, so do not repeat it for the rest: look that up with another tool."
            };
            output.content =
                format!("{kept}\n[The result was cut after {} bytes. {rest}]", kept.len());
        }
        output
    }
}
