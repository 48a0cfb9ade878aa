//! Time that counts only while it runs.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

/// A stopped watch is looked at no more often than this.
const STOPPED_POLL: Duration = Duration::from_millis(50);

#[derive(Default)]
struct State {
    working: u32,
    held: u32,
    since: Option<Instant>,
    counted: Duration,
}

/// The clock that a deadline is measured on.
pub struct Stopwatch {
    state: Mutex<State>,
    runs_when_idle: bool,
}

impl Stopwatch {
    /// Runs from now, except while something is held for a person and nothing works.
    pub fn wall() -> Self {
        let state = State { since: Some(Instant::now()), ..State::default() };
        Self { state: Mutex::new(state), runs_when_idle: true }
    }

    /// Runs only while something works, so time spent in a queue behind others is free.
    pub fn work() -> Self {
        Self { state: Mutex::default(), runs_when_idle: false }
    }

    /// This watch, having counted so much already.
    #[must_use]
    pub fn after(self, counted: Duration) -> Self {
        self.state.lock().counted = counted;
        self
    }

    /// Whether anything works.
    pub fn is_busy(&self) -> bool {
        self.state.lock().working > 0
    }

    /// Notes that so many pieces of work, and so many waits for a person, began or ended.
    pub fn change(&self, working: i32, held: i32) {
        let state = &mut *self.state.lock();
        state.working = state.working.saturating_add_signed(working);
        state.held = state.held.saturating_add_signed(held);
        let runs = state.working > 0 || self.runs_when_idle && state.held == 0;
        match state.since {
            None if runs => state.since = Some(Instant::now()),
            Some(since) if !runs => {
                state.counted += since.elapsed();
                state.since = None;
            }
            _ => {}
        }
    }

    /// The time counted so far.
    pub fn elapsed(&self) -> Duration {
        self.read().0
    }

    /// Ends when the time counted reaches `limit`.
    pub async fn reaches(&self, limit: Duration) {
        // The watch never runs faster than the clock, so sleeping for what is left cannot overshoot.
        loop {
            let (elapsed, runs) = self.read();
            match limit.saturating_sub(elapsed) {
                Duration::ZERO => return,
                left if runs => sleep(left).await,
                left => sleep(left.max(STOPPED_POLL)).await,
            }
        }
    }

    fn read(&self) -> (Duration, bool) {
        let state = self.state.lock();
        (
            state.counted + state.since.map_or(Duration::ZERO, |since| since.elapsed()),
            state.since.is_some(),
        )
    }
}
