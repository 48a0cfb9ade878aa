//! The command, traced by its environment alone.

use std::{
    fs,
    process::{Command, Stdio},
    sync::Arc,
};

use remuda::{Event, Journal, RunId, SqliteJournal};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use super::{ECHO, Folder, HELD, Ran, eventually};
use crate::tracing::receiver::{Mood, Receiver};

/// The worker's command notes its span, and waits for the file `go`.
const WAITS: &str = r#"
version: 1
entry: lead
models:
  default:
    provider: sim
    script:
      lead: [{calls: [{tool: delegate_to_worker, arguments: {task: a}}]}, {say: done}]
      worker: [{calls: [{tool: wait, arguments: {}}]}, {say: done}]
tools:
  wait:
    description: Waits.
    effect: read
    command: [sh, -c, 'echo "$TRACEPARENT" >> spans; until [ -e go ] || [ ! -e team.yaml ]; do sleep 0.05; done']
agents: {lead: {prompt: p}, worker: {prompt: p, tools: [wait]}}
edges: [{from: lead, to: worker}]
"#;

impl Folder {
    fn traced(&self, receiver: &Receiver, arguments: &str) -> Command {
        let mut command = self.command(arguments);
        command.envs(receiver.variables());
        command
    }

    fn only_run(&self) -> (SqliteJournal, RunId) {
        let journal = SqliteJournal::open(self.path("state")).unwrap();
        // A tool that only reads does not wait for the journal.
        eventually(|| !journal.runs(1).unwrap().is_empty());
        let run = journal.runs(1).unwrap().remove(0).run;
        (journal, run)
    }

    fn all_events(&self) -> Vec<Arc<Event>> {
        let (journal, run) = self.only_run();
        journal.read(&run, 0, usize::MAX).unwrap()
    }

    fn await_command(&self) {
        eventually(|| fs::read(self.path("spans")).is_ok_and(|spans| !spans.is_empty()));
    }
}

#[test]
fn a_wait_and_its_resume_are_one_tree_over_each_transport() {
    for grpc in [false, true] {
        let (folder, receiver) = (Folder::with(HELD), Receiver::start(grpc, None, |_| Mood::Take));
        let held = Ran::of(&mut folder.traced(&receiver, "run team.yaml a --json")).exits(4).json();
        receiver.spans().check(&folder.all_events());
        folder.remuda(&format!("approve {}", held["approvals"][0]["id"])).exits(0);
        let resumed = Ran::of(&mut folder.traced(&receiver, "resume last")).exits(0);
        assert!(!resumed.stderr.contains("export"), "{resumed:#?}");
        receiver.spans().check(&folder.all_events());
        assert_eq!(
            (receiver.spans().roots().len(), receiver.spans().all("execute_tool save").len()),
            (1, 2)
        );
    }
}

#[test]
fn a_signal_ends_and_sends_every_span() {
    let hangup = cfg!(target_os = "linux").then_some(Signal::HUP);
    for signal in [Signal::INT, Signal::TERM].into_iter().chain(hangup) {
        let (folder, receiver) = (Folder::with(WAITS), Receiver::http());
        let child = folder
            .traced(&receiver, "run team.yaml a")
            .env("OTEL_BSP_SCHEDULE_DELAY", "600000")
            .spawn()
            .unwrap();
        folder.await_command();
        kill_process(Pid::from_child(&child), signal).unwrap();
        Ran::from(child.wait_with_output().unwrap()).exits(130);
        let spans = receiver.spans();
        spans.check(&folder.all_events());
        assert_eq!(folder.read("spans").trim(), spans.one("execute_tool wait").traceparent());
    }
}

#[test]
fn a_run_under_nohup_outlasts_a_hangup() {
    let folder = Folder::with(WAITS);
    let run = folder.command("run team.yaml a");
    let mut nohup = Command::new("nohup");
    nohup.arg(run.get_program()).args(run.get_args()).current_dir(folder.path(""));
    nohup.envs(run.get_envs().filter_map(|(name, value)| Some((name, value?))));
    let child = nohup.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    folder.await_command();
    kill_process(Pid::from_child(&child), Signal::HUP).unwrap();
    folder.write("go", "");
    Ran::from(child.wait_with_output().unwrap()).exits(0);
}

#[test]
fn one_signal_cuts_the_last_flush_short_and_the_runs_exit_code_stands() {
    let (folder, receiver) = (Folder::with(ECHO), Receiver::start(false, None, |_| Mood::Hang));
    let mut command = folder.traced(&receiver, "run team.yaml hi");
    let child = command.env("OTEL_BSP_SCHEDULE_DELAY", "600000").spawn().unwrap();
    eventually(|| !receiver.got().requests.is_empty());
    kill_process(Pid::from_child(&child), Signal::INT).unwrap();
    Ran::from(child.wait_with_output().unwrap()).exits(0).says(&["3 of 3 spans", "after 500ms"]);
}

