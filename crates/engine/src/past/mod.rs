//! The fold of a stored run's events into all that it needs to go on.

mod call;
mod fit;
mod task;
mod tree;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use remuda_budget::{Amount, Resource};
use remuda_journal::Summary;
use remuda_policy::{Facts, RunState, Warrants, guard::SeenLinks};
use remuda_team::{Carried, Team};
use remuda_types::{
    AgentId, Assignment, CallResult, EdgeId, Event, EventKind, Guarding, HELD_ANSWER, InputId,
    Origin, Sealed, Status, TaskId,
};

pub(crate) use self::{call::PastCall, fit::Fit, task::PastTask};

/// The time in which anything of some kind was under way.
#[derive(Clone, Copy, Default)]
pub(crate) struct Worked {
    under_way: i32,
    since: Duration,
    pub(crate) total: Duration,
}

impl Worked {
    fn change(&mut self, at: Duration, by: i32) {
        if self.under_way > 0 {
            self.total += at.saturating_sub(self.since);
        }
        (self.under_way, self.since) = (self.under_way.saturating_add(by).max(0), at);
    }

    fn stop(&mut self, at: Duration) {
        self.change(at, -self.under_way);
    }
}

/// What a pool, and the edges that have a share of it, were charged.
#[derive(Clone, Default)]
pub(crate) struct Spent {
    pub(crate) total: Amount,
    pub(crate) by_edge: BTreeMap<EdgeId, Amount>,
    pub(crate) worked: Worked,
}

impl Spent {
    fn add(&mut self, amount: Amount, edges: &[EdgeId]) {
        self.total = self.total + amount;
        for &edge in edges {
            let spent = self.by_edge.entry(edge).or_default();
            *spent = *spent + amount;
        }
    }
}

/// An input that has not been answered.
pub(crate) struct PastInput {
    pub(crate) assignment: Assignment,
    pub(crate) ended: Option<Status>,
    /// Whether it had failed when it was last reopened.
    retry: bool,
    pub(crate) spent: Spent,
    pub(crate) sent_by: BTreeMap<AgentId, u32>,
    /// How many of its calls have been put to a person.
    pub(crate) asked: u32,
    pub(crate) carried: Carried,
    pub(crate) links: SeenLinks,
    pub(crate) intent: Option<remuda_types::Text>,
    /// Boxed, since a map with one entry has room for eleven.
    tasks: BTreeMap<TaskId, Box<PastTask>>,
}

impl PastInput {
    pub(crate) fn new(assignment: Assignment) -> Self {
        let (spent, sent_by, carried, tasks) = Default::default();
        Self {
            assignment,
            ended: None,
            retry: false,
            spent,
            sent_by,
            asked: 0,
            carried,
            links: SeenLinks::default(),
            intent: None,
            tasks,
        }
    }

    /// Tells the policy of each call that started and has no result.
    fn recall_unfinished(
        &self,
        team: &Team,
        state: &mut RunState,
        input: InputId,
        principal: Option<&str>,
    ) {
        let facts = Facts { input, fields: self.assignment.fields.as_deref(), principal };
        self.tasks.values().for_each(|task| task.recall_unfinished(team.policy(), state, facts));
    }

    /// Takes out its first task, with all beneath it that is still needed.
    pub(crate) fn root(&mut self, team: &Team) -> Option<Box<PastTask>> {
        // A task's id is above its sender's, so each is whole by the time that it is moved.
        let retry = self.ended.map_or(self.retry, |ended| ended == Status::Failed);
        while let Some((_, mut task)) = self.tasks.pop_last() {
            match task.parent.and_then(|parent| self.tasks.get_mut(&parent)) {
                Some(parent) => parent.adopt(*task, team, retry),
                None => {
                    task.settle(team, true, retry);
                    return Some(task);
                }
            }
        }
        None
    }
}

