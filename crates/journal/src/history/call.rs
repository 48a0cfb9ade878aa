//! One call, and all that became of it.

use std::{fmt, str::FromStr, sync::Arc};

use remuda_policy::Masker;
use remuda_types::{
    Answer, ApprovalRequest, CallResult, Effect, Event, EventKind, Guarding, Label, Sealed,
    Snapshot, TaskId, Text, ToolId, Verdict,
};
use serde::{Serialize, Serializer};
use serde_json::{Map, Value};

use super::{History, cut};

/// How much of a call's arguments a record shows.
const ARGUMENT_BYTES: usize = 2048;

/// Names a call within its run, as `TASK.CALL`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CallId {
    /// The task.
    pub task: TaskId,
    /// The call's number in it.
    pub call: u32,
}

impl fmt::Display for CallId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.task.0, self.call)
    }
}

impl FromStr for CallId {
    type Err = std::num::ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (task, call) = text.split_once('.').unwrap_or((text, ""));
        Ok(Self { task: TaskId(task.parse()?), call: call.parse()? })
    }
}

impl Serialize for CallId {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(self)
    }
}

/// One decision on a call. A held or resumed call has several.
#[derive(Clone, Debug)]
pub struct Decided {
    /// The number of its event.
    pub seq: u64,
    /// What was decided.
    pub verdict: Verdict,
    /// By which rule.
    pub rule: Text,
    /// Why that rule applies, unless the call was allowed.
    pub why: Option<Text>,
    /// The label that the call was judged with.
    pub label: Label,
    /// The request that this decision made or settled.
    pub request: Option<Arc<ApprovalRequest>>,
    /// The person's answer that it acts on.
    pub answer: Option<Answer>,
}

/// How far a call has been undone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Undo {
    /// Nobody has tried, or the last try failed.
    Not,
    /// A try began, and how it ended is not known.
    Unknown,
    /// It has been undone.
    Done,
}

/// A call to a tool or an edge.
#[derive(Clone, Debug)]
pub struct CallRecord {
    /// Its name in the run.
    pub id: CallId,
    /// The number of the event that proposed it.
    pub seq: u64,
    /// The reply that proposed it, from 1. Rust code and `until` checks have no turns.
    pub turn: Option<u32>,
    /// Whether it is an `until` check.
    pub check: bool,
    /// The name of the tool or edge.
    pub name: Text,
    /// Its arguments as they were written. Those of a tool have the text of their handles in them.
    pub arguments: Text,
    /// The arguments that the system added to those.
    filled: Option<Arc<Value>>,
    /// The tool, if the call reached the gate.
    pub tool: Option<ToolId>,
    /// The decisions on it, in order.
    pub decisions: Vec<Decided>,
    /// The number of the event at which its tool last started.
    pub started: Option<u64>,
    /// What its file held before each attempt.
    pub snapshots: Vec<Arc<Snapshot>>,
    /// The task that it sent.
    pub sent: Option<TaskId>,
    /// Its result. A stand-in for a write-up is none.
    pub result: Option<CallResult>,
    /// The calls that gave the handles which it names.
    pub handles: Vec<u32>,
    /// What its result stands for, if that is a handle.
    pub sealed: Option<Box<Sealed>>,
    /// The label of the files or the store that it read.
    pub inherited: Label,
    /// What the guards did about it, or about its result.
    pub guards: Vec<Guarding>,
    /// How far it has been undone.
    pub undo: Undo,
    /// Its open request, and the answer that has yet to be acted on.
    asking: Option<Box<(Arc<ApprovalRequest>, Option<Answer>)>>,
}

impl CallRecord {
    pub(super) fn new(id: CallId, seq: u64, name: Text, arguments: Text) -> Self {
        Self {
            id,
            seq,
            turn: None,
            check: false,
            name,
            arguments,
            filled: None,
            tool: None,
            decisions: Vec::new(),
            started: None,
            snapshots: Vec::new(),
            sent: None,
            result: None,
            handles: Vec::new(),
            sealed: None,
            inherited: Label::CLEAN,
            guards: Vec::new(),
            undo: Undo::Not,
            asking: None,
        }
    }

