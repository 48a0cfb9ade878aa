//! A tenant while it is served: its rate, its places and its budget.

use std::{
    num::NonZeroU32,
    sync::{
        Arc,
        atomic::{AtomicU32, AtomicU64, Ordering::SeqCst},
    },
    time::Duration,
};

use governor::{
    Quota, RateLimiter,
    clock::{Clock, MonotonicClock},
    middleware::NoOpMiddleware,
    state::{InMemoryState, NotKeyed},
};
use remuda_engine::Allowance;
use remuda_journal::{JournalError, SqliteJournal, Tenancy};
use remuda_types::{Text, Usage, unix_ms};

use crate::{
    Right,
    access::{self, Budget, Token, Webhook},
    metrics::Counts,
    refusal::Refusal,
};

const SOON: Duration = Duration::from_secs(1);

/// So many places, and how many are taken.
pub(crate) struct Places {
    taken: Arc<AtomicU32>,
    most: u32,
}

/// One of them, until it is dropped.
pub(crate) struct Place(Arc<AtomicU32>);

impl Places {
    pub(super) fn new(most: u32) -> Self {
        Self { taken: Arc::default(), most }
    }

    pub(crate) fn taken(&self) -> u32 {
        self.taken.load(SeqCst)
    }

    /// Takes a place. `what` says whose they are and what for.
    pub(super) fn take(&self, code: &'static str, what: &str) -> Result<Place, Refusal> {
        let one_more = |taken| (taken < self.most).then_some(taken + 1);
        let full = |_| Refusal::overload(code, format!("{what} is {}", self.most), SOON);
        self.taken.fetch_update(SeqCst, SeqCst, one_more).map_err(full)?;
        Ok(Place(self.taken.clone()))
    }

    /// Takes one even if none is free, for work that was accepted before.
    pub(super) fn claim(&self) -> Place {
        self.taken.fetch_add(1, SeqCst);
        Place(self.taken.clone())
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.0.fetch_sub(1, SeqCst);
    }
}

/// A budget that is renewed each period. The ledger enforces it, and the journal remembers its spend.
pub(crate) struct Purse {
    pub(crate) budget: Budget,
    pub(super) allowance: Allowance,
    since_unix_ms: AtomicU64,
}

impl Budget {
    fn per_ms(&self) -> u64 {
        self.per.as_millis() as u64
    }

    fn began_unix_ms(&self, now_unix_ms: u64) -> u64 {
        now_unix_ms - now_unix_ms % self.per_ms()
    }
}

impl Purse {
    pub(super) fn open(
        journal: &SqliteJournal,
        of: Tenancy<'_>,
        budget: Budget,
        allowance: impl FnOnce(Usage) -> Allowance,
    ) -> Result<Self, JournalError> {
        let now = unix_ms();
        journal.begin_period(of, budget.per_ms(), now)?;
        let spent = journal.spent(of, budget.per_ms())?;
        let allowance = allowance(spent).named(of.tenant, budget.per, spent);
        Ok(Self { budget, allowance, since_unix_ms: budget.began_unix_ms(now).into() })
    }

    pub(crate) fn spent(
        &self,
        journal: &SqliteJournal,
        of: Tenancy<'_>,
    ) -> Result<Usage, JournalError> {
        journal.spent(of, self.budget.per_ms())
    }

    pub(super) fn is_due(&self) -> bool {
        self.budget.began_unix_ms(unix_ms()) > self.since_unix_ms.load(SeqCst)
    }

    /// Begins the next period, if the last is over. The journal goes first: if the process dies in
    /// between, nothing of the new period has been spent yet.
    pub(super) fn renew(
        &self,
        journal: &SqliteJournal,
        of: Tenancy<'_>,
    ) -> Result<(), JournalError> {
        if self.is_due() {
            let now = unix_ms();
            journal.begin_period(of, self.budget.per_ms(), now)?;
            self.allowance.renew();
            self.since_unix_ms.store(self.budget.began_unix_ms(now), SeqCst);
        }
        Ok(())
    }

    pub(crate) fn renews_unix_ms(&self) -> u64 {
        self.since_unix_ms.load(SeqCst) + self.budget.per_ms()
    }

    /// Refuses new work once nothing is left for it. `name` is `tenant` or `pool`.
    pub(super) fn covers_a_run(&self, name: &str) -> Result<(), Refusal> {
        self.allowance.used_up().map_or(Ok(()), |key| {
            let wait = Duration::from_millis(self.renews_unix_ms().saturating_sub(unix_ms()));
            Err(Refusal::overload(
                "budget",
                format!("`{name}.{key}` is used up for this period"),
                wait,
            ))
        })
    }
}

pub(crate) struct Tenant {
    pub(crate) name: Text,
    limiter:
        RateLimiter<NotKeyed, InMemoryState, MonotonicClock, NoOpMiddleware<std::time::Instant>>,
    pub(crate) runs: Places,
    pub(crate) requests: Places,
    pub(crate) purse: Purse,
    pub(crate) webhook: Option<Webhook>,
    pub(crate) counts: Counts,
}

impl Tenant {
    pub(super) fn new(terms: &access::Tenant, purse: Purse) -> Self {
        let gap = terms.rate.period / terms.rate.count.get();
        let quota = Quota::with_period(gap).unwrap_or(Quota::per_second(NonZeroU32::MAX));
        // The limiter holds the time that a burst takes to earn in 64 bits of nanoseconds.
        let most = u128::from(u64::MAX / 4) / gap.as_nanos().max(1);
        let burst = NonZeroU32::new(most.min(terms.burst.into()) as u32);
        let quota = quota.allow_burst(burst.unwrap_or(NonZeroU32::MIN));
        Self {
            name: terms.name.clone(),
            limiter: RateLimiter::direct_with_clock(quota, MonotonicClock),
            runs: Places::new(terms.runs),
            requests: Places::new(terms.requests),
            purse,
            webhook: terms.webhook.clone(),
            counts: Counts::default(),
        }
    }

    /// Lets one request in. It counts as open for as long as its place lives.
    pub(crate) fn admit(&self) -> Result<Place, Refusal> {
        self.limiter.check().map_err(|early| {
            let wait = early.wait_time_from(MonotonicClock.now());
            Refusal::overload("rate", "the tenant's request rate is used up", wait)
        })?;
        self.requests.take("requests", "the limit on the tenant's open requests")
    }
}

/// Whoever sent a token.
#[derive(Clone)]
pub(crate) struct Bearer {
    pub(crate) tenant: Arc<Tenant>,
    pub(crate) token: Arc<Token>,
}

impl Bearer {
    pub(crate) fn may(&self, right: Right) -> bool {
        self.token.rights.contains(&right)
    }

    pub(crate) fn needs(&self, right: Right) -> Result<(), Refusal> {
        let lacks = || Refusal::forbidden(format!("this token lacks the right `{right}`"));
        self.may(right).then_some(()).ok_or_else(lacks)
    }

    /// The only principal whose runs it can reach, unless it oversees its tenant.
    pub(crate) fn confined_to(&self) -> Option<Text> {
        (!self.may(Right::Oversee)).then(|| self.token.principal.clone())
    }
}
