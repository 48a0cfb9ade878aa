//! A team from a file, with a tool in Rust, an approver for its held calls, and live events.
//!
//! `cargo run -p remuda-examples --example from_file`

use std::sync::Arc;

use remuda::{ApprovalRequest, Decision, Effect, EventKind, Team, Tool};

const TEAM: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/from_file.yaml");

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Refund {
    order: String,
    dollars: u32,
}

async fn refund(Refund { order, dollars }: Refund) -> Result<String, String> {
    Ok(format!("Refunded ${dollars} on order {order}."))
}

/// A real approver would put the request to a person. It holds exactly what the tool would get.
async fn approve(request: Arc<ApprovalRequest>) -> Decision {
    match request.arguments["dollars"].as_u64() {
        Some(..=100) => Decision::Approve,
        _ => Decision::Deny("refunds over $100 go through accounts".into()),
    }
}

#[tokio::main]
pub(crate) async fn main() -> Result<(), remuda::Error> {
    let engine = Team::load(TEAM)?
        .tool("refund", Tool::new("Refund an order.", refund).effect(Effect::Spend))
        .approver(approve)
        .build()?;
    println!("The model is simulated.");

    let run = engine.run("Orders A-17 and B-42 arrived broken.");
    let mut events = run.events();
    let run = run.start();
    while let Some(event) = events.next().await {
        match &event.kind {
            EventKind::ApprovalRequested { request, .. } => {
                println!("held: {} {}, by {}", request.tool, request.arguments, request.rule);
            }
            EventKind::CallFinished { result, .. } => {
                println!("{}: {}", result.status, result.content)
            }
            _ => {}
        }
    }

    let report = run.report().await;
    println!("{}: {}", report.status, report.output.unwrap_or_default());

    assert_eq!((report.usage.tool_calls, report.agents["desk"].refused), (1, 1));
    Ok(())
}
