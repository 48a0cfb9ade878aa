//! All that happened on one engine, in one order: its events, and what its callers saw for themselves.

use std::{
    fmt,
    sync::{Arc, Mutex},
    time::Duration,
};

use futures_util::future::BoxFuture;
use remuda::{
    Event, EventKind, Journal, JournalError, Label, Limits, MemoryJournal, Origin, Report, RunId,
    Sensitivity, TaskId, Trust, spec::TeamSpec,
};
use tokio::time::Instant;

/// Words that only data with at least this label holds. Agents repeat those that they have seen, so
/// the words show where data went, whatever the labels say.
pub(super) const DYES: [(&str, Label); 2] = [
    ("~untrusted~", Label { trust: Trust::Untrusted, ..Label::CLEAN }),
    ("~secret~", Label { sensitivity: Sensitivity::Secret, ..Label::CLEAN }),
];

/// The message of every panic that is meant.
pub(super) const INJECTED: &str = "injected";

/// Runs are numbered in the order in which they start.
pub(super) type TaskKey = (usize, TaskId);

#[derive(Clone, Debug)]
pub(super) enum Fact {
    Event(usize, Event),
    /// A script was asked for a reply.
    Asked {
        model: usize,
    },
    /// A tool's code was called.
    Ran {
        tool: usize,
        bytes: u64,
    },
    /// The approver approved a call.
    Approved {
        id: String,
    },
    /// An agent in Rust began or ended work for which it needs a replica.
    Busy {
        agent: usize,
        began: bool,
    },
    /// Something went wrong on purpose.
    Fault(&'static str),
    /// A run was cancelled or dropped, or else one of its tasks was cancelled.
    Cancelled(usize, Option<TaskId>),
    /// The owner of a run got its report.
    Reported(usize, Box<Report>),
    /// Every run has ended. Those that follow are plain.
    Idle {
        reserved_tokens: u64,
    },
    /// The engine was dropped, after which so many handles to the scripts and tools were left.
    Dropped {
        handles: usize,
    },
}

#[derive(Clone, Debug)]
pub(super) struct Entry {
    pub(super) at: Duration,
    pub(super) fact: Fact,
}

impl Entry {
    /// The event, if it is one of a task.
    pub(super) fn of_task(&self) -> Option<(TaskKey, Origin, &EventKind)> {
        let Fact::Event(run, Event { origin: Some(origin), kind, .. }) = &self.fact else {
            return None;
        };
        Some(((*run, origin.task), *origin, kind))
    }
}

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:>9.3} ", self.at.as_secs_f64())?;
        match &self.fact {
            Fact::Event(run, Event { seq, origin, kind, .. }) => {
                write!(f, "run {run} #{seq} ")?;
                if let Some(Origin { input, task, agent }) = origin {
                    write!(f, "input {} task {} a{} ", input.0, task.0, agent.0)?;
                }
                // The time of day, and ids that must differ between runs, do not come from the seed.
                match kind {
                    EventKind::RunStarted { inputs, .. } => {
                        write!(f, "RunStarted with {inputs} inputs")
                    }
                    EventKind::ApprovalRequested { call, request } => {
                        write!(f, "ApprovalRequested {call} {}", request.rule)
                    }
                    EventKind::ApprovalDecided { call, answer, .. } => {
                        write!(f, "ApprovalDecided {call} {answer:?}")
                    }
                    EventKind::ApprovalWithdrawn { call, .. } => {
                        write!(f, "ApprovalWithdrawn {call}")
                    }
                    _ => write!(f, "{kind:?}"),
                }
            }
            Fact::Approved { .. } => write!(f, "approved"),
            Fact::Reported(run, report) => write!(f, "run {run} reported {}", report.status),
            other => write!(f, "{other:?}"),
        }
    }
}

#[derive(Clone)]
pub(super) struct Story {
    /// The team file, and in comments what the code added to it.
    pub(super) setting: String,
    pub(super) team: TeamSpec,
    pub(super) pool: Limits,
    pub(super) stateful: Vec<bool>,
    pub(super) runs: Vec<RunId>,
    pub(super) entries: Vec<Entry>,
}

impl Story {
    /// Each entry as a line, without the ids of the runs, which no seed decides.
    pub(super) fn lines(&self) -> impl Iterator<Item = String> {
        let anonymous = |line: String, run: &RunId| line.replace(&*run.0, "run");
        self.entries.iter().map(move |entry| self.runs.iter().fold(entry.to_string(), anonymous))
    }
}

/// A journal that also takes down each event, among the other facts.
#[derive(Clone)]
pub(super) struct Scribe {
    journal: MemoryJournal,
    start: Instant,
    notes: Arc<Mutex<(Vec<RunId>, Vec<Entry>)>>,
}

impl Scribe {
    pub(super) fn new() -> Self {
        Self { journal: MemoryJournal::default(), start: Instant::now(), notes: Arc::default() }
    }

    pub(super) fn note(&self, fact: Fact) {
        self.notes.lock().unwrap().1.push(Entry { at: self.start.elapsed(), fact });
    }

    pub(super) fn number(&self, run: &RunId) -> usize {
        let runs = &mut self.notes.lock().unwrap().0;
        runs.iter().position(|known| known == run).unwrap_or_else(|| {
            runs.push(run.clone());
            runs.len() - 1
        })
    }

    /// Starts from what an earlier process left of `run`.
    pub(super) fn restore(&self, run: &RunId, entries: Vec<Entry>) {
        for entry in &entries {
            if let Fact::Event(_, event) = &entry.fact {
                self.journal.append(run, &Arc::new(event.clone()));
            }
        }
        *self.notes.lock().unwrap() = (vec![run.clone()], entries);
    }

    pub(super) fn take(&self) -> (Vec<RunId>, Vec<Entry>) {
        std::mem::take(&mut self.notes.lock().unwrap())
    }
}

impl Journal for Scribe {
    fn lease(&self, run: &RunId) -> Result<remuda::Lease, JournalError> {
        self.journal.lease(run)
    }

    fn answers(&self, run: &RunId) -> Result<Vec<(String, remuda::Answer)>, JournalError> {
        self.journal.answers(run)
    }
    fn append(&self, run: &RunId, event: &Arc<Event>) {
        self.note(Fact::Event(self.number(run), Event::clone(event)));
        self.journal.append(run, event);
    }

    fn acknowledge(&self, run: &RunId) -> BoxFuture<'_, Result<(), JournalError>> {
        self.journal.acknowledge(run)
    }

    fn read(&self, run: &RunId, from: u64, count: usize) -> Result<Vec<Arc<Event>>, JournalError> {
        self.journal.read(run, from, count)
    }
}