#[test]
fn a_resume_masks_a_key_that_has_changed_since() {
    let team =
        HELD.replace("tools: {", "tools: {t: {description: d, env: [KEY], command: [cat]}, ");
    let (folder, receiver) = (Folder::with(&team), Receiver::http());
    Ran::of(folder.command("run team.yaml zebra-albatross").env("KEY", "albatross")).exits(4);
    let content = ("OTEL_INSTRUMENTATION_GENAI_CAPTURE_CONTENT", "SPAN_ONLY");
    Ran::of(folder.traced(&receiver, "resume last").envs([content, ("KEY", "cormorant")])).exits(4);
    let sent = &receiver.got().text;
    assert!(sent.contains("zebra-[masked]") && !sent.contains("albatross"), "{sent}");
}

#[test]
fn after_a_kill_a_resume_sends_the_rest_and_nothing_twice() {
    for (delay, sent) in [("0", 2), ("600000", 0)] {
        let (folder, receiver) = (Folder::with(WAITS), Receiver::http());
        let mut child = folder
            .traced(&receiver, "run team.yaml a")
            .env("OTEL_BSP_SCHEDULE_DELAY", delay)
            .spawn()
            .unwrap();
        folder.await_command();
        let (journal, run) = folder.only_run();
        eventually(|| {
            let events = journal.read(&run, 0, usize::MAX).unwrap();
            let replied = events
                .iter()
                .rfind(|event| matches!(event.kind, remuda::EventKind::ModelReplied { .. }));
            let is_noted =
                sent == 0 || replied.is_some_and(|event| journal.exported(&run) > event.seq);
            is_noted && matches!(events.last().unwrap().kind, remuda::EventKind::ToolStarted { .. })
        });
        child.kill().unwrap();
        child.wait().unwrap();
        assert_eq!(receiver.spans().0.len(), sent);
        folder.write("go", "");
        let other = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01";
        Ran::of(folder.traced(&receiver, "resume last").env("TRACEPARENT", other)).exits(0);
        let spans = receiver.spans();
        spans.check(&folder.all_events());
        let waits = spans.all("execute_tool wait");
        waits[0].has(json!({"error.type": "interrupted"}));
        assert!(
            folder.read("spans").lines().eq(waits.iter().map(|span| span.traceparent()))
                && spans.roots().len() == 1
        );
    }
}

#[test]
fn a_loss_or_a_bad_variable_is_reported_and_changes_no_result() {
    let (folder, receiver) =
        (Folder::with(ECHO), Receiver::start(false, None, |_| Mood::Status(401)));
    let refused = Ran::of(&mut folder.traced(&receiver, "run team.yaml hi --quiet")).exits(0);
    assert_eq!(refused.says(&["3 of 3 spans could not be exported", "401"]).stdout, "hi");
    // The receiver speaks HTTP/1, and drops the connection.
    let dropped = Ran::of(
        folder.traced(&receiver, "run team.yaml hi").env("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc"),
    );
    dropped
        .exits(0)
        .says(&["3 of 3 spans could not be exported", "could not be reached over gRPC"]);
    let unfit =
        Ran::of(folder.traced(&receiver, "run team.yaml hi").env("OTEL_TRACES_SAMPLER", "some"));
    unfit.exits(0).says(&["nothing is exported", "OTEL_TRACES_SAMPLER"]);
}

#[test]
fn logs_name_the_spans_and_quote_nobody() {
    let (folder, receiver) = (Folder::with(HELD), Receiver::http());
    let ran = Ran::of(&mut folder.traced(&receiver, "run team.yaml zebra --log json")).exits(4);
    let lines: Vec<Value> =
        ran.stderr.lines().map(|line| serde_json::from_str(line).expect(line)).collect();
    let spans = receiver.spans();
    for span in &spans.0 {
        let is_its = |line: &&Value| {
            line["message"] == span.name
                && line["trace_id"] == span.trace
                && line["span_id"] == span.id
        };
        assert_eq!(lines.iter().filter(is_its).count(), 1, "{span:?} in {lines:#?}");
    }
    let asked = lines.iter().find(|line| line["message"] == "approval.requested").unwrap();
    assert_eq!(asked["span_id"], spans.one("execute_tool save").id);

    let text = folder
        .run("zebra --log text --deny-tool save")
        .exits(0)
        .says(&[" INFO chat default trace_id=", " WARN denied "]);
    let warnings = folder
        .run("zebra --log text --log-level warn --deny-tool save")
        .exits(0)
        .says(&[" WARN denied "]);
    assert!(
        !text.stderr.contains("zebra") && !warnings.stderr.contains("INFO"),
        "{text:#?} {warnings:#?}"
    );
}

#[test]
fn a_guards_request_is_told_from_a_summary() {
    let folder = Folder::with(
        "{version: 1, entry: a, agents: {a: {prompt: p}},
          guards: {input: {model: default, intents: {work: {description: Work.}}}},
          models: {default: {provider: sim, script: {guards.input: [{say: work}]}}}}",
    );
    let receiver = Receiver::start(false, None, |_| Mood::Take);
    Ran::of(&mut folder.traced(&receiver, "run team.yaml a"));
    receiver.spans().all("chat")[0].has(json!({"remuda.guard": true, "remuda.summary": null}));
}
