//! Runs: starting, reading, listing and steering.

use std::{collections::BTreeSet, thread};

use super::*;

#[test]
fn a_run_reads_as_that_of_the_command_does_and_is_in_the_same_journal() {
    let desk = Desk::new();
    let server = desk.serve();
    let ann = server.client("ANN");
    let accepted = ann.post("/v1/runs", json!({"task": "ask hello"})).is(202);
    let run = accepted.text("run");
    assert_eq!(accepted.headers["location"], format!("/v1/runs/{run}"));
    // It is on disk by the time of the answer.
    assert_eq!(desk.folder.remuda("runs --json").json()[0]["principal"], "ann");
    let mut served = ann.rested(&run);
    assert_eq!(served["status"], "completed");

    let mut typed = desk.folder.piped("run team.yaml - --json", "ask hello").json();
    for report in [&mut served, &mut typed] {
        (report["run"], report["seconds"]) = (Value::Null, Value::Null);
    }
    assert_eq!(served, typed);
    desk.folder.remuda(&format!("explain {run}")).exits(0);
    let waited = ann.post("/v1/runs?wait=30s", json!({"task": "at once"})).is(200);
    assert_eq!(waited.text("output"), "at once");
}

#[test]
fn responses_match_the_openapi_document() {
    let desk = Desk::new();
    let server = desk.serve();
    let (boss, document) =
        (server.client("BOSS"), server.stranger().get("/openapi.json").is(200).json());
    let (done, hung, (run, id)) =
        (text(&boss.finish("hello")["run"]), boss.start("hang"), boss.hold("x"));
    let replies = [
        ("post", "/v1/runs", boss.post("/v1/runs", json!({"task": "a"}))),
        ("get", "/v1/runs", boss.get("/v1/runs")),
        ("get", "/v1/runs/{run}", boss.get(&format!("/v1/runs/{done}"))),
        ("get", "/v1/runs/{run}", boss.get(&format!("/v1/runs/{hung}"))),
        ("get", "/v1/runs/{run}", boss.get(&format!("/v1/runs/{run}"))),
        ("post", "/v1/runs/{run}/agents/{agent}/stop", boss.order(&hung, "agents/worker/stop")),
        ("post", "/v1/runs/{run}/cancel", boss.order(&hung, "cancel")),
        ("get", "/v1/approvals", boss.get("/v1/approvals")),
        ("post", "/v1/approvals/{id}/deny", boss.decide(&id, "deny")),
        ("get", "/v1/me", boss.get("/v1/me")),
    ];
    for (method, path, reply) in replies {
        let response = &document["paths"][path][method]["responses"][reply.status().to_string()];
        let mut schema = response["content"]["application/json"]["schema"].clone();
        assert!(schema.is_object(), "{method} {path}: {reply:?}");
        schema["components"] = document["components"].clone();
        jsonschema::validate(&schema, &reply.json()).unwrap_or_else(|why| panic!("{path}: {why}"));
    }
}

#[test]
fn an_idempotency_key_starts_one_run_however_often_and_whenever_it_is_sent() {
    let desk = Desk::new();
    let server = desk.serve();
    let send = |server: &Server, name, task| {
        server.client(name).with("Idempotency-Key", "k").post("/v1/runs", json!({"task": task}))
    };
    let runs: BTreeSet<_> = thread::scope(|scope| {
        let sent: Vec<_> =
            (0..16).map(|_| scope.spawn(|| send(&server, "ANN", "one").text("run"))).collect();
        sent.into_iter().map(|sent| sent.join().unwrap()).collect()
    });
    let [run] = &Vec::from_iter(runs)[..] else { panic!("more than one run") };
    server.client("ANN").rested(run);
    drop(server);

    let server = desk.serve();
    let again = send(&server, "ANN", "one").is(200);
    assert_eq!((&again.text("run"), &*again.headers["idempotent-replayed"]), (run, "true"));
    assert_eq!(desk.mock.calls(), 1);
    send(&server, "ANN", "two").refuses(422, "key_reused", "a different request");
    for other in ["BOB", "EVE"] {
        assert_ne!(&send(&server, other, "one").is(202).text("run"), run);
    }
}

