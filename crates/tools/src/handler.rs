//! Tools written in Rust.

use std::{
    fmt::Display,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

use futures_util::{
    FutureExt,
    future::{BoxFuture, Either, Ready, ready},
};
use remuda_types::{RunId, TaskId, TraceContext};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Output, Trouble, output::Bounds};

/// Why a tool written in Rust failed. Anything that can be displayed converts into one that the
/// model reads.
#[derive(Clone, Debug)]
pub struct ToolError(pub(crate) Output);

impl ToolError {
    /// An error that may pass. The call is tried again if its tool is idempotent.
    pub fn passing(message: impl Display) -> Self {
        Self(Output::troubled(message.to_string(), Some(Trouble::Passing)))
    }

    /// An error that no model can mend, such as a bad credential. It fails the task.
    pub fn fatal(message: impl Display) -> Self {
        Self(Output::troubled(message.to_string(), Some(Trouble::Fatal)))
    }
}

impl<E: Display> From<E> for ToolError {
    fn from(error: E) -> Self {
        Self(Output::error(error.to_string()))
    }
}

/// Names one call. It is the same at each attempt, after a resume too, so it serves as an
/// idempotency key.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CallKey {
    /// The run.
    pub run: RunId,
    /// The task.
    pub task: TaskId,
    /// The call's number in its task.
    pub call: u32,
    /// The call's span, if the run is traced. It is no part of the key, and changes at a resume.
    pub trace: Option<Arc<TraceContext>>,
}

impl CallKey {
    /// The key of a call that has no span.
    pub fn new(run: RunId, task: TaskId, call: u32) -> Self {
        Self { run, task, call, trace: None }
    }
}

impl Display for CallKey {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}-{}-{}", self.run, self.task.0, self.call)
    }
}

/// The code of a tool written in Rust.
pub trait Handler: Send + Sync + 'static {
    /// Runs one call, whose arguments have matched the tool's schema.
    ///
    /// The future must not block. It is dropped at the tool's timeout, or when its run is cancelled.
    fn call(
        &self,
        arguments: Value,
        key: &CallKey,
    ) -> BoxFuture<'static, Result<String, ToolError>>;
}

/// A call that has its result already, or that goes on in a box, so that its caller's future stays small.
pub(crate) type Running<'a> = Either<Ready<Output>, BoxFuture<'a, Output>>;

/// Polls the handler once, so that one which is ready costs neither a timer nor a second box.
pub(crate) fn start<'a>(
    handler: &dyn Handler,
    arguments: Value,
    key: &CallKey,
    bounds: &'a Bounds,
) -> Running<'a> {
    let finish = |result: std::thread::Result<Result<String, ToolError>>| match result {
        Ok(result) => bounds.cut(result.map_or_else(|error| error.0, Output::ok)),
        // The panic's own words are for the operator, who has them from the panic hook.
        Err(_) => bounds.interrupted("panicked"),
    };
    let mut future = match catch_unwind(AssertUnwindSafe(|| handler.call(arguments, key))) {
        Ok(future) => AssertUnwindSafe(future).catch_unwind(),
        Err(panic) => return Either::Left(ready(finish(Err(panic)))),
    };
    match (&mut future).now_or_never() {
        Some(result) => Either::Left(ready(finish(result))),
        None => Either::Right(Box::pin(async move {
            tokio::time::timeout(bounds.timeout, future)
                .await
                .map_or_else(|_| bounds.timed_out(), finish)
        })),
    }
}
