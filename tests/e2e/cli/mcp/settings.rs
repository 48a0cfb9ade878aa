//! A server on stdio that behaves, and the keys that shape it.

use remuda_mock::Response;
use serde_json::json;

use super::{
    super::{Folder, Ran, assert_holds, eventually, serve},
    look, merged, stdio, team,
};

#[test]
fn either_era_is_found_and_every_page_is_read() {
    for (flag, legacy, probes, greetings) in [
        ("--modern", false, 1, 0),
        ("--old", false, 1, 1),
        ("--fragile", false, 1, 1),
        ("--old", true, 0, 1),
        ("--blank", true, 0, 1),
    ] {
        let folder =
            Folder::serving(&team(stdio(&[flag], json!({"legacy": legacy})), &[super::act("")]));
        assert_eq!(folder.results(), format!("> act did it {flag}"));
        let counts = ["server/discover", "initialize"].map(|method| folder.received(method).len());
        assert_eq!(counts, [probes, greetings], "{flag}");
        assert_eq!(folder.received("tools/list")[1]["params"]["cursor"], "");
    }
}

#[test]
fn each_kind_of_result_reaches_the_model() {
    let calls = ["fail", "refuse", "structured", "mixed"].map(look);
    let folder = Folder::serving(&team(stdio(&[], json!({})), &calls));
    let phrases = [
        "Error: It did not work.",
        "-32602: Not like that.",
        r#"{"sum":3}"#,
        "neither text nor an image",
        "[Link: notes] file:///notes",
        "[Resource: memo://1]\nA memo.",
    ];
    assert_holds(&folder.results(), &phrases);
    assert_eq!(folder.seen("started").len(), 1);
}

#[test]
fn replicas_share_one_server_within_its_concurrency_and_an_unused_one_is_not_started() {
    let more =
        json!({"servers": {"idle": stdio(&[], json!({}))}, "agents": {"lead": {"replicas": 12}}});
    let folder = Folder::serving(&merged(
        team(stdio(&[], json!({"concurrency": 3})), &[look("slow")]),
        more,
    ));
    folder.write("rows.jsonl", "{\"task\": \"go\"}\n".repeat(12));
    folder.run("--inputs rows.jsonl").exits(0).says(&["no agent is granted a tool of `idle`"]);
    let running = folder.seen("running").into_iter().map(|it| it["running"].as_u64().unwrap());
    assert_eq!((running.len(), running.max(), folder.seen("started").len()), (12, Some(3), 1));
}

#[test]
fn a_server_gets_only_the_variables_that_are_named_and_cannot_leak_them() {
    let keys = json!({"env": ["SERVICE_TOKEN", "DATA_DIR", "PROJECT_KEY", "NOT_SET"], "set_env": {"MODE": "frugal"}});
    let folder = Folder::serving(&team(stdio(&[], keys), &[look("env"), look("die")]));
    let variables = [
        ("SERVICE_TOKEN", "tiger-lily-9"),
        ("DATA_DIR", "/srv/data"),
        ("PROJECT_KEY", "PLATFORM"),
        ("OPENAI_API_KEY", "k"),
    ];
    let ran = Ran::of(folder.command("run team.yaml go").envs(variables)).exits(0);
    assert_holds(
        &ran.stdout,
        &[
            r#""SERVICE_TOKEN": "[masked]""#,
            r#""MODE": "frugal""#,
            "/srv/data",
            "PLATFORM",
            "cheese",
        ],
    );
    assert!(!ran.stdout.contains("OPENAI") && !ran.stdout.contains("REMUDA"), "{ran:?}");
    folder.assert_kept(&ran, &["tiger-lily-9"]);
}

#[test]
#[cfg(target_os = "linux")]
fn a_sandboxed_server_sees_only_its_folders_and_may_then_execute() {
    let keys = json!({
        "command": ["sh", "-c", "cd work && exec python3 ../server.py"],
        "sandbox": {"read": ["server.py"], "write": ["work"]},
        "tools": {"act": {"effect": "execute", "approval": null}},
    });
    let exists = |path| ("s__act", json!({"do": "read", "path": path}));
    let server = stdio(&[], keys);
    let calls = [
        exists("seen.jsonl"),
        exists("../private.txt"),
        exists("../team.yaml"),
        look("die"),
        exists("."),
    ];
    let folder = Folder::serving(&team(server, &calls));
    folder.write("private.txt", "");
    assert_holds(&folder.results(), &["> True\nFalse\nFalse\n", "code 7", "None\nTrue"]);
}

#[test]
fn an_image_reaches_the_model_and_a_served_tool_can_check_an_answer() {
    let (mock, flags) = serve(|request| match request.turn() {
        0 => Response::call("s__look", json!({"do": "mixed"})),
        _ => Response::say("Seen."),
    });
    let more = json!({

        "agents": {"lead": {"tools": ["s.look"], "until": {"tool": "s.act"}}},
    });
    let folder = Folder::serving(&merged(team(stdio(&[], json!({})), &[]), more));
    folder.run(&format!("go {flags}")).exits(0);
    assert_holds(&mock.requests()[1].body.to_string(), &["data:image/png;base64,iVBOR"]);
    assert_eq!(folder.received("tools/call")[1]["params"]["name"], "act");
}

#[test]
fn a_traced_call_names_its_span() {
    let folder = Folder::serving(&team(stdio(&["--modern"], json!({})), &[look("")]));
    folder.results();
    let (receiver, trace) =
        (serve(|_| Response::raw_json("{}")).0, "4bf92f3577b34da6a3ce929d0e0e4736");
    let variables = [
        ("OTEL_EXPORTER_OTLP_ENDPOINT", receiver.url()),
        ("TRACEPARENT", format!("00-{trace}-00f067aa0ba902b7-01")),
    ];
    Ran::of(folder.command("run team.yaml go").envs(variables)).exits(0);
    let calls = folder.received("tools/call");
    let [plain, traced] = [0, 1].map(|nth| &calls[nth]["params"]["_meta"]["traceparent"]);
    assert!(
        plain.is_null() && traced.as_str().unwrap().starts_with(&format!("00-{trace}-")),
        "{calls:?}"
    );
}

#[tokio::test]
async fn a_program_starts_its_servers_and_dropping_the_engine_ends_them() {
    let folder = Folder::serving(&team(stdio(&["--stubborn"], json!({})), &[look("")]));
    let load = || remuda::Team::load(folder.path("team.yaml")).unwrap();
    assert_holds(&load().build().err().unwrap().to_string(), &["servers.s", "Team::start"]);
    let engine = load().start().await.unwrap();
    for _ in 0..2 {
        assert_eq!(engine.run("go").await.output.as_deref(), Some("> look did it --stubborn"));
    }
    assert_eq!(folder.survivors().len(), 2);
    drop(engine);
    tokio::task::spawn_blocking(move || eventually(|| folder.survivors().is_empty()))
        .await
        .unwrap();
}

#[test]
fn a_call_that_is_asked_to_come_again_brings_the_servers_state() {
    let folder = Folder::serving(&team(stdio(&["--modern"], json!({})), &[look("later")]));
    assert_eq!(folder.results(), "> look did later --modern");
    assert_eq!(folder.received("tools/call").len(), 2);
}
