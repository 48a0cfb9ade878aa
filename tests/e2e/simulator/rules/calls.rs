//! Each call has one result, and no tool runs unless the gate let it.

use std::collections::{BTreeMap, BTreeSet};

use remuda::{CallStatus, Effect, EventKind, Message, Rights, Status, Verdict};

use super::{Case, Checked, Happening, require};
use crate::simulator::{story::Fact, team::CHECK};

#[derive(Clone, Default)]
struct Calls {
    open: BTreeSet<u32>,
    answered: BTreeSet<u32>,
    replies: u32,
    /// The call of the latest `until` check, and whether it succeeded.
    check: Option<(u32, bool)>,
}

/// Each call has one result before the model is asked again or the task completes, which it does
/// within its turns and only once its check has succeeded. Code may go on without a call that
/// waits for a person, itself or in a delegate.
pub(super) fn results(case: &Case) -> Checked {
    let (team, mut tasks) = (&case.story.team, case.per_task::<Calls>());
    case.each_event(|Happening { place, task, kind, .. }| {
        if let (EventKind::TaskSent { call: Some(call), .. }, Some(sender)) = (kind, task.parent) {
            tasks[sender].open.extend(case.tasks[sender].agent.native.then_some(call));
        }
        if let (EventKind::TaskFinished { outcome }, Some(sender)) = (kind, task.parent)
            && outcome.status == Status::Waiting
            && case.tasks[sender].agent.native
        {
            tasks[sender].open.retain(|call| Some(*call) != task.call);
        }
        let Calls { open, answered, replies, check } = &mut tasks[place];
        match kind {
            EventKind::ModelRequested { .. } => {
                require!(open.is_empty(), "{open:?} have no result")
            }
            EventKind::ModelReplied { reply, summary: true, .. } => {
                require!(reply.calls.is_empty(), "a summary has calls")
            }
            EventKind::Compacted { messages, .. } => {
                let unanswered = |message: &Message| match message {
                    Message::Assistant(reply) => reply.calls.len() as i64,
                    Message::Result { .. } => -1,
                    Message::User(_) => 0,
                };
                require!(
                    open.is_empty() && messages.iter().map(unanswered).sum::<i64>() == 0,
                    "it parts a call from its result"
                );
            }
            EventKind::ModelReplied { reply, first_call, .. } => {
                open.extend((*first_call..).take(reply.calls.len()));
                *replies += 1;
                require!(
                    *replies <= task.agent.turns.unwrap_or(team.limits.turns),
                    "too many turns"
                );
            }
            EventKind::CallDecided { call, tool, .. }
                if team.tools.keys()[tool.index()] == CHECK =>
            {
                *check = Some((*call, false))
            }
            EventKind::CallDecided { call, verdict, .. } if task.agent.native => {
                _ = if *verdict == Verdict::Ask { open.remove(call) } else { open.insert(*call) }
            }
            EventKind::CallFinished { call, result } => {
                require!(answered.insert(*call), "it has a result already");
                match check {
                    Some((checked, passed)) if checked == call => {
                        *passed = result.status == CallStatus::Ok
                    }
                    _ => require!(open.remove(call) || task.agent.native, "nobody made that call"),
                }
            }
            EventKind::TaskFinished { outcome } if outcome.status == Status::Completed => {
                require!(open.is_empty(), "{open:?} have no result");
                let passed = check.is_some_and(|(_, passed)| passed);
                require!(passed || task.agent.until.is_none(), "its check has not succeeded");
            }
            _ => {}
        }
        Ok(())
    })
}

/// A tool starts only on an allow, within its grants and its limit, and with a person's approval
/// where it needs one. A side effect starts once, unless it is idempotent or a person is told of the doubt.
pub(super) fn gate(case: &Case) -> Checked {
    let tools = &case.story.team.tools;
    let (mut verdicts, mut starts) = (BTreeMap::new(), BTreeSet::new());
    let (mut asked, mut approved) = (BTreeMap::new(), BTreeSet::new());
    let mut calls = BTreeMap::<_, u64>::new();
    case.each(|entry, happening| {
        if let Fact::Approved { id } = &entry.fact {
            approved.insert(id);
        }
        let Some(Happening { place, task, kind, .. }) = happening else { return Ok(()) };
        match kind {
            EventKind::CallDecided { call, tool, verdict, .. } => {
                verdicts.insert((place, *call), (*tool, *verdict));
            }
            EventKind::ApprovalRequested { call, request } => {
                asked.insert((place, *call), request.id.clone());
                if &*request.rule == "outcome.unknown" {
                    starts.remove(&(place, *call));
                }
            }
            EventKind::CallFinished { call, .. } | EventKind::ApprovalWithdrawn { call, .. } => {
                verdicts.remove(&(place, *call));
            }
            EventKind::ToolStarted { call, tool, .. } => {
                let (call, (name, spec)) = ((place, *call), tools.get_index(tool.index()).unwrap());
                require!(
                    verdicts.get(&call) == Some(&(*tool, Verdict::Allow)),
                    "it was not allowed"
                );
                require!(is_granted(case, place, name), "{name} is not granted");
                let always_held = spec.effect == Some(Effect::Write);
                let cleared = asked.get(&call).map_or(!always_held, |id| approved.contains(id));
                require!(cleared, "nobody approved it");
                let (first, count) =
                    (starts.insert(call), calls.entry((task.key.0, *tool)).or_default());
                let harmless = matches!(spec.effect, Some(Effect::Read | Effect::Compute));
                require!(first || harmless || spec.idempotent == Some(true), "it ran before");
                *count += u64::from(first);
                require!(spec.limits.calls.is_none_or(|most| *count <= most), "over its limit");
            }
            _ => {}
        }
        Ok(())
    })
}

fn is_granted(case: &Case, place: usize, tool: &String) -> bool {
    let task = &case.tasks[place];
    if tool == CHECK {
        return task.agent.until.is_some();
    }
    let capped = task.edge.is_some_and(|(_, edge)| edge.rights == Rights::Caller);
    let caller = task.parent.filter(|_| capped);
    task.agent.tools.contains(tool) && caller.is_none_or(|caller| is_granted(case, caller, tool))
}

/// The scripts and tools were called exactly when the events say so, each right after its event.
pub(super) fn witnesses(case: &Case) -> Checked {
    let mut announced = None;
    case.each(|entry, happening| {
        let (due, seen) = match (&entry.fact, happening.map(|happening| happening.kind)) {
            (_, Some(EventKind::Alerted(_))) => return Ok(()),
            (_, Some(EventKind::ModelRequested { model, .. })) => {
                (Some(("model", model.index())), None)
            }
            (_, Some(EventKind::ToolStarted { tool, .. })) => (Some(("tool", tool.index())), None),
            (Fact::Asked { model }, _) => (None, Some(("model", *model))),
            (Fact::Ran { tool, .. }, _) => (None, Some(("tool", *tool))),
            _ => (None, None),
        };
        let announced = std::mem::replace(&mut announced, due);
        require!(announced == seen, "{announced:?} was announced, and {seen:?} was called");
        Ok(())
    })
}
