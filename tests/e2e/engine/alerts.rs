//! Alerts are events, by rules that a team can set, and change nothing in the run.

use std::time::Duration;

use remuda::{EventKind, Step, Turn};

use super::support::*;

/// `lead` makes `count` calls of `tool` in each of so many turns, and has an answer.
async fn busy(top: &str, tool: &'static str, count: usize, turns: usize, each: Duration) -> Ran {
    let yaml = format!("{top}; agents: {{lead: {{prompt: p, tools: [look], replicas: 1}}}}");
    let script = move |turn: &Turn| match turn.number() {
        number if number == turns => Step::say("done"),
        number => (0..count)
            .fold(onward("look", turn), |step, at| step.and_call(tool, task(number * count + at)))
            .after(each),
    };
    let ran = scripted(&yaml, script).run("go").await;
    assert_eq!(ran.answer(), "done");
    let events = ran.events.iter().filter_map(|event| match &event.kind {
        EventKind::Alerted(alert) => Some(alert),
        _ => None,
    });
    assert!(events.eq(&ran.alerts));
    ran
}

#[tokio::test(start_paused = true)]
async fn a_burst_of_calls_by_one_agent_raises_one_alert() {
    let ran = busy("", "look", 60, 6, SECOND).await;
    assert_eq!(ran.alerted(), ["alerts.calls"]);
    has(&ran.alerts[0].message, &["`lead`", "300"]);
    assert_eq!(busy("", "look", 60, 6, 20 * SECOND).await.alerted(), [""; 0]);
    assert_eq!(
        busy("alerts: {calls: 5/s}", "look", 4, 1, SECOND).await.alerted(),
        ["alerts.calls"]
    );
    assert_eq!(busy("alerts: {calls: 6/s}", "look", 4, 1, SECOND).await.alerted(), [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn a_burst_of_denials_raises_one_alert_in_each_period() {
    for (top, count, turns, alerts) in
        [("", 20, 1, 0), ("", 50, 1, 1), ("alerts: {denials: 2/s}", 3, 2, 2)]
    {
        let ran = busy(top, "mail", count, turns, 5 * SECOND).await;
        assert_eq!(ran.alerted(), vec!["alerts.denials"; alerts], "{top} {count}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_pace_that_will_empty_the_pool_early_raises_one_alert() {
    for (more, turns, each, alerts) in [
        ("", 15, SECOND, 1),
        ("", 8, SECOND, 0),
        ("", 15, MINUTE, 0),
        ("alerts: {burn: 15m}", 15, MINUTE, 1),
    ] {
        let ran =
            busy(&format!("budget: {{model_calls: 20}}; {more}"), "look", 0, turns, each).await;
        assert_eq!(ran.alerted(), vec!["alerts.burn"; alerts], "{more} {turns} {each:?}");
        ran.alerts.iter().for_each(|alert| has(&alert.message, &["budget.model_calls"]));
    }
}

#[tokio::test(start_paused = true)]
async fn a_batch_is_alerted_early_if_it_is_on_course_to_run_out_and_only_then() {
    let script = |turn: &Turn| relay(turn).after(SECOND);
    let ran = scripted("budget: {model_calls: 60}", script).batch(100).await;
    assert_eq!(ran.alerted(), ["alerts.burn"]);
    has(&ran.alerts[0].message, &["60 of the 100"]);
    let raised = ran.events.iter().find(|event| matches!(event.kind, EventKind::Alerted(_)));
    assert!(raised.unwrap().at <= 2 * SECOND);
    assert_eq!(scripted("budget: {model_calls: 100}", script).batch(100).await.alerted(), [""; 0]);
}
