//! The timer of one attempt.

use std::{
    future::poll_fn,
    pin::Pin,
    task::{Poll, ready},
    time::Duration,
};

use tokio::time::{Instant, Sleep, sleep};

use crate::{Patience, patience::Limit};

/// Gives up after a time without progress, or a time in all. Progress only notes the time, and the
/// timer is set again when it fires early, so a long stream does not touch the timer wheel for each chunk.
pub(super) struct Watch<'a> {
    timer: Pin<&'a mut Sleep>,
    /// The limit on the present silence.
    silence: Limit,
    /// The limit on one that follows progress.
    idle: Limit,
    total: Limit,
    began: Instant,
    since: Instant,
}

impl<'a> Watch<'a> {
    /// `timer` must be set to the first of the deadlines.
    pub(super) fn new(
        timer: Pin<&'a mut Sleep>,
        Patience { first, idle, total }: Patience,
    ) -> Self {
        let now = Instant::now();
        Self { timer, silence: first, idle, total, began: now, since: now }
    }

    /// The limit that runs out first.
    pub(super) fn limit(&self) -> Limit {
        let silence_ends = (self.since - self.began).saturating_add(self.silence.0);
        if silence_ends <= self.total.0 { self.silence } else { self.total }
    }

    pub(super) fn progress(&mut self) {
        self.since = Instant::now();
        self.hurry(self.idle.0);
        self.silence = self.idle;
    }

    /// Until the next progress, waits no longer than `patience`.
    pub(super) fn hurry(&mut self, patience: Duration) {
        if patience < self.silence.0 {
            (self.silence.0, self.since) = (patience, Instant::now());
            self.timer.set(sleep(self.left()));
        }
    }

    pub(super) fn is_out(&self) -> bool {
        self.left().is_zero()
    }

    fn left(&self) -> Duration {
        let now = Instant::now();
        self.silence
            .0
            .saturating_sub(now - self.since)
            .min(self.total.0.saturating_sub(now - self.began))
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
                match self.left() {
                    Duration::ZERO => return Poll::Ready(None),
                    left => self.timer.set(sleep(left)),
                }
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use std::{future::pending, pin::pin};

    use super::*;

    /// Some servers give a finish reason after each call, and then go on.
    #[tokio::test(start_paused = true)]
    async fn a_reply_that_goes_on_after_its_seeming_end_has_its_usual_time_again() {
        let stall = Duration::from_secs(60);
        let patience = Patience::from(&remuda_team::LimitsSpec { stall, ..Default::default() });
        let (timer, began) = (pin!(sleep(stall)), Instant::now());
        let mut watch = Watch::new(timer, patience);
        watch.hurry(Duration::from_secs(5));
        watch.progress();
        assert_eq!((watch.wait(pending::<()>()).await, began.elapsed()), (None, stall));
    }
}
