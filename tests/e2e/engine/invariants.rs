//! What holds of every run's events, however the run ended.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use remuda::{Event, EventKind, Report, Status, Usage};
use remuda_journal::Summary;
use serde_json::json;

#[derive(Default)]
struct Task {
    started: bool,
    finished: bool,
    requesting: bool,
    proposed: usize,
    results: BTreeSet<u32>,
    /// The calls that it had made, and their results, when it began to write up.
    before_write_up: Option<(usize, BTreeSet<u32>)>,
}

pub(crate) fn check(report: &Report, events: &[Arc<Event>]) {
    assert!(
        events.iter().map(|event| event.seq).eq(0..events.len() as u64),
        "a gap in the sequence"
    );
    assert!(events.is_sorted_by_key(|event| event.at), "time runs backwards");
    let EventKind::RunStarted { inputs, .. } = events[0].kind else {
        panic!("{:?} is first", events[0])
    };
    let last = &events[events.len() - 1].kind;
    assert!(
        matches!(last, EventKind::RunFinished { status, .. } if *status == report.status),
        "{last:?}"
    );
    assert_eq!(report.results.len() as u64, inputs, "one result for each input");

    let mut tasks = BTreeMap::<_, Task>::new();
    for event in events {
        if let EventKind::RunResumed { .. } = event.kind {
            for task in tasks.values_mut() {
                assert!(!task.requesting, "a request was not charged: {event:?}");
                task.finished = true;
            }
        }
        let Some(origin) = event.origin else { continue };
        if let EventKind::TaskSent { .. } = event.kind {
            assert!(tasks.insert(origin.task, Task::default()).is_none(), "sent twice: {event:?}");
        } else if let Err(fault) =
            tasks.get_mut(&origin.task).expect("a task is sent first").apply(&event.kind)
        {
            panic!("{fault}: {event:?}");
        }
    }
    assert_eq!(
        tasks.iter().find(|(_, task)| !task.finished).map(|(id, _)| id),
        None,
        "never finished"
    );

    let mut summary = Summary::default();
    events.iter().for_each(|event| summary.apply(event));
    assert_eq!(json!(summary.report(report.run.clone())), json!(report), "the events' own report");
    assert_eq!(sum(events.iter().filter_map(|event| event.kind.usage())), report.usage, "by event");
    assert_eq!(sum(report.agents.values().map(|agent| agent.usage)), report.usage, "by agent");
    assert_eq!(sum(report.results.iter().map(|result| result.usage)), report.usage, "by input");
}

impl Task {
    fn apply(&mut self, kind: &EventKind) -> Result<(), &'static str> {
        let require = |holds: bool, fault| if holds { Ok(()) } else { Err(fault) };
        match kind {
            EventKind::TaskResumed { .. } => {
                if let Some(before) = self.before_write_up.take() {
                    (self.proposed, self.results) = before;
                }
                self.started = false;
                require(std::mem::take(&mut self.finished), "resumed while it was under way")
            }
            EventKind::ApprovalWithdrawn { .. } => Ok(()),
            _ if self.finished => Err("its task had finished"),
            EventKind::WritingUp => {
                self.before_write_up = Some((self.proposed, self.results.clone()));
                Ok(())
            }
            EventKind::TaskStarted { .. } => {
                require(!std::mem::replace(&mut self.started, true), "started twice")
            }
            EventKind::TaskFinished { outcome } => {
                self.finished = true;
                require(!self.requesting, "a request never ended")?;
                require(
                    outcome.status != Status::Completed || self.is_paired(),
                    "a call has no result",
                )
            }
            EventKind::Undelivered { .. } => Ok(()),
            // An input is looked at as soon as it is sent.
            EventKind::Guarded { .. } | EventKind::RiskRaised { .. } | EventKind::Alerted(_) => {
                Ok(())
            }
            _ if !self.started => Err("its task had not started"),
            EventKind::ModelRequested { .. } => {
                require(self.is_paired(), "a call has no result")?;
                require(!std::mem::replace(&mut self.requesting, true), "a request never ended")
            }
            EventKind::ModelReplied { .. } | EventKind::ModelFailed { .. } => {
                if let EventKind::ModelReplied { reply, .. } = kind {
                    self.proposed += reply.calls.len();
                }
                require(std::mem::take(&mut self.requesting), "no request was under way")
            }
            EventKind::CallFinished { call, .. } => {
                require(self.results.insert(*call), "a second result")
            }
            _ => Ok(()),
        }
    }

    /// An agent in Rust has results, and no replies that propose them.
    fn is_paired(&self) -> bool {
        self.results.len() >= self.proposed
    }
}

fn sum(parts: impl Iterator<Item = Usage>) -> Usage {
    let mut total = Usage::default();
    parts.for_each(|part| total += part);
    total
}
