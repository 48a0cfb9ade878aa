//! The commands, with `--nats`.

use super::*;
use crate::{
    cli::{assert_holds, each},
    tracing::receiver::Receiver,
};

#[test]
#[ignore = "needs nats-server: cargo xtask cluster"]
fn a_run_is_done_by_a_node_and_read_from_anywhere() {
    let site = Site::new();
    let _node = site.node("a", "");
    let ran = site.remuda("run team.yaml 'ask the time'").exits(0).says(&["delegates to worker"]);
    assert_eq!(ran.stdout, "heard the time");
    site.remuda("run team.yaml 'post ann' --continue last --json").exits(0);
    assert_eq!(
        site.mock.requests().last().unwrap().task(),
        "ask the time",
        "it follows the first up"
    );

    let elsewhere =
        |words: &str| Folder::empty().remuda(&format!("{words} --nats {}", site.nats.url()));
    let runs = elsewhere("runs --json").exits(0).json();
    assert_eq!(
        [&runs[0]["task"], &runs[1]["task"], &runs[1]["status"]],
        ["post ann", "ask the time", "completed"]
    );
    let first = text(&runs[1]["run"]);
    assert_holds(
        &elsewhere(&format!("show {}", &first[14..])).exits(0).stdout,
        &["lead", "worker", "completed"],
    );
    elsewhere("show nothing").exits(2).says(&["there is no run nothing"]);
    elsewhere("undo last").exits(2).says(&["cannot be undone"]);
    assert_eq!(site.home.remuda("runs --json").json(), json!([]), "nothing is kept here");

    assert_eq!(elsewhere("prune --older-than 1h --json").json()["pruned"], 0);
    assert_eq!(elsewhere("prune --older-than 0s --json").json()["pruned"], 2);
    assert_eq!(site.nats.stream("REMUDA")["state"]["messages"], 1, "only the team is left");
}

fn without(value: Value, key: &str) -> Value {
    match value {
        Value::Array(items) => items.into_iter().map(|item| without(item, key)).collect(),
        Value::Object(members) => members
            .into_iter()
            .filter(|(own, _)| own != key)
            .map(|(own, it)| (own, without(it, key)))
            .collect(),
        other => other,
    }
}

#[test]
#[ignore = "needs nats-server: cargo xtask cluster"]
fn a_batch_spreads_and_gives_what_one_process_gives() {
    let site = Site::new();
    let _nodes = site.nodes("--inputs 2");
    let batch = site.batch("ask", 30);
    // The provider's ids for calls grow longer, and with them the input.
    let [here, there] = [site.home.remuda(&batch), site.remuda(&batch)]
        .map(|ran| without(ran.exits(0).json(), "input_tokens"));
    for key in ["results", "usage", "agents"] {
        assert_eq!(here[key], there[key], "{key}");
    }
    site.remuda(&site.batch("post", 30)).exits(0);
    assert_eq!(site.machines().len(), 3);
    assert_eq!(site.remuda("audit last").exits(0).stdout.matches("\"allow\"").count(), 30);
    site.remuda("replay last --team team.yaml").exits(0);
}

#[test]
#[ignore = "needs nats-server: cargo xtask cluster"]
fn a_held_call_is_decided_from_anywhere_and_its_input_goes_on_by_itself() {
    let site = Site::new();
    let node = site.node("a", "");
    let report = site.remuda(&site.batch("save", 3)).exits(4).says(&["--nats nats://"]).json();
    let held = site.remuda("approvals --json").exits(0).json();
    assert_eq!(held.as_array().unwrap().len(), 3);
    let [yes, no, later] = [0, 1, 2].map(|at| text(&report["approvals"][at]["id"]));
    site.remuda(&format!("approve {yes}")).exits(0).says(&["goes on by itself"]);
    eventually(|| node.folder.path("out/note.txt").exists());
    site.remuda(&format!("deny {no} --reason never")).exits(0);
    site.remuda(&format!("deny {yes}")).exits(2);
    let report = site.remuda("resume last --json").exits(4).json();
    assert_eq!(each(&report, "status"), ["completed", "completed", "waiting"]);
    assert_holds(text(&report["results"][1]["output"]), &["denied", "never"]);
    assert_eq!(site.remuda("approvals --json").json()[0]["id"], later);
    assert_holds(&site.remuda("explain last").exits(0).stdout, &["approv"]);

    let patient = site.spawn("resume last --wait --json");
    eventually(|| site.remuda("runs --json").json()[0]["status"] == "running");
    site.remuda(&format!("approve {later}")).exits(0);
    site.ended(patient).exits(0);
    assert_eq!(node.folder.read("out/note.txt"), "2");
}

