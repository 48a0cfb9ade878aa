//! A team built in code, with a tool whose schema comes from its argument's type.
//!
//! `cargo run -p remuda-examples --example typed_tools`

use remuda::{Agent, Edge, Effect, Model, Step, Team, Tool, Turn};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

#[derive(Deserialize, JsonSchema)]
struct Query {
    /// The name of a part.
    part: String,
}

#[derive(Serialize, JsonSchema)]
struct Stock {
    part: String,
    count: u32,
}

async fn stock(Query { part }: Query) -> Result<Stock, String> {
    match part.as_str() {
        "bolt" => Ok(Stock { part, count: 140 }),
        "nut" => Ok(Stock { part, count: 12 }),
        _ => Err(format!("there is no part named {part}")),
    }
}

/// Stands in for a real model, such as `Model::openai_chat("some-model")`.
fn script(turn: &Turn) -> Step {
    match (turn.agent(), turn.number()) {
        // Delegations in one reply run side by side.
        ("lead", 0) => Step::call("delegate_to_clerk", json!({"task": "bolt"}))
            .and_call("delegate_to_clerk", json!({"task": "nut"})),
        ("clerk", 0) => Step::call("stock", json!({"part": turn.task()})),
        _ => Step::say(turn.results().join("\n")),
    }
}

#[tokio::main]
pub(crate) async fn main() -> Result<(), remuda::Error> {
    let engine = Team::new("stores")
        .model("default", Model::scripted(script))
        // A tool that declares no effect is held for a person on every call.
        .tool("stock", Tool::new("Count one part in stock.", stock).effect(Effect::Read))
        .agent("lead", Agent::llm("Ask the clerk about each part."))
        .agent("clerk", Agent::llm("Look the part up.").tools(["stock"]))
        .edge(Edge::delegate("lead", "clerk").returns::<Stock>())
        .build()?;

    let report = engine.run("How many bolts and nuts are left?").await;
    let answer = report.output.unwrap_or_default();
    println!("The model is simulated.\n{answer}");
    for (name, agent) in &report.agents {
        println!(
            "{name}: {} model calls, {} tokens",
            agent.usage.model_calls,
            agent.usage.tokens()
        );
    }

    assert!(answer.contains("140") && answer.contains("12"));
    Ok(())
}
