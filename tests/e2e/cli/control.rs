//! The controls, as the command shows them, and its memory under load.

use serde_json::json;

use super::Folder;

#[test]
fn fallbacks_trips_and_alerts_are_shown_and_in_the_json() {
    let team = "
version: 1
entry: lead
alerts: {denials: 1/min}
models:
  default: {provider: sim, fallback: spare, breaker: {failures: 1}, retries: 0, script: {lead: [{fail: 503}]}}
  spare: {provider: sim, script: {lead: [{calls: [{tool: delegate_to_nobody, each: 2}]}, {say: done}]}}
agents: {lead: {prompt: Ask.}}
";
    let ran = Folder::with(team).run("go --json").exits(0);
    let report =
        ran.says(&["spare", "models.default.breaker", "HTTP 503", "alerts.denials"]).json();
    for (pointer, value) in [
        ("/alerts/0/rule", json!("models.default.breaker")),
        ("/alerts/1/rule", json!("alerts.denials")),
        ("/agents/lead/undelivered", json!(2)),
        ("/agents/lead/restarts", json!(0)),
    ] {
        assert_eq!(report.pointer(pointer), Some(&value), "{pointer}");
    }
}

/// The process reads its own peak after each round of 500 tasks, so no timing comes into it.
#[cfg(target_os = "linux")]
#[test]
fn memory_levels_off_over_many_short_tasks() {
    let round =
        "{calls: [{tool: delegate_to_foreman, arguments: {task: '{{turn}}'}}, {tool: peak}]},";
    let team = "
version: 1
entry: lead
budget: {model_calls: 1M, tokens: 1B}
limits: {calls_per_turn: 500, messages: 1M}
tools: {peak: {command: [sh, -c, 'grep VmHWM /proc/$PPID/status'], effect: read}}
agents: {lead: {prompt: p, tools: [peak]}, foreman: {prompt: p}, worker: {prompt: p}}
edges: [{from: lead, to: foreman}, {from: foreman, to: worker}]
models:
  default:
    provider: sim
    max_output_tokens: 20k
    script:
      lead: [ROUNDS {say: '{{results}}'}]
      foreman: [{calls: [{tool: delegate_to_worker, each: 500, arguments: {task: '{{task}}.{{item}}'}}]}, {say: ok}]
      worker: [{say: ok}]
";
    let folder = Folder::with(&team.replace("ROUNDS", &round.repeat(40)));
    let report = folder.run("go --json --quiet").exits(0).json();
    assert_eq!(report["agents"]["worker"]["completed"], 20_000);
    let words = report["output"].as_str().unwrap().split_whitespace();
    let peaks_kib: Vec<u64> = words.filter_map(|word| word.parse().ok()).collect();
    // A leak shows in most rounds, and a step by the allocator in a few, so the median is judged.
    // The kernel's figure is approximate, and can fall by a page.
    let mut steps_kib: Vec<u64> =
        peaks_kib[9..].windows(2).map(|pair| pair[1].saturating_sub(pair[0])).collect();
    steps_kib.sort_unstable();
    let bytes_a_task = steps_kib[steps_kib.len() / 2] * 1024 / 500;
    assert!(bytes_a_task < 100, "{peaks_kib:?}");
}
