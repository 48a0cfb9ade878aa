//! The state directory when it is full, unwritable, damaged or shared.

use std::{
    fs,
    process::{Command, Stdio},
    sync::mpsc,
};

use remuda::{EventKind, Journal, SqliteJournal};
use remuda_mock::{Mock, Response};
use serde_json::json;

use super::{ECHO, Folder, Ran, serve};

/// One agent, whose tool adds a line to the file `effects`.
const POSTER: &str = "
version: 1
entry: lead
models: {default: {provider: sim}}
limits: {turns: 200}
budget: {tokens: 100000000}
tools:
  post:
    command: [sh, -c, 'cat >> effects; echo >> effects; echo done']
    description: Posts.
    parameters: {type: object, properties: {nth: {type: integer}, text: {type: string}}}
    effect: destroy
    approval: unproven
    result: {trust: trusted}
agents: {lead: {prompt: Post., tools: [post]}}
";

/// The command, after a shell has done `first`.
pub(super) fn through_shell(folder: &Folder, first: &str, arguments: &str) -> Command {
    let (remuda, mut shell) = (folder.command(arguments), Command::new("sh"));
    shell.args(["-c", &format!("{first} && exec \"$0\" \"$@\"")]);
    shell.arg(remuda.get_program()).args(remuda.get_args()).current_dir(folder.path(""));
    shell.env("REMUDA_STATE", folder.path("state")).env_remove("OPENAI_API_KEY");
    shell.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    shell
}

/// A run that posts 1,000 bytes in each of so many turns, and the command that starts it.
fn poster(turns: usize) -> (Folder, Mock, String) {
    let (mock, flags) = serve(move |request| match request.turn() {
        nth if nth < turns => Response::call("post", json!({"nth": nth, "text": "x".repeat(1000)})),
        _ => Response::say("Posted."),
    });
    let folder = Folder::with(POSTER);
    folder.write("effects", "");
    (folder, mock, format!("run team.yaml Go. {flags}"))
}

fn posts(folder: &Folder) -> usize {
    folder.read("effects").matches("nth").count()
}

fn state_files(folder: &Folder) -> Vec<String> {
    let entries = fs::read_dir(folder.path("state")).unwrap();
    entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
}

#[test]
fn a_full_disk_stops_the_run_before_its_next_effect_and_it_goes_on_later() {
    for blocks in [300, 340, 380, 420] {
        let (folder, mock, run) = poster(12);
        let full = format!("trap '' XFSZ && ulimit -f {blocks}");
        Ran::of(&mut through_shell(&folder, &full, &run))
            .exits(1)
            .says(&["journal.sqlite could not be written", "disk"]);

        let journal = SqliteJournal::open(folder.path("state")).unwrap();
        let events = journal.read(&journal.find("last").unwrap(), 0, usize::MAX).unwrap();
        let count = |is: fn(&EventKind) -> bool| events.iter().filter(|e| is(&e.kind)).count();
        assert!((1..12).contains(&posts(&folder)), "{blocks}");
        assert_eq!(posts(&folder), count(|kind| matches!(kind, EventKind::ToolStarted { .. })));
        assert_eq!(mock.calls(), count(|kind| matches!(kind, EventKind::ModelRequested { .. })));

        // The last effect may have happened without its result being stored. A person then denies
        // that call, and approves the next.
        let mut resumed = folder.remuda("resume last");
        for verb in ["deny", "approve"] {
            for held in journal.held(None).unwrap() {
                folder.remuda(&format!("{verb} {}", held.id)).exits(0);
                resumed = folder.remuda("resume last");
            }
        }
        resumed.exits(0);
        assert_eq!(posts(&folder), 12, "{blocks}");
    }
}

#[test]
fn a_state_directory_that_cannot_be_written_stops_the_run_before_it_starts() {
    // Permissions do not bind root, and these do.
    for obstacle in ["touch state", "mkdir -p state/journal.sqlite", "trap '' XFSZ && ulimit -f 0"]
    {
        let (folder, mock, run) = poster(1);
        let ran =
            Ran::of(&mut through_shell(&folder, obstacle, &run)).says(&["state/journal.sqlite"]);
        assert!(matches!(ran.code, Some(1 | 2)), "{ran:#?}");
        assert_eq!((mock.calls(), posts(&folder)), (0, 0), "{obstacle}");
    }
}

#[test]
fn every_command_refuses_a_damaged_or_newer_journal_and_leaves_it_alone() {
    let folder = Folder::with(ECHO);
    folder.run("hello").exits(0);
    let sound = fs::read(folder.path("state/journal.sqlite")).unwrap();
    let mut newer = sound.clone();
    // The last byte of SQLite's `user_version`.
    newer[63] = 99;
    let cases = [
        (newer, "is newer"),
        (sound[..sound.len() / 2].to_vec(), "is damaged"),
        ([&sound[..4096], &vec![7; sound.len() - 4096]].concat(), "is damaged"),
        (b"Some notes.".to_vec(), "is damaged"),
    ];
    for (bytes, why) in cases {
        folder.write("state/journal.sqlite", &bytes);
        for command in ["run team.yaml hello", "resume last", "runs", "show last", "approvals"] {
            let ran = folder.remuda(command).says(&["journal.sqlite", why]);
            assert!(matches!(ran.code, Some(1 | 2)), "{ran:#?}");
            assert!(fs::read(folder.path("state/journal.sqlite")).unwrap() == bytes, "{command}");
            assert_eq!(state_files(&folder), ["journal.sqlite"], "{command}");
        }
    }
}

