//! One task: its streams, exit codes and flags.

use std::{
    io,
    sync::atomic::{AtomicBool, Ordering},
};

use remuda_mock::Response;
use serde_json::json;

use super::{ECHO, Folder, HELD, Ran, assert_holds, serve};

/// One agent that lists files for ever.
const BUSY: &str = "
version: 1
entry: lead
limits: {turns: 1000}
models:
  default:
    provider: sim
    latency: 5ms
    max_output_tokens: 100
    script: {lead: [{calls: [{tool: list}], repeat: true}]}
tools: {list: {builtin: list_files, root: .}}
agents: {lead: {prompt: List., tools: [list]}}
";

#[test]
fn a_pipe_gets_the_answer_byte_for_byte_and_stderr_no_control_sequence() {
    let answer = "a\x1b[31m\r\n\u{202e}b";
    let ran = Folder::with(ECHO).run(&format!("'{answer}'")).exits(0);
    assert_eq!(ran.stdout, answer);
    assert!(!ran.stderr.contains('\x1b'), "{ran:?}");
    ran.says(&["Simulated run", "model calls", "completed"]);
}

#[test]
fn json_has_the_documented_members() {
    let folder = Folder::with(ECHO);
    let report = folder.run("hello --json").exits(0).json();
    let wanted = [
        ("/status", json!("completed")),
        ("/reason", json!(null)),
        ("/output", json!("hello")),
        ("/simulated", json!(true)),
        ("/results/0/id", json!("1")),
        ("/results/0/output", json!("hello")),
        ("/usage/model_calls", json!(1)),
        ("/usage/estimated", json!(false)),
        ("/agents/lead/usage/tool_calls", json!(0)),
        ("/approvals", json!([])),
    ];
    for (pointer, value) in wanted {
        assert_eq!(report.pointer(pointer), Some(&value), "{pointer}");
    }
    assert!(report["run"].is_string());
    assert!(folder.path("state").exists());
}

#[test]
fn quiet_keeps_only_the_notice_and_a_bad_ending() {
    let ran = Folder::with(ECHO).run("hello --quiet").exits(0).says(&["Simulated run"]);
    assert!(!ran.stderr.contains("completed"), "{ran:?}");
    let (_mock, flags) = serve(|_| Response::say("hi"));
    assert_eq!(Folder::with(ECHO).run(&format!("hello -q {flags}")).exits(0).stderr, "");
    Folder::with(BUSY).run("go -q --model-calls 1").exits(3).says(&["budget.model_calls"]);
}

#[test]
fn only_a_typed_task_is_trusted() {
    let folder = Folder::with(ECHO);
    folder.write("mail.txt", "from a file");
    let cases = [
        (folder.run("typed --json"), "trusted", "typed"),
        (folder.piped("run team.yaml - --json", "piped\n"), "untrusted", "piped"),
        (folder.run("typed --data mail.txt --json"), "untrusted", "from a file"),
        (folder.piped("run team.yaml typed --data - --json", "on stdin"), "untrusted", "on stdin"),
    ];
    for (ran, trust, seen) in cases {
        let report = ran.exits(0).json();
        assert_eq!(report["results"][0]["label"]["trust"], trust, "{seen}");
        assert_holds(report["output"].as_str().unwrap(), &[seen]);
    }
}

#[test]
fn bad_usage_is_exit_2_and_one_json_value() {
    let folder = Folder::with(ECHO);
    let cases = [
        ("run team.yaml", "required"),
        ("run team.yaml ' '", "the task is empty"),
        ("run team.yaml -", "the task is empty"),
        ("run team.yaml - --data -", "both come from stdin"),
        ("run team.yaml go --data none.txt", "none.txt: cannot be read"),
        ("run team.yaml go --inputs rows.csv", "cannot be used with"),
        ("run team.yaml go --tokns 5", "--tokns"),
        ("run team.yaml go --tokens many", "not a whole number"),
        ("run team.yaml go --time 5", "has no unit"),
        ("run team.yaml go --time 0", "--time"),
        ("run team.yaml go --usd 1", "--price"),
        ("run team.yaml go --price 1", "two amounts"),
        ("run team.yaml go --set topic", "NAME=VALUE"),
        ("run team.yaml go --set topic=x", "no such variable"),
        ("run team.yaml go --deny-tool nothing", "--deny-tool"),
        ("run team.yaml go --base-url http://127.0.0.1/v1", "simulated"),
        ("run team.yaml go --model m --base-url nowhere", "--base-url"),
        ("run team.yaml go --model m", "OPENAI_API_KEY"),
        ("run none.yaml go", "cannot read the team file"),
        ("check none.yaml", "cannot read the team file"),
        ("fly", "fly"),
    ];
    for (arguments, phrase) in cases {
        assert_eq!(folder.remuda(arguments).exits(2).says(&[phrase]).stdout, "");
        let answer = folder.remuda(&format!("{arguments} --json")).exits(2).json();
        assert_eq!(answer["status"], "invalid");
        assert_holds(answer["reason"].as_str().unwrap(), &[phrase]);
        assert!(answer["problems"][0]["message"].is_string(), "{answer}");
    }
}

