//! The detectors alone: what each finds in given texts, and how long that takes.

use std::{collections::BTreeMap, hint::black_box, io::BufRead};

use anyhow::Result;
use remuda::{Label, Team};
use remuda_policy::guard::{Actions, Cues, Guards, OnLeak, Personal, Screening, SeenLinks};
use serde_json::{Value, json};
use tokio::time::Instant;

const TEAM: &str =
    "{version: 1, entry: a, models: {default: {provider: sim}}, agents: {a: {prompt: p}}}";
const PERSONAL: [Personal; 5] =
    [Personal::Card, Personal::NationalId, Personal::Iban, Personal::Email, Personal::Phone];

/// Reads a JSON string a line, and prints for each what the default guards find and the time that they take.
pub(crate) fn run() -> Result<()> {
    let engine = Team::from_yaml(TEAM, ".")?.build()?;
    let guards = engine.team().policy().guards();
    for line in std::io::stdin().lock().lines() {
        println!("{}", look(guards, &serde_json::from_str::<String>(&line?)?));
    }
    Ok(())
}

fn look(guards: &Guards, text: &str) -> Value {
    let timed = |work: &dyn Fn()| {
        let start = Instant::now();
        work();
        start.elapsed().as_nanos() as u64
    };
    let (outgoing, actions, none) =
        (&guards.outgoing, Actions([OnLeak::Redact; 5]), SeenLinks::default());
    let screening = Screening { outgoing, actions, seen: &none, is_answer: true };
    let mut found: BTreeMap<String, bool> = BTreeMap::new();
    found.extend(screening.find(text).into_iter().map(|(_, leak)| (leak.key().into(), true)));
    found.insert("injection".into(), Cues::of(text).injection().is_some());
    for kind in PERSONAL {
        found.insert(
            json!(kind).as_str().unwrap_or_default().into(),
            kind.find(text).next().is_some(),
        );
    }
    // As when a tool gave the text, and the answer repeats it.
    let seen = SeenLinks::of(text, "");
    let repeated = Screening { seen: &seen, actions: guards.answer, ..screening }.find(text);
    found.insert("answer".into(), !repeated.is_empty());
    let reading = timed(&|| {
        black_box((
            guards.observe(text, Label::UNKNOWN, true, String::new),
            SeenLinks::of(text, ""),
        ));
    });
    let leaving = timed(&|| _ = black_box(screening.find(text)));
    found.retain(|_, is_found| *is_found);
    json!({"found": found.keys().collect::<Vec<_>>(), "reading_ns": reading, "leaving_ns": leaving})
}
