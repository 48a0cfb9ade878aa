//! One team on several machines.
//!
//! Each input is a run of its own on one node (`part`), so its messages and decisions stay there. What
//! inputs share goes through the [`Commons`]: pools and rates in slices (`steward`, `gauge`), and the
//! policy's memory as a list (`facts`). Whoever starts such a run only follows it (`placed`).

mod facts;
mod gauge;
mod part;
mod placed;
mod steward;

use std::{
    any::Any,
    collections::HashMap,
    sync::{Arc, Once},
    time::Duration,
};

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use remuda_budget::Amount;
use remuda_journal::JournalError;
use remuda_team::Team;
use remuda_types::{EdgeId, ModelId, Rank, Rate, RunId};
use tokio_util::{
    sync::{CancellationToken, DropGuard},
    task::TaskTracker,
};

pub(crate) use self::{facts::Exchange, placed::Handover};
use self::{
    gauge::{Gauge, Taken},
    steward::Steward,
};
pub use self::{
    part::{Commission, Part, Pool},
    placed::{Order, Placement},
};
use crate::{Error, bank::Purse};

/// What no input has used between two looks this far apart is given back.
const LINGER: Duration = Duration::from_millis(500);

/// What is stored, and the revision that it has.
pub type Revised<T = Vec<u8>> = (u64, T);

/// Where the nodes of a cluster keep what they share. Revision 0 is that of something that is not there.
///
/// A write gives the new revision, or `None` if `revision` was not the latest. After `None` or an
/// error, it may still have been stored.
pub trait Commons: Send + Sync + 'static {
    /// How long a node may be silent before the others do without it.
    fn lease(&self) -> Duration;

    /// The record of this name, which is empty if there is none.
    fn read<'a>(&'a self, name: &'a str) -> BoxFuture<'a, Result<Revised, JournalError>>;

    /// Replaces a record.
    fn swap<'a>(
        &'a self,
        name: &'a str,
        revised: Revised,
    ) -> BoxFuture<'a, Result<Option<u64>, JournalError>>;

    /// The entries of a run's list that come `after` this revision, and the list's own revision.
    fn facts<'a>(
        &'a self,
        run: &'a RunId,
        after: u64,
    ) -> BoxFuture<'a, Result<Revised<Vec<Vec<u8>>>, JournalError>>;

    /// Adds an entry to a run's list.
    fn add_facts<'a>(
        &'a self,
        run: &'a RunId,
        revised: Revised,
    ) -> BoxFuture<'a, Result<Option<u64>, JournalError>>;
}

/// A model's limits, over all nodes.
struct Provider {
    slots: Arc<Gauge>,
    requests: Option<Arc<Gauge>>,
    tokens: Option<Arc<Gauge>>,
}

/// A request's share of those.
pub(crate) struct Boarded {
    _slot: Taken,
    tokens: Option<Taken>,
}

impl Boarded {
    /// Counts the `tokens` that the request was charged, in place of its bound.
    pub(crate) fn used(&self, tokens: u64) {
        self.tokens.iter().for_each(|taken| taken.correct(tokens));
    }
}

/// What a node's background work needs.
#[derive(Clone)]
pub(crate) struct Site {
    commons: Arc<dyn Commons>,
    stewards: TaskTracker,
    closing: CancellationToken,
}

/// Each value, and whether nothing used it at the last look.
type Kept = HashMap<String, (Arc<dyn Any + Send + Sync>, bool)>;

/// An engine's side of its cluster.
pub(crate) struct Spread {
    site: Site,
    providers: Vec<Provider>,
    edges: HashMap<EdgeId, Arc<Gauge>>,
    kept: Arc<Mutex<Kept>>,
    sweeping: Once,
    _closes: DropGuard,
}

