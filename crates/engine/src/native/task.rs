//! What Rust code can do in a task.

use std::{
    pin::pin,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use parking_lot::Mutex;
use remuda_team::OnFailure;
use remuda_types::{
    CallResult, CallStatus, EdgeId, EdgeKind, EventKind, Label, Outcome, Status, Text,
};
use serde_json::Value;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::{Asked, Known, Record};
use crate::{
    answer::gave_up,
    ending::{Called, Ending},
    frame::Order,
    gate::Asker,
    tree::is_shortcoming,
    words,
    worker::{Worker, refused},
};

/// Why a call by an agent written in Rust gave no answer.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
#[non_exhaustive]
pub struct CallError {
    /// Whether it was refused, failed, or may or may not have taken effect.
    pub status: CallStatus,
    /// What a model would have read.
    pub message: Text,
}

/// One go at a task.
pub(super) struct Attempt {
    worker: Arc<Worker>,
    record: Arc<Record>,
    note: Option<Text>,
    /// The calls from before a restart or a resume that this go has yet to make again.
    known: Mutex<Known>,
    /// The calls under way, and when the code last showed life.
    pulse: Mutex<(u32, Instant)>,
    /// What kept a call from having a result. It is how the task ends if the code then fails.
    pub(super) obstacle: Mutex<Option<Box<Ending>>>,
    /// Code can keep its handle for longer than this, but can do nothing with it.
    pub(super) over: CancellationToken,
}

impl Attempt {
    pub(super) fn new(
        worker: Arc<Worker>,
        record: Arc<Record>,
        known: Known,
        note: Option<Text>,
    ) -> Self {
        let (known, pulse) = (known.into(), (0, Instant::now()).into());
        Self {
            worker,
            record,
            note,
            known,
            pulse,
            obstacle: None.into(),
            over: CancellationToken::new(),
        }
    }

    /// How long until the code could count as stalled, unless it does.
    pub(super) fn pulse_left(&self) -> Option<Duration> {
        let ((calls, last), patience) = (*self.pulse.lock(), self.worker.limits().heartbeat);
        Some(if calls > 0 { patience } else { patience.saturating_sub(last.elapsed()) })
            .filter(|left| !left.is_zero())
    }

    fn beat(&self, calls: i32) {
        let pulse = &mut *self.pulse.lock();
        *pulse = (pulse.0.saturating_add_signed(calls), Instant::now());
    }
}

/// A call under way, which has limits of its own and so is no stall. It holds its number until it ends.
struct Calling<'a>(&'a Attempt, Option<u32>);

impl Drop for Calling<'_> {
    fn drop(&mut self) {
        let Self(attempt, call) = *self;
        attempt.beat(-1);
        // A call of a task that is halted stays open, for a resume.
        let goes_on = !attempt.over.is_cancelled() && attempt.worker.frame.halt.cause().is_none();
        if let Some(call) = call.filter(|_| goes_on) {
            let content = "The agent dropped this call before it had a result.";
            let result = CallResult::new(CallStatus::Unknown, content, Label::CLEAN);
            attempt.worker.frame.emit(EventKind::CallFinished { call, result });
        }
    }
}

/// One task of an agent written in Rust. Its calls may run side by side.
#[derive(Clone)]
pub struct Task(pub(super) Arc<Attempt>);

impl Task {
    /// What the agent is asked to do.
    pub fn text(&self) -> &str {
        &self.0.worker.frame.task
    }

    /// The worst label of all that the task has read.
    pub fn label(&self) -> Label {
        self.0.worker.label()
    }

    /// Declares that the code has read something from outside Remuda. A label only gets worse.
    pub fn taint(&self, label: Label) {
        self.0.worker.read(label);
        self.0.worker.frame.tree.may_read(label.sensitivity);
    }

