//! Circuit breakers of agents, tools and models: what trips them, and what must not be lost to them.

use std::time::Duration;

use remuda::{Status, Step, ToolError, Turn};
use tokio::time::{Instant, sleep};

use super::support::*;

const TOOL: &str = "tools: {t: {effect: read}}; agents: {lead: {prompt: p, tools: [t]}}";
const ONE_BY_ONE: &str = "limits: {live_inputs: 1}";

fn row(text: &str) -> usize {
    text.parse().unwrap()
}

fn answers_with(ran: &Ran, words: &str) -> usize {
    ran.results.iter().filter_map(|row| row.output.as_ref()).filter(|o| o.contains(words)).count()
}

#[tokio::test(start_paused = true)]
async fn a_streak_opens_a_tools_breaker_and_probes_close_it() {
    let yaml = "breakers: {failures: 3, cooldown: 1h}; agents: {lead: {prompt: p, tools: [t]}}
        tools: {t: {effect: read, retries: 0, breaker: {cooldown: 2500ms}}}; limits: {repeats: 40}";
    let script = |turn: &Turn| match turn.number() {
        0..16 => onward("t", turn).after(SECOND),
        _ => Step::say("done"),
    };
    let tool =
        |call, _: &str| if call < 5 { Err(ToolError::passing("down")) } else { Ok("up".into()) };
    let ran = scripted(yaml, script).t(tool).run("go").await;
    let changes = [
        "3s open: 3 in a row",
        "5s probing",
        "5s open",
        "10s probing",
        "10s open",
        "20s probing",
        "20s closed",
    ];
    let seen = ran.breaker("tools.t.breaker");
    assert_eq!(seen.len(), changes.len(), "{seen:?}");
    seen.iter().zip(changes).for_each(|(seen, change)| has(seen, &[change]));
    // Calls sit it out, so none is refused.
    assert_eq!((&*ran.calls("lead")[5].content, ran.alerted()[0]), ("up", "tools.t.breaker"));

    // Once four probes have failed, they are refused at once.
    let ran =
        scripted(yaml, script).t(|_, _: &str| Err(ToolError::passing("down"))).run("go").await;
    has(&ran.calls("lead")[7].content, &["Refused", "3 in a row", "tools.t.breaker"]);
    assert_eq!(ran.usage.tool_calls, 7);
}

