//! Limits, over all nodes together.

use super::*;
use crate::cli::each;

/// The most of `times` that fall within one `period`.
fn busiest(mut times: Vec<tokio::time::Instant>, period: Duration) -> usize {
    times.sort();
    let within =
        |at: usize| times[at..].iter().take_while(|&&time| time < times[at] + period).count();
    (0..times.len()).map(within).max().unwrap()
}

#[test]
#[ignore = "needs nats-server: cargo xtask cluster"]
fn a_tools_limits_are_used_up_exactly() {
    for (limits, allowed) in [("{calls: 5}", 5), ("{sum: {usd: 50}}", 7), ("{bytes_read: 15}", 40)]
    {
        let site = Site::new().with("POST", &format!("limits: {limits}"));
        let _nodes = site.nodes("--inputs 14");
        if allowed == 40 {
            site.hold(true);
        }
        let client = site.spawn(&site.batch("post", 40));
        if allowed == 40 {
            eventually(|| site.effects().len() == 40);
            site.hold(false);
        }
        let outputs = each(&site.ended(client).exits(0).json(), "output");
        assert_eq!(site.effects().len(), allowed, "{limits}");
        let posted = outputs.iter().filter(|output| *output == "posted\n").count();
        assert_eq!(posted, if allowed == 40 { 2 } else { allowed }, "{limits}");
        assert_eq!(
            outputs.iter().filter(|output| text(output).contains("tools.post.limits")).count(),
            40 - posted
        );
    }
}

#[test]
#[ignore = "needs nats-server: cargo xtask cluster"]
fn budgets_quotas_and_shares_are_used_up_exactly() {
    let cases = [
        ("TEAM", "budget: {tool_calls: 11}", "post", "tool_calls", 11),
        ("TEAM", "budget: {model_calls: 13}", "say", "model_calls", 13),
        ("LEAD", ", quota: {model_calls: 9}", "say", "model_calls", 9),
    ];
    for (mark, keys, word, resource, most) in cases {
        let site = Site::new().with(mark, keys);
        let _nodes = site.nodes("--inputs 8");
        let report = site.remuda(&site.batch(word, 40)).exits(3).json();
        let made = if word == "post" { site.effects().len() } else { site.mock.calls() };
        assert_eq!((made, &report["usage"][resource]), (most, &json!(most)), "{keys}");
    }
    let site = Site::new().with("EDGE", ", share: 5%").with("TEAM", "budget: {model_calls: 200}");
    let _nodes = site.nodes("--inputs 8");
    let report = site.remuda(&site.batch("ask", 40)).exits(0).json();
    assert_eq!(report["agents"]["worker"]["usage"]["model_calls"], 10);

    let timed = Site::new().with("LEAD", ", quota: {time: 1m}");
    timed.remuda("worker team.yaml").exits(2).says(&["agents.lead.quota.time"]);
}

#[test]
#[ignore = "needs nats-server: cargo xtask cluster"]
fn a_providers_concurrency_and_rates_and_an_edges_rate_are_the_clusters() {
    let site = Site::new().with("MODEL", ", concurrency: 2");
    let _nodes = site.nodes("--inputs 4");
    site.remuda(&site.batch("post", 24)).exits(0);
    assert_eq!((site.mock.peak_in_flight(), site.machines().len()), (2, 3));

    // Each request is stored before it leaves, so half of the period is allowed for delay.
    let cases = [
        ("MODEL", ", rate: 8/2s", "say", "lead"),
        ("EDGE", ", rate: 8/2s, burst: 8", "ask", "worker"),
    ];
    for (mark, keys, word, agent) in cases {
        let site = Site::new().with(mark, keys);
        let _nodes = site.nodes("--inputs 8");
        site.remuda(&site.batch(word, 20)).exits(0);
        let requests = site.mock.requests().into_iter().filter(|request| request.prompt() == agent);
        let times: Vec<_> = requests.map(|request| request.arrived).collect();
        assert!(times[19] - times[0] > Duration::from_secs(3), "{keys}: three periods are begun");
        let most = busiest(times, Duration::from_secs(1));
        assert!(most <= 8, "{keys}: {most}");
    }
}

