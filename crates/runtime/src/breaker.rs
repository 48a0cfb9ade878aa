//! A circuit breaker, as plain state. Time is passed in.

use std::{collections::VecDeque, time::Duration};

use remuda_types::{BreakerState, Share, Text};

/// The cool-down doubles after each failed probe, up to this many times.
const DOUBLINGS: u32 = 4;

/// When a breaker trips, and for how long.
#[derive(Clone, Copy, Debug)]
pub struct BreakerRules {
    /// So many failures in a row trip it.
    pub failures: u32,
    /// So does this share of failures among the last `window` calls.
    pub rate: Share,
    /// How many calls the rate is taken over.
    pub window: u32,
    /// How long it stays open before the first probe.
    pub cooldown: Duration,
}

/// Leave for one call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Admitted {
    /// The breaker is closed.
    Call,
    /// It is the one call that tests an open breaker.
    Probe,
}

/// Why a call may not go.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Open {
    /// What tripped the breaker.
    pub why: Text,
    /// When the next probe may go, unless one is under way.
    pub probe_at: Option<Duration>,
    /// How many probes have failed since it tripped.
    pub failed_probes: u32,
}

/// A new state, and the reason for it.
pub type Change = (BreakerState, Text);

/// Stops calls to something that keeps failing, and lets one through now and then to test it.
#[derive(Debug)]
pub struct Breaker {
    rules: BreakerRules,
    open: Option<Open>,
    streak: u32,
    /// Whether each of the latest calls failed.
    recent: VecDeque<bool>,
    recent_failures: u64,
}

impl Breaker {
    /// A closed breaker.
    pub fn new(rules: BreakerRules) -> Self {
        Self { rules, open: None, streak: 0, recent: VecDeque::new(), recent_failures: 0 }
    }

    /// Lets a call go, or says why not. Each call that goes must be recorded or abandoned.
    pub fn admit(&mut self, now: Duration) -> Result<Admitted, Open> {
        match &mut self.open {
            None => Ok(Admitted::Call),
            Some(open) => open
                .probe_at
                .take_if(|at| *at <= now)
                .map(|_| Admitted::Probe)
                .ok_or_else(|| open.clone()),
        }
    }

    /// Why it is open, if it is.
    pub fn open(&self) -> Option<&Open> {
        self.open.as_ref()
    }

    /// Forgets a call that showed nothing, such as one that was cancelled.
    pub fn abandon(&mut self, now: Duration, admitted: Admitted) {
        if let (Admitted::Probe, Some(open)) = (admitted, &mut self.open) {
            open.probe_at.get_or_insert(now);
        }
    }

    /// Records a success, or a failure of the kind that `fault` names.
    pub fn record(
        &mut self,
        now: Duration,
        admitted: Admitted,
        fault: Option<&str>,
    ) -> Option<Change> {
        match (&mut self.open, admitted, fault) {
            (None, ..) => self.count(now, fault),
            (Some(_), Admitted::Probe, None) => Some(self.close("the probe succeeded")),
            (Some(open), Admitted::Probe, Some(fault)) => {
                open.failed_probes = open.failed_probes.saturating_add(1);
                let cooldown =
                    self.rules.cooldown.saturating_mul(1 << open.failed_probes.min(DOUBLINGS));
                open.probe_at = Some(now.saturating_add(cooldown));
                Some((BreakerState::Open, format!("the probe failed ({fault})").into()))
            }
            // Failures come back sooner than successes, so calls that left together can look like a
            // streak. A success among them shows that it was none.
            (Some(open), Admitted::Call, None)
                if self.streak >= self.rules.failures
                    && open.probe_at.is_some()
                    && open.failed_probes == 0 =>
            {
                Some(self.close("a call that was under way succeeded"))
            }
            (Some(_), Admitted::Call, _) => None,
        }
    }

    fn count(&mut self, now: Duration, fault: Option<&str>) -> Option<Change> {
        let BreakerRules { failures, rate, window, cooldown } = self.rules;
        if self.recent.len() >= window as usize && self.recent.pop_front() == Some(true) {
            self.recent_failures -= 1;
        }
        self.recent.push_back(fault.is_some());
        let Some(fault) = fault else {
            self.streak = 0;
            return None;
        };
        self.streak += 1;
        self.recent_failures += 1;
        let why: Text = if self.streak >= failures {
            format!("{} in a row failed ({fault})", self.streak).into()
        } else if self.recent.len() >= window as usize
            && self.recent_failures >= rate.of(window.into())
        {
            format!("{} of the last {window} failed ({fault})", self.recent_failures).into()
        } else {
            return None;
        };
        self.open = Some(Open {
            why: why.clone(),
            probe_at: Some(now.saturating_add(cooldown)),
            failed_probes: 0,
        });
        Some((BreakerState::Open, why))
    }

    fn close(&mut self, why: &str) -> Change {
        *self = Self::new(self.rules);
        (BreakerState::Closed, why.into())
    }
}
