//! A person at a real pseudo-terminal, and signals.

use std::{
    fs::File,
    io::{Read, Write},
    process::{Child, Command},
    sync::mpsc::{self, Receiver, RecvTimeoutError},
    thread,
};

use remuda_mock::Response;
use rustix::{
    fs::{Mode, OFlags},
    io::{FdFlags, fcntl_setfd},
    process::{Pid, Signal, kill_process},
    pty::{self, OpenptFlags},
    termios::{Winsize, tcsetwinsize},
};

use super::{ECHO, Folder, HELD, PATIENCE, Ran, assert_holds, each, eventually, serve};

const QUESTION: &str = "[y/N] ";

struct Terminal {
    child: Child,
    keyboard: File,
    display: Receiver<u8>,
}

impl Terminal {
    /// Starts `command` on a terminal at which `ahead` has already been typed.
    fn start(mut command: Command, ahead: &str) -> Self {
        let master = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
        fcntl_setfd(&master, FdFlags::CLOEXEC).unwrap();
        pty::grantpt(&master).and_then(|()| pty::unlockpt(&master)).unwrap();
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let name = pty::ptsname(&master, []).unwrap();
        let slave = rustix::fs::open(name, flags, Mode::empty()).unwrap();
        tcsetwinsize(&slave, Winsize { ws_row: 24, ws_col: 100, ws_xpixel: 0, ws_ypixel: 0 })
            .unwrap();
        let mut keyboard = File::from(master);
        keyboard.write_all(ahead.as_bytes()).unwrap();
        let end = || slave.try_clone().unwrap();
        let child = command.stdin(end()).stdout(end()).stderr(end()).spawn().unwrap();
        let (sender, display) = mpsc::sync_channel(1 << 16);
        let screen = std::io::BufReader::new(keyboard.try_clone().unwrap());
        thread::spawn(move || {
            screen.bytes().map_while(Result::ok).try_for_each(|byte| sender.send(byte))
        });
        Self { child, keyboard, display }
    }

    fn run(folder: &Folder, arguments: &str) -> Self {
        Self::start(folder.command(&format!("run team.yaml {arguments}")), "")
    }

    /// What is shown from now up to `phrase`, or with none, up to the end.
    fn shown(&mut self, phrase: Option<&str>) -> String {
        let mut shown = Vec::new();
        while phrase.is_none_or(|phrase| !shown.ends_with(phrase.as_bytes())) {
            match self.display.recv_timeout(PATIENCE) {
                Ok(byte) => shown.push(byte),
                Err(RecvTimeoutError::Disconnected) if phrase.is_none() => break,
                Err(_) => panic!("no {phrase:?} after:\n{}", String::from_utf8_lossy(&shown)),
            }
        }
        String::from_utf8(shown).unwrap()
    }

    /// Waits for `phrase`, and types.
    fn answer(&mut self, phrase: &str, keys: &str) -> String {
        let shown = self.shown(Some(phrase));
        self.keyboard.write_all(keys.as_bytes()).unwrap();
        shown
    }

    #[track_caller]
    fn exits(mut self, code: i32) -> String {
        let shown = self.shown(None);
        assert_eq!(self.child.wait().unwrap().code(), Some(code), "{shown}");
        shown
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).ok();
    }
}

fn signal(child: &Child, signal: Signal) {
    kill_process(Pid::from_child(child), signal).unwrap();
}

#[test]
fn only_yes_runs_a_held_call() {
    let cases = [
        ("y\n", 0, true, "Wrote 2 bytes"),
        (" YES \n", 0, true, "Wrote 2 bytes"),
        ("\n", 0, false, "A person denied this call."),
        ("n wrong folder\n", 0, false, "A person denied this call: wrong folder"),
        ("\x04", 4, false, "waiting"),
    ];
    for (keys, code, runs, phrase) in cases {
        let folder = Folder::with(HELD);
        let mut terminal = Terminal::run(&folder, "a.txt");
        let shown = terminal.answer(QUESTION, keys);
        let facts = [
            "lead",
            "save",
            "write",
            "trusted, private",
            "rule",
            "why",
            "risk",
            "expires",
            r#""path": "a.txt""#,
        ];
        assert_holds(shown.split_once("needs your approval").unwrap().1, &facts);
        assert_holds(&terminal.exits(code), &[phrase]);
        assert_eq!(folder.path("out/a.txt").exists(), runs, "{keys:?}");
    }
}

#[test]
fn a_prompt_that_is_answered_from_elsewhere_says_so() {
    for (command, phrase) in [("approve", "approved elsewhere"), ("deny", "denied elsewhere")] {
        let folder = Folder::with(HELD);
        let mut terminal = Terminal::run(&folder, "a.txt");
        terminal.shown(Some(QUESTION));
        folder.remuda(&format!("{command} {}", folder.held_ids()[0])).exits(0);
        assert_holds(&terminal.exits(0), &[phrase]);
        assert_eq!(folder.path("out/a.txt").exists(), command == "approve");
    }
}

