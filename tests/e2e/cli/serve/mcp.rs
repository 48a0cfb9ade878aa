//! The team as an MCP server. `tests/interop` has the official Python client.

use std::{
    io::{BufRead, BufReader, Write},
    process::Stdio,
};

use super::{wire::Stream, *};

fn request(method: &str, parameters: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": parameters})
}

fn open(client: &Client, parameters: Value) -> Stream {
    let client = client
        .with("Accept", "application/json, text/event-stream")
        .with("Content-Type", "application/json");
    client.open("POST", "/mcp", request("tools/call", parameters).to_string().as_bytes())
}

pub(super) fn call(client: &Client, tool: &str, arguments: Value) -> Value {
    open(client, json!({"name": tool, "arguments": arguments})).last().unwrap().1["result"].take()
}

#[test]
fn one_team_is_a_tool_of_another_over_http_and_over_stdio() {
    let desk = Desk::new();
    let server = desk.serve();
    let command = desk.folder.command("");
    let program = command.get_program().display();
    let (team, state) = (desk.folder.path("team.yaml"), desk.folder.path("state"));
    for reach in [
        format!("url: 'http://{}/mcp', token_env: ANN", server.address),
        format!(
            "command: ['{program}', serve, '{}', --stdio, --state, '{}']",
            team.display(),
            state.display()
        ),
    ] {
        let outer = Folder::with(&format!(
            "version: 1\nentry: lead\nservers: {{s: {{{reach}, tools: {{desk: {{effect: read}}}}}}}}\n\
             agents: {{lead: {{prompt: p, tools: [s.desk]}}}}\n\
             models: {{default: {{provider: sim, script: {{lead: [{{calls: [{{tool: s__desk, arguments: {{task: ask it}}}}]}}, {{say: '{{{{result}}}}'}}]}}}}}}"
        ));
        let ran =
            crate::cli::Ran::of(outer.command("run team.yaml go --json").env("ANN", token("ANN")))
                .exits(0);
        assert_holds(&text(&ran.json()["output"]), &["it"]);
    }
    assert_eq!(each(&desk.folder.remuda("runs --json").json(), "principal"), ["local", "ann"]);
    assert_eq!(desk.mock.calls(), 6);
}

#[test]
fn a_held_call_is_an_error_that_says_how_to_get_the_result() {
    let desk = Desk::new();
    let server = desk.serve();
    let ann = server.client("ANN");
    let held = call(&ann, "desk", json!({"task": "save x"}));
    assert_eq!(
        (&held["isError"], &held["structuredContent"]["status"]),
        (&json!(true), &json!("waiting"))
    );
    assert_holds(&held.to_string(), &["waits for a person", "desk_result"]);
    let run = text(&held["structuredContent"]["run"]);
    server.client("BOSS").decide(&text(&ann.rested(&run)["approvals"][0]["id"]), "approve").is(200);
    let done = call(&ann, "desk_result", json!({"run": run}));
    assert_eq!(
        (&done["isError"], &done["structuredContent"]["label"]["trust"]),
        (&json!(false), &json!("untrusted"))
    );

    let first = call(&ann, "desk", json!({"task": "one"}))["structuredContent"]["run"].take();
    assert_eq!(
        call(&ann, "desk", json!({"task": "two", "follow_up": first}))["content"][0]["text"],
        "one | two"
    );
    assert_holds(&call(&ann, "desk", json!({"tsk": "a"})).to_string(), &["unknown field `tsk`"]);
}

#[test]
fn a_client_is_told_of_progress_and_its_leaving_cancels_the_run() {
    let desk = Desk::new();
    let server = desk.serve();
    let ann = server.client("ANN");
    let mut stream = open(
        &ann,
        json!({"name": "desk", "arguments": {"task": "ask hang"}, "_meta": {"progressToken": 7}}),
    );
    assert!(stream.any(|(_, told)| told["params"]["message"] == "worker is working"));
    drop(stream);
    eventually(|| each(&ann.get("/v1/runs").json()["runs"], "status") == ["cancelled"]);
}

#[test]
fn over_stdio_a_call_is_approved_from_the_command_line_and_stdout_is_only_protocol() {
    let desk = Desk::new();
    let mut child =
        desk.folder.command("serve team.yaml --stdio").stdin(Stdio::piped()).spawn().unwrap();
    let (mut to, mut from) =
        (child.stdin.take().unwrap(), BufReader::new(child.stdout.take().unwrap()).lines());
    let mut ask = |method, parameters| {
        writeln!(to, "{}", request(method, parameters)).unwrap();
        serde_json::from_str::<Value>(&from.next().unwrap().unwrap()).unwrap()["result"].take()
    };
    ask(
        "initialize",
        json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}}),
    );
    let tools = ask("tools/list", json!({}))["tools"].take();
    assert_eq!(
        (each(&tools, "name"), &tools[0]["description"]),
        (vec!["desk".into(), "desk_result".into()], &json!("Answers questions."))
    );
    let run = ask("tools/call", json!({"name": "desk", "arguments": {"task": "save x"}}))["structuredContent"]["run"].take();
    let id = text(&desk.folder.remuda("approvals --json").json()[0]["id"]);
    desk.folder.remuda(&format!("approve {id}")).exits(0);
    let result = ask("tools/call", json!({"name": "desk_result", "arguments": {"run": run}}));
    assert_eq!(result["structuredContent"]["status"], "completed");
    drop(to);
    assert_eq!((child.wait().unwrap().code(), from.count()), (Some(0), 0));
}
