//! Holds an input, or one of a supervisor's tasks, back until its pool is likely to cover it.

use std::sync::Arc;

use parking_lot::Mutex;
use remuda_budget::{Amount, Guess, Pace};
use tokio::sync::Notify;

use crate::bank::Purse;

pub(crate) struct Pacer {
    pool: Arc<Purse>,
    pace: Mutex<Pace>,
    /// They ask one at a time, in order of arrival.
    line: tokio::sync::Mutex<()>,
    ended: Notify,
}

impl Pacer {
    /// A pacer for what `pool` has left now.
    pub(crate) fn new(pool: Arc<Purse>) -> Self {
        Self {
            pace: Mutex::new(Pace::new(pool.room())),
            pool,
            line: tokio::sync::Mutex::new(()),
            ended: Notify::new(),
        }
    }

    pub(crate) fn renew(&self) {
        self.pace.lock().renew(self.pool.room());
        self.ended.notify_one();
    }

    pub(crate) fn set_aside(&self, aside: bool) {
        self.pace.lock().set_aside(aside);
        self.ended.notify_one();
    }

    fn try_start(&self, guess: Guess) -> bool {
        let pace = &mut *self.pace.lock();
        self.pool.even_room().into_iter().for_each(|room| pace.renew(room));
        pace.try_start(guess, self.pool.room())
    }

    pub(crate) async fn start(&self, guess: Guess) -> Paced<'_> {
        let _front = self.line.lock().await;
        while !self.try_start(guess) {
            self.ended.notified().await;
        }
        Paced { pacer: self, cost: Amount::default(), whole: false }
    }
}

/// Work under way. Its fields are reported when it is dropped.
pub(crate) struct Paced<'a> {
    pacer: &'a Pacer,
    pub(crate) cost: Amount,
    pub(crate) whole: bool,
}

impl Drop for Paced<'_> {
    fn drop(&mut self) {
        self.pacer.pace.lock().end(self.cost, self.whole);
        self.pacer.ended.notify_one();
    }
}