    /// Adds to the risk score of the task's input. `reason` is a short name that a person is shown.
    pub fn raise_risk(&self, reason: &str, points: u32) {
        if !self.0.over.is_cancelled() {
            self.0.worker.frame.attest(EventKind::RiskRaised { rule: reason.into(), points });
        }
    }

    /// What the runtime last told the agent, such as why its `until` check failed.
    pub fn note(&self) -> Option<&str> {
        self.0.note.as_deref()
    }

    /// The task's span, if the run is traced.
    pub fn span(&self) -> Option<remuda_types::TraceContext> {
        let worker = &self.0.worker;
        worker.span(remuda_types::SpanOf::Task(worker.frame.origin))
    }

    /// Shows progress during long work that makes no calls, so that the task does not count as stalled.
    pub fn heartbeat(&self) {
        self.0.beat(0);
    }

    /// An error to return when the task cannot be done. It is no fault: the task is not restarted, and
    /// its agent's breaker does not count it. If a call waits for a person or a larger budget, the task
    /// ends for that instead, so that it can go on.
    pub fn give_up(&self, reason: &str) -> CallError {
        self.obstruct(gave_up(self.0.worker.name(), reason));
        CallError { status: CallStatus::Error, message: reason.into() }
    }

    /// Whether a limit, or the wait for a person, has kept a call from its result.
    pub(super) fn is_obstructed(&self) -> bool {
        self.0.obstacle.lock().is_some()
    }

    /// Gives `agent` a task over a `delegate` edge, and waits for its answer.
    pub async fn delegate(&self, agent: &str, task: impl Into<Text>) -> Result<Text, CallError> {
        self.follow(EdgeKind::Delegate, agent, task.into()).await
    }

    /// Sends `agent` a task over a `notify` edge, waiting only for the edge's rate and for room.
    pub async fn notify(&self, agent: &str, task: impl Into<Text>) -> Result<(), CallError> {
        self.follow(EdgeKind::Notify, agent, task.into()).await.map(drop)
    }

    /// Gives `agent` the task over a `handoff` edge. Return what this gives.
    pub async fn handoff(&self, agent: &str, task: impl Into<Text>) -> Result<Text, CallError> {
        self.follow(EdgeKind::Handoff, agent, task.into()).await
    }

    /// Calls a tool through the gate.
    pub async fn call(&self, tool: &str, arguments: Value) -> Result<Text, CallError> {
        let (worker, arguments) = (&self.0.worker, arguments.to_string());
        self.calling(
            || (tool.into(), arguments.as_str().into()),
            async |call| match worker.team().policy().tool_named(tool) {
                Some(id) => {
                    let result = worker.call_tool(call, id, &arguments, Asker::Agent).await?;
                    Ok(worker.observed(call, (tool, &arguments), result))
                }
                None => Ok(worker.own_call(call, tool, &arguments).unwrap_or_else(|| {
                    let known: Vec<_> =
                        worker.team().spec().tools.keys().map(String::as_str).collect();
                    refused(words::unknown("tool", tool, &known))
                })),
            },
        )
        .await
    }

    async fn follow(&self, kind: EdgeKind, agent: &str, text: Text) -> Result<Text, CallError> {
        let worker = &self.0.worker;
        let edge = edge_to(worker, kind, agent);
        let asked = || {
            let name =
                edge.as_ref().ok().and_then(|&edge| worker.team().edge(edge).call_name.as_deref());
            (name.unwrap_or(agent).into(), serde_json::json!({"task": text}).to_string().into())
        };
        self.calling(asked, async |call| {
            let order = Order { call: Some(call), ..Order::new(text.clone()) };
            let edge = match &edge {
                Ok(edge) => *edge,
                Err(why) => return Ok(worker.no_such_edge(why.clone())),
            };
            match worker.permit(&worker.stamp(), edge, order).await {
                Ok(sending) => worker.away(pin!(worker.send(sending))).await,
                Err(blocked) => Ok(blocked.result()),
            }
        })
        .await
    }

