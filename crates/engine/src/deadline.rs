//! When a task has to be done. Deadlines only shrink down the tree.

use std::time::Duration;

use remuda_runtime::Stopwatch;
use remuda_types::{AgentId, Outcome};

use crate::{engine::Shared, halt::Halt};

/// A caller keeps this fraction of its time for itself, to use what its delegates found,
const KEPT_DIVISOR: u32 = 10;
/// but no more than this.
const MOST_KEPT: Duration = Duration::from_secs(30);
/// A task is told when this fraction of its time limit is left.
const LOW_DIVISOR: u32 = 5;

/// A time on an input's [`clock`](crate::tree::Tree::clock).
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Deadline {
    at: Duration,
    /// How long after the start of its limit that is.
    span: Duration,
    /// The limit that it comes from,
    limit: Duration,
    /// which is this agent's `task_quota.time`, or else `budget.time`.
    quota_of: Option<AgentId>,
}

impl Deadline {
    pub(crate) fn of_budget(limit: Duration) -> Self {
        Self { at: limit, span: limit, limit, quota_of: None }
    }

    /// The deadline of a task that `agent` starts `now`, with `limit` for each of its tasks.
    pub(crate) fn within_quota(
        self,
        now: Duration,
        agent: AgentId,
        limit: Duration,
        used: Duration,
    ) -> Self {
        let span = limit.saturating_sub(used);
        let at = now.saturating_add(span);
        if at < self.at { Self { at, span, limit, quota_of: Some(agent) } } else { self }
    }

    pub(crate) fn for_delegate(self) -> Self {
        let kept = (self.span / KEPT_DIVISOR).min(MOST_KEPT);
        Self { at: self.at - kept, span: self.span - kept, ..self }
    }

    /// The time that is left, if that is little.
    pub(crate) fn running_low(self, now: Duration) -> Option<Duration> {
        Some(self.at.saturating_sub(now)).filter(|left| *left <= self.limit / LOW_DIVISOR)
    }

    pub(crate) fn key(self, engine: &Shared) -> String {
        let quota = |agent| format!("agents.{}.task_quota.time", engine.name(agent));
        self.quota_of.map_or_else(|| "budget.time".into(), quota)
    }

    /// Throws `halt` when the deadline passes. It never ends, so that work can be raced against it
    /// and still wind down.
    pub(crate) async fn enforce<T>(self, clock: &Stopwatch, engine: &Shared, halt: &Halt) -> T {
        clock.reaches(self.at).await;
        halt.throw(time_is_up(self.key(engine), self.limit));
        std::future::pending().await
    }
}

pub(crate) fn time_is_up(key: String, limit: Duration) -> Outcome {
    let detail = format!("{key} is {}, and it is up", humantime::format_duration(limit));
    Outcome::stopped(key, detail)
}

/// Does `work` alongside a `watch` that can only make it end sooner. The watch looks first, so that
/// work whose time is already up does not begin.
pub(crate) async fn watched<T>(
    work: impl Future<Output = T> + Unpin,
    watch: Option<impl Future<Output = T> + Unpin>,
) -> T {
    match watch {
        Some(watch) => futures_util::future::select(watch, work).await.factor_first().0,
        None => work.await,
    }
}