#[derive(Default)]
pub(crate) struct Past {
    pub(crate) summary: Summary,
    pub(crate) events: u64,
    pub(crate) at: Duration,
    /// The time that counts against `budget.time`.
    pub(crate) clock: Duration,
    pub(crate) tasks_sent: u64,
    pub(crate) principal: Option<remuda_types::Text>,
    pub(crate) tenant: Option<remuda_types::Text>,
    pub(crate) policy: RunState,
    pub(crate) warrants: Warrants,
    pub(crate) spent: Spent,
    pub(crate) agents: BTreeMap<AgentId, Spent>,
    pub(crate) inputs: BTreeMap<InputId, Box<PastInput>>,
}

impl Past {
    /// Takes in the next event, whose ids must be those of `team`.
    pub(crate) fn apply(&mut self, team: &Team, event: Event) {
        if self.spent.worked.under_way > 0 || self.summary.held().next().is_none() {
            self.clock = self.clock.saturating_add(event.at.saturating_sub(self.at));
        }
        self.summary.apply(&event);
        let Event { seq, at, origin, kind } = event;
        (self.events, self.at) = (seq + 1, at);
        match (origin, kind) {
            (Some(origin), kind) => self.apply_in_task(team, origin, kind),
            (_, EventKind::RunStarted { principal, caller, .. }) => {
                (self.principal, self.tenant) = (principal, caller.map(|it| it.tenant.clone()));
            }
            (_, EventKind::InputQueued { input, assignment }) => {
                if let Some(earlier) = &assignment.earlier {
                    self.policy.may_read(input, earlier.label.sensitivity);
                }
                self.inputs.insert(input, Box::new(PastInput::new(assignment)));
            }
            (_, EventKind::InputStarted { input, .. }) => {
                self.warrants.start(team.policy(), input, self.clock)
            }
            (_, EventKind::RunResumed { reopened, .. }) => {
                self.stop_clocks();
                for input in reopened {
                    if let Some(input) = self.inputs.get_mut(&input) {
                        input.retry = input.ended.take() == Some(Status::Failed);
                    }
                }
            }
            (_, EventKind::InputFinished { input, outcome, .. })
                if outcome.status == Status::Completed =>
            {
                if let Some(ended) = self.inputs.remove(&input) {
                    ended.recall_unfinished(
                        team,
                        &mut self.policy,
                        input,
                        self.principal.as_deref(),
                    );
                }
                self.policy.close(input);
                self.warrants.close(input);
            }
            (_, EventKind::InputFinished { input, outcome, .. }) => {
                self.inputs
                    .get_mut(&input)
                    .into_iter()
                    .for_each(|input| input.ended = Some(outcome.status));
            }
            _ => {}
        }
    }

