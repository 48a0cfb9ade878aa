//! Storms of messages: quotas, fan-out and duplicates, and the record of what was not delivered.

use remuda::{Step, Turn};

use super::support::*;

#[tokio::test(start_paused = true)]
async fn agents_that_amplify_each_other_stop_their_input_and_no_other() {
    let yaml = "limits: {messages: 20, max_hops: 100}
        edges: [{from: lead, to: echo, kind: notify}, {from: echo, to: lead, kind: notify}]";
    let script = |turn: &Turn| {
        let tell = |step: Step, part| {
            step.and_call(&turn.tools()[0].name, task(format!("{}{part}", turn.task())))
        };
        match turn.number() == 0 && turn.task().starts_with('0') {
            true => ["a", "b"].into_iter().fold(Step::default(), tell).after(SECOND),
            false => Step::say("sent").after(SECOND),
        }
    };
    let ran = scripted(yaml, script).batch(2).await;
    ran.stopped_by("limits.messages");
    has(ran.detail.as_deref().unwrap(), &["`lead`", "20 messages", "amplifying"]);
    assert_eq!((ran.agents["echo"].tasks, ran.completed()), (20, 1));
}

#[tokio::test(start_paused = true)]
async fn a_model_that_answers_at_once_cannot_turn_the_stop_into_a_success() {
    let yaml = "limits: {messages: 2}; edges: [{from: lead, to: log, kind: notify}]";
    let script = |turn: &Turn| match (turn.agent(), turn.number()) {
        ("lead", 0..3) => onward("notify_log", turn).after(SECOND),
        _ => Step::say("done"),
    };
    let ran = scripted(yaml, script).run("go").await;
    ran.stopped_by("limits.messages");
}

#[tokio::test(start_paused = true)]
async fn messages_are_counted_for_each_input() {
    let yaml = "limits: {messages: 3}; edges: [{from: lead, to: worker}]";
    let ran = scripted(yaml, opening(fan("delegate_to_worker", 3), SECOND)).batch(5).await;
    assert_eq!(ran.completed(), 5);
}

#[tokio::test(start_paused = true)]
async fn fan_out_refuses_what_is_past_it_until_earlier_tasks_end() {
    for (kind, call, delivered) in [("delegate", "delegate_to_w", 6), ("notify", "notify_w", 3)] {
        let yaml = format!("limits: {{fan_out: 3}}; edges: [{{from: lead, to: w, kind: {kind}}}]");
        let script = move |turn: &Turn| match (turn.agent(), turn.number()) {
            ("lead", round @ 0..2) => {
                (0..5).fold(Step::default(), |step, at| step.and_call(call, task(round * 5 + at)))
            }
            ("lead", _) => Step::say("done"),
            _ => relay(turn).after(MINUTE),
        };
        let ran = scripted(&yaml, script).run("go").await;
        assert_eq!((ran.answer(), ran.agents["w"].completed), ("done", delivered));
        assert_eq!(ran.undelivered("lead"), vec!["limits.fan_out"; 10 - delivered as usize]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_duplicate_notification_is_suppressed_for_a_while_within_its_input() {
    // At 0, 40 and 80 seconds, each of two inputs sends one text twice and another once.
    let script = |turn: &Turn| match (turn.agent(), turn.number()) {
        ("lead", 0..3) => fan("notify_log", 2).and_call("notify_log", task(0)).after(40 * SECOND),
        _ => Step::say("done"),
    };
    for (keys, delivered) in [("", 4), ("dedupe: 10s", 6), ("dedupe: 1h", 2), ("dedupe: 0s", 9)] {
        let yaml = format!("edges: [{{from: lead, to: log, kind: notify, {keys}}}]");
        let ran = scripted(&yaml, script).batch(2).await;
        assert_eq!((ran.completed(), ran.agents["log"].tasks), (2, 2 * delivered), "{keys}");
        assert_eq!(ran.undelivered("lead"), vec!["edges.dedupe"; 18 - 2 * delivered as usize]);
    }
}

#[tokio::test(start_paused = true)]
async fn each_message_that_is_not_delivered_is_recorded_with_its_cause() {
    for (limits, keys, call, rule) in [
        ("", "", "delegate_to_wroker", "edges"),
        ("max_hops: 0", "", "delegate_to_worker", "limits.max_hops"),
        ("live_tasks: 1", "", "delegate_to_worker", "limits.live_tasks"),
        ("", "clearance: public", "delegate_to_worker", "edges.clearance"),
    ] {
        let yaml = format!("limits: {{{limits}}}; edges: [{{from: lead, to: worker, {keys}}}]");
        let ran = scripted(&yaml, opening(fan(call, 1), SECOND)).run("go").await;
        assert_eq!((ran.undelivered("lead"), ran.agents["lead"].undelivered), (vec![rule], 1));
        has(ran.answer(), &[picked!(ran, "lead", Undelivered { why } => why)[0]]);
    }
}
