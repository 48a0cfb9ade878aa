//! The reference MCP servers, and the protocol's conformance suite.

use std::{
    env, fs,
    path::Path,
    process::{Command, Stdio},
};

use serde_json::{Value, json};
use tempfile::TempDir;

/// Runs a shell script in `folder`, where `remuda` is `$REMUDA_BIN`, and gives its stdout.
///
/// Some of these programs listen on every interface, so all run in namespaces of their own: a network
/// that has only loopback, and processes that end with the script.
fn confined(folder: &Path, script: &str) -> String {
    let path = env::var("REMUDA_MCP_PATH").expect("these tests run through `cargo xtask interop`");
    let binary = env::var("REMUDA_BIN").unwrap_or(env!("CARGO_BIN_EXE_remuda-under-test").into());
    let output = Command::new("unshare")
        .args(["--map-root-user", "--net", "--pid", "--fork", "--kill-child", "sh", "-ec"])
        .arg(format!("ip link set lo up\n{script}"))
        .env("PATH", format!("{path}:/usr/sbin:/sbin"))
        .env("REMUDA_BIN", binary)
        .env("REMUDA_STATE", folder.join("state"))
        .current_dir(folder)
        .stdin(Stdio::null())
        .output()
        .unwrap();
    let [stdout, stderr] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(output.status.success(), "{script}\n{stdout}\n{stderr}");
    stdout
}

#[track_caller]
fn assert_holds(text: &str, phrases: &[&str]) {
    for phrase in phrases {
        assert!(text.contains(phrase), "no {phrase:?} in:\n{text}");
    }
}

/// After `setup`, lists a server, pins the tools that `calls` name, and makes those calls. Gives the
/// protocol that it spoke, and the results.
fn call(setup: &str, mut server: Value, calls: &[(&str, Value)]) -> (String, String) {
    let folder = TempDir::new().unwrap();
    let steps = calls.iter().map(|(tool, arguments)| {
        json!({"calls": [{"tool": format!("s__{tool}"), "arguments": arguments}]})
    });
    let script: Vec<_> = steps.chain([json!({"say": "{{results}}"})]).collect();
    let remuda = |server: &Value, command: &str| {
        let team = json!({
            "version": 1, "entry": "lead", "servers": {"s": server},
            "models": {"default": {"provider": "sim", "script": {"lead": script}}},
            "agents": {"lead": {"prompt": "Work.", "tools": ["s.*"]}},
        });
        fs::write(folder.path().join("team.yaml"), team.to_string()).unwrap();
        confined(folder.path(), &format!("{setup}\n\"$REMUDA_BIN\" {command}"))
    };
    let listing: Value = serde_json::from_str(&remuda(&server, "tools team.yaml --json")).unwrap();
    assert_eq!(listing["problems"], json!([]));
    let listed = &listing["servers"]["s"];
    for tool in listed["tools"].as_array().unwrap() {
        let name = tool["name"].as_str().unwrap();
        server["tools"][name] = json!({"effect": "read", "pin": tool["pin"]});
    }
    (listed["protocol"].as_str().unwrap().into(), remuda(&server, "run team.yaml go"))
}

#[test]
fn the_filesystem_server() {
    let calls = [
        ("write_file", json!({"path": "note.txt", "content": "Ferry at nine."})),
        ("read_text_file", json!({"path": "note.txt"})),
        ("list_directory", json!({"path": "."})),
        ("read_text_file", json!({"path": "../team.yaml"})),
        ("read_text_file", json!({"path": 7})),
    ];
    let (_, results) =
        call("mkdir -p files", json!({"command": ["mcp-server-filesystem", "files"]}), &calls);
    assert_holds(
        &results,
        &["Ferry at nine.", "[FILE] note.txt", "Error: Access denied", "do not match the schema"],
    );
}

#[test]
fn the_time_server_speaks_the_stateless_protocol() {
    let arguments =
        json!({"source_timezone": "UTC", "time": "09:00", "target_timezone": "Asia/Tokyo"});
    let (protocol, results) =
        call("", json!({"command": ["mcp-server-time"]}), &[("convert_time", arguments)]);
    assert_eq!(protocol, "2026-07-28");
    assert_holds(&results, &["T18:00:00+09:00"]);
}

#[test]
fn the_everything_server_on_stdio_and_over_http() {
    let serve = "PORT=3001 mcp-server-everything streamableHttp >log 2>&1 &
        timeout 60 sh -c 'until ss -ltn | grep -q :3001; do sleep 0.1; done'";
    let calls = [
        ("get-sum", json!({"a": 17, "b": 25})),
        ("get-tiny-image", json!({})),
        ("get-structured-content", json!({"location": "Chicago"})),
        ("get-resource-links", json!({"count": 1})),
        ("get-resource-reference", json!({})),
        ("trigger-long-running-operation", json!({"duration": 0.2, "steps": 2})),
    ];
    for (setup, server) in [
        ("", json!({"command": ["mcp-server-everything"]})),
        (serve, json!({"url": "http://127.0.0.1:3001/mcp"})),
    ] {
        let (protocol, results) = call(setup, server, &calls);
        assert_eq!(protocol, "2025-11-25");
        assert_holds(
            &results,
            &["is 42", "image", "temperature", "[Link: ", "[Resource: ", "operation completed"],
        );
        assert!(!results.contains("Error"), "{results}");
    }
}

#[test]
fn the_shipped_team_reviews_a_repository_through_the_git_server() {
    let team = concat!(env!("CARGO_MANIFEST_DIR"), "/../topologies/mcp/review.yaml");
    let script = format!(
        r#"git init -q repo; echo 'fare = 12 / 0' > repo/fares.py; git -C repo add .
        git -C repo -c user.name=A -c user.email=a@example.com commit -qm 'Halve the fares'
        touch repo/untracked.txt
        "$REMUDA_BIN" check '{team}' --strict >&2
        "$REMUDA_BIN" run '{team}' --set repo="$PWD/repo" 'Review the last commit.' --json"#
    );
    let report: Value =
        serde_json::from_str(&confined(TempDir::new().unwrap().path(), &script)).unwrap();
    assert_eq!(report["usage"]["tool_calls"], 3, "{report}");
    assert_holds(
        report["output"].as_str().unwrap(),
        &["Halve the fares", "+fare = 12 / 0", "untracked.txt"],
    );
}

#[test]
fn the_conformance_scenarios_of_the_supported_features_pass() {
    let client = concat!(env!("CARGO_MANIFEST_DIR"), "/interop/mcp/client.py");
    let legacy = ["initialize", "tools_call", "sse-retry", "json-schema-2020-12-preservation"];
    let modern = [
        "tools_call",
        "request-metadata",
        "http-standard-headers",
        "http-custom-headers",
        "http-invalid-tool-headers",
        "json-schema-ref-no-deref",
        "json-schema-2020-12-preservation",
    ];
    for (version, scenarios) in [("2025-11-25", &legacy[..]), ("2026-07-28", &modern)] {
        for scenario in scenarios {
            let script = format!(
                "conformance client --command 'python3 {client}' --scenario {scenario} --spec-version {version} 2>&1"
            );
            let report = confined(TempDir::new().unwrap().path(), &script);
            assert_holds(&report, &["OVERALL: PASSED", " 0 failed, 0 warnings"]);
        }
    }
}
