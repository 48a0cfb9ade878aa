//! Tools that run on another machine, where their data and credentials are.

use std::time::Duration;

use futures_util::future::BoxFuture;
use serde_json::Value;

use crate::{CallKey, Output};

/// The machines that host some of a team's tools.
pub trait Hosts: Send + Sync + 'static {
    /// Whether calls to the tool of this name go to a host.
    fn has(&self, tool: &str) -> bool;

    /// Has a host run a call at most once. `None` says that one may have begun, and gave no result
    /// within `timeout`.
    fn run(
        &self,
        tool: &str,
        arguments: Value,
        key: &CallKey,
        timeout: Duration,
    ) -> BoxFuture<'static, Option<Output>>;
}
