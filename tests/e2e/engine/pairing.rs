//! Every call has exactly one result before the next request. The server refuses any other history.

use remuda::{Agent, CallStatus, Decision, Task};
use remuda_mock::Response;
use serde_json::json;

use super::support::*;

#[tokio::test]
async fn every_kind_of_ending_in_one_turn_gives_results_in_the_order_of_the_calls() {
    let calls = [
        ("delegate_to_worker", r#"{"task": "a"}"#, "worker[a]"),
        ("look", r#"{"ms": 5}"#, "seen"),
        ("look", r#"{"ms": "soon"}"#, "Refused"),
        ("look", r#"{"ms": 50000}"#, "timed out"),
        ("look", r#"{"ms": "#, "Refused"),
        ("vault", "{}", "not granted"),
        ("no such.tool", "{}", "Refused"),
        ("note", "{}", "not today"),
        ("delegate_to_broken", r#"{"task": "b"}"#, "it broke"),
        ("delegate_to_worker", r#"{"text": "c"}"#, "Refused"),
        ("delegate_to_worker", r#"["d"]"#, "Refused"),
        ("notify_worker", r#"{"task": "e"}"#, "worker"),
        ("handoff_to_worker", r#"{"task": "f"}"#, "clearance"),
        ("look", "{}", "calls_per_turn"),
    ];
    let yaml = "limits: {calls_per_turn: 13}; agents: {lead: {prompt: lead, tools: [look, note]}}
        edges: [{from: lead, to: worker}, {from: lead, to: broken}, {from: lead, to: worker, kind: notify},
        {from: lead, to: worker, kind: handoff, clearance: public}]";
    let ran =
        wired(yaml, wire_opening(Response::calls(calls.map(|(name, given, _)| (name, given)))))
            .agent("broken", Agent::function(async |_: Task| Err("it broke".into())))
            .tool("look", |tool| tool.timeout = Some(SECOND / 4))
            .with(|team| team.approver(async |_| Decision::Deny("not today".into())))
            .run("go")
            .await;
    ran.answer();
    let after = &ran.requests("lead")[1];
    assert_eq!(after.results().len(), calls.len());
    after.results().into_iter().zip(calls).for_each(|(result, (.., words))| has(result, &[words]));
}

#[tokio::test]
async fn a_handoff_among_other_calls_takes_a_paired_history_along() {
    let yaml = "agents: {lead: {prompt: lead, tools: [look]}}
        edges: [{from: lead, to: a, kind: handoff, history: true}, {from: lead, to: b, kind: handoff},
        {from: lead, to: worker}, {from: a, to: c, kind: next, history: true}]";
    let names = ["handoff_to_a", "look", "handoff_to_b", "delegate_to_worker"];
    let ran = wired(yaml, wire_opening(Response::calls(names.map(|name| (name, task("t"))))))
        .run("go")
        .await;
    assert_eq!((ran.answer(), ran.agents["b"].tasks), ("c[go]", 0));
    for agent in ["a", "c"] {
        let first = &ran.requests(agent)[0];
        has(&first.results().join("|"), &["|seen|Refused", "|worker[t]"]);
    }
}

#[tokio::test]
async fn a_worker_that_is_cancelled_in_mid_turn_is_a_result_to_its_caller() {
    let impatient = Agent::function(async |task: Task| {
        Ok(tokio::time::timeout(SECOND / 10, task.delegate("worker", "go")).await??.to_string())
    });
    let yaml = "edges: [{from: lead, to: mid}, {from: mid, to: worker}]";
    let ran = wired(yaml, |request| match request.prompt() {
        "worker" => Response::say("never").silent(),
        _ => wire_relay(request),
    })
    .agent("mid", impatient)
    .run("go")
    .await;
    has(ran.answer(), &["Error", "elapsed"]);
    assert_eq!(ran.outcomes("worker")[0].status, remuda::Status::Cancelled);
    until("the stream is closed", || ran.mock().open_streams() == 0).await;
}

#[tokio::test]
async fn calls_that_the_budget_cuts_off_have_results_before_the_write_up() {
    for last in ["look", "handoff_to_worker"] {
        let yaml = "budget: {tool_calls: 1}; agents: {lead: {prompt: lead, tools: [look]}}
            edges: [{from: lead, to: worker}, {from: lead, to: worker, kind: handoff}]";
        let calls = ["delegate_to_worker", "look", "look", last].map(|name| (name, task("t")));
        let ran = wired(yaml, wire_opening(Response::calls(calls))).run("go").await;
        has(ran.stopped_by("budget.tool_calls"), &["worker[t]"]);
        assert_eq!(ran.calls("lead").len(), 4, "{last}");
    }
}

#[tokio::test]
async fn a_result_larger_than_the_limit_is_cut_and_says_how_to_get_the_rest() {
    let big = remuda::Tool::new("Big.", async |_: std::collections::HashMap<String, String>| {
        Ok::<_, String>("é".repeat(1 << 20))
    });
    let ran =
        wired("agents: {lead: {prompt: lead, tools: [big]}}", |request| match request.turn() {
            0 => Response::call("big", json!({})),
            _ => Response::say("done"),
        })
        .with(|team| team.tool("big", big.effect(remuda::Effect::Read)))
        .run("go")
        .await;
    let (result, after) = (ran.calls("lead")[0], &ran.requests("lead")[1]);
    assert_eq!((result.status, after.results()), (CallStatus::Ok, vec![&*result.content]));
    assert!(result.content.len() < 66_000);
    has(result.content.trim_start_matches('é'), &["Cut at", "the rest"]);
}
