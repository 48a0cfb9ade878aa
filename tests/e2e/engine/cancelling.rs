//! Cancellation flows down the tree, closes streams, ends processes and settles.

use remuda::{Event, EventKind, Origin, Run, Status, Step, ToolError, Turn};
use remuda_mock::Response;
use serde_json::json;
use tokio::time::sleep;

use super::support::*;

/// The task that was sent with this text.
fn sent(rig: &Rig, run: &Run, wanted: &str) -> Origin {
    let origin = |event: &std::sync::Arc<Event>| match &event.kind {
        EventKind::TaskSent { text, .. } if &**text == wanted => event.origin,
        _ => None,
    };
    rig.journal.events(run.id()).iter().find_map(origin).unwrap()
}

/// `lead` asks three workers. The first answers, and the others stream until they are closed.
async fn streaming() -> (Rig, Run) {
    let yaml = "edges: [{from: lead, to: worker}]";
    let rig = wired(yaml, |request| match (request.prompt(), request.turn(), request.task()) {
        ("lead", 0, _) => wire_fan("delegate_to_worker", 3),
        ("worker", _, "1" | "2") => Response::say("word".repeat(4000)).every(SECOND / 20),
        _ => wire_relay(request),
    })
    .build();
    let run = rig.engine.run("go").start();
    let answered = || {
        let events = rig.journal.events(run.id());
        events.iter().any(|event| matches!(event.kind, EventKind::CallFinished { .. }))
    };
    until("two workers stream", || rig.mock().calls() == 4 && answered()).await;
    (rig, run)
}

#[tokio::test]
async fn cancelling_the_root_closes_its_workers_streams_and_keeps_what_they_finished() {
    for whole_run in [true, false] {
        let (rig, run) = streaming().await;
        if whole_run {
            run.cancel()
        } else {
            assert!(run.cancel_task(sent(&rig, &run, "go")))
        }
        let ran = rig.wait(&run).await;
        assert_eq!(ran.ended(Status::Cancelled, ""), "worker[0]");
        assert_eq!(ran.endings("worker"), ["completed", "cancelled", "cancelled"]);
        until("the streams are closed", || rig.mock().open_streams() == 0).await;
        assert!(ran.usage.estimated && ran.usage.tokens() >= rig.mock().tokens());
    }
}

#[tokio::test]
async fn a_cancelled_worker_is_a_result_to_its_caller_and_its_siblings_stream_on() {
    let (rig, run) = streaming().await;
    assert!(!run.cancel_task(sent(&rig, &run, "0")), "it had ended");
    assert!(run.cancel_task(sent(&rig, &run, "1")));
    until("one stream is closed", || rig.mock().open_streams() == 1).await;
    assert!(run.cancel_task(sent(&rig, &run, "2")));
    let cancelled = "Error: worker was cancelled";
    assert_eq!(rig.wait(&run).await.answer(), format!("lead[worker[0]|{cancelled}|{cancelled}]"));
}

#[tokio::test(start_paused = true)]
async fn cancelling_a_task_takes_all_that_it_sent_and_is_no_fault() {
    let yaml =
        "breakers: {failures: 1}; edges: [{from: lead, to: middle}, {from: middle, to: worker},
        {from: middle, to: log, kind: notify}]
        agents: {middle: {prompt: p, on_failure: restart}, worker: {prompt: p, replicas: 1}}";
    let script = |turn: &Turn| match (turn.agent(), turn.number()) {
        ("lead", 0) => Step::call("delegate_to_middle", task("branch")),
        ("middle", _) => fan("delegate_to_worker", 2).and_call("notify_log", task("l")),
        ("lead", _) => relay(turn),
        _ => relay(turn).after(MINUTE),
    };
    let rig = scripted(yaml, script).build();
    let run = rig.engine.run("go").start();
    sleep(SECOND).await;
    assert!(run.cancel_task(sent(&rig, &run, "branch")));
    let ran = rig.wait(&run).await;
    has(ran.answer(), &["middle was cancelled"]);
    assert_eq!([ran.endings("worker"), ran.endings("log")].concat(), ["cancelled"; 3]);
    assert_eq!((ran.undelivered("worker"), ran.alerted()), (vec!["cancelled"], vec![]));
    assert_eq!((ran.elapsed.as_secs(), ran.agents["middle"].restarts), (1, 0));
}