#[test]
fn concurrent_runs_create_and_share_one_state_directory() {
    let (folder, _mock, run) = poster(5);
    let children: Vec<_> = (0..12).map(|_| folder.command(&run).spawn().unwrap()).collect();
    for child in children {
        Ran::from(child.wait_with_output().unwrap()).exits(0);
    }
    let runs = folder.remuda("runs --json").exits(0).json();
    let ends = runs.as_array().unwrap().iter();
    let ends: Vec<_> =
        ends.map(|run| json!([run["status"], run["usage"]["model_calls"]])).collect();
    assert_eq!((ends, posts(&folder)), (vec![json!(["completed", 6]); 12], 60));
}

#[test]
fn one_process_drives_a_run_and_a_killed_one_is_resumed_at_once() {
    let (arrived, requests) = mpsc::channel();
    let (mock, flags) = serve(move |_| {
        arrived.send(()).unwrap();
        Response::hang()
    });
    let folder = Folder::with(ECHO);
    let status = || folder.remuda("runs --json").exits(0).json()[0]["status"].clone();
    for command in [&format!("run team.yaml hello {flags}"), "resume last"] {
        let mut driver = folder.command(command).spawn().unwrap();
        let started = requests.recv_timeout(std::time::Duration::from_secs(60));
        let seen = started.map(|()| (status(), folder.remuda("resume last")));
        driver.kill().unwrap();
        driver.wait().unwrap();
        let (live, second) = seen.unwrap();
        assert_ne!(second.says(&["is under way"]).code, Some(0));
        assert_eq!([live, status()], ["running", "interrupted"]);
    }
    assert_eq!(mock.calls(), 2);
}

#[test]
fn the_journal_grows_linearly_with_the_conversation() {
    let [none, short, long] = [0, 10, 100].map(|turns| {
        let (folder, _mock, run) = poster(turns);
        folder.remuda(&run).exits(0);
        assert_eq!(state_files(&folder), ["journal.sqlite"]);
        fs::metadata(folder.path("state/journal.sqlite")).unwrap().len()
    });
    assert!(long - none < 13 * (short - none), "{none}, {short} and {long} bytes");
    assert!((100_000..400_000).contains(&(long - none)), "{none} and {long} bytes");
}

#[test]
fn a_key_is_not_listed_where_a_task_is_cut_nor_shown_when_a_server_quotes_it() {
    const KEY: &str = "plum-orchard-lantern-9931";
    let folder = Folder::with(&format!("{}guards: {{secrets_env: [WORD]}}", super::ECHO));
    let with_key = |arguments: &str| super::Ran::of(folder.command(arguments).env("WORD", KEY));
    with_key(&format!("run team.yaml '{}{KEY}'", "a ".repeat(90))).exits(0);
    let listed = with_key("runs --json").exits(0).stdout;
    assert!(listed.contains("a a a") && !listed.contains("plum"), "{listed}");
    let compact = format!(r#"{{"a":"b","c":"{}"}}"#, "d".repeat(300));
    for (task, start) in [(compact, r#"{"a":"b","c":""#), ("e".repeat(300), "…")] {
        folder.run(&format!("'{task}'")).exits(0);
        assert_eq!(folder.remuda("runs --json").exits(0).json()[0]["task"], start);
    }

    let server = "servers: {s: {command: [sh, -c, 'echo bad $WORD >&2'], env: [WORD]}}";
    folder.write("team.yaml", super::ECHO.replace("Answer.", "Answer., tools: [s.*]") + server);
    for command in ["run team.yaml hi --json", "tools team.yaml --json"] {
        let ran = with_key(command).exits(2);
        let shown = ran.stdout + &ran.stderr;
        assert!(shown.contains("bad ") && !shown.contains("plum"), "{shown}");
    }
}

#[tokio::test]
async fn the_library_keeps_file_tools_from_its_journal() {
    use remuda::{Agent, Model, Step, Team, Tool, Turn, spec::Builtin};

    let folder = Folder::empty();
    folder.write("note.txt", "a note");
    let model = Model::scripted(|turn: &Turn| match turn.number() {
        0 => Step::call("list", serde_json::json!({"path": turn.task()})),
        _ => Step::say(turn.results().join("")),
    });
    let engine = Team::new("reader")
        .model("default", model)
        .tool("list", Tool::builtin(Builtin::ListFiles, folder.path("")))
        .agent("lead", Agent::llm("Look.").tools(["list"]))
        .journal(SqliteJournal::open(folder.path("state")).unwrap())
        .build()
        .unwrap();
    assert!(engine.run(".").await.answer().unwrap().contains("note.txt"));
    let seen = engine.run("state").await;
    assert!(!seen.answer().unwrap().contains("journal.sqlite"), "{seen:?}");
}
