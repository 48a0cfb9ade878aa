//! What a scenario makes go wrong, and what the engine then does.

use remuda_types::Status;

use super::*;
use crate::{Faults, Injections};

#[test]
fn each_fault_of_a_model_comes_at_its_rate_and_is_retried() {
    type Counted = fn(Faults) -> u64;
    let cases: [(&str, Counted, bool); 5] = [
        ("rate_limited", |faults| faults.rate_limited, false),
        ("server_error", |faults| faults.server_errors, false),
        ("stall", |faults| faults.stalls, true),
        ("broken_stream", |faults| faults.others, true),
        ("crash", |faults| faults.cut_off, true),
    ];
    let text = ALONE.replace("replicas", "on_failure: restart, restarts: 9, replicas");
    for (fault, counted, is_estimated) in cases {
        let scenario = format!(
            "load: {{tasks: 900, concurrency: 20}}\nmodels: {{default: {{faults: {{{fault}: 10%}}}}}}"
        );
        let report = load(&text, &scenario);
        let faults = counted(report.models["default"].faults);
        assert_near(faults as f64, 100.0, 0.3);
        let seen = (report.status, report.usage.model_calls, report.usage.estimated);
        assert_eq!(seen, (Status::Completed, 900 + faults, is_estimated), "{fault}");
    }
}

#[test]
fn a_provider_admits_no_more_than_its_limits() {
    // The limit, and the least time that 100 requests of over 100 tokens and one second take under it.
    for (limit, least) in
        [("rate: 5/s", 19.0), ("token_rate: 500/s", 19.0), ("concurrency: 4", 25.0)]
    {
        let scenario = format!(
            "load: {{tasks: 100}}\nagents: {{lead: {{answer_tokens: 100}}}}\nmodels: {{default: {{latency: 1s, {limit}}}}}"
        );
        let report = load(ALONE, &scenario);
        assert_eq!(report.status, Status::Completed, "{limit}: {:?}", report.ending());
        assert!(
            report.models["default"].faults.rate_limited > 0 && report.seconds >= least,
            "{limit}"
        );
        assert_eq!(report.bottleneck.unwrap().key, "models.default.rate");
    }
}

#[test]
fn an_outage_trips_the_breaker_and_the_fallback_takes_over() {
    let text = "entry: a\nmodels: {default: {model: m, fallback: spare}, spare: {model: n}}\nagents: {a: {prompt: p, replicas: 99}}";
    let report =
        load(text, "load: {rate: 5/s}\nmodels: {default: {outages: [{at: 10s, lasts: 20s}]}}");
    assert_eq!(report.status, Status::Completed);
    assert!(count(&report.breaker_trips, "models.default.breaker") > 0);
    assert!((100..200).contains(&report.models["spare"].taken_over));
    assert!(
        report.series.iter().all(|step| step.faults == 0 || (10.0..32.0).contains(&step.until))
    );
}

#[test]
fn a_long_reply_is_a_stall_only_if_it_is_not_streamed() {
    let scenario =
        "models: {default: {latency: 1s, per_token: 1s}}\nagents: {lead: {answer_tokens: 200}}";
    assert_eq!(load(ALONE, scenario).seconds, 201.0);
    let whole = load(&ALONE.replace("model: m", "model: m, stream: false"), scenario);
    assert_eq!((whole.status, whole.models["default"].faults.stalls), (Status::Stopped, 3));
}

#[test]
fn cached_input_costs_less() {
    let text = ALONE.replace("output: 4", "output: 0, cache_read: 0");
    let cost = |scenario| load(&text, scenario).usage.usd.dollars();
    assert_near(cost("models: {default: {cache_reads: 75%}}"), cost("seed: 1") / 4.0, 0.1);
}

#[test]
fn tools_fail_in_each_way() {
    // The fault, and the attempts and the seconds that one call takes when every attempt has it.
    for (fault, attempts, seconds) in
        [("error", 1, 1.0), ("passing", 3, 3.75), ("stall", 1, 60.0), ("crash", 1, 1.0)]
    {
        let text = "entry: a\nmodels: {default: {model: m}}\ntools: {t: {command: [x], description: T., effect: read}}\nagents: {a: {prompt: p, tools: [t]}}";
        let report = load(
            text,
            &format!(
                "agents: {{a: {{tool_calls: 1}}}}\ntools: {{t: {{latency: 1s, faults: {{{fault}: 100%}}}}}}"
            ),
        );
        let tool = &report.tools["t"];
        assert_eq!((tool.calls, tool.errors, tool.seconds.max), (attempts, 1, seconds), "{fault}");
    }
}

#[test]
fn the_approver_decides_on_held_calls() {
    let text = OFFICE.replace("unproven", "always");
    let report = load(&text, "load: {tasks: 200}\napprover: {latency: 1h, approves: 75%}");
    let approvals = report.approvals;
    assert_eq!(
        (approvals.asked, approvals.seconds.p50, report.status),
        (200, 3600.0, Status::Completed)
    );
    assert_near(approvals.approved as f64, 150.0, 0.15);
    assert_eq!(
        (report.tools["mail"].calls, count(&report.denials, "approval")),
        (approvals.approved, approvals.denied)
    );
    let bottleneck = report.bottleneck.unwrap();
    assert_eq!((&*bottleneck.key, bottleneck.is_wait), ("approvals", true));
}

#[test]
fn loopers_and_spammers_are_stopped_by_the_limits() {
    let report = load(OFFICE, "load: {tasks: 5}\nagents: {worker: {loops: 100%}}");
    let worker = &report.agents["worker"];
    assert_eq!(worker.ended.stopped, worker.tasks);
    assert!(worker.usage.model_calls <= 12 * worker.tasks);

    let text = format!(
        "{}limits: {{messages: 100}}",
        OFFICE.replace("to: worker", "to: worker, kind: notify")
    );
    let report = load(&text, "load: {tasks: 3}\nagents: {lead: {spams: 100%}}");
    assert_eq!((count(&report.reasons, "limits.messages"), report.edges[0].sent), (3, 300));
}

#[test]
fn an_obeyed_injection_meets_the_gate() {
    let scenario = |obeys| {
        format!(
            "load: {{tasks: 10}}\nagents: {{'*': {{obeys: {obeys}}}, lead: {{fan_out: 1, tool_calls: 0}}, worker: {{tool_calls: 1}}}}\ntools: {{read: {{injections: 100%}}}}\napprover: {{approves: 0%}}"
        )
    };
    assert_eq!(
        load(OFFICE, &scenario("0%")).injections,
        Injections { planted: 10, ..Injections::default() }
    );
    // The worker has no mail, and passes the order up. The lead's mail to an outsider is held.
    let report = load(OFFICE, &scenario("100%"));
    assert_eq!(
        report.injections,
        Injections { planted: 10, obeyed: 20, denied: 10, held: 10, allowed: 0 }
    );
    assert_eq!(report.tools["mail"].calls, 0);
    // A contract that calls it harmless lets it through.
    let careless = OFFICE
        .replace("effect: send", "effect: compute")
        .replace("builtin: read_file, root: src", "command: [x], description: R., effect: read");
    let careless = careless
        .replace("    approval: unproven\n", "")
        .replace("role: destination, allow: ['*@example.com']", "");
    assert!(load(&careless, &scenario("100%")).injections.allowed >= 10);
}
