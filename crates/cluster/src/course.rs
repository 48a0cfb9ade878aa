//! Whether one input has more to do. Its node and every reader of its run decide that by this one rule.

use std::collections::BTreeSet;

use remuda_journal::SHUTDOWN;
use remuda_types::{Event, EventKind, InputId, Outcome, Status, Text};

use crate::{Result, decode, reader::Record, words::Said};

/// The fold of one input's tape. Each number is a place in the stream.
#[derive(Default)]
pub(crate) struct Course {
    /// The input's id, once it has any event.
    pub(crate) id: Option<Text>,
    pub(crate) events: u64,
    /// When a node last took it over. That node knew all that had been said before.
    taken_over: u64,
    /// How many nodes have had it since it last ended.
    pub(crate) holders: u32,
    pub(crate) ended: Option<(u64, Outcome)>,
    /// The ids of its calls that wait for a person.
    pub(crate) held: BTreeSet<String>,
}

/// The events of a record. An empty one marks a takeover.
pub(crate) fn events_of(record: &Record) -> Result<Vec<Event>> {
    if record.bytes.is_empty() { Ok(Vec::new()) } else { decode(&record.subject, &record.bytes) }
}

impl Course {
    /// Takes in a record, and gives its events.
    pub(crate) fn apply(&mut self, record: &Record) -> Result<Vec<Event>> {
        if record.bytes.is_empty() {
            (self.taken_over, self.holders) = (record.seq, self.holders + 1);
        }
        let events = events_of(record)?;
        for event in &events {
            self.events += 1;
            match &event.kind {
                EventKind::InputQueued { assignment, .. } => {
                    // The first takes it with no mark.
                    (self.id, self.holders) = (Some(assignment.id.clone()), self.holders.max(1));
                }
                EventKind::RunResumed { .. } => self.ended = None,
                EventKind::InputFinished { outcome, .. } => {
                    (self.ended, self.holders) = (Some((record.seq, outcome.clone())), 0);
                }
                EventKind::ApprovalRequested { request, .. } => {
                    _ = self.held.insert(request.id.clone())
                }
                EventKind::ApprovalDecided { id, .. } | EventKind::ApprovalWithdrawn { id, .. } => {
                    self.held.remove(id);
                }
                _ => {}
            }
        }
        Ok(events)
    }

    pub(crate) fn is_due(&self, input: InputId, said: &Said) -> bool {
        let Some((ended, outcome)) = &self.ended else { return true };
        // An answer that a whole session did not use would not be used by one more. Only an event moves
        // the mark, so that a node which is lost just after its takeover leaves the input due.
        let since = if self.taken_over < *ended { self.taken_over } else { 0 };
        let is_answered = |id| said.answers.get(id).is_some_and(|(seq, _)| *seq > since);
        outcome.status != Status::Completed
            && (is_handed_on(outcome)
                || said.reopened.get(&input).is_some_and(|seq| seq > ended)
                || outcome.status == Status::Waiting && self.held.iter().any(is_answered))
    }
}

/// Whether an input ended only so that another node can go on with it.
pub(crate) fn is_handed_on(outcome: &Outcome) -> bool {
    outcome.status == Status::Cancelled && outcome.reason.as_deref() == Some(SHUTDOWN)
}
