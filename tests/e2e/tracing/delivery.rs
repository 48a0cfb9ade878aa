//! No span is lost to a receiver that answers, and no run waits for one that does not.

use std::time::Duration;

use remuda::{Step, Telemetry, Turn};
use tokio::time::Instant;

use super::{
    Backend,
    receiver::{Mood, Receiver},
};
use crate::engine::support::*;

const CONTENT: (&str, &str) = ("OTEL_INSTRUMENTATION_GENAI_CAPTURE_CONTENT", "true");

#[tokio::test(flavor = "multi_thread")]
async fn every_span_of_a_thousand_agents_arrives_over_each_transport() {
    let agents: String =
        (0..1000).map(|at| format!("w{at}: {{prompt: w, tools: [look]}}, ")).collect();
    let edges = (0..1000).map(|at| format!("{{from: boss{}, to: w{at}}}, ", at / 50));
    let edges: String =
        edges.chain((0..20).map(|at| format!("{{from: lead, to: boss{at}}}, "))).collect();
    let yaml = format!(
        "budget: {{tokens: 100000000, model_calls: 9999, tool_calls: 9999}}; agents: {{{agents}}}; edges: [{edges}]"
    );
    for grpc in [false, true] {
        let backend =
            Backend::on(Receiver::start(grpc, None, |_| Mood::Slow(Duration::from_millis(5))), &[]);
        let (ran, spans) = backend.run(scripted(&yaml, relay), "go").await;
        ran.answer();
        let counts = ["invoke_workflow", "invoke_agent", "chat", "execute_tool"]
            .map(|name| spans.all(name).len());
        assert_eq!((counts, spans.roots().len()), ([1, 1021, 2042, 2020], 1));
        assert_eq!(backend.telemetry.flush().await.metrics_lost, None);
        let metrics = &backend.receiver.got().metrics;
        let series = ["gen_ai.invoke_agent.tool_calls", "gen_ai.execute_tool.duration"];
        assert_eq!(series.map(|name| metrics[name].len()), [1021, 2001]);
    }
}

/// A batch whose spans come to about 48 KiB for each input.
async fn bulky(backend: &Backend, inputs: usize) -> Ran {
    let script = |_: &Turn| Step::say("|".repeat(16 << 10));
    let yaml = "budget: {model_calls: 9999}; limits: {live_inputs: 8}; models: {default: {max_output_tokens: 9999}}";
    backend.trace(scripted(yaml, script)).batch(inputs).await
}

#[tokio::test]
async fn a_slow_receiver_holds_new_work_back_and_loses_nothing() {
    let mood = |nth| if nth < 3 { Mood::Slow(2 * SECOND) } else { Mood::Take };
    let backend = Backend::on(Receiver::start(false, None, mood), &[CONTENT]);
    let delivered = || backend.telemetry.delivery().delivered;
    let latecomer = async {
        until("no backlog came", || delivered() > 0 && backend.telemetry.congestion().is_some())
            .await;
        let before = delivered();
        let ran = backend.trace(scripted("", relay)).run("go").await;
        assert!(delivered() > before, "it did not wait");
        ran
    };
    let (ran, late) = tokio::join!(bulky(&backend, 150), latecomer);
    backend.spans().check(&[ran.events, late.events].concat());
}

#[tokio::test]
async fn a_receiver_that_never_answers_costs_spans_and_neither_time_nor_memory() {
    let backend = Backend::on(Receiver::start(false, None, |_| Mood::Hang), &[CONTENT]);
    bulky(&backend, 600).await.ended(remuda::Status::Completed, "");
    let before = backend.telemetry.delivery();
    assert!(before.queued < 750 && before.lost + before.queued == 1801, "{before:?}");
    assert!(backend.telemetry.congestion().is_none());
    let began = Instant::now();
    let after = backend.telemetry.flush_within(SECOND / 5);
    assert_eq!((after.lost, after.queued, after.delivered), (1801, 0, 0));
    drop(backend);
    assert!(began.elapsed() < Telemetry::LONGEST_FLUSH / 2);
}

