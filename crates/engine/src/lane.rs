//! A model with the limits that all of its callers share, over every agent and run.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use remuda_budget::{Answered, Blocked, Started, Throttle};
use remuda_models::{Http, Model};
use remuda_runtime::{Open, Slots};
use remuda_team::{ModelSpec, Team};
use remuda_types::{ModelId, Price, Rank};
use tokio::{sync::Notify, time::timeout};

use crate::{
    Error, Setup,
    fuse::{Epoch, Fuse, Trial},
};

/// Shorter than the first backoff, so that an outage trips the breaker while calls have retries left.
const JUST_NOW: Duration = Duration::from_millis(300);
/// A margin lapses when no bill has needed half of it for this long. One that no budget can cover
/// would otherwise stop every later run of the engine.
const MARGIN_LASTS: Duration = Duration::from_secs(600);

pub(crate) struct Lane {
    pub(crate) id: ModelId,
    pub(crate) name: String,
    pub(crate) spec: ModelSpec,
    pub(crate) model: Model,
    price: Price,
    pub(crate) slots: Slots,
    /// The tokens that are added to each bound since the provider billed above one, and until when.
    margin: Mutex<Option<(u64, Duration)>>,
    pub(crate) fuse: Option<Arc<Fuse>>,
    pub(crate) throttle: Mutex<Throttle>,
    /// Only the first in line watches the throttle.
    front: Slots,
    ended: Notify,
    epoch: Epoch,
}

impl Lane {
    pub(crate) fn open(
        team: &Team,
        id: ModelId,
        setup: &Setup,
        http: &Http,
    ) -> Result<Self, Error> {
        let models = &team.spec().models;
        let (name, spec) = (&models.keys()[id.index()], &models[id.index()]);
        if setup.pool.usd.is_some() && spec.price.is_none() {
            return Err(Error::NoPrice(name.clone()));
        }
        let model = match setup.scripts.get(name) {
            Some(script) => Model::scripted(name, spec, script.clone()),
            None => Model::new(name, spec, http)?,
        };
        let most = if model.is_simulated() { u32::MAX } else { Http::most_in_flight(models.len()) };
        Ok(Self {
            id,
            name: name.clone(),
            spec: spec.clone(),
            model,
            price: spec.rates().unwrap_or_default(),
            slots: Slots::new(spec.concurrency.min(most)),
            margin: Mutex::default(),
            fuse: Fuse::new("models", name, spec.breaker.as_deref(), &team.spec().breakers),
            throttle: Mutex::new(Throttle::new(spec.rate, spec.token_rate, spec.retry_share)),
            front: Slots::new(1),
            ended: Notify::new(),
            epoch: Epoch::default(),
        })
    }

    pub(crate) fn price(&self) -> Price {
        self.price
    }

    pub(crate) fn margin(&self) -> u64 {
        self.margin.lock().filter(|&(_, until)| self.epoch.now() < until).map_or(0, |it| it.0)
    }

    /// Notes that a bill was so many `tokens` above its bound, taken without any margin.
    pub(crate) fn billed_above(&self, tokens: u64) {
        let (margin, now) = (&mut *self.margin.lock(), self.epoch.now());
        let known = margin.filter(|&(_, until)| now < until).map_or(0, |it| it.0);
        if tokens >= known / 2 {
            *margin = Some((tokens.max(known), now + MARGIN_LASTS));
        }
    }

    /// Whether it has served a request just now.
    pub(crate) fn is_serving(&self) -> bool {
        self.throttle.lock().last_served().is_some_and(|at| self.epoch.now() < at + JUST_NOW)
    }

    /// Whether any request waits for the throttle.
    pub(crate) fn has_line(&self) -> bool {
        self.front.try_take().is_none()
    }

    /// Lets a request leave now, unless it has to wait. These checks come last, so that nothing
    /// leaves during a cool-down or past an open breaker, however long it queued.
    pub(crate) fn try_depart(&self, tokens: u64) -> Option<Result<Departure<'_>, Open>> {
        let _front = self.front.try_take()?;
        self.depart_now(tokens).ok()
    }

    /// Waits for its turn. `in_line` is kept until it is at the front.
    pub(crate) async fn depart<T>(
        &self,
        rank: Rank,
        tokens: u64,
        in_line: T,
    ) -> Result<Departure<'_>, Open> {
        let _front = self.front.take(rank).await;
        drop(in_line);
        loop {
            let ended = self.ended.notified();
            match self.depart_now(tokens) {
                Ok(decided) => return decided,
                Err(Blocked::Busy) => ended.await,
                Err(Blocked::Until(at)) => {
                    drop(timeout(at.saturating_sub(self.epoch.now()), ended).await)
                }
            }
        }
    }

    fn depart_now(&self, tokens: u64) -> Result<Result<Departure<'_>, Open>, Blocked> {
        let trial = match Trial::begin(self.fuse.as_ref()) {
            Ok(trial) => trial,
            Err(open) => return Ok(Err(open)),
        };
        let started = self.throttle.lock().try_start(self.epoch.now(), tokens)?;
        Ok(Ok(Departure { lane: self, trial, started: Some(started), tokens }))
    }
}

/// A request that the throttle and the breaker have let go.
pub(crate) struct Departure<'a> {
    lane: &'a Lane,
    pub(crate) trial: Trial,
    started: Option<Started>,
    tokens: u64,
}

impl Departure<'_> {
    /// Ends it, and says whether it began a cool-down.
    pub(crate) fn end(&mut self, tokens: u64, answered: Answered) -> bool {
        let Some(started) = self.started.take() else { return false };
        let began = self.lane.throttle.lock().end(self.lane.epoch.now(), started, tokens, answered);
        self.lane.ended.notify_waiters();
        began
    }
}

impl Drop for Departure<'_> {
    fn drop(&mut self) {
        self.end(self.tokens, Answered::Otherwise);
    }
}
