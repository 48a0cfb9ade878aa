//! Stored runs: `resume`, `run --continue`, `runs` and `prune`.

use std::{
    fs,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use remuda_mock::Response;
use serde_json::{Value, json};

use super::{ECHO, Folder, HELD, Ran, assert_holds, each, serve};

/// One agent that writes `a`, then `b`, then answers: three model calls.
const WRITER: &str = "
version: 1
entry: lead
budget: {model_calls: 1}
models:
  default:
    provider: sim
    script:
      lead:
        - calls: [{tool: save, arguments: {path: a, content: one}}]
        - calls: [{tool: save, arguments: {path: b, content: two}}]
tools: {save: {builtin: write_file, root: out}}
agents: {lead: {prompt: Save., tools: [save]}}
";

/// A run of `team` that has stopped at its budget.
fn stopped(team: &str, flags: &str) -> Folder {
    let folder = Folder::with(team);
    folder.run(&format!("go {flags}")).exits(3);
    folder
}

#[test]
fn a_stop_names_the_command_that_goes_on() {
    let budgets =
        ["--model-calls 2", "--model-calls 9 --tool-calls 1", "--model-calls 9 --tokens 5"];
    for budget in budgets {
        let folder = Folder::with(WRITER);
        let ran = folder.run(&format!("go -q --state 'my state' {budget}")).exits(3);
        let command = ran.stderr.split_once("go on: remuda ").unwrap().1;
        folder.remuda(command).exits(0);
        assert_eq!(folder.read("out/b"), "two");
    }
}

#[test]
fn a_raised_budget_stays_raised_and_counts_what_was_spent() {
    let folder = stopped(WRITER, "");
    for (flags, code, calls) in [("", 3, 1), ("--model-calls 2", 3, 2), ("--tokens 1m", 3, 2)] {
        let ran = folder.remuda(&format!("resume last --json {flags}")).exits(code);
        assert_eq!(ran.says(&["--model-calls"]).json()["usage"]["model_calls"], calls);
    }
    let folder = stopped(WRITER, "--tool-calls 1");
    folder.remuda("resume last --model-calls 9").exits(3).says(&["budget.tool_calls"]);
    folder.remuda("resume last --tool-calls 2").exits(0);
}

#[test]
fn the_same_team_is_built_from_anywhere_and_without_its_file() {
    let team = WRITER.replace("two", "'${word}'") + "variables: {word: null}";
    let folder = stopped(&team, "--set word=kept --output results.jsonl");
    fs::remove_file(folder.path("team.yaml")).unwrap();
    let elsewhere = Folder::empty();
    let mut resume = folder.command("resume last --model-calls 3");
    Ran::of(resume.current_dir(elsewhere.path(""))).exits(0).says(&["is gone"]);
    assert_eq!(folder.read("out/b"), "kept");
    assert_eq!(folder.read("results.jsonl").parse::<Value>().unwrap()["status"], "completed");
    assert_eq!(fs::read_dir(elsewhere.path("")).unwrap().count(), 0);
}

#[test]
fn the_team_file_and_denials_hold_on_a_resume() {
    let team = WRITER.replace("root: out", "root: .").replace("path: b", "path: team.yaml");
    let folder = stopped(&team, "");
    folder.remuda("resume last --model-calls 3").exits(0);
    assert_eq!(folder.read("team.yaml"), team);

    let folder = stopped(WRITER, "--deny-tool save");
    folder.remuda("resume last --model-calls 3 --team team.yaml").exits(0);
    assert!(!folder.path("out").exists());
}

#[test]
fn a_changed_file_gives_its_budget_models_and_denials() {
    let raised = WRITER.replace("model_calls: 1", "model_calls: 3");
    let cases = [
        (raised.clone(), 0, "taken from it: `budget`", Some("two")),
        (raised.replace("two", "new"), 0, "taken from it: `models`", Some("new")),
        (raised.replace("root: out", "root: other"), 0, "stored team", Some("two")),
        (format!("{raised}deny_tools: [save]"), 0, "`save` in `deny_tools`", None),
        (raised.replace("[save]", "[save], deny_tools: ['s*']"), 0, "lead.deny_tools", None),
        (
            raised.replace("default:", "big:").replace("Save.", "Save., model: big"),
            0,
            "not taken: `models`",
            Some("two"),
        ),
        (raised.replace("model_calls", "modle_calls"), 3, "is not valid", None),
    ];
    for (team, code, phrase, written) in cases {
        let folder = stopped(WRITER, "--model-calls 1");
        folder.write("team.yaml", team);
        folder.remuda("resume last -q").exits(code).says(&["has changed", phrase]);
        assert_eq!(fs::read_to_string(folder.path("out/b")).ok().as_deref(), written, "{phrase}");
    }
}

#[test]
fn a_stricter_file_holds_on_this_resume_and_later_ones() {
    let cases = [
        ("tools: [save]", "tools: []", 0, "`save` is no longer granted to lead"),
        ("root: out", "root: out, approval: always", 4, "`tools.save.approval: always`"),
        ("root: out", "root: out, limits: {calls: 1}", 0, "`tools.save.limits.calls: 1`"),
    ];
    for (from, to, code, phrase) in cases {
        let folder = stopped(WRITER, "");
        folder.write("team.yaml", WRITER.replace(from, to));
        folder.remuda("resume last").exits(3).says(&[phrase, "NOT applied without --team"]);
        folder.write("team.yaml", WRITER);
        folder.remuda("resume last --model-calls 3").exits(code);
        assert!(folder.path("out/a").exists() && !folder.path("out/b").exists(), "{phrase}");
    }
}

#[test]
fn a_deleted_budget_key_keeps_its_value() {
    let folder = stopped(WRITER, "");
    let resume = |budget: &str, flags: &str| {
        folder.write("team.yaml", WRITER.replace("model_calls: 1", budget));
        folder.remuda(&format!("resume last {flags}"))
    };
    resume("model_calls: 2", "").exits(3).says(&["`model_calls` from 1 to 2"]);
    let notes = ["`tool_calls` from the default to 9", "`budget.model_calls`, which stays at 2"];
    resume("tool_calls: 9", "").exits(3).says(&notes);
    resume("tool_calls: 9", "--team team.yaml").exits(0);
}

#[test]
fn a_changed_server_is_named() {
    let [(old, _), (new, _)] = [(); 2].map(|()| serve(|_| Response::status(400, "no")));
    let team = |url| {
        format!(
            "version: 1\nentry: a\nagents: {{a: {{prompt: Hi.}}}}\nmodels: {{default: {{provider: openai-chat, model: m, base_url: '{url}'}}}}"
        )
    };
    let folder = Folder::with(&team(old.url()));
    folder.run("go").exits(1);
    folder.write("team.yaml", team(new.url()));
    let note = format!("`models.default.base_url` from {} to {}", old.url(), new.url());
    folder.remuda("resume last --failed").exits(1).says(&[&note]);
}

#[test]
fn only_the_team_flag_loosens_the_policy() {
    let folder = stopped(&format!("{WRITER}deny_tools: [save]"), "");
    folder.write("team.yaml", WRITER.replace("agents: {", "agents: {idle: {prompt: Rest.}, "));
    folder.write("other.yaml", ECHO);
    folder.remuda("resume last --team other.yaml").exits(2).says(&["the tool `save`"]);
    folder.remuda("resume last --model-calls 3 --team team.yaml").exits(0);
    assert_eq!((folder.path("out/a").exists(), &*folder.read("out/b")), (false, "two"));

    let folder = stopped(&format!("{WRITER}deny_tools: [save]"), "");
    folder.write("team.yaml", WRITER);
    folder.remuda("resume last --model-calls 3").exits(0).says(&["has changed"]);
    assert!(!folder.path("out").exists());
}

#[test]
fn a_denial_that_is_added_withdraws_a_held_call() {
    let folder = Folder::with(HELD);
    folder.run("a.txt").exits(4);
    folder.remuda("resume last --deny-tool save").exits(0);
    assert!(folder.held().is_empty() && !folder.path("out").exists());
}

#[test]
fn the_output_ends_with_one_row_for_each_input() {
    for name in ["out.jsonl", "out.csv"] {
        let failed = AtomicBool::new(false);
        let (mock, flags) = serve(move |request| match request.task() {
            "b" if !failed.swap(true, Relaxed) => Response::status(400, "no"),
            task => Response::say(format!("answer {task}")),
        });
        let folder = Folder::with(&format!("{ECHO}limits: {{live_inputs: 1}}"));
        folder.write("rows.csv", "task\na\nb\nc\nd\n");
        folder.run(&format!("--inputs rows.csv --output {name} --model-calls 3 {flags}")).exits(3);
        fs::remove_file(folder.path("rows.csv")).unwrap();
        let rows = |name: &str| folder.read(name).matches("answer ").count();
        let lines = || folder.read(name).lines().filter(|row| !row.starts_with("id,")).count();
        folder.remuda("resume last --model-calls 9").exits(1).says(&["--failed"]);
        assert_eq!((rows(name), lines()), (3, 4));
        let report = folder.remuda("resume last --failed --json").exits(0).json();
        assert_eq!(each(&report, "output"), ["answer a", "answer b", "answer c", "answer d"]);
        assert_eq!((rows(name), lines(), mock.calls()), (4, 4, 5));
        assert_eq!(fs::read_dir(folder.path("")).unwrap().count(), 3);

        let whole = folder.read(name);
        folder.write(name, &whole[..whole.len() - 9]);
        assert_eq!(folder.remuda("resume last --json").exits(0).json(), report);
        assert_eq!(folder.read(name), whole);
        folder.write(name, "my notes");
        folder.remuda("resume last --output copy.jsonl").exits(0);
        folder.remuda("resume last --output copy.jsonl").exits(2).says(&["--overwrite"]);
        folder.remuda("resume last").exits(0).says(&["left as it is"]);
        assert_eq!((rows("copy.jsonl"), &*folder.read(name), mock.calls()), (4, "my notes", 5));
    }
}

#[test]
fn rows_that_the_journal_lacks_are_set_aside() {
    let folder = stopped(WRITER, "--output out.jsonl");
    folder.write("out.jsonl", "another run's results\n");
    let ran = folder.remuda("resume last --model-calls 3").exits(0);
    let copy = ran.stderr.split_once("kept as ").unwrap().1.split_once(".\n").unwrap().0;
    assert_eq!(folder.read(copy), "another run's results\n");
    assert_eq!(folder.read("out.jsonl").parse::<Value>().unwrap()["status"], "completed");
}

#[test]
fn a_follow_up_keeps_the_conversation_its_label_and_its_principal() {
    let (mock, flags) = serve(|_| Response::say("noted"));
    let folder = Folder::with(ECHO);
    folder.write("mail.txt", "a mail");
    folder.run(&format!("first --data mail.txt --user ann {flags}")).exits(0);
    let follow =
        |more: &str| folder.remuda(&format!("run --continue last team.yaml {more} {flags}"));
    follow("second --user bob").exits(2).says(&["another principal"]);
    let report = follow("second --json").exits(0).says(&["Acting for ann"]).json();
    assert_eq!(report["results"][0]["label"]["trust"], "untrusted");
    follow("third --user ann").exits(0);
    let last = json!(mock.requests()[2].messages()).to_string();
    assert_holds(&last, &["first", "a mail", "noted", "second", "third"]);
}

#[test]
fn runs_are_listed_newest_first_until_they_are_pruned() {
    let folder = Folder::with(ECHO);
    folder.run("unrecorded --no-journal").exits(0);
    for command in ["runs --json", "approvals --json"] {
        assert_eq!(folder.remuda(command).exits(0).json(), json!([]));
    }
    for command in ["resume last", "approve a1", "approvals last"] {
        folder.remuda(command).exits(2).says(&["no journal"]);
    }
    folder.remuda("prune --older-than 1d").exits(0);
    assert!(!folder.path("state").exists());

    let first = folder.run("'the first' --json").exits(0);
    let id = first.json()["run"].as_str().unwrap().to_owned();
    first.says(&[&id]);
    folder.write("team.yaml", HELD);
    folder.run("a.txt").exits(4);
    let statuses = |flags: &str| {
        let rows = folder.remuda(&format!("runs --json {flags}")).exits(0).json();
        rows.as_array().unwrap().iter().map(|row| row["status"].clone()).collect::<Vec<_>>()
    };
    assert_eq!(statuses(""), ["waiting", "completed"]);
    assert_eq!(statuses("--limit 1"), ["waiting"]);
    assert_holds(&folder.remuda("runs").stdout, &[&id, "the first", "completed (simulated)"]);
    assert_eq!(folder.remuda(&format!("resume {}", &id[12..])).exits(0).stdout, "the first");
    for (flags, left) in [("30d", 2), ("1ms", 1), ("1ms --unfinished", 0)] {
        folder.remuda(&format!("prune --older-than {flags}")).exits(0);
        assert_eq!(statuses("").len(), left);
    }
}

#[test]
fn a_journal_that_cannot_be_opened_costs_nothing() {
    let (mock, flags) = serve(|_| Response::say("done"));
    let folder = Folder::with(ECHO);
    folder.write("state", "a file");
    folder.run(&format!("go {flags}")).exits(2).says(&["state", "--no-journal"]);
    assert_eq!(mock.calls(), 0);
}

#[cfg(unix)]
#[test]
fn a_file_size_limit_is_an_error_and_not_a_death() {
    let folder = Folder::with(ECHO);
    let mut shell = std::process::Command::new("sh");
    shell.args(["-c", "ulimit -f 0; exec \"$0\" run team.yaml go --no-journal --output out.jsonl"]);
    shell.arg(folder.command("").get_program()).current_dir(folder.path(""));
    Ran::of(shell.env("REMUDA_STATE", folder.path("state"))).exits(1).says(&["cannot write to"]);
}

#[test]
fn secrets_are_masked_in_steps_and_listings_but_not_in_approvals_or_answers() {
    let secrets = [
        "plain-key-of-the-model",
        "plain-token-of-the-tool",
        "sk-abcDEF0123456789abcDEF0123456789",
    ];
    let task = secrets.join(" ");
    let (_mock, flags) = serve(|request| match request.turn() {
        0 => Response::call("send", json!({"to": "ann", "body": request.task()})),
        _ => Response::say(request.task()),
    });
    let team =
        super::approvals::MAIL.replace("entry: lead", "entry: clerk\nguards: {enabled: false}");
    let folder = Folder::with(&team.replace("effect: send", "effect: send\n    env: [TOKEN]"));
    let remuda = |arguments: &str| {
        Ran::of(folder.command(arguments).env("KEY", secrets[0]).env("TOKEN", secrets[1]))
    };
    let held = remuda(&format!("run team.yaml '{task}' --api-key-env KEY {flags}")).exits(4);
    assert_holds(&remuda("approvals").stdout, &[&task]);
    remuda(&format!("approve {}", folder.held_ids()[0])).exits(0);
    let resumed = remuda("resume last").exits(0).says(&["send  (proposed before the resume)"]);
    assert_eq!(resumed.stdout, task);
    for shown in [held.stderr, resumed.stderr, remuda("runs").stdout, remuda("runs --json").stdout]
    {
        assert!(secrets.iter().all(|secret| !shown.contains(&secret[..10])), "{shown}");
    }
}

#[cfg(unix)]
#[test]
fn errors_are_masked_in_results_and_in_a_shell_without_the_variable() {
    let team = "
version: 1
entry: lead
guards: {enabled: false}
models: {default: {provider: sim, script: {lead: [{calls: [{tool: boom, arguments: {a: '{{task}}'}}]}]}}}
tools:
  boom:
    command: [sh, -c, 'echo saw $TOKEN >&2; exit 9']
    parameters: {type: object}
    effect: read
    env: [TOKEN]
    fatal_on: [9]
agents: {lead: {prompt: Try., tools: [boom]}}
";
    let (folder, secret) = (Folder::with(team), "plain-value-of-the-tool");
    let masked = |shown: &str| {
        assert!(shown.contains("[masked]") && !shown.contains(secret), "{shown}");
    };
    folder.write("denying.yaml", format!("{team}deny_tools: [boom]"));
    for name in ["out.jsonl", "out.csv"] {
        let mut run = folder.command(&format!("run team.yaml {secret} --json --output {name}"));
        masked(&Ran::of(run.env("TOKEN", secret)).exits(1).stdout);
        masked(&folder.read(name));
    }
    let readers =
        ["audit last", "show last --transcripts", "explain last 0.0", "runs", "runs --json"];
    for command in readers.into_iter().chain(["replay last --team denying.yaml"]) {
        masked(&folder.remuda(command).exits(0).stdout);
    }
    masked(&Ran::of(folder.command("resume last --json").env("TOKEN", "another-value")).stdout);
    masked(&folder.remuda("audit last").stdout);
}

#[test]
fn no_key_is_stored() {
    let (_mock, flags) = serve(|_| Response::say("done"));
    let (folder, key) = (Folder::with(ECHO), "plain-key-of-the-model");
    let mut run = folder.command(&format!("run team.yaml go --api-key-env KEY {flags}"));
    Ran::of(run.env("KEY", key)).exits(0);
    let files = fs::read_dir(folder.path("state")).unwrap().flatten();
    let stored: Vec<_> = files.filter_map(|file| fs::read(file.path()).ok()).flatten().collect();
    let stored = String::from_utf8_lossy(&stored);
    assert!(stored.contains("api_key_env") && !stored.contains(key));
    assert_eq!(folder.remuda("resume last").exits(0).stdout, "done");
}
