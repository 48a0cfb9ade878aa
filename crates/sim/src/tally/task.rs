//! The events of one task.

use remuda_engine::Line;
use remuda_types::{
    CallStatus, EdgeId, EdgeKind, EventKind, Fault, ModelId, Origin, TaskId, ToolId, Usage, Verdict,
};
use smallvec::SmallVec;

use super::{
    Tally,
    path::{Cause, Path},
    series::{Flow, Level},
};

pub(super) struct Task {
    /// The sender, if it waits for the answer.
    awaited_by: Option<TaskId>,
    edge: Option<EdgeId>,
    sent: u64,
    started: bool,
    /// Its path reaches up to `mark`, and since then it has been `doing` this.
    path: Path,
    mark: u64,
    doing: Cause,
    /// How long the next request has waited for its model.
    lined_up: u64,
    /// The calls that run or are held, and since when.
    calls: SmallVec<[(u32, Option<ToolId>, u64); 1]>,
}

/// Whether the time is spent in a line that the plots count.
fn is_queue(cause: Cause) -> bool {
    matches!(
        cause,
        Cause::Budget
            | Cause::Replicas(_)
            | Cause::EdgeRate(_)
            | Cause::Slots(_)
            | Cause::Throttle(_)
    )
}

impl Tally {
    pub(crate) fn waits(&mut self, now: u64, origin: Origin, line: Line) {
        let cause = match line {
            Line::Replica => Cause::Replicas(origin.agent),
            Line::Budget => Cause::Budget,
            Line::Slot(model) => Cause::Slots(model),
            Line::Throttle(model) => Cause::Throttle(model),
            Line::Breaker => Cause::Breaker,
        };
        self.advance(now, origin, None, cause);
    }

    /// Puts the time since the task's last mark down to `was`, or else to what it was doing, and
    /// says how long that is. From now on it does `next`.
    fn advance(&mut self, now: u64, origin: Origin, was: Option<Cause>, next: Cause) -> u64 {
        let Some(task) = self.tasks.get_mut(&origin.task) else { return 0 };
        let time = now.saturating_sub(task.mark);
        if time > 0 {
            task.path.add(was.unwrap_or(task.doing), time);
            if task.started && task.doing.holds_replica() {
                self.agents.entry(origin.agent.0).or_default().seated.add(task.doing, time);
            }
            if matches!(task.doing, Cause::Slots(_) | Cause::Throttle(_)) {
                task.lined_up += time;
            }
        }
        if is_queue(next) != is_queue(task.doing) {
            self.series.change(now, Level::Queued, if is_queue(next) { 1 } else { -1 });
        }
        (task.mark, task.doing) = (now, next);
        time
    }

    pub(super) fn apply_in_task(&mut self, now: u64, input: u64, origin: Origin, kind: &EventKind) {
        if let Some(usage) = kind.usage() {
            self.charge(now, input, origin, usage);
        }
        match *kind {
            EventKind::TaskSent { parent, edge, .. } => self.send(now, input, origin, parent, edge),
            EventKind::TaskStarted { held } => self.begin(now, origin, held.as_micros() as u64),
            EventKind::TaskFinished { ref outcome } => {
                self.agents.entry(origin.agent.0).or_default().endings.count(outcome.status);
                self.end_task(now, input, origin);
            }
            EventKind::ModelRequested { model, .. } => {
                self.advance(now, origin, None, Cause::Model(model, origin.agent));
                let waited =
                    self.tasks.get_mut(&origin.task).map(|task| std::mem::take(&mut task.lined_up));
                let model = self.models.entry(model.0).or_default();
                model.wait.add(waited.unwrap_or(0));
                model.in_flight.change(1);
                self.series.add(now, Flow::Requests, 1);
                self.series.change(now, Level::InFlight, 1);
            }
            EventKind::ModelReplied { model, usage, overrun, .. } => {
                let time = self.advance(now, origin, None, Cause::Other);
                self.land(now, model, usage, time).time.add(time);
                self.overruns += u64::from(overrun);
            }
            EventKind::ModelFailed { model, usage, fault, .. } => {
                let time =
                    self.advance(now, origin, Some(Cause::Retries(model)), Cause::Retries(model));
                let faults = &mut self.land(now, model, usage, time).faults;
                *match fault {
                    Fault::Status(429) => &mut faults.rate_limited,
                    Fault::Status(500..) => &mut faults.server_errors,
                    Fault::Stalled => &mut faults.stalls,
                    Fault::Cancelled => &mut faults.cut_off,
                    _ => &mut faults.others,
                } += 1;
                self.series.add(now, Flow::Faults, 1);
            }
            EventKind::FellBack { model } => self.models.entry(model.0).or_default().fallbacks += 1,
            EventKind::Restarted { .. } => {
                self.agents.entry(origin.agent.0).or_default().restarts += 1;
                self.advance(now, origin, None, Cause::Restart(origin.agent));
            }
            EventKind::Undelivered { edge, ref rule, .. } => {
                self.undelivered.add(rule, usize::MAX);
                edge.into_iter()
                    .for_each(|edge| self.edges.entry(edge.0).or_default().undelivered += 1);
            }
            _ => self.apply_to_call(now, origin, kind),
        }
    }

