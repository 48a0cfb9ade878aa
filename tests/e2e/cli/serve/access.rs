//! Who is let in.

use super::*;

const RIGHTS: [&str; 8] =
    ["run", "read", "control", "approve", "inspect", "oversee", "vouch", "metrics"];
/// The routes that show nothing of any run.
const OPEN: [&str; 7] = [
    "/",
    "/.well-known/agent-card.json",
    "/console/script.js",
    "/console/style.css",
    "/healthz",
    "/openapi.json",
    "/readyz",
];

/// Each route's method and path, and the rights that it needs if it needs a token.
fn routes(server: &Server) -> Vec<(String, String, Option<Vec<String>>)> {
    let document = server.stranger().get("/openapi.json").json();
    let mut routes = Vec::new();
    for (path, methods) in document["paths"].as_object().unwrap() {
        for (method, operation) in methods.as_object().unwrap() {
            let rights = operation["security"][0]["bearer"]
                .as_array()
                .map(|all| all.iter().map(text).collect());
            routes.push((method.to_uppercase(), path.clone(), rights));
        }
    }
    routes
}

fn call(client: &Client, method: &str, path: &str, (run, id): &(String, String)) -> Reply {
    let body =
        if path.ends_with("runs") || path.ends_with("follow-up") { r#"{"task": "a"}"# } else { "" };
    let path = path.replace("{run}", run).replace("{id}", id).replace("{agent}", "lead");
    client.open(method, &path, body.as_bytes()).whole()
}

fn assert_untouched(desk: &Desk, server: &Server, (run, id): &(String, String)) {
    let boss = server.client("BOSS");
    assert_eq!(each(&boss.get("/v1/runs").json()["runs"], "status"), ["waiting"]);
    assert_eq!(&boss.get(&format!("/v1/approvals/{id}")).is(200).text("run"), run);
    assert_eq!(desk.mock.calls(), 1);
}

#[test]
fn every_route_refuses_a_missing_or_unknown_token() {
    let desk = Desk::new();
    let server = desk.serve();
    let (ids, mut open) = (server.client("ANN").hold("x"), Vec::new());
    let strangers = [
        server.stranger(),
        server.bearing(""),
        server.bearing(&token("BOSS")[1..]),
        server.stranger().with("Authorization", &format!("Basic {}", token("BOSS"))),
        server.stranger().with("Cookie", &format!("token={}", token("BOSS"))),
    ];
    for (method, path, rights) in routes(&server) {
        if rights.is_none() {
            call(&server.stranger(), &method, &path, &ids).is(200);
            open.push(path);
            continue;
        }
        for stranger in
            strangers.iter().chain(Some(&server.client("MONITOR")).filter(|_| path != "/metrics"))
        {
            let refusal =
                call(stranger, &method, &path, &ids).refuses(401, "unauthorized", "token");
            assert_eq!(refusal.headers["www-authenticate"], "Bearer");
        }
    }
    open.sort();
    assert_eq!(open, OPEN);
    assert_untouched(&desk, &server, &ids);
}

#[test]
fn every_route_refuses_a_token_with_all_rights_but_its_own() {
    let lacking = |right: &str| {
        let others: Vec<_> = RIGHTS.into_iter().filter(|other| *other != right).collect();
        format!("- {{env: NO_{right}, principal: ann, rights: [{}]}}\n      ", others.join(", "))
    };
    let desk = Desk::new().edit("access.yaml", "#TOKENS", &RIGHTS.map(lacking).concat());
    let names: Vec<_> = RIGHTS
        .map(|right| format!("NO_{right}"))
        .into_iter()
        .chain(NAMES.map(Into::into))
        .collect();
    let tokens: Vec<_> = names.iter().map(|name| (&**name, token(name))).collect();
    let server = Server::start(&desk.folder, "--access access.yaml", &tokens);
    let without = |right: &str| server.client(&format!("NO_{right}"));
    let (ids, mut for_any) = (server.client("ANN").hold("x"), Vec::new());
    for (method, path, rights) in routes(&server) {
        match rights.as_deref() {
            Some([right]) => {
                _ = call(&without(right), &method, &path, &ids).refuses(403, "forbidden", right)
            }
            Some(_) => for_any.push(path),
            None => {}
        }
    }
    // These serve several rights, and check each where it is used.
    for_any.sort();
    assert_eq!(for_any, ["/a2a", "/console/home", "/console/side", "/v1/me"]);
    assert!(!without("read").get("/console/side").is(200).body.contains(&ids.0));
    without("read").post("/v1/runs?wait=1s", json!({"task": "a"})).refuses(
        403,
        "forbidden",
        "read",
    );
    without("vouch").post("/v1/runs", json!({"task": "a", "fields": {"to": "b"}})).refuses(
        403,
        "forbidden",
        "vouch",
    );
    without("inspect").get(&format!("/console/runs/{}?tab=transcripts", ids.0)).refuses(
        403,
        "forbidden",
        "inspect",
    );
    let (task, decision) = (
        json!({"id": ids.0}),
        a2a::message(&format!("approve {}", ids.1), json!({"taskId": ids.0})),
    );
    for (right, method, parameters) in [
        ("run", "SendMessage", a2a::message("a", json!({}))),
        ("run", "SendStreamingMessage", a2a::message("a", json!({}))),
        ("read", "SendMessage", a2a::message("a", json!({}))),
        ("approve", "SendMessage", decision),
        ("read", "GetTask", task.clone()),
        ("read", "SubscribeToTask", task.clone()),
        ("read", "ListTasks", json!({})),
        ("control", "CancelTask", task),
    ] {
        a2a::open(&without(right), method, parameters).whole().refuses(403, "forbidden", right);
    }
    for (tool, arguments) in
        [("desk", json!({"task": "a"})), ("desk_result", json!({"run": ids.0}))]
    {
        assert_holds(
            &mcp::call(&without("read"), tool, arguments).to_string(),
            &["lacks the right `read`"],
        );
    }
    assert_untouched(&desk, &server, &ids);
}

#[test]
fn every_route_answers_anothers_ids_as_it_does_those_that_do_not_exist() {
    let desk = Desk::new();
    let server = desk.serve();
    let (ids, unknown) =
        (server.client("ANN").hold("x"), ("no-run".to_owned(), "no-call".to_owned()));
    let mut tried = 0;
    // Eve has every right and Ann's name, at another tenant. Bob is at Ann's, and oversees nothing.
    for (name, has) in [("EVE", "{"), ("BOB", "{run}")] {
        let client = server.client(name);
        for (method, path, _) in
            routes(&server).into_iter().filter(|(_, path, _)| path.contains(has))
        {
            let [real, none] =
                [&ids, &unknown].map(|ids| call(&client, &method, &path, ids).is(404).body);
            assert_eq!(real.replace(&ids.0, &unknown.0).replace(&ids.1, &unknown.1), none);
            tried += 1;
        }
        for path in
            ["/v1/runs", "/v1/approvals", "/console/side", "/console/home", "/console/approvals"]
        {
            assert!(!client.get(path).body.contains(&ids.0), "{path}");
        }
        let decision = a2a::message(&format!("approve {}", ids.1), json!({"taskId": ids.0}));
        let by_id = ["GetTask", "CancelTask", "SubscribeToTask"]
            .map(|method| (method, json!({"id": ids.0})));
        for (method, parameters) in by_id.into_iter().chain([("SendMessage", decision)]) {
            assert_eq!(a2a::call(&client, method, parameters)["error"]["code"], -32001, "{method}");
        }
        assert!(
            !a2a::call(&client, "ListTasks", json!({"contextId": ids.0}))
                .to_string()
                .contains(&ids.0)
        );
        for (tool, arguments) in [
            ("desk", json!({"task": "a", "follow_up": ids.0})),
            ("desk_result", json!({"run": ids.0})),
        ] {
            assert_holds(&mcp::call(&client, tool, arguments).to_string(), &["there is no run"]);
        }
    }
    assert_eq!(tried, 11 + 8);
    assert_untouched(&desk, &server, &ids);
}

#[test]
fn a_server_of_another_team_and_the_command_line_keep_their_runs_apart() {
    let desk = Desk::new();
    let (run, id) = desk.serve().client("ANN").hold("x");
    let typed = text(&desk.folder.run("hello --json --user boss").json()["run"]);
    desk.serve().client("BOSS").get(&format!("/v1/runs/{typed}")).is(404);
    let desk = desk.edit("team.yaml", "name: desk", "name: other");
    let server = desk.serve();
    server.client("BOSS").get(&format!("/v1/runs/{run}")).is(404);
    server.client("BOSS").decide(&id, "approve").is(404);
}

#[test]
fn tokens_are_made_if_none_is_given_and_the_one_for_programs_cannot_approve() {
    let desk = Desk::new();
    let server = Server::start(&desk.folder, "", &[]);
    let [program, operator] =
        ["Token:", "#token="].map(|start| server.bearing(&server.word_after(start)));
    let (run, id) = program.hold("x");
    program.decide(&id, "approve").refuses(403, "forbidden", "approve");
    operator.decide(&id, "approve").is(200);
    assert_eq!(program.rested(&run)["status"], "completed");
    let first = server.word_after("Token:");
    drop(server);

    let server = Server::start(&desk.folder, "--user kim", &[("REMUDA_TOKEN", "given\n".into())]);
    server.bearing(&first).get("/v1/me").is(401);
    assert_eq!(server.bearing("given").get("/v1/me").is(200).text("principal"), "kim");
    assert!(
        !server.said().contains("given") && !server.said().contains("token="),
        "{}",
        server.said()
    );
    drop(server);
    let server = Server::start(&desk.folder, "", &[("REMUDA_OPERATOR_TOKEN", "mine".into())]);
    server.bearing("mine").get("/v1/approvals").is(200);
    let mut exposed = desk.folder.command("serve team.yaml --listen 0 --host example.com");
    crate::cli::Ran::of(exposed.env("REMUDA_TOKEN", "short"))
        .exits(2)
        .says(&["at least 16 characters"]);
    assert_holds(&desk.folder.remuda("serve --help").stdout, &["[default: 127.0.0.1:7700]"]);
}

#[test]
fn a_token_gives_its_tasks_their_trust_their_principal_and_their_fields() {
    let desk = Desk::new()
        .edit("access.yaml", "#TOKENS", "- {env: SPARE, principal: a@example.com, trust: trusted}")
        .edit(
            "team.yaml",
            "role: destination, allow: ['*@example.com']",
            "role: destination, from: input.to",
        );
    let server = desk.serve();
    let trust = |name, body| {
        text(
            &server.client(name).post("/v1/runs?wait=30s", body).json()["results"][0]["label"]["trust"],
        )
    };
    assert_eq!(trust("ANN", json!({"task": "a"})), "untrusted");
    assert_eq!(trust("SPARE", json!({"task": "a"})), "trusted");
    assert_eq!(trust("SPARE", json!({"task": "a", "data": "b"})), "untrusted");
    assert_eq!(
        server.client("SPARE").get("/v1/runs").json()["runs"][0]["principal"],
        "a@example.com"
    );
    desk.folder.write("go", "");
    trust("BOSS", json!({"task": "call post {}", "fields": {"to": "filled@example.com"}}));
    assert_holds(&desk.folder.read("effects"), &["filled@example.com"]);
}

#[test]
fn other_hosts_and_origins_are_refused_before_anything_else() {
    let desk = Desk::new();
    let server = desk.serve_with("--host inner.example --url https://agents.example.com");
    let (ann, port) = (server.client("ANN"), server.address.rsplit(':').next().unwrap());
    for host in [
        "evil.example",
        "localhost.evil.example",
        "127.0.0.1.evil.example",
        "evil.example@localhost",
        "",
    ] {
        for path in ["/", "/v1/runs", "/nowhere"] {
            ann.with("Host", host).get(path).refuses(403, "host", "host name");
        }
    }
    for host in [&format!("LocalHost:{port}"), "[::1]:1", "inner.example:80", "agents.example.com"]
    {
        ann.with("Host", host).get("/v1/runs").is(200);
    }
    for origin in ["http://evil.example", "null", "http://127.0.0.1:1", "http://agents.example.com"]
    {
        let refusal = ann
            .with("Origin", origin)
            .post("/v1/runs", json!({"task": "a"}))
            .refuses(403, "origin", "origins");
        assert!(!refusal.headers.keys().any(|name| name.starts_with("access-control")));
    }
    for origin in [&format!("http://{}", server.address), "https://agents.example.com"] {
        ann.with("Origin", origin).get("/v1/runs").is(200);
    }
    let card = ann.get("/.well-known/agent-card.json").json();
    assert_eq!(card["supportedInterfaces"][0]["url"], "https://agents.example.com/a2a");
    assert_eq!(desk.mock.calls(), 0);
}

#[test]
fn a_token_can_be_given_by_its_hash_and_no_tool_reads_the_file() {
    let hash = "BA7816BF8F01CFEA414140DE5DAE2223B00361A396177A9CB410FF61F20015AD";
    let desk = Desk::new().edit(
        "access.yaml",
        "#TOKENS",
        &format!("- {{sha256: {hash}, principal: abc}}"),
    );
    desk.folder.write(
        "access.yaml",
        format!("\u{feff}{}", desk.folder.read("access.yaml").replace('\n', "\r\n")),
    );
    let server = desk.serve();
    server.bearing(hash).get("/v1/me").is(401);
    let report = server.bearing("abc").finish(r#"call look {"path": "access.yaml"}"#);
    assert_eq!(report["agents"]["lead"]["refused"], 1, "{report}");
}

#[test]
fn an_access_file_has_all_of_its_mistakes_named_with_their_lines() {
    let desk = Desk::new();
    let refused = |access: &str| {
        desk.folder.write("access.yaml", access);
        let mut command = desk.folder.command("serve team.yaml --access access.yaml --listen 0");
        crate::cli::Ran::of(command.env("SHORT", "abc").env("LONG", token("x"))).exits(2)
    };
    refused(
        "version: 1\nlimits: {body: 1GB}\ntenants:\n  a b:\n    rate: fast\n    runs: 0\n    budget: {tokns: 5, per: 10ms}\n    \
         webhook: {url: ftp://x}\n    tokens:\n      - {env: UNSET, principal: p}\n      - {env: SHORT, principal: p}\n      \
         - {env: LONG, rights: [aprove]}\n      - {env: LONG, principal: p}\n      - {sha256: 12, principal: p}\n  c: {}\n",
    )
    .says(&[
        "access.yaml:2:", "10 MiB", "cannot name a tenant", "not a rate", "`runs` must be at least 1",
        "did you mean `tokens`?", "shorter than a second", "not an http", "access.yaml:10:", "is not set",
        "at least 16 characters", "did you mean `approve`?", "needs a `principal`", "the same token",
        "64 hexadecimal", "has no `tokens`",
    ]);
    refused("pool: {}").says(&["version: 1", "must have a tenant"]);
    let (team, judge) = (
        desk.folder.read("team.yaml"),
        "guards: {judge: {model: free}}\nmodels:\n  free: {provider: sim}",
    );
    for (old, new, name) in
        [(", price: {input: 1, output: 1}", "", "default"), ("models:", judge, "free")]
    {
        desk.folder.write("team.yaml", team.replace(old, new));
        refused("version: 1\npool: {usd: 1}\ntenants: {a: {tokens: [{env: LONG, principal: p}]}}")
            .says(&[&format!("`{name}` has no price")]);
    }
}

#[test]
fn a_memory_reaches_its_principal_at_its_tenant_and_nobody_else() {
    for scope in ["team", "user"] {
        let tools = format!(
            "tools:\n  remember: {{builtin: remember, scope: {scope}}}\n  recall: {{builtin: recall}}\n"
        );
        let desk = Desk::new().edit("team.yaml", "tools:\n", &tools);
        let desk = desk.edit("team.yaml", "[save, post, look]", "[remember, recall]");
        let server = desk.serve();
        // The write is held, so it happens in a session that knows its tenant only from the journal.
        let held = server.client("ANN").finish(r#"call remember {"key": "k", "value": "a plum"}"#);
        server.client("BOSS").decide(&text(&held["approvals"][0]["id"]), "approve").is(200);
        assert_eq!(server.client("ANN").rested(&text(&held["run"]))["status"], "completed");

        let has_it = |report: Value| text(&report["output"]).contains("a plum");
        let recalls = |name| has_it(server.client(name).finish("call recall {}"));
        // Eve's principal is `ann` too.
        assert_eq!(["ANN", "EVE", "BOB", "BOSS"].map(recalls), [true, false, false, false]);
        assert!(!has_it(desk.folder.run("'call recall {}' --user ann --json").json()));
    }
}

#[test]
fn what_an_overseer_stopped_only_an_overseer_resumes() {
    let desk = Desk::new();
    let server = desk.serve();
    let (ann, boss) = (server.client("ANN"), server.client("BOSS"));
    let (held, _) = ann.hold("x");
    let hanging = ann.start("hang");
    for (run, order) in [(&hanging, "cancel"), (&held, "cancel"), (&held, "pause")] {
        ann.order(run, order).is(200);
        ann.order(run, "resume").is(200);
        boss.order(run, order).is(200);
        ann.order(run, "resume").refuses(403, "forbidden", "`oversee`");
        // Nor can her own order take the place of his.
        ann.order(run, "cancel");
        ann.order(run, "resume").is(403);
        boss.order(run, "resume").is(200);

        ann.order(run, order).is(200);
        boss.order(run, order).is(200);
        ann.order(run, "resume").is(403);
        boss.order(run, "resume").is(200);
    }
}

#[test]
fn a_cancelled_run_lists_no_held_call_and_a_paused_one_does() {
    let desk = Desk::new();
    let server = desk.serve();
    let ann = server.client("ANN");
    let (run, _) = ann.hold("x");
    for (order, listed) in [("pause", 1), ("cancel", 0)] {
        ann.order(&run, order).is(200);
        assert_eq!(ann.rested(&run)["approvals"].as_array().unwrap().len(), listed);
    }
}

#[test]
fn a_follow_up_keeps_the_fields_only_for_a_token_that_may_vouch() {
    let desk = Desk::new().edit("access.yaml", "#TOKENS", "- {env: SPARE, principal: boss}");
    let server = desk.serve();
    let boss = server.client("BOSS");
    let first = json!({"task": "a", "fields": {"to": "filled@example.com"}});
    let run = boss.post("/v1/runs?wait=30s", first).text("run");
    for (client, is_kept) in [(server.client("SPARE"), false), (boss, true)] {
        let path = format!("/v1/runs/{run}/follow-up?wait=30s");
        let next = client.post(&path, json!({"task": "b"})).text("run");
        let case = desk.folder.remuda(&format!("eval team.yaml --from-run {next}")).exits(0).stdout;
        assert_eq!(case.contains("filled@example.com"), is_kept, "{case}");
    }
}
