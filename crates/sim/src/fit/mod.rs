//! A scenario that behaves as a stored run did. It holds names and figures, and none of the run's text.

mod sample;
mod write;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use foldhash::HashMap;
use remuda_journal::Journal;
use remuda_team::Team;
use remuda_types::{
    CallStatus, EdgeKind, Event, EventKind, Fault, Origin, Reply, RunId, Session, TaskId, Trust,
    Usage,
};

use self::sample::Sample;
use crate::{Error, invent::BYTES_PER_TOKEN};

/// About what a request has around a reply or a result: its role, its id and punctuation.
const WRAPPING_BYTES: u64 = 60;

#[derive(Default)]
struct Task {
    calls: BTreeMap<String, u32>,
    requested: Duration,
    /// The input tokens of its last request, and the bytes that its conversation has gained since.
    last: Option<(u64, u64)>,
    /// The tool of each call that runs, or none if it is held, and since when.
    open: BTreeMap<u32, (Option<u32>, Duration)>,
}

#[derive(Default)]
struct Agent {
    tasks: usize,
    calls: BTreeMap<String, Sample>,
    /// The calls that its replies held, and the replies that held any.
    together: (u64, u64),
    routes: BTreeMap<u32, u64>,
    latency: Sample,
    answer_tokens: Sample,
    call_tokens: Sample,
    reasoning_tokens: Sample,
}

#[derive(Default)]
struct Model {
    requests: u64,
    usage: Usage,
    faults: BTreeMap<&'static str, u64>,
    /// The bytes that conversations gained between two requests, and the tokens that they gained.
    growth: (u64, u64),
}

#[derive(Default)]
struct Tool {
    latency: Sample,
    bytes: Sample,
    errors: u64,
}

#[derive(Default)]
struct Fit {
    session: Arc<Session>,
    task_tokens: Sample,
    /// The worst of the inputs'.
    trust: Option<Trust>,
    tasks: HashMap<TaskId, Task>,
    agents: BTreeMap<u32, Agent>,
    models: BTreeMap<u32, Model>,
    tools: BTreeMap<u32, Tool>,
    decisions: Sample,
    approved: u64,
}

/// The text of a scenario file in which the models, agents and tools of `team`, and its approver,
/// behave as they did in `run`. What the team no longer has is left out.
pub fn fit(team: &Team, journal: &dyn Journal, run: &RunId) -> Result<String, Error> {
    let mut fit = Fit::default();
    journal.scan(run, &mut |event| fit.apply(&event)).map_err(remuda_engine::Error::from)?;
    let (cast, spec) = (fit.session.cast.clone(), team.spec());
    fit.agents.retain(|&id, agent| {
        agent.tasks > 0
            && cast.agents.get(id as usize).is_some_and(|name| spec.agents.contains_key(&**name))
    });
    fit.models.retain(|&id, _| {
        cast.models.get(id as usize).is_some_and(|name| spec.models.contains_key(&**name))
    });
    fit.tools.retain(|&id, _| {
        cast.tools.get(id as usize).is_some_and(|(name, _)| spec.tools.contains_key(&**name))
    });
    if fit.agents.is_empty() {
        let why = format!(
            "in the run {run}, no agent of this team ended a task on which a model had replied"
        );
        return Err(Error::Invalid(why));
    }
    Ok(fit.written(team, run))
}

fn millis(from: Duration, to: Duration) -> f64 {
    to.saturating_sub(from).as_secs_f64() * 1e3
}

impl Fit {
    fn apply(&mut self, event: &Event) {
        match (&event.kind, event.origin) {
            (EventKind::RunStarted { session, .. } | EventKind::RunResumed { session, .. }, _) => {
                self.session = session.clone()
            }
            (kind, Some(origin)) => self.apply_in_task(event.at, origin, kind),
            _ => {}
        }
    }