#[test]
#[ignore = "needs nats-server: cargo xtask cluster"]
fn an_interrupt_cancels_a_run_on_every_node_and_time_runs_out_for_those_that_queue() {
    let site = Site::new();
    let _nodes = site.nodes("--inputs 2");
    let client = site.spawn(&site.batch("hang", 20));
    eventually(|| site.mock.open_streams() == 6);
    kill_process(Pid::from_child(&client), Signal::INT).unwrap();
    assert_eq!(count(&site.ended(client).exits(130).json(), "cancelled"), 20);
    eventually(|| site.mock.open_streams() == 0);
    assert_eq!(site.mock.requests().len(), 6);

    let report = site.remuda(&format!("{} --time 2s", site.batch("hang", 20))).exits(3).json();
    assert_eq!((&report["reason"], count(&report, "stopped")), (&json!("budget.time"), 20));
    assert!(site.mock.requests().len() <= 12);
}

#[test]
#[ignore = "needs nats-server: cargo xtask cluster"]
fn a_run_waits_for_a_node_and_fails_plainly_on_one_with_a_newer_file() {
    let site = Site::new();
    site.remuda("run team.yaml hi").exits(2).says(&["has never had a node"]);
    let old = site.node("a", "");
    let edited = Folder::with(&site.team.replace("prompt: lead", "prompt: chief"));
    let join = format!("worker team.yaml --nats {}", site.nats.url());
    edited.remuda(&join).exits(2).says(&["has a different team file"]);
    edited
        .remuda(&format!("run team.yaml hi --nats {}", site.nats.url()))
        .exits(2)
        .says(&["different team file"]);
    site.home.remuda(&format!("{join} --deny-tool post")).exits(2).says(&["different team file"]);
    site.home.remuda(&format!("{join} --lease 9s")).exits(2).says(&["lease of 15s"]);
    site.home.remuda(&format!("{join} --tokens 9k")).exits(2).says(&["no budget of its own"]);
    let saved = Folder::with(&format!("\u{feff}{}", site.team.replace('\n', "\r\n")));
    Member::start(saved, &format!("--nats {}", site.nats.url()), &[]).stop();
    old.stop();

    let client = site.spawn("run team.yaml hi --json");
    eventually(|| site.remuda("runs --json").json()[0]["status"] == "running");
    let new = Member::start(edited, &format!("--nats {}", site.nats.url()), &[]);
    site.ended(client).exits(1).says(&["no node of this team is up", "team file has changed"]);
    let again = format!("resume last --failed --team team.yaml --nats {}", site.nats.url());
    assert_eq!(new.folder.remuda(&again).exits(0).stdout, "heard hi");
    assert_eq!(site.mock.requests()[0].prompt(), "chief");
}

#[test]
#[ignore = "needs nats-server: cargo xtask cluster"]
fn a_trace_is_one_tree_across_a_takeover() {
    let (site, receiver) = (Site::new(), Receiver::http());
    let traced = |name| {
        Member::start(
            site.machine(name),
            &format!("--nats {} --lease 2s", site.nats.url()),
            &receiver.variables(),
        )
    };
    site.hold(true);
    let (a, client) = (traced("a"), site.spawn("run team.yaml 'post ann' --json"));
    eventually(|| site.effects().len() == 1);
    drop(a);
    site.hold(false);
    let (b, report) = (traced("b"), site.ended(client).exits(4).json());
    site.remuda(&format!("deny {}", text(&report["approvals"][0]["id"]))).exits(0);
    site.remuda("resume last").exits(0);
    b.stop();
    let spans = receiver.spans();
    assert_eq!(spans.roots().len(), 1, "{}", spans.tree());
    assert!(spans.0.iter().all(|span| span.trace == spans.0[0].trace));
    assert!(spans.tree().matches("chat m").count() >= 2, "{}", spans.tree());
    assert_holds(&site.remuda("show last").exits(0).stdout, &["completed", "post"]);
}

#[test]
#[ignore = "needs nats-server: cargo xtask cluster"]
fn a_single_run_does_not_wait_for_a_batch() {
    let site = Site::new();
    let (_node, mut batch) = (site.node("a", "--inputs 2"), site.spawn(&site.batch("hang", 20)));
    eventually(|| site.mock.open_streams() == 2);
    site.remuda("run team.yaml hi").exits(0);
    batch.kill().and_then(|()| batch.wait()).unwrap();
}
