//! A run's tapes, folded into the one stream of events that a single process would have written.
//!
//! The result depends only on the order of the stream, so every reader gets the same events with the
//! same numbers. An input's sessions do not show: a takeover is its tasks being cancelled and resumed.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use remuda_engine::Order;
use remuda_types::{
    Assignment, Event, EventKind, InputId, Origin, Outcome, Session, Status, TaskId, Text,
};

use crate::{
    Result,
    course::Course,
    decode,
    reader::Record,
    words::{Said, Word},
};

/// An input that has not completed.
#[derive(Default)]
struct Strand {
    course: Course,
    /// The server's time at which the clock of its session stood at zero.
    zero: Duration,
    live: BTreeMap<TaskId, Origin>,
    /// The tasks that were under way on a node that was lost.
    cut: BTreeSet<TaskId>,
}

#[derive(Default)]
pub(crate) struct Merge {
    pub(crate) said: Said,
    /// The inputs, which are stored before the word that starts their run.
    given: Vec<(InputId, Assignment)>,
    strands: BTreeMap<InputId, Strand>,
    due: BTreeSet<InputId>,
    pub(crate) is_resting: bool,
    pub(crate) count: u64,
    /// The server's time at which the run's clock stood at zero, and that clock's latest reading.
    zero: Duration,
    latest: Duration,
    /// The guards that have raised an alert, which each input would raise again.
    alerted: BTreeSet<Text>,
    out: Vec<Event>,
}

impl Merge {
    /// Takes in the run's next record, and gives the events that follow from it.
    pub(crate) fn apply(&mut self, record: &Record) -> Result<Vec<Event>> {
        match record.subject.rsplit('.').next().unwrap_or_default() {
            "inputs" => self.given.extend(decode::<Vec<_>>(&record.subject, &record.bytes)?),
            "words" => self.hear(decode(&record.subject, &record.bytes)?, record),
            other => other.parse().map_or(Ok(()), |input| self.weave(InputId(input), record))?,
        }
        if self.due.is_empty() && !self.is_resting && self.count > 0 {
            self.rest();
        }
        Ok(std::mem::take(&mut self.out))
    }

    /// The inputs that have not completed, and how each has ended if it has.
    pub(crate) fn unfinished(&self) -> impl Iterator<Item = (InputId, Option<&Outcome>)> {
        self.strands.iter().map(|(&input, it)| (input, it.course.ended.as_ref().map(|(_, it)| it)))
    }

    /// The ids of the calls that wait for a person.
    pub(crate) fn held(&self) -> impl Iterator<Item = &String> {
        self.strands.values().flat_map(|strand| &strand.course.held)
    }

    /// The inputs that wait for an answer to any of these calls.
    pub(crate) fn holding(&self, ids: &[&str]) -> Vec<InputId> {
        let holds = |strand: &Strand| ids.iter().any(|&id| strand.course.held.contains(id));
        self.strands.iter().filter(|(_, strand)| holds(strand)).map(|(&input, _)| input).collect()
    }

    fn emit(&mut self, at: Duration, origin: Option<Origin>, kind: EventKind) {
        // As fine as a journal stores it.
        let at = Duration::from_micros(at.as_micros() as u64);
        self.out.push(Event { seq: self.count, at, origin, kind });
        (self.count, self.latest) = (self.count + 1, self.latest.max(at));
    }

    fn hear(&mut self, word: Word, record: &Record) {
        self.said.apply(record.seq, word.clone());
        let woken = match &word {
            Word::Terms(terms) if self.count == 0 => return self.start(&terms.commission, record),
            Word::Terms(terms) => terms.reopened.clone().unwrap_or_default(),
            Word::Order(Order::Answer(id, _)) => self.holding(&[id]),
            Word::Order(_) => return,
        };
        woken.into_iter().for_each(|input| self.review(input));
        if matches!(word, Word::Terms(_)) || !self.due.is_empty() {
            self.reopen(record);
        }
    }

    fn start(&mut self, commission: &remuda_engine::Commission, record: &Record) {
        let remuda_engine::Commission { session, inputs, principal, caller, .. } =
            commission.clone();
        self.zero = record.time;
        self.emit(
            Duration::ZERO,
            None,
            EventKind::RunStarted { session, inputs, principal, caller },
        );
        for (input, assignment) in std::mem::take(&mut self.given) {
            self.strands.insert(input, Strand::default());
            self.due.insert(input);
            self.emit(Duration::ZERO, None, EventKind::InputQueued { input, assignment });
        }
    }

