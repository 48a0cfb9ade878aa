//! One task: its conversation, its calls, and what it read.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use remuda_types::{
    CallResult, CallStatus, EdgeId, Event, EventKind, Label, Message, Origin, Outcome, Reply,
    Status, TaskId, Text, Usage, Verdict,
};

use super::{CallId, CallRecord, Decided};

/// Where something that a task read came from.
#[derive(Clone, Copy, Debug)]
pub(super) enum Source {
    Result(u32),
    /// The answer to a handoff, or from over a `next` edge.
    Answer(TaskId),
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Read {
    pub(super) seq: u64,
    pub(super) label: Label,
    pub(super) source: Source,
}

#[derive(Clone, Debug)]
pub(super) enum Entry {
    /// A reply, and the number of its first call. The calls of a write-up are never made.
    Reply(Arc<Reply>, Option<u32>),
    Told(Text),
    /// These messages stand for all before them.
    Compacted(Vec<Message>),
    /// A call by Rust code or an `until` check.
    Call(u32),
}

/// A task, over all sessions.
#[derive(Clone, Debug)]
pub struct TaskRecord {
    /// The task, its input and its agent.
    pub origin: Origin,
    /// The number of the event that sent it.
    pub seq: u64,
    /// Its sender, unless it is an input's first.
    pub parent: Option<TaskId>,
    /// The sender's call that it answers.
    pub call: Option<u32>,
    /// The edge that it came over.
    pub edge: Option<EdgeId>,
    /// The label that it arrived with.
    pub label: Label,
    /// What it was asked.
    pub text: Text,
    /// How it last ended, unless it has been taken up again.
    pub outcome: Option<Outcome>,
    /// Why its sender failed, if that was the next thing after it had read this task's answer unasked.
    pub sender_failed: Option<Text>,
    /// Whether its answer matched a closed schema, and left its distrust behind.
    pub shed: bool,
    /// What it spent itself.
    pub usage: Usage,
    /// From each start to its end, waits included.
    pub time: Duration,
    pub(super) history: Vec<Message>,
    pub(super) entries: Vec<Entry>,
    /// In the order of their numbers.
    pub(super) calls: Vec<CallRecord>,
    pub(super) children: Vec<TaskId>,
    pub(super) reads: Vec<Read>,
    /// Those of its reads that made its label worse: five at most.
    pub(super) raises: Vec<Read>,
    turns: u32,
    /// The time of its latest event, while it runs.
    running: Option<Duration>,
    /// While it writes up: how many of its entries outlast a resume.
    lasting: Option<usize>,
    stand_ins: BTreeMap<u32, CallResult>,
    /// The latest refusal of a message. The result of the call that it refused comes next.
    refusal: Option<(u64, Text, Text)>,
}

impl TaskRecord {
    /// The task that `event` sends, if it sends one.
    pub(super) fn sent(origin: Origin, event: &Event) -> Option<Self> {
        let EventKind::TaskSent { parent, call, edge, label, text, history, .. } = &event.kind
        else {
            return None;
        };
        Some(Self {
            origin,
            seq: event.seq,
            parent: *parent,
            call: *call,
            edge: *edge,
            label: *label,
            text: text.clone(),
            outcome: None,
            sender_failed: None,
            shed: false,
            usage: Usage::default(),
            time: Duration::ZERO,
            history: history.clone(),
            entries: Vec::new(),
            calls: Vec::new(),
            children: Vec::new(),
            reads: Vec::new(),
            raises: Vec::new(),
            turns: 0,
            running: None,
            lasting: None,
            stand_ins: BTreeMap::new(),
            refusal: None,
        })
    }

    pub(super) fn adopt(&mut self, child: &Self) {
        self.children.push(child.origin.task);
        if let Some(call) = child.call.and_then(|call| self.call_mut(call)) {
            call.sent = Some(child.origin.task);
        }
    }

    /// Takes in an event. If that shows which call an `Undelivered` refused, gives both numbers.
    pub(super) fn apply(&mut self, event: &Event) -> Option<(u64, u32)> {
        self.usage += event.kind.usage().unwrap_or_default();
        self.keep_time(event);
        match &event.kind {
            EventKind::TaskResumed { was, .. } if *was != Some(Status::Completed) => {
                self.entries.truncate(self.lasting.take().unwrap_or(usize::MAX));
                self.stand_ins.clear();
                self.outcome = None;
            }
            EventKind::TaskFinished { outcome } => {
                self.outcome = Some(outcome.clone());
                // Most tasks make a call or two, and a run may have a million tasks.
                self.calls.shrink_to_fit();
            }
            EventKind::WritingUp => self.lasting = self.lasting.or(Some(self.entries.len())),
            EventKind::Told { text, .. } => self.entries.push(Entry::Told(text.clone())),
            EventKind::Compacted { messages, .. } => {
                self.entries.push(Entry::Compacted(messages.clone()))
            }
            EventKind::ModelReplied { reply, first_call, summary: false, .. } => {
                self.replied(event.seq, reply, *first_call)
            }
            EventKind::CallProposed { call, name, arguments, check } => {
                self.entries.push(Entry::Call(*call));
                let made =
                    CallRecord::new(self.id(*call), event.seq, name.clone(), arguments.clone());
                self.propose(made).check = *check;
            }
            EventKind::Opened { call: None, handles, .. } => {
                for read in self.behind(handles, event.seq).collect::<Vec<_>>() {
                    self.read(read.seq, read.label, read.source);
                }
            }
            EventKind::Undelivered { rule, why, .. } => {
                self.refusal = Some((event.seq, rule.clone(), why.clone()));
            }
            EventKind::CallFinished { call, result } => return self.finish(*call, result, event),
            EventKind::CallDecided { call, .. }
            | EventKind::ApprovalRequested { call, .. }
            | EventKind::ApprovalDecided { call, .. }
            | EventKind::ApprovalWithdrawn { call, .. }
            | EventKind::Filled { call, .. }
            | EventKind::Inherited { call, .. }
            | EventKind::Guarded { call: Some(call), .. }
            | EventKind::Vetted { call, .. }
            | EventKind::Sealed { call, .. }
            | EventKind::Opened { call: Some(call), .. }
            | EventKind::Snapshotted { call, .. }
            | EventKind::ToolStarted { call, .. }
            | EventKind::Undoing { call }
            | EventKind::Undone { call, .. } => self.call_mut(*call)?.apply(event),
            _ => {}
        }
        None
    }

