//! Whether a stored run is sound, and fits the team that is to go on with it.

use std::{collections::BTreeSet, sync::Arc};

use remuda_journal::JournalError;
use remuda_types::{AgentId, Cast, Event, EventKind, Origin, RunId, TaskId};

use crate::{Error, engine::Shared};

/// Checks each event before it is folded, so that the fold can rely on its ids.
#[derive(Default)]
pub(crate) struct Fit {
    cast: Arc<Cast>,
    events: u64,
    /// The calls whose effects are gone, or may be.
    undone: BTreeSet<(TaskId, u32)>,
}

impl Fit {
    pub(crate) fn check(
        &mut self,
        engine: &Shared,
        run: &RunId,
        event: &Event,
    ) -> Result<(), Error> {
        if let EventKind::RunStarted { session, .. } | EventKind::RunResumed { session, .. } =
            &event.kind
        {
            extends(engine.cast(), &session.cast).map_err(Error::Unfit)?;
            self.cast = session.cast.clone();
        }
        let at = self.events;
        self.events += 1;
        let in_place =
            event.seq == at && (at == 0) == matches!(event.kind, EventKind::RunStarted { .. });
        if !in_place || event.origin.is_some_and(|origin| !self.knows(origin, &event.kind)) {
            let what = if in_place {
                "names a part that its team did not have"
            } else {
                "is out of place"
            };
            return Err(
                JournalError(format!("the run {run} is damaged: its event {at} {what}")).into()
            );
        }
        let Some(Origin { task, agent, .. }) = event.origin else { return Ok(()) };
        match event.kind {
            EventKind::TaskSent { parent: None, .. } if agent != engine.team.entry() => {
                return Err(Error::Unfit(format!("the entry agent `{}`", engine.name(agent))));
            }
            EventKind::Undoing { call } | EventKind::Undone { call, error: None } => {
                self.undone.insert((task, call));
            }
            EventKind::Undone { call, .. } => {
                self.undone.remove(&(task, call));
            }
            _ => {}
        }
        Ok(())
    }

    pub(crate) fn is_undone(&self) -> bool {
        !self.undone.is_empty()
    }

    fn knows(&self, Origin { task, agent, .. }: Origin, kind: &EventKind) -> bool {
        let Cast { agents, models, tools, edges, .. } = &*self.cast;
        agent.index() < agents.len()
            && match *kind {
                EventKind::TaskSent { parent: Some(parent), edge: Some(edge), .. } => {
                    parent < task && edges.get(edge.index()).is_some_and(|edge| edge.to == agent)
                }
                EventKind::TaskSent { parent, edge, .. } => parent.is_none() && edge.is_none(),
                EventKind::FellBack { model }
                | EventKind::ModelRequested { model, .. }
                | EventKind::ModelReplied { model, .. }
                | EventKind::ModelFailed { model, .. } => model.index() < models.len(),
                EventKind::CallDecided { tool, .. }
                | EventKind::CallChecked { tool, .. }
                | EventKind::ToolStarted { tool, .. }
                | EventKind::Found { tool, .. } => tool.index() < tools.len(),
                _ => true,
            }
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
    let name = |agent: AgentId| stored.agents.get(agent.index()).map_or("", |name| name);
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
