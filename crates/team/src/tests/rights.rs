use super::{FULL, check, with};

fn hash(text: &str) -> String {
    check(text).unwrap().cast().policy.to_string()
}

#[test]
fn a_team_keeps_the_hash_that_its_stored_runs_have() {
    assert_eq!(hash(FULL), "58509af56f397130cd210b677127f7fe21966023289ec1c8b345eb7f1365f104");
}

#[test]
fn the_hash_changes_with_what_agents_may_do_and_with_nothing_else() {
    let tool = |keys: &str| hash(&with(&format!("tools: {{t: {{command: [x], {keys}}}}}")));
    let changes = [
        "",
        "effect: read",
        "idempotent: false",
        "store: []",
        "sandbox: {}",
        "sandbox: {network: true}",
        "limits: {calls: 0}",
        "parameters: {properties: {a: {}}}",
        "parameters: {properties: {a: {const: null}}}",
        "parameters: {properties: {a: {}}}, arguments: {a: {}}",
    ];
    assert_eq!(std::collections::BTreeSet::from(changes.map(tool)).len(), changes.len());
    assert_eq!(tool("description: Does it., timeout: 5s"), tool(""));
}
