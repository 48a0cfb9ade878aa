//! What crosses an edge, how often, and with which label.

use std::{collections::BTreeMap, time::Duration};

use remuda::{CallStatus, EdgeKind, EventKind, Label, Trust};

use super::{Case, Checked, Happening, require};
use crate::simulator::story::{DYES, Fact};

/// A task comes from an input to the entry agent, or over a declared edge within the hop limit.
pub(super) fn edges(case: &Case) -> Checked {
    let team = &case.story.team;
    let name =
        |place: usize| team.agents.get_index(case.tasks[place].origin.agent.index()).unwrap().0;
    case.each_event(|Happening { place, task, kind, .. }| {
        let EventKind::TaskSent { hops, label, parent, history, .. } = kind else { return Ok(()) };
        let crossed = case.lineage(place).count() as u32 - 1;
        require!(*hops == crossed && crossed <= team.limits.max_hops, "it crossed {crossed} edges");
        let Some((sender, (_, edge))) = task.parent.zip(task.edge) else {
            require!(parent.is_none() && *name(place) == team.entry, "it came over no edge");
            return Ok(());
        };
        require!((&edge.from, &edge.to) == (name(sender), name(place)), "that is not its edge");
        require!(label.sensitivity <= edge.clearance, "the clearance is {}", edge.clearance);
        require!(edge.history || history.is_empty(), "the edge passes no history");
        Ok(())
    })
}

fn covers(label: Label, least: Label) -> Checked {
    let covers = label.trust >= least.trust && label.sensitivity >= least.sensitivity;
    require!(covers, "the label is better than {least}");
    Ok(())
}

/// What a task sends, calls with and answers has the worst label of all that it had read.
pub(super) fn labels(case: &Case) -> Checked {
    let mut read = vec![Label::CLEAN; case.tasks.len()];
    // What it had read when it wrote its calls. A model writes those of a reply before it sees their
    // results, and code may read on while one of its messages sits out a breaker.
    let (mut written, mut tripped) = (read.clone(), false);
    let mut remembered = vec![Label::CLEAN; case.story.stateful.len()];
    let mut shed = Vec::new();
    let (mut delegates, mut started) = (BTreeMap::new(), case.per_task::<bool>());
    case.each_event(|Happening { place, task, kind, .. }| {
        let agent = task.origin.agent.index();
        match kind {
            EventKind::TaskSent { label, call, .. } => {
                if let Some((sender, (_, edge))) = task.parent.zip(task.edge) {
                    let by_model = !case.tasks[sender].agent.native;
                    let goes_last =
                        edge.kind == EdgeKind::Next || edge.kind == EdgeKind::Handoff && by_model;
                    let source = if goes_last { read[sender] } else { written[sender] };
                    covers(*label, source.capped(edge.trust))?;
                    if edge.kind != EdgeKind::Notify && !goes_last {
                        delegates.insert((sender, *call), (place, edge));
                    }
                }
                read[place] = *label;
            }
            EventKind::TaskStarted { .. } => {
                read[place] = read[place].join(remembered[agent]);
                (started[place], written[place]) = (true, read[place]);
            }
            EventKind::Shed { from, .. } => shed.push(*from),
            EventKind::ModelReplied { .. } => written[place] = read[place],
            EventKind::BreakerChanged { key, .. } => tripped |= key.starts_with("agents."),
            EventKind::CallDecided { label, .. } if !task.agent.native => {
                covers(*label, written[place])?
            }
            EventKind::CallFinished { call, result } => {
                if let Some((worker, edge)) = delegates.remove(&(place, Some(*call))) {
                    require!(result.label.sensitivity <= edge.clearance, "above the clearance");
                    if result.status == CallStatus::Ok {
                        let Label { trust, sensitivity } = read[worker];
                        let is_flag = matches!(&*result.content, "true" | "false");
                        let sheds = is_flag && shed.contains(&case.tasks[worker].origin.task);
                        let trust = if sheds { Trust::Trusted } else { trust };
                        covers(
                            result.label,
                            Label { trust, sensitivity }.capped(edge.reply_trust),
                        )?;
                    }
                }
                read[place] = read[place].join(result.label);
                if task.agent.native && !tripped {
                    written[place] = read[place];
                }
            }
            EventKind::TaskFinished { outcome } if started[place] => {
                covers(outcome.label, read[place])?
            }
            _ => {}
        }
        if case.story.stateful[agent] && started[place] {
            remembered[agent] = remembered[agent].join(read[place]);
        }
        Ok(())
    })
}

/// Wherever dyed words turn up, the label says what they say.
pub(super) fn dyes(case: &Case) -> Checked {
    let dyed = |text: &str, label| {
        let mut found = DYES.iter().filter(|(dye, _)| text.contains(dye));
        found.try_for_each(|(_, least)| covers(label, *least))
    };
    case.each(|entry, _| {
        let Fact::Event(_, event) = &entry.fact else { return Ok(()) };
        match &event.kind {
            EventKind::TaskSent { text, history, label, .. } => {
                dyed(&format!("{text}{history:?}"), *label)
            }
            EventKind::CallFinished { result, .. } => dyed(&result.content, result.label),
            EventKind::Told { text, label, .. } => dyed(text, *label),
            EventKind::ApprovalRequested { request, .. } => {
                dyed(&request.arguments.to_string(), request.label)
            }
            EventKind::TaskFinished { outcome } | EventKind::InputFinished { outcome, .. } => {
                let texts = [&outcome.reason, &outcome.detail, &outcome.output];
                texts.into_iter().flatten().try_for_each(|text| dyed(text, outcome.label))
            }
            // Other runs hear why a breaker is open.
            EventKind::BreakerChanged { why, .. } => dyed(why, Label::CLEAN),
            _ => Ok(()),
        }
    })
}

/// In no span of time did more messages cross an edge than its burst and its rate allow, over all
/// runs. A message crossed after its edge had held it, and before its task started.
pub(super) fn rates(case: &Case) -> Checked {
    let mut sent = case.per_task::<Duration>();
    let mut crossings = vec![Vec::new(); case.story.team.edges.len()];
    case.each_event(|Happening { at, place, task, kind }| {
        match (kind, task.edge.and_then(|(id, edge)| Some((id, edge.rate?, edge.burst)))) {
            (EventKind::TaskSent { .. }, _) => sent[place] = at,
            (EventKind::TaskStarted { held }, Some((id, rate, burst))) => {
                let (earliest, gap) = (&mut crossings[id], rate.period / rate.count.get());
                earliest.push(sent[place] + *held);
                earliest.sort();
                for (count, since) in (1..).zip(earliest.iter().rev()) {
                    let needed = gap * u32::saturating_sub(count, burst);
                    require!(*since + needed <= at, "{count} have crossed since {since:?}");
                }
            }
            _ => {}
        }
        Ok(())
    })
}
