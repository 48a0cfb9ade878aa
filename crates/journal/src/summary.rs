//! The fold of a run's events into its totals.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use foldhash::{HashMap, HashSet};
use remuda_types::{
    AgentId, Alert, ApprovalRequest, BreakerState, CallStatus, Event, EventKind, InputId, Origin,
    Outcome, PAUSED_INPUT, PAUSED_RUN, RunId, Session, Status, TaskId, Text, Usage,
};
use smallvec::SmallVec;

use crate::{AgentReport, InputReport, Progress, Report};

const MOST_ALERTS: usize = 100;

struct LiveTask {
    /// Each agent on the way from the entry to this task, once.
    lineage: SmallVec<[AgentId; 4]>,
    started: bool,
}

/// A run's totals so far. Besides one result for each input, it holds only what is under way.
#[derive(Default)]
pub struct Summary {
    totals: Progress,
    session: Arc<Session>,
    agents: BTreeMap<AgentId, AgentReport>,
    tasks: HashMap<TaskId, LiveTask>,
    inputs: HashMap<InputId, Usage>,
    results: Vec<(InputId, InputReport)>,
    keeps_only_gravest: bool,
    held: BTreeMap<(InputId, TaskId, u32), (AgentId, Arc<ApprovalRequest>)>,
    /// Where in `held` the pause of each input is, and that of the run. Any task may take one over.
    pauses: HashMap<Option<InputId>, (InputId, TaskId, u32)>,
    overruns: u64,
    finished_usage: Usage,
    elapsed: Duration,
    ending: Option<(Status, Option<Text>, Option<Text>)>,
}

impl Summary {
    /// From now on it keeps no result but the [`gravest`](Self::gravest), and so stops growing.
    pub fn forget_results(&mut self) {
        self.keeps_only_gravest = true;
    }

    /// Takes in the run's next event.
    pub fn apply(&mut self, event: &Event) {
        self.elapsed = event.at;
        match &event.kind {
            EventKind::Alerted(alert) => self.alert(alert.clone()),
            EventKind::BreakerChanged { key, state: BreakerState::Open, why } => {
                self.alert(Alert {
                    rule: key.clone(),
                    message: format!("the breaker opened: {why}").into(),
                });
            }
            _ => {}
        }
        if let Some(origin) = event.origin {
            return self.apply_in_task(origin, &event.kind);
        }
        match &event.kind {
            EventKind::RunStarted { session, inputs, .. } => {
                self.totals.inputs = *inputs;
                self.begin(session);
            }
            EventKind::RunResumed { session, reopened } => {
                self.begin(session);
                self.reopen(reopened);
            }
            EventKind::InputFinished { input, id, outcome } => {
                self.finish_input(*input, id, outcome)
            }
            EventKind::RunFinished { status, reason, detail } => {
                self.ending = Some((*status, reason.clone(), detail.clone()));
            }
            _ => {}
        }
    }

    fn begin(&mut self, session: &Arc<Session>) {
        (self.totals.limits, self.totals.time) = (session.limits, session.time);
        (self.session, self.ending) = (session.clone(), None);
        self.tasks.clear();
        // That was a forecast under the last session's budget. If it still holds, it is raised again.
        self.totals.alerts.retain(|alert| &*alert.rule != "alerts.burn");
        self.agents.values_mut().for_each(|agent| (agent.queued, agent.active) = (0, 0));
    }

    fn reopen(&mut self, inputs: &[InputId]) {
        let inputs: HashSet<_> = inputs.iter().collect();
        let reopened = self.results.extract_if(.., |(input, _)| inputs.contains(input));
        self.inputs.extend(reopened.map(|(input, result)| (input, result.usage)));
        self.totals.finished = self.results.len() as u64;
        self.finished_usage = Usage::default();
        self.results.iter().for_each(|(_, result)| self.finished_usage += result.usage);
    }

    fn queue(&mut self, origin: Origin, parent: Option<TaskId>) {
        let parent = parent.and_then(|parent| self.tasks.get(&parent));
        let above = parent.iter().flat_map(|parent| &parent.lineage).copied();
        let lineage = above.filter(|&agent| agent != origin.agent).chain([origin.agent]).collect();
        self.tasks.insert(origin.task, LiveTask { lineage, started: false });
        self.agent(origin.agent).queued += 1;
    }

