//! Rates, places, sizes and budgets.

use super::{wire::Stream, *};

#[track_caller]
fn retry_after(reply: &Reply) -> u64 {
    reply.headers["retry-after"].parse().unwrap()
}

fn start(client: &Client, task: &str) -> Reply {
    client.post("/v1/runs", json!({"task": task}))
}

#[test]
fn a_tenant_past_its_rate_is_told_when_to_return_and_others_are_served() {
    let desk = Desk::new().acme("rate: 1/h").acme("burst: 2");
    let server = desk.serve();
    // Strangers use up nothing.
    (0..5).for_each(|_| _ = server.stranger().get("/v1/me").is(401));
    server.client("ANN").get("/v1/me").is(200);
    server.client("BOB").get("/v1/me").is(200);
    let refusal = start(&server.client("ANN"), "a").refuses(429, "rate", "request rate");
    assert!((3000..=3600).contains(&retry_after(&refusal)));
    start(&server.client("EVE"), "a").is(202);
}

#[test]
fn a_burst_that_takes_centuries_to_earn_is_served() {
    let desk = Desk::new().acme("rate: 1/24h").acme("burst: 1000000");
    let server = desk.serve();
    (0..3).for_each(|_| _ = server.client("ANN").get("/v1/me").is(200));
}

#[test]
fn runs_under_way_are_limited_for_each_tenant_and_for_the_server() {
    let desk =
        Desk::new().acme("runs: 2").edit("access.yaml", "tenants:", "limits: {runs: 3}\ntenants:");
    let server = desk.serve();
    let (ann, eve) = (server.client("ANN"), server.client("EVE"));
    // One that waits for a person takes no place.
    ann.hold("x");
    let [first, _] = [(); 2].map(|()| ann.start("hang"));
    assert_eq!(
        retry_after(&start(&ann, "a").refuses(429, "runs", "tenant's runs under way is 2")),
        1
    );
    let refusal = a2a::open(&ann, "SendMessage", a2a::message("a", json!({}))).whole();
    assert_eq!(retry_after(&refusal.is(429)), 1);
    eve.start("hang");
    start(&eve, "a").refuses(429, "runs", "server's runs under way is 3");
    ann.order(&first, "cancel").is(200);
    start(&eve, "a").is(202);
}

#[test]
fn a_stream_counts_as_an_open_request_until_its_client_leaves() {
    let desk = Desk::new().acme("requests: 2");
    let server = desk.serve();
    let ann = server.client("ANN");
    let path = format!("/v1/runs/{}/events", ann.start("hang"));
    let streams = [(); 2].map(|()| ann.open("GET", &path, b""));
    ann.get("/v1/me").refuses(429, "requests", "open requests is 2");
    drop(streams);
    eventually(|| ann.get("/v1/me").status() == 200);
}

#[test]
fn a_body_past_the_limit_is_refused_before_it_is_read() {
    let desk = Desk::new().edit("access.yaml", "tenants:", "limits: {body: 1KiB}\ntenants:");
    let server = desk.serve();
    let ann = server.client("ANN").with("Connection", "close");
    for path in ["/v1/runs", "/a2a", "/mcp"] {
        let line = format!("POST {path} HTTP/1.1");
        let declared = ann.with("Content-Length", "99999999999").write(&line, b"");
        Stream::of(declared).whole().refuses(413, "too_large", "1024 bytes");
        let chunked = ann
            .with("Transfer-Encoding", "chunked")
            .write(&line, format!("401\r\n{}\r\n", "x".repeat(1025)).as_bytes());
        Stream::of(chunked).head().is(413);
    }
    start(&ann, &"x".repeat(1000)).is(202);
}

#[test]
fn a_tenants_budget_holds_at_any_concurrency_and_across_a_restart_and_a_prune() {
    let desk = Desk::new().acme("budget: {model_calls: 10, per: 365d}");
    let server = desk.serve();
    let ann = server.client("ANN");
    let runs: Vec<_> = (0..20)
        .map(|_| start(&ann, "ask a"))
        .filter(|it| it.status() == 202)
        .map(|it| it.text("run"))
        .collect();
    let reports: Vec<_> = runs.iter().map(|run| ann.rested(run)).collect();
    assert_eq!(desk.mock.calls(), 10);
    assert!(reports.iter().any(|report| report["status"] == "completed"));
    assert!(reports.iter().any(|report| report["status"] == "stopped" && report["reason"] == "tenant.model_calls"), "{reports:#?}");
    drop(server);
    desk.folder.remuda("prune --older-than 0s --unfinished").exits(0);

    let server = desk.serve();
    let refusal = start(&server.client("BOB"), "a").refuses(429, "budget", "`tenant.model_calls`");
    let budget = server.client("ANN").get("/v1/me").json()["budget"].take();
    assert_eq!(
        (&budget["spent"]["model_calls"], &budget["limits"]["model_calls"]),
        (&json!(10), &json!(10))
    );
    assert!(retry_after(&refusal) > 1);
    assert_eq!(server.client("EVE").finish("a")["status"], "completed");
}

