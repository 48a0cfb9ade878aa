//! Repeats and cycles, within an agent and across agents: first a note, then a stop.

use remuda::{Step, Turn};
use remuda_mock::Response;
use serde_json::json;

use super::support::*;

const KEY: &str = "limits.repeats";
const LEAD: &str = "tools: {t: {effect: read}}; agents: {lead: {prompt: p, tools: [look, t]}}";

fn team(script: impl Fn(&Turn) -> Step + Send + Sync + 'static) -> Plan {
    scripted(LEAD, script).t(|_, _| Err("no such record".into()))
}

#[track_caller]
fn assert_told_then_stopped(ran: &Ran) {
    ran.stopped_by(KEY);
    assert!(ran.agents.keys().any(|agent| ran.told(agent).contains(&KEY)), "nobody was told");
    assert!((6..26).contains(&ran.usage.model_calls), "{:?}", ran.usage);
}

#[tokio::test(start_paused = true)]
async fn repeats_and_short_cycles_are_told_and_then_stopped() {
    for length in 1..=5 {
        let ran =
            team(move |turn| Step::call("look", task(turn.number() % length))).run("go").await;
        assert_told_then_stopped(&ran);
        assert!(ran.elapsed >= SECOND, "the note comes with a cool-down");
    }
    let ran = team(|_| fan("look", 3).and_call("look", task(0))).run("go").await;
    assert_told_then_stopped(&ran);
}

#[tokio::test(start_paused = true)]
async fn one_error_is_a_loop_however_the_arguments_vary() {
    for tool in ["t", "nothing", "mail"] {
        assert_told_then_stopped(&team(move |turn| onward(tool, turn)).run("go").await);
    }
}

#[tokio::test(start_paused = true)]
async fn a_failing_call_is_a_loop_although_new_work_lies_between_its_tries() {
    let ran = team(|turn| onward("look", turn).and_call("t", task("same"))).run("go").await;
    ran.stopped_by(KEY);
    assert!(ran.usage.model_calls < 30, "{:?}", ran.usage);
}

