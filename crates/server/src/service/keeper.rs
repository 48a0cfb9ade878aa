//! What a service does unasked: it resumes runs, renews budgets, and drains.

use std::{collections::HashSet, sync::Arc, time::Duration};

use futures_util::{StreamExt, stream};
use remuda_journal::{Due, Journal, JournalError};
use remuda_types::{RunId, Status};
use tokio::time::{sleep, timeout};

use super::{READERS, Service, Standing, Tenant};
use crate::refusal::Refusal;

/// How soon an expiry, or a decision from another process, is noticed.
const ROUND: Duration = Duration::from_millis(500);

impl Service {
    /// Keeps house until the service drains.
    pub(crate) async fn keep(self) {
        while self.draining.run_until_cancelled(sleep(ROUND)).await.is_some() {
            if self.round().await.is_err() {
                // The log has said why, and would otherwise say so twice a second.
                self.draining.run_until_cancelled(sleep(20 * ROUND)).await;
            }
        }
    }

    /// Renews the budgets that are due, and resumes the runs that are. Says how many of those.
    pub(crate) async fn round(&self) -> Result<usize, Refusal> {
        let due = self.stored(|it| it.renew().and_then(|()| it.journal.due(it.team()))).await?;
        let runs: HashSet<_> = due.iter().map(|due| due.run.clone()).collect();
        self.tried.lock().retain(|run, _| runs.contains(run));
        let resumed = stream::iter(due).map(|Due { run, tenant, grounds }| async move {
            let tenant = self.tenants.get(&*tenant).filter(|_| self.live(&run).is_none());
            match tenant {
                Some(tenant) => usize::from(self.go_on(tenant, &run, grounds).await),
                None => 0,
            }
        });
        Ok(resumed.buffer_unordered(READERS).fold(0, async |all, one| all + one).await)
    }

    pub(super) fn renew(&self) -> Result<(), JournalError> {
        let _alone = self.renewal.lock();
        self.pool.iter().try_for_each(|pool| pool.renew(&self.journal, self.whole()))?;
        self.tenants.values().try_for_each(|it| it.purse.renew(&self.journal, self.tenancy(it)))
    }

    /// Goes on with a run that has come to wait, if answers have been handed in for it.
    pub(crate) async fn take_up_answers(&self, tenant: &Arc<Tenant>, run: &RunId) {
        let id = run.clone();
        let answers = self.stored(move |it| it.journal.answers(&id)).await.unwrap_or_default();
        let ids: Vec<_> = answers.into_iter().map(|(id, _)| id).collect();
        if !ids.is_empty() {
            self.go_on(tenant, run, ids.join(",")).await;
        }
    }

    /// Resumes a run that was cut off, or else one that waits and whose calls on these `grounds` do not.
    async fn go_on(&self, tenant: &Arc<Tenant>, run: &RunId, grounds: String) -> bool {
        let (_session, _turn) = (self.sessions.token(), self.turn(run).await);
        if self.draining.is_cancelled() || self.tried.lock().get(run) == Some(&grounds) {
            return false;
        }
        let was_under_way = self.live(run).is_some_and(|live| !live.is_over());
        let Ok(found) = self.refresh(tenant, run).await else { return false };
        let due = if grounds.is_empty() {
            Standing::Interrupted
        } else {
            Standing::Ended(Status::Waiting)
        };
        if was_under_way || found.stored_standing() != due {
            return false;
        }
        self.tried.lock().insert(run.clone(), grounds);
        let reopened = self.reopen(&found, self.claim(tenant), None).await;
        reopened
            .inspect_err(|why| {
                self.warn(format_args!("the run {run} cannot go on: {}", why.message))
            })
            .is_ok()
    }

    /// Takes no more work, gives the runs under way time to finish, and stops the rest so that they resume.
    pub(crate) async fn drain(&self, patience: Duration) {
        self.draining.cancel();
        self.sessions.close();
        let _ = timeout(patience, self.sessions.wait()).await;
        self.closing.cancel();
        self.sessions.wait().await;
        self.closed.cancel();
        self.engine.tidy_up().await;
    }
}
