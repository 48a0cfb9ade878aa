//! Everything ends, once and in order, and leaves nothing behind.

use std::{collections::BTreeMap, time::Duration};

use remuda::{Event, EventKind, Outcome, Status, Usage};

use super::{Case, Checked, Happening, require};
use crate::simulator::story::{Fact, INJECTED};

/// Longer than any one delay, timeout or cool-down in a story, and far below the default time limit.
const LONGEST_SILENCE: Duration = Duration::from_secs(200);

#[derive(Clone, Default)]
struct Run {
    events: u64,
    inputs_left: u64,
    usage: Usage,
    status: Option<Status>,
}

/// A run's events have no gap, it ends once and after all of its inputs, and its report agrees.
pub(super) fn order(case: &Case) -> Checked {
    let mut runs = vec![Run::default(); case.story.runs.len()];
    case.each(|entry, _| {
        match &entry.fact {
            Fact::Event(run, Event { seq, kind, .. }) => {
                let run = &mut runs[*run];
                require!(run.status.is_none(), "the run had ended");
                require!(*seq == run.events, "event {} was due", run.events);
                require!((*seq == 0) == matches!(kind, EventKind::RunStarted { .. }), "misplaced");
                run.events += 1;
                run.usage += kind.usage().unwrap_or_default();
                match kind {
                    EventKind::RunStarted { inputs, .. } => run.inputs_left = *inputs,
                    EventKind::InputFinished { .. } => {
                        run.inputs_left = run.inputs_left.wrapping_sub(1)
                    }
                    EventKind::RunFinished { status, .. } => {
                        require!(run.inputs_left == 0, "not every input ended once");
                        run.status = Some(*status);
                    }
                    _ => {}
                }
            }
            Fact::Reported(run, report) => {
                let Run { status, usage, .. } = runs[*run];
                require!(
                    (Some(report.status), report.usage) == (status, usage),
                    "it had {usage:?}"
                );
            }
            _ => {}
        }
        Ok(())
    })?;
    let open = runs.iter().position(|run| run.status.is_none());
    require!(open.is_none(), "run {open:?} never ended");
    Ok(())
}

/// A task is sent once, starts at most once, and ends once and before its input. One that never
/// starts is recorded as undelivered.
pub(super) fn tasks(case: &Case) -> Checked {
    #[derive(Clone, Copy, Debug, Default, PartialEq)]
    enum Stage {
        #[default]
        Unsent,
        Sent,
        Undelivered,
        Started,
        Ended,
    }
    let mut stages = case.per_task::<Stage>();
    case.each(|entry, happening| {
        if let Fact::Event(run, Event { kind: EventKind::InputFinished { input, .. }, .. }) =
            &entry.fact
        {
            let own = case.tasks.iter().zip(&stages);
            let mut own = own.filter(|(task, _)| (task.key.0, task.origin.input) == (*run, *input));
            require!(
                own.all(|(_, stage)| *stage == Stage::Ended),
                "one of its tasks has not ended"
            );
        }
        require!(happening.is_some() == entry.of_task().is_some(), "the task was never sent");
        let Some(Happening { place, kind, .. }) = happening else { return Ok(()) };
        stages[place] = match (stages[place], kind) {
            (stage, EventKind::Alerted(_)) => stage,
            (Stage::Unsent, EventKind::TaskSent { .. }) => Stage::Sent,
            (Stage::Sent, EventKind::Undelivered { .. }) => Stage::Undelivered,
            (Stage::Sent, EventKind::TaskStarted { .. }) => Stage::Started,
            (Stage::Started | Stage::Undelivered, EventKind::TaskFinished { outcome }) => {
                let panic = outcome.why().split_once("panicked: ");
                require!(
                    panic.is_none_or(|(_, words)| words.starts_with(INJECTED)),
                    "a real panic"
                );
                Stage::Ended
            }
            (Stage::Started, EventKind::TaskSent { .. } | EventKind::TaskStarted { .. }) => {
                return Err("the task had started".into());
            }
            (Stage::Started, _) => Stage::Started,
            (stage, _) => return Err(format!("the task was {stage:?}")),
        };
        Ok(())
    })
}