#[test]
fn each_budget_flag_stops_the_run() {
    let folder = Folder::with(BUSY);
    let cases = [
        ("--tokens 3k", "budget.tokens", "/usage/input_tokens", 3000.0),
        ("--usd 0.003 --price 1,1", "budget.usd", "/usage/usd", 0.003),
        ("--time 100ms", "budget.time", "/usage/model_calls", 21.0),
        ("--model-calls 3", "budget.model_calls", "/usage/model_calls", 3.0),
        ("--tool-calls 2", "budget.tool_calls", "/usage/tool_calls", 2.0),
    ];
    for (flags, key, pointer, most) in cases {
        let report = folder.run(&format!("go --json {flags}")).exits(3).says(&[key]).json();
        assert_eq!((&report["status"], &report["reason"]), (&json!("stopped"), &json!(key)));
        assert!(report.pointer(pointer).unwrap().as_f64().unwrap() <= most, "{report}");
    }
}

#[test]
fn a_held_call_waits_where_there_is_no_terminal() {
    let folder = Folder::with(HELD);
    let ran = folder.piped("run team.yaml a.txt --json", "y\n").exits(4);
    let held = &ran.says(&["waiting", "held: lead calls save"]).json()["approvals"][0];
    assert_eq!(held["arguments"], json!({"path": "a.txt", "content": "hi"}));
    assert!(!folder.path("out/a.txt").exists());
}

#[test]
fn deny_tool_refuses_a_granted_tool() {
    let folder = Folder::with(&HELD.replace(", approval: always", ""));
    folder.run("a.txt --deny-tool 'sa*'").exits(0).says(&["save refused"]);
    assert!(!folder.path("out/a.txt").exists());
    folder.run("a.txt").exits(0).says(&["save  ", "path: a.txt"]);
    assert_eq!(folder.read("out/a.txt"), "hi");
}

#[test]
fn set_fills_a_variable_and_user_reaches_the_run() {
    let folder = Folder::with(&(ECHO.replace("{{task}}", "${word}") + "variables: {word: null}"));
    folder.run("go").exits(2).says(&["--set word="]);
    let ran = folder.run("go --set word=a=b --user ada").exits(0).says(&["Acting for ada."]);
    assert_eq!(ran.stdout, "a=b");
}

#[test]
fn the_state_directory_and_the_output_are_out_of_reach() {
    let folder = Folder::with(&HELD.replace("root: out, approval: always", "root: ."));
    let cases = [
        ("state/a", ""),
        ("other/a", "--state other"),
        ("results.jsonl", "--output results.jsonl"),
    ];
    for (path, flags) in cases {
        folder.run(&format!("{path} {flags}")).exits(0).says(&["save refused"]);
        assert!(!folder.path(path).exists() || folder.read(path) != "hi", "{path}");
    }
    if cfg!(unix) {
        let mut default = folder.command("run team.yaml user/remuda/a");
        default.env("REMUDA_STATE", "").env("XDG_STATE_HOME", folder.path("user"));
        Ran::of(&mut default).exits(0).says(&["save refused"]);
    }
}

#[test]
fn a_failure_is_exit_1_with_its_cause_made_harmless() {
    let (_mock, flags) =
        serve(|_| Response::status(400, json!({"error": {"message": "no\x1b[2Jpe"}})));
    let ran =
        Folder::with(ECHO).run(&format!("go --json {flags}")).exits(1).says(&["failed", "400"]);
    assert_eq!(ran.json()["status"], "failed");
    assert!(!ran.stderr.contains('\x1b'), "{ran:?}");
}