#[test]
#[ignore = "needs nats-server: cargo xtask cluster"]
fn an_unknown_outcome_on_one_node_holds_its_like_on_another() {
    let site = Site::new().with("POST", "timeout: 300ms");
    let a = site.node("a", "--inputs 1");
    site.hold(true);
    site.home.write("rows.csv", "task\npost ann\nhang\npost bob\npost ann\n");
    let client = site.spawn("run team.yaml --inputs rows.csv --json");
    eventually(|| site.mock.requests().iter().any(|request| request.task() == "hang"));
    site.hold(false);
    let _b = site.node("b", "--inputs 1");
    eventually(|| site.remuda("approvals --json").json()[0]["rule"] == "outcome.unknown");
    assert_eq!(
        site.effects(),
        [("a", "ann"), ("b", "bob")].map(|(machine, to)| (machine.into(), to.into()))
    );
    kill_process(Pid::from_child(&client), Signal::INT).unwrap();
    site.ended(client).exits(130);
    a.stop();
}

#[test]
#[ignore = "needs nats-server: cargo xtask cluster"]
fn risky_inputs_on_several_nodes_pause_the_run_and_one_answer_lets_it_go_on() {
    let site = Site::new().with("TEAM", "deny_tools: [save]\nrisk: {tighten: 1, run_inputs: 4}");
    let _nodes = site.nodes("--inputs 1");
    let rows = (0..40).map(|at| if at < 4 { "save it\n".into() } else { format!("post {at}\n") });
    site.home.write("rows.csv", format!("task\n{}", rows.collect::<String>()));
    let report = site.remuda("run team.yaml --inputs rows.csv --json").exits(4).json();
    assert!(count(&report, "waiting") > 20, "{report}");
    let held = site.remuda("approvals --json").json();
    assert_eq!((held.as_array().unwrap().len(), &held[0]["rule"]), (1, &json!("risk.run_inputs")));
    site.remuda(&format!("approve {}", text(&held[0]["id"]))).exits(0);
    site.remuda("resume last").exits(0);
    assert_eq!(site.effects().len(), 36);
}

#[test]
#[ignore = "needs nats-server: cargo xtask cluster"]
fn a_reply_that_reaches_a_stale_node_uses_up_nothing() {
    let asked = std::sync::atomic::AtomicUsize::new(0);
    let pay = |usd| Response::call("post", json!({"to": format!("{usd}@example.com"), "usd": usd}));
    let mock = Mock::start(move |request| match (request.task(), request.turn()) {
        ("pay", 0) if asked.fetch_add(1, std::sync::atomic::Ordering::SeqCst) == 0 => {
            pay(1).after(Duration::from_secs(1))
        }
        ("pay", 0) => pay(90).after(Duration::from_secs(2)),
        ("pay", turn @ (1 | 2)) => pay(if turn == 1 { 89 } else { 10 }),
        _ => Response::say("done"),
    });
    let site = Site::of(Nats::one(), mock).with("POST", "limits: {sum: {usd: 100}}");
    let asked = || site.mock.requests().iter().filter(|request| request.task() == "pay").count();
    site.home.write("rows.csv", "task\nrest\npay\n");
    let (a, client) = (site.node("a", "--lease 1s"), site.spawn("run team.yaml --inputs rows.csv"));
    eventually(|| asked() == 1);
    a.signal(Signal::STOP);
    let _b = site.node("b", "");
    eventually(|| asked() == 2);
    a.signal(Signal::CONT);
    site.ended(client).exits(0);
    assert!(site.effects().into_iter().map(|(_, to)| to).eq(["90", "10"]), "{:?}", site.effects());
}
