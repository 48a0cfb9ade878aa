//! One engine serves many runs at once, under one pool of tokens and one limit on the provider.
//!
//! `cargo run -p remuda-examples --example service`

use std::time::Duration;

use remuda::{Agent, Engine, Limits, Model, Report, Status, Step, Team, Turn};
use tokio::task::JoinSet;

const POOL_TOKENS: u64 = 5_000;

/// What a request handler would do. If its client leaves and it is dropped, the run is cancelled.
async fn handle(engine: Engine, user: String) -> Report {
    engine.run("When do you open?").user(user).await
}

/// Stands in for a real model.
fn script(_: &Turn) -> Step {
    Step::say("We open at nine.").after(Duration::from_millis(2))
}

#[tokio::main]
pub(crate) async fn main() -> Result<(), remuda::Error> {
    let engine = Team::new("desk")
        .model("default", Model::scripted(script).concurrency(16).max_output_tokens(64))
        .agent("desk", Agent::llm("Answer the customer.").replicas(100))
        .pool(Limits { tokens: Some(POOL_TOKENS), ..Limits::default() })
        .build()?;

    let requests = (0..200).map(|user| handle(engine.clone(), format!("user-{user}")));
    let reports = requests.collect::<JoinSet<_>>().join_all().await;

    let count = |status| reports.iter().filter(|report| report.status == status).count();
    let (answered, stopped) = (count(Status::Completed), count(Status::Stopped));
    let spent: u64 = reports.iter().map(|report| report.usage.tokens()).sum();
    println!("The model is simulated.");
    println!("{answered} answered and {stopped} stopped, for {spent} of {POOL_TOKENS} tokens.");
    if let Some(why) = reports.iter().find_map(|report| report.detail.as_ref()) {
        println!("A stopped run says: {why}");
    }

    assert!(spent <= POOL_TOKENS && answered > 0 && stopped > 0);
    Ok(())
}
