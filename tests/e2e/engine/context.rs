//! Long tasks: results that are paged, and conversations that are compacted.

use remuda::{EventKind, History, Label, Message, Sensitivity, Status, Step, Trust, Turn};
use remuda_mock::{Request, Response};
use serde_json::{Value, json};

use super::{formats::FORMATS, support::*};

const READER: &str =
    "tools: {t: {effect: read}}; agents: {lead: {prompt: lead, tools: [t, vault, mail]}}";
const SUMMARISER: &str = "You keep the notes";

fn numbered(bytes: usize) -> String {
    (0..bytes / 10).map(|line| format!("é {line:06}\n")).collect()
}

/// The text of a page, and the arguments that ask for the next.
fn split(page: &str) -> (&str, Option<Value>) {
    let Some((text, note)) = page.split_once("\n[Cut at byte") else { return (page, None) };
    (text, serde_json::from_str(note.split_once(" with ").unwrap().1.trim_end_matches(".]")).ok())
}

fn reading_on(request: &Request) -> Response {
    match request.last_results().first().map(|page| split(page).1) {
        None => Response::call("t", "{}").thinking("Hm."),
        Some(Some(next)) => Response::call("read_more", next).thinking("More."),
        Some(None) => Response::say("done"),
    }
}

#[tokio::test]
async fn a_large_result_is_read_to_its_end_in_pages_under_its_own_label() {
    for (format, keys, pages) in
        [(FORMATS[0], "", 4), (FORMATS[1], "page_bytes: 110000", 2), (FORMATS[2], "", 4)]
    {
        let yaml = format!("models: {{default: {{provider: {format}, {keys}}}}}; {READER}");
        let ran = wired(&yaml, reading_on).t(|_, _| Ok(numbered(200_000))).run("go").await;
        let last = ran.mock().requests().pop().unwrap();
        assert_eq!(
            last.results().into_iter().map(|page| split(page).0).collect::<String>(),
            numbered(200_000)
        );
        assert_eq!((ran.answer(), ran.usage.tool_calls, ran.overruns), ("done", 1, 0));
        assert_eq!(
            ran.calls("lead").iter().map(|page| page.label).collect::<Vec<_>>(),
            vec![Label::UNKNOWN; pages]
        );
        assert!(last.tools().contains(&"read_more"));
        assert_eq!(ran.mock().requests()[0].tools().contains(&"read_more"), format == "anthropic");
    }
}

#[tokio::test]
async fn only_what_this_task_was_given_can_be_read_on() {
    let asks = [
        json!({"result": 7, "from": 0}),
        json!({"result": 0, "from": 70_000}),
        json!({"result": -1}),
        json!({"result": 0, "from": 69_991}),
    ];
    let script = move |turn: &Turn| match (turn.agent(), turn.number()) {
        ("lead", 0) => Step::call("t", json!({})),
        ("lead", 1) => asks.iter().fold(fan("delegate_to_worker", 1), |step, ask| {
            step.and_call("read_more", ask.clone())
        }),
        ("worker", 0) => Step::call("read_more", json!({"result": 0, "from": 0})),
        _ => Step::say(turn.results().join("|")),
    };
    let ran = scripted(&format!("{READER}; edges: [{{from: lead, to: worker}}]"), script)
        .t(|_, _| Ok(numbered(70_000)))
        .run("go")
        .await;
    has(
        ran.answer(),
        &[
            "Result 0 was not cut",
            "Result 7 was not cut",
            "ends at byte 70000",
            "two whole numbers",
            "|é 006999\n",
        ],
    );
}

/// A provider with a window of so many `bytes`, whose model reads `t` twelve times and then mails.
fn narrow(bytes: u64) -> impl Fn(&Request) -> Response {
    move |request| {
        let last = request
            .last_results()
            .first()
            .and_then(|result| result.split(':').next()?.parse::<u32>().ok());
        match (last, request.last_results().first()) {
            _ if request.bytes > bytes => {
                Response::status(400, json!({"error": {"message": "prompt is too long"}}))
            }
            _ if request.prompt().starts_with(SUMMARISER) => Response::say("It went well."),
            (Some(12), _) => Response::call("mail", letter("found")),
            (Some(last), _) => {
                Response::calls([("t", task(last + 1)), ("t", task("other"))]).thinking("Hm.")
            }
            (None, Some(&"hunter2")) => Response::call("t", task(1)),
            (None, Some(result)) => Response::say(*result),
            (None, None) => Response::call("vault", "{}"),
        }
    }
}

fn long_task(keys: &str, window_bytes: u64) -> Plan {
    let yaml = format!("models: {{default: {{max_output_tokens: 200, {keys}}}}}; {READER}");
    wired(&yaml, narrow(window_bytes)).t(|_, task| Ok(format!("{task}:{}", numbered(1500))))
}

fn compactions(ran: &Ran) -> Vec<&Vec<Message>> {
    picked!(ran, "lead", Compacted { messages } => messages)
}

