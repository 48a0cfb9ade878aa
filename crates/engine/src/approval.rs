//! Who decides on held calls.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use remuda_types::ApprovalRequest;

/// What a person said about a held call.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Decision {
    /// Run it, once.
    Approve,
    /// Run it, and accept the request's `endorsable` values for the rest of the run.
    Endorse,
    /// Do not run it. The agent is told this reason.
    Deny(String),
    /// Nobody can say now. The input does what it can without the call, then ends as waiting.
    Later,
}

/// Puts held calls to a person. It may be asked about several at once.
pub trait Approver: Send + Sync + 'static {
    /// Decides on one call. The future is dropped if the call's task is cancelled.
    fn decide(&self, request: Arc<ApprovalRequest>) -> BoxFuture<'static, Decision>;
}

impl<F, Answer> Approver for F
where
    F: Fn(Arc<ApprovalRequest>) -> Answer + Send + Sync + 'static,
    Answer: Future<Output = Decision> + Send + 'static,
{
    fn decide(&self, request: Arc<ApprovalRequest>) -> BoxFuture<'static, Decision> {
        Box::pin(self(request))
    }
}
