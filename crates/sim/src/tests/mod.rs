//! Load tests of small teams, whose figures can be worked out by hand.

mod driver;
mod faults;
mod files;
mod fitting;
mod pressure;
mod recording;
mod web;

use remuda_engine::Setup;
use remuda_team::{Draft, Team};

use crate::{Count, Error, LoadTest, Report, Scenario};

/// One agent with no tools, on a model that needs a key.
const ALONE: &str = "
entry: lead
models: {default: {model: m, concurrency: 1000, price: {input: 1, output: 4}}}
agents: {lead: {prompt: Answer., replicas: 1000}}
";

/// A lead with a worker that reads, and a mail tool whose program is nowhere.
const OFFICE: &str = "
entry: lead
models: {default: {model: m, price: {input: 1, output: 4}}}
tools:
  read: {builtin: read_file, root: src}
  mail:
    command: [no-such-program]
    description: Send a mail.
    parameters: {type: object, properties: {to: {type: string, format: email}}, required: [to]}
    effect: send
    approval: unproven
    arguments: {to: {role: destination, allow: ['*@example.com']}}
agents:
  lead: {prompt: Lead., tools: [mail]}
  worker: {prompt: Work., tools: [read]}
edges: [{from: lead, to: worker}]
";

fn team(text: &str) -> Team {
    let draft = Draft::from_yaml(&format!("version: 1\n{text}"), env!("CARGO_MANIFEST_DIR"), &[]);
    draft.unwrap().check().unwrap()
}

/// The text of the shipped research team, as [`team`] takes it.
fn research() -> String {
    std::fs::read_to_string("../../topologies/research/team.yaml")
        .unwrap()
        .replace("version: 1\n", "")
}

fn test(scenario: &str) -> LoadTest {
    LoadTest { scenario: Scenario::from_yaml(scenario).unwrap(), ..LoadTest::default() }
}

fn attempt(team: Team, test: LoadTest) -> Result<Report, Error> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    runtime.block_on(test.run(team, Setup::default()))
}

#[track_caller]
fn load(text: &str, scenario: &str) -> Report {
    attempt(team(text), test(scenario)).unwrap()
}

fn count(counts: &[Count], key: &str) -> u64 {
    counts.iter().filter(|each| each.key.contains(key)).map(|each| each.count).sum()
}

#[track_caller]
fn assert_near(value: f64, expected: f64, tolerance: f64) {
    assert!((value - expected).abs() <= expected * tolerance, "{value} is not near {expected}");
}
