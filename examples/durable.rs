//! A run that waits for a person, and goes on in another engine as it would in another process.
//!
//! `cargo run -p remuda-examples --example durable`

use remuda::{
    Agent, CallKey, Effect, Engine, MemoryJournal, Model, Resume, Status, Step, Team, Tool, Turn,
};
use serde_json::json;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Refund {
    order: u32,
}

/// A real one would pass `key` to its payment service, which could then refuse to pay twice.
async fn refund(Refund { order }: Refund, key: CallKey) -> Result<String, String> {
    Ok(format!("Refunded order {order} under the key {key}."))
}

/// Stands in for a real model.
fn script(turn: &Turn) -> Step {
    match turn.results() {
        [] => Step::call("refund", json!({"order": 17})),
        results => Step::say(results.join("\n")),
    }
}

fn engine(journal: &MemoryJournal) -> Result<Engine, remuda::Error> {
    Team::new("refunds")
        .model("default", Model::scripted(script))
        .tool("refund", Tool::keyed("Refund an order.", refund).effect(Effect::Spend).idempotent())
        .agent("clerk", Agent::llm("Settle the complaint.").tools(["refund"]))
        .journal(journal.clone())
        .build()
}

#[tokio::main]
pub(crate) async fn main() -> Result<(), remuda::Error> {
    // `SqliteJournal::open(folder)?` in its place outlasts the process.
    let journal = MemoryJournal::default();
    let waiting = engine(&journal)?.run("Order 17 arrived broken.").await;
    assert_eq!(waiting.status, Status::Waiting);

    let run = engine(&journal)?.resume(&waiting.run, Resume::default())?.patient().start();
    for held in run.held() {
        println!("Approving: {} {} ({})", held.action, held.arguments, held.risk);
        run.approve(&held.id);
    }
    let report = run.report().await;
    println!("The model is simulated.\n{}", report.output.unwrap_or_default());

    // The reply that proposed the refund was not asked for again.
    assert_eq!((report.status, report.usage.model_calls), (Status::Completed, 2));
    Ok(())
}