    fn review(&mut self, input: InputId) {
        match self.strands.get(&input).is_some_and(|it| it.course.is_due(input, &self.said)) {
            true => self.due.insert(input),
            false => self.due.remove(&input),
        };
    }

    /// Every input that has not completed is reopened, and ends again when the run next rests.
    fn reopen(&mut self, record: &Record) {
        let Some((_, terms)) = self.said.terms.as_ref().filter(|_| self.is_resting) else { return };
        let unix_ms = record.time.as_millis() as u64;
        let session = Arc::new(Session { unix_ms, ..(*terms.commission.session).clone() });
        (self.is_resting, self.zero) = (false, record.time.saturating_sub(self.latest));
        let reopened = self.strands.keys().copied().collect();
        self.emit(self.latest, None, EventKind::RunResumed { session, reopened });
    }

    /// Only now do the inputs that have not completed end, since until now each could have gone on.
    fn rest(&mut self) {
        let ended = self.strands.iter().filter_map(|(&input, Strand { course, .. })| {
            Some((course.ended.clone()?, input, course.id.clone()?))
        });
        let mut ended: Vec<_> = ended.collect();
        ended.sort_by_key(|((seq, _), ..)| *seq);
        let gravest = ended.iter().map(|((_, outcome), ..)| outcome).max_by_key(|it| it.status);
        let Outcome { status, reason, detail, .. } =
            gravest.cloned().unwrap_or(Outcome::bare(Status::Completed));
        for ((_, outcome), input, id) in ended {
            self.emit(self.latest, None, EventKind::InputFinished { input, id, outcome });
        }
        self.emit(self.latest, None, EventKind::RunFinished { status, reason, detail });
        self.is_resting = true;
    }

    fn weave(&mut self, input: InputId, record: &Record) -> Result<()> {
        let Some(mut strand) = self.strands.remove(&input) else { return Ok(()) };
        let events = strand.course.apply(record)?;
        if self.is_resting && strand.course.is_due(input, &self.said) {
            self.reopen(record);
        }
        let written = events.last().map(|last| last.at).unwrap_or_default();
        for Event { at, origin, mut kind, .. } in events {
            if matches!(kind, EventKind::RunStarted { .. } | EventKind::RunResumed { .. }) {
                strand.zero = record.time.saturating_sub(written);
            }
            let at = strand.zero.saturating_add(at).saturating_sub(self.zero);
            if matches!(kind, EventKind::RunResumed { .. }) {
                self.cut_off(&mut strand, at);
            }
            if self.shows(&mut strand, origin, &mut kind) {
                self.emit(at, origin, kind);
            }
        }
        if strand.course.ended.as_ref().is_none_or(|(_, it)| it.status != Status::Completed) {
            self.strands.insert(input, strand);
        }
        self.review(input);
        Ok(())
    }

    fn cut_off(&mut self, strand: &mut Strand, at: Duration) {
        let lost = Outcome {
            reason: Some("its node was lost".into()),
            ..Outcome::bare(Status::Cancelled)
        };
        while let Some((task, origin)) = strand.live.pop_last() {
            strand.cut.insert(task);
            self.emit(at, Some(origin), EventKind::TaskFinished { outcome: lost.clone() });
        }
    }

    /// Whether an input's event is one of the run's too.
    fn shows(&mut self, strand: &mut Strand, origin: Option<Origin>, kind: &mut EventKind) -> bool {
        match (origin, kind) {
            (_, EventKind::Alerted(alert)) if alert.rule.starts_with("guards") => {
                return self.alerted.insert(alert.rule.clone());
            }
            (Some(origin), EventKind::TaskSent { .. }) => {
                _ = strand.live.insert(origin.task, origin)
            }
            (Some(origin), EventKind::TaskResumed { was, .. }) => {
                strand.live.insert(origin.task, origin);
                *was = strand.cut.remove(&origin.task).then_some(Status::Cancelled).or(*was);
            }
            (Some(origin), EventKind::TaskFinished { .. }) => _ = strand.live.remove(&origin.task),
            (_, EventKind::InputFinished { outcome, .. }) => {
                return outcome.status == Status::Completed;
            }
            (
                _,
                EventKind::RunStarted { .. }
                | EventKind::RunResumed { .. }
                | EventKind::InputQueued { .. }
                | EventKind::RunFinished { .. },
            ) => return false,
            _ => {}
        }
        true
    }
}
