//! Each rule can fail: it notices a story that has been tampered with.

use std::time::Duration;

use remuda::{CallStatus, EventKind, Label, Limits, Sensitivity, Status, Verdict};

use super::{
    play::play,
    rules::{RULES, broken},
    story::{Entry, Fact, Story},
};

const SEEDS: u64 = 60;

/// Changes each event that fits a pattern.
macro_rules! change {
    ($kind:ident { $($field:ident),* } => $change:expr) => {
        |story| {
            for entry in &mut story.entries {
                if let Fact::Event(_, event) = &mut entry.fact
                    && let EventKind::$kind { $($field,)* .. } = &mut event.kind
                {
                    $change;
                }
            }
        }
    };
}

/// Has each event of a kind happen so many times.
macro_rules! times {
    ($times:literal, $kind:ident) => {
        |story| repeat(story, $times, |fact| matches!(fact, Fact::Event(_, event) if matches!(event.kind, EventKind::$kind { .. })))
    };
}

/// Changes each agent, edge or model of the team, so that the events no longer keep to it.
macro_rules! tighten {
    ($part:ident in edges => $change:expr) => {
        |story| story.team.edges.iter_mut().for_each(|$part| $change)
    };
    ($part:ident in $section:ident => $change:expr) => {
        |story| story.team.$section.values_mut().for_each(|$part| $change)
    };
}

fn repeat(story: &mut Story, times: usize, which: fn(&Fact) -> bool) {
    let copies = |entry: &Entry| vec![entry.clone(); if which(&entry.fact) { times } else { 1 }];
    story.entries = story.entries.iter().flat_map(copies).collect();
}

fn replace(story: &mut Story, new: fn(&Fact) -> Option<Fact>) {
    for Entry { fact, .. } in &mut story.entries {
        *fact = new(fact).unwrap_or_else(|| fact.clone());
    }
}

/// The rule that has to notice, words from what it has to say, and the tampering.
type Tampering = (&'static str, &'static str, fn(&mut Story));

const OVERDRAW: fn(&mut Story) =
    change!(ModelRequested { reserved } => reserved.output = 3_000_000);

#[rustfmt::skip]
const TAMPERINGS: &[Tampering] = &[
    ("order", "was due", times!(0, TaskStarted)),
    ("order", "it had", change!(ModelReplied { usage } => usage.output_tokens += 1)),
    ("tasks", "has not ended", times!(0, TaskFinished)),
    ("tasks", "was Ended", times!(2, TaskFinished)),
    ("tasks", "had started", times!(2, TaskStarted)),
    ("progress", "nothing happened", |story| story.entries.iter_mut().for_each(|entry| entry.at *= 1_000)),
    ("progress", "nothing was slow", change!(TaskFinished { outcome } => outcome.reason = Some("budget.time".into()))),
    ("progress", "outlasted", |story| story.team.budget.time = Some(Duration::from_millis(1))),
    ("cancelling", "nobody", change!(RunFinished { status } => *status = Status::Cancelled)),
    ("cancelling", "it was cancelled", |story| story.entries.insert(0, Entry { at: Duration::ZERO, fact: Fact::Cancelled(0, None) })),
    ("aftermath", "reserved", |story| replace(story, |fact| matches!(fact, Fact::Idle { .. }).then_some(Fact::Idle { reserved_tokens: 1 }))),
    ("aftermath", "leaked", |story| replace(story, |fact| matches!(fact, Fact::Dropped { .. }).then_some(Fact::Dropped { handles: 1 }))),
    ("aftermath", "no plain run", |story| repeat(story, 0, |fact| matches!(fact, Fact::Reported(..)))),
    ("reservations", "never ended", times!(0, ModelFailed)),
    ("reservations", "nothing was reserved", times!(2, ModelReplied)),
    ("reservations", "above", change!(ModelRequested { reserved } => *reserved = Default::default())),
    ("scopes", "Run(", OVERDRAW),
    ("scopes", "Input(", OVERDRAW),
    ("scopes", "Pool", |story| story.pool = Limits { tool_calls: Some(1), ..story.pool }),
    ("scopes", "Agent(", tighten!(agent in agents => agent.quota.get_or_insert_default().messages = Some(1))),
    ("scopes", "Task(", tighten!(agent in agents => agent.task_quota.get_or_insert_default().bytes = Some(9))),
    ("scopes", "EdgeInRun(", tighten!(edge in edges => edge.share = Some(remuda::Share::percent(1.0)))),
    ("scopes", "EdgeInInput(", tighten!(edge in edges => edge.share = Some(remuda::Share::percent(0.01)))),
    ("edges", "not its edge", change!(TaskSent { edge } => edge.iter_mut().for_each(|edge| edge.0 = 0))),
    ("edges", "over no edge", change!(TaskSent { edge } => *edge = None)),
    ("edges", "crossed 2", |story| story.team.limits.max_hops = 1),
    ("edges", "clearance", change!(TaskSent { label } => label.sensitivity = Sensitivity::Secret)),
    ("labels", "better", change!(TaskSent { label, parent } => parent.iter().for_each(|_| *label = Label::CLEAN))),
    ("labels", "better", change!(TaskFinished { outcome } => outcome.label = Label::CLEAN)),
    ("dyes", "better", change!(CallFinished { result } => result.label = Label::CLEAN)),
    ("edge rates", "have crossed", tighten!(edge in edges => edge.rate.iter_mut().for_each(|rate| rate.period *= 2))),
    ("results", "no result", times!(0, CallFinished)),
    ("results", "already", times!(2, CallFinished)),
    ("results", "its check", change!(CallFinished { result } => result.status = CallStatus::Error)),
    ("gate", "not allowed", change!(CallDecided { verdict } => *verdict = Verdict::Deny)),
    ("gate", "not granted", tighten!(edge in edges => edge.rights = remuda::Rights::Caller)),
    ("gate", "nobody approved", |story| repeat(story, 0, |fact| matches!(fact, Fact::Approved { .. }))),
    ("gate", "ran before", times!(2, ToolStarted)),
    ("witnesses", "tool", times!(0, ToolStarted)),
    ("witnesses", "model", times!(0, ModelRequested)),
    ("replicas", "2 tasks", tighten!(agent in agents => agent.replicas = 1)),
    ("providers", "in flight", tighten!(model in models => model.concurrency = 1)),
    ("providers", "over", tighten!(model in models => model.rate.iter_mut().for_each(|rate| rate.period *= 2))),
    ("providers", "429", change!(ModelFailed { retry_in } => *retry_in = Some(Duration::from_secs(60)))),
    ("traffic", "live_inputs", |story| story.team.limits.live_inputs = 1),
    ("traffic", "live_tasks", |story| story.team.limits.live_tasks = 2),
    ("traffic", "fan_out", |story| story.team.limits.fan_out = 1),
    ("traffic", "messages", |story| story.team.limits.messages = 1),
];

#[test]
fn every_rule_notices_tampering() {
    let sound: Vec<_> = (0..SEEDS).map(play).filter(|story| broken(story).is_empty()).collect();
    for (rule, words, tamper) in TAMPERINGS {
        let notices = |story: &Story| {
            let mut story = story.clone();
            tamper(&mut story);
            let says = |fault: &str| fault.lines().next().unwrap().contains(words);
            broken(&story).iter().any(|(name, fault)| name == rule && says(fault))
        };
        assert!(sound.iter().any(notices), "`{rule}` never says {words:?}");
    }
    for (rule, _) in RULES {
        assert!(TAMPERINGS.iter().any(|(tested, ..)| *tested == rule), "`{rule}` is not tested");
    }
}
