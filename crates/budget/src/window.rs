//! So much in any period, where a quantity can be corrected afterwards.

use std::{collections::VecDeque, time::Duration};

use remuda_types::Rate;

/// What was taken in the last period. A cell-rate limiter would be smaller, but could not give back
/// the tokens that a call reserved and did not use.
#[derive(Debug)]
pub struct Window {
    rate: Rate,
    taken: VecDeque<(Duration, u64)>,
    sum: u64,
    /// The number of the first entry in `taken`.
    first: u64,
}

impl Window {
    /// An empty window.
    pub fn new(rate: Rate) -> Self {
        Self { rate, taken: VecDeque::new(), sum: 0, first: 0 }
    }

    /// When to ask again, unless `quantity` fits now. One that is above the whole limit fits an
    /// empty window: it is an upper bound, and the provider has the last say.
    pub(crate) fn blocked_until(&mut self, now: Duration, quantity: u64) -> Option<Duration> {
        let used = self.used(now);
        let fits = used == 0 || used.saturating_add(quantity) <= self.rate.count.get().into();
        self.frees_at().filter(|_| !fits)
    }

    /// What was taken in the period up to `now`.
    pub fn used(&mut self, now: Duration) -> u64 {
        let period = self.rate.period;
        while let Some((_, expired)) = self.taken.pop_front_if(|(at, _)| *at + period <= now) {
            self.sum = self.sum.saturating_sub(expired);
            self.first += 1;
        }
        self.sum
    }

    /// When its oldest entry stops counting.
    pub fn frees_at(&self) -> Option<Duration> {
        self.taken.front().map(|(at, _)| *at + self.rate.period)
    }

    /// Takes `quantity`, and gives the number of the entry.
    pub fn take(&mut self, now: Duration, quantity: u64) -> u64 {
        self.taken.push_back((now, quantity));
        self.sum = self.sum.saturating_add(quantity);
        self.first + self.taken.len() as u64 - 1
    }

    /// Changes the quantity of an entry, unless that has stopped counting.
    pub fn correct(&mut self, entry: u64, quantity: u64) {
        let at = entry.checked_sub(self.first);
        if let Some((_, taken)) = at.and_then(|at| self.taken.get_mut(at as usize)) {
            self.sum = self.sum.saturating_sub(*taken).saturating_add(quantity);
            *taken = quantity;
        }
    }
}
