//! Agents written in Rust. They use the same edges, gate and budget as models do.

use std::sync::{
    Arc,
    atomic::{AtomicU32, Ordering::Relaxed},
};

use futures_util::future::BoxFuture;
use remuda_types::{
    CallResult, CallStatus, EdgeId, EdgeKind, EventKind, Label, Outcome, Status, Text,
};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use crate::{
    frame::Order,
    gate::{Called, Gated},
    words,
    worker::{Worker, refused},
};

/// The code of an agent written in Rust.
pub trait NativeAgent: Send + Sync + 'static {
    /// Does one task, and gives its answer or says what failed.
    fn work(&self, task: Task) -> BoxFuture<'_, Result<String, String>>;

    /// Whether it keeps state from one task to the next. Such an agent holds its replica while it
    /// waits, and has the worst label that it has ever received.
    fn keeps_state(&self) -> bool;
}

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

struct Shared {
    worker: Arc<Worker>,
    calls: AtomicU32,
    /// What kept a call from having a result. It becomes the task's outcome if the code then fails.
    obstacle: parking_lot::Mutex<Option<Outcome>>,
    /// Code can keep its handle for longer than the task lasts, but can do nothing with it.
    over: CancellationToken,
}

/// One task of an agent written in Rust. Its calls may run side by side.
#[derive(Clone)]
pub struct Task(Arc<Shared>);

impl Task {
    /// What the agent is asked to do.
    pub fn text(&self) -> &str {
        &self.0.worker.task
    }

    /// The worst label of all that the task has read.
    pub fn label(&self) -> Label {
        self.0.worker.label()
    }

    /// Declares that the code has read something from outside Remuda. A label only gets worse.
    pub fn taint(&self, label: Label) {
        self.0.worker.read(label);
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
        let worker = &self.0.worker;
        self.calling(async |call| {
            let Some(tool) = worker.team().policy().tool_named(tool) else {
                let known: Vec<_> = worker.team().spec().tools.keys().map(String::as_str).collect();
                return Ok(refused(words::unknown("tool", tool, &known)));
            };
            let label = worker.label();
            match worker.gate(call, tool, &arguments.to_string(), label) {
                Gated::Allowed(permit) => worker.run_tool(call, permit).await,
                Gated::Held(held) => worker.run_held(call, *held, label).await,
                Gated::Refused(result) => Ok(result),
            }
        })
        .await
    }

    async fn follow(&self, kind: EdgeKind, agent: &str, text: Text) -> Result<Text, CallError> {
        let worker = &self.0.worker;
        self.calling(async |call| {
            let leave = edge_to(worker, kind, agent).and_then(|edge| {
                worker.leave_to_send(&worker.stamp(), edge).map_err(|blocked| blocked.result())
            });
            match leave {
                Ok(leave) => {
                    worker
                        .away(worker.send(leave, Order { call: Some(call), ..Order::new(text) }))
                        .await
                }
                Err(refusal) => Ok(refusal),
            }
        })
        .await
    }

    /// Numbers a call, makes it, and records its one result.
    async fn calling(&self, make: impl AsyncFnOnce(u32) -> Called) -> Result<Text, CallError> {
        let Shared { worker, calls, obstacle, over } = &*self.0;
        let call = calls.fetch_add(1, Relaxed);
        let called = over.run_until_cancelled(make(call)).await;
        let result =
            called.unwrap_or(Err(Outcome::bare(Status::Cancelled))).map_err(|outcome| {
                let message = outcome
                    .detail
                    .clone()
                    .or(outcome.reason.clone())
                    .unwrap_or(outcome.status.as_str().into());
                if crate::tree::is_shortcoming(&outcome) {
                    worker.frame.tree.falls_short(&outcome);
                }
                obstacle.lock().get_or_insert(outcome);
                CallError { status: CallStatus::Refused, message }
            })?;
        worker.read(result.label);
        worker.frame.emit(EventKind::CallFinished { call, result: result.clone() });
        match result.status {
            CallStatus::Ok => Ok(result.content),
            status => Err(CallError { status, message: result.content }),
        }
    }
}

fn edge_to(worker: &Worker, kind: EdgeKind, agent: &str) -> Result<EdgeId, CallResult> {
    let (kit, team) = (worker.kit(), worker.team());
    team.agent_named(agent).and_then(|to| kit.by_target.get(&(to, kind)).copied()).ok_or_else(
        || {
            let edges = kit.callable.iter().map(|&edge| team.graph().edge(edge));
            let known: Vec<_> = edges
                .filter(|edge| edge.kind == kind)
                .map(|edge| worker.engine().name(edge.to))
                .collect();
            refused(words::unknown(&format!("{kind} edge to"), agent, &known))
        },
    )
}

pub(crate) async fn work(worker: &Arc<Worker>, code: &dyn NativeAgent) -> Outcome {
    let over = CancellationToken::new();
    let ends_calls = over.clone().drop_guard();
    let task = Task(Arc::new(Shared {
        worker: worker.clone(),
        calls: AtomicU32::new(0),
        obstacle: None.into(),
        over,
    }));
    let answer = code.work(task.clone()).await;
    drop(ends_calls);
    match answer.map(|text| worker.accept(text.into())) {
        Ok(Ok(accepted)) => worker.pass_on(accepted, Vec::new).await,
        Ok(Err(rejected)) => rejected.outcome(worker.name()),
        Err(error) => task.0.obstacle.lock().take().unwrap_or_else(|| Outcome::failed(error)),
    }
}
