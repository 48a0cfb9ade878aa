//! The limits that all callers of a provider share: rates, one cool-down, and retries.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use remuda::{EventKind, Status, Step, Turn};
use remuda_mock::Response;
use tokio::time::Instant;

use super::support::*;

const FIFTY_WORKERS: &str =
    "agents: {worker: {prompt: worker, replicas: 50}}; edges: [{from: lead, to: worker}]";

#[tokio::test(start_paused = true)]
async fn a_models_rate_holds_in_any_period_over_all_agents_and_runs() {
    let yaml = format!("{FIFTY_WORKERS}; models: {{default: {{rate: 5/s}}}}");
    let rig = scripted(&yaml, opening(fan("delegate_to_worker", 23), SECOND / 10)).build();
    let (one, two) = tokio::join!(rig.run("one"), rig.run("two"));
    let mut times = [one.departures(), two.departures()].concat();
    times.sort();
    assert_eq!((one.agents["worker"].completed, two.agents["worker"].completed), (23, 23));
    assert!(times.windows(6).all(|six| six[5] - six[0] >= SECOND), "{times:?}");
    assert!(times[49] < 11 * SECOND, "{times:?}");
}

#[tokio::test(start_paused = true)]
async fn a_token_rate_holds_and_gives_back_what_a_call_did_not_use() {
    let yaml = "models: {default: {token_rate: 10k/min, max_output_tokens: 2000}}";
    let ran = scripted(yaml, |_| Step::say("word".repeat(400)).after(SECOND)).batch(60).await;
    let (times, each) = (ran.departures(), ran.usage.tokens() / 60);
    for &from in &times {
        let within = times.iter().filter(|&&at| (from..from + MINUTE).contains(&at)).count();
        assert!(within as u64 * each <= 10_000, "{within} calls of {each} from {from:?}");
    }
    // At the size of their reservations they would take a quarter of an hour.
    assert!(ran.completed() == 60 && ran.elapsed < 4 * MINUTE, "{:?}", ran.elapsed);

    let ran = scripted("models: {default: {token_rate: 1k/min}}", relay).run("go").await;
    assert_eq!(ran.answer(), "lead[go]", "a reservation above the whole rate still leaves");
}

#[tokio::test(start_paused = true)]
async fn a_long_line_for_the_rate_is_no_stall_and_uses_no_inputs_time() {
    let ran = scripted("models: {default: {rate: 1/5min}}", relay).batch(12).await;
    assert_eq!((ran.completed(), ran.elapsed.as_secs() / 60), (12, 55));
}

/// A provider that admits five requests in any `period`, and otherwise says how long to wait.
fn five_in(period: Duration) -> impl Fn() -> Result<(), Duration> {
    let admitted = Mutex::new(Vec::<Instant>::new());
    move || {
        let mut admitted = admitted.lock().unwrap();
        admitted.retain(|at| at.elapsed() < period);
        if admitted.len() == 5 {
            return Err(period.saturating_sub(admitted[0].elapsed()));
        }
        admitted.push(Instant::now());
        Ok(())
    }
}

/// Requires that all 50 workers finished once, with few requests and none during a cool-down.
fn assert_orderly(ran: &Ran, least_wait: Duration) {
    assert_eq!((ran.answer().matches("worker[").count(), ran.agents["worker"].tasks), (50, 50));
    // 52 are served, the first rush turns up to 46 away, and each period a few more.
    assert!((53..160).contains(&ran.usage.model_calls), "{:?}", ran.usage);
    assert_eq!(ran.alerted(), [""; 0]);
    let mut cool_until = Duration::ZERO;
    for event in &ran.events {
        match event.kind {
            EventKind::ModelFailed { .. } => cool_until = event.at + least_wait,
            EventKind::ModelRequested { .. } => assert!(event.at >= cool_until, "{event:?}"),
            _ => {}
        }
    }
}

#[tokio::test(start_paused = true)]
async fn fifty_workers_finish_on_a_provider_that_admits_five_a_second() {
    let (admit, script) = (five_in(SECOND), opening(fan("delegate_to_worker", 50), SECOND / 2));
    let limited = move |turn: &Turn| match admit() {
        Ok(()) => script(turn),
        Err(_) => Step::fail(429).after(SECOND / 50),
    };
    let ran = scripted(FIFTY_WORKERS, limited).run("go").await;
    assert_orderly(&ran, SECOND / 4);
    assert!(ran.elapsed < 30 * SECOND, "{:?}", ran.elapsed);
}

#[tokio::test]
async fn fifty_workers_share_the_cool_down_that_retry_after_asks_for() {
    const PERIOD: Duration = Duration::from_millis(100);
    let (admit, answer) = (five_in(PERIOD), wire_opening(wire_fan("delegate_to_worker", 50)));
    let ran = wired(FIFTY_WORKERS, move |request| match admit() {
        Ok(()) => answer(request),
        Err(_) => Response::status(429, "slow down").header("retry-after", PERIOD.as_secs_f64()),
    })
    .run("go")
    .await;
    // An event is stamped a little after the cool-down begins, so half of it is what can be required.
    assert_orderly(&ran, PERIOD / 2);
    assert_eq!(ran.mock().calls() as u64, ran.usage.model_calls);
    let waits = picked!(ran, "worker", ModelFailed { retry_in } => retry_in.unwrap());
    assert!(waits.iter().all(|&wait| wait >= PERIOD) && waits.iter().any(|&wait| wait != waits[0]));
}

#[tokio::test(start_paused = true)]
async fn one_agents_429_holds_back_another_run_but_not_another_model() {
    let yaml =
        "models: {other: {}}; agents: {w: {prompt: p, model: other}}; edges: [{from: lead, to: w}]";
    let script = |turn: &Turn| match (turn.agent(), turn.task(), turn.number(), turn.attempt()) {
        ("lead", "limited", 0, 0) => Step::fail(429).after(SECOND),
        ("lead", "bystander", 0, _) => relay(turn).after(SECOND * 11 / 10),
        _ => relay(turn),
    };
    let rig = scripted(yaml, script).build();
    let (_, bystander) = tokio::join!(rig.run("limited"), rig.run("bystander"));
    let [_, other_model, same_model] = bystander.departures()[..] else { panic!("three calls") };
    assert!(other_model < SECOND * 12 / 10 && same_model > SECOND * 13 / 10, "{same_model:?}");
}

#[tokio::test(start_paused = true)]
async fn a_provider_that_only_says_429_gets_few_requests_and_finished_work_is_kept() {
    let requests = Arc::new(Count::default());
    let script =
        move |turn: &Turn| if requests.next() < 20 { relay(turn) } else { Step::fail(429) };
    let ran = scripted("", script).batch(100).await;
    ran.ended(Status::Failed, "429");
    assert!(ran.completed() == 20 && ran.usage.model_calls < 60, "{:?}", ran.usage);
}

#[tokio::test(start_paused = true)]
async fn retries_are_a_share_of_first_attempts_over_all_agents() {
    // Twenty retries are allowed before any is earned.
    for (share, retries) in [("retry_share: 10%", 30), ("", 120), ("retry_share: 300%", 200)] {
        let yaml = format!("breakers: {{enabled: false}}; models: {{default: {{{share}}}}}");
        let ran = scripted(&yaml, |_| Step::fail(500)).batch(100).await;
        assert_eq!(ran.usage.model_calls, 100 + retries, "{share}");
        let names_it =
            |row: &remuda::InputReport| row.reason.as_ref().unwrap().contains("retry_share");
        assert_eq!(ran.results.iter().any(names_it), retries < 200);
    }
}
