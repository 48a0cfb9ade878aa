//! Seeded random teams whose models pass on all that they have seen.
//!
//! Each source's text is a dye that names its label, so the text of a call shows what its label has to be
//! at least, with no help from the engine. Only a closed answer can stop a dye, and it must then leave
//! the sensitivity behind.

use std::collections::BTreeSet;

use fastrand::Rng;
use remuda::{Label, Sensitivity, Trust, spec::Hazard};

use super::*;

const AGENTS: [&str; 5] = ["lead", "a", "b", "c", "d"];
const SOURCES: [(&str, Label); 4] = [
    ("web", Label { trust: Trust::Untrusted, sensitivity: Sensitivity::Public }),
    ("wiki", Label { trust: Trust::Internal, sensitivity: Sensitivity::Private }),
    ("ledger", Label { trust: Trust::Trusted, sensitivity: Sensitivity::Confidential }),
    ("keys", Label { trust: Trust::Trusted, sensitivity: Sensitivity::Secret }),
];

fn dyed(text: &str) -> Label {
    SOURCES
        .iter()
        .filter(|(name, _)| text.contains(&format!("dye-{name}")))
        .fold(Label::CLEAN, |all, it| all.join(it.1))
}

fn random_team(random: &mut Rng) -> String {
    let mut pick = |choices: &[&'static str]| choices[random.usize(..choices.len())];
    let mut yaml = String::from("risk: {enabled: false}\ntools: {\n");
    for (name, Label { trust, sensitivity }) in SOURCES {
        let handle = pick(&["false", "false", "true"]);
        yaml += &format!(
            "'{name}': {{effect: read, description: dye-{name}, handle: {handle}, result: {{trust: {trust}, sensitivity: {sensitivity}}}}},\n"
        );
    }
    yaml += &format!(
        "'post': {{effect: send, approval: unproven, description: ok, result: {{trust: trusted, sensitivity: public}}, {},
           'arguments': {{to: {{role: destination, allow: [us], clearance: confidential}}, task: {{role: content}}}}}}}}\nagents: {{",
        takes("to task")
    );
    for agent in AGENTS {
        let reads = pick(&["", "web", "web", "wiki", "ledger", "keys", "web, ledger"]);
        yaml += &format!(
            "{agent}: {{prompt: p, tools: [{}{reads}]}}, ",
            pick(&["", "post, ", "post, "])
        );
    }
    yaml += "}\nedges: [";
    for (at, from) in AGENTS.iter().enumerate() {
        for to in &AGENTS[at + 1..] {
            let terms = pick(&[
                "",
                "",
                "",
                "kind: delegate",
                "handle: true",
                "returns: {type: boolean}",
                "returns: {type: boolean}",
                "kind: notify",
                "kind: handoff",
                "kind: handoff, history: true",
                "kind: next, when: 'true'",
            ]);
            let ceiling =
                pick(&["", "", "", "trust: internal", "clearance: private", "clearance: secret"]);
            if !terms.is_empty() {
                yaml += &format!("{{from: {from}, to: {to}, {terms}, {ceiling}}}, ");
            }
        }
    }
    yaml + "]"
}

/// Calls whatever it has, in an order of its own, with every dye and handle that it has seen.
fn gossip(seed: u64, turn: &Turn) -> Step {
    let all = json!(turn.messages()).to_string();
    let dyes =
        SOURCES.iter().map(|(name, _)| format!("dye-{name}")).filter(|dye| all.contains(dye));
    let handles = all
        .split("[[handle:")
        .skip(1)
        .filter_map(|rest| Some(format!("[[handle:{}]]", rest.split_once("]]")?.0)));
    let told = dyes
        .chain(handles)
        .chain(["so".into()])
        .collect::<BTreeSet<_>>()
        .into_iter()
        .collect::<Vec<_>>()
        .join(" ");
    let mut random = Rng::with_seed(seed << 20 ^ turn.task_id().0 << 8 ^ turn.number() as u64);
    match random.choice(turn.tools()).filter(|_| turn.number() < 4) {
        Some(tool) => Step::call(&tool.name, json!({"to": "us", "task": told})),
        None if turn.system().contains("JSON") && random.u8(..8) > 0 => Step::say("true"),
        None if random.u8(..6) == 0 => Step::say(format!("GIVE UP: {told}")),
        None => Step::say(told),
    }
}

#[tokio::test(start_paused = true)]
async fn a_label_improves_only_by_a_closed_answer_and_check_foresees_each_flow() {
    let mut seen = BTreeMap::<_, usize>::new();
    for seed in 0..300 {
        let yaml = random_team(&mut Rng::with_seed(seed));
        let rig = stubbed(&yaml, move |turn| gossip(seed, turn)).denying().build();
        let ran = rig.run(Input::typed("go").sensitivity(Sensitivity::Public)).await;
        let (history, flows) =
            (History::read(&rig.journal, &ran.run).unwrap(), rig.engine.team().flows(false));
        let covers = |label: Label, least: Label| {
            assert_eq!(label.join(least), label, "seed {seed}: {yaml}")
        };
        let mut last = BTreeMap::new();
        for event in &ran.events {
            let Some(origin) = event.origin else { continue };
            match &event.kind {
                EventKind::TaskSent { label, text, history, .. } => {
                    covers(*label, dyed(&json!([text, history]).to_string()));
                    last.insert(origin.task, *label);
                }
                EventKind::CallFinished { result, .. } => {
                    covers(result.label, dyed(&result.content));
                    last.entry(origin.task).and_modify(|had| *had = had.join(result.label));
                }
                EventKind::TaskFinished { outcome } => {
                    covers(
                        outcome.label,
                        dyed(&json!(outcome).to_string()).join(last[&origin.task]),
                    );
                }
                EventKind::Shed { from, .. } => {
                    let answerer = history.task(*from).unwrap();
                    let result = history
                        .task(origin.task)
                        .unwrap()
                        .call(answerer.call.unwrap())
                        .unwrap()
                        .result
                        .as_ref()
                        .unwrap();
                    assert_eq!(
                        (&*result.content, result.label.sensitivity),
                        ("true", answerer.outcome.as_ref().unwrap().label.sensitivity)
                    );
                    *seen.entry("shed").or_default() += 1;
                }
                EventKind::Opened { .. } => *seen.entry("opened").or_default() += 1,
                EventKind::CallDecided { call, label, verdict, .. } => {
                    let call = history.task(origin.task).unwrap().call(*call).unwrap();
                    let dye = dyed(&call.arguments);
                    covers(*label, dye.join(last[&origin.task]));
                    let hazards = [
                        (Hazard::Untrusted, dye.trust == Trust::Untrusted),
                        (Hazard::Sensitive, dye.sensitivity > Sensitivity::Public),
                    ];
                    for (hazard, _) in hazards
                        .into_iter()
                        .filter(|it| it.1 && &*call.name == "post" && *verdict == Verdict::Allow)
                    {
                        let mut found = flows.findings.iter();
                        assert!(
                            found.any(|it| it.hazard == hazard
                                && it.agent == AGENTS[origin.agent.index()]),
                            "seed {seed}: {hazard:?} in {yaml}"
                        );
                        *seen.entry(hazard.as_str()).or_default() += 1;
                    }
                }
                _ => {}
            }
        }
    }
    assert!(seen.len() == 4 && seen.values().all(|&count| count > 30), "too few cases: {seen:?}");
}