    fn apply_in_task(&mut self, team: &Team, origin: Origin, kind: EventKind) {
        let Some(input) = self.inputs.get_mut(&origin.input) else { return };
        self.warrants.apply(team.policy(), origin, &kind);
        if let EventKind::TaskSent { parent, call, edge, label, text, history, .. } = kind {
            self.warrants.sent(team.policy(), origin, parent, team.is_capped(edge));
            self.tasks_sent = self.tasks_sent.max(origin.task.0.saturating_add(1));
            let sender = parent.and_then(|parent| input.tasks.get(&parent));
            let above = sender
                .iter()
                .flat_map(|sender| &*sender.shared_edges)
                .copied()
                .filter(|&above| Some(above) != edge);
            let shared = edge.filter(|edge| team.spec().edges[edge.index()].share.is_some());
            let (shared_edges, sender) =
                (above.chain(shared).collect::<Arc<[_]>>(), sender.map(|sender| sender.origin));
            let moved =
                Amount::only(Resource::Messages, 1).with(Resource::Bytes, text.len() as u64);
            let mut task = PastTask::new(origin, text, label);
            (task.parent, task.call, task.edge, task.history, task.shared_edges) =
                (parent, call, edge, history, shared_edges);
            input.tasks.insert(origin.task, Box::new(task));
            if let Some(sender) = sender {
                *input.sent_by.entry(sender.agent).or_default() += 1;
                self.charge(sender, moved, 0);
            }
            return;
        }
        let Some(task) = input.tasks.get_mut(&origin.task) else { return };
        if let (EventKind::TaskFinished { outcome }, None) = (&kind, team.agent(origin.agent).model)
        {
            // Only its label shows what Rust code has read from outside.
            self.policy.may_read(origin.input, outcome.label.sensitivity);
        }
        if let EventKind::Shed { from, bits } = kind {
            input.carried.add(from, bits);
        }
        input.asked +=
            u32::from(matches!(kind, EventKind::ApprovalRequested { call: ..HELD_ANSWER, .. }));
        match &kind {
            EventKind::Inherited { label, .. } => {
                self.policy.may_read(origin.input, label.sensitivity)
            }
            EventKind::Guarded { guarding: Guarding { label: Some(label), .. }, .. } => {
                self.policy.may_read(origin.input, label.sensitivity)
            }
            EventKind::Classified { intent } => input.intent = Some(intent.clone()),
            EventKind::Paged { call, whole: text, .. }
            | EventKind::Sealed { call, sealed: Sealed { content: text, .. } }
            | EventKind::CallFinished { call, result: CallResult { content: text, .. } } => {
                let ran = task.calls.get(call).filter(|made| made.started.is_some());
                ran.into_iter()
                    .for_each(|made| input.links.add(SeenLinks::of(text, &made.arguments)));
            }
            EventKind::Found { tool, findings, .. } => {
                team.policy().recall_result(&mut self.policy, origin.input, *tool, findings)
            }
            _ => {}
        }
        let (fields, principal) = (input.assignment.fields.as_deref(), self.principal.as_deref());
        let facts = Facts { input: origin.input, fields, principal };
        let (amount, under_way) =
            task.apply(kind, self.clock, team.policy(), &mut self.policy, facts);
        self.charge(origin, amount, under_way);
    }

    fn charge(&mut self, origin: Origin, amount: Amount, under_way: i32) {
        let Some(input) = self.inputs.get_mut(&origin.input) else { return };
        let Some(task) = input
            .tasks
            .get_mut(&origin.task)
            .filter(|_| amount != Amount::default() || under_way != 0)
        else {
            return;
        };
        task.spent = task.spent + amount;
        let agent = self.agents.entry(origin.agent).or_default();
        for (spent, edges) in [
            (&mut self.spent, &*task.shared_edges),
            (&mut input.spent, &task.shared_edges),
            (agent, &[]),
        ] {
            spent.add(amount, edges);
            spent.worked.change(self.clock, under_way);
        }
    }

    /// Nothing that a session had under way outlasts it.
    fn stop_clocks(&mut self) {
        let inputs = self.inputs.values_mut().flat_map(|input| {
            let tasks = input.tasks.values_mut().map(|task| &mut task.ran);
            tasks.chain([&mut input.spent.worked])
        });
        let agents = self.agents.values_mut().map(|agent| &mut agent.worked);
        inputs
            .chain(agents)
            .chain([&mut self.spent.worked])
            .for_each(|worked| worked.stop(self.clock));
    }

    /// Ends the fold. Each request that may have been in flight is charged in full, and its event is
    /// given back to be recorded.
    pub(crate) fn close(&mut self, team: &Team) -> Vec<(Origin, EventKind)> {
        for (&id, input) in &self.inputs {
            input.recall_unfinished(team, &mut self.policy, id, self.principal.as_deref());
        }
        let tasks = self.inputs.values().flat_map(|input| input.tasks.values());
        let lost: Vec<_> =
            tasks.filter_map(|task| Some((task.origin, task.lost_request()?))).collect();
        lost.iter().for_each(|(origin, event)| self.apply_in_task(team, *origin, event.clone()));
        self.stop_clocks();
        lost
    }
}
