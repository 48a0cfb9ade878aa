//! Where the time on the critical path went.

use std::{cmp::Reverse, time::Duration};

use remuda_telemetry::{NoteKind, Span, Subject};

use super::{Waterfall, took, tree::Tree};
use crate::{
    html,
    page::{Html, section, table},
};

const MOST_STEPS: usize = 6;

/// What time is spent on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Use {
    Model,
    Tool,
    Person,
    Queue,
    RateLimit,
}

impl Use {
    pub(super) const ALL: [Self; 5] =
        [Self::Model, Self::Tool, Self::Person, Self::Queue, Self::RateLimit];

    pub(super) fn class(self) -> &'static str {
        ["c0", "c2", "c4", "c5", "c3"][self as usize]
    }

    pub(super) fn name(self) -> &'static str {
        ["model", "tool", "held for a person", "queued", "held by a rate limit"][self as usize]
    }
}

/// A use of time, when it began and when it ended.
pub(super) type Stretch = (Use, Duration, Duration);

/// The stretches that are a span's own, and not its children's.
pub(super) fn stretches(span: &Span) -> impl Iterator<Item = Stretch> {
    let (start, end) = (span.start, span.end);
    let all = match &span.subject {
        Subject::Batch(_) | Subject::Input(_) => [None; 3],
        Subject::Task(facts) => {
            let released = start.saturating_add(facts.held);
            let started = facts.queued.map_or(end, |queued| released.saturating_add(queued));
            [Some((Use::RateLimit, start, released)), Some((Use::Queue, released, started)), None]
        }
        Subject::Request(facts) => {
            let reserved = start.saturating_sub(facts.held);
            let queue = (Use::Queue, reserved.saturating_sub(facts.queued), reserved);
            [Some(queue), Some((Use::RateLimit, reserved, start)), Some((Use::Model, start, end))]
        }
        Subject::Call(_) => {
            let when = |kind| span.notes.iter().rfind(|note| note.kind == kind).map(|note| note.at);
            let decided =
                when(NoteKind::ApprovalDecided).or(when(NoteKind::ApprovalRequested).map(|_| end));
            let decided = decided.unwrap_or(start);
            [Some((Use::Person, start, decided)), Some((Use::Tool, decided, end)), None]
        }
    };
    all.into_iter().flatten().filter(|(_, from, to)| from < to)
}

pub(super) fn summary(tree: &Tree, length: Duration, view: &Waterfall<'_>) -> Html {
    let critical = tree.nodes.iter().filter(|node| node.is_critical).map(|node| &node.span);
    let mut steps: Vec<_> = critical
        .flat_map(|span| stretches(span).map(move |(kind, from, to)| (to - from, kind, span)))
        .collect();
    let share = |time: Duration| 100.0 * time.as_secs_f64() / length.as_secs_f64();
    let spent =
        |kind| steps.iter().filter(|step| step.1 == kind).map(|step| step.0).sum::<Duration>();
    let mut parts = Use::ALL.map(|kind| (kind.class(), kind.name(), spent(kind))).to_vec();
    parts.push((
        "rest",
        "anything else",
        length.saturating_sub(parts.iter().map(|part| part.2).sum()),
    ));
    parts.retain(|(.., time)| share(*time) >= 0.5);
    let bar = parts.iter().map(|(class, _, time)| {
        html!("<i class=\"{}\" style=\"flex:{:.2}\"></i>", class, share(*time))
    });
    let keys = parts.iter().map(|(class, name, time)| {
        html!(
            "<span class=\"key {}\">{} <b>{}</b> {:.0}%</span> ",
            class,
            name,
            took(*time),
            share(*time)
        )
    });
    let (bar, keys): (Html, Html) = (bar.collect(), keys.collect());
    steps.sort_by_key(|(time, ..)| Reverse(*time));
    let row = |&(time, kind, span): &(Duration, Use, &Span)| {
        let task = span.origin.map(|origin| {
            html!("{} <span class=\"muted\">#{}</span>", view.agent(origin.agent), origin.task.0)
        });
        let name = if matches!(span.subject, Subject::Task(_)) { "" } else { &span.name };
        vec![
            task.unwrap_or_default(),
            html!("<span class=\"key {}\">{}</span>{}", kind.class(), kind.name(), name),
            html!("{}", took(span.start)),
            html!("{}", took(time)),
            html!("{:.0}%", share(time)),
        ]
    };
    let rows = steps.iter().take(MOST_STEPS).filter(|(time, ..)| share(*time) >= 0.5).map(row);
    let longest = table(&["Longest steps", "", "At", "Took", "Of the run"], 2, rows);
    section(
        "Critical path",
        &html!("<div class=\"split\">{}</div><p>{}</p>\n{}", bar, keys, longest),
    )
}
