//! A team that searches and follows links is held only where a real run would be.

use remuda_engine::Input;

use super::*;

const FITTED: &str = "
load: {tasks: 20, separate_runs: true, trust: trusted}
agents:
  lead: {calls: {delegate_to_researcher: 2, delegate_to_writer: 1}}
  researcher: {calls: {search: 1, fetch: 6}, calls_per_turn: 2.33}
tools: {fetch: {result_bytes: 94B}}";

fn is_noted(report: &Report) -> bool {
    report.notes.iter().any(|note| note.contains("the tasks being untrusted"))
}

#[test]
fn simulated_fetches_follow_the_links_of_simulated_results() {
    for hosts in ["localhost:8888", "'*'", "'*.example.org'"] {
        let text = research().replace("hosts: localhost:8888", &format!("hosts: {hosts}"));
        let report = load(&text, FITTED);
        assert_eq!((report.tools["fetch"].calls, report.approvals.asked), (240, 0), "{hosts}");
        assert!(!is_noted(&report));
    }
    let json = || serde_json::to_string(&load(&research(), FITTED)).unwrap();
    assert_eq!(json(), json());
    // Without the rule, the same links are held, and not for the tasks' own trust.
    let report = load(&research().replace("follow_links: 30", ""), FITTED);
    assert!(report.tools["fetch"].held > 100 && !is_noted(&report));
}

#[test]
fn a_script_has_links_to_follow() {
    let typed = LoadTest { inputs: vec![Input::typed("How long?")], ..LoadTest::default() };
    let report = attempt(team(&research()), typed).unwrap();
    assert_eq!((report.tools["fetch"].calls, report.approvals.asked), (3 + 3 * 2, 0));
}

#[test]
fn holds_of_untrusted_tasks_are_noted() {
    for task in ["", "task: How long?, "] {
        let report = load(&research(), &format!("load: {{{task}tasks: 5}}"));
        assert!(report.tools["search"].held == 5 && is_noted(&report), "{:?}", report.notes);
        let trusted = load(&research(), &format!("load: {{{task}tasks: 5, trust: trusted}}"));
        assert_eq!(trusted.approvals.asked, 0);
    }
    let always = load(&OFFICE.replace("unproven", "always"), "load: {tasks: 5}");
    assert!(always.approvals.asked > 0 && !is_noted(&always));
}
