//! The four kinds of edge, and the conditions on `next`.

use remuda::{Status, Step, Turn};
use remuda_mock::Response;

use super::support::*;

#[tokio::test(start_paused = true)]
async fn an_answer_goes_where_its_edge_says() {
    let cases = [
        ("{from: lead, to: a}", "lead[a[go]]"),
        ("{from: lead, to: a, kind: handoff}", "a[go]"),
        ("{from: lead, to: a, kind: next}, {from: a, to: b, kind: next}", "b[a[lead[go]]]"),
        (
            "{from: lead, to: a}, {from: a, to: b, kind: handoff}, {from: b, to: c, kind: handoff}",
            "lead[c[go]]",
        ),
        ("{from: lead, to: a}, {from: a, to: b, kind: next}", "lead[b[a[go]]]"),
        // A handoff cannot skip the sender's `next`, nor the receiver's.
        ("{from: lead, to: a, kind: handoff}, {from: lead, to: check, kind: next}", "check[a[go]]"),
        (
            "{from: lead, to: a, kind: handoff}, {from: lead, to: c, kind: next}, {from: a, to: b, kind: next}",
            "c[b[a[go]]]",
        ),
    ];
    for (edges, answer) in cases {
        assert_eq!(scripted(&format!("edges: [{edges}]"), relay).run("go").await.answer(), answer);
    }
}

#[tokio::test(start_paused = true)]
async fn delegations_in_one_turn_overlap_and_come_back_in_order() {
    let script = |turn: &Turn| match (turn.agent(), turn.number()) {
        ("lead", 0) => fan("delegate_to_worker", 3),
        _ => relay(turn).after(turn.task().parse().map_or(0, |at: u32| 9 - at) * SECOND),
    };
    let ran = scripted("edges: [{from: lead, to: worker}]", script).run("go").await;
    assert_eq!((ran.answer(), ran.elapsed.as_secs()), ("lead[worker[0]|worker[1]|worker[2]]", 9));
}

#[tokio::test(start_paused = true)]
async fn a_notified_task_outlives_its_sender_and_its_answer_goes_nowhere() {
    let yaml = "edges: [{from: lead, to: worker, kind: notify}]";
    let ran = scripted(yaml, opening(fan("notify_worker", 1), MINUTE)).run("go").await;
    lacks(ran.answer(), "worker[");
    assert_eq!(ran.events_of("lead").last().unwrap().at.as_secs(), 0);
    assert_eq!((ran.agents["worker"].completed, ran.elapsed.as_secs()), (1, 60));

    let ran = scripted(
        &format!("{yaml}; budget: {{time: 5s}}"),
        opening(fan("notify_worker", 1), MINUTE),
    )
    .run("go")
    .await;
    has(ran.stopped_by("budget.time"), &["lead["]);
}

#[tokio::test]
async fn history_goes_along_only_if_the_edge_says_so() {
    for (kind, history) in [("handoff", true), ("handoff", false), ("next", true), ("next", false)]
    {
        let yaml = format!(
            "agents: {{lead: {{prompt: lead, tools: [look]}}}}
             edges: [{{from: lead, to: b, kind: {kind}, history: {history}}}]"
        );
        let ran = wired(&yaml, move |request| match (request.prompt(), request.turn(), kind) {
            ("lead", 0, _) => wire_fan("look", 1),
            ("lead", _, "handoff") => Response::call("handoff_to_b", task("passed on")),
            _ => Response::say("passed on"),
        })
        .run("the input")
        .await;
        let first = &ran.requests("b")[0];
        assert_eq!(first.messages().last().unwrap()["content"], "passed on");
        assert_eq!(
            (first.task() == "the input", first.results().contains(&"seen")),
            (history, history)
        );
        assert_eq!((first.messages().len() > 2, first.tools().len()), (history, 0));
    }
}

#[tokio::test]
async fn tasks_of_one_agent_share_no_conversation() {
    let ran = wired("agents: {lead: {prompt: lead, replicas: 1}}", wire_relay).batch(3).await;
    let sizes: Vec<_> =
        ran.requests("lead").iter().map(|request| request.messages().len()).collect();
    assert_eq!(sizes, [2; 3]);
}

#[tokio::test(start_paused = true)]
async fn the_first_edge_whose_condition_holds_is_followed() {
    let yaml = r#"edges: [{from: lead, to: a, kind: next, when: 'answer.contains("urgent")'},
        {from: lead, to: b, kind: next, when: 'task == "for b"'},
        {from: lead, to: c, kind: next, when: 'json != null && json.score > 5'}]"#;
    let cases = [
        ("go", "urgent", "a[urgent]"),
        ("for b", "urgent", "a[urgent]"),
        ("for b", "calm", "b[calm]"),
        ("go", r#"{"score": 6}"#, r#"c[{"score": 6}]"#),
        ("go", r#"{"score": 5}"#, r#"{"score": 5}"#),
        ("go", "calm", "calm"),
    ];
    for (input, said, answer) in cases {
        assert_eq!(
            scripted(yaml, opening(Step::say(said), SECOND)).run(input).await.answer(),
            answer
        );
    }
    let unreadable = scripted(yaml, opening(Step::say(r#"{"points": 9}"#), SECOND)).run("go").await;
    unreadable.ended(Status::Failed, "json.score");
}

#[tokio::test(start_paused = true)]
async fn a_failure_down_a_chain_is_the_chains_and_no_later_stage_runs() {
    for kind in ["next", "handoff"] {
        let yaml =
            format!("edges: [{{from: lead, to: a, kind: {kind}}}, {{from: a, to: b, kind: next}}]");
        let script = |turn: &Turn| if turn.agent() == "a" { Step::fail(400) } else { relay(turn) };
        let ran = scripted(&yaml, script).run("go").await;
        assert_eq!((ran.ended(Status::Failed, "400"), ran.agents["b"].tasks), ("", 0));
    }
}
