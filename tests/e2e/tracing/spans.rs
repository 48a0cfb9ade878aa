//! The shape of a trace, and what its spans say.

use std::time::Duration;

use remuda::{Step, ToolError, Turn};
use remuda_mock::Response;
use serde_json::json;

use super::Backend;
use crate::engine::support::*;

#[tokio::test(start_paused = true)]
async fn each_message_is_the_parent_of_the_work_that_it_caused() {
    let yaml = "name: desk; agents: {clerk: {prompt: p, tools: [look], description: Looks.}}
        edges: [{from: lead, to: front, trust: internal}, {from: front, to: clerk, kind: handoff},
        {from: lead, to: log, kind: notify}, {from: lead, to: editor, kind: next}]";
    let (_, spans) =
        Backend::new(&[]).run(scripted(yaml, |turn| relay(turn).after(SECOND)), "go").await;
    let tree = "
invoke_workflow desk
  invoke_agent lead
    chat default
    execute_tool notify_log
      invoke_agent log
        chat default
    execute_tool delegate_to_front
      invoke_agent front
        chat default
        execute_tool handoff_to_clerk
          invoke_agent clerk
            chat default
            execute_tool look
            chat default
    chat default
    invoke_agent editor
      chat default";
    assert_eq!(spans.tree(), tree);
    spans.one("execute_tool delegate").has(json!({
        "gen_ai.operation.name": "execute_tool", "gen_ai.agent.name": "lead", "remuda.edge": "lead -> front",
        "gen_ai.transfer.mode": "return_to_caller", "gen_ai.transfer.target.name": "front", "remuda.edge.trust": "internal",
    }));
    let (handoff, clerk) = (spans.one("execute_tool handoff"), spans.one("invoke_agent clerk"));
    handoff.has(json!({"gen_ai.transfer.mode": "pass_control", "remuda.status": "completed"}));
    assert_eq!((handoff.times, clerk.times.1 - clerk.times.0), (clerk.times, 2_000_000_000));
    clerk.has(json!({
        "gen_ai.operation.name": "invoke_agent", "gen_ai.agent.description": "Looks.", "remuda.edge.kind": "handoff",
        "remuda.hop": 2, "remuda.trust": "untrusted", "remuda.usage.model_calls": 2, "error.type": null,
    }));
    spans
        .one("execute_tool look")
        .has(json!({"gen_ai.tool.name": "look", "remuda.policy.verdict": "allow"}));
    spans.one("invoke_agent editor").has(json!({"remuda.edge.kind": "next"}));
}

#[tokio::test]
async fn a_request_says_what_was_reserved_and_what_the_provider_billed() {
    let yaml = "models: {default: {model: big, max_output_tokens: 50, temperature: 0.5, price: {input: 2, output: 10}}}";
    let attempts = Count::default();
    let chunks = [
        json!({"id": "r-1", "model": "big-2027", "choices": [{"delta": {"content": "hi"}, "finish_reason": "stop"}]}),
        json!({"choices": [], "usage": {"prompt_tokens": 100, "completion_tokens": 20,
            "prompt_tokens_details": {"cached_tokens": 60}, "completion_tokens_details": {"reasoning_tokens": 5}}}),
    ];
    let plan = wired(yaml, move |_| match attempts.next() {
        0 => Response::status(429, "slow down").header("retry-after-ms", 300),
        1 => Response::say("cut").broken(),
        _ => Response::raw_stream(chunks.clone()).after(Duration::from_millis(50)),
    });
    let (ran, spans) = Backend::new(&[]).run(plan, "go").await;
    let [limited, broken, served] = spans.all("chat big")[..] else { panic!("{}", spans.tree()) };
    limited.has(
        json!({"error.type": "429", "remuda.budget.settled.tokens": 0, "remuda.retries": null}),
    );
    broken.has(json!({"error.type": "_OTHER", "remuda.budget.estimated": true, "gen_ai.usage.input_tokens": null}));
    assert_eq!(
        broken.attributes["remuda.budget.settled.tokens"],
        broken.attributes["remuda.budget.reserved.tokens"]
    );
    assert!(broken.attributes["remuda.time.held"].as_f64().unwrap() >= 0.1, "{broken:#?}");
    served.has(json!({
        "gen_ai.operation.name": "chat", "gen_ai.provider.name": "openai", "gen_ai.request.model": "big",
        "gen_ai.request.max_tokens": 50, "gen_ai.request.temperature": 0.5, "gen_ai.request.stream": true,
        "gen_ai.response.id": "r-1", "gen_ai.response.model": "big-2027", "gen_ai.response.finish_reasons": ["stop"],
        "gen_ai.usage.input_tokens": 100, "gen_ai.usage.output_tokens": 20, "gen_ai.usage.cache_read.input_tokens": 60,
        "gen_ai.usage.reasoning.output_tokens": 5, "server.address": "127.0.0.1", "remuda.cost.usd": 0.0004,
        "remuda.budget.settled.tokens": 120, "remuda.retries": 2, "remuda.run.id": ran.run, "error.type": null,
    }));
    assert!(served.attributes["gen_ai.response.time_to_first_chunk"].as_f64().unwrap() >= 0.05);
    let sent =
        ran.requests("lead").into_iter().map(|request| request.headers["traceparent"].clone());
    assert_eq!(sent.collect::<Vec<_>>(), [limited, broken, served].map(super::Span::traceparent));
}

