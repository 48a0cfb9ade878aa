//! Going on with a stored run: the run as a whole, and each task as it is taken up again.

use std::collections::BTreeMap;

use remuda_journal::JournalError;
use remuda_types::{Label, RunId, Status};
use serde::{Deserialize, Serialize};

use crate::{
    Engine, Error, NewRun,
    frame::Order,
    past::{Fit, Past, PastCall, PastTask},
    worker::Worker,
};

/// How a stored run is to go on.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Resume {
    /// Whether inputs that failed are tried again, from their last event.
    pub failed: bool,
    /// Whether the run may go on although the team's tools, grants or edges have changed.
    pub accept_team: bool,
}

impl Engine {
    /// A run of the engine's journal, ready to go on from its last event: after a crash, a stop or a
    /// decision. What it has spent counts against the team's budget as that is now.
    ///
    /// This reads all of the run's events, and fails at once if the run is under way elsewhere.
    pub fn resume(&self, run: &RunId, how: Resume) -> Result<NewRun, Error> {
        self.resume_as(run, run, how)
    }

    /// The same for a run whose events the journal has under this `key`.
    pub(crate) fn resume_as(&self, run: &RunId, key: &RunId, how: Resume) -> Result<NewRun, Error> {
        let (engine, team) = (&self.0, self.team());
        let journal = engine
            .journal
            .as_ref()
            .ok_or_else(|| JournalError("only an engine with a journal can resume a run".into()))?;
        let lease = journal.lease(key)?;
        let (mut past, mut fit, mut fits) = (Past::default(), Fit::default(), Ok(()));
        journal.scan(key, &mut |event| {
            if fits.is_ok() {
                fits = fit.check(engine, run, &event).map(|()| past.apply(team, event));
            }
        })?;
        fits?;
        if fit.is_undone() {
            return Err(Error::Undone(run.clone()));
        }
        if !how.accept_team && past.summary.session().cast.policy != engine.cast().policy {
            return Err(Error::TeamChanged);
        }
        let (given, known) = (past.summary.totals().inputs, past.summary.totals().finished);
        if past.events <= given && known < given {
            return Err(JournalError(format!(
                "the run {run} ended before its inputs were stored, and did nothing: start it again"
            ))
            .into());
        }
        let lost = past.close(team);
        past.inputs.retain(|_, input| how.failed || input.ended != Some(Status::Failed));
        Ok(NewRun::resumed(self.clone(), run.clone(), lease, past, (how, lost)))
    }
}

/// What a resumed task has yet to take up again. Each entry is used once.
#[derive(Default)]
pub(crate) struct Unfinished {
    /// Its calls that have no result, and its latest `until` check.
    pub(crate) calls: BTreeMap<u32, PastCall>,
    pub(crate) check: Option<u32>,
    pub(crate) tasks: BTreeMap<Option<u32>, PastTask>,
}

impl Worker {
    /// Takes over the open calls of `past` and the tasks that it waits for, and sends again those that
    /// nobody waits for.
    pub(crate) async fn take_over(&self, past: &mut PastTask) {
        *self.frame.handles.lock() = past.handles.take();
        let (check, tasks) = (past.check, std::mem::take(&mut past.awaited));
        let calls = past
            .calls
            .extract_if(.., |call, made| made.result.is_none() || Some(*call) == check)
            .collect();
        *self.unfinished.lock() = Some(Box::new(Unfinished { calls, check, tasks }));
        for task in std::mem::take(&mut past.detached) {
            let Some(edge) = task.edge else { continue };
            let order = Order::again(Box::new(task));
            if let Ok(sending) = self.permit(&self.stamp(), edge, order).await {
                // A refusal is on record as undelivered, and nobody waits to hear of it.
                let _ = self.away(self.tell(sending)).await;
            }
        }
    }

    pub(crate) fn unfinished<T>(
        &self,
        take: impl FnOnce(&mut Unfinished) -> Option<T>,
    ) -> Option<T> {
        self.unfinished.lock().as_deref_mut().and_then(take)
    }
}

impl PastTask {
    /// The worst of all that it has read.
    pub(crate) fn read(&self) -> Label {
        let results = self.calls.values().filter_map(|call| call.result.as_ref());
        results.fold(self.label, |label, result| label.join(result.label))
    }
}
