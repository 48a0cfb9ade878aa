//! Encoded spans on their way out.
//!
//! No finite queue can both lose nothing and never slow its producer, so the receiver's state decides.
//! While it is answering, a backlog holds new work back. Once it is not, the oldest spans are dropped.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use parking_lot::{Condvar, Mutex, MutexGuard};
use remuda_journal::Journal;
use remuda_types::RunId;
use tokio::sync::Notify;

/// With its envelope, within the 1 MiB that nginx lets through by default. gRPC servers take 4 MiB.
pub(super) const BATCH_BYTES: usize = 1_000_000;
/// The first request is small, so that it is soon known whether the receiver answers.
const FIRST_SPANS: u64 = 128;
/// The range of the backlog at which work is held back.
const HIGH_WATER: (usize, usize) = (1 << 20, 4 << 20);
/// What is kept for a receiver that is not answering.
const WHILE_DOWN: usize = 8 << 20;
/// What is kept for one that is. Work that is under way ends its spans whatever the backlog.
const WHILE_UP: usize = 256 << 20;

/// What has become of the spans that were to be exported.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Delivery {
    /// Those that a receiver has accepted.
    pub delivered: u64,
    /// Those that are on their way.
    pub queued: u64,
    /// Those that were turned down or given up on.
    pub lost: u64,
    /// What last went wrong with spans.
    pub why: Option<String>,
    /// Why a receiver that takes metrics lacks some, unless later ones have made up for those.
    pub metrics_lost: Option<String>,
}

/// How far the spans of a stored run have come.
pub(super) struct Cursor {
    pub(super) run: RunId,
    pub(super) journal: Arc<dyn Journal>,
    /// The spans that were ended by events before this number have been queued.
    queued: AtomicU64,
}

impl Cursor {
    /// The number of the first event whose spans neither this process nor another has taken care of.
    pub(super) fn unsent(&self) -> u64 {
        self.queued.load(Relaxed).max(self.journal.exported(&self.run))
    }
}

/// A run, and the number of the first of its events with spans that come later.
pub(super) type Mark = (Arc<Cursor>, u64);

#[derive(Default)]
pub(super) struct Batch {
    /// The spans, as the repeated field of a message.
    pub(super) bytes: Vec<u8>,
    pub(super) spans: u32,
    pub(super) marks: BTreeMap<RunId, Mark>,
}

#[derive(Default)]
pub(super) struct State {
    batches: VecDeque<Batch>,
    bytes: usize,
    high_water: usize,
    /// Whether the receiver is not to be waited for.
    is_down: bool,
    pub(super) delivery: Delivery,
    pub(super) flushing: u32,
    /// How many flushes have asked for metrics, and how many of those are no longer waited for.
    pub(super) metrics_asked: u64,
    pub(super) metrics_settled: u64,
    /// Counts the times that all was given up on, which ends the request under way.
    pub(super) abandoned: u64,
    pub(super) is_closed: bool,
}

pub(super) struct Queue {
    state: Mutex<State>,
    batch_spans: u32,
    congested: AtomicBool,
    cursors: Mutex<BTreeMap<RunId, Weak<Cursor>>>,
    /// For tasks and for threads.
    changed: (Notify, Condvar),
}

impl State {
    pub(super) fn has_spans(&self) -> bool {
        !self.batches.is_empty()
    }

    /// Whether there is a batch that is not worth adding to.
    pub(super) fn is_ripe(&self) -> bool {
        self.batches.len() > 1 || self.flushing > 0 || self.is_congested()
    }

    pub(super) fn are_metrics_due(&self) -> bool {
        self.metrics_settled < self.metrics_asked
    }

    fn ended(&self) -> u64 {
        self.delivery.delivered + self.delivery.lost
    }

    fn is_congested(&self) -> bool {
        !self.is_down && self.bytes > self.high_water
    }

    pub(super) fn take(&mut self) -> Option<Batch> {
        self.batches.pop_front().inspect(|batch| self.bytes -= batch.bytes.len())
    }

    /// Counts the end of so many spans.
    pub(super) fn settle(&mut self, delivered: u64, lost: u64) {
        self.delivery.queued = self.delivery.queued.saturating_sub(delivered + lost);
        self.delivery.delivered += delivered;
        self.delivery.lost += lost;
    }

    /// The receiver is answering, and takes so many bytes in the time that a flush can spare.
    pub(super) fn mark_up(&mut self, bytes: usize) {
        (self.is_down, self.high_water) = (false, bytes.clamp(HIGH_WATER.0, HIGH_WATER.1));
    }

    pub(super) fn mark_down(&mut self) {
        self.is_down = true;
    }

    /// Gives up on all that is queued or under way.
    pub(super) fn abandon(&mut self) {
        self.settle(0, self.delivery.queued);
        (self.batches, self.bytes) = Default::default();
        self.abandoned += 1;
    }
}

