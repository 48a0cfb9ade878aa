//! Limits on the shape of the work: rates, mailboxes, replicas and the `limits` section.

use std::time::Duration;

use remuda::{CallStatus, EventKind, Step, Turn};
use serde_json::json;

use super::support::*;

const EDGE: &str = "edges: [{from: lead, to: worker}]";

/// `lead` gives `worker` so many tasks in one turn, and each takes a second.
async fn fanned(yaml: &str, tasks: usize) -> Ran {
    scripted(yaml, opening(fan("delegate_to_worker", tasks), SECOND)).run("go").await
}

#[tokio::test(start_paused = true)]
async fn a_message_over_the_rate_waits_its_turn() {
    let cases = [
        ("rate: 1/2s", [0, 2, 4, 6, 8]),
        ("rate: 1/2s, burst: 3", [0, 0, 0, 2, 4]),
        ("rate: 2/s", [0, 0, 1, 1, 2]),
    ];
    for (terms, starts) in cases {
        let ran = fanned(&format!("edges: [{{from: lead, to: worker, {terms}}}]"), 5).await;
        assert_eq!(
            (ran.starts("worker"), ran.agents["worker"].completed),
            (starts.into(), 5),
            "{terms}"
        );
        assert_eq!(picked!(ran, "worker", TaskStarted { held } => held.as_secs()), starts);
    }
}