    fn apply_to_call(&mut self, now: u64, origin: Origin, kind: &EventKind) {
        match *kind {
            EventKind::CallDecided { tool, verdict: Verdict::Deny, ref rule, .. } => {
                self.tools.entry(tool.0).or_default().denied += 1;
                self.denials.add(rule, usize::MAX);
            }
            EventKind::CallDecided { tool, verdict: Verdict::Ask, .. } => {
                self.tools.entry(tool.0).or_default().held += 1
            }
            EventKind::ApprovalRequested { call, .. } => {
                self.approvals.asked += 1;
                self.open_call(now, origin, call, None);
            }
            EventKind::ApprovalDecided { call, ref answer, .. } => {
                *if answer.approved {
                    &mut self.approvals.approved
                } else {
                    &mut self.approvals.denied
                } += 1;
                if let Some((_, time)) = self.close_call(now, origin, call) {
                    self.approval_time.add(time);
                }
            }
            EventKind::ToolStarted { call, tool, .. } => {
                self.tools.entry(tool.0).or_default().calls += 1;
                self.open_call(now, origin, call, Some(tool));
            }
            EventKind::CallFinished { call, ref result } => {
                if let Some((Some(tool), time)) = self.close_call(now, origin, call) {
                    let tool = self.tools.entry(tool.0).or_default();
                    tool.time.add(time);
                    tool.errors += u64::from(result.status != CallStatus::Ok);
                }
            }
            _ => {}
        }
    }

    /// A call runs on `tool`, or is held for a person. A retry is part of the call that it repeats.
    fn open_call(&mut self, now: u64, origin: Origin, call: u32, tool: Option<ToolId>) {
        self.advance(now, origin, None, tool.map_or(Cause::Person, Cause::Tool));
        if let Some(task) = self
            .tasks
            .get_mut(&origin.task)
            .filter(|task| task.calls.iter().all(|open| open.0 != call))
        {
            task.calls.push((call, tool, now));
        }
    }

    fn close_call(&mut self, now: u64, origin: Origin, call: u32) -> Option<(Option<ToolId>, u64)> {
        let calls = &mut self.tasks.get_mut(&origin.task)?.calls;
        let (_, tool, since) = calls.swap_remove(calls.iter().position(|open| open.0 == call)?);
        let cause = |tool: Option<ToolId>| tool.map_or(Cause::Person, Cause::Tool);
        let next = calls.first().map_or(Cause::Other, |open| cause(open.1));
        self.advance(now, origin, Some(cause(tool)), next);
        Some((tool, now.saturating_sub(since)))
    }

    fn charge(&mut self, now: u64, input: u64, origin: Origin, usage: Usage) {
        self.usage += usage;
        self.agents.entry(origin.agent.0).or_default().usage += usage;
        self.inputs.entry(input).and_modify(|input| input.usage += usage);
        self.series.add(now, Flow::Tokens, usage.tokens());
        self.series.add(now, Flow::Nanodollars, usage.usd.nanos);
    }

    /// Ends a request that took so much `time`.
    fn land(&mut self, now: u64, model: ModelId, usage: Usage, time: u64) -> &mut super::Model {
        self.series.change(now, Level::InFlight, -1);
        let model = self.models.entry(model.0).or_default();
        model.in_flight.change(-1);
        model.usage += usage;
        model.busy += time;
        model
    }

    fn send(
        &mut self,
        now: u64,
        input: u64,
        origin: Origin,
        parent: Option<TaskId>,
        edge: Option<EdgeId>,
    ) {
        let notifies = edge.filter(|&edge| self.team.graph().edge(edge).kind == EdgeKind::Notify);
        let path = match parent.zip(edge) {
            Some((task, edge)) => {
                let terms = self.team.graph().edge(edge);
                // The sender of a notification waits for the edge's rate itself.
                let next =
                    notifies.filter(|_| terms.rate.is_some()).map_or(Cause::Other, Cause::EdgeRate);
                self.advance(now, Origin { task, agent: terms.from, ..origin }, None, next);
                self.edges.entry(edge.0).or_default().sent += 1;
                self.tasks.get(&task).map(|sender| sender.path.clone())
            }
            None => self.inputs.get(&input).map(|input| input.path.clone()),
        };
        let task = Task {
            awaited_by: parent.filter(|_| notifies.is_none()),
            edge,
            sent: now,
            started: false,
            path: path.unwrap_or_default(),
            mark: now,
            doing: Cause::Replicas(origin.agent),
            lined_up: 0,
            calls: SmallVec::new(),
        };
        self.tasks.insert(origin.task, task);
        self.agents.entry(origin.agent.0).or_default().queue.change(1);
        self.series.change(now, Level::Queued, 1);
    }

    fn begin(&mut self, now: u64, origin: Origin, held: u64) {
        let Some(task) = self.tasks.get_mut(&origin.task) else { return };
        if let Some(id) = task.edge {
            let held = held.min(now.saturating_sub(task.mark));
            task.path.add(Cause::EdgeRate(id), held);
            task.mark += held;
            let edge = self.edges.entry(id.0).or_default();
            edge.wait.add(now.saturating_sub(task.sent));
            edge.held += held;
        }
        self.advance(now, origin, None, Cause::Other);
        self.tasks.entry(origin.task).and_modify(|task| task.started = true);
        self.agents.entry(origin.agent.0).or_default().queue.change(-1);
    }

    fn end_task(&mut self, now: u64, input: u64, origin: Origin) {
        self.advance(now, origin, None, Cause::Other);
        let Some(task) = self.tasks.remove(&origin.task) else { return };
        let agent = self.agents.entry(origin.agent.0).or_default();
        if task.started {
            agent.time.add(now.saturating_sub(task.sent));
        } else {
            agent.queue.change(-1);
        }
        match (
            task.awaited_by.and_then(|sender| self.tasks.get_mut(&sender)),
            self.inputs.get_mut(&input),
        ) {
            (Some(sender), _) => (sender.path, sender.mark) = (task.path, now),
            (None, Some(input)) => input.path = task.path,
            (None, None) => {}
        }
    }
}