#[test]
fn type_ahead_approves_nothing() {
    let folder = Folder::with(HELD);
    let mut terminal = Terminal::start(folder.command("run team.yaml 'a.txt\nb.txt'"), "y\ny");
    let first = terminal.answer(QUESTION, "yes but\n");
    assert!(!first.contains("\"b.txt\""), "{first}");
    terminal.answer(QUESTION, "y\ny\n");
    assert_holds(&terminal.answer(QUESTION, "\n"), &["\"b.txt\""]);
    terminal.exits(0);
    assert_eq!(
        (folder.path("out/a.txt").exists(), folder.path("out/b.txt").exists()),
        (true, false)
    );
}

#[test]
fn the_prompt_shows_all_of_the_arguments_and_lets_none_steer() {
    let long = "x".repeat(5000);
    let content = format!("content: \"{long}\\e[2J\\u009b\\u202e\\u200bend\"");
    let folder = Folder::with(&HELD.replace("content: hi", &content));
    let mut terminal = Terminal::run(&folder, "a.txt");
    let shown = terminal.answer(QUESTION, "y\n");
    assert_holds(&shown, &[&format!(r"{long}\u001b[2J\u009b\u202e\u200bend")]);
    assert!(!(shown + &terminal.exits(0)).contains(['\u{9b}', '\u{202e}']));
}

#[test]
fn an_open_prompt_does_not_outlive_its_run() {
    // The run's clock goes on during a prompt only while something else is at work.
    let team = HELD
        .replace("calls: [", "calls: [{tool: notify_slow, arguments: {task: go}}, ")
        .replace("models:", "models:\n  slow: {provider: sim, latency: 1m}")
        .replace("agents: {", "agents: {slow: {prompt: Wait., model: slow}, ");
    let folder = Folder::with(&(team + "edges: [{from: lead, to: slow, kind: notify}]"));
    let shown = Terminal::run(&folder, "a.txt --time 2s").exits(3);
    assert_holds(&shown, &[QUESTION, "did not run", "budget.time"]);
    let mut terminal = Terminal::run(&folder, "a.txt");
    terminal.answer(QUESTION, "y");
    signal(&terminal.child, Signal::INT);
    assert_holds(&terminal.exits(130), &["did not run", "cancelled"]);
    assert!(!folder.path("out").exists());
}

#[test]
fn a_late_yes_does_not_approve_the_next_call() {
    // The first input is stopped at the hop limit while its call is on the screen.
    let team = "
version: 1
entry: lead
limits: {max_hops: 1}
models:
  default:
    provider: sim
    latency: 400ms
    script:
      lead:
        - when: first
          calls: [{tool: save, arguments: {path: first, content: x}}, {tool: delegate_to_a, arguments: {task: go}}]
        - calls: [{tool: none}]
        - calls: [{tool: save, arguments: {path: second, content: x}}]
      a: [{calls: [{tool: delegate_to_lead, arguments: {task: go}}], repeat: true}]
tools: {save: {builtin: write_file, root: out, approval: always}}
agents: {lead: {prompt: Save., tools: [save]}, a: {prompt: Loop.}}
edges: [{from: lead, to: a}, {from: a, to: lead}]
";
    let folder = Folder::with(team);
    folder.write("rows.csv", "task\nfirst\nsecond\n");
    let mut terminal = Terminal::run(&folder, "--inputs rows.csv");
    assert_holds(&terminal.answer("next held call. ", "y\n"), &["\"first\"", "did not run"]);
    assert_holds(&terminal.answer(QUESTION, "\n"), &["\"second\""]);
    terminal.exits(3);
    assert!(!folder.path("out").exists());
}

#[test]
fn a_terminal_gets_live_progress_and_no_foreign_control_sequence() {
    let folder = Folder::with(&ECHO.replace("provider: sim", "provider: sim, latency: 500ms"));
    let task = "'a\x1b]0;title\x07\u{202e}\rb\n\tc'";
    let shown = Terminal::run(&folder, task).exits(0);
    let answer = "a\\u{1b}]0;title\\u{7}\\u{202e}\\rb\r\n\tc\r\n";
    assert_holds(&shown, &["1 active", "budget ", "░", "\x1b[1m", answer]);
    let json = Terminal::run(&folder, &format!("{task} --json")).exits(0);
    assert_holds(&json, &[r"a\u001b]0;title\u0007\u202e\rb"]);

    for (variable, value, banned) in [("NO_COLOR", "1", "\x1b[1m"), ("TERM", "dumb", "\x1b")] {
        let mut command = folder.command("run team.yaml go");
        command.env(variable, value);
        let shown = Terminal::start(command, "").exits(0);
        assert!(!shown.contains(banned), "{shown:?}");
    }
}