#[tokio::test(start_paused = true)]
async fn no_backoff_cool_down_or_line_delays_a_cancellation() {
    for (yaml, status) in [
        ("models: {default: {retries: 0}}; agents: {lead: {prompt: p, on_failure: restart}}", 500),
        ("breakers: {failures: 1, cooldown: 10m}", 500),
        ("models: {default: {rate: 1/h}}", 500),
        ("", 429),
    ] {
        let rig = scripted(yaml, move |_| Step::fail(status)).build();
        let run = rig.engine.batch(["a", "b", "c"]).unwrap().start();
        sleep(SECOND / 4).await;
        run.cancel();
        let ran = rig.wait(&run).await;
        assert_eq!(
            (ran.endings("lead"), ran.elapsed),
            (vec!["cancelled"; 3], SECOND / 4),
            "{yaml}"
        );
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn cancelling_a_worker_ends_its_command_and_that_commands_children() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("wait.sh"), "sleep 100 &\necho $$ $! > pids\nwait").unwrap();
    let yaml = "agents: {worker: {prompt: p, tools: [wait]}}; edges: [{from: lead, to: worker}]
        tools: {wait: {command: [sh, wait.sh], description: Wait., effect: read}}
        models: {default: {provider: sim, script: {worker: [{calls: [{tool: wait}]}],
        'lead': [{calls: [{tool: delegate_to_worker, arguments: {task: wait}}]}]}}}";
    let rig = Plan::new(yaml, folder.path()).build();
    let run = rig.engine.run("go").start();
    let pids = || std::fs::read_to_string(folder.path().join("pids")).unwrap_or_default();
    until("the command starts", || pids().ends_with('\n')).await;
    // An orphan that was killed stays a zombie where nothing reaps it, and a zombie has no command line.
    let lives = |pid: &&str| {
        std::fs::read(format!("/proc/{pid}/cmdline")).is_ok_and(|line| !line.is_empty())
    };
    let living = || pids().split_whitespace().filter(lives).count();
    until("both run", || living() == 2).await;
    assert!(run.cancel_task(sent(&rig, &run, "wait")));
    has(rig.wait(&run).await.answer(), &["worker was cancelled"]);
    until("both end", || living() == 0).await;
}

#[tokio::test(start_paused = true)]
async fn a_run_that_winds_down_starts_no_request_that_was_in_line() {
    for line in ["concurrency: 1", "rate: 1/10s"] {
        let yaml = format!("models: {{default: {{{line}}}}}");
        let rig = scripted(&yaml, |turn| relay(turn).after(5 * SECOND)).build();
        let run = rig.engine.batch(["a", "b", "c"]).unwrap().start();
        sleep(SECOND).await;
        run.wind_down();
        sleep(MINUTE).await;
        // It holds nothing that another run needs.
        assert_eq!(rig.run("d").await.answer(), "lead[d]", "{line}");
        run.cancel();
        let ran = rig.wait(&run).await;
        assert_eq!((ran.completed(), ran.usage.model_calls), (1, 1), "{line}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_run_that_winds_down_lets_a_call_finish_its_retries_and_starts_no_other() {
    let yaml = "tools: {t: {effect: read}, keep: {builtin: remember, scope: run}}
        agents: {lead: {prompt: p, tools: [t, keep]}}";
    let step = Step::call("t", task("")).and_call("keep", json!({"key": "k", "value": "v"}));
    let busy_once =
        |call, _: &str| if call == 0 { Err(ToolError::passing("busy")) } else { Ok("ok".into()) };
    let rig = scripted(yaml, opening(step, SECOND)).t(busy_once).build();
    let run = rig.engine.run("go").start();
    sleep(SECOND / 10).await;
    run.wind_down();
    sleep(MINUTE).await;
    run.cancel();
    let ran = rig.wait(&run).await;
    assert_eq!(picked!(ran, "lead", CallFinished { result } => &*result.content), ["ok"]);
    assert_eq!(picked!(ran, "lead", ToolStarted { call } => *call), [0, 0]);
}
