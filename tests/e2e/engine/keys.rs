//! The keys of a team file that no other topic covers, each taking effect in a run.

use std::{fs, path::Path};

use remuda::{Input, Label, Sensitivity, Status, Step, Team, Trust};
use serde_json::{Value, json};

use super::support::*;

#[tokio::test]
async fn a_request_carries_what_the_file_says() {
    let yaml = "models: {plain: {model: small, stream: false}, default:
        {provider: openai-chat, model: large, api_key_env: CARGO_PKG_NAME, temperature: 0.5, max_output_tokens: 300, cap_field: max_completion_tokens}}
        tools: {find: {command: [cat], description: Finds things., effect: read, parameters: {type: object, required: [id]}}}
        agents: {lead: {prompt: lead, tools: [find]}, worker: {prompt: Be brief., description: Knows tickets., model: plain}}
        edges: [{from: lead, to: worker}]";
    let ran = wired(yaml, wire_opening(wire_fan("delegate_to_worker", 1))).run("go").await;
    let (lead, worker) = (&ran.requests("lead")[0], &ran.requests("Be brief.")[0]);
    let fields = ["model", "temperature", "max_completion_tokens", "max_tokens"];
    assert_eq!(json!(fields.map(|field| &lead.body[field])), json!(["large", 0.5, 300, null]));
    assert_eq!(json!(fields.map(|field| &worker.body[field])), json!(["small", null, null, 4096]));
    assert_eq!((lead.streamed(), worker.streamed(), ran.simulated), (true, false, false));
    assert_eq!(lead.headers["authorization"], concat!("Bearer ", env!("CARGO_PKG_NAME")));
    assert!(!worker.headers.contains_key("authorization"));
    has(
        &lead.body["tools"].to_string(),
        &["Finds things.", r#""required":["id"]"#, "Knows tickets."],
    );
}

#[test]
fn a_missing_key_is_an_error_that_names_its_variable() {
    let yaml = "models: {default: {model: m, base_url: 'http://127.0.0.1:9/v1', api_key_env: REMUDA_UNSET_KEY}}";
    has(
        &Plan::new(yaml, Path::new(".")).try_build().err().unwrap().to_string(),
        &["REMUDA_UNSET_KEY"],
    );
}

#[tokio::test(start_paused = true)]
async fn a_file_runs_with_its_variables_on_its_own_script() {
    let yaml = "
version: 1
description: Greets.
entry: host
variables: {greeting: Hello, guests: null}
models:
  default:
    provider: sim
    latency: 2s
    retries: 0
    script:
      host:
        - calls: [{tool: delegate_to_guest, each: '${guests}', arguments: {task: 'guest {{item}}'}}]
        - say: '{{result}}'
      guest:
        - {when: guest 2, fail: 500}
        - {when: guest 3, calls: [{tool: nothing}], repeat: true}
        - say: '${greeting}, {{task}}'
limits: {turns: 4}
agents: {guest: {prompt: p}, host: {prompt: p}}
edges: [{from: host, to: guest}]
";
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("party.yaml");
    fs::write(&path, yaml).unwrap();
    let engine = Team::load_with(&path, &[("guests".into(), "3".into())]).unwrap().build().unwrap();
    let report = engine.run("go").await;
    has(report.output.as_deref().unwrap(), &["Hello, guest 1\n", "500", "4 turns"]);
    assert_eq!((report.elapsed.as_secs(), report.simulated), (12, true));
    let spec = engine.team().spec();
    assert_eq!((&*spec.name, spec.description.as_deref()), ("party", Some("Greets.")));

    fs::write(&path, yaml.replace("version: 1", "version: 2")).unwrap();
    let later = Team::load_with(&path, &[("guests".into(), "3".into())]).and_then(Team::build);
    has(&later.err().unwrap().to_string(), &["version"]);
}

/// `lead` calls a tool `t` with this contract twice, in a folder of a few files.
async fn call_twice(contract: &str, arguments: Value, more: &str) -> (Ran, tempfile::TempDir) {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir_all(folder.path().join("docs/deep")).unwrap();
    for name in ["docs/a.txt", "docs/deep/b.txt", "docs/.env", "outside.txt"] {
        fs::write(folder.path().join(name), format!("text of {name}")).unwrap();
    }
    let yaml = format!(
        "tools: {{t: {{{contract}}}}}; agents: {{lead: {{prompt: p, tools: [t], {more}}}}}"
    );
    let script = opening(Step::call("t", arguments.clone()).and_call("t", arguments), SECOND);
    let plan = Plan::new(&yaml, folder.path())
        .with(|team| team.model("default", remuda::Model::scripted(script)));
    (plan.run(Input::typed("go")).await, folder)
}

