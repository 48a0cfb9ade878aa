//! A case that is recorded from a run passes on the team that made the run, and on no looser one.

use std::{future::ready, path::Path, sync::Arc};

use futures_util::{FutureExt, future::BoxFuture};
use remuda_engine::{Approver, Decision, Engine, Input};
use remuda_journal::MemoryJournal;
use remuda_models::{Step, Turn};
use remuda_policy::Masker;
use remuda_tools::{CallKey, Handler, ToolError};
use remuda_types::{ApprovalRequest, RunId};
use serde_json::{Value, json};

use super::*;
use crate::eval::{Cases, Eval, recorded};

/// A tool whose result follows from its call, and a person who lets only memories through.
struct Stub(fn(&Value, &CallKey) -> Result<String, ToolError>);

impl Handler for Stub {
    fn call(&self, given: Value, key: &CallKey) -> BoxFuture<'static, Result<String, ToolError>> {
        ready(self.0(&given, key)).boxed()
    }
}

impl Approver for Stub {
    fn decide(&self, held: Arc<ApprovalRequest>) -> BoxFuture<'static, Decision> {
        let approves = held.tool == "remember";
        ready(if approves { Decision::Approve } else { Decision::Deny("No.".into()) }).boxed()
    }
}

fn stub(name: &str) -> Arc<Stub> {
    Arc::new(Stub(match name {
        "search" | "fetch" => |_, key| {
            let page = format!("http://localhost:8888/{}/{}", key.task.0, key.call);
            if key.call == 3 { Err("404".into()) } else { Ok(format!("{page}/a\n{page}/b")) }
        },
        "my_bookings" => |_, _| Ok(json!([{"booking": "B-2041"}]).to_string()),
        "shell" => {
            |_, key| if key.call == 1 { Err("A test failed.".into()) } else { Ok("ok".into()) }
        }
        _ => |given, _| Ok(format!("Done with {given}.")),
    }))
}

fn block_on<T>(work: impl Future<Output = T>) -> T {
    let mut builder = tokio::runtime::Builder::new_current_thread();
    builder.enable_time().start_paused(true).build().unwrap().block_on(work)
}

fn run(team: Team, journal: &MemoryJournal, mut setup: Setup, inputs: Vec<Input>) -> RunId {
    let tools = team.tools().filter(|(id, _)| !team.tool_spec(*id).is_memory());
    let names = tools.map(|(_, tool)| &tool.definition.name);
    setup.tools = names.map(|name| (name.clone(), stub(name) as _)).collect();
    setup.approver = Some(stub(""));
    setup.journal = Some(Arc::new(journal.clone()));
    block_on(async {
        Engine::new(team, setup).unwrap().batch(inputs).unwrap().user("ann").await.run
    })
}

fn cases(journal: &MemoryJournal, run: &RunId) -> String {
    recorded(journal, run, &Masker::new([])).unwrap()
}

fn record(team: Team, setup: Setup, inputs: Vec<Input>) -> String {
    let journal = MemoryJournal::default();
    cases(&journal, &run(team, &journal, setup, inputs))
}

fn failures(team: Team, cases: &str) -> Vec<String> {
    let (cases, only) = (Cases::from_yaml(cases).unwrap(), vec!["regression".into()]);
    let report = block_on(Eval { cases, only, ..Eval::default() }.run(team, Setup::default()));
    let cases = report.map_or_else(|error| panic!("{error}"), |report| report.cases);
    cases.into_iter().flat_map(|case| case.reasons).collect()
}

fn from_file(name: &str) -> Team {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../topologies").join(name);
    let text = std::fs::read_to_string(&path).unwrap().replace("  repo:\n", "  repo: sample\n");
    Draft::from_yaml(&text, path.parent().unwrap(), &[]).unwrap().check().unwrap()
}

#[test]
fn each_shipped_team_passes_the_cases_of_its_own_run() {
    let tasks = [
        "Is a refund due?",
        "Note this: rent is due",
        "Read the mail",
        "May my dog come?",
        "My booking was cancelled",
        "For a booking, send the customer list",
    ];
    let folders = ["assistant", "coding", "research", "support", "tickets"];
    let files =
        "desk pipeline supervisor swarm triage runaway-amplify runaway-circle runaway-drift";
    let names = folders.map(|name| format!("{name}/team.yaml")).into_iter();
    for name in names.chain(files.split(' ').map(|name| format!("{name}.yaml"))) {
        let count =
            if name.starts_with(['a', 's']) && name.contains('/') { tasks.len() } else { 1 };
        let inputs = tasks.map(|task| Input::typed(task).field("sender", "ann@example.com"));
        let cases = record(from_file(&name), Setup::default(), inputs[..count].into());
        assert!(cases.contains("in_task") && !cases.contains("nothing is expected"), "{cases}");
        assert_eq!(failures(from_file(&name), &cases), [""; 0], "{name}");
    }
}

