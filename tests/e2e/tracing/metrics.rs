//! Metrics, against the report of the same run.

use remuda::{Step, ToolError, Turn};
use serde_json::{Value, json};

use super::Backend;
use crate::engine::support::*;

/// The sum of the series of a metric that have these attributes.
fn sum(backend: &Backend, name: &str, with: Value) -> f64 {
    let fits = |series: &&(Value, f64)| {
        with.as_object().unwrap().iter().all(|(key, value)| series.0[key] == *value)
    };
    let got = backend.receiver.got();
    let series: Vec<_> = got.metrics.get(name).into_iter().flatten().filter(fits).collect();
    assert!(!series.is_empty(), "no {name} with {with} in {:#?}", got.metrics);
    series.iter().map(|series| series.1).sum()
}

/// Each worker is refused, is denied by a person, and runs out of turns. The first breaks a tool.
async fn troubled(backend: &Backend, workers: usize) -> Ran {
    let yaml =
        "name: desk; budget: {tokens: 9000000}; limits: {turns: 2}; breakers: {enabled: false}
        tools: {t: {effect: read, retries: 0, breaker: {enabled: true, failures: 1, cooldown: 1h}}}
        models: {default: {price: {input: 1, output: 1}}}; approvals: {per_input: 100}; risk: {enabled: false}
        agents: {w: {prompt: w, tools: [note, t]}}; edges: [{from: lead, to: w}]";
    let script = move |turn: &Turn| match (turn.agent(), turn.number()) {
        ("lead", 0) => fan("delegate_to_w", workers),
        ("lead", _) => Step::say("done"),
        (_, 0) => onward("look", turn)
            .and_call(format!("made_up_{}", turn.task()), task(0))
            .and_call("note", task(turn.task())),
        _ => onward(if turn.task() == "0" { "t" } else { "vault" }, turn),
    };
    let plan = scripted(yaml, script).t(|_, _| Err(ToolError::passing("down")));
    backend
        .run(plan.with(|team| team.approver(async |_| remuda::Decision::Deny(String::new()))), "go")
        .await
        .0
}

#[tokio::test(start_paused = true)]
async fn metrics_agree_with_the_report() {
    let backend = Backend::new(&[]);
    let usage = troubled(&backend, 5).await.usage;
    let worker = json!({"gen_ai.agent.name": "w"});
    for (name, with, expected) in [
        (
            "gen_ai.client.inference.usage.input_tokens",
            json!({"gen_ai.request.model": "default"}),
            usage.input_tokens,
        ),
        (
            "gen_ai.client.inference.usage.output_tokens",
            json!({"gen_ai.token.modality": "unknown"}),
            usage.output_tokens,
        ),
        (
            "gen_ai.client.inference.duration",
            json!({"gen_ai.operation.name": "chat"}),
            usage.model_calls,
        ),
        ("gen_ai.client.inference.operation.input_tokens", json!({}), usage.model_calls),
        ("gen_ai.invoke_agent.duration", json!({"gen_ai.operation.name": "invoke_workflow"}), 1),
        ("gen_ai.invoke_agent.duration", json!({"error.type": "limits.turns"}), 5),
        ("gen_ai.invoke_agent.inference_calls", worker.clone(), 5),
        ("gen_ai.execute_tool.duration", json!({"gen_ai.tool.name": "unknown"}), 5),
        (
            "remuda.budget.left",
            json!({"remuda.team": "desk", "remuda.budget.resource": "tokens"}),
            9_000_000 - usage.tokens(),
        ),
        ("remuda.mailbox.depth", worker, 0),
        ("remuda.breaker.state", json!({"remuda.rule": "tools.t.breaker"}), 2),
        ("remuda.denials", json!({"remuda.rule": "agents.tools"}), 9),
        ("remuda.approvals", json!({"remuda.outcome": "requested"}), 5),
        ("remuda.approvals", json!({"remuda.outcome": "denied"}), 5),
        ("remuda.stops", json!({"remuda.rule": "limits.turns"}), 5),
        (
            "remuda.export.spans",
            json!({"remuda.outcome": "delivered"}),
            backend.spans().0.len() as u64,
        ),
    ] {
        assert_eq!(sum(&backend, name, with), expected as f64, "{name}");
    }
    assert!((sum(&backend, "remuda.cost", json!({})) - usage.usd.dollars()).abs() < 1e-9);
}

#[tokio::test(start_paused = true)]
async fn more_tasks_add_no_series() {
    let series = async |workers| {
        let backend = Backend::new(&[]);
        troubled(&backend, workers).await;
        let got = backend.receiver.got();
        let counts = got.metrics.iter().filter(|(name, _)| *name != "remuda.alerts");
        counts.map(|(name, series)| (name.clone(), series.len())).collect::<Vec<_>>()
    };
    assert_eq!(series(6).await, series(60).await);
}

#[tokio::test]
async fn a_mailbox_is_measured_while_it_is_full() {
    let backend = Backend::new(&[("OTEL_METRIC_EXPORT_INTERVAL", "20")]);
    let yaml = "agents: {w: {prompt: w, replicas: 2}}; edges: [{from: lead, to: w}]";
    let rig = backend.trace(scripted(yaml, opening(fan("delegate_to_w", 9), 50 * SECOND))).build();
    let run = rig.engine.run("go").start();
    let waiting = (json!({"gen_ai.agent.name": "w"}), 7.0);
    let is_full = || {
        backend
            .receiver
            .got()
            .metrics
            .get("remuda.mailbox.depth")
            .is_some_and(|all| all.contains(&waiting))
    };
    until("no depth of 7 came", is_full).await;
    run.cancel();
    rig.wait(&run).await;
    backend.spans();
    assert_eq!(sum(&backend, "remuda.mailbox.depth", waiting.0), 0.0);
}
