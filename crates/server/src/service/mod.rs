//! The runs of one team, for many tenants. Every right is checked here, whichever way a request came.

mod approvals;
mod keeper;
mod live;
mod read;
mod start;
mod steer;
mod tenant;

use std::{
    collections::HashMap,
    hash::{BuildHasher, Hash, RandomState},
    ops::Deref,
    sync::Arc,
    time::Duration,
};

use indexmap::IndexMap;
use parking_lot::Mutex;
use remuda_engine::Engine;
use remuda_journal::{Journal, JournalError, Lease, SqliteJournal, Tenancy};
use remuda_policy::Masker;
use remuda_types::{Cast, Limits, RunId, Text, Usage};
use serde_json::Value;
use tokio::sync::{MutexGuard, Semaphore};
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use url::Url;

pub(crate) use self::{
    approvals::Decision,
    live::Live,
    read::{Found, Standing},
    start::{Ask, Started},
    steer::Order,
    tenant::{Bearer, Places, Purse, Tenant},
};
use crate::{
    Access,
    access::{Digest, digest, web_address},
    metrics::Requests,
    refusal::Refusal,
};

/// The journal has one connection for readers, so more threads would only wait for it.
const READERS: usize = 8;
/// Requests about different runs or keys seldom share one of so many locks.
const TURNS: usize = 1024;

/// How a service behaves, besides who may call it.
pub struct Options {
    /// Stored with each run, so that other programs can build its team again.
    pub source: Option<Value>,
    /// Takes secrets out of errors and transcripts.
    pub masker: Masker,
    /// Whether stored runs go on although the team's tools, grants or edges have changed.
    pub accept_team: bool,
    /// How long runs are given to finish once the service is told to stop.
    pub drain: Duration,
    /// Where callers reach the server, if that is not where it listens.
    pub url: Option<String>,
    /// Further host names that requests may be addressed to.
    pub hosts: Vec<String>,
    /// Is told what goes wrong and is no caller's fault.
    pub warn: Box<dyn Fn(&str) + Send + Sync>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            source: None,
            masker: Masker::new([]),
            accept_team: false,
            drain: Duration::from_secs(20),
            url: None,
            hosts: Vec::new(),
            warn: Box::new(|message| tracing::warn!(target: "remuda", "{message}")),
        }
    }
}

/// Why a service cannot start.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct SetupError(pub(crate) String);

impl From<JournalError> for SetupError {
    fn from(error: JournalError) -> Self {
        Self(error.0)
    }
}

/// A team that is served. Clones share it.
#[derive(Clone)]
pub struct Service(Arc<Shared>);

#[doc(hidden)]
pub struct Shared {
    pub(crate) engine: Engine,
    pub(crate) cast: Cast,
    pub(crate) journal: SqliteJournal,
    pub(crate) options: Options,
    pub(crate) url: Option<Url>,
    pub(crate) body_bytes: usize,
    pub(crate) tenants: IndexMap<Text, Arc<Tenant>>,
    /// A server with no pool leaves the stored one alone: it may be another server's, with longer periods.
    pub(crate) pool: Option<Purse>,
    pub(crate) requests: Requests,
    /// Thrown when no more work is taken, and when the runs that are left have to stop.
    draining: CancellationToken,
    closing: CancellationToken,
    /// Thrown when the last run has stopped.
    pub(crate) closed: CancellationToken,
    bearers: HashMap<Digest, Bearer>,
    monitor: Option<Digest>,
    runs: Places,
    live: Mutex<HashMap<RunId, Arc<Live>>>,
    sessions: TaskTracker,
    /// The grounds on which each run was last resumed unasked. The same grounds would not serve twice.
    tried: Mutex<HashMap<RunId, String>>,
    turns: (RandomState, Vec<tokio::sync::Mutex<()>>),
    readers: Arc<Semaphore>,
    renewal: Mutex<()>,
}

impl Deref for Service {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.0
    }
}

impl Service {
    /// A service for `engine`, which must have been built with this `journal` and no approver.
    pub fn new(
        engine: Engine,
        journal: SqliteJournal,
        access: Access,
        options: Options,
    ) -> Result<Self, SetupError> {
        check_prices(&engine, &access)?;
        let team = &engine.team().spec().name;
        let of_all = |spent| engine.server_allowance(access.pool.limits, spent);
        let pool = (access.pool.limits != Limits::default())
            .then(|| Purse::open(&journal, Tenancy { team, tenant: "" }, access.pool, of_all))
            .transpose()?;
        let outer =
            pool.as_ref().map_or_else(|| of_all(Usage::default()), |pool| pool.allowance.clone());
        let (mut tenants, mut bearers) = (IndexMap::new(), HashMap::new());
        for terms in &access.tenants {
            let of = Tenancy { team, tenant: &terms.name };
            let purse = Purse::open(&journal, of, terms.budget, |spent| {
                engine.tenant_allowance(&outer, terms.budget.limits, spent)
            })?;
            let tenant = Arc::new(Tenant::new(terms, purse));
            bearers.extend(terms.tokens.iter().map(|token| {
                (token.digest, Bearer { tenant: tenant.clone(), token: Arc::new(token.clone()) })
            }));
            tenants.insert(terms.name.clone(), tenant);
        }
        Ok(Self(Arc::new(Shared {
            url: options.url.as_deref().map(root_address).transpose().map_err(SetupError)?,
            cast: engine.team().cast(),
            engine,
            journal,
            options,
            body_bytes: access.body_bytes,
            tenants,
            pool,
            requests: Requests::default(),
            draining: CancellationToken::new(),
            closing: CancellationToken::new(),
            closed: CancellationToken::new(),
            bearers,
            monitor: access.monitor,
            runs: Places::new(access.runs),
            live: Mutex::default(),
            sessions: TaskTracker::new(),
            tried: Mutex::default(),
            turns: (RandomState::new(), (0..TURNS).map(|_| Default::default()).collect()),
            readers: Arc::new(Semaphore::new(READERS)),
            renewal: Mutex::default(),
        })))
    }