#[tokio::test]
async fn each_answer_is_retried_or_counted() {
    type Moods = fn(usize) -> Mood;
    let cases: [(Moods, _, _); 4] = [
        (|nth| if nth < 2 { Mood::Status(503) } else { Mood::Take }, (3, 0), ""),
        (|_| Mood::Status(401), (0, 3), "answered"),
        (|_| Mood::Reject(2), (1, 2), "rejected some of them: too old"),
        (|_| Mood::Page, (0, 3), "web page"),
    ];
    for (grpc, (mood, counts, why)) in
        [false, true].into_iter().flat_map(|grpc| cases.map(|case| (grpc, case)))
    {
        let backend =
            Backend::on(Receiver::start(grpc, None, mood), &[("OTEL_BSP_SCHEDULE_DELAY", "60000")]);
        backend.trace(scripted("", relay)).run("go").await;
        let delivery = backend.telemetry.flush().await;
        assert_eq!(
            ((delivery.delivered, delivery.lost), delivery.why.is_some()),
            (counts, counts.1 > 0),
            "{delivery:?}"
        );
        has(&delivery.why.unwrap_or_default(), &[why]);
    }
}

#[tokio::test]
async fn over_grpc_an_exhausted_resource_is_retried_only_with_a_wait_and_an_answer_may_be_packed() {
    // A `RetryInfo` of one millisecond.
    const WAIT: &str = "CAgaMgoodHlwZS5nb29nbGVhcGlzLmNvbS9nb29nbGUucnBjLlJldHJ5SW5mbxIGCgQQwIQ9";
    for (first, counts) in [
        (Mood::Exhausted(Some(WAIT)), (3, 0)),
        (Mood::Exhausted(None), (0, 3)),
        (Mood::Reject(2), (1, 2)),
    ] {
        let receiver =
            Receiver::start(true, None, move |nth| if nth == 0 { first } else { Mood::Take });
        let variables =
            [("OTEL_BSP_SCHEDULE_DELAY", "60000"), ("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip")];
        let backend = Backend::on(receiver, &variables);
        backend.trace(scripted("", relay)).run("go").await;
        let delivery = backend.telemetry.flush().await;
        assert_eq!((delivery.delivered, delivery.lost), counts, "{delivery:?}");
    }
}

#[tokio::test]
async fn metrics_outlast_a_busy_receiver_and_a_timeout_of_zero_is_none() {
    let backend = Backend::new(&[("OTEL_EXPORTER_OTLP_TIMEOUT", "0")]);
    backend.receiver.got().metrics_moods = vec![Mood::Status(503); 2];
    backend.trace(scripted("", relay)).run("go").await;
    assert_eq!(backend.telemetry.flush().await.metrics_lost, None);
    assert!(!backend.receiver.got().metrics.is_empty());
}

#[tokio::test]
async fn rejected_metrics_are_reported_until_later_ones_make_up_for_them() {
    for (grpc, rejected, temporality, lost) in [
        (false, 2, "cumulative", [true, false]),
        (true, 2, "delta", [true, true]),
        (false, 0, "delta", [false, false]),
    ] {
        let variables = [("OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE", temporality)];
        let backend = Backend::on(Receiver::start(grpc, None, |_| Mood::Take), &variables);
        backend.receiver.got().metrics_moods = vec![Mood::Reject(rejected)];
        for is_lost in lost {
            backend.trace(scripted("", relay)).run("go").await;
            let why = backend.telemetry.flush().await.metrics_lost;
            let expected = is_lost.then_some(true);
            assert_eq!(why.map(|why| why.ends_with("rejected some of them: too old")), expected);
        }
    }
}

#[tokio::test]
async fn a_flush_that_begins_during_another_sends_its_own_metrics() {
    let backend = Backend::new(&[("OTEL_TRACES_EXPORTER", "none")]);
    backend.receiver.got().metrics_moods = vec![Mood::Slow(SECOND / 2)];
    backend.trace(scripted("", relay)).run("one").await;
    let later = async {
        until("no metrics came", || !backend.receiver.got().requests.is_empty()).await;
        backend.trace(scripted("", relay)).run("two").await;
        backend.telemetry.flush().await
    };
    tokio::join!(backend.telemetry.flush(), later);
    assert_eq!(backend.receiver.got().metrics["gen_ai.client.inference.duration"][0].1, 2.0);
}

#[tokio::test]
async fn spans_outlast_a_request_that_times_out() {
    let receiver =
        Receiver::start(false, None, |nth| if nth == 0 { Mood::Hang } else { Mood::Take });
    Backend::on(receiver, &[("OTEL_EXPORTER_OTLP_TRACES_TIMEOUT", "500")])
        .run(scripted("", relay), "go")
        .await;
}

#[tokio::test]
async fn dropping_the_last_handle_flushes() {
    let receiver = Receiver::http();
    let telemetry = receiver.telemetry(&[("OTEL_BSP_SCHEDULE_DELAY", "600000")]);
    let events = scripted("", relay).with(|team| team.telemetry(telemetry)).run("go").await.events;
    receiver.spans().check(&events);
}