#[tokio::test(start_paused = true)]
async fn a_rate_holds_on_every_kind_of_edge_and_over_runs() {
    for kind in ["delegate", "handoff", "notify", "next"] {
        let yaml = format!("edges: [{{from: lead, to: worker, kind: {kind}, rate: 1/min}}]");
        let rig = scripted(&yaml, relay).build();
        let (first, second) = tokio::join!(rig.run("a"), rig.run("b"));
        assert_eq!([first.starts("worker"), second.starts("worker")], [[0], [60]], "{kind}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_message_whose_deadline_passes_is_recorded_as_undelivered() {
    let queues = [
        "edges: [{from: lead, to: worker, rate: 1/s}]".to_owned(),
        format!("agents: {{worker: {{prompt: p, replicas: 1, mailbox: 1}}}}; {EDGE}"),
    ];
    for queue in queues {
        let ran = fanned(&format!("budget: {{time: 2500ms}}; {queue}"), 6).await;
        assert_eq!(ran.stopped_by("budget.time").matches("worker[").count(), 2);
        assert_eq!((ran.starts("worker").len(), ran.agents["worker"].stopped), (3, 4));
        assert!(
            ran.outcomes("worker")[2..]
                .iter()
                .all(|end| end.reason.as_deref() == Some("budget.time"))
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_full_mailbox_holds_its_sender_and_loses_nothing() {
    for (mailbox, held_until) in [(1, 4), (3, 2), (5, 0)] {
        let yaml = format!(
            "agents: {{worker: {{prompt: p, replicas: 1, mailbox: {mailbox}}}}}
             edges: [{{from: lead, to: worker, kind: notify}}]"
        );
        let ran = scripted(&yaml, opening(fan("notify_worker", 6), SECOND)).run("go").await;
        assert_eq!(ran.events_of("lead").last().unwrap().at.as_secs(), held_until);
        let answers: Vec<_> =
            ran.outcomes("worker").iter().flat_map(|end| end.output.as_deref()).collect();
        assert_eq!(answers, (0..6).map(|at| format!("worker[{at}]")).collect::<Vec<_>>());
    }
}

#[tokio::test(start_paused = true)]
async fn replicas_bound_the_tasks_at_work() {
    let ran = fanned(&format!("agents: {{worker: {{prompt: p, replicas: 2}}}}; {EDGE}"), 5).await;
    assert_eq!(ran.starts("worker"), [0, 0, 1, 1, 2]);
    assert_eq!(fanned(EDGE, 9).await.starts("worker"), [0, 0, 0, 0, 0, 0, 0, 0, 1]);
}

#[tokio::test(start_paused = true)]
async fn a_task_gives_its_replica_up_while_it_waits_and_takes_one_to_go_on() {
    let script = |turn: &Turn| match (turn.agent(), turn.number()) {
        ("lead", 0) => relay(turn),
        ("lead", _) => relay(turn).after(SECOND),
        _ => relay(turn).after(MINUTE),
    };
    let ran = scripted(&format!("agents: {{lead: {{prompt: p, replicas: 1}}}}; {EDGE}"), script)
        .batch(3)
        .await;
    assert_eq!((ran.starts("worker"), ran.elapsed.as_secs()), (vec![0; 3], 63));
}

#[tokio::test(start_paused = true)]
async fn the_oldest_input_is_served_first() {
    for tight in [
        "agents: {worker: {prompt: p, replicas: 1}}",
        "models: {one: {concurrency: 1}}; agents: {worker: {prompt: p, model: one}}",
    ] {
        // The youngest input asks first and the oldest last, all while the worker is busy.
        let script = |turn: &Turn| match (turn.agent(), turn.number(), turn.task().parse::<u32>()) {
            ("lead", 0, Ok(at)) => relay(turn).after((4 - at) * SECOND),
            ("worker", ..) => relay(turn).after(MINUTE),
            _ => relay(turn),
        };
        let ran = scripted(&format!("{tight}; {EDGE}"), script).batch(4).await;
        let served = picked!(ran, "worker", ModelReplied { reply } => reply.text.as_str());
        assert_eq!(served, ["worker[3]", "worker[0]", "worker[1]", "worker[2]"]);
    }
}

#[tokio::test(start_paused = true)]
async fn calls_past_a_cap_are_refused_and_the_rest_run() {
    for (key, limit) in [("live_tasks", 4), ("calls_per_turn", 3)] {
        let ran = fanned(&format!("limits: {{{key}: {limit}}}; {EDGE}"), 5).await;
        has(ran.answer(), &["worker[0]|worker[1]|worker[2]|Refused"]);
        assert_eq!((ran.answer().matches(key).count(), ran.agents["worker"].tasks), (2, 3));
    }
}

#[tokio::test(start_paused = true)]
async fn live_tasks_counts_one_inputs_unfinished_tasks() {
    let script = |turn: &Turn| match (turn.agent(), turn.number()) {
        ("lead", 0..4) => fan("delegate_to_worker", 1),
        _ => relay(turn).after(SECOND),
    };
    let ran = scripted(&format!("limits: {{live_tasks: 2}}; {EDGE}"), script).batch(3).await;
    assert_eq!(ran.agents["worker"].completed, 12);
}

#[tokio::test(start_paused = true)]
async fn inputs_past_live_inputs_wait_their_turn() {
    let ran = scripted("limits: {live_inputs: 2}", |turn| relay(turn).after(SECOND)).batch(5).await;
    let started =
        ran.events.iter().filter(|event| matches!(event.kind, EventKind::InputStarted { .. }));
    assert_eq!(started.map(|event| event.at.as_secs()).collect::<Vec<_>>(), [0, 0, 1, 1, 2]);
    ran.answer();
}

#[tokio::test(start_paused = true)]
async fn turns_stop_one_task_and_its_caller_goes_on() {
    let endless =
        |turn: &Turn| if turn.tools()[0].name == "look" { fan("look", 1) } else { relay(turn) };
    let ran = scripted("limits: {turns: 3}; agents: {lead: {prompt: p, tools: [look]}}", endless)
        .run("go")
        .await;
    ran.stopped_by("limits.turns");
    assert_eq!(ran.usage.model_calls, 3);

    let ran = scripted(
        &format!(
            "limits: {{repeats: 100}}; agents: {{worker: {{prompt: p, tools: [look]}}}}; {EDGE}"
        ),
        endless,
    )
    .run("go")
    .await;
    has(ran.answer(), &["Error", "turns"]);
    assert_eq!(ran.agents["worker"].usage.model_calls, 50);
}

#[tokio::test(start_paused = true)]
async fn a_stall_is_a_models_silence_and_not_a_wait_for_a_tool_or_a_child() {
    let script = |turn: &Turn| match (turn.agent(), turn.number(), turn.attempt()) {
        ("worker", 0, 0) => Step::say("late").after(HOUR),
        ("worker", 0, _) => Step::call("look", json!({"ms": 30_000})),
        _ => relay(turn),
    };
    let yaml =
        format!("limits: {{stall: 5s}}; agents: {{worker: {{prompt: p, tools: [look]}}}}; {EDGE}");
    let ran = scripted(&yaml, script).run("go").await;
    assert_eq!((ran.answer(), ran.elapsed.as_secs()), ("lead[worker[seen]]", 35));
    assert_eq!(picked!(ran, "worker", ModelFailed { usage } => usage.estimated), [true]);
}

#[tokio::test]
async fn keep_alive_comments_are_not_progress() {
    let yaml = "limits: {stall: 100ms}; models: {default: {retries: 0}}";
    let ran = wired(yaml, |_| remuda_mock::Response::say("never").silent()).run("go").await;
    ran.stopped_by("limits.stall");
    until("the stream is closed", || ran.mock().open_streams() == 0).await;
}

#[tokio::test(start_paused = true)]
async fn reads_in_one_turn_overlap_and_side_effects_keep_their_order() {
    let slow = |text: &str, ms: u64| json!({"to": "ann@example.com", "task": text, "ms": ms});
    let step = Step::call("look", slow("", 5_000))
        .and_call("look", slow("", 5_000))
        .and_call("mail", slow("first", 2_000))
        .and_call("mail", slow("second", 1_000));
    let yaml = "agents: {lead: {prompt: p, tools: [look, mail]}}";
    let ran = scripted(yaml, opening(step, Duration::ZERO)).run("go").await;
    assert!(ran.calls("lead").iter().all(|result| result.status == CallStatus::Ok));
    assert_eq!((ran.effects.join(" "), ran.elapsed.as_secs()), ("first second".into(), 8));
}
