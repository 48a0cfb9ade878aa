mod checks;
mod control;
mod loading;
mod models;
mod reference;
mod rights;
mod roots;
mod scale;
mod schema;
mod servers;
mod units;

use std::path::Path;

use crate::{Draft, Problems, Team};

/// A file that uses every key.
const FULL: &str = include_str!("full.yaml");

/// A small sound team, in which the top-level keys of `changes` replace its own. They come first, so
/// that their lines are counted from 1.
fn with(changes: &str) -> String {
    let base = "version: 1, entry: a, models: {default: {provider: sim}}, agents: {a: {prompt: p}, b: {prompt: p}}";
    format!("{changes}\n<<: {{{base}, edges: [{{from: a, to: b}}]}}\n")
}

fn check_in(folder: impl AsRef<Path>, text: &str, set: &[(&str, &str)]) -> Result<Team, Problems> {
    let set: Vec<_> =
        set.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect();
    Draft::from_yaml(text, folder, &set)?.check()
}

fn check(text: &str) -> Result<Team, Problems> {
    check_in(".", text, &[])
}

/// Asserts that there is exactly one problem, with this path and these words.
#[track_caller]
fn assert_one(problems: &[crate::Problem], path: &str, words: &str) {
    let shown: Vec<_> = problems.iter().map(ToString::to_string).collect();
    let fits = matches!(problems, [one] if one.path == path && shown[0].contains(words));
    assert!(fits, "expected {words:?} at {path:?}, got:\n{}", shown.join("\n"));
}

/// Each row is `changes | path | words`, and gives that one error.
#[track_caller]
fn assert_errors(table: &str) {
    for row in table.trim().lines() {
        let [changes, path, words] = row.split(" | ").collect::<Vec<_>>()[..] else {
            panic!("{row}")
        };
        let problems = check(&with(&changes.replace(" ¶ ", "\n"))).expect_err(row);
        assert_one(&problems, path.trim(), words);
    }
}

fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}
