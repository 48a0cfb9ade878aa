//! A circuit breaker that tasks share, wait on and report.

use std::{
    hash::BuildHasher,
    sync::{Arc, OnceLock},
    time::Duration,
};

use foldhash::fast::FixedState;
use parking_lot::Mutex;
use remuda_runtime::{Admitted, Breaker, BreakerRules, Open};
use remuda_team::BreakerSpec;
use remuda_types::{BreakerState, EventKind, Share, Text};
use tokio::{
    sync::Notify,
    time::{Instant, timeout},
};

use crate::{Line, engine::Shared, frame::Frame};

/// Work with nowhere else to go sits out this many failed probes, so that a short outage loses
/// nothing. After that it fails at once, so that a long one does not hang a batch.
const PROBES_WAITED_FOR: u32 = 4;
/// Nor does it wait longer than this for one probe to end.
const LONGEST_PROBE: Duration = Duration::from_secs(180);
/// Those that wait ask again in groups this far apart, each at some time by chance.
const PROBE_SPREAD: Duration = Duration::from_millis(30);

/// The time since its first use, for cores that take the time as an argument.
#[derive(Default)]
pub(crate) struct Epoch(OnceLock<Instant>);

impl Epoch {
    pub(crate) fn now(&self) -> Duration {
        self.0.get_or_init(Instant::now).elapsed()
    }
}

pub(crate) struct Fuse {
    pub(crate) key: Text,
    breaker: Mutex<Breaker>,
    changed: Notify,
    epoch: Epoch,
    last_error: Mutex<Option<u64>>,
}

impl Fuse {
    /// The breaker of `name` in a `section` of the team, unless it is switched off.
    pub(crate) fn new(
        section: &str,
        name: &str,
        own: Option<&BreakerSpec>,
        all: &BreakerSpec,
    ) -> Option<Arc<Self>> {
        let own = own.copied().unwrap_or_default();
        let rules = BreakerRules {
            failures: own.failures.or(all.failures).unwrap_or(10),
            rate: own.rate.or(all.rate).unwrap_or(Share::percent(80.0)),
            window: own.window.or(all.window).unwrap_or(50),
            cooldown: own.cooldown.or(all.cooldown).unwrap_or(Duration::from_secs(1)),
        };
        own.enabled.or(all.enabled).unwrap_or(true).then(|| {
            let (key, breaker) =
                (format!("{section}.{name}.breaker").into(), Mutex::new(Breaker::new(rules)));
            Arc::new(Self {
                key,
                breaker,
                changed: Notify::new(),
                epoch: Epoch::default(),
                last_error: None.into(),
            })
        })
    }

    /// Its key and its state, unless it is closed.
    pub(crate) fn tripped(&self) -> Option<(Text, BreakerState)> {
        let is_probed = self.breaker.lock().open()?.probe_at.is_none();
        Some((self.key.clone(), if is_probed { BreakerState::Probing } else { BreakerState::Open }))
    }

    /// Why it would let no call through now, if it would not.
    pub(crate) fn open(&self) -> Option<Open> {
        self.breaker
            .lock()
            .open()
            .filter(|open| open.probe_at.is_none_or(|at| at > self.epoch.now()))
            .cloned()
    }

    /// The same, if it has been open for too long to be worth waiting for.
    pub(crate) fn given_up_on(&self) -> Option<Open> {
        self.open().filter(|open| open.failed_probes >= PROBES_WAITED_FOR)
    }

    /// Waits until it is worth asking again, and says whether it is. The first to ask is the probe. The
    /// calls that tripped it may need only one more try, or may be bad ones, so probes are by turns the
    /// call with the most `retries` and one that is untried.
    pub(crate) async fn may_pass_soon(&self, engine: &Shared, retries: u32) -> bool {
        let changed = self.changed.notified();
        let Some(open) = self.breaker.lock().open().cloned() else { return true };
        let Some(probe_at) = open.probe_at else {
            return open.failed_probes < PROBES_WAITED_FOR
                && timeout(LONGEST_PROBE, changed).await.is_ok();
        };
        if open.failed_probes >= PROBES_WAITED_FOR {
            return false;
        }
        let place = if open.failed_probes % 2 == 0 { 2 - retries.min(2) } else { retries.min(1) };
        let lag = PROBE_SPREAD.mul_f64(engine.random.lock().f64() + f64::from(place));
        let _ = timeout(probe_at.saturating_sub(self.epoch.now()) + lag, changed).await;
        true
    }

    /// Lets a call of `frame` through, if need be after sitting out the breaker on its input's clock.
    /// One that `may_hold_up` a probe does not wait for it, which could be for ever, but goes along.
    pub(crate) async fn pass(
        self: &Arc<Self>,
        frame: &Frame,
        may_hold_up: bool,
    ) -> Result<Trial, Open> {
        loop {
            let open = match Trial::begin(Some(self)) {
                Ok(trial) => return Ok(trial),
                Err(Open { probe_at: None, .. }) if may_hold_up => return Ok(Trial::default()),
                Err(open) => open,
            };
            let _working = frame.tree.working();
            frame.waits(Line::Breaker);
            if !Box::pin(self.may_pass_soon(frame.engine(), 0)).await {
                return Err(open);
            }
        }
    }

    /// Whether an error is worded differently from the one before. A tool that is down says the same
    /// each time, and one that is merely asked for things that it lacks does not.
    pub(crate) fn is_new_error(&self, error: &str) -> bool {
        let hash = FixedState::default().hash_one(error);
        self.last_error.lock().replace(hash).is_some_and(|last| last != hash)
    }
}

/// One call that a breaker let through. Dropping it unended counts for nothing.
#[derive(Default)]
pub(crate) struct Trial(Option<(Arc<Fuse>, Admitted)>);

impl Trial {
    pub(crate) fn begin(fuse: Option<&Arc<Fuse>>) -> Result<Self, Open> {
        let admit =
            |fuse: &Arc<Fuse>| Ok((fuse.clone(), fuse.breaker.lock().admit(fuse.epoch.now())?));
        fuse.map(admit).transpose().map(Self)
    }

    pub(crate) fn is_probe(&self) -> bool {
        matches!(self.0, Some((_, Admitted::Probe)))
    }

    /// Records that the call is leaving, if it is a probe.
    pub(crate) fn announce(&self, frame: &Frame) {
        if let Some((fuse, Admitted::Probe)) = &self.0 {
            let (key, why) = (fuse.key.clone(), "its cool-down is over".into());
            frame.emit(EventKind::BreakerChanged { key, state: BreakerState::Probing, why });
        }
    }

    /// Ends the call in success, or in a kind of fault. Other runs hear that kind, so it must not
    /// hold a word of this one's data.
    pub(crate) fn end(&mut self, frame: &Frame, fault: Option<&str>) {
        let Some((fuse, admitted)) = self.0.take() else { return };
        let change = fuse.breaker.lock().record(fuse.epoch.now(), admitted, fault);
        if let Some((state, why)) = change {
            frame.emit(EventKind::BreakerChanged { key: fuse.key.clone(), state, why });
            fuse.changed.notify_waiters();
        }
    }
}

impl Drop for Trial {
    fn drop(&mut self) {
        if let Some((fuse, admitted @ Admitted::Probe)) = self.0.take() {
            fuse.breaker.lock().abandon(fuse.epoch.now(), admitted);
            fuse.changed.notify_waiters();
        }
    }
}
