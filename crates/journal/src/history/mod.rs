//! The fold of a stored run into its tasks and calls, which every reader of the past shares.

mod audit;
mod call;
mod causes;
mod earlier;
mod explain;
mod show;
mod task;

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::Duration,
};

use remuda_types::{
    AgentId, Answer, Assignment, Cast, CastEdge, EdgeId, EdgeKind, Event, EventKind, HELD_ANSWER,
    InputId, Origin, Outcome, RunId, Session, Status, TaskId, Text,
};

use self::task::Source;
pub use self::{
    audit::{AuditRecord, InputSource},
    call::{CallId, CallRecord, Decided, Undo},
    causes::{Cause, Chain},
    earlier::earlier,
    explain::{Calls, Explained, Explanation, Ruled},
    show::{AgentLine, Overview, Said, Showing, TaskLine},
    task::TaskRecord,
};
use crate::{Journal, JournalError, Summary};

/// All that a stored run did, over all of its sessions.
pub struct History {
    run: RunId,
    events: Vec<Event>,
    summary: Summary,
    principal: Option<Text>,
    /// Each session, with the number and the time of its first event.
    sessions: Vec<(u64, Duration, Arc<Session>)>,
    inputs: BTreeMap<InputId, Assignment>,
    tasks: BTreeMap<TaskId, TaskRecord>,
    /// For each `Undelivered` event that refused a call, that call.
    refused: HashMap<u64, u32>,
    /// The answer to each pause, by the id of its request.
    unpaused: HashMap<String, Answer>,
}

impl History {
    /// Reads `run` as far as it is stored. It may be under way.
    pub fn read(journal: &dyn Journal, run: &RunId) -> Result<Self, JournalError> {
        let mut history = Self {
            run: run.clone(),
            events: Vec::new(),
            summary: Summary::default(),
            principal: None,
            sessions: Vec::new(),
            inputs: BTreeMap::new(),
            tasks: BTreeMap::new(),
            refused: HashMap::new(),
            unpaused: HashMap::new(),
        };
        journal.scan(run, &mut |event| {
            history.apply(&event);
            history.events.push(event);
        })?;
        Ok(history)
    }

    fn apply(&mut self, event: &Event) {
        self.summary.apply(event);
        match (&event.kind, event.origin) {
            (EventKind::RunStarted { session, principal, .. }, _) => {
                self.principal.clone_from(principal);
                self.sessions.push((event.seq, event.at, session.clone()));
            }
            (EventKind::RunResumed { session, .. }, _) => {
                self.sessions.push((event.seq, event.at, session.clone()));
            }
            (EventKind::InputQueued { input, assignment }, _) => {
                self.inputs.insert(*input, assignment.clone());
            }
            (EventKind::ApprovalDecided { call: HELD_ANSWER.., id, answer }, _) => {
                self.unpaused.insert(id.clone(), answer.clone());
            }
            (_, Some(origin)) => self.apply_in_task(origin, event),
            _ => {}
        }
    }

    fn apply_in_task(&mut self, origin: Origin, event: &Event) {
        if let Some(task) = TaskRecord::sent(origin, event) {
            if let Some(parent) = task.parent.and_then(|parent| self.tasks.get_mut(&parent)) {
                parent.adopt(&task);
            }
            self.tasks.insert(origin.task, task);
        } else if let Some(task) = self.tasks.get_mut(&origin.task) {
            self.refused.extend(task.apply(event));
        }
        if let EventKind::Shed { from, .. } = event.kind {
            self.tasks.entry(from).and_modify(|answerer| answerer.shed = true);
        }
        if let EventKind::TaskFinished { outcome } = &event.kind {
            let last = self.task(origin.task).and_then(TaskRecord::ends_on);
            let last = last.filter(|_| outcome.status == Status::Failed);
            if let Some(answerer) = last.and_then(|task| self.tasks.get_mut(&task)) {
                answerer.sender_failed.clone_from(&outcome.reason);
            }
            self.pass_back(origin.task, event.seq, outcome);
        }
    }

    /// Has a sender read an answer that is no call's result.
    fn pass_back(&mut self, task: TaskId, seq: u64, outcome: &Outcome) -> Option<()> {
        let sent = self.task(task).filter(|task| self.answers_unasked(task))?;
        let (parent, edge) = (sent.parent?, self.edge(sent.edge?, seq)?);
        let label = outcome.label.capped(edge.reply_trust);
        self.tasks.get_mut(&parent)?.read(seq, label, Source::Answer(task));
        Some(())
    }

