//! The closed sets of words in team files and events.

use std::{fmt, num::NonZeroU32, time::Duration};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Declares an enum whose variants are written, read and shown as the given words.
macro_rules! words {
    ($(#[$doc:meta])* $name:ident { $($(#[$variant_doc:meta])* $variant:ident = $word:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(Serialize, Deserialize, JsonSchema)]
        pub enum $name {
            $($(#[$variant_doc])* #[serde(rename = $word)] $variant,)*
        }

        impl $name {
            /// The word for it in files and messages.
            pub const fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $word,)*
                }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.as_str())
            }
        }
    };
}
pub(crate) use words;

words! {
    /// Who follows an edge, and where the answer goes.
    EdgeKind {
        /// The model sends a task and gets the answer back.
        Delegate = "delegate",
        /// The model passes its task on; the answer goes where its own would have gone.
        Handoff = "handoff",
        /// The model sends a task and gets no answer.
        Notify = "notify",
        /// The runtime passes the sender's answer on. No model can skip it.
        Next = "next",
    }
}

words! {
    /// Whose grants apply to the task at the far end of an edge.
    Rights {
        /// The worker's own.
        Own = "own",
        /// Only those that the worker and its caller both have.
        Caller = "caller",
    }
}

words! {
    /// What a tool does to the world, which sets its default treatment.
    Effect {
        /// Touches nothing outside its arguments.
        Compute = "compute",
        /// Reads local data.
        Read = "read",
        /// Reads by sending its arguments to outsiders.
        Fetch = "fetch",
        /// Changes local data.
        Write = "write",
        /// Runs code that the model supplies.
        Execute = "execute",
        /// Sends content to someone.
        Send = "send",
        /// Spends money.
        Spend = "spend",
        /// Deletes or overwrites for good.
        Destroy = "destroy",
        /// Changes permissions or settings.
        Admin = "admin",
    }
}

impl Effect {
    /// Its level of risk, from 0 to 5.
    pub const fn level(self) -> u8 {
        match self {
            Self::Compute => 0,
            Self::Fetch => 1,
            Self::Read => 2,
            Self::Write | Self::Execute => 3,
            Self::Send | Self::Spend | Self::Destroy => 4,
            Self::Admin => 5,
        }
    }

    /// Whether a call that stops half way leaves nothing behind.
    pub const fn is_harmless(self) -> bool {
        matches!(self, Self::Compute | Self::Read | Self::Fetch)
    }
}

words! {
    /// What the gate decided about a call.
    Verdict {
        /// It may run.
        Allow = "allow",
        /// It runs only if a person approves.
        Ask = "ask",
        /// It does not run.
        Deny = "deny",
    }
}

words! {
    /// Whether a circuit breaker lets calls through.
    BreakerState {
        /// It does.
        Closed = "closed",
        /// It does not.
        Open = "open",
        /// It has let one through, to see whether the fault has passed.
        Probing = "probing",
    }
}

/// A part of a whole, such as `25%`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Share {
    millionths: u32,
}

impl Share {
    /// So many hundredths.
    pub fn percent(percent: f64) -> Self {
        Self { millionths: (percent * 1e4).round() as u32 }
    }

    /// This share of `whole`, rounded up so that a share of a little is not nothing.
    pub fn of(self, whole: u64) -> u64 {
        let part = (u128::from(whole) * u128::from(self.millionths)).div_ceil(1_000_000);
        part.try_into().unwrap_or(u64::MAX)
    }
}

impl fmt::Display for Share {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}%", f64::from(self.millionths) / 1e4)
    }
}

/// So many in each period, such as `20/s`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rate {
    /// How many.
    pub count: NonZeroU32,
    /// In how long.
    pub period: Duration,
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.period.as_millis() {
            1_000 => write!(f, "{}/s", self.count),
            60_000 => write!(f, "{}/m", self.count),
            3_600_000 => write!(f, "{}/h", self.count),
            _ => write!(f, "{}/{:?}", self.count, self.period),
        }
    }
}
