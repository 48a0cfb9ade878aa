use std::{env, fs};

use serde_json::{Value, json};

use super::{FULL, check, reference::reference, with};
use crate::schema;

/// Whether an editor would take the file.
fn valid(text: &str) -> bool {
    jsonschema::validator_for(&schema())
        .unwrap()
        .is_valid(&serde_saphyr::from_str::<Value>(text).unwrap())
}

#[test]
fn the_schema_agrees_with_the_loader() {
    assert!(jsonschema::meta::is_valid(&schema()));
    assert!(valid(FULL));
    for (changes, sound) in [
        ("edges:\ntools:\nbudget:\ndescription:", true),
        ("budget: {tokens: 200k, time: 90s}", true),
        ("variables: {k: next}\nedges: [{from: a, to: b, kind: '${k}', history: 'Yes'}]", true),
        ("budget: {tokns: 1}", false),
        ("budget: {tokens: }", false),
        ("budget: {tokens: lots}", false),
        ("budget: {time: 90}", false),
        ("edges: [{from: a}]", false),
        ("edges: [{from: a, to: b, kind: nxet}]", false),
        ("tools: {t: {command: [x], native: true}}", false),
    ] {
        assert_eq!(
            (valid(&with(changes)), check(&with(changes)).is_ok()),
            (sound, sound),
            "{changes}"
        );
    }
    assert_eq!(schema()["$defs"]["AgentSpec"]["properties"]["replicas"]["default"], json!(8));
}

#[test]
fn the_reference_page_is_current_and_its_example_is_sound() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/team-file.md");
    if env::var_os("UPDATE_DOCS").is_some() {
        fs::write(path, reference()).unwrap();
    }
    let page = fs::read_to_string(path).unwrap();
    assert!(page == reference(), "run `UPDATE_DOCS=1 cargo test -p remuda-team reference`");
    let example = page.split("```").nth(1).unwrap().trim_start_matches("yaml");
    assert_eq!(check(example).unwrap().warnings(), []);
}
