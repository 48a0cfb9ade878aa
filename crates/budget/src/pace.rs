//! When a pool can afford to start one more input.
//!
//! Serving the oldest input first settles who gets budget that is free now. It cannot stop a
//! thousand young inputs from each spending one call while the old ones wait on a tool, after which
//! none has enough left to finish. So an input starts only when the pool is likely to cover it
//! along with those that are under way. The same goes for the tasks that one supervisor sends out.
//! This decides order alone: the ledger enforces the limit.

use crate::Amount;

/// So many may start on a guess of one call each, so that a small team is never slowed by a guess.
const FREE_STARTS: u64 = 32;

/// What an input is expected to cost, until one has finished.
#[derive(Clone, Copy, Debug, Default)]
pub struct Guess {
    /// What its first call reserves.
    pub first_call: Amount,
    /// How many calls it makes.
    pub calls: u64,
}

/// The inputs that have drawn from one pool.
#[derive(Debug)]
pub struct Pace {
    limit: Amount,
    active: u64,
    finished: u64,
    finished_cost: Amount,
    /// Inputs that were cut short cost less than a whole one, so they stay out of the mean.
    cut_short_cost: Amount,
}

impl Pace {
    /// A pool of this size, with no input yet.
    pub fn new(limit: Amount) -> Self {
        let nothing = Amount::default();
        Self { limit, active: 0, finished: 0, finished_cost: nothing, cut_short_cost: nothing }
    }

    /// Starts an input, unless it should wait for another to end. `room` is what the pool has left.
    pub fn try_start(&mut self, guess: Guess, room: Amount) -> bool {
        let each = match self.finished {
            0 if self.active < FREE_STARTS => guess.first_call,
            0 => guess.first_call * guess.calls,
            finished => self.finished_cost.map(|cost| cost.div_ceil(finished)),
        };
        let promised = self.finished_cost + self.cut_short_cost + each * self.active;
        let room = room.zip(self.limit - promised, u64::min);
        let starts = self.active == 0 || each.exceeds(room).is_none();
        self.active += u64::from(starts);
        starts
    }

    /// Notes that the pool has been refilled, and now has this `room`.
    pub fn renew(&mut self, room: Amount) {
        self.limit = room + self.finished_cost + self.cut_short_cost;
    }

    /// Notes that an input began or ended a wait for a person, during which nothing is kept for it.
    pub fn set_aside(&mut self, aside: bool) {
        self.active = self.active.saturating_add_signed(if aside { -1 } else { 1 });
    }

    /// Ends an input that cost this much, and either ran its course or was cut short.
    pub fn end(&mut self, cost: Amount, whole: bool) {
        self.active = self.active.saturating_sub(1);
        self.finished += u64::from(whole);
        let total = if whole { &mut self.finished_cost } else { &mut self.cut_short_cost };
        *total = *total + cost;
    }
}
