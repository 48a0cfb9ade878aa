//! A semaphore that serves the oldest input first.

use remuda_types::Rank;

use crate::{
    queue::RankQueue,
    sync::{Mutex, oneshot},
};

/// Tells a waiter that one unit of what it waits for is now its own.
pub(crate) type Grant = oneshot::Sender<()>;

/// Hands a unit to the first waiter that is still there, and says whether there was one.
pub(crate) fn hand_over(waiters: &mut RankQueue<Grant>) -> bool {
    std::iter::from_fn(|| waiters.pop()).any(|waiter| waiter.send(()).is_ok())
}

/// Waits for a grant. If the wait is dropped just after the grant came, `give_back` returns it.
pub(crate) async fn granted(grant: oneshot::Receiver<()>, give_back: impl Fn()) {
    struct Waiting<F: Fn()>(oneshot::Receiver<()>, F);

    impl<F: Fn()> Drop for Waiting<F> {
        fn drop(&mut self) {
            self.0.close();
            if self.0.try_recv().is_ok() {
                self.1();
            }
        }
    }

    // The sender lives in a queue that the caller borrows, so it is not dropped unused.
    let _ = (&mut Waiting(grant, give_back).0).await;
}

/// So many places, such as a provider's requests in flight.
pub struct Slots(Mutex<(u32, RankQueue<Grant>)>);

/// One place, until it is dropped.
#[must_use]
pub struct Slot<'a>(&'a Slots);

impl Slots {
    /// So many free places.
    pub fn new(count: u32) -> Self {
        Self(Mutex::new((count, RankQueue::default())))
    }

    /// Takes a place if one is free, which it is only when nobody waits.
    pub fn try_take(&self) -> Option<Slot<'_>> {
        let (free, _) = &mut *self.0.lock();
        *free = free.checked_sub(1)?;
        Some(Slot(self))
    }

    /// Takes a place, after every waiter of an older rank.
    pub async fn take(&self, rank: Rank) -> Slot<'_> {
        let grant = {
            let (free, waiters) = &mut *self.0.lock();
            if let Some(left) = free.checked_sub(1) {
                *free = left;
                return Slot(self);
            }
            let (waiter, grant) = oneshot::channel();
            waiters.push(rank, waiter);
            grant
        };
        granted(grant, || self.release()).await;
        Slot(self)
    }

    fn release(&self) {
        let (free, waiters) = &mut *self.0.lock();
        *free += u32::from(!hand_over(waiters));
    }
}

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        self.0.release();
    }
}
