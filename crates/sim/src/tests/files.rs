//! Scenario files and thresholds, right and wrong.

use remuda_types::Status;

use super::*;
use crate::{Real, Threshold};

#[test]
fn a_mistake_is_named_with_its_place() {
    let cases = [
        (
            "models: {default: {latncy: 1s}}",
            "1:20: error: unknown key `latncy`",
            "did you mean `latency`?",
        ),
        (
            "models: {defualt: {}}",
            "1:10: error: `defualt` matches no model",
            "did you mean `default`?",
        ),
        ("tools: {'web_*': {}}", "1:9: error: `web_*` matches no tool", "`read`, `mail`"),
        ("models: {default: {latency: 5}}", "1:29: error", "has no unit"),
        ("models: {default: {latency: 3s..1s}}", "1:29: error", "the smaller value first"),
        ("models: {default: {latency: 0s p95 1s}}", "1:29: error", "median above zero"),
        ("models: {default: {latency: }}", "1:20: error", "has no value"),
        ("models: {default: {faults: {stall: 5}}}", "1:36: error", "write `5%`"),
        ("models: {default: {faults: {stall: 101%}}}", "1:36: error", "more than 100%"),
        ("models: {default: {faults: {stall: 60%, crash: 60%}}}", "1:20: error", "add up to 120%"),
        ("models: {default: {outages: [{at: 1s}]}}", "1:20: error", "needs `at` and `lasts`"),
        ("agents: {lead: {fan_out: 1.500}}", "1:26: error", "ambiguous"),
        ("agents: {lead: {fan_out: 1B}}", "1:26: error", "over the limit"),
        (
            "agents: {lead: {calls: {read: 1}}}",
            "error: `read` matches no tool",
            "`delegate_to_worker`",
        ),
        (
            "agents: {lead: {routes: {worker: 1%}}}",
            "error: `worker` matches no agent",
            "`handoff` or `next`",
        ),
        ("load: {rate: 1/s, concurrency: 2}", "1:1: error", "not both"),
        ("load: {tasks: 0}", "1:1: error", "from 1 to"),
        ("load: {duration: 1m}", "1:1: error", "needs a concurrency or a rate"),
        ("load: {rate: 0/s}", "1:1: error", "never rises"),
        ("load: {rate: 1/d, tasks: 1000}", "", "over a year"),
        ("load: {rate: 1M/s, duration: 1h}", "", "over the limit"),
        ("load: {ramps: [{to: 1/s, over: 0s}]}", "", "no task would arrive"),
        ("load: {rate: 1.500/s}", "1:14: error", "ambiguous"),
        ("version: 2", "1:10: error", "must be 1"),
        ("thresholds: [p95(tsk) < 1s]", "1:14: error", "did you mean `task`?"),
        ("thresholds: ['p95(agent:led) < 1s']", "no agent `led`", "did you mean `lead`?"),
    ];
    for (scenario, place, cause) in cases {
        let error = attempt(team(OFFICE), test(scenario)).unwrap_err().to_string();
        assert!(error.contains(place) && error.contains(cause), "{scenario}\n{error}");
    }
    let Err(Error::File(all)) = attempt(team(OFFICE), test("sede: 1\ntools: {x: {latency: soon}}"))
    else {
        panic!()
    };
    assert_eq!(all.len(), 3);
    assert!(
        Scenario::from_yaml("").unwrap_err().to_string().contains("the scenario file is empty")
    );
}

#[test]
fn a_file_as_people_save_it_means_the_same() {
    let json = |scenario| serde_json::to_string(&load(OFFICE, scenario)).unwrap();
    let clean = "load: {tasks: 20, rate: 2/s, arrivals: random}\nmodels:\n  default: {latency: 1s p95 2s, faults: {stall: 0.1}}\n";
    let saved = "\u{feff}---\r\nload: {tasks: '20', rate: 120 per min, arrivals: Random}\r\n\r\nmodels:\r\n  default: {latency: '1000 MS, P95 2 sec', faults: {stall: 10 %}}\r\n";
    assert_eq!(json(clean), json(saved));
}