#[test]
fn the_summary_names_retries_estimates_overruns_and_cost() {
    let failed = AtomicBool::new(false);
    let (_mock, flags) = serve(move |request| match request.task() {
        "retry" if !failed.swap(true, Ordering::Relaxed) => {
            Response::status(503, "busy").header("retry-after-ms", 1)
        }
        "estimate" => Response::say("ok").no_usage(),
        "overrun" => Response::say("ok").usage(1_000_000, 0),
        _ => Response::say("ok"),
    });
    let folder = Folder::with(ECHO);
    folder.run(&format!("retry {flags}")).exits(0).says(&["retries in", "503"]);
    folder.run(&format!("estimate {flags}")).exits(0).says(&["Usage is estimated"]);
    let overrun = folder.run(&format!("overrun --price 2,3 {flags}")).exits(0);
    overrun.says(&["above the reservation", "1,000,000", "$2.00"]);
}

#[test]
fn a_workers_failure_is_shown_with_the_teams_warnings() {
    let team = "
version: 1
entry: lead
models: {default: {provider: sim, script: {worker: [{fail: 400}]}}}
agents: {lead: {prompt: Ask.}, worker: {prompt: Work.}, idle: {prompt: Wait.}}
edges: [{from: lead, to: worker}]
";
    let ran = Folder::with(team).run("go").exits(0);
    ran.says(&["warning", "`idle`", "delegates to worker", "✗ failed", "Last error of worker"]);
}

#[test]
fn a_closed_pipe_is_no_error() {
    let folder = Folder::with(ECHO);
    for arguments in ["run team.yaml go", "run team.yaml go --json", "schema", "--help"] {
        let (reader, closed) = io::pipe().unwrap();
        drop(reader);
        Ran::of(folder.command(arguments).stdout(closed.try_clone().unwrap()).stderr(closed))
            .exits(0);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn an_answer_that_cannot_be_written_is_a_failure() {
    let full = std::fs::File::create("/dev/full").unwrap();
    let folder = Folder::with(ECHO);
    let ran = Ran::of(folder.command("run team.yaml go").stdout(full));
    ran.exits(1).says(&["cannot write to stdout"]);
}

#[test]
fn a_follow_up_keeps_the_fields_until_it_gives_its_own() {
    let folder = Folder::with(
        "{version: 1, entry: a, agents: {a: {prompt: p, tools: [look]}},
          models: {default: {provider: sim, script: {a: [{calls: [{tool: look}]}, {say: '{{result}}'}]}}},
          tools: {look: {command: [cat], effect: read, parameters: {properties: {who: {}}},
                         arguments: {who: {from: input.sender}}}}}",
    );
    let said = |flags: &str| folder.run(&format!("Look {flags}")).exits(0).stdout;
    said("--field sender=ann");
    for _ in 0..2 {
        super::assert_holds(&said("--continue last"), &[r#""who":"ann""#]);
    }
    super::assert_holds(&said("--continue last --field lang=de"), &["arguments.who.from"]);
}

#[test]
fn a_blank_user_is_refused() {
    let folder = Folder::with(super::ECHO);
    for command in
        ["run team.yaml a --user=", "run team.yaml a --user ' '", "serve team.yaml --user="]
    {
        folder.remuda(command).exits(2).says(&["--user", "cannot be blank"]);
    }
}

#[test]
fn an_alert_is_masked() {
    let folder = Folder::with(
        "{version: 1, entry: albatross, alerts: {calls: 1/h}, guards: {secrets_env: [KEY]},
          models: {default: {provider: sim, script: {albatross: [{calls: [{tool: look}]}, {say: done}]}}},
          tools: {look: {command: [cat], effect: read}},
          agents: {albatross: {prompt: p, tools: [look]}}}",
    );
    let run = |flags| {
        super::Ran::of(folder.command(&format!("run team.yaml a {flags}")).env("KEY", "albatross"))
    };
    let alert = "`[masked]` is making more calls";
    super::assert_holds(
        &run("--json").exits(0).json()["alerts"][0]["message"].to_string(),
        &[alert],
    );
    assert!(!run("").exits(0).says(&[alert]).stderr.contains("`albatross` is making"));
}