impl Queue {
    pub(super) fn new(batch_spans: u32) -> Self {
        let state = Mutex::new(State { high_water: HIGH_WATER.1, ..State::default() });
        let (congested, cursors, changed) = Default::default();
        Self { state, batch_spans, congested, cursors, changed }
    }

    /// The cursor of `run`, which an earlier session in this process may have left with spans queued.
    pub(super) fn cursor(&self, run: &RunId, journal: &Arc<dyn Journal>) -> Arc<Cursor> {
        let mut cursors = self.cursors.lock();
        if cursors.len().is_power_of_two() {
            cursors.retain(|_, cursor| cursor.strong_count() > 0);
        }
        cursors.get(run).and_then(Weak::upgrade).unwrap_or_else(|| {
            let (run, journal) = (run.clone(), journal.clone());
            let cursor = Arc::new(Cursor { run, journal, queued: AtomicU64::new(0) });
            cursors.insert(cursor.run.clone(), Arc::downgrade(&cursor));
            cursor
        })
    }

    /// Adds one encoded span, with which its run has come as far as `mark`.
    pub(super) fn push(&self, span: &[u8], mark: Option<(&Arc<Cursor>, u64)>) {
        let mut state = self.state.lock();
        let was = (state.batches.len(), state.is_congested());
        state.delivery.queued += 1;
        if state.is_closed {
            return state.settle(0, 1);
        }
        let has_room = |batch: &Batch| {
            batch.spans < self.batch_spans && batch.bytes.len() + span.len() <= BATCH_BYTES
        };
        let is_second = state.ended() + state.delivery.queued == FIRST_SPANS + 1;
        if is_second || !state.batches.back().is_some_and(has_room) {
            if state.bytes > if state.is_down { WHILE_DOWN } else { WHILE_UP } {
                // The oldest, since a span ends after its children: what is kept has its parents.
                let dropped = state.take().map_or(0, |batch| batch.spans);
                state.settle(0, dropped.into());
                state.delivery.why.get_or_insert_with(|| "the receiver fell too far behind".into());
            }
            state.batches.back_mut().into_iter().for_each(|full| full.bytes.shrink_to_fit());
            state.batches.push_back(Batch::default());
        }
        state.bytes += span.len();
        if let Some(batch) = state.batches.back_mut() {
            batch.bytes.extend_from_slice(span);
            batch.spans += 1;
            if let Some((cursor, seq)) = mark {
                cursor.queued.store(seq, Relaxed);
                match batch.marks.get_mut(&cursor.run) {
                    Some(mark) => mark.1 = seq,
                    None => drop(batch.marks.insert(cursor.run.clone(), (cursor.clone(), seq))),
                }
            }
        }
        if was != (state.batches.len(), state.is_congested()) {
            self.announce(state);
        }
    }

    pub(super) fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.state.lock();
        let changed = change(&mut state);
        self.announce(state);
        changed
    }

    fn announce(&self, state: MutexGuard<'_, State>) {
        self.congested.store(state.is_congested(), Relaxed);
        drop(state);
        self.changed.0.notify_waiters();
        self.changed.1.notify_all();
    }

    pub(super) fn read<T>(&self, read: impl FnOnce(&State) -> T) -> T {
        read(&self.state.lock())
    }

    pub(super) async fn until(&self, holds: impl Fn(&State) -> bool) {
        loop {
            let changed = self.changed.0.notified();
            if self.read(&holds) {
                return;
            }
            changed.await;
        }
    }

    pub(super) fn is_congested(&self) -> bool {
        self.congested.load(Relaxed)
    }

    pub(super) async fn relief(&self) {
        self.until(|state| !state.is_congested()).await;
    }

    pub(super) fn block_until_relief(&self) {
        if self.is_congested() {
            self.changed.1.wait_while(&mut self.state.lock(), |state| state.is_congested());
        }
    }

    pub(super) fn delivery(&self) -> Delivery {
        self.read(|state| state.delivery.clone())
    }

    pub(super) fn flush(&self, limit: Duration, metrics: bool) -> Delivery {
        // Not the spans that other runs add meanwhile, of which there may be no end.
        let (goal, asked) = self.change(|state| {
            state.flushing += 1;
            state.metrics_asked += u64::from(metrics);
            (state.ended() + state.delivery.queued, state.metrics_asked)
        });
        let mut state = self.state.lock();
        let is_left = |state: &mut State| state.ended() < goal || state.metrics_settled < asked;
        self.changed.1.wait_while_for(&mut state, is_left, limit);
        let late = || format!("the receiver had not taken them after {limit:?}");
        if state.ended() < goal {
            state.abandon();
            state.delivery.why.get_or_insert_with(late);
        }
        if state.metrics_settled < asked {
            state.metrics_settled = asked;
            state.delivery.metrics_lost = Some(late());
        }
        state.flushing -= 1;
        let delivery = state.delivery.clone();
        self.announce(state);
        delivery
    }

    pub(super) fn close(&self) {
        self.change(|state| {
            state.abandon();
            state.is_closed = true;
        });
    }
}