    /// Whether the answer of `task` reaches its sender other than as a call's result: over a `next`
    /// edge, or from a model's handoff.
    pub fn answers_unasked(&self, task: &TaskRecord) -> bool {
        let call =
            task.parent.zip(task.call).and_then(|(task, call)| self.call(CallId { task, call }));
        match task.edge.and_then(|edge| self.edge(edge, task.seq)).map(|edge| edge.kind) {
            Some(EdgeKind::Handoff) => call.is_some_and(|call| call.turn.is_some()),
            kind => kind == Some(EdgeKind::Next),
        }
    }

    /// The run.
    pub fn run(&self) -> &RunId {
        &self.run
    }

    /// Its events, in order.
    pub fn events(&self) -> &[Event] {
        &self.events
    }

    /// The terms of its latest session, whose cast names every id.
    pub fn session(&self) -> &Arc<Session> {
        self.summary.session()
    }

    /// An input.
    pub fn input(&self, input: InputId) -> Option<&Assignment> {
        self.inputs.get(&input)
    }

    /// What the system filled the arguments of that input's calls from.
    pub fn facts(&self, input: InputId) -> remuda_policy::Facts<'_> {
        let fields = self.input(input).and_then(|input| input.fields.as_deref());
        remuda_policy::Facts { input, fields, principal: self.principal.as_deref() }
    }

    /// A task.
    pub fn task(&self, task: TaskId) -> Option<&TaskRecord> {
        self.tasks.get(&task)
    }

    /// A call.
    pub fn call(&self, id: CallId) -> Option<&CallRecord> {
        self.task(id.task)?.call(id.call)
    }

    /// Every call, with its task.
    pub fn calls(&self) -> impl Iterator<Item = (&TaskRecord, &CallRecord)> {
        self.tasks.values().flat_map(|task| task.calls.iter().map(move |call| (task, call)))
    }

    /// The call that an `Undelivered` event refused, if it refused one.
    pub fn refused_call(&self, event: &Event) -> Option<&CallRecord> {
        self.task(event.origin?.task)?.call(*self.refused.get(&event.seq)?)
    }

    /// An agent's name.
    pub fn agent(&self, agent: AgentId) -> Text {
        self.session().cast.agents.get(agent.index()).cloned().unwrap_or_default()
    }

    /// The team's parts, as they were at the event `seq`.
    pub fn cast(&self, seq: u64) -> &Cast {
        &self.session_at(seq).map_or(self.session(), |(.., session)| session).cast
    }

    /// An edge, on the terms that it had at the event `seq`.
    pub fn edge(&self, edge: EdgeId, seq: u64) -> Option<CastEdge> {
        self.cast(seq).edges.get(edge.index()).copied()
    }

    /// An edge in words, such as `delegate lead -> researcher`.
    pub fn edge_name(&self, edge: CastEdge) -> Text {
        format!("{} {} -> {}", edge.kind, self.agent(edge.from), self.agent(edge.to)).into()
    }

    fn session_at(&self, seq: u64) -> Option<&(u64, Duration, Arc<Session>)> {
        self.sessions
            .get(self.sessions.partition_point(|(first, ..)| *first <= seq).checked_sub(1)?)
    }

    /// When an event happened, in the form of RFC 3339.
    fn time(&self, event: &Event) -> String {
        /// The end of the year 9999, after which there is no such form.
        const LATEST: Duration = Duration::from_secs(253_402_300_799);
        let since = self.session_at(event.seq).map_or(Duration::ZERO, |(_, began, session)| {
            Duration::from_millis(session.unix_ms).saturating_add(event.at.saturating_sub(*began))
        });
        humantime::format_rfc3339_millis(std::time::UNIX_EPOCH + since.min(LATEST)).to_string()
    }

    fn input_id(&self, input: InputId) -> Text {
        self.input(input).map(|input| input.id.clone()).unwrap_or_default()
    }
}

/// The start of `text`, with a mark if there is more.
fn cut(text: &str, bytes: usize) -> String {
    let start = &text[..text.floor_char_boundary(bytes)];
    [start, if start.len() < text.len() { "…" } else { "" }].concat()
}
