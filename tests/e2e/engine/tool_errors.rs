//! Tool errors are retried, told to the model or fatal, and a side effect is never repeated unasked.

use remuda::{CallStatus, Status, Step, ToolError, Turn};
use serde_json::json;

use super::support::*;

fn team(contract: &str, script: impl Fn(&Turn) -> Step + Send + Sync + 'static) -> Plan {
    let yaml = format!("tools: {{t: {{{contract}}}}}; agents: {{lead: {{prompt: p, tools: [t]}}}}");
    scripted(&yaml, script)
}

/// A side effect that runs unasked for the operator's own task.
const DESTROY: &str = "effect: destroy, approval: unproven, result: {trust: trusted}";

fn typed() -> remuda::Input {
    remuda::Input::typed("go")
}

#[tokio::test(start_paused = true)]
async fn only_a_passing_error_of_an_idempotent_tool_is_retried() {
    let (passing, plain) = (ToolError::passing("busy"), ToolError::from("busy"));
    for (contract, error, calls) in [
        ("effect: read".into(), &passing, 3),
        ("effect: read, retries: 9".into(), &passing, 6),
        ("effect: read, retries: 0".into(), &passing, 1),
        ("effect: read, idempotent: false".into(), &passing, 1),
        ("effect: read, idempotent: true".into(), &plain, 1),
        (DESTROY.to_owned(), &passing, 1),
        (format!("{DESTROY}, idempotent: true, limits: {{calls: 1}}"), &passing, 3),
    ] {
        let error = error.clone();
        let tool = move |call, _: &str| if call < 5 { Err(error.clone()) } else { Ok("ok".into()) };
        let ran = team(&contract, relay).t(tool).run(typed()).await;
        let answer = if calls > 5 { "lead[ok]" } else { "lead[Error: busy]" };
        assert_eq!((ran.answer(), ran.usage.tool_calls), (answer, calls), "{contract}");
        assert_eq!(ran.elapsed.is_zero(), calls == 1, "a retry backs off");
    }
}

#[tokio::test(start_paused = true)]
async fn a_fatal_error_fails_the_task_before_its_later_side_effects() {
    let script = opening(Step::call("t", task("")).and_call("mail", letter("late")), SECOND);
    let yaml = "tools: {t: {effect: read}}; agents: {lead: {prompt: p, tools: [t, mail]}}";
    let ran = scripted(yaml, script).t(|_, _| Err(ToolError::fatal("bad token"))).run("go").await;
    ran.ended(Status::Failed, "bad token");
    assert_eq!((ran.usage.model_calls, ran.usage.tool_calls, ran.calls("lead").len()), (1, 1, 2));
}

#[tokio::test(start_paused = true)]
async fn a_side_effect_that_times_out_is_unknown_and_is_not_repeated_unasked() {
    let twice = |turn: &Turn| match turn.number() {
        0 | 1 => Step::call("t", json!({"ms": 99_000})),
        _ => Step::say("done"),
    };
    for (contract, result, status, calls) in [
        (DESTROY.to_owned(), CallStatus::Unknown, Status::Waiting, 1),
        (format!("{DESTROY}, idempotent: true"), CallStatus::Unknown, Status::Completed, 6),
        ("effect: read".into(), CallStatus::Error, Status::Completed, 2),
    ] {
        let ran = team(&contract, twice).t(|_, _| Ok("late".into())).run(typed()).await;
        let seen = (ran.calls("lead")[0].status, ran.status, ran.usage.tool_calls);
        assert_eq!(seen, (result, status, calls), "{contract}");
        assert!(ran.approvals.iter().all(|held| &*held.rule == "outcome.unknown"));
    }
}

#[tokio::test]
async fn a_commands_exit_code_sorts_its_error() {
    let cases = [
        (75, "", Status::Completed, 2),
        (1, "", Status::Completed, 1),
        (7, "retry_on: [7]", Status::Completed, 2),
        (75, "retry_on: [7]", Status::Completed, 1),
        (7, "fatal_on: [7]", Status::Failed, 1),
    ];
    let runs = cases.map(async |(code, keys, status, calls)| {
        let contract = format!(
            "command: [sh, -c, 'exit {code}'], description: d, effect: read, retries: 1, {keys}"
        );
        let ran = team(&contract, opening(Step::call("t", json!({})), SECOND)).run("go").await;
        assert_eq!((ran.status, ran.usage.tool_calls), (status, calls), "{contract}");
    });
    futures_util::future::join_all(runs).await;
}
