//! A server whose runs a cluster does.

use super::*;
use crate::cli::cluster::{Member, nats::Nats};

/// A node would not know to keep the access file from `look`.
fn desk() -> Desk {
    Desk::new().edit("team.yaml", "root: .}", "root: ., deny: [access.yaml]}")
}

fn node(desk: &Desk, nats: &Nats) -> Member {
    Member::start(
        Folder::with(&desk.folder.read("team.yaml")),
        &format!("--nats {}", nats.url()),
        &[],
    )
}

#[test]
#[ignore = "needs nats-server: cargo xtask cluster"]
fn runs_are_started_steered_and_decided_as_on_one_machine() {
    let (desk, nats) = (desk(), Nats::one());
    let (_node, flag) = (node(&desk, &nats), format!("--nats {}", nats.url()));
    let server = desk.serve_with(&flag);
    let boss = server.client("BOSS");
    assert_eq!(boss.finish("ask hello")["output"], "hello");

    let (run, call) = boss.hold("one");
    boss.decide(&call, "approve").is(200);
    assert_eq!(boss.rested(&run)["status"], "completed");
    let (run, call) = boss.hold("two");
    desk.folder.remuda(&format!("approve {call} {flag}")).exits(0);
    eventually(|| boss.status(&run) == "completed");
    let (run, _) = boss.hold("three");
    assert_eq!(boss.order(&run, "cancel").is(200).text("status"), "cancelled");

    let run = boss.start("hang");
    eventually(|| desk.mock.open_streams() == 1);
    assert_eq!(boss.order(&run, "cancel").is(200).text("status"), "cancelled");
    desk.stop_hanging();
    boss.order(&run, "resume").is(200);
    assert_eq!(boss.rested(&run)["status"], "completed");
    server.client("EVE").get(&format!("/v1/runs/{run}")).is(404);

    let (run, _) = boss.hold("four");
    assert_eq!(boss.order(&run, "pause").is(200).text("status"), "paused");
    let prune = |more: &str| {
        desk.folder.remuda(&format!("prune --older-than 0s --json {flag} {more}")).json()["pruned"]
            .take()
    };
    assert_eq!([prune(""), prune("--unfinished")], [5, 1]);
}

#[test]
#[ignore = "needs nats-server: cargo xtask cluster"]
fn an_accepted_run_outlives_its_server_and_that_machine() {
    let (desk, nats) = (desk(), Nats::one());
    let flag = format!("--nats {}", nats.url());
    drop(node(&desk, &nats));
    let start = |server: &Server| {
        let client = server.client("ANN").with("Idempotency-Key", "once");
        client.post("/v1/runs", json!({"task": "ask hello"})).text("run")
    };
    let run = start(&desk.serve_with(&flag));
    fs::remove_dir_all(desk.folder.path("state")).unwrap();
    let server = desk.serve_with(&flag);
    assert_eq!(
        (start(&server), server.client("ANN").status(&run)),
        (run.clone(), "running".into())
    );
    let _node = node(&desk, &nats);
    assert_eq!(server.client("ANN").rested(&run)["output"], "hello");
    assert_eq!(desk.mock.calls(), 3);
}

#[test]
#[ignore = "needs nats-server: cargo xtask cluster"]
fn a_tenants_pool_is_one_for_all_servers_and_nodes() {
    let (desk, nats) = (desk().acme("budget: {model_calls: 7, per: 365d}"), Nats::one());
    let _nodes = [node(&desk, &nats), node(&desk, &nats)];
    let servers = ["one", "two"]
        .map(|state| desk.serve_with(&format!("--nats {} --state {state}", nats.url())));
    let clients = servers.each_ref().map(|server| server.client("ANN"));
    let runs: Vec<_> =
        (0..12).map(|at| (&clients[at % 2], clients[at % 2].start("hello"))).collect();
    let reasons: Vec<_> =
        runs.iter().map(|(client, run)| client.rested(run)["reason"].clone()).collect();
    assert_eq!(
        reasons.iter().filter(|reason| *reason == "tenant.model_calls").count(),
        5,
        "{reasons:?}"
    );
    assert_eq!(desk.mock.calls(), 7);
    assert_eq!(servers[0].client("EVE").finish("hello")["status"], "completed");
}
