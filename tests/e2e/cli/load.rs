//! `remuda load`.

use super::*;

const TOPOLOGIES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../topologies");

/// A team whose model needs a key, and whose tools would leave files behind.
const WRITER: &str = "
version: 1
entry: lead
models: {default: {model: m, price: {input: 1, output: 2}}}
tools:
  save: {builtin: write_file, root: out}
  held: {builtin: write_file, root: guarded, approval: always}
agents: {lead: {prompt: Save., tools: [save, held]}}
";

fn quick(team: &str) -> Folder {
    let folder = Folder::with(team);
    folder.write("quick.yaml", "models: {'*': {latency: 1ms}}\ntools: {'*': {latency: 0s}}");
    folder
}

#[test]
fn the_thousand_workers_give_one_report_from_one_seed() {
    let folder = Folder::empty();
    let run = |seed| {
        let scenario = format!("{TOPOLOGIES}/scenarios/realistic.yaml");
        let ran = folder.remuda(&format!("load {TOPOLOGIES}/swarm.yaml --scenario {scenario} --seed {seed} --json --report r.html"));
        (ran.exits(0), folder.read("r.html"))
    };
    let [first, again, other] = [7, 7, 8].map(run);
    assert_eq!((&first.0.stdout, &first.1), (&again.0.stdout, &again.1));
    let report = first.0.json();
    assert_ne!(report["seconds"], other.0.json()["seconds"]);
    assert_eq!((&report["status"], &report["simulated"]), (&"completed".into(), &true.into()));
    assert_eq!(
        (&report["usage"]["model_calls"], &report["models"]["default"]["peak"]),
        (&1003.into(), &1000.into())
    );
}

#[test]
fn the_driver_completes_every_shipped_team_and_its_limits_hold_on_a_bad_day() {
    let folder = Folder::empty();
    folder.write("driver.yaml", "scripts: false");
    let files = fs::read_dir(TOPOLOGIES).unwrap().map(|entry| entry.unwrap().path());
    let teams: Vec<_> =
        files.filter(|path| path.extension().is_some_and(|end| end == "yaml")).collect();
    assert!(teams.len() >= 7);
    for team in teams.iter().map(|team| team.display()) {
        folder
            .remuda(&format!("load {team} --scenario driver.yaml --tasks 10 --separate-runs"))
            .exits(0);
        let scenario = format!("{TOPOLOGIES}/scenarios/bad-day.yaml");
        let report =
            folder.remuda(&format!("load {team} --scenario {scenario} --tasks 20 --json")).json();
        assert_eq!(
            (&report["overruns"], &report["tasks"]["not_started"]),
            (&0.into(), &0.into()),
            "{report}"
        );
    }
    let scenario = format!("{TOPOLOGIES}/scenarios/rush-hour.yaml");
    folder
        .remuda(&format!("load {TOPOLOGIES}/triage.yaml --scenario {scenario} --duration 1m"))
        .exits(0);
}

#[test]
fn nothing_is_called_written_or_stored() {
    let (mock, flags) = serve(|_| Response::say("real"));
    let folder = Folder::with(WRITER);
    let ran = folder.remuda(&format!("load team.yaml --tasks 150 {flags}")).exits(0);
    assert_holds(
        &ran.stdout,
        &["Simulated: no real model", "150 tasks at once", "Bottleneck: ", "default one"],
    );
    assert_eq!((mock.requests().len(), fs::read_dir(folder.path("")).unwrap().count()), (0, 1));
}

#[test]
fn the_exit_code_follows_the_thresholds_and_then_the_status() {
    let folder = Folder::with(WRITER);
    let load = |flags: &str| folder.remuda(&format!("load team.yaml --tasks 20 {flags}"));
    assert_holds(
        &load("--threshold 'p95(task) < 1h'").exits(0).stdout,
        &["passed: p95(task) < 1h"],
    );
    let failed =
        load("--threshold 'p95(task) < 1h' --threshold 'usd < 0.001' --json").exits(5).json();
    assert_eq!(
        (&failed["status"], &failed["thresholds"][1]["passed"]),
        (&"completed".into(), &false.into())
    );
    assert_holds(
        &load("--model-calls 10").exits(3).stdout,
        &["shared one budget", "--separate-runs"],
    );
    load("--model-calls 10 --separate-runs").exits(0);
    load("--model-calls 10 --threshold 'stopped <= 20'").exits(0);
    load("--threshold 'p95(task) < 30'").exits(2).says(&["has no unit"]);
    load("--rate 1/s --concurrency 2").exits(2);
    load("--random-arrivals").exits(2).says(&["need a rate"]);
    load("-").exits(2).says(&["--inputs -"]);
    assert_eq!(load("--scenario none.yaml --json").exits(2).json()["status"], "invalid");
}