    /// The label that guards gave its result for what that held.
    pub fn raised(&self) -> Label {
        self.guards.iter().filter_map(|done| done.label).fold(Label::CLEAN, Label::join)
    }

    pub(super) fn apply(&mut self, Event { seq, kind, .. }: &Event) {
        match kind {
            EventKind::CallDecided { tool, verdict, rule, label, why, .. } => {
                self.tool = Some(*tool);
                let (request, answer) = self.asking.as_deref().cloned().unzip();
                let answer = answer.flatten().filter(|_| *verdict != Verdict::Ask);
                let (seq, verdict, rule, why, label) =
                    (*seq, *verdict, rule.clone(), why.clone(), *label);
                // Most calls have one, and a run may have a million calls.
                self.decisions.reserve_exact(1);
                self.decisions.push(Decided { seq, verdict, rule, why, label, request, answer });
            }
            EventKind::ApprovalRequested { request, .. } => {
                self.decisions
                    .last_mut()
                    .into_iter()
                    .for_each(|last| last.request = Some(request.clone()));
                self.asking = Some(Box::new((request.clone(), None)));
            }
            EventKind::ApprovalDecided { answer, .. } => {
                self.asking.iter_mut().for_each(|asking| asking.1 = Some(answer.clone()));
            }
            EventKind::ApprovalWithdrawn { .. } => self.asking = None,
            EventKind::Filled { arguments, .. } => self.filled = Some(arguments.clone()),
            EventKind::Inherited { label, .. } => self.inherited = *label,
            EventKind::Guarded { guarding, .. } | EventKind::Vetted { guarding, .. } => {
                self.guards.push(guarding.clone());
            }
            EventKind::Sealed { sealed, .. } => self.sealed = Some(Box::new(sealed.clone())),
            EventKind::Opened { handles, arguments, .. } => {
                self.handles.clone_from(handles);
                self.arguments = arguments.as_ref().unwrap_or(&self.arguments).clone();
            }
            EventKind::Snapshotted { before, .. } => self.snapshots.push(before.clone()),
            EventKind::ToolStarted { .. } => self.started = Some(*seq),
            EventKind::CallFinished { result, .. } => self.result = Some(result.clone()),
            EventKind::Undoing { .. } => self.undo = Undo::Unknown,
            EventKind::Undone { error: None, .. } => self.undo = Undo::Done,
            EventKind::Undone { .. } => self.undo = Undo::Not,
            _ => {}
        }
    }

    /// Its arguments, with those that the system filled, as JSON with sorted keys. What is not JSON is a string.
    pub fn parsed(&self) -> Value {
        let mut value = match self.arguments.trim() {
            "" => Map::new().into(),
            text => serde_json::from_str(text).unwrap_or_else(|_| text.into()),
        };
        if let (Value::Object(all), Some(Value::Object(filled))) =
            (&mut value, self.filled.as_deref())
        {
            all.extend(filled.clone());
        }
        Value::sort_all_objects(&mut value);
        value
    }

    /// Its arguments without secrets. Long ones become the start of their JSON text.
    pub fn shown(&self, masker: &Masker) -> Value {
        let masked = masker.mask_json(&self.parsed());
        let text = masked.to_string();
        if text.len() > ARGUMENT_BYTES { cut(&text, ARGUMENT_BYTES).into() } else { masked }
    }

    /// What came of it, in a word.
    pub fn outcome(&self) -> &'static str {
        let is_held = self.asking.as_ref().is_some_and(|asking| asking.1.is_none());
        match &self.result {
            _ if self.undo == Undo::Done => "undone",
            Some(result) => result.status.as_str(),
            None if is_held => "held",
            None if self.started.is_some() => "unknown",
            None => "open",
        }
    }
}

impl History {
    /// The declared effect of a call's tool, as it was when the call was last decided.
    pub fn effect(&self, call: &CallRecord) -> Option<Effect> {
        self.cast(call.decisions.last()?.seq).tools.get(call.tool?.index())?.1
    }

    /// Whether a call started a tool that may have changed something.
    pub fn is_side_effect(&self, call: &CallRecord) -> bool {
        call.started.is_some() && !self.effect(call).is_some_and(Effect::is_harmless)
    }
}
