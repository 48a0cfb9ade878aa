//! The time limit interrupts whatever is under way, and counts no time in a queue.

use std::process::{Command, Stdio};

use remuda::{Run, Status, Step, Turn};
use remuda_mock::Response;
use serde_json::json;

use super::support::*;

/// Lets the run's time pass at once, now that something real is under way.
async fn time_runs_out(rig: &Rig, run: &Run) -> Ran {
    tokio::time::pause();
    let ran = rig.wait(run).await;
    tokio::time::resume();
    ran.stopped_by("budget.time");
    ran
}

#[tokio::test]
async fn the_limit_closes_a_request_and_charges_its_reservation() {
    for response in [Response::hang(), Response::say("never").silent()] {
        let rig = wired("budget: {time: 50s}", wire_opening(response)).build();
        let run = rig.engine.run("go").start();
        until("the request arrives", || rig.mock().calls() == 1).await;
        let ran = time_runs_out(&rig, &run).await;
        until("the request is closed", || rig.mock().open_streams() == 0).await;
        assert!(ran.usage.estimated && ran.usage.tokens() > rig.mock().tokens());
    }
}

#[tokio::test]
async fn the_limit_ends_a_command() {
    let folder = tempfile::tempdir().unwrap();
    let yaml = "budget: {time: 50s}; agents: {lead: {prompt: p, tools: [wait]}}
        models: {default: {provider: sim, script: {lead: [{calls: [{tool: wait}]}]}}}
        tools: {wait: {command: [sh, -c, 'echo $$ > pid && exec sleep 100'], description: Wait., effect: read}}";
    let rig = Plan::new(yaml, folder.path()).build();
    let run = rig.engine.run("go").start();
    let pid = || std::fs::read_to_string(folder.path().join("pid")).unwrap_or_default();
    until("the command starts", || pid().ends_with('\n')).await;
    let lives = || {
        let probe = format!("kill -0 {}", pid());
        Command::new("sh").args(["-c", &probe]).stderr(Stdio::null()).status().unwrap().success()
    };
    assert!(lives());
    time_runs_out(&rig, &run).await;
    until("the command ends", || !lives()).await;
}

#[tokio::test(start_paused = true)]
async fn the_limit_is_kept_whatever_is_waited_for_and_finished_work_is_returned() {
    let slow_tool = Step::call("look", json!({"ms": 50_000}));
    for slow in [
        Step::say("late").after(MINUTE),
        slow_tool,
        Step::fail(503).after(10 * SECOND - SECOND / 10),
    ] {
        let script = move |turn: &Turn| match (turn.agent(), turn.task()) {
            ("lead", _) => fan("delegate_to_worker", 2).after(2 * SECOND),
            (_, "0") => Step::say("early"),
            _ => slow.clone(),
        };
        let yaml = "budget: {time: 10s}; edges: [{from: lead, to: worker}]
            agents: {worker: {prompt: p, tools: [look]}}";
        let ran = scripted(yaml, script).run("go").await;
        assert_eq!((ran.stopped_by("budget.time"), ran.elapsed.as_secs()), ("early", 10));
    }
}

#[tokio::test(start_paused = true)]
async fn a_limit_that_is_set_covers_the_whole_batch() {
    let yaml = "budget: {time: 25s}; limits: {live_inputs: 1}";
    let ran = scripted(yaml, |turn| relay(turn).after(10 * SECOND)).batch(4).await;
    let statuses: Vec<_> = ran.results.iter().map(|result| result.status).collect();
    assert_eq!(statuses, [Status::Completed, Status::Completed, Status::Stopped, Status::Stopped]);
    assert_eq!((ran.results[3].reason.as_deref(), ran.usage.model_calls), (Some("budget.time"), 3));
}

#[tokio::test(start_paused = true)]
async fn each_input_has_half_an_hour_of_its_own_work() {
    let queues = [
        "limits: {stall: 1h, live_inputs: 1}",
        "limits: {stall: 1h}; agents: {lead: {prompt: p, replicas: 1}}",
        "limits: {stall: 1h}; models: {default: {concurrency: 1}}",
        "limits: {stall: 1h}; budget: {tokens: 190k}; models: {default: {max_output_tokens: 100k}}",
    ];
    for yaml in queues {
        let script =
            |turn: &Turn| relay(turn).after(if turn.task() == "3" { 31 } else { 29 } * MINUTE);
        let ran = scripted(yaml, script).batch(4).await;
        ran.stopped_by("budget.time");
        assert_eq!(
            (ran.agents["lead"].completed, ran.elapsed.as_secs() / 60),
            (3, 3 * 29 + 30),
            "{yaml}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn an_input_that_queues_behind_others_for_an_edges_rate_keeps_its_time() {
    let yaml = "edges: [{from: lead, to: worker, rate: 1/min}]";
    let ran = scripted(yaml, relay).batch(40).await;
    assert_eq!((ran.agents["lead"].completed, ran.elapsed.as_secs() / 60), (40, 39));
}