impl Spread {
    pub(crate) fn new(team: &Team, commons: Arc<dyn Commons>) -> Result<Self, Error> {
        let spec = team.spec();
        let is_timed = |agent: &remuda_team::AgentSpec| {
            agent.quota.as_ref().is_some_and(|quota| quota.time.is_some())
        };
        if let Some((name, _)) = spec.agents.iter().find(|(_, agent)| is_timed(agent)) {
            return Err(Error::Unshared(name.clone()));
        }
        let site =
            Site { commons, stewards: TaskTracker::new(), closing: CancellationToken::new() };
        let rated =
            |name: String, rate: Rate| Gauge::new(&site, name, rate.count.get().into(), Some(rate));
        let providers = spec.models.iter().map(|(name, model)| Provider {
            slots: Gauge::new(&site, format!("slots/{name}"), model.concurrency.into(), None),
            requests: model.rate.map(|rate| rated(format!("requests/{name}"), rate)),
            tokens: model.token_rate.map(|rate| rated(format!("tokens/{name}"), rate)),
        });
        let edges = team
            .graph()
            .edges()
            .filter_map(|(id, edge)| Some((id, rated(format!("edge/{}", id.index()), edge.rate?))));
        Ok(Self {
            providers: providers.collect(),
            edges: edges.collect(),
            kept: Arc::default(),
            sweeping: Once::new(),
            _closes: site.closing.clone().drop_guard(),
            site,
        })
    }

    /// Has the own scope of `purse` stand for the record `name`, which begins with so much `spent`.
    pub(crate) fn lend(&self, purse: &Arc<Purse>, name: String, limit: Amount, spent: Amount) {
        if limit != Amount::UNLIMITED {
            purse.revise(&mut |_| Amount::default());
            let steward = Steward { site: self.site.clone(), name, limit, spent, lapse: None };
            let purse = purse.clone();
            self.site.stewards.spawn(async move { steward.keep(&purse).await });
        }
    }

    /// Waits until a request that may use so many `tokens` is within its provider's limits.
    pub(crate) async fn board(&self, model: ModelId, rank: Rank, tokens: u64) -> Boarded {
        let provider = &self.providers[model.index()];
        let take = async |gauge: &Option<Arc<Gauge>>, quantity| match gauge {
            Some(gauge) => Some(gauge.take(rank, quantity).await),
            None => None,
        };
        let slot = provider.slots.take(rank, 1).await;
        let tokens = take(&provider.tokens, tokens).await;
        take(&provider.requests, 1).await;
        Boarded { _slot: slot, tokens }
    }

    /// Waits until one more message is within the rate of `edge`.
    pub(crate) async fn cross(&self, edge: EdgeId, rank: Rank) {
        if let Some(gauge) = self.edges.get(&edge) {
            gauge.take(rank, 1).await;
        }
    }

    /// The one value of this name that the node's inputs share, opened if none has used it just now.
    fn kept<T: Send + Sync + 'static>(
        &self,
        name: String,
        open: impl FnOnce() -> Arc<T>,
    ) -> Arc<T> {
        self.sweeping.call_once(|| {
            let (kept, closing) = (self.kept.clone(), self.site.closing.clone());
            tokio::spawn(closing.run_until_cancelled_owned(async move {
                loop {
                    tokio::time::sleep(LINGER).await;
                    kept.lock().retain(|_, (value, was_idle)| {
                        let is_idle = Arc::strong_count(value) == 1;
                        !(std::mem::replace(was_idle, is_idle) && is_idle)
                    });
                }
            }));
        });
        let kept = &mut *self.kept.lock();
        let known = kept.get(&name).and_then(|(value, _)| value.clone().downcast().ok());
        let value = known.unwrap_or_else(open);
        kept.insert(name, (value.clone(), false));
        value
    }

    /// Gives back every slice.
    pub(crate) async fn leave(&self) {
        self.site.closing.cancel();
        self.site.stewards.close();
        let _ = tokio::time::timeout(self.site.commons.lease(), self.site.stewards.wait()).await;
    }
}
