//! Cancellation that flows down the tree and remembers its cause.

use std::sync::{Arc, OnceLock};

use remuda_types::{Outcome, Status};
use tokio_util::sync::{CancellationToken, WaitForCancellationFuture};

/// The switch of one run, input or task. Throwing it throws every one beneath it.
#[derive(Default)]
pub(crate) struct Halt {
    token: CancellationToken,
    cause: OnceLock<Outcome>,
    above: Option<Arc<Halt>>,
}

impl Halt {
    pub(crate) fn beneath(self: &Arc<Self>) -> Arc<Self> {
        Arc::new(Self {
            token: self.token.child_token(),
            cause: OnceLock::new(),
            above: Some(self.clone()),
        })
    }

    /// The first cause stands.
    pub(crate) fn throw(&self, cause: Outcome) {
        if !self.token.is_cancelled() {
            let _ = self.cause.set(cause);
            self.token.cancel();
        }
    }

    pub(crate) fn cancel(&self) {
        self.throw(Outcome::bare(Status::Cancelled));
    }

    pub(crate) fn thrown(&self) -> WaitForCancellationFuture<'_> {
        self.token.cancelled()
    }

    /// Why this switch, or the nearest above it, was thrown.
    pub(crate) fn cause(&self) -> Option<&Outcome> {
        std::iter::successors(self.token.is_cancelled().then_some(self), |halt| {
            halt.above.as_deref()
        })
        .find_map(|halt| halt.cause.get())
    }

    /// Does `work`, unless or until the switch is thrown.
    pub(crate) async fn guard<T>(
        &self,
        work: std::pin::Pin<&mut impl Future<Output = T>>,
    ) -> Result<T, Outcome> {
        tokio::select! {
            biased;
            () = self.thrown() => Err(self.cause().cloned().unwrap_or(Outcome::bare(Status::Cancelled))),
            done = work => Ok(done),
        }
    }
}
