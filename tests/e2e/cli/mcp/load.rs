//! `remuda load` on a team that has a server.

use super::*;

#[test]
fn a_server_is_started_and_called_only_when_it_is_named() {
    let folder = Folder::serving(&team(stdio(&[], json!({})), &[look("echo"), act("echo")]));
    folder.write("quick.yaml", "models: {'*': {latency: 1ms}}\ntools: {'*': {latency: 0s}}");
    let load =
        |flags: &str| folder.remuda(&format!("load team.yaml --scenario quick.yaml {flags}"));
    let is_warned = |report: &Value| report["notes"].to_string().contains("--start-server");
    let tokens = |report: &Value| report["usage"]["input_tokens"].as_u64().unwrap();

    let unlisted = load("--json").exits(0).json();
    assert!(is_warned(&unlisted) && folder.seen("started").is_empty());

    let listed = load("--json --start-server s").exits(0).json();
    assert!(!is_warned(&listed) && tokens(&listed) > tokens(&unlisted));
    assert_eq!((&listed["real_time"], &listed["usage"]["tool_calls"]), (&false.into(), &2.into()));
    assert!(folder.received("tools/call").is_empty());

    assert!(!is_warned(&load("--json --real-tool s__look").exits(0).json()));
    let called = folder.received("tools/call");
    assert_eq!((called.len(), &called[0]["params"]["name"]), (1, &"look".into()));
    assert!(folder.survivors().is_empty());

    load("--start-server t").exits(2).says(&["no server `t`"]);
}
