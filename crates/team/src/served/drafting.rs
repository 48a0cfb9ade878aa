//! Contracts for a person to review, from what a server claims about its tools.

use remuda_types::{Effect, Hints};

/// What a tool's annotations suggest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Suggestion {
    /// Its `effect`.
    pub effect: Option<Effect>,
    /// Whether it should have `approval: always`.
    pub always_ask: bool,
    /// What the server claims, in a few words.
    pub claim: &'static str,
}

impl From<Hints> for Suggestion {
    /// A hint that is left out has the protocol's default, which is the worse case. Only a tool that
    /// claims to read and to reach nobody would run unasked, and none is rerun on the server's word.
    fn from(hints: Hints) -> Self {
        let (read_only, destructive) =
            (hints.read_only == Some(true), hints.destructive != Some(false));
        let reaches = hints.open_world != Some(false);
        let (effect, claim) = match (read_only, destructive, reaches) {
            _ if hints == Hints::default() => (None, "says nothing of its effect"),
            (true, _, false) => (Some(Effect::Read), "says that it only reads"),
            (true, _, true) => {
                (Some(Effect::Read), "says that it only reads, but may reach outsiders")
            }
            (false, true, _) => (Some(Effect::Destroy), "says that it may destroy data"),
            (false, false, true) => (Some(Effect::Send), "says that it may act on outsiders"),
            (false, false, false) => (Some(Effect::Write), "says that it adds data"),
        };
        Self { effect, always_ask: read_only && reaches, claim }
    }
}
