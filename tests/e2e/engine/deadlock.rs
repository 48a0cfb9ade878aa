//! A task that waits holds nothing that the one it waits for needs.

use remuda::{Step, Turn};

use super::support::*;

#[tokio::test]
async fn one_provider_slot_serves_parents_and_their_children() {
    let yaml = "models: {default: {concurrency: 1}}
        edges: [{from: lead, to: a}, {from: lead, to: b}, {from: a, to: c}, {from: b, to: c, kind: next}]";
    let ran = wired(yaml, wire_relay).batch(5).await;
    assert_eq!(ran.results[4].output.as_deref(), Some("lead[a[c[4]]|c[b[4]]]"));
    assert_eq!((ran.answer(), ran.mock().peak_in_flight()), ("", 1));
}

#[tokio::test(start_paused = true)]
async fn agents_with_one_replica_each_can_ask_each_other() {
    // Each task is one letter shorter than the last, and is sent on twice.
    let script = |turn: &Turn| match (turn.number(), turn.task().get(1..)) {
        (0, Some(rest)) if !rest.is_empty() => {
            let edge = &turn.tools()[0].name;
            Step::call(edge, task(rest)).and_call(edge, task(rest)).after(SECOND)
        }
        _ => Step::say("done"),
    };
    for (kind, tasks) in [("delegate", 31), ("notify", 31), ("handoff", 5)] {
        let all = if kind == "notify" { ", dedupe: 0s" } else { "" };
        for tight in ["", "models: {default: {concurrency: 1}}"] {
            let yaml = format!(
                "agents: {{lead: {{prompt: p, replicas: 1, mailbox: 1}}, b: {{prompt: p, replicas: 1, mailbox: 1}}}}
                 edges: [{{from: lead, to: b, kind: {kind}{all}}}, {{from: b, to: lead, kind: {kind}{all}}}]; {tight}"
            );
            let rig = scripted(&yaml, script).build();
            let ran = rig.finish(rig.engine.batch(["xxxxx"; 4]).unwrap()).await;
            ran.answer();
            assert_eq!(
                ran.agents["lead"].completed + ran.agents["b"].completed,
                4 * tasks,
                "{kind}"
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_pool_with_room_for_one_reservation_serves_a_parent_and_its_children() {
    let yaml =
        "models: {default: {max_output_tokens: 10000, concurrency: 2}}; budget: {tokens: 15000}
        edges: [{from: lead, to: worker}]";
    let ran = scripted(yaml, opening(fan("delegate_to_worker", 4), SECOND)).run("go").await;
    assert_eq!(ran.answer(), "lead[worker[0]|worker[1]|worker[2]|worker[3]]");
    assert_eq!(ran.elapsed.as_secs(), 4, "each waits for the reservation before it");
}
