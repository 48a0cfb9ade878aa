//! Three servers, three nodes and a batch with side effects, through each kind of loss.
//! `REMUDA_CLUSTER_INPUTS` sets the size of the batch.

use std::{collections::BTreeSet, env, process::Child};

use super::{nats::Relay, *};

/// A little more than an input spends.
const TOKENS_FOR_EACH: usize = 600;
/// For the requests and slices that a lost node takes with it.
const TOKENS_TO_SPARE: usize = 40_000;
const NODE: &str = "--lease 3s --inputs 8";

struct Trial {
    site: Site,
    inputs: usize,
    pool: u64,
}

impl Trial {
    fn new() -> Self {
        let inputs = env::var("REMUDA_CLUSTER_INPUTS").map_or(150, |count| count.parse().unwrap());
        let pool = (inputs * TOKENS_FOR_EACH + TOKENS_TO_SPARE) as u64;
        Self { site: Site::on(Nats::start(3, "")), inputs, pool }
    }

    /// Starts the batch, and returns when a fifth of it is done.
    fn start(&self) -> Child {
        let client = self.site.spawn(&format!(
            "{} --tokens {}",
            self.site.batch("post", self.inputs),
            self.pool
        ));
        self.reaches(self.inputs / 5);
        client
    }

    fn reaches(&self, effects: usize) {
        (1..=10).for_each(|tenth| eventually(|| self.site.effects().len() >= effects * tenth / 10));
    }

    /// Returns when node `a` is between the effect of a call and its result.
    fn catch_a_in_a_call(&self) {
        self.site.hold(true);
        let before = self.site.effects().len();
        eventually(|| self.site.effects()[before..].iter().any(|(machine, _)| machine == "a"));
    }

    /// Checks how the run ended, and then has a person see it through. Gives how many calls were unknown.
    fn judge(&self, name: &str, ran: &Ran) -> usize {
        let (site, report) = (&self.site, ran.json());
        let once = || {
            let effects: Vec<_> = site.effects().into_iter().map(|(_, to)| to).collect();
            let distinct: BTreeSet<_> = effects.iter().cloned().collect();
            assert_eq!(distinct.len(), effects.len(), "a side effect happened twice");
            distinct
        };
        let (done, held) = (once(), report["approvals"].as_array().unwrap());
        let to = |call: &Value| text(&call["arguments"]["to"]).replace("@example.com", "");
        let unknown: BTreeSet<_> = held.iter().map(to).collect();
        assert!(
            held.iter().all(|call| call["rule"] == "outcome.unknown"
                && text(&call["why"]).contains("had started")),
            "{held:?}"
        );
        let results = report["results"].as_array().unwrap();
        assert_eq!(results.len(), self.inputs, "{ran:?}");
        for result in results {
            let id = text(&result["id"]);
            assert_eq!(
                result["status"],
                if unknown.contains(id) { "waiting" } else { "completed" },
                "{result}"
            );
            assert!(
                unknown.contains(id) || done.contains(id) && result["output"] == "posted\n",
                "{result}"
            );
        }
        assert_eq!(ran.code, Some(if held.is_empty() { 0 } else { 4 }), "{}", ran.stderr);

        for (verb, has_happened) in [("deny", true), ("approve", false)] {
            let ids = held
                .iter()
                .filter(|call| done.contains(&to(call)) == has_happened)
                .map(|call| text(&call["id"]));
            let ids = ids.collect::<Vec<_>>().join(" ");
            if !ids.is_empty() {
                site.remuda(&format!("{verb} {ids}")).exits(0);
            }
        }
        let usage = &site.remuda("resume last --json").exits(0).json()["usage"];
        assert_eq!(once().len(), self.inputs);
        let (counted, charged) = (site.mock.tokens(), tokens(usage));
        assert!(counted <= charged && charged <= self.pool, "{counted} {charged} {}", self.pool);
        assert!(site.mock.calls() as u64 <= usage["model_calls"].as_u64().unwrap());
        println!(
            "{name}: {} inputs, {} unknown; the provider counted {counted} tokens, {charged} were charged, of {}",
            self.inputs,
            held.len(),
            self.pool
        );
        held.len()
    }
}

#[test]
#[ignore = "needs nats-server: cargo xtask cluster"]
fn a_killed_node() {
    let trial = Trial::new();
    let ([a, _b, _c], client) = (trial.site.nodes(NODE), trial.start());
    trial.catch_a_in_a_call();
    drop(a);
    trial.site.hold(false);
    assert!((1..=8).contains(&trial.judge("killed node", &trial.site.ended(client))));
}

#[test]
#[ignore = "needs nats-server: cargo xtask cluster"]
fn a_killed_client() {
    let trial = Trial::new();
    let (_nodes, mut client) = (trial.site.nodes(NODE), trial.start());
    client.kill().and_then(|()| client.wait()).unwrap();
    trial.reaches(trial.inputs / 2);
    assert_eq!(trial.judge("killed client", &trial.site.remuda("resume last --json")), 0);
    assert_eq!(trial.site.machines().len(), 3);
    assert_eq!(
        fs::read_dir(trial.site.home.path("state/cluster")).unwrap().count(),
        0,
        "no copy is left"
    );
}

