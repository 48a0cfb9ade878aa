//! What the stories reach. A simulator that never meets a limit would pass whatever the engine did.

use std::collections::BTreeSet;

use remuda::EventKind;

use super::story::{Fact, Story};

/// A prefix, and the words with `|` between them that the default seeds have to reach with it.
const EXPECTED: &[(&str, &str)] = &[
    ("run ", "completed|failed|waiting|stopped|cancelled"),
    ("plain run ", "completed"),
    ("stop pool.", "tokens|usd|model_calls|tool_calls"),
    ("stop budget.", "tokens|usd|time|model_calls|tool_calls"),
    ("stop default budget.", "tokens|usd|time"),
    ("stop agents.a.quota.", "tokens|usd|time|model_calls|tool_calls|bytes"),
    ("stop agents.a.task_quota.", "tokens|usd|time|model_calls|tool_calls|bytes"),
    ("stop agents.a.", "turns|until.max_rounds"),
    ("stop limits.", "max_hops|turns|repeats|messages|task_share|heartbeat"),
    ("stop limits.", "stall|first_token|reply_time"),
    ("stop ", "edges[].share|models.default.max_output_tokens"),
    ("undelivered ", "edges|edges.clearance|edges.dedupe|deadlock|cancelled"),
    ("undelivered limits.", "max_hops|fan_out|live_tasks|messages"),
    ("undelivered agents.a.", "breaker|quota.messages|task_quota.messages"),
    ("crossed ", "delegate|handoff|notify|next|to itself|after its rate"),
    ("call ", "ok|error|refused|unknown|allow|ask|deny|withdrawn"),
    ("breaker of agents ", "open|probing|closed"),
    ("breaker of models ", "open|probing|closed"),
    ("breaker of tools ", "open|probing|closed"),
    ("", "summary|compaction|page"),
    ("", "fallback|restart|alert|429|5xx|4xx|script panics"),
    ("", "unknown tool|broken arguments|guessed edge|task cancelled|run dropped"),
    ("model ", "stalls|gives up|rambles"),
    ("agent ", "panics|fails|gives up|stalls|never ends|drops its calls"),
    ("tool ", "fails|falters|breaks|stalls|panics"),
    ("approver ", "denies|delays|defers|panics"),
];

pub(super) fn missing(reached: &BTreeSet<String>) -> Vec<String> {
    let all = EXPECTED
        .iter()
        .flat_map(|(prefix, words)| words.split('|').map(move |word| format!("{prefix}{word}")));
    all.filter(|expected| !reached.contains(expected)).collect()
}

pub(super) fn reached(story: &Story) -> BTreeSet<String> {
    let mut reached = BTreeSet::new();
    for entry in &story.entries {
        match &entry.fact {
            Fact::Fault(fault) => reached.extend([(*fault).into()]),
            Fact::Event(run, event) => reached.extend(mark(story, *run, &event.kind)),
            _ => {}
        }
    }
    reached
}

fn mark(story: &Story, run: usize, kind: &EventKind) -> Option<String> {
    let family = |key: &str| key.replace(|c: char| c.is_ascii_digit(), "");
    let budget = story.team.budget;
    Some(match kind {
        EventKind::RunFinished { status, .. } if run + 1 == story.runs.len() => {
            format!("plain run {status}")
        }
        EventKind::RunFinished { status, .. } => format!("run {status}"),
        EventKind::TaskFinished { outcome } => {
            match &**outcome.detail.as_ref().and(outcome.reason.as_ref())? {
                "budget.tokens" if budget.tokens.is_none() => "stop default budget.tokens".into(),
                "budget.usd" if budget.usd.is_none() => "stop default budget.usd".into(),
                "budget.time" if budget.time.is_none() => "stop default budget.time".into(),
                key => format!("stop {}", family(key)),
            }
        }
        EventKind::Undelivered { rule, .. } => format!("undelivered {}", family(rule)),
        EventKind::TaskSent { edge, .. } => match &story.team.edges[(*edge)?.index()] {
            edge if edge.from == edge.to => "crossed to itself".into(),
            edge => format!("crossed {}", edge.kind),
        },
        EventKind::TaskStarted { held } if !held.is_zero() => "crossed after its rate".into(),
        EventKind::CallFinished { result, .. } => format!("call {}", result.status),
        EventKind::CallDecided { verdict, .. } => format!("call {verdict}"),
        EventKind::ApprovalWithdrawn { .. } => "call withdrawn".into(),
        EventKind::BreakerChanged { key, state, .. } => {
            format!("breaker of {} {state}", key.split_once('.')?.0)
        }
        EventKind::ModelReplied { summary: true, .. } => "summary".into(),
        EventKind::Compacted { .. } => "compaction".into(),
        EventKind::Paged { .. } => "page".into(),
        EventKind::FellBack { .. } => "fallback".into(),
        EventKind::Restarted { .. } => "restart".into(),
        EventKind::Alerted(_) => "alert".into(),
        _ => return None,
    })
}