/// No run sits still, outlasts its time limit, or needs the default one without a cause.
pub(super) fn progress(case: &Case) -> Checked {
    let team = &case.story.team;
    let rated = team.edges.iter().any(|edge| edge.rate.is_some())
        || team.models.values().any(|model| model.rate.or(model.token_rate).is_some());
    // For each run under way: whether a person was asked, which stops its clock.
    let (mut open, mut last, mut slow) = (BTreeMap::new(), Duration::ZERO, rated);
    case.each(|entry, _| {
        let silence = entry.at - std::mem::replace(&mut last, entry.at);
        require!(open.is_empty() || silence <= LONGEST_SILENCE, "nothing happened for {silence:?}");
        match &entry.fact {
            Fact::Fault(fault) => slow |= fault.ends_with("stalls"),
            Fact::Event(run, Event { at, kind, .. }) => match kind {
                EventKind::RunStarted { .. } => drop(open.insert(*run, false)),
                EventKind::ApprovalRequested { .. } => drop(open.insert(*run, true)),
                EventKind::TaskFinished { outcome } if team.budget.time.is_none() => {
                    require!(
                        slow || outcome.reason.as_deref() != Some("budget.time"),
                        "nothing was slow"
                    )
                }
                EventKind::RunFinished { .. } => {
                    let limit = team.budget.time.filter(|_| open.remove(run) == Some(false));
                    require!(limit.is_none_or(|limit| *at <= limit), "it outlasted {limit:?}");
                    open.remove(run);
                }
                _ => {}
            },
            _ => {}
        }
        Ok(())
    })
}

/// What is cancelled ends at that instant, and nothing beneath it starts anything more. No run is
/// cancelled unasked.
pub(super) fn cancelling(case: &Case) -> Checked {
    let mut cancelled = BTreeMap::new();
    case.each(|entry, happening| {
        let in_time = |key| cancelled.get(&key).is_none_or(|at| *at == entry.at);
        match &entry.fact {
            Fact::Cancelled(run, task) => drop(cancelled.entry((*run, *task)).or_insert(entry.at)),
            Fact::Event(run, Event { kind: EventKind::RunFinished { status, .. }, .. }) => {
                require!(in_time((*run, None)), "it was cancelled earlier");
                let asked = cancelled.keys().any(|(known, _)| known == run);
                require!(asked || *status != Status::Cancelled, "nobody cancelled it");
            }
            _ => {}
        }
        let Some(Happening { place, task, kind, .. }) = happening else { return Ok(()) };
        let (run, id) = task.key;
        match kind {
            EventKind::TaskFinished { .. } => {
                let at = cancelled.get(&(run, Some(id)));
                require!(at.is_none_or(|at| *at == entry.at), "it was cancelled at {at:?}");
            }
            EventKind::ModelRequested { .. } | EventKind::ToolStarted { .. } => {
                let mut above =
                    case.lineage(place).map(|at| Some(case.tasks[at].key.1)).chain([None]);
                require!(above.all(|id| !cancelled.contains_key(&(run, id))), "it was cancelled");
            }
            _ => {}
        }
        Ok(())
    })
}

/// Afterwards nothing is reserved, a plain run is served, and dropping the engine frees it.
pub(super) fn aftermath(case: &Case) -> Checked {
    let (mut idle, mut served) = (false, false);
    case.each(|entry, happening| {
        match (&entry.fact, happening.map(|happening| happening.kind)) {
            (Fact::Idle { reserved_tokens }, _) => {
                require!(*reserved_tokens == 0, "tokens are still reserved");
                idle = true;
            }
            (Fact::Dropped { handles }, _) => require!(*handles == 0, "the engine leaked"),
            (Fact::Reported(..), _) => served = idle,
            (_, Some(EventKind::TaskFinished { outcome })) if idle => {
                require!(is_plain(outcome), "the plain run went wrong")
            }
            _ => {}
        }
        Ok(())
    })?;
    require!(served, "no plain run was served");
    Ok(())
}

/// Whether a task could end so with no fault: the team's limits still apply to it.
fn is_plain(outcome: &Outcome) -> bool {
    let why = outcome.why();
    match outcome.status {
        Status::Completed | Status::Waiting => true,
        // An open breaker names the earlier fault that opened it.
        Status::Stopped if why.contains("out of service") => true,
        Status::Stopped => !["heartbeat", "stall"].iter().any(|key| why.contains(key)),
        Status::Failed => ["clearance", "`when", "`returns`", "out of service"]
            .iter()
            .any(|cause| why.contains(cause)),
        Status::Cancelled => false,
    }
}
