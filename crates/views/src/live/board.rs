//! The fold of a run's events into what the console draws. It holds only what is under way.

use std::{
    collections::{BTreeMap, HashMap},
    ops::AddAssign,
    time::Duration,
};

use remuda_journal::Summary;
use remuda_types::{
    AgentId, BreakerState, EdgeId, Event, EventKind, InputId, Label, Origin, TaskId, Text, Usage,
};

/// The spend over time is thinned by half whenever it has this many points.
const MOST_POINTS: usize = 128;

/// What one agent's tasks are doing, and have done.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Load {
    /// With a request or a tool under way.
    pub(super) working: u64,
    /// Started, and waiting for another agent, a provider or the budget.
    pub(super) waiting: u64,
    pub(super) queued: u64,
    /// Calls that are held for a person.
    pub(super) held: u64,
    pub(super) completed: u64,
    pub(super) unfinished: u64,
    pub(super) tokens: u64,
    /// The worst that any of its tasks has had.
    pub(super) label: Option<Label>,
}

/// What has crossed one edge, either way.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Flow {
    pub(super) sent: u64,
    pub(super) open: u64,
    pub(super) refused: u64,
    pub(super) label: Option<Label>,
}

fn taint(worst: &mut Option<Label>, label: Option<Label>) {
    *worst = worst.iter().copied().chain(label).reduce(Label::join);
}

impl AddAssign for Load {
    fn add_assign(&mut self, more: Self) {
        self.working += more.working;
        self.waiting += more.waiting;
        self.queued += more.queued;
        self.held += more.held;
        self.completed += more.completed;
        self.unfinished += more.unfinished;
        self.tokens = self.tokens.saturating_add(more.tokens);
        taint(&mut self.label, more.label);
    }
}

impl AddAssign for Flow {
    fn add_assign(&mut self, more: Self) {
        self.sent += more.sent;
        self.open += more.open;
        self.refused += more.refused;
        taint(&mut self.label, more.label);
    }
}

/// The work in a team at one moment: that of one run, or the sum of several.
#[derive(Clone, Debug, Default)]
pub struct Traffic {
    pub(super) agents: BTreeMap<AgentId, Load>,
    pub(super) edges: BTreeMap<EdgeId, Flow>,
}

impl AddAssign for Traffic {
    fn add_assign(&mut self, more: Self) {
        more.agents.into_iter().for_each(|(id, load)| *self.agents.entry(id).or_default() += load);
        more.edges.into_iter().for_each(|(id, flow)| *self.edges.entry(id).or_default() += flow);
    }
}

struct Doing {
    origin: Origin,
    edge: Option<EdgeId>,
    requests: u32,
    tools: Vec<u32>,
}

impl Doing {
    fn is_calling(&self) -> bool {
        self.requests > 0 || !self.tools.is_empty()
    }
}

/// A run so far.
#[derive(Default)]
pub struct Board {
    summary: Summary,
    events: u64,
    tasks: HashMap<TaskId, Doing>,
    labels: BTreeMap<AgentId, Option<Label>>,
    edges: BTreeMap<EdgeId, Flow>,
    breakers: BTreeMap<Text, BreakerState>,
    elapsed: Duration,
    /// What had been spent by each of these times, which are at least `gap` apart.
    pub(super) spend: Vec<(Duration, Usage)>,
    gap: Duration,
}

impl Board {
    /// Takes in the run's next event.
    pub fn apply(&mut self, event: &Event) {
        self.summary.apply(event);
        (self.events, self.elapsed) = (event.seq + 1, event.at);
        if event.kind.usage().is_some() {
            self.note_spend();
        }
        match (&event.kind, event.origin) {
            (EventKind::RunResumed { .. }, _) => self.tasks.clear(),
            (EventKind::BreakerChanged { key, state, .. }, _) => {
                self.breakers.insert(key.clone(), *state);
            }
            (kind, Some(origin)) => self.apply_in_task(origin, kind),
            _ => {}
        }
    }