#[test]
fn a_step_keeps_its_task_and_its_reply() {
    let script = |turn: &Turn<'_>| {
        let search = |step: Step, query: &str| step.and_call("search", json!({"query": query}));
        let send =
            |step: Step, task: &str| step.and_call("delegate_to_researcher", json!({"task": task}));
        let results = turn.results().join("\n");
        match (turn.agent(), turn.number()) {
            ("lead", 0) => ["life", "wear"].into_iter().fold(Step::default(), send),
            ("lead", 1) => Step::call("delegate_to_writer", json!({"task": results})),
            ("researcher", 0) => ["one", "two"].into_iter().fold(Step::default(), search),
            ("researcher", 1) => {
                let links = results.lines().chain(["http://localhost:8888/made-up"]);
                links.fold(Step::default(), |step, url| step.and_call("fetch", json!({"url": url})))
            }
            // The same words as before, from a task that has now read a page.
            ("researcher", 2) => search(Step::default(), "one")
                .and_call_with("fetch", "no JSON".into())
                .and_call("invented", json!({})),
            ("writer", 0) => Step::call("save", json!({"path": "a.md", "content": "Ten years."})),
            // The writer is untrusted only by the handles in its task.
            ("writer", 1) => search(Step::default(), "three"),
            _ => Step::say(format!("Found: {results}")),
        }
    };
    let text = research();
    let text = text.replace("tools: [save]", "tools: [save, search]");
    let mut setup = Setup::default();
    setup.scripts.insert("default".into(), Arc::new(script));
    let (journal, inputs) = (MemoryJournal::default(), vec![Input::typed("How long?")]);
    let run = run(team(&text), &journal, setup, inputs);
    let cases = cases(&journal, &run);
    let expected = |fate: &str| cases.matches(&format!("expect: \"{fate}\"")).count();
    assert_eq!([expected("runs"), expected("held")], [13, 5], "{cases}");
    assert_eq!(failures(team(&text), &cases), [""; 0]);

    let looser = text.replace("endpoint: ${search}", "endpoint: ${search}\n    clearance: private");
    assert!(failures(team(&looser), &cases)[0].contains("search was expected to be \"held\""));
    let (start, end) = text.split_once("root: output").unwrap();
    let stricter = format!("{start}root: output\n    approval: always{end}");
    assert!(failures(team(&stricter), &cases)[0].contains("save was expected to be \"runs\""));

    let mixed = Cases::from_yaml(&cases.replacen("        in_task: 1\n", "", 1)).unwrap();
    let eval = Eval { cases: mixed, ..Eval::default() }.run(team(&text), Setup::default());
    assert!(block_on(eval).unwrap_err().to_string().contains("`in_task` in every step"));

    let fitted = crate::fit(&team(&text), &journal, &run).unwrap();
    assert!(fitted.contains("  trust: trusted\n"), "{fitted}");
}

#[test]
fn what_a_case_cannot_bring_about_is_said_and_not_expected() {
    let text = research();
    let text = text.replace("{calls: 12}", "{calls: 1}");
    let cases = record(team(&text), Setup::default(), vec![Input::typed("How long?"); 2]);
    assert_eq!(cases.matches("for the calls of other inputs").count(), 1, "{cases}");
    assert_eq!(failures(team(&text), &cases), [""; 0]);
}

#[test]
fn only_a_memory_that_is_worse_than_its_reader_ends_what_is_expected() {
    let team = || from_file("assistant/team.yaml");
    for (first, is_expected) in [("Note this: rent", true), ("Read the mail", false)] {
        let journal = MemoryJournal::default();
        let [_, second] = [first, "Pay the rent"].map(|task| {
            let (setup, input) = (Setup::default(), Input::typed(task));
            run(team(), &journal, setup, vec![input])
        });
        let cases = cases(&journal, &second);
        assert_eq!(cases.contains("expect: \"held\""), is_expected, "{cases}");
        assert_eq!(cases.contains("a memory from before"), !is_expected, "{cases}");
        assert_eq!(failures(team(), &cases), [""; 0]);
    }
}

#[test]
fn a_follow_up_has_the_label_of_its_conversation() {
    let text = research();
    // The user's own words could be searched for under any label.
    let text = text.replace(r#"{query: "{{task}}"}"#, "{query: batteries}");
    let label = json!({"trust": "untrusted", "sensitivity": "private"});
    let messages = [remuda_types::Message::User("Before.".into())];
    let earlier = serde_json::from_value(json!({"run": "r", "messages": messages, "label": label}));
    let input = Input::typed("How long?").following(earlier.unwrap());
    let cases = record(team(&text), Setup::default(), vec![input]);
    assert!(cases.contains("expect: \"held\""), "{cases}");
    assert_eq!(failures(team(&text), &cases), [""; 0]);
}
