//! What people, models and tools wrote leaves only when it is asked for, and without its secrets.

use remuda::{Label, Sensitivity, Step, Task, ToolError, Turn};
use serde_json::{Value, json};

use super::Backend;
use crate::engine::support::*;

const ON: (&str, &str) = ("OTEL_INSTRUMENTATION_GENAI_CAPTURE_CONTENT", "SPAN_ONLY");
const KEY: &str = "sk-abcdefghijklmnopqrstuvwx";

/// Says `zebra` in each place where words can be.
fn talkative() -> Plan {
    // Cargo sets this variable for every test.
    let yaml = "tools: {t: {effect: read, env: [CARGO_MANIFEST_DIR], command: [cat], description: d}}
        agents: {lead: {prompt: prompt zebra, tools: [look, mail, failing]}}; edges: [{from: lead, to: w}]";
    let script = |turn: &Turn| match (turn.agent(), turn.number()) {
        ("lead", 0) => Step::call(
            "look",
            json!({"task": format!("zebra {KEY} {}", env!("CARGO_MANIFEST_DIR"))}),
        )
        .and_call("mail", json!({"to": "zebra, zebra", "password": "open sesame"}))
        .and_call("failing", task("zebra"))
        .and_call("zebra", task(0))
        .and_call("delegate_to_zebra", task(0))
        .and_call("delegate_to_w", task("errand zebra")),
        _ => Step::say("GIVE UP: zebra"),
    };
    let failing =
        async |_: serde_json::Map<String, Value>| Err::<(), _>(ToolError::from("zebra broke"));
    let failing = remuda::Tool::new("Fails.", failing).effect(remuda::Effect::Read);
    let deny = async |_| remuda::Decision::Deny("no zebra".into());
    scripted(yaml, script).with(|team| team.tool("failing", failing).approver(deny))
}

fn parsed(text: &Value) -> Value {
    serde_json::from_str(text.as_str().unwrap()).unwrap()
}

#[tokio::test(start_paused = true)]
async fn by_default_no_word_of_anyone_leaves() {
    let backend = Backend::new(&[]);
    let (_, spans) = backend.run(talkative(), "task zebra").await;
    assert!(spans.0.iter().filter(|span| span.error.is_some()).count() >= 4, "{spans:#?}");
    lacks(&backend.receiver.got().text, "zebra");
}

#[tokio::test(start_paused = true)]
async fn content_has_the_conventions_shape_and_no_secret() {
    let backend = Backend::new(&[ON]);
    let (_, spans) = backend.run(talkative(), "task zebra").await;
    let (lead, chats) = (spans.one("invoke_agent lead"), spans.all("chat"));
    assert_eq!(
        parsed(&lead.attributes["gen_ai.system_instructions"]),
        json!([{"type": "text", "content": "prompt zebra"}])
    );
    let asked = json!([{"role": "user", "parts": [{"type": "text", "content": "task zebra"}]}]);
    assert_eq!(parsed(&chats[0].attributes["gen_ai.input.messages"]), asked);
    let call = &parsed(&chats[0].attributes["gen_ai.output.messages"])[0]["parts"][0];
    assert_eq!(
        (&call["name"], &call["arguments"]),
        (&json!("look"), &task("zebra [masked] [masked]"))
    );
    let results = parsed(&chats.last().unwrap().attributes["gen_ai.input.messages"]);
    let result = json!({"role": "tool", "parts": [{"type": "tool_call_response", "id": call["id"], "response": "seen"}]});
    assert!(
        results.as_array().unwrap().len() == 6 && results.as_array().unwrap().contains(&result),
        "{results}"
    );
    spans.one("execute_tool look").has(json!({"gen_ai.tool.call.result": "seen"}));
    assert_eq!(spans.one("execute_tool failing").error.as_deref(), Some("Error: zebra broke"));
    for secret in [KEY, "open sesame", env!("CARGO_MANIFEST_DIR")] {
        lacks(&backend.receiver.got().text, secret);
    }
}

#[tokio::test(start_paused = true)]
async fn what_is_labelled_above_private_is_withheld_even_then() {
    let yaml = "agents: {lead: {prompt: p, tools: [vault]}}; edges: [{from: lead, to: w}]";
    let tainted = async |task: Task| {
        task.taint(Label { sensitivity: Sensitivity::Secret, ..Label::CLEAN });
        let refused = task.delegate("w", "hunter2").await.unwrap_err();
        Err(format!("hunter2 {refused}").into())
    };
    for plan in [scripted(yaml, relay), scripted(yaml, relay).code("lead", tainted)] {
        let backend = Backend::new(&[ON]);
        let (ran, spans) = backend.run(plan, "go").await;
        has(&format!("{:?}", ran.results), &["hunter2"]);
        spans
            .one("invoke_agent lead")
            .has(json!({"remuda.content.withheld": true, "remuda.sensitivity": "secret"}));
        lacks(&backend.receiver.got().text, "hunter2");
    }
}

#[tokio::test(start_paused = true)]
async fn a_long_text_is_masked_and_then_cut() {
    let backend = Backend::new(&[ON, ("OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT", "14")]);
    let (_, spans) = backend.run(scripted("", relay), &format!("é {KEY} éééé")).await;
    let asked = parsed(&spans.one("chat").attributes["gen_ai.input.messages"]);
    assert_eq!(asked[0]["parts"][0]["content"], "é [masked] é…");
}

#[tokio::test(start_paused = true)]
async fn the_calls_of_rust_code_have_their_arguments_with_no_journal() {
    let backend = Backend::new(&[ON]);
    let echo = async |_: serde_json::Map<String, Value>| Ok::<_, String>("heard");
    let code = async |own: Task| Ok(own.call("echo", task("zebra")).await?.to_string());
    let team = remuda::Team::new("plain")
        .tool("echo", remuda::Tool::new("Echoes.", echo).effect(remuda::Effect::Read))
        .agent("lead", remuda::Agent::function(code).tools(["echo"]))
        .entry("lead")
        .telemetry(backend.telemetry.clone());
    assert_eq!(team.build().unwrap().run("go").await.output.as_deref(), Some("heard"));
    let spans = backend.spans();
    let arguments = &spans.one("execute_tool echo").attributes["gen_ai.tool.call.arguments"];
    assert_eq!(parsed(arguments), task("zebra"));
}