#[test]
fn given_tasks_are_taken_in_turn() {
    let folder = Folder::empty();
    let flags = format!("--inputs {TOPOLOGIES}/tickets.csv --tasks 50 --json");
    let report = folder.remuda(&format!("load {TOPOLOGIES}/triage.yaml {flags}")).exits(0).json();
    assert!(
        report["edges"].as_array().unwrap().iter().all(|edge| edge["sent"].as_u64() >= Some(10))
    );
    let report = folder
        .remuda(&format!("load {TOPOLOGIES}/triage.yaml 'A refund.' --tasks 5 --json"))
        .json();
    assert_eq!(report["agents"]["billing"]["tasks"], 5);
}

#[test]
fn names_stay_text_and_only_a_report_is_replaced() {
    let folder = Folder::with(&format!("name: \"</title><script>\"\n{WRITER}"));
    folder.remuda("load team.yaml --report r.html").exits(0);
    let page = folder.read("r.html");
    assert!(!page.contains("<script"));
    assert_holds(
        &page,
        &["&#60;script&#62;", "Simulated: no real model", "<svg class=\"team\"", "<polyline"],
    );
    assert!(!page.contains("NaN"));
    folder.remuda("load team.yaml --report r.html --threshold 'tokens < 1'").exits(5);
    assert_holds(&folder.read("r.html"), &["threshold failed"]);

    folder.write("own.html", "mine");
    folder.remuda("load team.yaml --report own.html").exits(2).says(&["not an earlier report"]);
    folder.remuda("load team.yaml --report team.yaml").exits(2).says(&["must end in .html"]);
    folder.remuda("load team.yaml --report none/r.html").exits(2).says(&["cannot be written"]);
    assert_eq!(folder.read("own.html"), "mine");
}

#[test]
fn a_real_model_is_called_within_the_budget() {
    let (mock, flags) = serve(|_| Response::say("real"));
    let folder = quick(WRITER);
    let load =
        |more: &str| folder.remuda(&format!("load team.yaml {flags} --real-model default {more}"));
    load("--tasks 101").exits(2).says(&["needs a limit"]);
    load("--concurrency 1 --duration 1s").exits(2).says(&["needs a limit"]);
    let report = load("--tasks 200 --model-calls 7 --json").exits(3).json();
    assert_eq!(
        (mock.requests().len(), &report["real_time"], &report["real_models"][0]),
        (7, &true.into(), &"default".into())
    );
}

#[test]
fn a_real_tool_runs_but_never_on_the_word_of_the_simulated_approver() {
    let folder = quick(WRITER);
    folder.write(
        "calls.yaml",
        folder
            .read("quick.yaml")
            .replace("0s}", "0s}, save: {arguments: [{path: a.txt, content: hi}]}")
            + "\nagents: {lead: {tool_calls: 2}}",
    );
    let ran = folder
        .remuda("load team.yaml --scenario calls.yaml --real-tool save --real-tool held")
        .exits(0);
    assert_holds(&ran.stdout, &["except for the tool `save` and the tool `held`", "real time"]);
    assert_eq!((folder.read("out/a.txt").as_str(), folder.path("guarded").exists()), ("hi", false));
}

#[test]
fn a_scenario_is_fitted_to_a_stored_run() {
    let (_mock, flags) =
        serve(|_| Response::say("Twelve words or so make up this answer of the real model."));
    let folder = Folder::with(WRITER);
    let real = folder.run(&format!("Hello {flags} --json")).exits(0).json();
    folder.write("fitted.yaml", folder.remuda("load team.yaml --fit last").exits(0).stdout);
    let predicted = folder.remuda("load team.yaml --scenario fitted.yaml --json").exits(0).json();
    for key in ["output_tokens", "model_calls", "tool_calls"] {
        assert_eq!(predicted["usage"][key], real["usage"][key], "{key}");
    }
}
