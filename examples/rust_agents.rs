//! Agents in Rust beside one that a model drives: a function splits the work, a model sorts each
//! piece, and an agent with state keeps the tally.
//!
//! `cargo run -p remuda-examples --example rust_agents`

use std::collections::BTreeMap;

use futures_util::future::try_join_all;
use remuda::{Agent, Edge, Failure, Model, Stateful, Step, Task, Team, Turn};

async fn split(task: Task) -> Result<String, Failure> {
    let reviews = task.text().lines().map(|review| task.delegate("sorter", review));
    Ok(try_join_all(reviews).await?.join("\n"))
}

/// It takes one task at a time, so it needs no lock, and it lasts from one run to the next.
#[derive(Default)]
struct Tally(BTreeMap<String, u32>);

impl Stateful for Tally {
    async fn work(&mut self, task: Task) -> Result<String, Failure> {
        let count = self.0.entry(task.text().to_owned()).or_default();
        *count += 1;
        Ok(format!("{} no. {count}", task.text()))
    }
}

/// Stands in for a real model.
fn script(turn: &Turn) -> Step {
    Step::say(if turn.task().contains("broke") { "complaint" } else { "praise" })
}

#[tokio::main]
pub(crate) async fn main() -> Result<(), remuda::Error> {
    let engine = Team::new("reviews")
        .model("default", Model::scripted(script))
        .agent("splitter", Agent::function(split))
        .agent("sorter", Agent::llm("Answer `complaint` or `praise`."))
        .agent("tally", Agent::stateful(Tally::default()))
        .edge(Edge::delegate("splitter", "sorter"))
        // Every answer of the sorter goes to the tally. The model cannot skip it.
        .edge(Edge::next("sorter", "tally"))
        .build()?;

    let monday = engine.run("It broke in a day.\nA fine kettle.").await.output.unwrap_or_default();
    let tuesday = engine.run("The lid broke.").await.output.unwrap_or_default();
    println!("The model is simulated.\n{monday}\n{tuesday}");

    assert_eq!(&*tuesday, "complaint no. 2");
    Ok(())
}
