//! A node's hold on its work, and on its team.

use super::*;
use crate::cli::assert_holds;

#[test]
#[ignore = "needs nats-server: cargo xtask cluster"]
fn a_team_of_any_name_has_its_work_taken_off_the_queue() {
    let mut site = Site::new();
    site.team = site.team.replace("name: desk", "name: Büro 2.0");
    site.home.write("team.yaml", &site.team);
    let _node = site.node("a", "");
    site.remuda("run team.yaml hi").exits(0);
    eventually(|| site.nats.stream("REMUDA_WORK")["state"]["messages"] == 0);
}

#[test]
#[ignore = "needs nats-server: cargo xtask cluster"]
fn an_input_that_ten_nodes_were_lost_with_fails_until_it_is_resumed() {
    let site = Site::new();
    let mut node = site.node("first", "--lease 1s");
    let client = site.spawn("run team.yaml hang --json");
    for requests in 1..=10 {
        eventually(|| site.mock.requests().len() == requests);
        drop(node);
        node = site.node("next", "--lease 1s");
    }
    eventually(|| site.remuda("runs --json").json()[0]["status"] == "failed");
    assert_holds(text(&site.ended(client).exits(1).json()["reason"]), &["10 nodes in a row"]);
    assert_eq!(site.mock.requests().len(), 10);

    let client = site.spawn("resume last --failed");
    eventually(|| site.mock.requests().len() == 11);
    kill_process(Pid::from_child(&client), Signal::INT).unwrap();
    site.ended(client).exits(130);
}

#[test]
#[ignore = "needs nats-server: cargo xtask cluster"]
fn a_member_exits_when_nats_has_lost_its_team_even_if_another_has_founded_it_again() {
    let site = Site::new();
    let (late, node, host) =
        (site.node("a", ""), site.node("b", ""), site.node("c", "--tools post"));
    let exits = |mut member: Member| {
        eventually(|| member.child.try_wait().unwrap().is_some());
        assert_eq!(member.child.wait().unwrap().code(), Some(1));
        assert_holds(&member.said(), &["is gone from NATS"]);
    };
    late.signal(Signal::STOP);
    site.nats.wipe();
    exits(node);
    exits(host);
    let _new = site.node("d", "");
    late.signal(Signal::CONT);
    exits(late);
    site.remuda("run team.yaml hi").exits(0);
}
