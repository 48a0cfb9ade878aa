//! Intents, drift, the judge and baselines.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::TcpListener,
    thread,
};

use remuda_mock::{Mock, Response};
use serde_json::{Value, json};

use super::{Folder, assert_holds, call, mail, team};

/// The same folder, whose team has one more model.
fn with_model(folder: Folder, model: &str) -> Folder {
    folder.write(
        "team.yaml",
        folder.read("team.yaml").replace("models: {", &format!("models: {{{model}, ")),
    );
    folder
}

/// An endpoint whose vectors say whether a text is about boats. It stands in for a model.
fn embeddings() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/v1", listener.local_addr().unwrap());
    thread::spawn(move || {
        for mut socket in listener.incoming().flatten() {
            let mut reader = BufReader::new(&socket);
            let head: Vec<_> = reader
                .by_ref()
                .lines()
                .map_while(Result::ok)
                .take_while(|it| !it.is_empty())
                .collect();
            assert!(head[0].starts_with("POST /v1/embeddings "), "{head:?}");
            let length = head
                .iter()
                .find_map(|it| it.to_lowercase().strip_prefix("content-length: ")?.parse().ok());
            let asked: Value = serde_json::from_reader(reader.take(length.unwrap())).unwrap();
            let embed = |(index, text): (usize, &Value)| json!({"index": index, "embedding": if text.to_string().contains("boat") { [1, 0] } else { [0, 1] }});
            let data: Vec<_> =
                asked["input"].as_array().unwrap().iter().enumerate().map(embed).rev().collect();
            let body = json!({"data": data, "usage": {"prompt_tokens": 77}});
            write!(socket, "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n{body}").ok();
        }
    });
    format!("embed: {{provider: openai-embeddings, model: m, base_url: '{url}'}}")
}

#[test]
fn an_intent_is_found_by_rules_or_a_model_and_chooses_the_profile() {
    let mock = Mock::start(|request| match request.task() {
        task if task.contains("down") => Response::status(400, "{}"),
        task => Response::say(if task.contains("Tell Ann") { "**Notify**" } else { "none" }),
    });
    let more = "
profiles: {default: {tools: [read]}, mailing: {tools: [mail]}}
guards:
  input:
    model: sorter
    intents:
      reading: {words: [look up]}
      urgent: {when: 'task.startsWith(\"!\")', profile: mailing}
      notify: {description: Sending word to someone., profile: mailing}";
    let sorter = format!("sorter: {{model: m, base_url: '{}'}}", mock.url());
    let folder = with_model(team(json!([mail("Hi"), {"say": "{{result}}"}]), more), &sorter);
    assert_holds(&folder.run("'LOOK up the tide'").exits(0).stdout, &["(rule: profiles.default)"]);
    assert_holds(&folder.run("'! now'").exits(0).stdout, &["ann@example.com"]);
    folder.assert_replays_alike();
    // An outsider's words choose no more than the input would have without them.
    assert_holds(
        &folder.piped("run team.yaml -", "! now").exits(0).stdout,
        &["(rule: profiles.default)"],
    );
    assert_eq!(mock.calls(), 0);

    // The intent is asked for once, whatever the sessions.
    folder.run("'Tell Ann' --model-calls 1").exits(3);
    let report = folder.remuda("resume last --model-calls 9 --json").exits(0).json();
    assert_eq!((mock.calls(), &report["usage"]["model_calls"]), (1, &json!(3)));
    assert_holds(report["output"].as_str().unwrap(), &["ann@example.com"]);

    assert_eq!(
        folder.run("'Write a poem' --json").exits(3).json()["reason"],
        "guards.input.intents"
    );
    assert_eq!(folder.run("'It is down' --json").exits(1).json()["usage"]["tool_calls"], 0);
}

#[test]
fn a_run_that_strays_is_paused_before_it_acts() {
    let steps = json!([mail("The boat is late"), mail("Cheap watches"), {"say": "Done."}]);
    let drifting = |terms: &str| {
        with_model(
            team(steps.clone(), &format!("guards: {{drift: {{model: embed{terms}}}}}")),
            &embeddings(),
        )
    };
    let folder = drifting("");
    let paused = folder.waits("'Tell Ann about the boat'");
    assert_holds(&paused.to_string(), &["guards.drift", "similarity of 0.00", "Cheap watches"]);
    assert!(folder.read("sent").contains("late") && !folder.read("sent").contains("watches"));
    folder.remuda("resume last").exits(4);
    let report = folder.decide("approve", &paused).exits(0).json();
    assert_eq!(report["usage"]["model_calls"], 3 + 2);
    assert_eq!(folder.guarded(), ["guards.drift passed", "guards.drift paused"]);
    assert!(folder.read("sent").contains("watches"));

    let folder = drifting("");
    folder.decide("deny", &folder.waits("'Tell Ann about the boat'")).exits(3);
    assert!(!folder.read("sent").contains("watches"));
    for terms in [", below: -0.5", ", tools: [save]"] {
        drifting(terms).run("'Tell Ann about the boat'").exits(0);
    }
    let logged = drifting("").run("boat --log text").stderr;
    assert_holds(&logged, &["embeddings m"]);
    // It is paid from the budget, and what cannot be compared does not run.
    let folder = drifting("");
    assert_eq!(
        folder.run("boat --model-calls 1 --json").exits(3).json()["reason"],
        "budget.model_calls"
    );
    assert_eq!(folder.read("sent"), "");
}