    fn alert(&mut self, alert: Alert) {
        if self.totals.alerts.len() < MOST_ALERTS {
            self.totals.alerts.push(alert);
        }
    }

    fn apply_in_task(&mut self, origin: Origin, kind: &EventKind) {
        if let Some(usage) = kind.usage() {
            self.charge(origin, usage);
        }
        match kind {
            EventKind::TaskSent { parent, .. } => {
                self.queue(origin, *parent);
                self.agent(origin.agent).tasks += 1;
            }
            EventKind::TaskResumed { parent, was } => {
                self.queue(origin, *parent);
                let agent = self.agent(origin.agent);
                if let Some(count) = was.and_then(|was| agent.count_of(was)) {
                    *count = count.saturating_sub(1);
                }
                agent.last_error.take_if(|_| agent.failed + agent.stopped == 0);
            }
            EventKind::TaskStarted { .. } => {
                self.tasks.entry(origin.task).and_modify(|task| task.started = true);
                let agent = self.agent(origin.agent);
                agent.queued = agent.queued.saturating_sub(1);
                agent.active += 1;
            }
            EventKind::TaskFinished { outcome } => self.finish_task(origin, outcome),
            EventKind::ModelReplied { overrun, .. } => self.overruns += u64::from(*overrun),
            EventKind::CallFinished { result, .. } if result.status == CallStatus::Refused => {
                self.agent(origin.agent).refused += 1;
            }
            EventKind::ApprovalRequested { call, request } => {
                let key = (origin.input, origin.task, *call);
                self.pauses.extend(paused(origin, *call).zip(Some(key)));
                self.held.insert(key, (origin.agent, request.clone()));
            }
            EventKind::Undelivered { .. } => self.agent(origin.agent).undelivered += 1,
            EventKind::Restarted { .. } => self.agent(origin.agent).restarts += 1,
            EventKind::ApprovalDecided { call, .. } | EventKind::ApprovalWithdrawn { call, .. } => {
                let pause = paused(origin, *call).and_then(|what| self.pauses.remove(&what));
                self.held.remove(&pause.unwrap_or((origin.input, origin.task, *call)));
            }
            _ => {}
        }
    }

    fn agent(&mut self, agent: AgentId) -> &mut AgentReport {
        self.agents.entry(agent).or_default()
    }

    fn charge(&mut self, origin: Origin, usage: Usage) {
        self.totals.usage += usage;
        *self.inputs.entry(origin.input).or_default() += usage;
        self.agent(origin.agent).usage += usage;
        for agent in self.tasks.get(&origin.task).iter().flat_map(|task| &task.lineage) {
            self.agents.entry(*agent).or_default().subtree += usage;
        }
    }

    fn finish_task(&mut self, origin: Origin, outcome: &Outcome) {
        let started = self.tasks.remove(&origin.task).is_some_and(|task| task.started);
        let agent = self.agent(origin.agent);
        let count = if started { &mut agent.active } else { &mut agent.queued };
        *count = count.saturating_sub(1);
        if let Some(count) = agent.count_of(outcome.status) {
            *count += 1;
        }
        if let Some(why) = outcome.detail.as_ref().or(outcome.reason.as_ref()) {
            agent.last_error = Some(why.clone());
        }
    }

    fn finish_input(&mut self, input: InputId, id: &Text, outcome: &Outcome) {
        let Outcome { status, reason, detail, output, label } = outcome.clone();
        let usage = self.inputs.remove(&input).unwrap_or_default();
        self.finished_usage += usage;
        self.totals.finished += 1;
        if self.keeps_only_gravest {
            self.results.retain(|(_, kept)| kept.status > status);
            if !self.results.is_empty() {
                return;
            }
        }
        self.results.push((
            input,
            InputReport { id: id.clone(), status, reason, detail, output, label, usage },
        ));
    }

    /// The run's totals, without its agents.
    pub fn totals(&self) -> &Progress {
        &self.totals
    }

