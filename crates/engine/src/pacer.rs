//! Holds an input back until its pool is likely to cover it.

use parking_lot::Mutex;
use remuda_budget::{Amount, Pace};
use remuda_types::Limits;
use tokio::sync::Notify;

use crate::bank::Purse;

pub(crate) struct Pacer {
    pace: Mutex<Pace>,
    /// Inputs ask one at a time, in order of arrival.
    line: tokio::sync::Mutex<()>,
    ended: Notify,
}

impl Pacer {
    /// A pacer for a pool, if the pool has a limit.
    pub(crate) fn new(limit: Amount, kept: Amount) -> Option<Self> {
        (limit != Limits::default().into()).then(|| Self {
            pace: Mutex::new(Pace::new(limit - kept)),
            line: tokio::sync::Mutex::new(()),
            ended: Notify::new(),
        })
    }

    pub(crate) async fn start(&self, pool: &Purse, first_call: Amount) -> Paced<'_> {
        let _front = self.line.lock().await;
        while !self.pace.lock().try_start(first_call, pool.spent()) {
            self.ended.notified().await;
        }
        Paced { pacer: self, cost: Amount::default(), whole: false }
    }
}

/// An input under way. Its fields are reported when it is dropped.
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
