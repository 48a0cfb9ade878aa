//! Keeps this node's slice of one shared limit as large as its work needs, and no larger.

use std::{collections::HashMap, sync::Arc, time::Duration};

use remuda_budget::{Amount, Demand, Slice, Slices};
use tokio::{
    sync::Notify,
    time::{Instant, sleep},
};

use super::Site;
use crate::bank::Purse;

/// How often a holder writes, to show that it lives and to hear of the others.
const BEAT: Duration = Duration::from_millis(500);
/// The same while any holder waits for another, and after an error. Chance keeps them out of step.
const HASTE: Duration = Duration::from_millis(50);

/// What spends from a slice.
pub(super) trait Borrower {
    /// Lowers its slice to what `resize` makes of its demand, with nothing taken in between.
    fn revise(&self, resize: &mut dyn FnMut(Demand) -> Amount);

    /// Takes a slice that has been stored, and was `asked` for at this time.
    fn grant(&self, slice: Slice, asked: Instant);

    /// Wakes when something, here or in another borrower, has begun to wait for a larger slice.
    fn lacking(&self) -> &Notify;

    /// Whether it needs no slice any more.
    fn is_done(&self, demand: Demand) -> bool;
}

impl Borrower for Arc<Purse> {
    fn revise(&self, resize: &mut dyn FnMut(Demand) -> Amount) {
        Purse::revise(self, resize);
    }

    fn grant(&self, slice: Slice, _: Instant) {
        Purse::grant(self, slice);
    }

    fn lacking(&self) -> &Notify {
        Purse::lacking(self)
    }

    fn is_done(&self, _: Demand) -> bool {
        Arc::strong_count(self) == 1
    }
}

pub(super) struct Steward {
    pub(super) site: Site,
    pub(super) name: String,
    pub(super) limit: Amount,
    /// What a new record begins with.
    pub(super) spent: Amount,
    /// For a limit whose use passes, such as a rate: how long that takes.
    pub(super) lapse: Option<Duration>,
}

/// The latest beat of each holder, and when it was first seen.
type Heard = HashMap<u64, (u64, Instant)>;

impl Steward {
    /// Ends once `borrower` is done or the node closes, and the record says so.
    pub(super) async fn keep(&self, borrower: &impl Borrower) {
        let (me, mut heard, mut known) = (remuda_types::random_bits(), Heard::new(), None);
        let mut conflicts = 0;
        loop {
            let Some((revision, mut slices)) = self.latest(known.take()).await else {
                pause().await;
                continue;
            };
            self.drop_silent(&mut slices, &mut heard, me);
            let (mut lacking, asked) = (borrower.lacking().notified(), Instant::now());
            let mut slice = None;
            borrower.revise(&mut |demand| {
                slice = self.resize(&mut slices, me, demand, borrower.is_done(demand));
                slice.map_or(Amount::default(), |slice| slice.most)
            });
            let record = serde_json::to_vec(&slices).unwrap_or_default();
            let Ok(Some(revision)) = self.site.commons.swap(&self.name, (revision, record)).await
            else {
                // Mostly the record had only changed since its last beat.
                conflicts += 1;
                if conflicts > 2 {
                    pause().await;
                }
                continue;
            };
            (known, conflicts) = (Some((revision, slices)), 0);
            let Some(slice) = slice else { return };
            borrower.grant(slice, asked);
            let lacks = async {
                loop {
                    lacking.await;
                    lacking = borrower.lacking().notified();
                    if is_waiting(borrower) {
                        return;
                    }
                }
            };
            tokio::select! {
                () = pause(), if slice.is_contended => {}
                () = lacks, if !slice.is_contended => {}
                () = sleep(BEAT.min(self.site.commons.lease() / 4)) => {}
                () = self.site.closing.cancelled() => {}
            }
        }
    }

    async fn latest(&self, known: Option<(u64, Slices)>) -> Option<(u64, Slices)> {
        if known.is_some() {
            return known;
        }
        Some(match self.site.commons.read(&self.name).await.ok()? {
            (revision, record) if record.is_empty() => (revision, Slices::after(self.spent)),
            (revision, record) => (revision, serde_json::from_slice(&record).ok()?),
        })
    }

    /// Gives `None` if this is the holder's last word.
    fn resize(&self, slices: &mut Slices, me: u64, demand: Demand, is_done: bool) -> Option<Slice> {
        let Demand { spent, held, .. } = demand;
        if !is_done && !self.site.closing.is_cancelled() {
            return Some(slices.lease(me, self.limit, demand));
        }
        if self.lapse.is_some() && held != Amount::default() {
            // It still counts, until the others find the holder silent.
            slices.lease(me, Amount::default(), Demand { held, ..Demand::default() });
        } else {
            slices.leave(me, spent + held);
        }
        None
    }

    fn drop_silent(&self, slices: &mut Slices, heard: &mut Heard, me: u64) {
        let now = Instant::now();
        let longest = self.site.commons.lease() + self.lapse.unwrap_or_default();
        let others = slices.beats().filter(|&(holder, _)| holder != me);
        let since = |(holder, beat)| {
            let same = heard.get(&holder).filter(|(last, _)| *last == beat);
            (holder, same.copied().unwrap_or((beat, now)))
        };
        *heard = others.map(since).collect();
        for (&holder, _) in heard.iter().filter(|(_, (_, since))| now - *since > longest) {
            match self.lapse {
                Some(_) => slices.leave(holder, Amount::default()),
                None => slices.write_off(holder),
            }
        }
    }
}

pub(super) fn is_waiting(borrower: &impl Borrower) -> bool {
    let mut waiting = Amount::default();
    borrower.revise(&mut |demand| {
        waiting = demand.waiting;
        Amount::UNLIMITED
    });
    waiting != Amount::default()
}

pub(super) async fn pause() {
    sleep(HASTE.mul_f64(0.5 + fastrand::f64())).await;
}
