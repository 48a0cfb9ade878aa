//! The words that every other Remuda crate shares: ids, labels, usage, messages and events.
//!
//! Nothing here does IO or makes a decision.

mod event;
mod id;
mod kind;
mod label;
mod message;
mod outcome;
mod usage;

pub use event::{Alert, ApprovalRequest, Event, EventKind, Origin};
pub use id::{AgentId, EdgeId, InputId, ModelId, Rank, RunId, TaskId, ToolId};
pub use kind::{BreakerState, EdgeKind, Effect, Rate, Rights, Share, Verdict};
pub use label::{Label, Sensitivity, Trust};
pub use message::{
    CallResult, CallStatus, Finish, Message, Opaque, Reply, ToolCall, ToolDefinition,
};
pub use outcome::{Outcome, Status};
pub use usage::{Limits, Price, Tokens, Usage, Usd};

/// Text that events, messages and results share without copying.
pub type Text = std::sync::Arc<str>;
