//! The simulated model.

use remuda_team::{CallSpec, Each, Provider, StepSpec};
use remuda_types::Finish;
use tokio::time::Instant;

use super::*;
use crate::{Billed, FailureKind, Retry, Script, Step, Turn};

fn sim() -> ModelSpec {
    ModelSpec { provider: Provider::Sim, ..ModelSpec::default() }
}

fn following(steps: impl Into<Vec<StepSpec>>) -> Task {
    Task::of(&ModelSpec { script: [("worker".into(), steps.into())].into(), ..sim() })
}

fn scripted(spec: &ModelSpec, script: impl Script) -> Task {
    Task::new(Model::scripted("main", spec, Arc::new(script)), &["look"])
}

fn say(text: &str) -> StepSpec {
    StepSpec { say: Some(text.into()), ..StepSpec::default() }
}

fn look(query: Value, each: Option<Each>) -> StepSpec {
    let arguments = [("q".into(), query)].into_iter().collect();
    StepSpec {
        calls: vec![CallSpec { tool: "look".into(), arguments, each }],
        ..StepSpec::default()
    }
}

fn when(words: &str, step: StepSpec) -> StepSpec {
    StepSpec { when: Some(words.into()), ..step }
}

#[tokio::test]
async fn steps_are_taken_in_turn_and_filled_in_once() {
    let mut task = following([
        when("stop", say("not this task")),
        when("GO", look(json!(["{{task}} {{ item }}", 5]), Some(Each::Count(2)))),
        look(json!("{{item}}"), Some(Each::Lines("{{result}}\n \r\n{{turn}}".into()))),
        say("{{{results}}} {{item}} {{"),
    ]);
    assert!(task.model.is_simulated());
    let first = task.turn("\"{{task}}").await;
    assert_eq!(calls(&first), [r#"look{"q":["go 1",5]}"#, r#"look{"q":["go 2",5]}"#]);
    let echoed = r#"look{"q":"\"{{task}}"}"#;
    assert_eq!(calls(&*task.turn("b").await), [echoed, echoed, r#"look{"q":"2"}"#]);
    assert_eq!(task.turn("").await.text, "{\"{{task}}\n\"{{task}}\nb\nb\nb} {{item}} {{");
}

#[tokio::test]
async fn a_script_repeats_fails_or_runs_out() {
    let mut task =
        following([StepSpec { repeat: true, ..look(json!("{{turn}}"), None) }, say("no")]);
    for turn in 1..=3 {
        assert_eq!(calls(&*task.turn("r").await), [format!(r#"look{{"q":"{turn}"}}"#)]);
    }
    task.tools = false;
    let last = task.turn("").await;
    assert_eq!((&*last.text, last.calls.len()), ("[simulated] worker: go\nr", 0));

    let mut task = following([look(json!(1), Some(Each::Count(2)))]);
    task.turn("r").await;
    assert_eq!(task.turn("").await.text, "r\nr");

    let mut task = following([StepSpec { fail: Some(503), ..StepSpec::default() }, say("no")]);
    for _ in 0..2 {
        let Failure { kind, billed, retry, .. } = task.attempt().await.unwrap_err();
        assert_eq!(
            (kind, billed, retry),
            (FailureKind::Status(503), Billed::Nothing, Retry::Backoff)
        );
    }
}

#[tokio::test]
async fn inherited_history_and_notes_do_not_shift_the_script() {
    let mut task =
        following([look(json!("{{task}}/{{results}}"), None), say("{{task}}/{{result}}")]);
    task.turn("old").await;
    task.conversation.begin_task();
    task.conversation.push_user("new");
    assert_eq!(calls(&*task.turn("r").await), [r#"look{"q":"new/"}"#]);
    task.conversation.push_user("a note");
    assert_eq!(task.turn("").await.text, "new/r");
}

#[tokio::test]
async fn with_no_script_the_task_is_passed_on() {
    let cases: [(&[&str], &[&str]); 3] = [
        (&["handoff_to_a", "delegate_to_b", "delegate_to_c"], &["delegate_to_b", "delegate_to_c"]),
        (&["look", "handoff_to_a", "handoff_to_b"], &["handoff_to_a"]),
        (&["look", "notify_a"], &[]),
    ];
    for (tools, called) in cases {
        let mut task = Task::new(Task::of(&sim()).model, tools);
        let expected: Vec<_> =
            called.iter().map(|name| format!(r#"{name}{{"task":"go"}}"#)).collect();
        assert_eq!(calls(&*task.turn("r").await), expected);
        let answer = format!("[simulated] worker: go{}", "\nr".repeat(called.len()));
        assert_eq!(task.turn("").await.text, answer);
    }
}

#[tokio::test]
async fn the_output_cap_cuts_a_reply() {
    let cases = [
        (say("aéééé"), 2, "aééé", vec![]),
        (look(json!(1), Some(Each::Count(u32::MAX))), 4, "", vec![r#"look{"q":1}"#, "look{!"]),
    ];
    for (step, cap, text, called) in cases {
        let mut task = Task { cap, ..following([step]) };
        let Completion { reply, tokens } = task.attempt().await.unwrap();
        assert_eq!((&*reply.text, reply.finish), (text, Finish::Length));
        assert_eq!(calls(&reply), called);
        assert_eq!(tokens.unwrap().output, cap);
    }
}

#[tokio::test]
async fn input_is_counted_as_the_mock_counts_it() {
    let (mock, mut real) = serve(Response::say("four"));
    let mut simulated = scripted(&spec(mock.url()), |_: &Turn<'_>| Step::say("four"));
    assert_eq!(simulated.attempt().await, real.attempt().await);
    assert!(!real.model.is_simulated());
}

#[tokio::test(start_paused = true)]
async fn a_script_in_rust_sees_the_turn_and_keeps_virtual_time() {
    let seconds = Duration::from_secs;
    let script = move |turn: &Turn<'_>| match (turn.number(), turn.attempt()) {
        (0, 0) => Step::say("late").after(Duration::MAX),
        (0, _) => Step::call(&turn.tools()[0].name, json!({})).and_call("other", json!({})),
        (_, attempt) => {
            let (agent, system, count) = (turn.agent(), turn.system(), turn.messages().len());
            Step::say(format!("{agent} {system} {count} {:?} {attempt}", turn.results()))
        }
    };
    let mut task = scripted(&ModelSpec { latency: seconds(2), ..sim() }, script);
    task.stall = seconds(60);
    let start = Instant::now();
    assert_eq!(task.attempt().await.unwrap_err().kind, FailureKind::Stalled("limits.stall"));
    assert_eq!(calls(&*task.turn("r").await), ["look{}", "other{}"]);
    assert_eq!(task.turn("").await.text, r#"worker Work. 4 ["r", "r"] 0"#);
    assert_eq!(start.elapsed(), seconds(64));
}

#[tokio::test]
async fn links_are_taken_without_the_brackets_around_them() {
    let mut task = following([look(json!(1), None), say("{{links}}")]);
    task.turn("[Redirected to http://a.test/b]\nSee [c](https://a.test/c).").await;
    assert_eq!(task.turn("").await.text, "http://a.test/b\nhttps://a.test/c");
}
