//! When a pool can afford to start one more input.
//!
//! Serving the oldest input first settles who gets budget that is free now. It cannot stop a
//! thousand young inputs from each spending one call while the old ones wait on a tool, after which
//! none has enough left to finish. So an input starts only when the pool is likely to cover it
//! along with those that are under way. This decides order alone: the ledger enforces the limit.

use crate::Amount;

/// Until an input has finished, each is expected to cost this many of its first reservation.
const FIRST_GUESS_CALLS: u64 = 4;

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

    /// Starts an input whose first call reserves `first_call`, unless it should wait for another to
    /// end. `spent` is all that the pool has been charged.
    pub fn try_start(&mut self, first_call: Amount, spent: Amount) -> bool {
        let each = match self.finished {
            0 => first_call * FIRST_GUESS_CALLS,
            finished => self.finished_cost.map(|cost| cost.div_ceil(finished)),
        };
        let promised = self.finished_cost + self.cut_short_cost + each * self.active;
        let room = self.limit - promised.zip(spent, u64::max);
        let starts = self.active == 0 || each.exceeds(room).is_none();
        self.active += u64::from(starts);
        starts
    }

    /// Ends an input that cost this much, and either ran its course or was cut short.
    pub fn end(&mut self, cost: Amount, whole: bool) {
        self.active = self.active.saturating_sub(1);
        self.finished += u64::from(whole);
        let total = if whole { &mut self.finished_cost } else { &mut self.cut_short_cost };
        *total = *total + cost;
    }
}
