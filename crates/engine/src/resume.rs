//! Going on with a stored run: the run as a whole, and each task as it is taken up again.

use std::collections::BTreeMap;

use remuda_journal::JournalError;
use remuda_types::{Cast, EventKind, Label, RunId, Status};

use crate::{
    Engine, Error, NewRun,
    frame::Order,
    past::{Past, PastCall, PastTask},
    worker::Worker,
};

/// How a stored run is to go on.
#[derive(Clone, Copy, Debug, Default)]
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
        let (engine, team) = (&self.0, self.team());
        let journal = engine
            .journal
            .as_ref()
            .ok_or_else(|| JournalError("only an engine with a journal can resume a run".into()))?;
        let lease = journal.lease(run)?;
        let (mut past, mut fits) = (Past::default(), Ok(()));
        journal.scan(run, &mut |event| {
            if let EventKind::RunStarted { session, .. } | EventKind::RunResumed { session, .. } =
                &event.kind
            {
                fits = fits.clone().and_then(|()| extends(engine.cast(), &session.cast));
            }
            if fits.is_ok() {
                past.apply(team, event);
            }
        })?;
        fits.map_err(Error::Unfit)?;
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
        Ok(NewRun::resumed(self.clone(), run.clone(), lease, past, lost))
    }
}

/// Checks that each id of the `stored` cast stands for the same thing in the `current` one.
fn extends(current: &Cast, stored: &Cast) -> Result<(), String> {
    fn first_lost<T>(current: &[T], stored: &[T], same: impl Fn(&T, &T) -> bool) -> Option<usize> {
        stored
            .iter()
            .enumerate()
            .position(|(at, was)| current.get(at).is_none_or(|is| !same(is, was)))
    }
    let name =
        |agent: remuda_types::AgentId| stored.agents.get(agent.index()).map_or("", |name| name);
    let lost = first_lost(&current.agents, &stored.agents, PartialEq::eq)
        .map(|at| format!("the agent `{}`", stored.agents[at]));
    let lost = lost
        .or_else(|| {
            first_lost(&current.models, &stored.models, PartialEq::eq)
                .map(|at| format!("the model `{}`", stored.models[at]))
        })
        .or_else(|| {
            first_lost(&current.tools, &stored.tools, |a, b| a.0 == b.0)
                .map(|at| format!("the tool `{}`", stored.tools[at].0))
        })
        .or_else(|| {
            let edge = stored.edges[first_lost(&current.edges, &stored.edges, |a, b| {
                (a.from, a.to, a.kind) == (b.from, b.to, b.kind)
            })?];
            Some(format!(
                "the {} edge from `{}` to `{}`",
                edge.kind,
                name(edge.from),
                name(edge.to)
            ))
        });
    lost.map_or(Ok(()), Err)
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