    fn keep_time(&mut self, Event { at, kind, .. }: &Event) {
        match (kind, self.running.take()) {
            (EventKind::TaskStarted { .. }, _) => self.running = Some(*at),
            (EventKind::TaskResumed { .. } | EventKind::Undoing { .. }, _) | (_, None) => {}
            (_, Some(since)) => {
                self.time = self.time.saturating_add(at.saturating_sub(since));
                self.running =
                    Some(*at).filter(|_| !matches!(kind, EventKind::TaskFinished { .. }));
            }
        }
    }

    fn replied(&mut self, seq: u64, reply: &Arc<Reply>, first_call: u32) {
        self.entries
            .push(Entry::Reply(reply.clone(), self.lasting.is_none().then_some(first_call)));
        if self.lasting.is_none() {
            self.turns += 1;
            for (call, made) in (first_call..u32::MAX).zip(&reply.calls) {
                let (name, arguments) = (made.name.as_str().into(), made.arguments.as_str().into());
                self.propose(CallRecord::new(self.id(call), seq, name, arguments)).turn =
                    Some(self.turns);
            }
        }
    }

    fn propose(&mut self, call: CallRecord) -> &mut CallRecord {
        // Rust code may propose calls side by side, so that they are a little out of order.
        let at = self.calls.partition_point(|known| known.id < call.id);
        self.calls.insert(at, call);
        &mut self.calls[at]
    }

    fn finish(&mut self, number: u32, result: &CallResult, event: &Event) -> Option<(u64, u32)> {
        if result.status != CallStatus::Refused {
            self.read(event.seq, result.label, Source::Result(number));
        }
        if self.lasting.is_some() {
            self.stand_ins.insert(number, result.clone());
            return None;
        }
        let (refusal, label) = (self.refusal.take(), self.label_of(self.call(number)?));
        let call = self.call_mut(number)?;
        call.apply(event);
        let (seq, rule, why) =
            refusal.filter(|(.., why)| call.tool.is_none() && result.content.contains(&**why))?;
        let (verdict, why) = (Verdict::Deny, Some(why));
        call.decisions.push(Decided {
            seq,
            verdict,
            rule,
            why,
            label,
            request: None,
            answer: None,
        });
        Some((seq, number))
    }

    pub(super) fn read(&mut self, seq: u64, label: Label, source: Source) {
        let (read, had) = (Read { seq, label, source }, self.label_before(u64::MAX));
        self.reads.push(read);
        self.raises.extend((had.join(label) != had).then_some(read));
    }

    /// The task whose answer is the last thing that it read, if it has sent none since.
    pub(super) fn ends_on(&self) -> Option<TaskId> {
        let Source::Answer(task) = self.reads.last()?.source else { return None };
        let is_later = |child: &TaskId| *child > task;
        (!self.children.last().is_some_and(is_later)).then_some(task)
    }

    /// The worst of all that the events show it to have read before the event `seq`.
    pub(crate) fn label_before(&self, seq: u64) -> Label {
        let raises = self.raises.iter().filter(|read| read.seq < seq);
        raises.fold(self.label, |label, read| label.join(read.label))
    }

    /// The label with which it wrote one of its calls, and that of the handles in it.
    pub(super) fn label_of(&self, call: &CallRecord) -> Label {
        let handles = self.behind(&call.handles, call.seq);
        handles.fold(self.label_before(call.seq), |label, read| label.join(read.label))
    }

    /// The results behind some of its handles, as if they were read at the event `seq`.
    pub(super) fn behind(&self, handles: &[u32], seq: u64) -> impl Iterator<Item = Read> {
        handles.iter().filter_map(move |&call| {
            let label = self.call(call)?.sealed.as_ref()?.label;
            Some(Read { seq, label, source: Source::Result(call) })
        })
    }

    fn id(&self, call: u32) -> CallId {
        CallId { task: self.origin.task, call }
    }

    fn place(&self, call: u32) -> Option<usize> {
        self.calls.binary_search_by_key(&call, |made| made.id.call).ok()
    }

    /// One of its calls.
    pub fn call(&self, call: u32) -> Option<&CallRecord> {
        self.calls.get(self.place(call)?)
    }

    fn call_mut(&mut self, call: u32) -> Option<&mut CallRecord> {
        self.place(call).map(|at| &mut self.calls[at])
    }

    /// What its conversation holds as the result of a call.
    pub(super) fn result(&self, call: u32) -> Option<&CallResult> {
        self.call(call).and_then(|made| made.result.as_ref()).or(self.stand_ins.get(&call))
    }
}

/// The number of the call at position `at` in a reply whose calls start at `first`.
pub(super) fn numbered(first: Option<u32>, at: usize) -> Option<u32> {
    first?.checked_add(at.try_into().ok()?)
}
