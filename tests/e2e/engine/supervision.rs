//! What follows a failure or a panic: escalate, restart or stop.

use std::sync::Arc;

use remuda::{Decision, Status, Step, Task, Turn};
use serde_json::json;
use tokio::time::sleep;

use super::support::*;

fn team(keys: &str) -> String {
    format!(
        "models: {{default: {{retries: 0}}}}; edges: [{{from: lead, to: worker}}]
        agents: {{worker: {{prompt: p, tools: [mail], {keys}}}}}"
    )
}

/// `worker` sends a mail, and then meets `fault` so many times before it answers.
fn faulty(times: usize, fault: fn() -> Step) -> impl Fn(&Turn) -> Step {
    let met = Count::default();
    move |turn| match (turn.agent(), turn.number()) {
        ("worker", 0) => Step::call("mail", letter("once")),
        ("worker", _) if met.next() < times => fault(),
        _ => relay(turn),
    }
}

const FAULTS: [fn() -> Step; 3] =
    [|| Step::fail(500), || panic!("a broken script"), || Step::say("late").after(HOUR)];

#[tokio::test(start_paused = true)]
async fn a_restart_goes_on_from_the_last_event_and_repeats_no_call() {
    for fault in FAULTS {
        let ran = scripted(&team("on_failure: restart"), faulty(2, fault)).run("go").await;
        assert_eq!((ran.answer(), ran.effects.len()), ("lead[worker[done]]", 1));
        assert_eq!((ran.agents["worker"].tasks, ran.agents["worker"].restarts), (1, 2));
    }
}

#[tokio::test(start_paused = true)]
async fn restarts_back_off_and_run_out_and_then_the_caller_decides() {
    for (keys, restarts) in [
        ("", 0),
        ("on_failure: escalate", 0),
        ("on_failure: restart", 2),
        ("on_failure: restart, restarts: 4", 4),
    ] {
        let ran = scripted(&team(keys), faulty(99, FAULTS[0])).run("go").await;
        has(ran.answer(), &["worker failed", "HTTP 500"]);
        let delays = picked!(ran, "worker", Restarted { delay } => *delay);
        assert_eq!(delays.len(), restarts, "{keys}");
        assert!(
            delays.is_sorted_by(|a, b| a < b)
                && delays.iter().sum::<std::time::Duration>() <= ran.elapsed
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_limit_is_no_failure_to_restart_from_or_to_stop_for() {
    for keys in ["on_failure: restart, turns: 1", "on_failure: stop, turns: 1"] {
        let ran = scripted(&team(keys), faulty(0, FAULTS[0])).run("go").await;
        has(ran.answer(), &["worker was stopped"]);
        assert_eq!(ran.agents["worker"].restarts, 0);
    }
}

#[tokio::test(start_paused = true)]
async fn restarted_code_is_given_the_results_that_it_had() {
    let goes = Arc::new(Count::default());
    let code = move |task: Task| {
        let go = goes.next();
        async move {
            let mut seen = vec![task.delegate("worker", "t").await?];
            for text in ["same", "same", "last"] {
                assert!(go != 0 || seen.len() < 2, "after one mail");
                if go == 1 && text == "last" {
                    return Err("after two".into());
                }
                seen.push(task.call("mail", letter(text)).await?);
            }
            Ok(seen.join(" "))
        }
    };
    let yaml = "agents: {lead: {prompt: p, tools: [mail], on_failure: restart}}
        edges: [{from: lead, to: worker}]";
    let ran = scripted(yaml, relay).code("lead", code).run("go").await;
    assert_eq!((ran.answer(), ran.agents["worker"].tasks), ("worker[t] done done done", 1));
    assert_eq!(ran.effects, ["same", "same", "last"]);
}

#[tokio::test(start_paused = true)]
async fn a_restart_does_not_repeat_a_side_effect_whose_outcome_is_unknown() {
    let yaml = "agents: {lead: {prompt: p, tools: [mail], on_failure: restart}}";
    let code = async |task: Task| {
        Ok(task.call("mail", json!({"to": "ann@example.com", "ms": 99_000})).await?.to_string())
    };
    let ran = scripted(yaml, relay).code("lead", code).run("go").await;
    assert_eq!((ran.status, ran.effects.len()), (Status::Waiting, 1));
}

#[tokio::test(start_paused = true)]
async fn stop_ends_the_whole_input_and_no_other() {
    let script = |turn: &Turn| match (turn.agent(), turn.number(), turn.task()) {
        ("lead", 0, "0") => fan("delegate_to_worker", 3),
        ("lead", 0, _) => Step::call("delegate_to_worker", task("fine")),
        ("lead", ..) => relay(turn),
        (_, _, "0") => Step::fail(400).after(SECOND),
        _ => Step::say("ok").after(MINUTE),
    };
    let ran = scripted(&team("on_failure: stop"), script).batch(2).await;
    ran.ended(Status::Failed, "agents.worker.on_failure");
    assert_eq!((ran.completed(), ran.agents["worker"].completed), (1, 1));
    has(ran.outcomes("worker")[0].why(), &["HTTP 400"]);
}

#[tokio::test(start_paused = true)]
async fn a_panic_in_a_script_or_a_tool_ends_one_task_or_call_and_frees_what_it_held() {
    let yaml = "models: {default: {concurrency: 1}}; tools: {t: {effect: read}}
        agents: {lead: {prompt: p, tools: [t], replicas: 1}}";
    let script = |turn: &Turn| if turn.task() == "0" { panic!("in a script") } else { relay(turn) };
    let tool = |_, text: &str| if text == "1" { panic!("in a tool") } else { Ok("fine".into()) };
    let ran = scripted(yaml, script).t(tool).batch(3).await;
    ran.ended(Status::Failed, "panicked: in a script");
    has(ran.results[1].output.as_deref().unwrap(), &["Error", "panicked"]);
    assert_eq!(ran.results[2].output.as_deref(), Some("lead[fine]"));
}

/// An approver that panics after a second.
fn with_broken_approver(plan: Plan) -> Plan {
    plan.with(|team| {
        team.approver(async |_| -> Decision {
            sleep(SECOND).await;
            panic!("in an approver")
        })
    })
}

#[tokio::test(start_paused = true)]
async fn an_approver_that_panics_leaves_the_call_held() {
    for keys in ["tools: [note]", "until: {tool: note}"] {
        let plan = scripted(&format!("agents: {{lead: {{prompt: p, {keys}}}}}"), relay);
        let ran = with_broken_approver(plan).run("go").await;
        assert_eq!(ran.effects, [""; 0]);
        assert_eq!((ran.status, ran.approvals.len()), (Status::Waiting, 1), "{keys}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_restart_after_an_approvers_panic_sends_no_delegation_twice() {
    let yaml = "edges: [{from: lead, to: worker}]; agents: {worker: {prompt: p, tools: [mail]},
        'lead': {prompt: p, tools: [note], on_failure: restart}}";
    let plan = scripted(yaml, faulty(99, || Step::say("sent").after(MINUTE)));
    assert_eq!(with_broken_approver(plan).run("go").await.effects, ["once"]);
}
