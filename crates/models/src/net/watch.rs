//! The stall timer.

use std::{
    future::poll_fn,
    pin::Pin,
    task::{Poll, ready},
    time::Duration,
};

use tokio::time::{Instant, Sleep, sleep};

/// Gives up after a time without progress. Progress only notes the time, and the timer is set again
/// when it fires early, so a long stream does not touch the timer wheel for each chunk.
pub(super) struct Watch<'a> {
    timer: Pin<&'a mut Sleep>,
    patience: Duration,
    since: Instant,
}

impl<'a> Watch<'a> {
    /// `timer` must be set to `patience`.
    pub(super) fn new(timer: Pin<&'a mut Sleep>, patience: Duration) -> Self {
        Self { timer, patience, since: Instant::now() }
    }

    pub(super) fn patience(&self) -> Duration {
        self.patience
    }

    pub(super) fn progress(&mut self) {
        self.since = Instant::now();
    }

    /// From now on, waits no longer than `patience`.
    pub(super) fn hurry(&mut self, patience: Duration) {
        if patience < self.patience {
            self.patience = patience;
            self.progress();
            self.timer.set(sleep(patience));
        }
    }

    pub(super) fn is_out(&self) -> bool {
        self.since.elapsed() >= self.patience
    }

    /// The output of `future`, unless time runs out first.
    pub(super) fn wait<F: Future + Unpin>(
        &mut self,
        mut future: F,
    ) -> impl Future<Output = Option<F::Output>> {
        poll_fn(move |cx| {
            if let Poll::Ready(output) = Pin::new(&mut future).poll(cx) {
                return Poll::Ready(Some(output));
            }
            loop {
                ready!(self.timer.as_mut().poll(cx));
                match self.patience.saturating_sub(self.since.elapsed()) {
                    Duration::ZERO => return Poll::Ready(None),
                    left => self.timer.set(sleep(left)),
                }
            }
        })
    }
}