#[tokio::test]
async fn spacing_and_the_order_of_keys_hide_no_repeat() {
    let yaml = "limits: {repeats: 4, turns: 6}; agents: {lead: {prompt: p, tools: [look]}}";
    let ran = wired(yaml, |request| {
        let mut members = [r#""task": "a""#, r#""ms": 0"#, r#""to": "b""#];
        members.rotate_left(request.turn() % 3);
        Response::call("look", format!("{{{}{}}}", members.join(","), " ".repeat(request.turn())))
    })
    .run("go")
    .await;
    ran.stopped_by(KEY);
    assert_eq!(ran.usage.model_calls, 5);
    has(&ran.requests("p")[4].body.to_string(), &["repeating", "GIVE UP:"]);
}

#[tokio::test(start_paused = true)]
async fn a_model_that_heeds_the_note_goes_on() {
    let script = |turn: &Turn| match turn.number() {
        _ if note(turn).is_some() => onward("look", turn),
        0..6 => Step::call("look", task("same")),
        6..30 => onward("look", turn),
        _ => Step::say("done"),
    };
    let ran = team(script).run("go").await;
    assert_eq!((ran.answer(), ran.told("lead")), ("done", vec![KEY]));
}

#[tokio::test(start_paused = true)]
async fn work_that_makes_progress_is_no_loop() {
    type Work = fn(&Turn) -> Step;
    let cases: [(&str, Work); 4] = [
        ("paging", |turn| onward("look", turn)),
        ("polling", |_| Step::call("t", json!({}))),
        ("a check after each edit", |turn| match turn.number() % 2 {
            0 => onward("look", turn),
            _ => Step::call("look", task("status")),
        }),
        ("a search that misses now and then", |turn| match turn.number() % 3 {
            0 => onward("look", turn),
            _ => Step::call("t", task(format!("miss {}", turn.number()))),
        }),
    ];
    for (what, work) in cases {
        let script =
            move |turn: &Turn| if turn.number() < 45 { work(turn) } else { Step::say("done") };
        // A poll shows progress only every third time.
        let tool = |call: usize, text: &str| match text {
            "" => Ok(format!("{}% done", call / 3)),
            _ => Err("not found".into()),
        };
        let ran = scripted(LEAD, script).t(tool).run("go").await;
        assert_eq!((ran.answer(), ran.told("lead")), ("done", vec![]), "{what}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_circle_of_agents_is_stopped_long_before_a_high_hop_limit() {
    for kind in ["delegate", "handoff", "notify, dedupe: 0s", "next"] {
        for ring in [&["lead"][..], &["lead", "b"], &["lead", "b", "c", "d", "e"]] {
            let pairs = ring.iter().zip(ring.iter().cycle().skip(1));
            let edges: String = pairs
                .clone()
                .map(|(from, to)| format!("{{from: {from}, to: {to}, kind: {kind}}},"))
                .collect();
            let script = |turn: &Turn| match turn.tools() {
                [] => Step::say("again"),
                _ => relay(turn),
            };
            let yaml = format!("limits: {{max_hops: 1000}}; edges: [{edges}]");
            let ran = scripted(&yaml, script).run("go").await;
            ran.stopped_by(KEY);
            for (from, to) in pairs {
                has(ran.detail.as_deref().unwrap(), &[&format!("{from} -> {to}")]);
            }
            assert!(ran.told("lead").contains(&KEY) && ran.agents["lead"].tasks < 15, "{yaml}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_draft_that_changes_on_each_lap_is_no_circle() {
    let yaml = "limits: {max_hops: 1000}; edges: [{from: lead, to: critic, kind: next},
        {from: critic, to: lead, kind: next, when: 'size(answer) < 60'}]";
    let ran = scripted(yaml, |turn| Step::say(format!("{}+", turn.task()))).run("go").await;
    assert_eq!((ran.answer().len(), ran.told("lead")), (60, vec![]));
}

#[tokio::test(start_paused = true)]
async fn a_caller_that_sends_the_same_task_for_the_same_answer_is_stopped() {
    let script = |turn: &Turn| match turn.agent() {
        "lead" => Step::call("delegate_to_worker", task("again")),
        _ => Step::say("the same"),
    };
    assert_told_then_stopped(
        &scripted("edges: [{from: lead, to: worker}]", script).run("go").await,
    );
}

#[tokio::test(start_paused = true)]
async fn a_caller_that_resends_a_looping_task_is_told_and_then_stopped() {
    let yaml = "agents: {worker: {prompt: p, tools: [look]}}; edges: [{from: lead, to: worker}]";
    for reworded in [false, true] {
        let script = move |turn: &Turn| match turn.agent() {
            "lead" if reworded => onward("delegate_to_worker", turn),
            "lead" => Step::call("delegate_to_worker", task("again")),
            _ => Step::call("look", task("same")),
        };
        let ran = scripted(yaml, script).run("go").await;
        assert_told_then_stopped(&ran);
        assert_eq!(ran.told("lead"), [KEY]);
    }
}

#[tokio::test(start_paused = true)]
async fn one_worker_that_loops_costs_its_siblings_and_other_inputs_nothing() {
    let yaml = "agents: {worker: {prompt: p, tools: [look]}}; edges: [{from: lead, to: worker}]";
    let script = |turn: &Turn| match (turn.agent(), turn.number(), turn.task()) {
        ("lead", 0, _) => fan("delegate_to_worker", 3),
        ("worker", _, "0") => Step::call("look", task("same")),
        _ => relay(turn),
    };
    let ran = scripted(yaml, script).batch(12).await;
    assert_eq!((ran.completed(), ran.agents["worker"].completed), (12, 24));
    assert_eq!(ran.told("lead"), [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn different_targets_and_edits_between_tries_are_no_loop() {
    let yaml = "tools: {t: {effect: read, breaker: {enabled: false}}}; agents: {lead: {prompt: p, tools: [t]}}";
    let looking =
        |turn: &Turn| if turn.number() < 15 { onward("t", turn) } else { Step::say("done") };
    let absent = |_, _: &str| Err("not found".into());
    assert_eq!(scripted(yaml, looking).t(absent).run("go").await.answer(), "done");

    let yaml = "tools: {t: {effect: read}}; agents: {lead: {prompt: p, tools: [t, mail]}}";
    let editing = |turn: &Turn| match turn.number() {
        25 => Step::say("done"),
        turn => Step::call("mail", letter(&turn.to_string())).and_call("t", task("tests")),
    };
    let ran = scripted(yaml, editing).t(absent).run("go").await;
    assert_eq!((ran.answer(), ran.usage.tool_calls), ("done", 50));
}

#[tokio::test(start_paused = true)]
async fn a_time_in_an_error_does_not_hide_a_loop() {
    let yaml = "tools: {t: {effect: read}}; agents: {lead: {prompt: p, tools: [t]}}";
    let timed = |call, _: &str| Err(format!("failed after {call}ms").into());
    let ran = scripted(yaml, |_| fan("t", 1)).t(timed).run("go").await;
    ran.stopped_by("limits.repeats");
    assert_eq!(ran.usage.tool_calls, 11);
}
