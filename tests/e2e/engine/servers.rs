//! Servers that bend the format: what is unambiguous runs, and nothing else does.

use remuda::Status;
use remuda_mock::{Request, Response};
use serde_json::{Value, json};

use super::support::*;

const MAILER: &str = "agents: {lead: {prompt: lead, tools: [look, mail]}}";

fn streamed(fragments: &[Value], finish: &str) -> Response {
    let chunk = |call| json!({"choices": [{"delta": {"tool_calls": [call]}}]});
    let end = json!({"choices": [{"delta": {}, "finish_reason": finish}]});
    Response::raw_stream(fragments.iter().map(chunk).chain([end]))
}

fn whole(message: Value, finish: &str) -> Response {
    Response::raw_json(json!({"choices": [{"message": message, "finish_reason": finish}]}))
}

fn call(id: &str, name: &str, arguments: impl Into<Value>) -> Value {
    json!({"id": id, "function": {"name": name, "arguments": arguments.into()}})
}

#[tokio::test]
async fn bent_calls_run_if_they_are_unambiguous() {
    let mail = |id, text| call(id, "mail", letter(text).to_string());
    let rest = json!({"function": {"arguments": r#""task": "a"}"#}});
    let opened = call("1", "mail", r#"{"to": "ann@example.com", "#);
    let at_zero = |mut call: Value| {
        call["index"] = 0.into();
        call
    };
    let cases: [(Vec<Value>, &str, &str, &[&str]); 12] = [
        (vec![opened.clone(), rest, mail("2", "b")], "tool_calls", "lead[done|done]", &["a", "b"]),
        (
            vec![at_zero(mail("1", "a")), at_zero(mail("2", "b"))],
            "tool_calls",
            "lead[done|done]",
            &["a", "b"],
        ),
        (vec![mail("", "a"), mail("", "b")], "tool_calls", "lead[done|done]", &["a", "b"]),
        (vec![mail("1", "a")], "stop", "lead[done]", &["a"]),
        (vec![call("1", "mail", letter("a"))], "tool_calls", "lead[done]", &["a"]),
        (vec![call("1", "look", "")], "tool_calls", "lead[seen]", &[]),
        (vec![call("1", "look", Value::Null)], "tool_calls", "lead[seen]", &[]),
        // `look` would run if its arguments were replaced with `{}`.
        (vec![call("1", "look", "{oops")], "tool_calls", "lead[Refused", &[]),
        (vec![call("1", "look", "[]")], "tool_calls", "lead[Refused", &[]),
        (vec![call("1", "look", "")], "length", "lead[Refused", &[]),
        (vec![opened.clone()], "length", "lead[Refused", &[]),
        (vec![mail("0", "a"), opened], "length", "lead[done|Refused", &["a"]),
    ];
    for (fragments, finish, answer, effects) in cases {
        let ran = wired(MAILER, wire_opening(streamed(&fragments, finish))).run("go").await;
        assert!(ran.answer().starts_with(answer), "{fragments:?}: {}", ran.answer());
        assert_eq!(ran.effects, effects, "{fragments:?}");
    }
}

#[tokio::test]
async fn a_call_in_a_stream_that_breaks_off_never_runs() {
    let yaml = format!("models: {{default: {{retries: 0}}}}; {MAILER}");
    let chunk = json!({"choices": [{"delta": {"tool_calls": [call("1", "mail", letter("a").to_string())]}}]});
    for response in [Response::raw_stream([&chunk]), Response::raw_stream([&chunk]).broken()] {
        let ran = wired(&yaml, wire_opening(response)).run("go").await;
        assert_eq!((ran.status, ran.effects.len()), (Status::Failed, 0));
    }
}

#[tokio::test]
async fn one_id_for_every_call_is_made_unique_over_turns_and_handoffs() {
    let yaml = "agents: {lead: {prompt: lead, tools: [look]}, b: {prompt: b, tools: [look]}}
        edges: [{from: lead, to: b, kind: handoff, history: true}]";
    let ran = wired(yaml, |request| {
        let name = ["look", "handoff_to_b", "look", "look"].get(request.turn());
        name.map_or(Response::say("done"), |name| {
            let call = call("call_0", name, task("t").to_string());
            whole(json!({"tool_calls": [call, call]}), "tool_calls")
        })
    })
    .run("go")
    .await;
    assert_eq!((ran.answer(), ran.usage.tool_calls), ("done", 6));
}

#[tokio::test]
async fn opaque_fields_survive_storage_and_cross_no_edge() {
    let yaml = "models: {other: {}}; agents: {b: {prompt: b, model: other}}
        edges: [{from: lead, to: b, kind: handoff, history: true}, {from: b, to: c, kind: next, history: true}]";
    let mut signed = call("1", "handoff_to_b", task("t").to_string());
    signed["extra_content"] = json!({"signature": "sig-1"});
    let opening =
        whole(json!({"reasoning_content": "thought-1", "tool_calls": [signed]}), "tool_calls");
    let ran = wired(yaml, wire_opening(opening)).run("go").await;
    ran.answer();
    let sent = |agent| {
        ran.requests(agent)
            .iter()
            .map(|request: &Request| request.body.to_string())
            .collect::<String>()
    };
    for agent in ["b", "c"] {
        has(&sent(agent), &["handoff_to_b"]);
        lacks(&sent(agent), "thought-1");
        lacks(&sent(agent), "sig-1");
    }

    let stored = serde_json::to_string(&ran.events).unwrap();
    has(&stored, &["thought-1", "sig-1"]);
    assert_eq!(
        serde_json::from_str::<Vec<std::sync::Arc<remuda::Event>>>(&stored).unwrap(),
        ran.events
    );
}

#[tokio::test]
async fn a_refusal_by_the_model_is_a_failure_and_not_an_answer() {
    for response in [
        whole(json!({"refusal": "I will not."}), "stop"),
        whole(json!({"content": "Well"}), "content_filter"),
    ] {
        wired("", wire_opening(response)).run("go").await.ended(Status::Failed, "refused");
    }
}
