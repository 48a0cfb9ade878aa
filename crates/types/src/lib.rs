//! The words that every other Remuda crate shares: ids, labels, usage, messages and events.
//!
//! Nothing here makes a decision. Events are what a journal stores, so their serialised form is a
//! file format: a field may be added with a default, and none may be renamed or removed.

mod approval;
mod event;
mod guard;
mod id;
mod kind;
mod label;
mod message;
mod outcome;
mod served;
mod session;
mod trace;
mod usage;
mod vouching;
pub mod wrapper;

pub use approval::{Answer, ApprovalRequest, PAUSED_INPUT, PAUSED_RUN};
pub use event::{Alert, Event, EventKind, Fault, Origin, Sealed, Snapshot};
pub use guard::{GuardAction, Guarding, HELD_ANSWER, Scope};
pub use id::{AgentId, EdgeId, InputId, ModelId, Rank, RunId, TaskId, ToolId};
pub use kind::{BreakerState, EdgeKind, Effect, Rate, Rights, Share, Verdict};
pub use label::{Label, Sensitivity, Trust};
pub use message::{
    CallResult, CallStatus, Finish, Image, Images, Message, Opaque, Reply, ToolCall, ToolDefinition,
};
pub use outcome::{Outcome, Status};
pub use served::{Hints, ServerTool};
pub use session::{Assignment, Caller, Cast, CastEdge, Earlier, Session, random_bits, unix_ms};
pub use trace::{Receipt, SpanNames, SpanOf, TraceContext, Tracing};
pub use usage::{Limits, Price, Tokens, Usage, Usd};
pub use vouching::{Endorsement, Fields, Findings};

/// Text that events, messages and results share without copying.
pub type Text = std::sync::Arc<str>;