#[test]
fn the_pool_bounds_all_tenants_together_in_each_resource() {
    for (limit, key) in
        [("tokens: 4000", "tokens"), ("usd: 0.004", "usd"), ("tool_calls: 0", "tool_calls")]
    {
        let desk = Desk::new().edit(
            "access.yaml",
            "tenants:",
            &format!("pool: {{{limit}, per: 365d}}\ntenants:"),
        );
        let (server, task) = (desk.serve(), r#"call look {"path": "none"}"#);
        let stops = |name| {
            let reply = server.client(name).post("/v1/runs?wait=30s", json!({"task": task}));
            reply.body.contains(&format!("pool.{key}"))
        };
        assert!((0..30).any(|_| stops("ANN")) && stops("EVE"), "{limit}");
        assert!(desk.mock.tokens() <= 4000);
    }
}

#[test]
fn a_server_with_no_pool_leaves_what_anothers_pool_has_spent() {
    let pool = "pool: {model_calls: 1, per: 365d}\ntenants:";
    let desk = Desk::new().edit("access.yaml", "tenants:", pool);
    let server = desk.serve();
    assert_eq!(server.client("ANN").finish("a")["status"], "completed");
    desk.folder.remuda("serve team.yaml --listen 0").exits(2).says(&["another server"]);
    desk.folder.remuda("serve team.yaml --stdio").says(&["no MCP client"]);
    drop(server);
    start(&desk.serve().client("EVE"), "a").refuses(429, "budget", "`pool.model_calls`");
}

#[test]
fn a_change_of_period_frees_nothing() {
    let desk = Desk::new().edit("access.yaml", "acme:", "default:");
    let desk = desk.acme("budget: {model_calls: 1, per: 365d}");
    assert_eq!(desk.serve().client("ANN").finish("a")["status"], "completed");
    drop(Server::start(&desk.folder, "", &[]));
    start(&desk.serve().client("ANN"), "a").refuses(429, "budget", "`tenant.model_calls`");

    let desk = desk.edit("access.yaml", "365d", "100d");
    start(&desk.serve().client("ANN"), "a").refuses(429, "budget", "`tenant.model_calls`");
    let desk = desk.edit("access.yaml", "100d", "1s");
    let server = desk.serve();
    let ann = server.client("ANN");
    eventually(|| {
        ann.post("/v1/runs?wait=30s", json!({"task": "a"})).json()["status"] == "completed"
    });
    drop(server);
    let desk = desk.edit("access.yaml", "per: 1s", "per: 365d");
    let me = desk.serve().client("ANN").get("/v1/me").json();
    assert_eq!(me["budget"]["spent"]["model_calls"], 2);
}

#[test]
fn a_request_that_a_kill_cut_off_is_charged_to_its_tenant() {
    let desk = Desk::new().acme("budget: {model_calls: 1, per: 365d}");
    let server = desk.serve();
    let run = server.client("ANN").start("hang");
    eventually(|| desk.mock.calls() == 1);
    drop(server);
    let report = desk.serve().client("ANN").rested(&run);
    assert_eq!((&report["reason"], desk.mock.calls()), (&json!("tenant.model_calls"), 1));
}

#[test]
fn a_budget_is_renewed_each_period() {
    let desk = Desk::new().acme("budget: {model_calls: 1, per: 1s}");
    let server = desk.serve();
    let ann = server.client("ANN");
    let completes =
        || ann.post("/v1/runs?wait=30s", json!({"task": "a"})).json()["status"] == "completed";
    (0..3).for_each(|_| eventually(completes));
    assert_eq!(desk.mock.calls(), 3);
    assert!(ann.get("/v1/me").json()["budget"]["spent"]["model_calls"].as_u64() <= Some(1));
}
