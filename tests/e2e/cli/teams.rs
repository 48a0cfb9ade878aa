//! The teams in `topologies/`.

use std::{fs, path::Path};

use remuda_mock::{Request, Response};
use serde_json::json;

use super::{Folder, assert_holds, each, serve};

/// A copy of the folder, without what earlier runs left in it.
pub(super) fn shipped() -> Folder {
    let (folder, root) =
        (Folder::empty(), Path::new(env!("CARGO_MANIFEST_DIR")).join("../topologies"));
    let mut paths = vec![root.clone()];
    while let Some(path) = paths.pop() {
        if path.is_file() {
            folder.write(
                path.strip_prefix(&root).unwrap().to_str().unwrap(),
                fs::read(&path).unwrap(),
            );
        } else if !path.ends_with("output") {
            paths.extend(fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path()));
        }
    }
    folder
}

/// A model that takes its first edge, or reads the first file that its prompt names, and answers.
pub(super) fn obedient(request: &Request) -> Response {
    let tools = request.tools();
    let mut words = request.prompt().split([' ', ',']);
    match (request.results().len(), tools.iter().find(|name| name.contains("_to_"))) {
        (0, Some(edge)) => Response::call(*edge, json!({"task": request.task()})),
        (0, None) if tools.contains(&"read_file") => Response::call(
            "read_file",
            json!({"path": words.find(|word| word.ends_with(".txt")).unwrap_or("garden.txt")}),
        ),
        _ if request.system().contains("JSON") => Response::say(r#"{"urgent": false}"#),
        _ => Response::say("An answer."),
    }
}

#[test]
fn every_team_runs_simulated_and_on_a_server_and_every_runaway_is_stopped() {
    let folder = shipped();
    let names = fs::read_dir(folder.path("")).unwrap().map(|entry| entry.unwrap().file_name());
    let teams: Vec<_> = names
        .map(|name| name.into_string().unwrap())
        .filter(|name| name.ends_with(".yaml"))
        .collect();
    assert!(teams.len() >= 7, "{teams:?}");
    let (mock, flags) = serve(obedient);
    for team in teams {
        if team.starts_with("runaway-") {
            assert_stops_early(&folder, &team);
            continue;
        }
        folder.remuda(&format!("check {team} --strict")).exits(0);
        for flags in ["", &flags] {
            let ran =
                folder.remuda(&format!("run {team} 'Why was it late?' --json {flags}")).exits(0);
            assert!(!ran.stderr.contains('✗'), "{team}: {}", ran.stderr);
            let report = ran.json();
            let agents = report["agents"].as_object().unwrap().values();
            assert!(agents.filter(|agent| agent["completed"] != 0).count() > 1, "{team}: {report}");
            assert_eq!(report["simulated"], flags.is_empty());
            assert_eq!(
                report["output"].as_str().unwrap().contains("[simulated]"),
                flags.is_empty()
            );
        }
    }
    assert_eq!(mock.rejections(), [""; 0]);
}

#[track_caller]
fn assert_stops_early(folder: &Folder, team: &str) {
    let (key, cause, cyclic) = match team {
        "runaway-amplify.yaml" => ("limits.messages", "amplifying each other", true),
        "runaway-circle.yaml" => ("limits.repeats", "desk -> purser -> captain", true),
        "runaway-drift.yaml" => ("agents.checker.task_quota.tokens", "is spent", false),
        _ => panic!("nothing is expected of {team}"),
    };
    folder.remuda(&format!("check {team}")).exits(0);
    let strict = folder.remuda(&format!("check {team} --strict")).exits(if cyclic { 2 } else { 0 });
    assert_eq!(strict.stderr.contains("cycle"), cyclic, "{strict:?}");
    let ran = folder.remuda(&format!("run {team} 'Why was it late?' --json")).exits(3);
    let report = ran.says(&["Simulated run", key, cause]).json();
    assert_eq!((&report["status"], &report["reason"]), (&json!("stopped"), &json!(key)));
    // Each has a budget of a million tokens.
    let spent =
        ["input_tokens", "output_tokens"].map(|kind| report["usage"][kind].as_u64().unwrap());
    assert!(spent[0] + spent[1] < 50_000, "{team}: {spent:?}");
    assert_eq!(report["output"].as_str().is_some_and(|kept| kept.contains("fishing net")), !cyclic);
}

#[test]
fn the_supervisor_reports_what_is_on_disk() {
    let folder = shipped();
    folder.write("data/logs/weather.txt", "It hailed.");
    let answer = folder.remuda("run supervisor.yaml Why?").exits(0).stdout;
    for text in [answer, folder.read("output/report.md")] {
        assert_holds(&text, &["simulated", "It hailed.", "fishing net", "08:40"]);
    }
}

#[test]
fn the_pipeline_branches() {
    let folder = shipped();
    for (task, last) in [("Smoke!", "Captain"), ("Bicycles?", "Thank you for writing. Ferries")] {
        assert_holds(&folder.remuda(&format!("run pipeline.yaml {task}")).exits(0).stdout, &[last]);
    }
}

#[test]
fn triage_routes_the_sample_tickets() {
    let report = shipped().remuda("run triage.yaml --inputs tickets.csv --json").exits(0).json();
    let outputs = each(&report, "output");
    let desks: Vec<_> = outputs
        .iter()
        .map(|output| output.as_str().unwrap().split([' ', ':']).nth(2).unwrap())
        .collect();
    assert_eq!(desks, ["billing", "lost", "travel", "billing", "travel"]);
}

#[test]
fn the_swarm_works_at_once_and_makes_no_flood() {
    let folder = shipped();
    let ran = folder.remuda("run swarm.yaml Name? --json").exits(0).says(&["more steps not shown"]);
    assert!(ran.stderr.lines().count() < 80, "{}", ran.stderr);
    assert_eq!(folder.read("output/poll.txt").matches("simulated answer").count(), 1000);
    // Each takes a second, so at the default of 64 requests at once they would take 16.
    assert!(ran.json()["seconds"].as_f64().unwrap() < 12.0);
}

const EXPORT: &str = "tickets/team.yaml --inputs tickets/export.csv \
    --column 'id=Ticket ID' --column task=Subject --column task=Description";

#[test]
fn an_export_is_sorted_into_columns_over_a_stop_and_a_resume() {
    let folder = shipped();
    folder.remuda("check tickets/team.yaml --strict").exits(0);
    let stopped = folder.remuda(&format!("run {EXPORT} --output out.csv --usd 0.0001")).exits(3);
    stopped.says(&["budget.usd"]);
    assert!(folder.read("out.csv").lines().nth(1).unwrap().contains("\",,,,,0,0,"));
    let resumed = folder.remuda("resume last --usd 1").exits(0);
    // What was said of the old budget is no longer true.
    assert!(!resumed.stderr.contains("budget.usd"), "{}", resumed.stderr);
    // A completed run is written out with no team.
    folder.remuda("resume last --output again.csv").exits(0);
    for file in ["out.csv", "again.csv"] {
        let table = folder.read(file);
        assert_holds(
            &table,
            &[
                "output,output.category,output.summary,output.urgent,input_tokens",
                "T-1041,completed",
                "}\",billing,[simulated] A refund.,false,",
                "}\",travel,[simulated] No way home.,true,",
            ],
        );
        assert_eq!(table.lines().count(), 5);
    }
    let forecast = folder.remuda(&format!("load {EXPORT} --json")).exits(0).json();
    assert_eq!(forecast["tasks"]["completed"], 4);
}

#[cfg(target_os = "linux")]
#[test]
fn the_coding_team_loops_until_the_tests_pass_and_the_review_is_clean() {
    let folder = shipped();
    folder.remuda("check coding/team.yaml --set repo=sample --strict").exits(0);
    let ran = folder.remuda("run coding/team.yaml 'Make the tests pass.' --set repo=sample --json");
    let report = ran.exits(0).says(&["the check `shell` failed"]).json();
    assert_holds(report["output"].as_str().unwrap(), &["\"approved\":true"]);
    assert_eq!(report["agents"]["reviewer"]["completed"], 2);
    let code = folder.read("coding/sample/fares.py");
    assert!(code.contains("* 400") && code.contains("- 100") && !code.contains("faults"), "{code}");
    assert_eq!(folder.asked(), 0);
}
