//! Every subject that is used. No name, whatever it holds, can add a token or a wildcard to one.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use remuda_types::{InputId, RunId};
use sha2::{Digest, Sha256};

/// The subjects of the stream that keeps every message,
pub(crate) const KEPT: [&str; 4] = ["remuda.run.>", "remuda.team.*", LABELS, MEMORIES];
/// of the one that keeps the latest of each,
pub(crate) const LATEST: &str = "remuda.state.>";
/// and of the queue.
pub(crate) const QUEUED: &str = "remuda.work.*";

pub(crate) const LABELS: &str = "remuda.labels";
pub(crate) const MEMORIES: &str = "remuda.memory.>";
pub(crate) const RUNS: &str = "remuda.state.run.*";
pub(crate) const HELD: &str = "remuda.state.held.*";
/// What nodes listen to for news of words.
pub(crate) const SAID: &str = "remuda.said.*";

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');
/// A longer name is hashed, since NATS limits a subject's length.
const LONGEST: usize = 96;

/// Its escapes begin with `~`, since NATS 2.10 never hears the acks of a consumer with `%` in its name.
pub(crate) fn token(name: &str) -> String {
    match utf8_percent_encode(name, ESCAPED).to_string().replace('%', "~") {
        plain if (1..=LONGEST).contains(&plain.len()) => plain,
        _ => format!("={:.32x}", Sha256::digest(name)),
    }
}

/// The name of one input's events in a node's journal. A run of one input lends it its own.
pub(crate) fn key(run: &RunId, input: InputId, inputs: u64) -> RunId {
    if inputs == 1 { run.clone() } else { RunId(format!("{run}_{}", input.0).into()) }
}

pub(crate) fn run_and_input(key: &RunId) -> (RunId, InputId) {
    let parted = key.0.rsplit_once('_').and_then(|(run, input)| Some((run, input.parse().ok()?)));
    parted.map_or((key.clone(), InputId(0)), |(run, input)| (RunId(run.into()), InputId(input)))
}

/// One of a run's tapes: `words`, `inputs`, `facts`, the number of an input, or `*` for all.
pub(crate) fn of_run(run: &RunId, tape: impl std::fmt::Display) -> String {
    format!("remuda.run.{}.{tape}", token(&run.0))
}

/// A hosted tool's arguments or result. No reader of the run's tapes sees it, but it is pruned with them.
pub(crate) fn blob(run: &RunId, name: &str) -> String {
    of_run(run, format_args!("blob.{}", token(name)))
}

pub(crate) fn events(key: &RunId) -> String {
    let (run, input) = run_and_input(key);
    of_run(&run, input.0)
}

/// A subject of some `kind`, such as `team` or `state.held`, for one name.
pub(crate) fn named(kind: &str, name: &str) -> String {
    format!("remuda.{kind}.{}", token(name))
}

/// The record of one of a team's limits. Those of a run begin with its id.
pub(crate) fn limit(team: &str, name: &str) -> String {
    name.split('/').fold(named("state.limit", team), |subject, step| subject + "." + &token(step))
}

/// How far the spans of one input have been exported.
pub(crate) fn exported(key: &RunId) -> String {
    let (run, input) = run_and_input(key);
    format!("{}.{}", named("state.exported", &run.0), input.0)
}

/// The shelves that end with `run`.
pub(crate) fn memories_of(run: &RunId) -> String {
    named("memory", &run.0) + ".*"
}

/// The subject of a queue, whose name is one token.
pub(crate) fn work(queue: &str) -> String {
    format!("remuda.work.{queue}")
}
