//! A model that gives way to its `fallback`.

use remuda::{Status, Step, Turn};
use remuda_mock::Response;
use serde_json::json;

use super::support::*;

const MODELS: &str = "models: {default: {fallback: spare}, spare: {}}";

/// A team whose `default` always fails with `status`, and whose `spare` follows `script`.
fn failing(yaml: &str, status: u16, script: fn(&Turn) -> Step) -> Plan {
    scripted(yaml, move |_| Step::fail(status)).with(|team| team.script("spare", script))
}

#[tokio::test(start_paused = true)]
async fn the_fallback_takes_over_from_the_endpoints_faults_and_not_from_the_requests() {
    for (status, ending, calls) in
        [(503, "completed", 4), (401, "completed", 2), (400, "failed", 1)]
    {
        let ran = failing(MODELS, status, relay).run("go").await;
        assert_eq!((ran.endings("lead"), ran.usage.model_calls), (vec![ending], calls), "{status}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_open_model_is_passed_over_at_once() {
    let ran = failing(MODELS, 503, relay).batch(100).await;
    assert_eq!(
        (ran.completed(), picked!(ran, "lead", FellBack { model } => model).len()),
        (100, 100)
    );
    assert!(ran.usage.model_calls < 120 && ran.elapsed < SECOND, "{:?}", ran.usage);
}

#[tokio::test(start_paused = true)]
async fn a_chain_is_followed_to_its_end() {
    let yaml = "models: {default: {fallback: second}, second: {fallback: spare}, spare: {}}";
    assert_eq!(failing(yaml, 500, relay).run("go").await.answer(), "lead[go]");
    failing(yaml, 500, |_| Step::fail(502)).run("go").await.ended(Status::Failed, "`spare`");
}

#[tokio::test(start_paused = true)]
async fn a_dearer_fallback_is_held_to_the_pool_at_its_own_price() {
    let yaml = "budget: {usd: 0.5}; agents: {lead: {prompt: p, tools: [look]}}
        models: {default: {fallback: spare, price: {input: 0.01, output: 0.01}},
        'spare': {max_output_tokens: 100, price: {input: 100, output: 100}}}";
    let ran = failing(yaml, 503, |turn| onward("look", turn)).run("go").await;
    ran.stopped_by("budget.usd");
    assert_eq!(ran.usage.usd.nanos, ran.usage.tokens() * 100_000);
    assert!(ran.usage.usd.nanos <= 500_000_000 && ran.overruns == 0);
}

#[tokio::test]
async fn the_fallback_gets_the_conversation_without_the_first_models_opaque_fields() {
    let yaml = "models: {default: {fallback: spare, retries: 0}, spare: {max_output_tokens: 77}}
        agents: {lead: {prompt: lead, tools: [mail]}}";
    let function = json!({"name": "mail", "arguments": letter("once").to_string()});
    let call = json!({"id": "1", "function": function, "extra_content": {"signature": "sig-1"}});
    let message = json!({"reasoning_content": "thought-1", "tool_calls": [call]});
    let first = json!({"choices": [{"message": message, "finish_reason": "tool_calls"}]});
    let ran = wired(yaml, move |request| match (request.body["model"].as_str(), request.turn()) {
        (Some("default"), 0) => Response::raw_json(&first),
        (Some("default"), _) => Response::status(500, "down"),
        _ => wire_relay(request),
    })
    .run("go")
    .await;
    assert_eq!((ran.answer(), &ran.effects[..]), ("lead[done]", &["once".to_owned()][..]));
    let [_, failed, spare] = &ran.requests("lead")[..] else { panic!("three requests") };
    has(&failed.body.to_string(), &["thought-1", "sig-1"]);
    assert_eq!((spare.body["model"].as_str(), spare.cap()), (Some("spare"), 77));
    for opaque in ["thought-1", "sig-1"] {
        lacks(&spare.body.to_string(), opaque);
    }
}