/// Node `a` is away until the others have finished without it, and then comes back.
fn comes_back(name: &str, trial: &Trial, a: Member, be_away: impl Fn(&Member, bool)) {
    let (_others, client) = (["b", "c"].map(|name| trial.site.node(name, NODE)), trial.start());
    trial.catch_a_in_a_call();
    be_away(&a, true);
    trial.site.hold(false);
    let ran = trial.site.ended(client);
    be_away(&a, false);
    eventually(|| a.said().contains("another node has taken over"));
    a.stop();
    assert!((1..=8).contains(&trial.judge(name, &ran)));
}

#[test]
#[ignore = "needs nats-server: cargo xtask cluster"]
fn a_frozen_and_woken_node() {
    let trial = Trial::new();
    let freeze = |a: &Member, is_away| a.signal(if is_away { Signal::STOP } else { Signal::CONT });
    comes_back("frozen node", &trial, trial.site.node("a", NODE), freeze);
}

#[test]
#[ignore = "needs nats-server: cargo xtask cluster"]
fn a_node_that_is_cut_off() {
    let trial = Trial::new();
    let relay = Relay::to(&trial.site.nats);
    let a = Member::start(trial.site.machine("a"), &format!("--nats {} {NODE}", relay.url), &[]);
    comes_back("node cut off", &trial, a, |_, is_away| relay.cut(is_away));
}

#[test]
#[ignore = "needs nats-server: cargo xtask cluster"]
fn a_killed_leader() {
    let trial = Trial::new();
    let (nats, _nodes, client) = (&trial.site.nats, trial.site.nodes("--inputs 8"), trial.start());
    nats.signal(nats.leader(), Signal::KILL);
    assert!(trial.site.effects().len() < trial.inputs);
    trial.judge("killed leader", &trial.site.ended(client));
}

#[test]
#[ignore = "needs nats-server: cargo xtask cluster"]
fn a_leader_that_is_cut_off_and_returns() {
    let trial = Trial::new();
    let (nats, _nodes, client) = (&trial.site.nats, trial.site.nodes("--inputs 8"), trial.start());
    let leader = nats.leader();
    nats.signal(leader, Signal::STOP);
    trial.reaches(trial.inputs / 2);
    nats.signal(leader, Signal::CONT);
    trial.judge("leader cut off", &trial.site.ended(client));
}

#[test]
#[ignore = "needs nats-server: cargo xtask cluster"]
fn a_node_that_is_given_its_own_inputs_again_loses_nothing() {
    let trial = Trial::new();
    let (site, a) = (&trial.site, trial.site.node("a", "--lease 1s --inputs 2000"));
    site.hold(true);
    let client =
        site.spawn(&format!("{} --tokens {}", site.batch("post", trial.inputs), trial.pool));
    trial.reaches(8);
    let redelivered = || {
        site.nats.stream("REMUDA_WORK")["consumer_detail"]
            .as_array()
            .unwrap()
            .iter()
            .any(|queue| queue["num_redelivered"] != 0)
    };
    // It is frozen again and again, until it has been so for longer than its lease.
    eventually(|| {
        a.signal(Signal::STOP);
        #[expect(clippy::disallowed_methods, reason = "NATS keeps real time")]
        std::thread::sleep(Duration::from_millis(1200));
        a.signal(Signal::CONT);
        (0..20).any(|_| redelivered())
    });
    site.hold(false);
    assert_eq!(trial.judge("own inputs again", &trial.site.ended(client)), 0);
}

#[test]
#[ignore = "needs nats-server: cargo xtask cluster"]
fn all_of_nats_is_away_until_its_clients_have_hung_up() {
    let trial = Trial::new();
    let (nats, nodes, client) = (&trial.site.nats, trial.site.nodes("--inputs 8"), trial.start());
    (0..3).for_each(|at| nats.signal(at, Signal::STOP));
    eventually(|| nodes.iter().all(|node| node.said().contains("connection to NATS is lost")));
    (0..3).for_each(|at| nats.signal(at, Signal::CONT));
    trial.judge("all of NATS away", &trial.site.ended(client));
}

#[test]
#[ignore = "needs nats-server: cargo xtask cluster"]
fn nodes_join_and_drain() {
    let trial = Trial::new();
    let (a, client) = (trial.site.node("a", NODE), trial.start());
    trial.catch_a_in_a_call();
    let _b = trial.site.node("b", NODE);
    a.signal(Signal::TERM);
    eventually(|| a.said().contains("Draining") && trial.site.machines().len() == 2);
    trial.site.hold(false);
    assert_eq!(trial.judge("join and drain", &trial.site.ended(client)), 0);
    assert_eq!(trial.site.mock.calls(), trial.inputs * 2, "no request was lost either");
}

#[test]
#[ignore = "needs nats-server: cargo xtask cluster"]
fn a_pool_that_is_too_small_holds_through_a_killed_node_and_can_be_raised() {
    let mut trial = Trial::new();
    trial.pool = (trial.inputs * TOKENS_FOR_EACH / 2) as u64;
    let ([a, _b, _c], client) = (trial.site.nodes(NODE), trial.start());
    drop(a);
    let (report, counted) = (trial.site.ended(client).exits(3).json(), trial.site.mock.tokens());
    assert_eq!(report["reason"], "budget.tokens");
    assert!((trial.pool / 3..=trial.pool).contains(&counted), "{counted} of {}", trial.pool);
    println!("small pool: the provider counted {counted} tokens of {}", trial.pool);
    trial.pool *= 3;
    trial.judge(
        "raised pool",
        &trial.site.remuda(&format!("resume last --json --tokens {}", trial.pool)),
    );
}