#[test]
fn pages_hold_every_run_once_newest_first_while_more_arrive() {
    let desk = Desk::new();
    let server = desk.serve();
    let ann = server.client("ANN");
    let started: Vec<_> = (0..7).map(|n| ann.start(&n.to_string())).collect();
    let (mut listed, mut query) = (Vec::new(), Some(String::new()));
    while let Some(cursor) = query {
        let page = ann.get(&format!("/v1/runs?limit=3{cursor}")).is(200).json();
        listed.extend(each(&page["runs"], "run"));
        query = page["next"].as_str().map(|next| format!("&cursor={next}"));
        ann.start("later");
    }
    listed.reverse();
    assert_eq!(listed, started);
}

#[test]
fn a_follow_up_has_the_conversation_and_needs_a_run_that_has_ended() {
    let desk = Desk::new();
    let server = desk.serve();
    let follow = |name, run: &str| {
        server
            .client(name)
            .post(&format!("/v1/runs/{run}/follow-up?wait=30s"), json!({"task": "two"}))
    };
    let first = text(&server.client("ANN").finish("one")["run"]);
    assert_eq!(follow("ANN", &first).is(200).text("output"), "one | two");
    follow("BOSS", &first).refuses(403, "forbidden", "own principal");
    follow("ANN", &server.client("ANN").start("hang")).refuses(409, "conflict", "is running");
}

#[test]
fn cancelling_closes_the_request_and_a_resume_goes_on() {
    let desk = Desk::new();
    let server = desk.serve();
    let ann = server.client("ANN");
    let run = ann.start("hang");
    eventually(|| desk.mock.open_streams() == 1);
    let under_way = ann.get(&format!("/v1/runs/{run}?wait=10ms")).is(200).json();
    assert_eq!(
        (&under_way["status"], &under_way["agents"]["lead"]["tasks"]),
        (&json!("running"), &json!(1))
    );
    for _ in 0..2 {
        assert_eq!(ann.order(&run, "cancel").is(200).text("status"), "cancelled");
    }
    eventually(|| desk.mock.open_streams() == 0);
    ann.order(&run, "pause").refuses(409, "conflict", "ended as cancelled");
    desk.stop_hanging();
    ann.order(&run, "resume").is(200);
    assert_eq!(ann.rested(&run)["output"], "hang");
    ann.order(&run, "cancel").refuses(409, "conflict", "ended as completed");
    ann.order(&run, "resume").refuses(409, "conflict", "has completed");
}

#[test]
fn a_pause_lets_the_call_under_way_finish_starts_no_other_and_outlasts_a_restart() {
    let desk = Desk::new();
    let server = desk.serve();
    let ann = server.client("ANN");
    let run = ann.start("post");
    eventually(|| desk.posts() == 1);
    let pausing = ann.write(&format!("POST /v1/runs/{run}/pause HTTP/1.0"), b"");
    // The pause gives no sign of having begun, but is an open request.
    eventually(|| {
        server.client("MONITOR").get("/metrics").body.contains("requests_open{tenant=\"acme\"} 1")
    });
    assert_eq!(ann.get(&format!("/v1/runs/{run}?wait=300ms")).text("status"), "running");
    desk.folder.write("go", "");
    assert_eq!(wire::Stream::of(pausing).whole().is(200).text("status"), "paused");
    drop(server);

    let server = desk.serve();
    let ann = server.client("ANN");
    assert_eq!((&*ann.status(&run), desk.mock.calls()), ("paused", 1));
    ann.order(&run, "resume").is(200);
    let report = ann.rested(&run);
    assert_holds(&text(&report["output"]), &["posted"]);
    assert_eq!(
        (desk.posts(), desk.mock.calls(), &report["usage"]["estimated"]),
        (1, 2, &json!(false))
    );
}

#[test]
fn stopping_an_agent_lets_its_caller_go_on() {
    let desk = Desk::new();
    let server = desk.serve();
    let ann = server.client("ANN");
    let run = ann.start("ask hang");
    eventually(|| desk.mock.calls() == 2);
    ann.order(&run, "agents/nobody/stop").refuses(404, "not_found", "no agent `nobody`");
    assert_eq!(ann.order(&run, "agents/worker/stop").is(200).json()["tasks"], 1);
    let report = ann.rested(&run);
    assert_eq!(
        (&report["status"], &report["agents"]["worker"]["stopped"]),
        (&json!("completed"), &json!(1))
    );
    ann.order(&run, "agents/worker/stop").refuses(409, "conflict", "not under way");
}