    /// The agents that have had a task.
    pub fn agents(&self) -> &BTreeMap<AgentId, AgentReport> {
        &self.agents
    }

    /// What the inputs that have ended spent.
    pub fn finished_usage(&self) -> Usage {
        self.finished_usage
    }

    /// What an input that is under way has spent.
    pub fn input_usage(&self, input: InputId) -> Usage {
        self.inputs.get(&input).copied().unwrap_or_default()
    }

    /// The result of the `nth` input to end.
    pub fn result(&self, nth: usize) -> Option<&InputReport> {
        self.results.get(nth).map(|(_, result)| result)
    }

    /// The result that gives the run its status: the last to end among the gravest, since an empty
    /// pool says more than whatever stopped an input before it.
    pub fn gravest(&self) -> Option<&InputReport> {
        self.results.iter().map(|(_, result)| result).max_by_key(|result| result.status)
    }

    /// Whether a task has been sent and has not ended.
    pub fn is_under_way(&self, task: TaskId) -> bool {
        self.tasks.contains_key(&task)
    }

    /// Whether its latest session has ended.
    pub fn is_finished(&self) -> bool {
        self.ending.is_some()
    }

    /// The terms of its latest session.
    pub fn session(&self) -> &Arc<Session> {
        &self.session
    }

    /// The calls that are held for a person, oldest input first.
    pub fn held(&self) -> impl Iterator<Item = &Arc<ApprovalRequest>> {
        self.held.values().map(|(_, request)| request)
    }

    /// The open request about one call.
    pub fn held_call(&self, task: Origin, call: u32) -> Option<&Arc<ApprovalRequest>> {
        self.held.get(&(task.input, task.task, call)).map(|(_, request)| request)
    }

    /// The open request to let a paused input go on, or else the paused run.
    pub fn pause(&self, input: Option<InputId>) -> Option<&Arc<ApprovalRequest>> {
        self.held.get(self.pauses.get(&input)?).map(|(_, request)| request)
    }

    /// The task, the number and the request's id of each call that is held for `input`.
    pub fn held_for(&self, input: InputId) -> Vec<(Origin, u32, String)> {
        let held = self.held.range((input, TaskId(0), 0)..=(input, TaskId(u64::MAX), u32::MAX));
        held.map(|(&(_, task, call), (agent, request))| {
            (Origin { input, task, agent: *agent }, call, request.id.clone())
        })
        .collect()
    }

    /// The run at this moment.
    pub fn progress(&self) -> Progress {
        let named = |(id, agent): (&AgentId, &AgentReport)| {
            Some((self.session.cast.agents.get(id.index())?.clone(), agent.clone()))
        };
        Progress {
            agents: self.agents.iter().filter_map(named).collect(),
            held: self.held.len(),
            ..self.totals.clone()
        }
    }

    /// The report of `run`. One whose events break off counts as cancelled.
    pub fn report(&self, run: RunId) -> Report {
        let (status, reason, detail) =
            self.ending.clone().unwrap_or((Status::Cancelled, None, None));
        let mut in_order: Vec<_> = self.results.iter().collect();
        in_order.sort_by_key(|(input, _)| *input);
        let results: Vec<_> = in_order.into_iter().map(|(_, result)| result.clone()).collect();
        let agent = |at| self.agents.get(&AgentId::at(at)).cloned().unwrap_or_default();
        Report {
            run,
            status,
            reason,
            detail,
            output: results
                .first()
                .filter(|_| self.totals.inputs == 1)
                .and_then(|only| only.output.clone()),
            results,
            usage: self.totals.usage,
            agents: self
                .session
                .cast
                .agents
                .iter()
                .enumerate()
                .map(|(at, name)| (name.clone(), agent(at)))
                .collect(),
            approvals: self.held().cloned().collect(),
            alerts: self.totals.alerts.clone(),
            simulated: self.session.simulated,
            overruns: self.overruns,
            elapsed: self.elapsed,
        }
    }
}

/// What a request with this number pauses, if it is no call's.
fn paused(origin: Origin, call: u32) -> Option<Option<InputId>> {
    match call {
        PAUSED_INPUT => Some(Some(origin.input)),
        PAUSED_RUN => Some(None),
        _ => None,
    }
}
