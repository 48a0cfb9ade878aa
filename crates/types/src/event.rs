//! The one stream of events. The journal, the progress display and every report read these.

use std::{sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    AgentId, BreakerState, CallResult, EdgeId, Effect, InputId, Label, Limits, Message, ModelId,
    Outcome, Reply, Status, TaskId, Text, Tokens, ToolId, Usage, Verdict,
};

/// Something that happened in a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Event {
    /// Its place in the run: 0, 1, 2 and so on, with no gaps.
    pub seq: u64,
    /// The time since the run started.
    pub at: Duration,
    /// The task that it happened in, if any.
    pub origin: Option<Origin>,
    /// What happened.
    pub kind: EventKind,
}

/// A task, with the input that it descends from and the agent that does it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Origin {
    /// The input.
    pub input: InputId,
    /// The task.
    pub task: TaskId,
    /// The agent.
    pub agent: AgentId,
}

/// A held call, in the core's words and never the model's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ApprovalRequest {
    /// Names this one call.
    pub id: String,
    /// The agent that proposed it.
    pub agent: String,
    /// The tool.
    pub tool: String,
    /// Exactly what the tool would be given.
    pub arguments: Value,
    /// The tool's declared effect.
    pub effect: Option<Effect>,
    /// The label of the task that proposed it.
    pub label: Label,
    /// The rule that held it.
    pub rule: Text,
    /// Why that rule applies.
    pub why: Text,
}

/// Something that a person may want to look at. It changes nothing in the run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Alert {
    /// The key of the rule that raised it, such as `alerts.denials`.
    pub rule: Text,
    /// What was seen.
    pub message: Text,
}

/// What can happen. `call` numbers a task's calls from 0, over all of its turns.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[expect(missing_docs, reason = "each variant's sentence covers its fields")]
pub enum EventKind {
    /// The run began. `agents` are the names that agent ids index.
    RunStarted {
        team: Text,
        agents: Arc<[Text]>,
        inputs: u64,
        principal: Option<Text>,
        limits: Limits,
        time: Option<Duration>,
        /// Whether any of its models is simulated.
        simulated: bool,
    },
    /// An input was taken up.
    InputStarted { input: InputId, id: Text },
    /// The router accepted a task from `parent`'s `call` over `edge`, or from an input.
    TaskSent {
        parent: Option<TaskId>,
        call: Option<u32>,
        edge: Option<EdgeId>,
        hops: u32,
        label: Label,
        text: Text,
        /// The sender's conversation, where the edge passes it on.
        history: Vec<Message>,
    },
    /// A replica took the task up, after its edge's rate had held it for `held`.
    TaskStarted { held: Duration },
    /// A message was not delivered, because of `rule`. It has no edge if it is an input or was misaddressed.
    Undelivered { edge: Option<EdgeId>, rule: Text, why: Text },
    /// Because of `rule`, the runtime added a note to the task's conversation.
    Told { rule: Text, text: Text, label: Label },
    /// The task goes on with the fallback `model`.
    FellBack { model: ModelId },
    /// The task failed, and goes on from its last event after `delay`.
    Restarted { error: Text, delay: Duration },
    /// The circuit breaker that `key` configures changed its state.
    BreakerChanged { key: Text, state: BreakerState, why: Text },
    /// An alert rule fired.
    Alerted(Alert),
    /// Budget was reserved, and a request is about to leave.
    ModelRequested { model: ModelId, reserved: Tokens },
    /// The model replied, and its calls are numbered from `first_call`. `overrun` says that the
    /// provider billed more than was reserved.
    ModelReplied { model: ModelId, reply: Arc<Reply>, first_call: u32, usage: Usage, overrun: bool },
    /// A request failed or was cancelled, and is tried again if `retry_in` is set.
    ModelFailed { model: ModelId, error: Text, usage: Usage, retry_in: Option<Duration> },
    /// The gate decided on a call.
    CallDecided { call: u32, tool: ToolId, verdict: Verdict, rule: Text, label: Label },
    /// A call is held for a person.
    ApprovalRequested { call: u32, request: Arc<ApprovalRequest> },
    /// A person decided on a held call.
    ApprovalDecided { call: u32, id: String, approved: bool },
    /// Nothing waits for a held call any more, so it will never run.
    ApprovalWithdrawn { call: u32 },
    /// A tool is about to run.
    ToolStarted { call: u32, tool: ToolId },
    /// A call has its one result.
    CallFinished { call: u32, result: CallResult },
    /// The task ended. One that never started was not delivered, and its outcome says why.
    TaskFinished { outcome: Outcome },
    /// An input ended, and so did all of its tasks.
    InputFinished { input: InputId, id: Text, outcome: Outcome },
    /// The run ended. No event follows.
    RunFinished { status: Status, reason: Option<Text>, detail: Option<Text> },
}

impl EventKind {
    /// What this event charged to the budget. A run's usage is the sum of these.
    pub fn usage(&self) -> Option<Usage> {
        match self {
            Self::ModelReplied { usage, .. } | Self::ModelFailed { usage, .. } => Some(*usage),
            Self::ToolStarted { .. } => Some(Usage { tool_calls: 1, ..Usage::default() }),
            _ => None,
        }
    }
}
