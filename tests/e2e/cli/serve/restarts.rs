//! SIGKILL and SIGTERM.

use super::*;

#[test]
fn after_a_kill_every_run_finishes_or_waits_on_its_unknown_side_effect() {
    let desk = Desk::new();
    let server = desk.serve();
    let ann = server.client("ANN");
    let (plain, posting) = ([(); 20].map(|()| ann.start("ask hang")), ann.start("post"));
    eventually(|| desk.posts() == 1);
    drop(server);
    desk.stop_hanging();
    desk.folder.write("go", "");

    let server = desk.serve();
    let ann = server.client("ANN");
    assert_holds(&server.said(), &["Went on with 21 unfinished runs"]);
    plain.iter().for_each(|run| assert_eq!(ann.rested(run)["status"], "completed"));
    let report = ann.rested(&posting);
    assert_eq!(each(&report["approvals"], "rule"), ["outcome.unknown"]);
    server.client("BOSS").decide(&text(&report["approvals"][0]["id"]), "deny").is(200);
    assert_eq!((&ann.rested(&posting)["status"], desk.posts()), (&json!("completed"), 1));
}

#[test]
fn sigterm_takes_no_more_work_and_lets_runs_finish() {
    let desk = Desk::new();
    let server = desk.serve_with("--drain 5m");
    let ann = server.client("ANN");
    let run = ann.start("post");
    let stream = ann.open("GET", &format!("/v1/runs/{run}/events"), b"");
    server.stranger().get("/readyz").is(200);
    server.terminate();
    eventually(|| server.stranger().get("/readyz").status() == 503);
    server.stranger().get("/healthz").is(200);
    let refusal =
        ann.post("/v1/runs", json!({"task": "a"})).refuses(503, "unavailable", "shutting down");
    assert!(refusal.headers.contains_key("retry-after"));
    desk.folder.write("go", "");
    assert_eq!(stream.last().unwrap().1["status"], "completed");
    server.exits(0);
}

#[test]
fn a_run_that_outlasts_the_drain_goes_on_at_the_next_start_but_a_cancelled_one_does_not() {
    let desk = Desk::new();
    let server = desk.serve_with("--drain 0s");
    let [cancelled, run] = [(); 2].map(|()| server.client("ANN").start("hang"));
    server.client("ANN").order(&cancelled, "cancel").is(200);
    server.terminate();
    server.exits(0);
    desk.stop_hanging();
    let server = desk.serve();
    assert_eq!(server.client("ANN").rested(&run)["output"], "hang");
    assert_eq!(server.client("ANN").status(&cancelled), "cancelled");
}

#[test]
fn a_run_does_not_go_on_under_other_rights_unless_the_operator_accepts_them() {
    let desk = Desk::new();
    let [run, other] = {
        let server = desk.serve();
        [(); 2].map(|()| server.client("ANN").start("hang"))
    };
    desk.stop_hanging();
    let desk =
        desk.edit("team.yaml", "agents:\n", "agents:\n  first: {prompt: p, tools: [post]}\n");
    let server = desk.serve();
    let ann = server.client("ANN");
    assert_holds(&server.said(), &[&format!("the run {run} cannot go on"), "--accept-team"]);
    assert_eq!(ann.status(&run), "interrupted");
    ann.order(&run, "resume").refuses(409, "conflict", "have changed");
    assert_eq!(ann.order(&other, "cancel").is(200).text("status"), "cancelled");
    ann.order(&other, "resume").refuses(409, "conflict", "have changed");
    drop(server);
    assert_eq!(desk.serve_with("--accept-team").client("ANN").rested(&run)["status"], "completed");
}

#[test]
fn a_team_has_one_server_for_each_state_directory_and_a_port_has_one_too() {
    let desk = Desk::new();
    let server = desk.serve();
    desk.folder
        .remuda("serve team.yaml --listen 0")
        .exits(2)
        .says(&["another server has the team `desk`"]);
    desk.folder
        .remuda(&format!("serve team.yaml --listen {}", server.address))
        .exits(2)
        .says(&["cannot listen on"]);
}

#[test]
fn a_url_with_a_path_is_refused() {
    let line = "serve team.yaml --listen 0 --url https://example.com/agents";
    Desk::new().folder.remuda(line).exits(2).says(&["cannot have a path"]);
}