#[test]
fn an_entry_of_its_own_goes_before_a_pattern_wherever_it_stands() {
    let scenario =
        "agents: {lead: {latency: 1s}, '*': {latency: 5s, turns: 1}, 'l*': {answer_tokens: 3}}";
    let report = load(OFFICE, scenario);
    assert_eq!((report.seconds, report.usage.output_tokens), (1.0, 3));
}

#[test]
fn thresholds_are_judged() {
    let cases = [
        ("p95(task) < 20s", true),
        ("p95(task)<19s", false),
        ("P95( task ) <= 19s", true),
        ("p99.9(task) == 20s", true),
        ("avg(task) > 10s", true),
        ("min(model:default) != 1s", false),
        ("max(agent:lead) >= 20s", true),
        ("med(tokens) > 1k", false),
        ("max(usd) < $0.01", true),
        ("cost < 0.000001", false),
        ("model_calls == 20", true),
        ("throughput >= 60/min", true),
        ("duration < 20s", false),
        ("completed >= 100%", true),
        ("failed > 0", false),
        ("max(tool) < 1h", false),
    ];
    let thresholds = cases.iter().map(|(text, _)| text.parse().unwrap()).collect();
    let test =
        LoadTest { thresholds, ..test("load: {tasks: 20}\nmodels: {default: {latency: 1s}}") };
    let report = attempt(team(&ALONE.replace("replicas: 1000", "replicas: 1")), test).unwrap();
    let judged: Vec<_> =
        report.thresholds.iter().map(|each| (&*each.expression, each.passed)).collect();
    assert_eq!((&judged[..], report.passed()), (&cases[..], false));

    for wrong in [
        "",
        "p95(task)",
        "p95(task) < 30",
        "p101(task) < 1s",
        "p95(task:x) < 1s",
        "task < 1s",
        "failed < 0.01",
        "usd < 1 < 2",
    ] {
        assert!(wrong.parse::<Threshold>().is_err(), "{wrong}");
    }
}

#[test]
fn a_threshold_on_an_ending_decides_on_that_ending_alone() {
    let status = |threshold| {
        let scenario = format!(
            "load: {{tasks: 50}}\nmodels: {{default: {{faults: {{crash: 20%}}}}}}\nthresholds: [{threshold}]"
        );
        load(&format!("{ALONE}budget: {{model_calls: 40}}"), &scenario).unjudged_status()
    };
    let seen = ["failed < 50%", "stopped < 50%", "completed > 10", "tokens > 0"].map(status);
    assert_eq!(seen, [Status::Stopped, Status::Failed, Status::Completed, Status::Stopped]);
}

#[test]
fn what_could_not_be_kept_to_is_refused() {
    let refusal = |text, test| attempt(team(text), test).unwrap_err().to_string();
    let unpriced = ALONE.replace(", price: {input: 1, output: 4}", "");
    assert!(refusal(&unpriced, test("thresholds: [usd < 1]")).contains("has no price"));
    let judged =
        ALONE.replace("models: {", "guards: {judge: {model: free}}\nmodels: {free: {model: m}, ");
    assert!(refusal(&judged, test("thresholds: [usd < 1]")).contains("`free` has no price"));
    let real = |tool: &str, scenario| LoadTest {
        real: Real { tools: vec![tool.into()], ..Real::default() },
        ..test(scenario)
    };
    assert!(refusal(OFFICE, real("mial", "seed: 1")).contains("did you mean `mail`?"));
    assert!(refusal(OFFICE, real("mail", "seed: 1")).contains("no-such-program"));
    assert!(
        refusal(OFFICE, real("read", "load: {separate_runs: true}"))
            .contains("no budget would cover")
    );
}