    /// Numbers a call, makes it, and records its one result, unless it has one from before.
    async fn calling(
        &self,
        asked: impl FnOnce() -> Asked,
        make: impl AsyncFnOnce(u32) -> Called,
    ) -> Result<Text, CallError> {
        let Attempt { worker, record, known, over, .. } = &*self.0;
        let restartable = worker.spec().on_failure == OnFailure::Restart;
        let asked = (restartable || worker.frame.tree.run.log.is_read())
            .then(asked)
            .filter(|_| !over.is_cancelled());
        let call = match asked.as_ref().and_then(|asked| known.lock().get_mut(asked)?.pop_front()) {
            Some((_, Some(result))) => return answer_of(result),
            Some((open, None)) => open,
            None => {
                let call = record.calls.fetch_add(1, Relaxed);
                if let Some((name, arguments)) = asked.clone() {
                    worker.frame.emit(EventKind::CallProposed {
                        call,
                        name,
                        arguments,
                        check: false,
                    });
                }
                call
            }
        };
        self.0.beat(1);
        let mut calling = Calling(&self.0, Some(call));
        let made = async {
            worker.unpaused().await?;
            make(call).await
        };
        let called = over.run_until_cancelled(pin!(made)).await;
        calling.1 = None;
        let result = called
            .unwrap_or_else(|| Err(Outcome::bare(Status::Cancelled).into()))
            .map_err(|ending| self.obstructed(call, ending))?;
        let result = worker.frame.sealed(call, result);
        self.finish(call, &result);
        if let Some(asked) = asked.filter(|_| restartable && result.status == CallStatus::Ok) {
            record
                .succeeded
                .lock()
                .entry(asked)
                .or_default()
                .push_back((call, Some(result.clone())));
        }
        answer_of(result)
    }

    fn finish(&self, call: u32, result: &CallResult) {
        self.0.worker.read(result.label);
        self.0.worker.frame.emit(EventKind::CallFinished { call, result: result.clone() });
    }

    fn obstructed(&self, call: u32, mut ending: Box<Ending>) -> CallError {
        self.0.worker.frame.seal_ending(call, &mut ending);
        let ran = ending.result.take().inspect(|result| self.finish(call, result));
        let stays_open = is_shortcoming(&ending.outcome)
            || self.0.over.is_cancelled()
            || self.0.worker.frame.halt.cause().is_some();
        if ran.is_none() && !stays_open {
            self.finish(call, &refused(ending.outcome.why()));
        }
        let status = if ran.is_some() || ending.stand_in.is_some() {
            CallStatus::Error
        } else {
            CallStatus::Refused
        };
        let error = CallError { status, message: ending.outcome.why().into() };
        self.obstruct(ending);
        error
    }

    /// The latest obstacle stands, except that none hides one which a resume could get past.
    fn obstruct(&self, ending: Box<Ending>) {
        let mut obstacle = self.0.obstacle.lock();
        if obstacle.as_ref().is_none_or(|known| {
            !is_shortcoming(&known.outcome)
                || known.outcome.status < ending.outcome.status && is_shortcoming(&ending.outcome)
        }) {
            *obstacle = Some(ending);
        }
    }
}

fn answer_of(result: CallResult) -> Result<Text, CallError> {
    match result.status {
        CallStatus::Ok => Ok(result.content),
        status => Err(CallError { status, message: result.content }),
    }
}

fn edge_to(worker: &Worker, kind: EdgeKind, agent: &str) -> Result<EdgeId, String> {
    let (kit, team) = (worker.kit(), worker.team());
    team.agent_named(agent).and_then(|to| kit.by_target.get(&(to, kind)).copied()).ok_or_else(
        || {
            let edges = kit.callable.iter().map(|&edge| team.graph().edge(edge));
            let known: Vec<_> = edges
                .filter(|edge| edge.kind == kind)
                .map(|edge| worker.engine().name(edge.to))
                .collect();
            words::unknown(&format!("{kind} edge to"), agent, &known)
        },
    )
}