#[tokio::test]
async fn a_history_is_compacted_in_time_or_on_overflow_and_keeps_its_task_and_label() {
    for (format, window) in
        FORMATS.into_iter().flat_map(|format| [(format, "context_window: 4500"), (format, "")])
    {
        let ran = long_task(&format!("provider: {format}, {window}"), 18_000).run("the task").await;
        let case = format!("{format}, {window}");
        // The secret left the conversation long ago, and still keeps the mail from going unasked.
        assert_eq!(
            (ran.effects.len(), ran.label().sensitivity, ran.label().trust),
            (0, Sensitivity::Secret, Trust::Untrusted),
            "{case}"
        );
        assert_eq!(picked!(ran, "lead", CallDecided {} => ()).len(), 25, "{case}");
        let (requests, summaries) = (ran.requests("lead"), ran.requests(SUMMARISER));
        assert!(
            compactions(&ran).len() >= 2 && summaries.len() >= compactions(&ran).len(),
            "{case}"
        );
        assert!(requests.iter().all(|request| request.task().starts_with("the task") && request.system() == "lead"));
        assert_eq!(
            requests.iter().any(|request| request.bytes > 18_000),
            window.is_empty(),
            "{case}"
        );
        has(summaries[0].task(), &["the task", "hunter2"]);
        let last = requests.last().unwrap().body.to_string();
        has(&last, &["It went well."]);
        lacks(&last, "hunter2");
        lacks(&json!(compactions(&ran)).to_string(), "Hm.");
        assert_eq!(
            (ran.usage.tokens(), ran.usage.model_calls as usize),
            (ran.mock().tokens(), ran.mock().calls()),
            "{case}"
        );
    }
}

#[tokio::test]
async fn a_run_that_is_cut_anywhere_in_a_compaction_goes_on_with_the_same_conversation() {
    let team = || long_task("provider: anthropic, context_window: 4500", 18_000);
    let whole = team().run("go").await;
    let at = whole
        .events
        .iter()
        .position(|event| matches!(event.kind, EventKind::Compacted { .. }))
        .unwrap();
    // The summary is asked for, is given, replaces the history, and is followed by a request.
    for (kept, summaries_again) in [(at - 1, 1), (at, 1), (at + 1, 0), (at + 2, 0)] {
        let ran = team()
            .after(&whole.run, &whole.events[..kept])
            .resume(&whole.run, Default::default())
            .await;
        assert_eq!(ran.status, whole.status);
        let expected = &whole.requests("lead")
            [picked!(whole, "lead", ModelReplied { summary } => *summary)
                .iter()
                .position(|summary| *summary)
                .unwrap()];
        assert_eq!(ran.mock().requests()[summaries_again].body, expected.body, "{kept} of {at}");
    }
}

#[tokio::test]
async fn a_result_larger_than_an_unknown_window_is_cut_until_it_fits_and_can_be_read_on() {
    let handler = |request: &Request| match request.bytes {
        ..=16_000 if request.prompt() == "lead" => reading_on(request),
        _ => narrow(16_000)(request),
    };
    let ran = wired(READER, handler).t(|_, _| Ok(numbered(40_000))).run("go").await;
    assert_eq!((ran.answer(), ran.usage.tool_calls), ("done", 1));
    let served: Vec<_> =
        ran.requests("lead").into_iter().filter(|request| request.bytes <= 16_000).collect();
    let read: String =
        served.iter().flat_map(Request::last_results).map(|page| split(page).0).collect();
    assert_eq!(read, numbered(40_000));
}

#[tokio::test]
async fn what_no_compaction_can_mend_ends_in_the_providers_words() {
    let ran = long_task("", 18_000).run(numbered(20_000)).await;
    ran.ended(Status::Failed, "prompt is too long");
    assert_eq!(ran.usage.model_calls, 1);

    let ran = wired(READER, |request| match (request.turn(), request.task()) {
        (0, "go") => Response::call("t", "{}"),
        _ => narrow(0)(request),
    });
    let ran = ran.t(|_, _| Ok(numbered(60_000))).run("go").await;
    ran.ended(Status::Failed, "prompt is too long");
    assert!(ran.usage.model_calls <= 10, "{:?}", ran.usage);
}

#[tokio::test]
async fn a_compaction_spends_from_the_pool_like_any_call() {
    for calls in 5..=10 {
        let plan = long_task("context_window: 4500", 18_000)
            .with(|team| team.edit(|spec| spec.budget.model_calls = Some(calls)));
        let ran = plan.run("go").await;
        ran.stopped_by("budget.model_calls");
        assert_eq!(ran.mock().calls() as u64, calls);
    }
}

#[tokio::test]
async fn a_follow_up_and_a_replay_read_a_compacted_run() {
    let rig = long_task("context_window: 4500", 18_000)
        .with(|team| team.edit(|spec| spec.deny_tools.push("mail".into())))
        .build();
    let ran = rig.run("go").await;
    let earlier = remuda::earlier(&rig.journal, &ran.run).unwrap();
    let [.., last] = &compactions(&ran)[..] else { panic!() };
    assert!(earlier.messages.starts_with(last) && earlier.messages.len() > last.len());
    assert_eq!(earlier.label.sensitivity, Sensitivity::Secret);
    let history = History::read(&rig.journal, &ran.run).unwrap();
    let replay = remuda::replay(&history, rig.engine.team(), 1, &remuda::Masker::new([]));
    assert_eq!((replay.replayed >= 24, replay.changed), (true, 0));
}