    fn apply_in_task(&mut self, origin: Origin, kind: &EventKind) {
        let begun = |edge| Doing { origin, edge, requests: 0, tools: Vec::new() };
        let mut read = None;
        match (kind, self.tasks.get_mut(&origin.task)) {
            (EventKind::TaskSent { edge, label, .. }, _) => {
                self.tasks.insert(origin.task, begun(*edge));
                self.cross(*edge, Flow { sent: 1, label: Some(*label), ..Flow::default() });
                read = Some(*label);
            }
            (EventKind::TaskResumed { .. }, _) => drop(self.tasks.insert(origin.task, begun(None))),
            (EventKind::Undelivered { edge, .. }, _) => {
                self.cross(*edge, Flow { refused: 1, ..Flow::default() });
            }
            (EventKind::ModelRequested { .. }, Some(task)) => task.requests += 1,
            (EventKind::ModelReplied { .. } | EventKind::ModelFailed { .. }, Some(task)) => {
                task.requests = task.requests.saturating_sub(1);
            }
            (EventKind::ToolStarted { call, .. }, Some(task)) => task.tools.push(*call),
            (EventKind::CallFinished { call, result }, Some(task)) => {
                task.tools.retain(|open| open != call);
                read = Some(result.label);
            }
            (EventKind::TaskFinished { outcome }, _) => {
                let edge = self.tasks.remove(&origin.task).and_then(|task| task.edge);
                read = Some(outcome.label);
                self.cross(edge, Flow { label: read, ..Flow::default() });
            }
            _ => {}
        }
        if read.is_some() {
            taint(self.labels.entry(origin.agent).or_default(), read);
        }
    }

    fn cross(&mut self, edge: Option<EdgeId>, flow: Flow) {
        edge.into_iter().for_each(|edge| *self.edges.entry(edge).or_default() += flow);
    }

    fn note_spend(&mut self) {
        if self.spend.last().is_none_or(|(at, _)| self.elapsed >= at.saturating_add(self.gap)) {
            self.spend.push((self.elapsed, self.summary.totals().usage));
        }
        if self.spend.len() == MOST_POINTS {
            self.spend = self.spend.iter().copied().step_by(2).collect();
            self.gap = self.elapsed / MOST_POINTS as u32;
        }
    }

    /// The run's totals and results.
    pub fn summary(&self) -> &Summary {
        &self.summary
    }

    /// The time of its latest event.
    pub fn elapsed(&self) -> Duration {
        self.elapsed
    }

    /// How many events it has taken in.
    pub fn events(&self) -> u64 {
        self.events
    }

    /// Whether any request or tool has started and not ended.
    pub fn has_calls_under_way(&self) -> bool {
        self.tasks.values().any(Doing::is_calling)
    }

    /// The tasks of `agent` that have not ended.
    pub fn tasks_of(&self, agent: AgentId) -> Vec<Origin> {
        self.tasks.values().map(|task| task.origin).filter(|task| task.agent == agent).collect()
    }

    /// The breakers that were not closed when the run last heard of them.
    pub fn tripped_breakers(&self) -> Vec<(Text, BreakerState)> {
        let tripped = self.breakers.iter().filter(|(_, state)| **state != BreakerState::Closed);
        tripped.map(|(key, state)| (key.clone(), *state)).collect()
    }

    /// What each agent and edge has in hand.
    pub fn traffic(&self) -> Traffic {
        let load = |(id, agent): (&AgentId, &remuda_journal::AgentReport)| {
            let load = Load {
                waiting: agent.active,
                queued: agent.queued,
                completed: agent.completed,
                unfinished: agent.failed + agent.stopped,
                tokens: agent.usage.tokens(),
                label: self.labels.get(id).copied().flatten(),
                ..Load::default()
            };
            (*id, load)
        };
        let mut traffic = Traffic {
            agents: self.summary.agents().iter().map(load).collect(),
            edges: self.edges.clone(),
        };
        for task in self.tasks.values() {
            task.edge.into_iter().for_each(|edge| traffic.edges.entry(edge).or_default().open += 1);
            if task.is_calling() {
                let load = traffic.agents.entry(task.origin.agent).or_default();
                (load.working, load.waiting) = (load.working + 1, load.waiting.saturating_sub(1));
            }
        }
        // A served run has one input.
        for (origin, ..) in self.summary.held_for(InputId(0)) {
            traffic.agents.entry(origin.agent).or_default().held += 1;
        }
        traffic
    }
}
