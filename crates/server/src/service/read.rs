//! Finding a bearer's runs, and reading them.

use std::{borrow::Cow, sync::Arc, time::Duration};

use futures_util::{Stream, stream};
use remuda_journal::{
    Journal, JournalError, PAUSED, Report, RunFilter, RunStatus, SHUTDOWN, ServedRun,
};
use remuda_types::{Event, RunId, Status, Text};
use remuda_views::live::Board;
use serde::Serialize;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::{Bearer, Live, Service, Tenant};
use crate::{Right, refusal::Refusal};

/// A subscriber holds no more events than this at once.
const PAGE: usize = 64;
/// The events that come within this time are read together.
const BREATH: Duration = Duration::from_millis(25);
/// How often a subscriber looks whether a run that rests has gone on.
const LOOK: Duration = Duration::from_millis(500);

/// Where a served run stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Standing {
    Running,
    Paused,
    /// Its server stopped, and none has gone on with it.
    Interrupted,
    #[serde(untagged)]
    Ended(Status),
}

impl Standing {
    pub(super) fn of(status: Status, reason: Option<&str>) -> Self {
        match (status, reason) {
            (Status::Cancelled, Some(PAUSED)) => Self::Paused,
            (Status::Cancelled, Some(SHUTDOWN)) => Self::Interrupted,
            _ => Self::Ended(status),
        }
    }

    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Paused => "paused",
            Self::Interrupted => "interrupted",
            Self::Ended(status) => status.as_str(),
        }
    }

    /// Whether nobody expects the run to go on.
    pub(crate) fn is_final(self) -> bool {
        matches!(self, Self::Ended(status) if status != Status::Waiting)
    }
}

/// A run that a bearer may reach, at one moment.
#[derive(Clone)]
pub(crate) struct Found {
    pub(crate) stored: ServedRun,
    pub(crate) live: Option<Arc<Live>>,
    pub(crate) tenant: Arc<Tenant>,
}

impl Found {
    pub(crate) fn id(&self) -> &RunId {
        &self.stored.row.run
    }

    pub(crate) fn standing(&self) -> Standing {
        if self.live.is_some() { Standing::Running } else { self.stored_standing() }
    }

    pub(super) fn stored_standing(&self) -> Standing {
        match self.stored.row.status {
            RunStatus::Ended(status) => Standing::of(status, self.stored.row.reason.as_deref()),
            _ => Standing::Interrupted,
        }
    }
}

impl Service {
    /// A tenant's runs, with no regard to rights.
    pub(super) async fn rows(
        &self,
        tenant: &Arc<Tenant>,
        filter: RunFilter,
        limit: usize,
    ) -> Result<Vec<Found>, Refusal> {
        let tenant = tenant.clone();
        self.stored(move |service| {
            let (journal, of) = (&service.journal, service.tenancy(&tenant));
            let found = |mut stored: ServedRun| {
                let live = service.live(&stored.row.run);
                if live.is_none() && stored.row.status == RunStatus::Interrupted {
                    // It may have ended since its row was read.
                    let only =
                        RunFilter { run: Some(stored.row.run.clone()), ..RunFilter::default() };
                    stored = journal.served(of, &only, 1)?.pop().unwrap_or(stored);
                }
                Ok(Found { stored, live, tenant: tenant.clone() })
            };
            journal.served(of, &filter, limit)?.into_iter().map(found).collect()
        })
        .await
    }

    /// The runs within `filter` that `bearer` may reach, newest first. The caller checks what for.
    pub(crate) async fn reach(
        &self,
        bearer: &Bearer,
        filter: RunFilter,
        limit: usize,
    ) -> Result<Vec<Found>, Refusal> {
        let principal = bearer.confined_to().or(filter.principal);
        self.rows(&bearer.tenant, RunFilter { principal, ..filter }, limit).await
    }

    pub(crate) async fn find(&self, bearer: &Bearer, run: &str) -> Result<Found, Refusal> {
        let filter = RunFilter { run: Some(RunId(run.into())), ..RunFilter::default() };
        self.reach(bearer, filter, 1).await?.pop().ok_or_else(|| Refusal::missing("run", run))
    }

    pub(crate) async fn read(&self, bearer: &Bearer, run: &str) -> Result<Found, Refusal> {
        bearer.needs(Right::Read)?;
        self.find(bearer, run).await
    }

    pub(crate) async fn refresh(
        &self,
        tenant: &Arc<Tenant>,
        run: &RunId,
    ) -> Result<Found, Refusal> {
        let filter = RunFilter { run: Some(run.clone()), ..RunFilter::default() };
        self.rows(tenant, filter, 1).await?.pop().ok_or_else(|| Refusal::missing("run", &run.0))
    }

