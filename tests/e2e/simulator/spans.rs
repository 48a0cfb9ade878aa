//! The spans of a run, whatever happened in it and wherever its sessions broke off.

use std::collections::{BTreeMap, BTreeSet};

use remuda::{EventKind, Tracing};
use remuda_telemetry::{Span, Spans, Subject};

use super::{
    DEFAULT_SEEDS,
    crashes::{SESSIONS, session},
    dice::Dice,
    number, on_all_cores,
    play::{in_virtual_time, play},
    story::{Fact, Story},
};

/// Checks the spans of each of a story's runs, and counts them.
fn check(story: &Story) -> usize {
    let of_run = |(at, run): (usize, &remuda::RunId)| {
        let events = story.entries.iter().filter_map(|entry| match &entry.fact {
            Fact::Event(run, event) if *run == at => Some(event),
            _ => None,
        });
        let (mut fold, mut spans) =
            (Spans::new(run.clone(), Tracing::default()), Vec::<Span>::new());
        events.clone().for_each(|event| fold.apply(event, &mut spans));
        assert_eq!(fold.in_flight(), None);
        let traces: BTreeMap<_, _> =
            spans.iter().map(|span| (span.context.span, span.context.trace)).collect();
        assert_eq!(traces.len(), spans.len(), "an id comes twice");
        let mut rooted = BTreeSet::new();
        for span in &spans {
            let is_placed = match span.parent {
                Some(parent) => traces.get(&parent) == Some(&span.context.trace),
                None => span.origin.is_none() && rooted.insert(span.context.trace),
            };
            assert!(
                is_placed && span.link.iter().all(|link| traces.contains_key(&link.span)),
                "{span:#?}"
            );
        }
        let spent = |is: fn(&Subject) -> bool| {
            spans.iter().filter(move |span| is(&span.subject)).map(|span| span.usage)
        };
        let charged = || events.clone().filter_map(|event| event.kind.usage());
        let (tokens, calls) = (
            charged().map(|usage| usage.tokens()).sum::<u64>(),
            charged().map(|usage| usage.tool_calls).sum::<u64>(),
        );
        let levels: [fn(&Subject) -> bool; 3] = [
            |subject| matches!(subject, Subject::Input(_)),
            |subject| matches!(subject, Subject::Task(_)),
            |subject| matches!(subject, Subject::Request(_) | Subject::Call(_)),
        ];
        for level in levels {
            assert_eq!(spent(level).map(|usage| usage.tokens()).sum::<u64>(), tokens);
            assert_eq!(spent(level).map(|usage| usage.tool_calls).sum::<u64>(), calls);
        }
        let is_sent = |kind: &EventKind| {
            matches!(kind, EventKind::TaskSent { .. } | EventKind::TaskResumed { .. })
        };
        assert_eq!(spent(levels[1]).count(), events.filter(|event| is_sent(&event.kind)).count());
        spans.len()
    };
    story.runs.iter().enumerate().map(of_run).sum()
}

#[test]
fn every_trace_is_one_tree_that_adds_up_to_what_was_charged() {
    let all = 0..number("REMUDA_SEEDS").unwrap_or(DEFAULT_SEEDS) / 4;
    let judge = |seed: u64| {
        let dice = Dice::new(!seed);
        let resumed =
            (0..SESSIONS).fold(None, |story, _| Some(in_virtual_time(session(seed, &dice, story))));
        check(&play(seed)) + check(&resumed.unwrap())
    };
    let mut spans = 0;
    on_all_cores(number("REMUDA_SEED").map_or(all, |seed| seed..seed + 1), judge, |_, count| {
        spans += count
    });
    assert!(spans > 0);
}
