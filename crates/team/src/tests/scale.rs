use remuda_types::EdgeKind;

use super::{assert_one, check, with};
use crate::{AgentSpec, Draft, EdgeSpec, TeamSpec, ToolSpec};

/// A ring of agents, each of whose edges leads to the name that `to` gives.
fn ring(agents: usize, to: impl Fn(usize) -> String) -> Draft {
    let mut spec = TeamSpec { entry: "n0".into(), ..TeamSpec::default() };
    for n in 0..agents {
        spec.agents.insert(format!("n{n}"), AgentSpec { native: true, ..AgentSpec::default() });
        spec.edges.push(EdgeSpec::new(format!("n{n}"), to((n + 1) % agents), EdgeKind::Next));
    }
    Draft::new(spec)
}

#[test]
fn a_large_team_is_checked_and_its_report_stays_short() {
    let team = ring(100_000, |n| format!("n{n}")).check().unwrap();
    assert_eq!(team.warnings().len(), 101);
    assert!(team.warnings()[0].message.ends_with("n19 -> (99980 more) -> n0"));

    let problems = ring(20_000, |n| format!("n{n}x")).check().unwrap_err();
    assert_eq!(problems[0].hint.as_deref(), Some("did you mean `n1`?"));
    assert_eq!(problems[100].message, "only the first 100 problems are shown");
}

#[test]
fn no_number_of_warnings_hides_an_error() {
    let unset: String = (0..150).map(|n| format!("REMUDA_UNSET_{n}, ")).collect();
    let warned = format!("guards: {{secrets_env: [{unset}]}}\ntools: {{send: {{command: [x]}}}}");
    assert_eq!(check(&with(&warned)).unwrap().warnings().len(), 101);
    let problems = check(&with(&format!("{warned}\ndeny_tools: [sned]"))).unwrap_err();
    assert_one(&problems, "deny_tools[0]", "mean `send`");
}

#[test]
fn what_is_past_a_limit_is_refused() {
    let aliases = |first: &str, next: &str| -> String {
        let line =
            |n: usize| format!("x-{n}: &a{n} [{}]\n", next.replace('*', &format!("*a{}", n - 1)));
        format!("x-0: &a0 {first}\n{}", (1..70).map(line).collect::<String>())
    };
    for (text, words) in [
        (aliases("a", "*, *"), "2000000 keys and values"),
        (aliases(&"a".repeat(1_000), "*, *"), "256 MiB of text"),
        (aliases("a", "*"), "64 levels"),
        (format!("x-a: {}{}", "[".repeat(100), "]".repeat(100)), "64 levels"),
        (format!("x-a: {}", "[".repeat(100_000)), "64 levels"),
        (" ".repeat(64 << 20), "at most 64 MiB"),
    ] {
        assert_one(&check(&with(&text)).unwrap_err(), "", words);
    }
    let mut draft = ring(1, |_| "n0".into());
    draft.spec.tools = (0..4_097).map(|n| (format!("t{n}"), ToolSpec::default())).collect();
    assert_one(&draft.check().unwrap_err(), "tools", "at most 4096 tools");
}