    fn apply_in_task(&mut self, now: Duration, origin: Origin, kind: &EventKind) {
        let task = self.tasks.entry(origin.task).or_default();
        match kind {
            EventKind::TaskSent { edge: None, text, label, .. } => {
                self.trust = self.trust.max(Some(label.trust));
                self.task_tokens.add(text.len() as f64 / BYTES_PER_TOKEN as f64)
            }
            EventKind::TaskSent { edge: Some(edge), .. } => {
                let edge = self.session.cast.edges.get(edge.index());
                if let Some(edge) =
                    edge.filter(|edge| matches!(edge.kind, EdgeKind::Handoff | EdgeKind::Next))
                {
                    *self
                        .agents
                        .entry(edge.from.0)
                        .or_default()
                        .routes
                        .entry(edge.to.0)
                        .or_default() += 1;
                }
            }
            EventKind::ModelRequested { model, .. } => {
                task.requested = now;
                self.models.entry(model.0).or_default().requests += 1;
            }
            EventKind::ModelReplied { model, reply, usage, summary: false, .. } => {
                let agent = self.agents.entry(origin.agent.0).or_default();
                agent.latency.add(millis(task.requested, now));
                task.replied(agent, self.models.entry(model.0).or_default(), reply, *usage);
            }
            EventKind::ModelFailed { model, fault, .. } => {
                let key = match fault {
                    Fault::Cancelled => return,
                    Fault::Status(429) => "rate_limited",
                    Fault::Status(_) | Fault::Connect => "server_error",
                    Fault::Stalled => "stall",
                    _ => "broken_stream",
                };
                *self.models.entry(model.0).or_default().faults.entry(key).or_default() += 1;
            }
            EventKind::ToolStarted { call, tool, .. } => {
                _ = task.open.insert(*call, (Some(tool.0), now))
            }
            EventKind::ApprovalRequested { call, .. } => _ = task.open.insert(*call, (None, now)),
            EventKind::ApprovalDecided { call, answer, .. } => {
                self.decisions
                    .add(task.open.remove(call).map_or(0.0, |(_, since)| millis(since, now)));
                self.approved += u64::from(answer.approved);
            }
            EventKind::CallFinished { call, result } => {
                task.last
                    .iter_mut()
                    .for_each(|(_, bytes)| *bytes += result.content.len() as u64 + WRAPPING_BYTES);
                if let Some((Some(tool), since)) = task.open.remove(call) {
                    let tool = self.tools.entry(tool).or_default();
                    tool.latency.add(millis(since, now));
                    if result.status == CallStatus::Ok {
                        tool.bytes.add(result.content.len() as f64)
                    } else {
                        tool.errors += 1
                    }
                }
            }
            EventKind::TaskFinished { .. } => {
                let agent = self.agents.entry(origin.agent.0).or_default();
                // One that never got a reply says nothing of what its agent does.
                if let Some(task) =
                    self.tasks.remove(&origin.task).filter(|task| task.last.is_some())
                {
                    agent.tasks += 1;
                    task.calls.into_iter().for_each(|(name, count)| {
                        agent.calls.entry(name).or_default().add(count.into())
                    });
                }
            }
            _ => {}
        }
    }
}

impl Task {
    fn replied(&mut self, agent: &mut Agent, model: &mut Model, reply: &Reply, usage: Usage) {
        model.usage += usage;
        let calls = reply.calls.iter().filter(|call| !call.name.starts_with("handoff_to_"));
        calls.clone().for_each(|call| *self.calls.entry(call.name.clone()).or_default() += 1);
        let count = calls.count() as u64;
        agent.together = (agent.together.0 + count, agent.together.1 + u64::from(count > 0));

        let written =
            reply.calls.iter().map(|call| (call.name.len() + call.arguments.len()) as u64);
        let bytes = reply.text.len() as u64 + written.sum::<u64>();
        // An estimate is the reservation, which says nothing of the reply.
        let billed = if usage.estimated { bytes / BYTES_PER_TOKEN } else { usage.output_tokens };
        let shown = billed.saturating_sub(usage.reasoning_tokens) as f64;
        agent.reasoning_tokens.add(usage.reasoning_tokens as f64);
        match reply.calls.len() {
            0 => agent.answer_tokens.add(shown),
            calls => (0..calls).for_each(|_| agent.call_tokens.add(shown / calls as f64)),
        }
        if let Some((before, gained)) = self
            .last
            .filter(|&(before, _)| !usage.estimated && (1..usage.input_tokens).contains(&before))
        {
            model.growth = (model.growth.0 + gained, model.growth.1 + usage.input_tokens - before);
        }
        let wrapping = WRAPPING_BYTES * (1 + reply.calls.len() as u64);
        self.last = Some((
            if usage.estimated { 0 } else { usage.input_tokens },
            shown as u64 * BYTES_PER_TOKEN + wrapping,
        ));
    }
}
