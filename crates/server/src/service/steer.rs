//! Cancelling, pausing and resuming.

use std::sync::Arc;

use remuda_engine::{Error, Resume};
use remuda_journal::PAUSED;
use remuda_types::{Outcome, RunId, Status};

use super::{
    Bearer, Found, Live, Service, Standing, Tenant,
    live::{Launch, halt},
    tenant::Place,
};
use crate::{Right, refusal::Refusal};

/// The `detail` of a run that only an overseer can go on with.
const OVERSEEN: &str = "an overseer stopped it";

fn overruled() -> Refusal {
    Refusal::forbidden("an overseer stopped this run, so this needs the right `oversee`")
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Order {
    Cancel,
    Pause,
    Resume,
}

impl Service {
    /// Carries out `order`, and returns once that is on disk. One that has been carried out already
    /// changes nothing.
    pub(crate) async fn steer(
        &self,
        bearer: &Bearer,
        run: &str,
        order: Order,
    ) -> Result<Found, Refusal> {
        bearer.needs(Right::Control)?;
        let Found { stored, tenant, .. } = self.find(bearer, run).await?;
        self.carry_out(tenant, stored.row.run, order, bearer.may(Right::Oversee)).await
    }

    pub(crate) async fn carry_out(
        &self,
        tenant: Arc<Tenant>,
        run: RunId,
        order: Order,
        oversees: bool,
    ) -> Result<Found, Refusal> {
        let service = self.clone();
        self.detached(async move {
            let signed = |cause| Outcome { detail: oversees.then(|| OVERSEEN.into()), ..cause };
            match order {
                Order::Resume => service.resume(&tenant, &run, oversees).await?,
                Order::Pause => service.stop(&tenant, &run, signed(halt(PAUSED))).await?,
                Order::Cancel => {
                    service.stop(&tenant, &run, signed(Outcome::bare(Status::Cancelled))).await?
                }
            }
            service.refresh(&tenant, &run).await
        })
        .await
    }

    /// Whether an overseer cancelled or paused its last session.
    async fn is_overseen(&self, found: &Found) -> Result<bool, Refusal> {
        let run = found.id().clone();
        let report = self.board(found, move |board| board.summary().report(run)).await?;
        Ok(report.status == Status::Cancelled && report.detail.as_deref() == Some(OVERSEEN))
    }

    async fn resume(
        &self,
        tenant: &Arc<Tenant>,
        run: &RunId,
        oversees: bool,
    ) -> Result<(), Refusal> {
        let _turn = self.turn(run).await;
        let found = self.refresh(tenant, run).await?;
        if found.live.as_ref().is_some_and(|live| !live.is_over()) {
            return Ok(());
        }
        if found.stored_standing() == Standing::Ended(Status::Completed) {
            return Err(Refusal::conflict("the run has completed"));
        }
        if !oversees && self.is_overseen(&found).await? {
            return Err(overruled());
        }
        let live = self.reopen(&found, self.admit(tenant).await?, None).await?;
        live.run.stored().await.map_err(|error| self.broken(error))
    }

    async fn stop(&self, tenant: &Arc<Tenant>, run: &RunId, cause: Outcome) -> Result<(), Refusal> {
        let goal = Standing::of(cause.status, cause.reason.as_deref());
        let oversees = cause.detail.is_some();
        let (mut has_acted, mut has_reopened) = (false, false);
        // A session that was ending as waiting has not been stopped, and takes one more.
        loop {
            let turn = self.turn(run).await;
            let found = self.refresh(tenant, run).await?;
            let is_overseen = found.live.is_none() && self.is_overseen(&found).await?;
            // An overseer's order is put on record even where the run's own principal gave it first.
            let is_unsigned = oversees && !is_overseen && found.standing() == goal;
            let live = match (found.live.clone(), found.standing()) {
                (Some(live), _) => live,
                (None, standing) if standing == goal && !is_unsigned || has_reopened => {
                    return Ok(());
                }
                (None, _) if is_overseen && !oversees => return Err(overruled()),
                (None, standing) if standing.is_final() && !is_unsigned && has_acted => {
                    return Ok(());
                }
                (None, standing) if standing.is_final() && !is_unsigned => {
                    return Err(Refusal::conflict(format!(
                        "the run has ended as {}",
                        standing.as_str()
                    )));
                }
                (None, _) => {
                    has_reopened = true;
                    self.reopen(&found, self.claim(tenant), Some(cause.clone())).await?
                }
            };
            drop(turn);
            // A cluster's node does this itself.
            if goal == Standing::Paused && !self.engine.is_placed() {
                live.wind_down().await;
            }
            live.run.stop(cause.clone());
            live.gone.cancelled().await;
            has_acted = true;
        }
    }

    /// Cancels the tasks that `agent` has under way, and says how many. Their callers go on.
    pub(crate) async fn stop_agent(
        &self,
        bearer: &Bearer,
        run: &str,
        agent: &str,
    ) -> Result<usize, Refusal> {
        bearer.needs(Right::Control)?;
        let found = self.find(bearer, run).await?;
        let id = self
            .engine
            .team()
            .agent_named(agent)
            .ok_or_else(|| Refusal::missing("agent", agent))?;
        let live = found.live.ok_or_else(|| Refusal::conflict("the run is not under way"))?;
        let tasks = live.board(|board| board.tasks_of(id));
        Ok(tasks.into_iter().filter(|&task| live.run.cancel_task(task)).count())
    }

    pub(super) fn claim(&self, tenant: &Tenant) -> [Place; 2] {
        [tenant.runs.claim(), self.runs.claim()]
    }

    /// Starts the next session of a run whose turn the caller has. With an `ending`, it does nothing.
    pub(super) async fn reopen(
        &self,
        found: &Found,
        places: [Place; 2],
        ending: Option<Outcome>,
    ) -> Result<Arc<Live>, Refusal> {
        let failed = found.stored_standing() == Standing::Ended(Status::Failed);
        let how = Resume { failed, accept_team: self.options.accept_team || ending.is_some() };
        let run = found.id().clone();
        let (new, board) = self
            .stored(move |service| Ok((service.engine.resume(&run, how), service.fold(&run)?)))
            .await?;
        let new = new.map_err(|error| match error {
            Error::TeamChanged => {
                Refusal::conflict(format!("{error}; a server with --accept-team goes on with it"))
            }
            _ => Refusal::conflict(self.masked(&error.to_string())),
        })?;
        Ok(self.launch(Launch {
            new: ending.into_iter().fold(new, |new, cause| new.stopped(cause)),
            tenant: found.tenant.clone(),
            principal: found.stored.row.principal.clone(),
            board,
            places,
        }))
    }
}
