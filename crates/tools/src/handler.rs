//! Tools written in Rust.

use std::panic::{AssertUnwindSafe, catch_unwind};

use futures_util::{
    FutureExt,
    future::{BoxFuture, Either, Ready, ready},
};
use serde_json::Value;

use crate::{Output, output::Bounds};

/// The code of a tool written in Rust.
pub trait Handler: Send + Sync + 'static {
    /// Runs one call, whose arguments have matched the tool's schema. The model reads either string.
    ///
    /// The future must not block. It is dropped at the tool's timeout, or when its run is cancelled.
    fn call(&self, arguments: Value) -> BoxFuture<'static, Result<String, String>>;
}

/// A call that has its result already, or that goes on in a box, so that its caller's future stays small.
pub(crate) type Running<'a> = Either<Ready<Output>, BoxFuture<'a, Output>>;

/// Polls the handler once, so that one which is ready costs neither a timer nor a second box.
pub(crate) fn start<'a>(
    handler: &dyn Handler,
    arguments: Value,
    bounds: &'a Bounds,
) -> Running<'a> {
    let finish = |result: std::thread::Result<Result<String, String>>| match result {
        Ok(result) => bounds.cut(result.map_or_else(Output::error, Output::ok)),
        // The panic's own words are for the operator, who has them from the panic hook.
        Err(_) => bounds.interrupted("panicked"),
    };
    let mut future = match catch_unwind(AssertUnwindSafe(|| handler.call(arguments))) {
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
