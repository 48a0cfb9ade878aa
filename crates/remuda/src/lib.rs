//! Teams of LLM agents whose limits hold even when every model is wrong or misled.
//!
//! Load a [`Team`] from a file or build one in code, turn it into an [`Engine`], and run inputs.
//! This team has a typed tool, and a scripted model in place of a real one, as a test would:
//!
//! ```
//! use remuda::{Agent, Edge, Effect, Model, Status, Step, Team, Tool, Turn};
//!
//! #[derive(serde::Deserialize, schemars::JsonSchema)]
//! struct Sum {
//!     numbers: Vec<i64>,
//! }
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), remuda::Error> {
//! let add = Tool::new("Add numbers.", async |sum: Sum| {
//!     Ok::<_, String>(sum.numbers.iter().sum::<i64>())
//! });
//! let model = Model::scripted(|turn: &Turn| match (turn.agent(), turn.number()) {
//!     ("lead", 0) => Step::call("delegate_to_clerk", serde_json::json!({"task": "17 + 25"})),
//!     ("clerk", 0) => Step::call("add", serde_json::json!({"numbers": [17, 25]})),
//!     _ => Step::say(turn.results().join("")),
//! });
//! let engine = Team::new("sums")
//!     .model("default", model)
//!     .tool("add", add.effect(Effect::Compute))
//!     .agent("lead", Agent::llm("Have the clerk do the arithmetic."))
//!     .agent("clerk", Agent::llm("Use the tool.").tools(["add"]))
//!     .edge(Edge::delegate("lead", "clerk"))
//!     .build()?;
//!
//! let report = engine.run("What is 17 + 25?").await;
//! assert_eq!((report.status, report.output.as_deref()), (Status::Completed, Some("42")));
//! # Ok(())
//! # }
//! ```

mod agent;
#[cfg(feature = "cluster")]
pub mod cluster;
mod edge;
#[cfg(feature = "load")]
pub mod eval;
#[cfg(feature = "load")]
pub mod load;
mod model;
mod replay;
mod servers;
mod team;
#[cfg(feature = "telemetry")]
mod telemetry;
mod tool;
mod undo;

pub use agent::{Agent, Failure, Stateful};
pub use edge::Edge;
pub use model::Model;
pub use remuda_engine::{
    Approver, CallError, Decision, Engine, Error, Events, Input, NewRun, Results, Resume, Run, Task,
};
pub use remuda_journal::{
    AgentReport, Baseline, FileLabels, History, InputReport, Journal, JournalError, Lease,
    MemoryJournal, Progress, Report, baselines, earlier, history,
};
#[cfg(feature = "sqlite")]
pub use remuda_journal::{RunRow, RunStatus, SqliteJournal};
pub use remuda_models::{Draft, Script, Step, Turn};
pub use remuda_policy::{Fingerprint, Masker};
#[cfg(feature = "telemetry")]
pub use remuda_telemetry::{Delivery, SettingError, Telemetry};
#[cfg(feature = "mcp")]
pub use remuda_tools::mcp::{Greeting, Servers};
pub use remuda_tools::{CallKey, ToolError};
pub use remuda_types::{
    AgentId, Alert, Answer, ApprovalRequest, Assignment, BreakerState, CallResult, CallStatus,
    Caller, Cast, CastEdge, Earlier, EdgeId, EdgeKind, Effect, Endorsement, Event, EventKind,
    Fault, Fields, Findings, Finish, GuardAction, Guarding, HELD_ANSWER, Hints, Image, Images,
    InputId, Label, Limits, Message, ModelId, Origin, Outcome, PAUSED_INPUT, PAUSED_RUN, Price,
    Rate, Receipt, Reply, Rights, RunId, Sealed, Sensitivity, ServerTool, Session, Share, Snapshot,
    Status, TaskId, Text, Tokens, ToolCall, ToolDefinition, ToolId, TraceContext, Tracing, Trust,
    Usage, Usd, Verdict,
};
pub use replay::{Difference, Judgement, Replay, replay};
pub use team::Team;
pub use tool::Tool;
pub use undo::{Undo, UndoStatus, UndoStep};

/// What agents remember, as a [`Journal`] keeps it.
pub mod memory {
    #[cfg(feature = "sqlite")]
    pub use remuda_journal::{Entry, Kept};
    pub use remuda_journal::{Memories, Shelf, Shelves, Version};
    pub use remuda_types::{Scope, unix_ms};
}

/// The team file as Rust types, key for key, and what checking it gives.
pub mod spec {
    pub use remuda_policy::guard::{OnInjection, OnLeak, Personal};
    pub use remuda_policy::{Approval, ArgumentRule, FieldRule, Role};
    pub use remuda_team::{Team as CheckedTeam, *};
}
