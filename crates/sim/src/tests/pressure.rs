//! Shapes of load, the budget, and what the report makes of them.

use std::time::Duration;

use remuda_types::Status;

use super::*;
use crate::{Shape, tally::Histogram};

const TWO_SECONDS: &str = "models: {default: {latency: 2s}}\n";

#[test]
fn tasks_arrive_as_the_shape_says() {
    // The load, and then its tasks, its seconds and the most under way.
    let cases = [
        ("{}", 1, 2.0, 1),
        ("{tasks: 500}", 500, 2.0, 500),
        ("{tasks: 100, concurrency: 10}", 100, 20.0, 10),
        ("{concurrency: 3}", 30, 20.0, 3),
        ("{concurrency: 5, duration: 1m}", 150, 60.0, 5),
        ("{tasks: 10, rate: 0.4/s}", 10, 24.5, 1),
        ("{rate: 6/min, duration: 1h}", 360, 3592.0, 1),
    ];
    for (shape, tasks, seconds, peak) in cases {
        for runs in ["", "separate_runs: true, "] {
            let report = load(ALONE, &format!("{TWO_SECONDS}load: {{{runs}{}", &shape[1..]));
            let seen = (
                report.tasks.ended.completed,
                report.tasks.total,
                report.seconds,
                report.tasks.peak,
            );
            assert_eq!(
                (seen, report.tasks.seconds.max),
                ((tasks, tasks, seconds, peak), 2.0),
                "{runs}{shape}"
            );
        }
    }
}

#[test]
fn a_ramp_rises_holds_and_falls() {
    let ramps = "ramps: [{to: 10/s, over: 64s}, {to: 10/s, over: 32s}, {to: 0/s, over: 32s}]";
    let report = load(ALONE, &format!("{TWO_SECONDS}load: {{{ramps}}}"));
    let by = |end: f64| {
        report.series.iter().filter(|step| step.until <= end).map(|step| step.arrived).sum::<u64>()
    };
    // The first arrives at once, so each count has one more than the area under the rate.
    assert_eq!([by(32.0), by(64.0), by(96.0), by(200.0)], [81, 321, 641, 800]);
    let held = report.series.iter().find(|step| step.until == 80.0).unwrap();
    assert_eq!(
        (held.under_way, held.in_flight, held.queued, held.p95),
        (20.0, 20.0, 0.0, Some(2.0))
    );

    let random = load(ALONE, &format!("{TWO_SECONDS}load: {{{ramps}, arrivals: random}}"));
    assert_near(random.tasks.total as f64, 800.0, 0.15);
    assert!(random.tasks.peak > report.tasks.peak);
}

#[test]
fn a_task_that_the_engine_takes_up_late_is_timed_from_its_arrival() {
    let text = format!("{ALONE}limits: {{live_inputs: 1}}");
    let report = load(&text, &format!("{TWO_SECONDS}load: {{tasks: 100, rate: 1/s}}"));
    assert_eq!((report.tasks.seconds.min, report.tasks.seconds.max), (2.0, 101.0));
}

#[test]
fn the_bottleneck_is_the_innermost_queue() {
    let text = |[limits, model, worker, edge]: [&str; 4]| {
        format!(
            "entry: lead\nlimits: {{{limits}}}\nmodels: {{default: {{model: m, concurrency: 999}}, small: {{model: m, {model}}}}}\n\
             tools: {{t: {{command: [x], description: T., effect: read}}}}\n\
             agents: {{lead: {{prompt: p, replicas: 999}}, worker: {{prompt: p, model: small, tools: [t], {worker}}}}}\n\
             edges: [{{from: lead, to: worker, {edge}}}]"
        )
    };
    let (wide, many) = ("concurrency: 999", "replicas: 999");
    let cases = [
        (["", wide, "replicas: 4", ""], "", "agents.worker.replicas"),
        (["live_inputs: 30", wide, "replicas: 4", ""], "", "agents.worker.replicas"),
        (["live_inputs: 5", wide, many, ""], "", "limits.live_inputs"),
        (["", "concurrency: 4", many, ""], "", "models.small.concurrency"),
        (["live_inputs: 30", "concurrency: 4", "replicas: 8", ""], "", "models.small.concurrency"),
        (["", "concurrency: 999, rate: 2/s", "replicas: 8", ""], "", "models.small.rate"),
        (["", wide, many, "rate: 2/s"], "", "edges[0].rate"),
        (["", wide, many, ""], "", "agents.worker"),
        (["", wide, many, ""], "tools: {t: {latency: 20s}}", "tools.t"),
    ];
    for (parts, more, key) in cases {
        let scenario = "load: {tasks: 100}\nmodels: {default: {latency: 100ms}, small: {latency: 1s}}\nagents: {lead: {fan_out: 2}, worker: {tool_calls: 1}}";
        let report = load(&text(parts), &format!("{scenario}\n{more}"));
        assert_eq!(report.bottleneck.unwrap().key, key, "{parts:?}");
        assert_near(report.time.iter().map(|part| part.share).sum(), 1.0, 0.001);
        assert!(report.time.iter().all(|part| !part.key.is_empty()), "{:#?}", report.time);
    }
}

#[test]
fn only_the_last_of_parallel_tasks_is_on_the_critical_path() {
    let scenario = "
models: {default: {latency: 1s}}
agents: {lead: {fan_out: 16, tool_calls: 0, turns: 2}, worker: {tool_calls: 1}}
tools: {read: {latency: 2s}}";
    let report = load(OFFICE, scenario);
    // Two turns of the lead, and two rounds of eight workers that take four seconds each.
    let shares: Vec<_> = report.time.iter().map(|part| (part.key.as_str(), part.share)).collect();
    let expected = [
        ("agents.worker.replicas", 0.4),
        ("agents.lead", 0.2),
        ("agents.worker", 0.2),
        ("tools.read", 0.2),
    ];
    assert_eq!((report.seconds, &shares[..]), (10.0, &expected[..]));
    assert_eq!((report.agents["worker"].busy, report.edges[0].wait.mean), (0.8, 2.0));
}