#[test]
fn a_bad_request_is_told_its_cause_and_starts_nothing() {
    let desk = Desk::new();
    let server = desk.serve();
    let ann = server.client("ANN");
    let deep = format!("{{\"task\": \"a\", \"fields\": {}", "[".repeat(100_000));
    for (body, words) in [
        ("", "missing field `task`"),
        ("task=a", "a JSON object"),
        (r#"["a"]"#, "a JSON object"),
        (r#"{"task": " "}"#, "the task is empty"),
        (r#"{"task": 5}"#, "task: invalid type"),
        (r#"{"task": "a", "trust": "trusted"}"#, "unknown field `trust`"),
        (r#"{"task": "a"} x"#, "trailing"),
        (&deep, "fields"),
    ] {
        ann.post("/v1/runs", body).refuses(400, "invalid", words);
    }
    ann.post("/v1/runs?wait=30", r#"{"task": "a"}"#).refuses(400, "invalid", "has no unit");
    ann.with("Idempotency-Key", &"k".repeat(256))
        .post("/v1/runs", r#"{"task": "a"}"#)
        .refuses(400, "invalid", "255");
    ann.get("/v1/runs?limit=0").refuses(400, "invalid", "from 1 to 500");
    ann.get("/v1/runs?cursor=x").refuses(400, "invalid", "cursor");
    ann.get("/v1/runs/last").refuses(404, "not_found", "no run `last`");
    ann.get("/v1/runs/%ff").refuses(400, "invalid", "UTF-8");
    ann.get("/v2").refuses(404, "not_found", "/openapi.json");
    ann.open("DELETE", "/v1/runs", b"").whole().refuses(405, "method", "method");
    assert_eq!(ann.get("/v1/runs").json()["runs"], json!([]));
    assert_eq!(
        ann.post("/v1/runs?wait=30s", "\u{feff}\r\n{\"task\": \"é\"}\r\n").text("output"),
        "é"
    );
}

#[test]
fn a_token_in_an_error_is_masked() {
    let desk = Desk::new();
    let server = desk.serve();
    let ann = server.client("ANN");
    let report = ann.finish(&format!("fail {}", token("BOSS")));
    assert_eq!(report["status"], "failed");
    let events = ann.get(&format!("/v1/runs/{}/events", text(&report["run"]))).body;
    let reason = ann.get("/v1/runs").json()["runs"][0]["reason"].to_string();
    for shown in [report.to_string(), events, reason] {
        assert!(shown.contains("400") && !shown.contains(&token("BOSS")), "{shown}");
    }
}

#[test]
fn metrics_count_what_happened_and_show_a_tenant_only_its_own() {
    let desk = Desk::new().edit("access.yaml", "tenants:", "pool: {tokens: 1m}\ntenants:");
    let server = desk.serve();
    server.client("ANN").finish("ask hello");
    server.client("ANN").hold("x");
    server.stranger().get("/v1/runs").is(401);
    let (all, own) = (
        server.client("MONITOR").get("/metrics").is(200).body,
        server.client("EVE").get("/metrics").body,
    );
    let tokens =
        format!("budget_spent{{scope=\"pool\",resource=\"tokens\"}} {}\n", desk.mock.tokens());
    assert_holds(
        &all,
        &[
            "# TYPE remuda_runs_started_total counter\nremuda_runs_started_total{tenant=\"acme\"} 2\n",
            "sessions_ended_total{tenant=\"acme\",status=\"waiting\"} 1\n",
            "model_calls_total{tenant=\"acme\"} 4\n",
            "calls_held_total{tenant=\"acme\"} 1\n",
            "request_seconds_bucket{tenant=\"\",route=\"/v1/runs\",status=\"401\",le=\"+Inf\"} 1\n",
            &tokens,
        ],
    );
    assert!(own.contains("rival") && !own.contains("acme") && !own.contains("pool"), "{own}");
}
