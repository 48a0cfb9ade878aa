//! Held calls, and the webhook.

use super::{wire::Listener, *};

#[test]
fn a_held_call_runs_once_when_it_is_approved_and_the_journal_says_by_whom() {
    let desk = Desk::new();
    let server = desk.serve();
    let (ann, boss) = (server.client("ANN"), server.client("BOSS"));
    let ((run, id), (other, second)) = (ann.hold("exactly this"), ann.hold("not this"));
    let page = boss.get("/v1/approvals?limit=1").is(200).json();
    assert_eq!(
        page["approvals"][0]["arguments"],
        json!({"path": "note.txt", "content": "exactly this"})
    );
    assert_eq!(page["approvals"][0]["rule"], "tools.save.approval");
    let next = boss.get(&format!("/v1/approvals?cursor={}", text(&page["next"]))).json();
    assert_eq!(each(&next["approvals"], "id"), [&*second]);

    ann.decide(&id, "approve").refuses(403, "forbidden", "approve");
    boss.post(&format!("/v1/approvals/{id}/approve"), json!({"endorse": true}))
        .refuses(400, "invalid", "endorse");
    boss.decide(&id, "approve").is(200);
    assert_eq!(ann.rested(&run)["status"], "completed");
    boss.decide(&id, "deny").refuses(409, "conflict", "no longer waits");
    boss.post(&format!("/v1/approvals/{second}/deny"), json!({"reason": "Too rude."})).is(200);
    assert_holds(&text(&ann.rested(&other)["output"]), &["Too rude."]);
    assert_eq!(desk.folder.read("out/note.txt"), "exactly this");
    assert_holds(&ann.get(&format!("/v1/runs/{run}/events")).body, &["\"by\":\"server: boss\""]);
}

#[test]
fn an_endorsement_reaches_the_run() {
    let desk = Desk::new();
    desk.folder.write("go", "");
    let server = desk.serve();
    let boss = server.client("BOSS");
    let report = boss.finish(r#"call post {"to": "new@example.org"}"#);
    let (run, id) = (text(&report["run"]), text(&report["approvals"][0]["id"]));
    boss.post(&format!("/v1/approvals/{id}/approve"), json!({"endorse": true})).is(200);
    assert_eq!(boss.rested(&run)["status"], "completed");
    assert_holds(&boss.get(&format!("/v1/runs/{run}/events")).body, &["\"endorse\":true"]);
}

#[test]
fn a_decision_from_the_command_line_or_an_expiry_goes_on_with_the_run() {
    let desk = Desk::new();
    let server = desk.serve();
    let (run, id) = server.client("ANN").hold("x");
    desk.folder.remuda(&format!("approve {id}")).exits(0);
    eventually(|| server.client("ANN").status(&run) == "completed");
    assert_eq!(desk.folder.read("out/note.txt"), "x");

    let desk = Desk::new().edit("team.yaml", "entry: lead", "entry: lead\napprovals: {expire: 1s}");
    let server = desk.serve();
    let run = server.client("ANN").start("save x");
    eventually(|| server.client("ANN").status(&run) == "completed");
    assert_holds(&text(&server.client("ANN").rested(&run)["output"]), &["Nobody decided"]);
}

#[test]
fn a_cancelled_run_has_no_call_to_approve_and_a_paused_one_stays_paused() {
    let desk = Desk::new();
    let server = desk.serve();
    let (ann, boss) = (server.client("ANN"), server.client("BOSS"));
    let ((cancelled, gone), (paused, id)) = (ann.hold("a"), ann.hold("b"));
    assert_eq!(ann.order(&cancelled, "cancel").is(200).text("status"), "cancelled");
    assert_eq!(ann.order(&paused, "pause").is(200).text("status"), "paused");
    assert_eq!(each(&boss.get("/v1/approvals").json()["approvals"], "id"), [&*id]);
    boss.decide(&gone, "approve").refuses(409, "conflict", "cancelled");
    boss.decide(&id, "approve").is(200);
    assert_eq!(
        (&*ann.status(&paused), desk.folder.path("out/note.txt").exists()),
        ("paused", false)
    );
    ann.order(&paused, "resume").is(200);
    assert_eq!(ann.rested(&paused)["status"], "completed");
    assert_eq!(desk.folder.read("out/note.txt"), "b");
}

#[test]
fn a_webhook_is_signed_and_tried_until_it_is_taken_even_across_a_restart() {
    let is_up = Arc::new(AtomicBool::new(false));
    let flag = is_up.clone();
    let hook =
        Listener::start(move |_, _| (if flag.load(SeqCst) { 204 } else { 500 }, String::new()));
    let desk = Desk::new()
        .acme(&format!("webhook: {{url: '{}/private-path', secret_env: SPARE}}", hook.url));
    let server = desk.serve();
    server.client("EVE").hold("of another tenant");
    let (run, id) = server.client("ANN").hold("private words");
    eventually(|| hook.got().len() >= 2);
    assert!(
        server.said().contains("500") && !server.said().contains("private-path"),
        "{}",
        server.said()
    );
    drop(server);

    let failed = hook.got().len();
    is_up.store(true, SeqCst);
    let server = desk.serve();
    eventually(|| hook.got().len() > failed);
    let (_, later) = server.client("ANN").hold("later");
    eventually(|| hook.got().last().unwrap().text("id") == later);
    let taken = hook.got().remove(failed);
    assert_eq!([taken.text("id"), taken.text("run"), taken.text("tool")], [id, run, "save".into()]);
    assert!(
        hook.got()
            .iter()
            .all(|sent| sent.text("tenant") == "acme" && !sent.body.contains("private words"))
    );

    let (time, signature) =
        taken.headers["remuda-signature"].strip_prefix("t=").unwrap().split_once(",v1=").unwrap();
    let check = "import hmac, sys; print(hmac.new(*(it.encode() for it in sys.argv[1:]), 'sha256').hexdigest())";
    let signed = format!("{time}.{}", taken.body);
    let expected = std::process::Command::new("python3")
        .args(["-c", check, &token("SPARE"), &signed])
        .output();
    assert_eq!(String::from_utf8(expected.unwrap().stdout).unwrap().trim(), signature);
}

#[test]
fn the_webhook_flag_serves_the_default_tenant() {
    let (hook, desk) = (Listener::start(|_, _| (200, String::new())), Desk::new());
    let variables = [("REMUDA_TOKEN", "t".into()), ("REMUDA_WEBHOOK_SECRET", "s".into())];
    let server = Server::start(&desk.folder, &format!("--webhook {}", hook.url), &variables);
    let (_, id) = server.bearing("t").hold("x");
    eventually(|| {
        hook.got()
            .iter()
            .any(|sent| sent.text("id") == id && sent.headers.contains_key("remuda-signature"))
    });
}
