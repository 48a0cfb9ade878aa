//! A span, in Remuda's own words. What it is called in OTLP, a log or a page is decided there.

use std::{sync::Arc, time::Duration};

use remuda_types::{
    CallResult, CallStatus, CastEdge, Fault, Label, ModelId, Origin, Outcome, Receipt, Reply,
    Status, Text, Tokens, ToolId, TraceContext, Usage, Usd, Verdict,
};

use crate::Note;

const MOST_NOTES: usize = 128;

/// A stretch of one session. Times are those of events, so they leave out the gaps between sessions.
#[derive(Clone, Debug)]
pub struct Span {
    /// Its ids.
    pub context: TraceContext,
    /// The span of the same trace that caused it.
    pub parent: Option<u64>,
    /// The batch that an input is part of, or the span that a resumed task goes on from.
    pub link: Option<TraceContext>,
    /// What to add to its times to have the time since 1970.
    pub epoch: Duration,
    /// When it began.
    pub start: Duration,
    /// When it ended.
    pub end: Duration,
    /// The team, agent, model, tool or edge, by a name that the team gave it.
    pub name: Text,
    /// The task that it is, or is part of.
    pub origin: Option<Origin>,
    /// What it stands for.
    pub subject: Subject,
    /// What it spent in this session. A task's own, without that of the tasks that it sent.
    pub usage: Usage,
    /// The worst of all that it had read or gave.
    pub label: Label,
    /// How it ended.
    pub ending: Ending,
    /// Why, in words that may quote a person, a model or a tool.
    pub why: Option<Text>,
    /// What it was asked: a task, or the arguments of a call.
    pub asked: Option<Text>,
    /// Its answer or result.
    pub answer: Option<Text>,
    /// What happened on the way.
    pub notes: Vec<Note>,
    /// How many more things did.
    pub notes_left_out: u32,
}

/// What a span stands for.
#[derive(Clone, Debug)]
pub enum Subject {
    /// A session of a run of so many inputs, unless that is one.
    Batch(u64),
    /// The work on one input.
    Input(InputFacts),
    /// One agent's work on one message, from when that was sent.
    Task(TaskFacts),
    /// One attempt at a model's reply.
    Request(RequestFacts),
    /// A call of a tool, or over an edge.
    Call(CallFacts),
}

/// What is known of an input.
#[derive(Clone, Debug, Default)]
pub struct InputFacts {
    /// The name of its result.
    pub id: Option<Text>,
    /// How long it waited for its turn, before its span began.
    pub queued: Duration,
}

/// What is known of a task.
#[derive(Clone, Debug, Default)]
pub struct TaskFacts {
    /// The edge that it came over.
    pub edge: Option<CastEdge>,
    /// How many edges lie between it and its input.
    pub hops: u32,
    /// How long its edge's rate held it.
    pub held: Duration,
    /// How long it then waited for a replica, if it got one.
    pub queued: Option<Duration>,
}

/// What is known of a request.
#[derive(Clone, Debug)]
pub struct RequestFacts {
    /// The model.
    pub model: ModelId,
    /// How many attempts at the same reply went before it.
    pub retries: u32,
    /// How long it waited for a slot and for budget, before its span began.
    pub queued: Duration,
    /// How long the provider's limits then held it.
    pub held: Duration,
    /// The tokens and the money that were set aside for it.
    pub reserved: (Tokens, Usd),
    /// Whether the provider billed more.
    pub overrun: bool,
    /// Whether it asked for a summary, to make the conversation shorter.
    pub is_summary: bool,
    /// Whether it asked a guard's question.
    pub is_guard: bool,
    /// What the conversation has gained since the last reply, with the id of the call that each
    /// answers. Kept only by a fold that is asked to.
    pub prompt: Vec<(Option<Text>, Text)>,
    /// The reply.
    pub reply: Option<Arc<Reply>>,
    /// What the provider said of it.
    pub receipt: Option<Arc<Receipt>>,
}

/// What is known of a call.
#[derive(Clone, Debug, Default)]
pub struct CallFacts {
    /// The id that a model gave it.
    pub id: Option<Text>,
    /// The tool, if it is a tool's.
    pub tool: Option<ToolId>,
    /// The edge, if it is an edge's.
    pub edge: Option<CastEdge>,
    /// The last decision on it, and the rule behind that.
    pub decision: Option<(Verdict, Text)>,
}

/// How a span ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ending {
    /// As it should.
    Completed,
    /// It goes on once a person has decided.
    Waiting,
    /// The limit with this key ended it.
    Stopped(Text),
    /// Its owner ended it.
    Cancelled,
    /// Something of this kind went wrong.
    Failed(Text),
    /// The call did not run.
    Refused,
    /// The call may or may not have taken effect.
    Unknown,
    /// Its session's events break off.
    Interrupted,
}

impl Ending {
    /// One word for it.
    pub fn word(&self) -> &'static str {
        match self {
            Self::Completed => "completed",
            Self::Waiting => "waiting",
            Self::Stopped(_) => "stopped",
            Self::Cancelled => "cancelled",
            Self::Failed(_) => "failed",
            Self::Refused => "refused",
            Self::Unknown => "unknown",
            Self::Interrupted => "interrupted",
        }
    }

    /// What kind of error it is, if it is one. There are few kinds, and none quotes anyone.
    pub fn error(&self) -> Option<&str> {
        match self {
            Self::Completed | Self::Waiting => None,
            Self::Stopped(kind) | Self::Failed(kind) => Some(kind),
            other => Some(other.word()),
        }
    }

    pub(crate) fn of(status: Status, reason: Option<&Text>) -> Self {
        match status {
            Status::Completed => Self::Completed,
            Status::Waiting => Self::Waiting,
            Status::Stopped => Self::Stopped(reason.cloned().unwrap_or_else(|| "stopped".into())),
            Status::Cancelled => Self::Cancelled,
            Status::Failed => Self::Failed("failed".into()),
        }
    }
}

impl From<Fault> for Ending {
    fn from(fault: Fault) -> Self {
        Self::Failed(match fault {
            Fault::Cancelled => return Self::Cancelled,
            Fault::Connect => "connect".into(),
            Fault::Status(status) => status.to_string().into(),
            Fault::Stalled => "timeout".into(),
            Fault::Overflow => "context_overflow".into(),
            Fault::Other => "_OTHER".into(),
        })
    }
}

impl Span {
    /// How long it took.
    pub fn duration(&self) -> Duration {
        self.end.saturating_sub(self.start)
    }

    pub(crate) fn note(&mut self, note: Note) {
        if self.notes.len() < MOST_NOTES {
            self.notes.push(note);
        } else {
            self.notes_left_out = self.notes_left_out.saturating_add(1);
        }
    }

    pub(crate) fn conclude(&mut self, outcome: &Outcome) {
        self.ending = Ending::of(outcome.status, outcome.reason.as_ref());
        self.why = outcome.detail.clone().or_else(|| outcome.reason.clone());
        (self.answer, self.label) = (outcome.output.clone(), self.label.join(outcome.label));
    }

    pub(crate) fn conclude_call(&mut self, result: &CallResult) {
        self.ending = match result.status {
            CallStatus::Ok => Ending::Completed,
            CallStatus::Error => Ending::Failed("tool_error".into()),
            CallStatus::Refused => Ending::Refused,
            CallStatus::Unknown => Ending::Unknown,
        };
        self.why = self.ending.error().map(|_| result.content.clone());
        (self.answer, self.label) = (Some(result.content.clone()), self.label.join(result.label));
    }
}
