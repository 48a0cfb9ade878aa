//! Heartbeats measure progress: a model's three deadlines, and the pulse of Rust code.

use std::time::Duration;

use remuda::{Step, Task, Turn};
use remuda_mock::Response;
use serde_json::json;
use tokio::time::sleep;

use super::support::*;

#[tokio::test(start_paused = true)]
async fn a_stalled_task_is_settled_and_reported_to_its_caller_with_the_key() {
    for (limits, ending, seconds) in [
        ("", "limits.stall", 120),
        ("first_token: 5s", "limits.first_token", 5),
        ("reply_time: 7s", "limits.reply_time", 7),
        ("stall: 5s, first_token: 20m", "completed", 1000),
    ] {
        let yaml = format!(
            "limits: {{{limits}}}; models: {{default: {{retries: 0}}}}; edges: [{{from: lead, to: w}}]"
        );
        let ran = scripted(&yaml, opening(fan("delegate_to_w", 1), 1000 * SECOND)).run("go").await;
        assert_eq!((ran.endings("w"), ran.elapsed.as_secs()), (vec![ending], seconds));
        assert_eq!(ran.answer().contains("w was stopped"), ending != "completed");
        assert_eq!(ran.agents["w"].usage.estimated, ending != "completed");
    }
}

#[tokio::test]
async fn each_deadline_watches_its_own_part_of_a_stream() {
    let words = json!({"choices": [{"delta": {"content": "So"}}]});
    let drip = |chunks| Response::say("drip".repeat(chunks)).every(Duration::from_millis(10));
    let cases = [
        ("first_token: 50ms", Response::say("never").silent(), "limits.first_token"),
        ("stall: 50ms, first_token: 1m", Response::raw_stream([words]).silent(), "limits.stall"),
        ("reply_time: 100ms", drip(2000), "limits.reply_time"),
        // Slow to begin, and then steady.
        ("stall: 1s, first_token: 1m", drip(3).after(SECOND * 11 / 10), "completed"),
    ];
    let runs = cases.map(async |(limits, response, ending)| {
        let yaml = format!("limits: {{{limits}}}; models: {{default: {{retries: 0}}}}");
        let ran = wired(&yaml, wire_opening(response)).run("go").await;
        assert_eq!(ran.endings("lead"), [ending]);
        until("the stream is closed", || ran.mock().open_streams() == 0).await;
    });
    futures_util::future::join_all(runs).await;
}

#[tokio::test(start_paused = true)]
async fn a_stall_is_retried() {
    let script =
        |turn: &Turn| Step::say("ok").after(if turn.attempt() == 0 { HOUR } else { SECOND });
    let ran = scripted("", script).run("go").await;
    assert_eq!((ran.answer(), ran.usage.model_calls), ("ok", 2));
}

#[tokio::test(start_paused = true)]
async fn code_stalls_unless_it_beats_or_waits_for_a_call() {
    let code = async |task: Task| {
        for _ in 0..3 {
            match task.text() {
                "tool" => drop(task.call("look", json!({"ms": 30_000})).await?),
                "child" => drop(task.delegate("worker", "t").await?),
                "beat" => task.heartbeat(),
                _ => {}
            }
            sleep(9 * SECOND).await;
        }
        Ok("done".into())
    };
    let yaml = "limits: {heartbeat: 10s}; agents: {lead: {prompt: p, tools: [look]}}
        edges: [{from: lead, to: worker}]";
    let rig = scripted(yaml, |turn| relay(turn).after(MINUTE)).code("lead", code).build();
    for alive in ["tool", "child", "beat"] {
        assert_eq!(rig.run(alive).await.answer(), "done");
    }
    let ran = rig.run("silent").await;
    ran.stopped_by("limits.heartbeat");
    assert_eq!(ran.elapsed.as_secs(), 10);

    let ran = scripted("", relay).code("lead", |_| std::future::pending()).run("go").await;
    ran.stopped_by("limits.heartbeat");
    assert_eq!(ran.elapsed.as_secs(), 600);
}
