//! Why a model could not be set up or an attempt failed, and whether to try again.

use std::time::Duration;

use remuda_types::{Fault, Tokens};

use crate::patience::Limit;

/// A server that asks for a longer wait than this is not tried again.
const LONGEST_WAIT: Duration = Duration::from_secs(120);
const FIRST_BACKOFF: Duration = Duration::from_millis(500);
/// The backoff stops growing at eight seconds.
const DOUBLINGS: u32 = 4;
const JITTER: f64 = 0.25;

/// A model cannot be used as it is configured.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("model `{model}`: {problem}")]
pub struct SetupError {
    /// The team's name for the model.
    pub model: String,
    /// What is wrong.
    pub problem: String,
}

/// One attempt that gave no reply.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    /// One bounded line with the endpoint's host, the status and the server's own words.
    pub message: String,
    /// What went wrong.
    pub kind: FailureKind,
    /// What it cost.
    pub billed: Billed,
    /// Whether another attempt may do better.
    pub retry: Retry,
}

/// What went wrong in an attempt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FailureKind {
    /// No connection could be made.
    Connect,
    /// The server gave this error status, in its status line or within its reply.
    Status(u16),
    /// The model took longer than this key allows.
    Stalled(&'static str),
    /// The reply was cut off, unreadable or too large.
    Broken,
    /// The conversation does not fit the model's context window.
    Overflow,
    /// The server gave this status for a part of the request that has now been taken out, so the
    /// request can go again at once.
    Mended(u16),
}

/// What a failed attempt cost.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Billed {
    /// It got an error status, or never connected.
    Nothing,
    /// It may have been processed.
    Unknown,
    /// The provider gave its count.
    Reported(Tokens),
}

/// Whether and when to try again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Retry {
    /// The same request would fail again.
    Never,
    /// After a wait that grows with each retry.
    Backoff,
    /// No sooner than the server asked.
    After(Duration),
}

impl Failure {
    /// How long to wait before the next attempt, or `None` if there should be none. `random`, from
    /// 0 to 1, spreads out callers that failed together. The caller limits the number of retries.
    pub fn delay(&self, retries_so_far: u32, random: f64) -> Option<Duration> {
        let jitter = if random.is_nan() { 0.0 } else { random.clamp(0.0, 1.0) * JITTER };
        match self.retry {
            Retry::Never => None,
            Retry::After(wait) => (wait <= LONGEST_WAIT).then(|| wait + wait.mul_f64(jitter)),
            Retry::Backoff => {
                Some((FIRST_BACKOFF * (1 << retries_so_far.min(DOUBLINGS))).mul_f64(1.0 - jitter))
            }
        }
    }

    pub(crate) fn broken(message: impl Into<String>) -> Self {
        Self {
            message: message.into(),
            kind: FailureKind::Broken,
            billed: Billed::Unknown,
            retry: Retry::Backoff,
        }
    }

    /// This failure, billed at the provider's count if it gave one.
    pub(crate) fn at_a_cost(self, tokens: Option<Tokens>) -> Self {
        Self { billed: tokens.map_or(self.billed, Billed::Reported), ..self }
    }

    /// This failure, to be retried no sooner than the server asked, if it did and a retry may help.
    pub(crate) fn after(self, wait: Option<Duration>) -> Self {
        let asked = wait.filter(|_| self.retry != Retry::Never);
        Self { retry: asked.map_or(self.retry, Retry::After), ..self }
    }

    pub(crate) fn stalled((time, key): Limit) -> Self {
        let what = if key == "limits.reply_time" { "no whole reply in" } else { "no progress for" };
        let message = format!("{what} {time:?} ({key})");
        Self { kind: FailureKind::Stalled(key), ..Self::broken(message) }
    }

    /// A refusal, judged by its status alone.
    pub(crate) fn status(status: u16, message: String) -> Self {
        let passing = matches!(status, 408 | 409 | 429 | 500..);
        let retry = if passing { Retry::Backoff } else { Retry::Never };
        Self { message, kind: FailureKind::Status(status), billed: Billed::Nothing, retry }
    }
}

impl From<FailureKind> for Fault {
    fn from(kind: FailureKind) -> Self {
        match kind {
            FailureKind::Connect => Self::Connect,
            FailureKind::Status(status) | FailureKind::Mended(status) => Self::Status(status),
            FailureKind::Stalled(_) => Self::Stalled,
            FailureKind::Overflow => Self::Overflow,
            FailureKind::Broken => Self::Other,
        }
    }
}
