//! The rates of edges, on tokio's clock.

use std::{num::NonZeroU32, sync::Arc, time::Duration};

use dashmap::DashMap;
use governor::{
    Quota, RateLimiter,
    clock::Clock,
    middleware::NoOpMiddleware,
    state::{InMemoryState, NotKeyed},
};
use remuda_topology::Edge;
use remuda_types::{EdgeId, Rank, Rate};
use tokio::time::{Instant, sleep};

use crate::Slots;

/// A timer can wake this late. Without credit for that, no edge could pass 1,000 a second.
const TIMER_SLACK: Duration = Duration::from_millis(2);

/// governor's own clocks and `until_ready` would ignore virtual time.
#[derive(Clone)]
struct TokioClock(Instant);

impl Clock for TokioClock {
    type Instant = Duration;

    fn now(&self) -> Duration {
        self.0.elapsed()
    }
}

struct Limiter {
    cells: RateLimiter<NotKeyed, InMemoryState, TokioClock, NoOpMiddleware<Duration>>,
    /// Only the first in line watches the clock, so a thousand waiters do not all wake at each tick.
    front: Slots,
}

impl Limiter {
    fn new(rate: Rate, burst: u32) -> Self {
        let gap = rate.period / rate.count.get();
        let slack = TIMER_SLACK.as_nanos() / gap.as_nanos().max(1);
        let burst = NonZeroU32::new(burst.saturating_add(slack as u32)).unwrap_or(NonZeroU32::MIN);
        let quota = Quota::with_period(gap).unwrap_or(Quota::per_second(NonZeroU32::MAX));
        let cells =
            RateLimiter::direct_with_clock(quota.allow_burst(burst), TokioClock(Instant::now()));
        Self { cells, front: Slots::new(1) }
    }
}

/// A limiter for each edge that has a rate and has been used.
#[derive(Default)]
pub(crate) struct Rates(DashMap<EdgeId, Arc<Limiter>>);

impl Rates {
    pub(crate) async fn wait<T>(
        &self,
        id: EdgeId,
        edge: &Edge,
        rank: Rank,
        at_front: impl FnOnce() -> T,
    ) {
        let Some(rate) = edge.rate else { return };
        let limiter =
            self.0.entry(id).or_insert_with(|| Arc::new(Limiter::new(rate, edge.burst))).clone();
        let _front = (limiter.front.take(rank).await, at_front());
        while let Err(early) = limiter.cells.check() {
            sleep(early.wait_time_from(limiter.cells.clock().now())).await;
        }
    }
}