#[tokio::test(start_paused = true)]
async fn time_in_a_mailbox_or_a_providers_line_is_told_from_time_held_by_a_rate() {
    for (yaml, name, queued, held) in [
        (
            "agents: {w: {prompt: w, replicas: 1}}; edges: [{from: lead, to: w}]",
            "invoke_agent w",
            20.0,
            0.0,
        ),
        ("edges: [{from: lead, to: w, rate: 1/m}]", "invoke_agent w", 0.0, 120.0),
        ("models: {default: {concurrency: 1}}; edges: [{from: lead, to: w}]", "chat", 20.0, 0.0),
    ] {
        let plan = scripted(yaml, opening(fan("delegate_to_w", 3), 10 * SECOND));
        let (_, spans) = Backend::new(&[]).run(plan, "go").await;
        let longest = |key| {
            spans
                .all(name)
                .iter()
                .map(|span| span.attributes[key].as_f64().unwrap())
                .fold(0.0, f64::max)
        };
        assert_eq!(
            (longest("remuda.time.queued").round(), longest("remuda.time.held").round()),
            (queued, held),
            "{yaml}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn refusals_breakers_alerts_and_stops_are_on_the_span_where_they_happened() {
    let yaml = "limits: {max_hops: 1, turns: 3}; breakers: {failures: 1}; alerts: {denials: 1/m}
        tools: {t: {effect: read, retries: 0}}; agents: {w: {prompt: w, tools: [t]}}
        edges: [{from: lead, to: w}, {from: w, to: far}]";
    let script = |turn: &Turn| match (turn.agent(), turn.number()) {
        ("lead", _) => relay(turn),
        (_, 0) => Step::call("look", task(0))
            .and_call("delegate_to_far", task(1))
            .and_call("<made up>", task(2)),
        (_, 1) => Step::call("t", task(3)),
        _ => onward("vault", turn),
    };
    let plan = scripted(yaml, script).t(|_, _| Err(ToolError::passing("down")));
    let (_, spans) = Backend::new(&[]).run(plan, "go").await;
    let (look, far) = (spans.one("execute_tool look"), spans.one("execute_tool delegate_to_far"));
    look.has(json!({"remuda.policy.verdict": "deny", "remuda.policy.rule": "agents.tools", "error.type": "refused"}));
    assert_eq!(look.happened(), ["remuda.denied agents.tools"]);
    assert_eq!(far.happened(), ["remuda.undelivered limits.max_hops"]);
    spans.one("execute_tool unknown").has(json!({"error.type": "refused"}));
    spans
        .one("execute_tool t")
        .has(json!({"error.type": "tool_error", "remuda.usage.tool_calls": 1}));
    assert_eq!(spans.one("execute_tool t").happened(), ["remuda.breaker.changed open"]);
    let worker = spans.one("invoke_agent w");
    has(&worker.happened().join(","), &["remuda.alert alerts.denials"]);
    assert_eq!(
        worker.error.as_ref(),
        worker.attributes["error.type"].as_str().map(String::from).as_ref()
    );
    worker.has(json!({"remuda.status": "stopped", "error.type": "limits.turns"}));
}

#[tokio::test(start_paused = true)]
async fn each_input_of_a_batch_is_a_trace_that_links_to_the_run() {
    let backend = Backend::new(&[]);
    let ran =
        backend.trace(scripted("name: desk; edges: [{from: lead, to: w}]", relay)).batch(3).await;
    let spans = backend.spans();
    spans.check(&ran.events);
    let (batch, inputs) = (spans.one("batch desk"), spans.all("invoke_workflow desk"));
    batch.has(json!({"remuda.run.inputs": 3, "remuda.usage.input_tokens": ran.usage.input_tokens}));
    assert_eq!((spans.roots().len(), inputs.len()), (4, 3));
    for (input, result) in inputs.into_iter().zip(&ran.results) {
        input.has(json!({"remuda.input.id": result.id, "remuda.usage.output_tokens": result.usage.output_tokens}));
        assert_eq!(input.links, [&*batch.id]);
        assert_eq!(spans.0.iter().filter(|span| span.trace == input.trace).count(), 7);
    }
}

#[tokio::test(start_paused = true)]
async fn two_runs_that_share_one_worker_are_two_whole_trees() {
    let (backend, yaml) =
        (Backend::new(&[]), "agents: {w: {prompt: w, replicas: 1}}; edges: [{from: lead, to: w}]");
    let rig = backend.trace(scripted(yaml, opening(fan("delegate_to_w", 3), SECOND))).build();
    let (first, second) = tokio::join!(rig.run("a"), rig.run("b"));
    let spans = backend.spans();
    assert_eq!(spans.roots().len(), 2);
    for ran in [first, second] {
        let own = spans.0.iter().filter(|span| span.attributes["remuda.run.id"] == *ran.run.0);
        super::Spans(own.cloned().collect()).check(&ran.events);
    }
}

#[tokio::test]
async fn the_steps_of_busy_workers_arrive_while_they_work() {
    let (backend, yaml) = (
        Backend::new(&[]),
        "agents: {w: {prompt: w, tools: [look]}}; edges: [{from: lead, to: w}]",
    );
    let script = |turn: &Turn| match (turn.agent(), turn.number()) {
        ("w", 1) => Step::say("at last").after(50 * SECOND),
        _ => relay(turn),
    };
    let rig = backend.trace(scripted(yaml, script)).build();
    let run = rig.engine.run("go").start();
    until("no step arrived", || backend.receiver.spans().0.len() == 3).await;
    let names: Vec<_> = backend.receiver.spans().0.into_iter().map(|span| span.name).collect();
    assert_eq!(names, ["chat default", "chat default", "execute_tool look"]);
    run.cancel();
    let ran = rig.wait(&run).await;
    backend.spans().check(&ran.events);
    backend.spans().one("invoke_agent w").has(json!({"error.type": "cancelled"}));
}