#[test]
fn one_budget_covers_all_tasks_unless_the_runs_are_separate() {
    let faults = "models: {default: {bytes_per_token: 1, faults: {broken_stream: 5%, crash: 2%}}}";
    for budget in ["tokens: 300k", "usd: 0.5", "model_calls: 400", "tool_calls: 200"] {
        let report = load(
            &format!("{OFFICE}budget: {{{budget}}}"),
            &format!("load: {{tasks: 300}}\n{faults}"),
        );
        let allowance = &report.budget[0];
        assert_eq!(
            (report.status, report.reason.as_deref()),
            (Status::Stopped, Some(&*allowance.key))
        );
        assert!(
            (allowance.limit * 0.8..=allowance.limit).contains(&allowance.used),
            "{allowance:?}"
        );
        assert_eq!((report.tasks.ended.total(), report.overruns), (300, 0));
        // Those that were turned away are not counted as quick ones. With no tool calls left,
        // a task can still ask its model.
        let most = if budget.starts_with("tool_calls") { 300 } else { 200 };
        assert!((report.tasks.ended.completed..=most).contains(&report.tasks.seconds.count));
    }
    let report = load(
        &format!("{OFFICE}budget: {{model_calls: 40}}"),
        "load: {tasks: 150, separate_runs: true}",
    );
    assert_eq!(report.status, Status::Completed);
}

#[test]
fn a_run_that_is_out_of_time_takes_no_more_tasks() {
    let report = load(
        &format!("{ALONE}budget: {{time: 25s}}"),
        &format!("{TWO_SECONDS}load: {{tasks: 100, rate: 6/min}}"),
    );
    assert_eq!((report.reason.as_deref(), report.seconds), (Some("budget.time"), 25.0));
    assert_eq!((report.tasks.ended.completed, report.tasks.not_started), (3, 97));
}

#[test]
fn a_closed_load_ends_although_no_time_passes() {
    let text = format!("{ALONE}budget: {{model_calls: 10}}");
    let report = load(&text, "load: {concurrency: 2, duration: 1h}");
    assert_eq!((report.status, report.usage.model_calls), (Status::Stopped, 10));
    assert!(report.notes.iter().any(|note| note.contains("in no time")));
}

#[test]
fn one_seed_gives_one_report() {
    let run = |seed| {
        let mut test =
            test(&std::fs::read_to_string("../../topologies/scenarios/bad-day.yaml").unwrap());
        (test.seed, test.shape) =
            (Some(seed), Shape { tasks: Some(40), concurrency: Some(20), ..Shape::default() });
        serde_json::to_string(&attempt(team(OFFICE), test).unwrap())
            .unwrap()
            .replace(&format!("\"seed\":{seed}"), "")
    };
    assert_eq!(run(7), run(7));
    assert_ne!(run(7), run(8));
}

#[test]
fn real_time_spends_what_virtual_time_predicts() {
    let scenario = "load: {tasks: 8}\nmodels: {default: {latency: 5ms..20ms}}\ntools: {'*': {latency: 0s..9ms}}";
    let [predicted, real] = [false, true]
        .map(|real_time| attempt(team(OFFICE), LoadTest { real_time, ..test(scenario) }).unwrap());
    assert_eq!((predicted.usage, predicted.real_time, real.real_time), (real.usage, false, true));
    assert!(real.seconds > predicted.seconds * 0.8);
}

#[test]
fn a_cancelled_test_reports_what_it_has() {
    for runs in ["false", "true"] {
        let test =
            test(&format!("load: {{concurrency: 4, duration: 300d, separate_runs: {runs}}}"));
        let watch = test.watch.clone();
        let running = std::thread::spawn(|| attempt(team(ALONE), test).unwrap());
        while watch.elapsed() < Duration::from_secs(60) && !running.is_finished() {
            std::thread::yield_now();
        }
        watch.cancel();
        let report = running.join().unwrap();
        assert_eq!(
            (report.status, report.tasks.ended.total()),
            (Status::Cancelled, watch.finished())
        );
        assert!(report.tasks.ended.completed > 10);
    }
}

#[test]
fn spreads_have_the_percentiles_that_they_state() {
    let cases = [("1s..3s", 2.0, 2.9), ("2s p95 6s", 2.0, 6.0), ("1s | 2s | 9s", 2.0, 9.0)];
    for (spread, p50, p95) in cases {
        let seconds = load(
            ALONE,
            &format!("load: {{tasks: 1000}}\nmodels: {{default: {{latency: {spread}}}}}"),
        )
        .tasks
        .seconds;
        assert_near(seconds.p50, p50, 0.1);
        assert_near(seconds.p95, p95, 0.15);
    }
}

#[test]
fn a_histogram_is_within_one_percent() {
    let mut dice = fastrand::Rng::with_seed(1);
    let mut values: Vec<u64> = (0..5000).map(|_| dice.u64(..) >> dice.u32(..64)).collect();
    let mut histogram = Histogram::default();
    values.iter().for_each(|&value| histogram.add(value));
    values.sort_unstable();
    for percent in 1..=100 {
        assert_near(
            histogram.percentile(percent as f64).unwrap(),
            values[percent * 50 - 1] as f64,
            0.01,
        );
    }
}