#[tokio::test(start_paused = true)]
async fn a_rate_trips_without_a_streak_unless_the_breaker_is_off() {
    for (breakers, own, trips) in [
        ("rate: 50%, window: 10", "", true),
        ("rate: 60%, window: 10", "", false),
        ("rate: 50%, window: 10", "enabled: false", false),
        ("enabled: false", "enabled: true, rate: 50%, window: 10", true),
        ("", "", false),
    ] {
        let yaml = format!(
            "{ONE_BY_ONE}; breakers: {{{breakers}}}; models: {{default: {{retries: 0, breaker: {{{own}}}}}}}"
        );
        let script = |turn: &Turn| [Step::say("ok"), Step::fail(503)][row(turn.task()) % 2].clone();
        let seen = scripted(&yaml, script).batch(60).await.breaker("models.default.breaker");
        let first = seen.first().map(String::as_str);
        assert_eq!(first, trips.then_some("0s open: 5 of the last 10 failed (HTTP 503)"), "{yaml}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_open_agent_leaves_the_routing_and_takes_one_probe() {
    let yaml = "edges: [{from: lead, to: worker}, {from: lead, to: spare}]
        agents: {worker: {prompt: p, breaker: {failures: 2, cooldown: 1m}}}";
    let script = |turn: &Turn| match (turn.agent(), turn.number(), turn.task()) {
        ("lead", 0, "bad") => Step::call("delegate_to_worker", task("bad")),
        ("lead", 0, _) => fan("delegate_to_worker", 3),
        ("worker", _, "bad") => panic!("a private word"),
        _ => relay(turn).after(SECOND),
    };
    let rig = scripted(yaml, script).build();
    rig.run("bad").await;
    has(&rig.run("bad").await.breaker("agents.worker.breaker").concat(), &["open: 2 in a row"]);

    // The breaker is the engine's, so another run meets it, but none of the first one's words.
    let ran = rig.run("go").await;
    has(ran.answer(), &["worker is out of service", "a panic", "In service: spare"]);
    lacks(ran.answer(), "private");
    assert_eq!(ran.undelivered("lead"), ["agents.worker.breaker"; 3]);

    sleep(MINUTE).await;
    assert_eq!(rig.run("go").await.agents["worker"].tasks, 1);
    assert_eq!(rig.run("go").await.agents["worker"].completed, 3);
}

#[tokio::test(start_paused = true)]
async fn an_answer_on_a_next_edge_sits_out_an_open_breaker() {
    let yaml = "edges: [{from: lead, to: later, kind: next}]; limits: {live_inputs: 1}
        agents: {later: {prompt: p, breaker: {failures: 2, cooldown: 20s}}}";
    let script = |turn: &Turn| match turn.task() {
        "lead[0]" | "lead[1]" => panic!("down"),
        _ => relay(turn),
    };
    let ran = scripted(yaml, script).batch(5).await;
    assert_eq!((ran.completed(), ran.starts("later")), (3, vec![0, 0, 20, 20, 20]));
}

/// A model whose endpoint is down from the first second, for so long.
fn outage(length: Duration) -> impl Fn(&Turn) -> Step {
    let down = Instant::now() + SECOND;
    move |turn| match (down..down + length).contains(&Instant::now()) {
        true => Step::fail(503).after(SECOND / 100),
        false => relay(turn).after(SECOND / 5),
    }
}

#[tokio::test(start_paused = true)]
async fn a_short_outage_loses_no_input_of_a_batch() {
    for (edges, seconds) in [("", 2), ("", 5), ("", 12), ("edges: [{from: lead, to: worker}]", 5)] {
        let ran = scripted(edges, outage(seconds * SECOND)).batch(100).await;
        assert_eq!((ran.completed(), answers_with(&ran, "failed")), (100, 0), "{seconds} {edges}");
        has(ran.breaker("models.default.breaker").last().unwrap(), &["closed"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_breaker_loses_nothing_that_retries_would_save() {
    for (failures, replicas) in [(1, 8), (1, 200), (2, 50)] {
        let script = move |turn: &Turn| match turn.attempt() {
            attempt if attempt < failures => Step::fail(500),
            _ => relay(turn).after(SECOND / 10),
        };
        let yaml = format!(
            "budget: {{model_calls: 10k}}; agents: {{lead: {{prompt: p, replicas: {replicas}}}}}
             models: {{default: {{retry_share: 200%}}}}"
        );
        let ran = scripted(&yaml, script).batch(200).await;
        assert_eq!(ran.completed(), 200, "{failures} {replicas}");
        assert!(ran.elapsed < MINUTE, "{failures} {replicas}: {:?}", ran.elapsed);
    }
}

#[tokio::test(start_paused = true)]
async fn a_dead_endpoint_fails_a_large_batch_quickly() {
    let script = |_: &Turn| Step::fail(503).after(SECOND / 10);
    let ran = scripted("budget: {model_calls: 10k}", script).batch(500).await;
    assert_eq!((ran.status, ran.completed()), (Status::Failed, 0));
    has(ran.results[499].reason.as_deref().unwrap(), &["HTTP 503", "models.default.breaker"]);
    assert!(
        ran.usage.model_calls < 30 && ran.elapsed < MINUTE,
        "{:?} {:?}",
        ran.usage,
        ran.elapsed
    );
}

#[tokio::test(start_paused = true)]
async fn three_faults_in_ten_lose_nothing() {
    let requests = Count::default();
    let script = move |turn: &Turn| {
        // A fixed scatter of the request's number.
        let scatter = (requests.next() as u64).pow(2).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 40;
        if scatter % 10 < 3 { Step::fail(500) } else { relay(turn).after(SECOND) }
    };
    let yaml = "budget: {model_calls: 10k}; models: {default: {retries: 8}}
        edges: [{from: lead, to: worker}]";
    let ran = scripted(yaml, script).batch(150).await;
    assert_eq!(answers_with(&ran, "worker["), 150);
    assert!(ran.usage.model_calls > 580, "{:?}", ran.usage);
}

/// Runs 40 rows of which the first ten are bad, and requires the answers of the other 30.
async fn good_rows_survive(yaml: &str, plan: impl Fn(&str) -> Plan) {
    let mut answers = Vec::new();
    for limits in ["", "limits: {live_inputs: 4}", ONE_BY_ONE] {
        answers.push(answers_with(&plan(&format!("{yaml}; {limits}")).batch(40).await, "good"));
    }
    assert_eq!(answers, [30; 3], "all at once, four at a time and one by one: {yaml}");
}

/// The agent at the end fails the first ten rows with this status.
fn bad_rows(status: u16) -> impl Fn(&Turn) -> Step {
    move |turn| match turn.tools() {
        [] if row(turn.task()) < 10 => Step::fail(status).after(SECOND / 10),
        [] => Step::say("good").after(SECOND / 10),
        _ => relay(turn).after(SECOND / 10),
    }
}

#[tokio::test(start_paused = true)]
async fn ten_rows_that_a_model_rejects_lose_no_good_row() {
    good_rows_survive("", |yaml| scripted(yaml, bad_rows(400))).await;
}

#[tokio::test(start_paused = true)]
async fn ten_rows_that_crash_a_model_lose_no_good_row() {
    // With only a few inputs live, the bad rows are all the probes there are, and look like an outage.
    assert_eq!(answers_with(&scripted("", bad_rows(500)).batch(40).await, "good"), 30);
}

#[tokio::test(start_paused = true)]
async fn ten_rows_that_fail_a_worker_lose_no_good_row() {
    for kind in ["delegate", "handoff"] {
        let yaml = format!("edges: [{{from: lead, to: worker, kind: {kind}}}]");
        good_rows_survive(&yaml, |yaml| scripted(yaml, bad_rows(400))).await;
    }
}

#[tokio::test(start_paused = true)]
async fn ten_rows_that_a_tool_does_not_find_lose_no_good_row() {
    let find = |_, text: &str| match row(text) {
        0..10 => Err(format!("no ticket {text}").into()),
        _ => Ok("good".into()),
    };
    good_rows_survive(TOOL, |yaml| scripted(yaml, |turn| relay(turn).after(SECOND / 10)).t(find))
        .await;
}
