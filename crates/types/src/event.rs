//! The one stream of events. The journal, the progress display and every report read these.

use std::{sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};

use crate::{
    AgentId, Answer, ApprovalRequest, Assignment, BreakerState, CallResult, EdgeId, InputId, Label,
    Message, ModelId, Outcome, Receipt, Reply, Session, Status, TaskId, Text, Tokens, ToolId,
    Usage, Usd, Verdict,
};

/// Something that happened in a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Event {
    /// Its place in the run: 0, 1, 2 and so on, with no gaps.
    pub seq: u64,
    /// The time since the run started, without the time between its sessions.
    #[serde(with = "micros")]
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

/// What a file held before a call wrote to it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Snapshot {
    /// There was no such file.
    Absent,
    /// This text.
    Text(String),
    /// These bytes, in base 64.
    Binary(String),
    /// A file that the call removes: its Unix permissions, and what it held.
    Removed(u32, Box<Snapshot>),
    /// It could not be kept, for this reason, so the write cannot be undone.
    Lost(String),
}

/// A result that its task can pass on but not read.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sealed {
    /// What the task has in its place.
    pub handle: Text,
    /// The name of the tool or edge that gave it.
    pub source: Text,
    /// Its text.
    pub content: Text,
    /// The label that it brings wherever it is used.
    pub label: Label,
}

/// Something that a person may want to look at. It changes nothing in the run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Alert {
    /// The key of the rule that raised it, such as `alerts.denials`.
    pub rule: Text,
    /// What was seen.
    pub message: Text,
}

/// What kept a request from its reply.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fault {
    /// No connection could be made.
    Connect,
    /// The provider gave this error status.
    Status(u16),
    /// The model took too long.
    Stalled,
    /// The conversation does not fit the model's context window.
    Overflow,
    /// Its task or its session ended first.
    Cancelled,
    /// Anything else, such as a reply that broke off.
    #[default]
    Other,
}