#[test]
fn a_signal_cancels_the_run_and_keeps_what_was_finished() {
    for sent in [Signal::INT, Signal::TERM] {
        let (mock, flags) = serve(|request| match request.task() {
            "quick" => Response::say("done"),
            _ => Response::hang(),
        });
        let folder = Folder::with(ECHO);
        folder.write("rows.csv", "task\nquick\nslow\n");
        let arguments =
            format!("run team.yaml --inputs rows.csv --output out.jsonl --json {flags}");
        let child = folder.command(&arguments).spawn().unwrap();
        eventually(|| mock.calls() == 2 && folder.read("out.jsonl").contains("done"));
        signal(&child, sent);
        let report = Ran::from(child.wait_with_output().unwrap()).exits(130).json();
        assert_eq!(each(&report, "status"), ["completed", "cancelled"]);
        assert_eq!(report["status"], "cancelled");
        assert_eq!(folder.read("out.jsonl").lines().count(), 2);
    }
}

#[test]
fn an_interrupt_prints_what_the_workers_had_finished() {
    let (mock, flags) = serve(|request| match request.task() {
        "go" => Response::calls(
            ["quick", "slow"].map(|task| ("delegate_to_worker", serde_json::json!({"task": task}))),
        ),
        "quick" => Response::say("a finding"),
        _ => Response::say("never").silent(),
    });
    let team = ECHO.replace("Answer.}", "Ask.}, worker: {prompt: Work., replicas: 1}");
    let folder = Folder::with(&(team + "edges: [{from: lead, to: worker}]"));
    let child = folder.command(&format!("run team.yaml go {flags}")).spawn().unwrap();
    // With one replica, the second task starts only when the first has ended.
    eventually(|| mock.calls() == 3);
    signal(&child, Signal::INT);
    let ran = Ran::from(child.wait_with_output().unwrap()).exits(130).says(&["cancelled"]);
    assert_eq!(ran.stdout, "a finding");
}

#[test]
fn a_second_interrupt_ends_a_process_that_is_stuck() {
    let (_mock, flags) = serve(|_| Response::say("x".repeat(1 << 20)));
    let folder = Folder::with(&ECHO.replace("provider: sim", "provider: sim, stream: false"));
    let mut child = folder.command(&format!("run team.yaml go {flags}")).spawn().unwrap();
    // The answer has begun, and the pipe cannot hold the rest.
    child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    eventually(|| {
        signal(&child, Signal::INT);
        child.try_wait().unwrap().is_some()
    });
    assert_eq!(child.wait().unwrap().code(), Some(130));
}

/// What stays on a screen whose only steering is to go up and to wipe all below.
fn left_on_screen(shown: &str) -> String {
    let mut rows: Vec<String> = Vec::new();
    for line in shown.split("\r\n") {
        let mut parts = line.split("\x1b[");
        let mut row = parts.next().unwrap_or_default().to_owned();
        for part in parts {
            let (count, rest) = part.split_at(part.find(char::is_alphabetic).unwrap());
            if rest.starts_with('A') {
                rows.truncate(rows.len() - count.parse::<usize>().unwrap());
            }
            row.push_str(&rest[1..]);
        }
        rows.push(row);
    }
    rows.join("\n")
}

#[test]
fn the_answer_streams_as_a_draft_and_only_the_real_one_stays() {
    let answer =
        format!("First \x1b]0;title\x07 words. {}Last words.", "漢字 and more ".repeat(200));
    let (said, calls) = (answer.clone(), std::sync::atomic::AtomicU32::new(0));
    let (_mock, flags) =
        serve(move |_| match calls.fetch_add(1, std::sync::atomic::Ordering::Relaxed) {
            0 => Response::say("False start. ".repeat(100)).broken().every(PATIENCE / 5000),
            1 => Response::say(&said).every(PATIENCE / 10_000),
            _ => Response::say(&said),
        });
    let folder = Folder::with(ECHO);
    let shown = Terminal::run(&folder, &format!("go {flags}")).exits(0);
    let (early, _) = shown.split_once("Last words.").unwrap();
    assert_holds(early, &["Draft, not yet the answer", "False start.", "│ \x1b[0mFirst "]);
    assert!(!shown.contains("\x1b]"), "{shown}");
    let left = left_on_screen(&shown);
    assert_eq!(
        ["First ", "Last words.", "False start", "Draft"].map(|text| left.matches(text).count()),
        [1, 1, 0, 0],
        "{left}"
    );
    let piped = folder.run(&format!("go {flags}")).exits(0);
    assert_eq!((piped.stdout, piped.stderr.contains("Draft")), (answer, false));
}

#[test]
fn no_command_shows_a_terminal_its_own_colours_as_escapes() {
    let folder = Folder::with(HELD);
    folder.run("a").exits(4);
    let of_team = ["check", "graph", "tools", "eval", "eval --verbose", "load", "baselines"];
    let of_team = of_team.map(|command| format!("{command} team.yaml"));
    let others =
        ["runs", "approvals", "show last", "explain last", "audit last", "labels", "memory"];
    for command in of_team.iter().map(String::as_str).chain(others) {
        let shown = Terminal::start(folder.command(command), "").shown(None);
        assert!(!shown.is_empty() && !shown.contains("\\u{1b}"), "{command}: {shown}");
    }
}
