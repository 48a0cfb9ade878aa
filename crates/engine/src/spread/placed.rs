//! A run that a cluster does. Here it is only followed, so it needs no key, program or tool.

use std::{collections::HashSet, sync::Arc, time::Duration};

use futures_util::{StreamExt, future::BoxFuture, stream::BoxStream};
use remuda_journal::{JournalError, SHUTDOWN};
use remuda_types::{Answer, Assignment, Event, Origin, Outcome, RunId};
use serde::{Deserialize, Serialize};
use tokio::time::sleep;

use super::Commission;
use crate::{
    Resume,
    drive::{RunCore, journal_failed},
};

/// How often what has been handed in here is passed on.
const PASS_ON: Duration = Duration::from_millis(100);

/// What can be said to a run in a cluster.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Order {
    /// End all that is under way, with this cause.
    Stop(Outcome),
    /// A person has answered the held call with this id.
    Answer(String, Answer),
    /// Cancel this task.
    CancelTask(Origin),
}

/// Where runs are done in place of this process. Each of its futures ends once the cluster has stored
/// what was said.
pub trait Placement: Send + Sync + 'static {
    /// Hands over a new run.
    fn start<'a>(
        &'a self,
        run: &'a RunId,
        commission: Commission,
        inputs: Vec<Assignment>,
    ) -> BoxFuture<'a, Result<(), JournalError>>;

    /// Has a run go on, or only end with `ending`, if it rests after so many `known` events. One that
    /// has moved since is left to go on as it is.
    fn resume<'a>(
        &'a self,
        run: &'a RunId,
        known: u64,
        commission: Commission,
        how: Resume,
        ending: Option<Outcome>,
    ) -> BoxFuture<'a, Result<(), JournalError>>;

    /// Passes on an order.
    fn say<'a>(&'a self, run: &'a RunId, order: Order) -> BoxFuture<'a, Result<(), JournalError>>;

    /// A run's events from number `from` on, until it rests.
    fn follow(&self, run: &RunId, from: u64) -> BoxStream<'static, Result<Event, JournalError>>;
}

/// How a run is handed over.
pub(crate) enum Handover {
    New(Vec<Assignment>),
    Again(Resume, Option<Outcome>),
}

impl RunCore {
    /// Hands the run over, and takes its events for this log's own until it rests.
    pub(crate) async fn follow(
        self: &Arc<Self>,
        placement: &dyn Placement,
        commission: Commission,
        handover: Handover,
    ) {
        let (run, known, mut passed) = (&self.log.run, self.log.count(), HashSet::new());
        let handed_over = async {
            match handover {
                Handover::New(inputs) => placement.start(run, commission, inputs).await,
                Handover::Again(how, ending) => {
                    self.pass_on(placement, &mut passed).await;
                    placement.resume(run, known, commission, how, ending).await
                }
            }
        };
        let mut followed = handed_over.await;
        if followed.is_ok() {
            followed = tokio::select! {
                mirrored = self.mirror(placement.follow(run, known)) => mirrored,
                () = self.steer(placement, passed) => Ok(()),
            };
        }
        if let Err(error) = followed.and(self.log.acknowledged().await) {
            self.log.break_off(journal_failed(&error));
        }
    }

    async fn mirror(
        &self,
        mut events: BoxStream<'static, Result<Event, JournalError>>,
    ) -> Result<(), JournalError> {
        while let Some(event) = events.next().await.transpose()? {
            let usage = self.allowance.as_ref().zip(event.kind.usage());
            usage.into_iter().for_each(|(allowance, usage)| allowance.carry_over(usage));
            self.log.mirror(event);
        }
        Ok(())
    }

    /// Ends only when this process is leaving, which is no reason for the run to stop.
    async fn steer(&self, placement: &dyn Placement, mut passed: HashSet<String>) {
        let mut is_stopped = false;
        loop {
            tokio::select! {
                () = self.halt.thrown(), if !is_stopped => {}
                () = sleep(PASS_ON) => {}
            }
            if let Some(cause) = self.halt.cause().filter(|_| !is_stopped) {
                if cause.reason.as_deref() == Some(SHUTDOWN) {
                    return;
                }
                is_stopped = placement.say(&self.log.run, Order::Stop(cause.clone())).await.is_ok();
            }
            self.pass_on(placement, &mut passed).await;
        }
    }

    /// What cannot be said now is tried again the next time.
    async fn pass_on(&self, placement: &dyn Placement, passed: &mut HashSet<String>) {
        let run = &self.log.run;
        let tasks = std::mem::take(&mut *self.to_cancel.lock());
        for task in tasks {
            if placement.say(run, Order::CancelTask(task)).await.is_err() {
                self.to_cancel.lock().push(task);
            }
        }
        if self.log.summary(|summary| summary.held().next().is_none()) {
            return;
        }
        for (id, answer) in self.inbox.handed_in(self) {
            if !passed.contains(&id)
                && placement.say(run, Order::Answer(id.clone(), answer)).await.is_ok()
            {
                passed.insert(id);
            }
        }
    }
}