/// What can happen. `call` numbers a task's calls from 0, over all of its turns.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[expect(missing_docs, reason = "each variant's sentence covers its fields")]
pub enum EventKind {
    /// The run began. Each of its inputs is queued next.
    RunStarted {
        session: Arc<Session>,
        inputs: u64,
        principal: Option<Text>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        caller: Option<Arc<crate::Caller>>,
    },
    /// The run goes on in another session. The `reopened` inputs had ended, and end again later.
    RunResumed { session: Arc<Session>, reopened: Vec<InputId> },
    /// An input was given to the run.
    InputQueued { input: InputId, assignment: Assignment },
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
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        history: Vec<Message>,
    },
    /// A task of an earlier session is sent again, and goes on from its last event. `was` is how it
    /// had ended. One that was completed only sends again what it had left unfinished.
    TaskResumed { parent: Option<TaskId>, was: Option<Status> },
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
    /// Budget was reserved, and a request is about to leave. The provider's limits had `held` it.
    ModelRequested {
        model: ModelId,
        reserved: Tokens,
        usd: Usd,
        #[serde(default, skip_serializing_if = "Duration::is_zero")]
        held: Duration,
    },
    /// The model replied, and its calls are numbered from `first_call`. `overrun` says that the
    /// provider billed more than was reserved. A `summary` is for a compaction or a guard: it has no
    /// calls, and is no turn and no part of the conversation. `guard` says which of the two.
    ModelReplied {
        model: ModelId,
        reply: Arc<Reply>,
        first_call: u32,
        usage: Usage,
        overrun: bool,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        summary: bool,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        guard: bool,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        receipt: Option<Arc<Receipt>>,
    },
    /// For the sake of `rule`, the task goes on with these `messages` in place of its whole
    /// conversation, which had `replaced` messages. Its label stays as it is.
    Compacted { rule: Text, replaced: u32, messages: Vec<Message> },
    /// The model is shown only the start of `whole`, which is the result of `call`, and may read on.
    Paged { call: u32, whole: Text, label: Label },
    /// A request failed or was cancelled, and is tried again if `retry_in` is set.
    ModelFailed {
        model: ModelId,
        error: Text,
        usage: Usage,
        retry_in: Option<Duration>,
        #[serde(default)]
        fault: Fault,
    },
    /// The task is out of budget, and gives its open calls stand-in results so that it can write up.
    /// If it is resumed, its conversation goes on from before this event.
    WritingUp,
    /// Rust code, or an `until` check, makes a call. A model's calls are in its reply. `name` is a
    /// tool's, or an edge's as a model would call it.
    CallProposed { call: u32, name: Text, arguments: Text, check: bool },
    /// The system added these `arguments`, an object, to those that `call` was written with.
    Filled { call: u32, arguments: Arc<serde_json::Value> },
    /// The gate decided on a call.
    CallDecided {
        call: u32,
        tool: ToolId,
        verdict: Verdict,
        rule: Text,
        label: Label,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        why: Option<Text>,
    },
    /// The task declares, in `call`, the only tools that it and the tasks beneath it will use.
    Planned { call: u32, tools: Vec<Text> },
    /// The task asked, in `call`, what would become of a call to `tool`. No rule is named if it would run.
    CallChecked { call: u32, tool: ToolId, verdict: Verdict, rule: Text },
    /// Something other than a refusal added to the risk score of the task's input.
    RiskRaised { rule: Text, points: u32 },
    /// A call is held for a person, or an input or the run is paused for one.
    ApprovalRequested { call: u32, request: Arc<ApprovalRequest> },
    /// A person decided on a held call.
    ApprovalDecided { call: u32, id: String, answer: Answer },
    /// Nothing waits for a held call any more, so it will never run.
    ApprovalWithdrawn { call: u32, id: String },
    /// A file that `call` is about to write was as `before`.
    Snapshotted { call: u32, before: Arc<Snapshot> },
    /// A tool is about to run. One that reaches a remote agent has been charged `usd`.
    ToolStarted {
        call: u32,
        tool: ToolId,
        #[serde(default, skip_serializing_if = "Usd::is_zero")]
        usd: Usd,
    },
    /// The files or the store that `call` read had this label, which its result takes on.
    Inherited { call: u32, label: Label },
    /// The answer of the task `from` matched a closed schema of so many `bits`, and left its distrust behind.
    Shed { from: TaskId, bits: u32 },
    /// The task is given a handle in place of the result of `call`.
    Sealed { call: u32, sealed: Sealed },
    /// `call`, or else the task's answer, names the `handles` that those calls gave. With their text, a
    /// call to a tool has these `arguments`.
    Opened { call: Option<u32>, handles: Vec<u32>, arguments: Option<Text> },
    /// The result of `call` counts towards limits, or vouches for values.
    Found { call: u32, tool: ToolId, findings: crate::Findings },
    /// A guard did something about the result or the message of `call`, or else about the task's input or answer.
    Guarded { call: Option<u32>, guarding: crate::Guarding },
    /// A guard looked at the reply whose first call is `call`, before any of its calls was made.
    Vetted { call: u32, guarding: crate::Guarding },
    /// The input has this one of the team's intents.
    Classified { intent: Text },
    /// A call has its one result.
    CallFinished { call: u32, result: CallResult },
    /// The task ended. One that never started was not delivered, and its outcome says why.
    TaskFinished { outcome: Outcome },
    /// An input ended, and so did all of its tasks.
    InputFinished { input: InputId, id: Text, outcome: Outcome },
    /// A person is having `call` undone. Unless `Undone` follows, how that ended is not known.
    Undoing { call: u32 },
    /// `call` has been undone, or else failed to be with this `error`.
    Undone { call: u32, error: Option<Text> },
    /// The session ended. Only an undo or another session follows.
    RunFinished { status: Status, reason: Option<Text>, detail: Option<Text> },
}

impl EventKind {
    /// What a guard did, if that is what this is, and about which call.
    pub fn guarding(&self) -> Option<(Option<u32>, &crate::Guarding)> {
        match self {
            Self::Guarded { call, guarding } => Some((*call, guarding)),
            Self::Vetted { call, guarding } => Some((Some(*call), guarding)),
            _ => None,
        }
    }

    /// What this event charged to the budget. A run's usage is the sum of these.
    pub fn usage(&self) -> Option<Usage> {
        match self {
            Self::ModelReplied { usage, .. } | Self::ModelFailed { usage, .. } => Some(*usage),
            &Self::ToolStarted { usd, .. } => {
                Some(Usage { tool_calls: 1, usd, ..Usage::default() })
            }
            _ => None,
        }
    }
}

mod micros {
    use std::time::Duration;

    use serde::{Deserialize, Deserializer, Serializer};

    pub(super) fn serialize<S: Serializer>(time: &Duration, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_u64(time.as_micros() as u64)
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Duration, D::Error> {
        u64::deserialize(from).map(Duration::from_micros)
    }
}