    /// The sessions under way that `bearer` may reach.
    pub(crate) fn under_way(&self, bearer: &Bearer) -> Vec<Arc<Live>> {
        let only = bearer.confined_to();
        let is_reached = |live: &&Arc<Live>| {
            live.is_of(&bearer.tenant) && (only.is_none() || only == live.principal)
        };
        self.live.lock().values().filter(is_reached).cloned().collect()
    }

    /// Waits until the run has ended, or can go on only when somebody acts.
    pub(crate) async fn rest(&self, run: &RunId) {
        while let Some(live) = self.live(run) {
            live.gone.cancelled().await;
        }
    }

    /// Gives `visit` a run's stored events. It needs no thread or connection of its own, as a scan does.
    pub(crate) fn walk(
        &self,
        run: &RunId,
        mut visit: impl FnMut(&Event),
    ) -> Result<(), JournalError> {
        const MANY: usize = 1024;
        for from in (0..).step_by(MANY) {
            let page = self.journal.read(run, from, MANY)?;
            page.iter().for_each(|event| visit(event));
            if page.len() < MANY {
                break;
            }
        }
        Ok(())
    }

    pub(super) fn fold(&self, run: &RunId) -> Result<Board, JournalError> {
        let mut board = Board::default();
        self.walk(run, |event| board.apply(event)).map(|()| board)
    }

    pub(crate) async fn board<T: Send + 'static>(
        &self,
        found: &Found,
        read: impl FnOnce(&Board) -> T + Send + 'static,
    ) -> Result<T, Refusal> {
        let run = found.id().clone();
        match &found.live {
            Some(live) => Ok(live.board(read)),
            None => self.stored(move |service| Ok(read(&service.fold(&run)?))).await,
        }
    }

    /// A run's report. Its errors are masked, and its answers and held calls are exact.
    pub(crate) async fn report(&self, found: &Found) -> Result<Report, Refusal> {
        let run = found.id().clone();
        let mut report = self.board(found, move |board| board.summary().report(run)).await?;
        report.mask(|text| self.options.masker.mask(text));
        // Nobody can decide on them.
        if found.standing() == Standing::Ended(Status::Cancelled) {
            report.approvals.clear();
        }
        if !matches!(found.standing(), Standing::Ended(_)) {
            (report.reason, report.detail) = (None, None);
            report.results.clear();
            report.elapsed = found.live.as_ref().map_or(report.elapsed, |live| live.elapsed());
        }
        Ok(report)
    }

    /// The JSON of `remuda run --json`, whose status can also be that of a run that has not ended.
    pub(crate) async fn report_json(&self, found: &Found) -> Result<Value, Refusal> {
        let mut report = json!(self.report(found).await?);
        report["status"] = json!(found.standing());
        Ok(report)
    }

    pub(crate) fn masked(&self, text: &str) -> Text {
        Cow::into_owned(self.options.masker.mask(text)).into()
    }

    /// A run's stored events from number `from` on, until it next comes to rest. If it rests already and
    /// has none to give, they are waited for.
    pub(crate) fn events(
        &self,
        run: &RunId,
        from: u64,
    ) -> impl Stream<Item = Result<Vec<Arc<Event>>, Refusal>> + Send + use<> {
        let start = (self.clone(), run.clone(), from, false);
        stream::try_unfold(start, async |(service, run, next, has_moved)| {
            let page = service.next_page(&run, next, has_moved).await?;
            Ok(page.map(|page| {
                let next = next + page.len() as u64;
                (page, (service, run, next, true))
            }))
        })
    }

    async fn next_page(
        &self,
        run: &RunId,
        from: u64,
        mut has_moved: bool,
    ) -> Result<Option<Vec<Arc<Event>>>, Refusal> {
        loop {
            let live = self.live(run);
            if let Some(live) = &live {
                has_moved = true;
                if live.board(Board::events) <= from {
                    live.reaches(from).await;
                    sleep(BREATH).await;
                }
                self.journal.acknowledge(run).await.map_err(|error| self.broken(error))?;
            }
            let id = run.clone();
            let page = self.stored(move |service| service.journal.read(&id, from, PAGE)).await?;
            if !page.is_empty() {
                return Ok(Some(page));
            }
            if live.is_none()
                && (has_moved || self.closed.run_until_cancelled(sleep(LOOK)).await.is_none())
            {
                return Ok(None);
            }
        }
    }
}
