//! An axum service around a fixed pipeline: a model extracts claims, Rust code verifies that each is
//! quoted from the text, and a model sums up those that are.
//!
//! `cargo run -p remuda-examples --example web_service`

use std::error::Error;

use axum::{Json, Router, extract::State, http::StatusCode, routing::post};
use remuda::{Agent, Edge, Engine, Input, Limits, Model, Status, Step, Task, Team, Turn, Usd};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
};

#[derive(Deserialize, JsonSchema)]
struct Claims {
    /// Sentences of the text that state a fact, word for word.
    quotes: Vec<String>,
}

#[derive(Deserialize, JsonSchema, Serialize)]
struct Summary {
    summary: String,
}

/// The order of the stages is code, so no model can skip one.
async fn pipeline(task: Task) -> Result<String, Box<dyn Error + Send + Sync>> {
    let Claims { mut quotes } =
        serde_json::from_str(&task.delegate("extract", task.text()).await?)?;
    quotes.retain(|quote| task.text().contains(quote));
    Ok(task.delegate("summarise", quotes.join("\n")).await?.to_string())
}

/// Stands in for a real model, such as `Model::openai_chat("some-model")`. It makes one claim up.
fn script(turn: &Turn) -> Step {
    let answer = match turn.agent() {
        "extract" => serde_json::json!({"quotes": ["The ferry left at 08:40.", "It sank."]}),
        _ => serde_json::json!({"summary": format!("[simulated] {}", turn.task())}),
    };
    Step::say(answer.to_string())
}

fn team() -> Team {
    Team::new("digest")
        .model("default", Model::scripted(script).price(0.25, 2.0).max_output_tokens(512))
        .agent("pipeline", Agent::function(pipeline).replicas(256))
        .agent("extract", Agent::llm("Quote the text's facts.").returns::<Claims>().replicas(64))
        .agent("summarise", Agent::llm("Sum these facts up.").returns::<Summary>().replicas(64))
        .edge(Edge::delegate("pipeline", "extract"))
        .edge(Edge::delegate("pipeline", "summarise"))
        // The budget is for each request, and the pool for all of them.
        .edit(|team| team.budget.tokens = Some(50_000))
        .pool(Limits { usd: Some(Usd::new(20.0)), ..Limits::default() })
}

/// If the client leaves, axum drops this, which cancels the run.
async fn digest(State(engine): State<Engine>, text: String) -> Result<Json<Summary>, StatusCode> {
    let report = engine.run(Input::new(text)).await;
    report.answer_as().map(Json).map_err(|why| {
        eprintln!("run {}: {why}", report.run);
        match report.status {
            Status::Stopped => StatusCode::TOO_MANY_REQUESTS,
            _ => StatusCode::BAD_GATEWAY,
        }
    })
}

#[tokio::main]
pub(crate) async fn main() -> Result<(), Box<dyn Error>> {
    // With OTEL_EXPORTER_OTLP_ENDPOINT set, each request is a trace.
    let telemetry = remuda::Telemetry::from_env()?;
    let engine = team().telemetry(telemetry.clone()).build()?;
    let app = Router::new().route("/digest", post(digest)).with_state(engine);
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let address = listener.local_addr()?;
    tokio::spawn(axum::serve(listener, app).into_future());

    // A real service would await that. This one is its own client, once.
    let text = "Good morning. The ferry left at 08:40.";
    let head = "POST /digest HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\ncontent-length";
    let (mut client, mut response) = (TcpStream::connect(address).await?, String::new());
    client.write_all(format!("{head}: {}\r\n\r\n{text}", text.len()).as_bytes()).await?;
    client.read_to_string(&mut response).await?;
    println!("The model is simulated.\n{response}");
    telemetry.flush().await;

    assert!(response.starts_with("HTTP/1.1 200") && response.contains("08:40"));
    assert!(!response.contains("sank"));
    Ok(())
}