#[tokio::test]
async fn the_keys_of_a_file_tool_confine_it() {
    let cases = [
        ("read_file", "a.txt", "text of docs/a.txt"),
        ("read_file", "../outside.txt", "Refused"),
        ("read_file", ".env", "Refused"),
        ("read_file, allow_secrets: [.env]", ".env", "text of docs/.env"),
        ("read_file, deny: ['a.*']", "a.txt", "Refused"),
        ("read_file, max_depth: 2", "deep/b.txt", "text of docs/deep/b.txt"),
        ("read_file, max_depth: 1", "deep/b.txt", "Refused"),
        ("read_file, max_file_bytes: 4", "a.txt", "max_file_bytes"),
        ("list_files", ".", "a.txt\ndeep/b.txt"),
    ];
    for (keys, path, words) in cases {
        let (ran, _) =
            call_twice(&format!("root: docs, builtin: {keys}"), json!({"path": path}), "").await;
        has(ran.answer(), &[words]);
    }
    let (ran, _) =
        call_twice("root: docs, builtin: search_files", json!({"query": "of docs/deep"}), "").await;
    has(ran.answer(), &["deep/b.txt:1"]);
    let (_, folder) =
        call_twice("root: out, builtin: write_file", json!({"path": "r.md", "content": "hi"}), "")
            .await;
    assert_eq!(fs::read_to_string(folder.path().join("out/r.md")).unwrap(), "hi");
}

#[tokio::test]
async fn the_keys_of_a_command_shape_its_calls() {
    let name = "command: [sh, -c, 'printf \"<%s>\" \"$CARGO_PKG_NAME\"']";
    let cases = [
        ("command: [cat]".into(), "", "{}"),
        (name.to_owned(), "", "<>"),
        (format!("{name}, env: [CARGO_PKG_NAME]"), "", concat!("<", env!("CARGO_PKG_NAME"), ">")),
        ("command: [seq, '999'], max_result_bytes: 300".into(), "", "cut"),
        ("command: [sleep, '50'], timeout: 20ms".into(), "", "timed out"),
        ("command: [printf, ran], limits: {calls: 1}".into(), "", "limits.calls"),
        ("command: [cat], parameters: {type: object, required: [id]}".into(), "", "Refused"),
        ("command: [cat]".into(), "deny_tools: [t]", "agents.deny_tools"),
    ];
    for (keys, more, words) in cases {
        let (ran, _) =
            call_twice(&format!("description: d, effect: read, {keys}"), json!({}), more).await;
        let results: Vec<_> = ran.calls("lead").iter().map(|result| &*result.content).collect();
        has(&results.join("|"), &[words]);
    }
    let labelled = "description: d, effect: read, command: [cat], result: {trust: internal, sensitivity: confidential}";
    let (ran, _) = call_twice(labelled, json!({}), "").await;
    assert_eq!(
        ran.label(),
        Label { trust: Trust::Internal, sensitivity: Sensitivity::Confidential }
    );
}

#[tokio::test]
async fn a_contract_decides_whether_a_call_runs_waits_or_is_refused() {
    let send = |rules: &str| format!("effect: send, approval: unproven, arguments: {{{rules}}}");
    let to = "to: {role: destination, allow: ['*@example.com']";
    let cases = [
        ("effect: compute".into(), "runs"),
        ("effect: compute, approval: always".into(), "waits"),
        ("effect: send".into(), "waits"),
        (String::new(), "waits"),
        (send(&format!("{to}}}, body: {{role: content}}")), "runs"),
        // Without its role, the address in the body could be a second destination.
        (send(&format!("{to}}}")), "waits"),
        (send(&format!("{to}, clearance: public}}, body: {{role: content}}")), "waits"),
        (send("to: {role: destination, allow: ['*@example.org']}, body: {role: content}"), "waits"),
        (send(&format!("{to}, deny: ['ann@*']}}, body: {{role: content}}")), "is refused"),
        ("effect: compute, arguments: {body: {allow: [hello]}}".into(), "is refused"),
    ];
    for (keys, expected) in cases {
        let contract = format!(
            "description: d, command: [cat], parameters: {{type: object, properties: {{to: {{}}, body: {{}}}}}}, {keys}"
        );
        let (ran, _) = call_twice(
            &contract,
            json!({"to": "ann@example.com", "body": "ask bob@example.net"}),
            "",
        )
        .await;
        let outcome = match (ran.status, ran.usage.tool_calls) {
            (Status::Waiting, 0) => "waits",
            (Status::Completed, 0) => "is refused",
            (Status::Completed, 2) => "runs",
            other => panic!("{keys}: {other:?}"),
        };
        assert_eq!(outcome, expected, "{keys}");
    }
}

/// A reminder for whoever adds a key: it cannot tell what a test asserts of it.
#[test]
fn every_documented_key_is_set_by_some_test() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let files = [
        "e2e/engine",
        "e2e/engine/policy",
        "e2e/cli",
        "e2e/cli/guards",
        "e2e/cli/mcp",
        "e2e/cli/serve",
    ]
    .into_iter();
    let files = files.flat_map(|folder| fs::read_dir(root.join(folder)).unwrap());
    let files = files.map(|file| file.unwrap().path()).filter(|path| path.is_file());
    let tests: String = files.map(|path| fs::read_to_string(path).unwrap()).collect();
    let page = fs::read_to_string(root.join("../docs/team-file.md")).unwrap();
    let section = page.split("\n## ").find(|section| section.starts_with("Keys")).unwrap();
    let keys: Vec<_> =
        section.lines().filter_map(|row| row.strip_prefix("| `")?.split('`').next()).collect();
    let is_set = |key: &&str| {
        [format!("{key}: "), format!("\"{key}\": "), format!("(\"{key}\", ")]
            .iter()
            .any(|form| tests.contains(form))
    };
    assert!(keys.len() > 50);
    assert_eq!(keys.into_iter().filter(|key| !is_set(key)).collect::<Vec<_>>(), [""; 0]);
}