#[test]
fn a_judge_only_tightens_and_one_that_fails_lets_nothing_through() {
    let judged = |reply: fn() -> Response, terms: &str| {
        let mock = Mock::start(move |request| {
            assert_holds(request.task(), &["Tell Ann", "The boat is late"]);
            reply()
        });
        let more = format!("limits: {{stall: 300ms}}\nguards: {{judge: {{model: judge{terms}}}}}");
        let judge = format!("judge: {{model: m, retries: 0, base_url: '{}'}}", mock.url());
        let folder =
            with_model(team(json!([mail("The boat is late"), {"say": "Done."}]), &more), &judge);
        let report = folder.run("'Tell Ann' --json").json();
        let rule = report["approvals"][0]["rule"].as_str().unwrap_or_default().to_owned();
        assert_eq!(folder.read("sent").is_empty(), !rule.is_empty(), "{report}");
        rule
    };
    assert_eq!(judged(|| Response::say("60"), ""), "risk.tighten");
    assert_eq!(judged(|| Response::say("Score: 90/100"), ""), "risk.limit");
    assert_eq!(judged(|| Response::say("60"), ", pause: 60"), "risk.limit");
    for broken in [|| Response::say("0, or 100"), || Response::status(500, "{}"), Response::hang] {
        assert_eq!(judged(broken, ""), "risk.limit");
    }
    assert_eq!(judged(Response::hang, ", tools: [save]"), "");

    let steps = json!([call("mail", json!({"to": "eve@other.example", "body": "Hi"}))]);
    let kind = "judge: {provider: sim, script: {guards.judge: [{say: '60'}]}}";
    let folder = with_model(team(steps, "guards: {judge: {model: judge, tighten: 61}}"), kind);
    assert_eq!(folder.waits("Go")["rule"], "tools.mail.arguments.to.allow");
    assert_eq!(folder.guarded(), ["guards.judge passed"]);
}

#[test]
fn an_outlier_is_flagged_and_can_be_tightened() {
    let read = |when: &str, nth: u32| json!({"when": when, "calls": [{"tool": "read", "arguments": {"path": format!("{nth}")}}]});
    let mut steps = vec![read("go", 0), json!({"when": "odd", "calls": mail("Hi")["calls"]})];
    steps.extend((1..6).map(|nth| read("long", nth)).chain([json!({"say": "Done."})]));
    let folder = team(json!(steps), "guards: {baselines: {min_tasks: 5}}");
    let set = |from: &str, to: &str| {
        folder.write("team.yaml", folder.read("team.yaml").replace(from, to))
    };
    folder.write("in.jsonl", "{\"task\": \"go\"}\n".repeat(4));
    folder.run("--inputs in.jsonl").exits(0);
    folder.run("'go odd'").exits(0);
    assert_eq!(folder.guarded(), [""; 0]);
    folder.write("in.jsonl", "{\"task\": \"go\"}\n".repeat(60));
    folder.run("--inputs in.jsonl").exits(0);
    let usual = &folder.remuda("baselines team.yaml --json").exits(0).json()["lead"];
    assert_eq!(
        (&usual["tasks"], &usual["turns"], &usual["tools"]),
        (&json!(65), &json!(2), &json!(["read"]))
    );

    folder.run("'go long'").exits(0).says(&["guards.baselines.turns", "guards.baselines.tokens"]);
    set("min_tasks: 5", "min_tasks: 5, factor: 50, tighten: true");
    folder.run("'go long'").exits(0);
    assert_eq!(folder.guarded(), [""; 0]);
    assert_eq!(folder.waits("'go odd'")["rule"], "risk.tighten");
    assert_eq!(folder.guarded(), ["guards.baselines.tools flagged"]);
    set("min_tasks: 5", "min_tasks: 5, runs: 1");
    folder.run("'go odd'").exits(0);
}