    /// The sole right to serve this team from this journal. Two servers would each allow a whole budget.
    pub(crate) fn lease(&self) -> Result<Lease, SetupError> {
        let name = RunId(format!("server-{}", hex(&digest(self.team())[..8])).into());
        self.journal.lease(&name).map_err(|error| match error.0.ends_with("under way") {
            true => SetupError(format!(
                "another server has the team `{}` in this state directory",
                self.team()
            )),
            false => error.into(),
        })
    }

    pub(crate) fn team(&self) -> &str {
        &self.engine.team().spec().name
    }

    pub(crate) fn tenancy<'a>(&'a self, tenant: &'a Tenant) -> Tenancy<'a> {
        Tenancy { team: self.team(), tenant: &tenant.name }
    }

    /// What other agents are told of the team.
    pub(crate) fn description(&self) -> String {
        let team = self.engine.team();
        let own =
            team.spec().description.as_ref().or(team.agent_spec(team.entry()).description.as_ref());
        own.cloned().unwrap_or_else(|| {
            format!("Give a task to the team of agents `{}`, and get its answer.", self.team())
        })
    }

    /// All tenants together.
    pub(crate) fn whole(&self) -> Tenancy<'_> {
        Tenancy { team: self.team(), tenant: "" }
    }

    pub(crate) fn is_open(&self) -> Result<(), Refusal> {
        match self.draining.is_cancelled() {
            true => Err(Refusal::unavailable("the server is shutting down")),
            false => Ok(()),
        }
    }

    /// What a bearer's tenant has spent in this period.
    pub(crate) async fn spent(&self, bearer: &Bearer) -> Result<Usage, Refusal> {
        let tenant = bearer.tenant.clone();
        self.stored(move |it| tenant.purse.spent(&it.journal, it.tenancy(&tenant))).await
    }

    pub(crate) fn bearer(&self, token: &str) -> Option<Bearer> {
        self.bearers.get(&digest(token)).cloned()
    }

    pub(crate) fn is_monitor(&self, token: &str) -> bool {
        self.monitor == Some(digest(token))
    }

    pub(crate) fn warn(&self, message: impl std::fmt::Display) {
        (self.options.warn)(&self.options.masker.mask(&message.to_string()));
    }

    /// Waits until no other request is changing `subject`.
    async fn turn(&self, subject: impl Hash) -> MutexGuard<'_, ()> {
        let (hasher, turns) = &self.turns;
        turns[hasher.hash_one(subject) as usize % TURNS].lock().await
    }

    /// Does something with the journal, off the threads that serve.
    pub(crate) async fn stored<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> Result<T, JournalError> + Send + 'static,
    ) -> Result<T, Refusal> {
        let (service, reader) = (self.clone(), self.readers.clone().acquire_owned().await);
        let done = tokio::task::spawn_blocking(move || {
            let _reader = reader;
            work(&service)
        });
        done.await.map_err(|error| self.broken(error))?.map_err(|error| self.broken(error))
    }

    /// Does `work` to its end, even if whoever asked for it hangs up.
    async fn detached<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T, Refusal>> + Send + 'static,
    ) -> Result<T, Refusal> {
        self.sessions.spawn(work).await.map_err(|error| self.broken(error))?
    }

    /// The cause names the server's files, so only its operator is told.
    fn broken(&self, cause: impl std::fmt::Display) -> Refusal {
        self.warn(cause);
        Refusal::unavailable("the server cannot use its journal; its log says why")
    }
}

/// The console and the A2A card would drop a path, and so send callers to another service of the host.
fn root_address(text: &str) -> Result<Url, String> {
    let url = Some(web_address(text)?).filter(|url| url.path() == "/");
    url.ok_or_else(|| "the server's URL cannot have a path: it is at the root of its host".into())
}

/// A limit on money that some model escapes would be no limit.
fn check_prices(engine: &Engine, access: &Access) -> Result<(), SetupError> {
    let mut budgets = access.tenants.iter().map(|tenant| &tenant.budget).chain([&access.pool]);
    match engine.team().worst_spend().unpriced.first() {
        Some(free) if budgets.any(|budget| budget.needs_prices) => Err(SetupError(format!(
            "the access file limits `usd`, but `{free}` has no price: a model needs a `price`, and a remote agent a `cost`"
        ))),
        _ => Ok(()),
    }
}

pub(crate) fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
