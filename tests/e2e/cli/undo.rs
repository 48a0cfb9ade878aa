//! `undo`.

use std::{fs, os::unix::fs::symlink};

use serde_json::{Value, json};

use super::{Folder, assert_holds, history::columns};

/// It writes `old` twice, then `new/file`.
const WRITES: &str = "
version: 1
entry: lead
models:
  default:
    provider: sim
    script:
      lead:
        - calls:
            - {tool: save, arguments: {path: old, content: one}}
            - {tool: save, arguments: {path: ./old, content: two}}
            - {tool: save, arguments: {path: new/file, content: three}}
tools: {save: {builtin: write_file, root: out}}
agents: {lead: {prompt: Save., tools: [save]}}
";

/// It books twice and then rings, which cannot be undone.
const BOOKS: &str = "
version: 1
entry: lead
models:
  default:
    provider: sim
    script: {lead: [{calls: [{tool: book, each: 2, arguments: {room: '{{item}}'}}, {tool: ring}]}]}
tools:
  book:
    command: [echo, -n, booked]
    undo: [sh, cancel.sh]
    parameters: {type: object}
    effect: destroy
    approval: unproven
    result: {trust: trusted}
  ring: {command: [echo], effect: destroy, approval: unproven}
agents: {lead: {prompt: Book., tools: [book, ring]}}
";

const CANCEL: &str = "cat >> cancelled; echo $REMUDA_IDEMPOTENCY_KEY >> keys\n";

fn written() -> Folder {
    let folder = Folder::with(WRITES);
    folder.write("out/old", b"\xff\0");
    folder.run("go").exits(0);
    folder
}

#[track_caller]
pub(super) fn undo(folder: &Folder, flags: &str, code: i32) -> Value {
    let steps = columns(
        &folder.remuda(&format!("undo last --json {flags}")).exits(code).json()["steps"],
        &["/status"],
    );
    steps.as_array().unwrap().iter().map(|step| step[0].clone()).collect()
}

#[test]
fn writes_are_rolled_back_once_and_newest_first() {
    let folder = written();
    assert_eq!(undo(&folder, "--dry-run", 0), json!(["would_undo", "would_undo", "would_undo"]));
    assert_eq!(folder.read("out/old"), "two");
    // The stored team counts, and not what the file says now.
    folder.write("team.yaml", WRITES.replace("root: out", "root: elsewhere"));
    assert_eq!(undo(&folder, "", 0), json!(["undone", "undone", "undone"]));
    assert_eq!(fs::read(folder.path("out/old")).unwrap(), b"\xff\0");
    assert!(!folder.path("out/new/file").exists());

    folder.write("out/new/file", "three");
    assert_eq!(undo(&folder, "", 0), json!(["already", "already", "already"]));
    assert_eq!(folder.read("out/new/file"), "three");
    assert_eq!(folder.remuda("runs --json").json()[0]["status"], "completed");
    assert_holds(&folder.remuda("explain last 0.0").stdout, &["has been undone"]);
}

#[test]
fn a_later_change_is_kept_and_the_rest_is_undone() {
    let folder = written();
    folder.write("out/new/file", "mine");
    let text = folder.remuda("undo last").exits(1).stdout;
    assert_holds(
        &text,
        &["has changed since the run wrote it", "3 side effects: 2 undone, 1 refused."],
    );
    assert_eq!(folder.read("out/new/file"), "mine");
}

#[test]
fn no_link_is_followed() {
    let folder = written();
    fs::rename(folder.path("out/new"), folder.path("outside")).unwrap();
    symlink(folder.path("outside"), folder.path("out/new")).unwrap();
    assert_eq!(undo(&folder, "", 1), json!(["refused", "undone", "undone"]));
    assert_eq!(folder.read("outside/file"), "three");
}

#[test]
fn a_compensation_gets_the_call_and_runs_until_it_succeeds() {
    let folder = Folder::with(BOOKS);
    let run = folder.run("go --json").exits(0).json()["run"].as_str().unwrap().to_owned();
    folder.write("team.yaml", BOOKS.replace("[sh, cancel.sh]", "[touch, changed]"));
    folder.write("cancel.sh", "echo no desk >&2; exit 1");
    assert_holds(
        &folder.remuda("undo last").exits(1).stdout,
        &["no desk", "1 cannot be undone, 2 failed"],
    );

    folder.write("cancel.sh", CANCEL);
    assert_eq!(undo(&folder, "--dry-run", 0), json!(["cannot", "would_undo", "would_undo"]));
    assert_eq!(undo(&folder, "", 0), json!(["cannot", "undone", "undone"]));
    assert_eq!(undo(&folder, "", 0), json!(["cannot", "already", "already"]));
    let input = |room| json!({"arguments": {"room": room}, "result": "booked"});
    assert_eq!(folder.read("cancelled"), format!("{}\n{}\n", input("2"), input("1")));
    assert_eq!(folder.read("keys"), format!("{run}-0-1\n{run}-0-0\n"));
    assert!(!folder.path("changed").exists());
}

#[test]
fn a_compensation_that_may_have_run_is_not_run_again_unasked() {
    let folder = Folder::with(BOOKS);
    folder.run("go").exits(0);
    folder.write("cancel.sh", "kill -9 $$");
    assert_eq!(undo(&folder, "", 1), json!(["cannot", "failed", "failed"]));
    folder.write("cancel.sh", CANCEL);
    assert_eq!(undo(&folder, "", 1), json!(["cannot", "refused", "refused"]));
    folder.remuda("undo last").exits(1).says(&["add --retry-unknown"]);
    assert!(!folder.path("cancelled").exists());
    assert_eq!(undo(&folder, "--retry-unknown", 0), json!(["cannot", "undone", "undone"]));
}

#[test]
fn undo_is_checked_as_a_command_is() {
    let cases = [
        ("[sh, cancel.sh]", "[]", "`undo` must start with a program"),
        ("[sh, cancel.sh]", "[no-such-program]", "tools.book.undo: the program"),
        ("effect: destroy\n    approval: unproven", "effect: read", "a tool that changes nothing"),
        (
            "tools:\n  book:\n    command: [echo, -n, booked]\n    undo: [sh, ",
            "tools:\n  save: {builtin: write_file, root: out}\n  book:\n    command: [echo]\n    undo: [sh, out/",
            "of the `undo` of `book`",
        ),
        (
            "tools:\n",
            "tools:\n  save: {builtin: write_file, root: out, undo: [rm]}\n",
            "a tool that is not a command",
        ),
    ];
    for (from, to, words) in cases {
        Folder::with(&BOOKS.replacen(from, to, 1)).run("go").exits(2).says(&[words]);
    }
}

#[test]
fn a_decision_offers_no_resume_of_an_undone_run() {
    let folder = Folder::with(&BOOKS.replace("approval: unproven}", "approval: always}"));
    folder.write("cancel.sh", CANCEL);
    folder.run("go").exits(4);
    folder.remuda("undo last").exits(0);
    let denied = folder.remuda(&format!("deny {}", folder.held_ids()[0])).exits(0);
    assert!(!denied.says(&["was undone"]).stderr.contains("resume"));
}
