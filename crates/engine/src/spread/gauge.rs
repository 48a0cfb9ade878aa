//! A limit whose use passes, shared by all nodes: so many at once, or so many in any period.

use std::{
    sync::{Arc, Once},
    time::Duration,
};

use parking_lot::Mutex;
use remuda_budget::{Amount, Demand, Resource, Slice, Window};
use remuda_runtime::Slots;
use remuda_types::{Rank, Rate};
use tokio::{
    sync::Notify,
    time::{Instant, timeout},
};

use super::{
    Site,
    steward::{Borrower, Steward, is_waiting},
};
use crate::fuse::Epoch;

/// A slice is of the ledger's resources, and any one of them serves for a count.
const UNIT: Resource = Resource::Tokens;

#[derive(Default)]
struct State {
    most: u64,
    /// When the others may take the node for lost, and its slice for theirs.
    until: Option<Instant>,
    /// What is in use is in here if the limit is a rate, and otherwise in `taken`.
    window: Option<Window>,
    taken: u64,
    first: u64,
    waiting: u64,
}

impl State {
    fn used(&mut self, now: Duration) -> u64 {
        self.window.as_mut().map_or(self.taken, |window| window.used(now))
    }
}

pub(super) struct Gauge {
    steward: Steward,
    state: Mutex<State>,
    /// Only the first in line watches the slice.
    front: Slots,
    changed: Notify,
    lacking: Notify,
    started: Once,
    epoch: Epoch,
}

impl Gauge {
    pub(super) fn new(site: &Site, name: String, most: u64, rate: Option<Rate>) -> Arc<Self> {
        Arc::new(Self {
            steward: Steward {
                site: site.clone(),
                name,
                limit: Amount::UNLIMITED.with(UNIT, most),
                spent: Amount::default(),
                lapse: Some(rate.map_or(Duration::ZERO, |rate| rate.period)),
            },
            state: Mutex::new(State { window: rate.map(Window::new), ..State::default() }),
            front: Slots::new(1),
            changed: Notify::new(),
            lacking: Notify::new(),
            started: Once::new(),
            epoch: Epoch::default(),
        })
    }

    /// Takes `quantity`, or the whole limit if that is less.
    pub(super) async fn take(self: &Arc<Self>, rank: Rank, quantity: u64) -> Taken {
        let quantity = quantity.min(self.steward.limit[UNIT]);
        self.state.lock().waiting += quantity;
        let _in_line = InLine(self, quantity);
        self.started.call_once(|| drop(self.steward.site.stewards.spawn(self.clone().serve())));
        let _front = self.front.take(rank).await;
        loop {
            let changed = self.changed.notified();
            match self.try_take(quantity) {
                Ok(entry) => return Taken { gauge: self.clone(), quantity, entry },
                Err(wait) => {
                    self.lacking.notify_waiters();
                    drop(timeout(wait, changed).await);
                }
            }
        }
    }

    /// Gives the window's entry, or the longest to wait before asking again.
    fn try_take(&self, quantity: u64) -> Result<Option<u64>, Duration> {
        let (state, now) = (&mut *self.state.lock(), self.epoch.now());
        let is_valid = state.until.is_some_and(|until| Instant::now() < until);
        if !is_valid || state.used(now) + quantity > state.most {
            state.first = quantity;
            let frees_at = state.window.as_ref().and_then(Window::frees_at);
            return Err(frees_at.map_or(Duration::MAX, |at| at.saturating_sub(now)));
        }
        state.first = 0;
        state.taken += if state.window.is_none() { quantity } else { 0 };
        Ok(state.window.as_mut().map(|window| window.take(now, quantity)))
    }

    /// Holds a slice whenever there is use for one, so that an idle node writes nothing.
    async fn serve(self: Arc<Self>) {
        let closing = &self.steward.site.closing;
        while !closing.is_cancelled() {
            let lacking = self.lacking.notified();
            if is_waiting(&*self) {
                self.steward.keep(&*self).await;
            } else {
                closing.run_until_cancelled(lacking).await;
            }
        }
    }
}

impl Borrower for Gauge {
    fn revise(&self, resize: &mut dyn FnMut(Demand) -> Amount) {
        let state = &mut *self.state.lock();
        let counts = [state.used(self.epoch.now()), state.first.min(state.waiting), state.waiting];
        let [held, first, waiting] = counts.map(|count| Amount::only(UNIT, count));
        let most = resize(Demand { held, first, waiting, spent: Amount::default() });
        state.most = state.most.min(most[UNIT]);
    }

    fn grant(&self, slice: Slice, asked: Instant) {
        let state = &mut *self.state.lock();
        (state.most, state.until) =
            (slice.most[UNIT], Some(asked + self.steward.site.commons.lease()));
        self.changed.notify_waiters();
    }

    fn lacking(&self) -> &Notify {
        &self.lacking
    }

    fn is_done(&self, demand: Demand) -> bool {
        demand == Demand::default()
    }
}

struct InLine<'a>(&'a Gauge, u64);

impl Drop for InLine<'_> {
    fn drop(&mut self) {
        self.0.state.lock().waiting -= self.1;
    }
}

/// A part of a gauge: until it is dropped, or of a rate, for one period.
pub(super) struct Taken {
    gauge: Arc<Gauge>,
    quantity: u64,
    entry: Option<u64>,
}

impl Taken {
    /// Has a rate count what was really used.
    pub(super) fn correct(&self, quantity: u64) {
        if let Some((window, entry)) = self.gauge.state.lock().window.as_mut().zip(self.entry) {
            window.correct(entry, quantity);
        }
    }
}

impl Drop for Taken {
    fn drop(&mut self) {
        if self.entry.is_none() {
            self.gauge.state.lock().taken -= self.quantity;
        }
        self.gauge.changed.notify_waiters();
    }
}
