//! A server on stdio that behaves, and the keys that shape it.

use serde_json::json;

use super::{
    super::{Folder, Ran, assert_holds},
    look, merged, stdio, team,
};

#[test]
fn either_era_is_found_and_every_page_is_read() {
    for (flag, legacy, probes, greetings) in [
        ("--modern", false, 1, 0),
        ("--old", false, 1, 1),
        ("--fragile", false, 1, 1),
        ("--old", true, 0, 1),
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
    let keys =
        json!({"env": ["SERVICE_TOKEN", "DATA_DIR", "NOT_SET"], "set_env": {"MODE": "frugal"}});
    let folder = Folder::serving(&team(stdio(&[], keys), &[look("env"), look("die")]));
    let variables =
        [("SERVICE_TOKEN", "tiger-lily-9"), ("DATA_DIR", "/srv/data"), ("OPENAI_API_KEY", "k")];
    let ran = Ran::of(folder.command("run team.yaml go").envs(variables)).exits(0);
    assert_holds(
        &ran.stdout,
        &[r#""SERVICE_TOKEN": "[masked]""#, r#""MODE": "frugal""#, "/srv/data", "cheese"],
    );
    assert!(!ran.stdout.contains("OPENAI") && !ran.stdout.contains("REMUDA"), "{ran:?}");
    folder.assert_kept(&ran, &["tiger-lily-9"]);
}
