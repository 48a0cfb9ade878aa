//! How long a model may take. Progress is content, reasoning or a call, and never an open socket.

use std::time::Duration;

use remuda_team::LimitsSpec;

const REPLY_TIME: Duration = Duration::from_secs(15 * 60);

/// A time limit, and the key that sets it.
pub(crate) type Limit = (Duration, &'static str);

/// The three deadlines of one attempt.
#[derive(Clone, Copy, Debug)]
pub struct Patience {
    pub(crate) first: Limit,
    pub(crate) idle: Limit,
    pub(crate) total: Limit,
}

impl From<&LimitsSpec> for Patience {
    fn from(limits: &LimitsSpec) -> Self {
        let idle = (limits.stall, "limits.stall");
        let first = limits.first_token.map_or(idle, |time| (time, "limits.first_token"));
        let total = limits.reply_time.unwrap_or(REPLY_TIME.max(first.0).max(idle.0));
        Self { first, idle, total: (total, "limits.reply_time") }
    }
}

impl Patience {
    /// The limit on a reply that shows no progress until it is whole.
    pub(crate) fn for_silence(&self) -> Limit {
        if self.total.0 < self.first.0 { self.total } else { self.first }
    }
}
