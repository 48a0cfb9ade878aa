//! Finds a task that goes round in circles, from fingerprints of its calls and their outcomes.
//!
//! A turn is stale when each of its calls was made before with the same outcome. That covers repeats
//! and cycles of any length, and spares paging and polling whose arguments or results move on.

use std::hash::BuildHasher;

use foldhash::{HashMap, fast::FixedState};
use remuda_models::fingerprint;
use remuda_types::{CallResult, CallStatus, ToolCall};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Course {
    Onward,
    /// Time to tell the model. It is told before it is ever stopped.
    Circling,
    Stuck,
}

#[derive(Clone, Copy)]
struct Seen {
    first_turn: u32,
    last_turn: u32,
    /// How often it came up in its last turn, and in how many turns.
    in_last_turn: u32,
    turns: u32,
}

#[derive(Default)]
pub(super) struct Loops {
    seen: HashMap<u64, Seen>,
    /// The latest error of each call that has failed.
    errors: HashMap<u64, u64>,
    turn: u32,
    /// How many new side effects have succeeded. After each, a call that failed is worth another try.
    changes: u32,
    /// Whether this turn brought anything new, and anything new that succeeded.
    novel: bool,
    gained: bool,
    /// The most that any one call was repeated in this turn.
    repeats: u32,
    /// In how many turns this turn's most stubborn failure has come up.
    failures: u32,
    streak: u32,
    told: bool,
}

impl Loops {
    /// Takes in a call's result. `changes` says whether its tool has side effects.
    pub(super) fn note(&mut self, call: &ToolCall, result: &CallResult, changes: bool) {
        let hash = FixedState::default();
        let arguments =
            fingerprint(&call.arguments).unwrap_or_else(|| hash.hash_one(&call.arguments));
        let asked = hash.hash_one((&call.name, arguments));
        // A time or a counter in an error does not make it another error.
        let error = || {
            hash.hash_one((&call.name, result.content.replace(|c: char| c.is_ascii_digit(), "")))
        };
        let outcome = match result.status {
            CallStatus::Ok => hash.hash_one(&*result.content),
            // A call that kept failing and is now refused, as by a breaker, is no further on.
            CallStatus::Refused => self.errors.get(&asked).copied().unwrap_or_else(error),
            _ => *self.errors.entry(asked).insert_entry(error()).get(),
        };
        let mut seen = self.count(hash.hash_one((asked, outcome)));
        if result.status == CallStatus::Ok {
            self.changes += u32::from(changes && seen.turns == 1);
        } else {
            let since_last_change = self.count(hash.hash_one((asked, outcome, self.changes)));
            self.failures = self.failures.max(since_last_change.turns);
        }
        if result.status == CallStatus::Refused {
            // The same rule refusing again is nothing new, however the arguments were varied.
            seen = self.count(outcome);
        }
        let novel = seen.first_turn == self.turn;
        self.novel |= novel;
        self.gained |= novel && result.status == CallStatus::Ok;
        self.repeats = self.repeats.max(seen.in_last_turn);
    }

    fn count(&mut self, fingerprint: u64) -> Seen {
        let turn = self.turn;
        let seen = self.seen.entry(fingerprint).or_insert(Seen {
            first_turn: turn,
            last_turn: turn,
            in_last_turn: 0,
            turns: 1,
        });
        if seen.last_turn != turn {
            *seen = Seen { last_turn: turn, in_last_turn: 0, turns: seen.turns + 1, ..*seen };
        }
        seen.in_last_turn += 1;
        *seen
    }

    /// Judges a turn, in which a delegate may itself have been stopped for looping.
    pub(super) fn end_turn(&mut self, limit: u32, delegate_looped: bool) -> Course {
        self.streak = match (delegate_looped && !self.gained, self.novel) {
            (true, _) => self.streak.saturating_add(limit.div_ceil(2)),
            (false, true) => 0,
            (false, false) => self.streak.saturating_add(self.repeats),
        };
        // Other work between two tries at one failing call buys twice as many of them, and no more.
        let repeats = self.streak.max(self.failures / 2);
        (self.turn, self.novel, self.gained, self.repeats, self.failures) =
            (self.turn + 1, false, false, 0, 0);
        match (repeats >= limit / 2, self.told) {
            (true, false) => {
                self.told = true;
                Course::Circling
            }
            (true, true) if repeats >= limit => Course::Stuck,
            _ => Course::Onward,
        }
    }
}
