//! What stands in a team for a remote agent.

use futures_util::future::BoxFuture;
use remuda_types::CallStatus;
use serde_json::json;

use super::{NativeAgent, Task};

/// Passes each task to the tool with this name, and gives its result as the answer.
pub(crate) struct Relay(pub(crate) String);

impl NativeAgent for Relay {
    fn work(&self, task: Task) -> BoxFuture<'_, Result<String, String>> {
        Box::pin(async move {
            match task.call(&self.0, json!({"task": task.text()})).await {
                Ok(answer) => Ok(answer.to_string()),
                // The gate's refusal is no fault of the remote agent's, and must not trip its breaker.
                Err(error) if error.status == CallStatus::Refused && !task.is_obstructed() => {
                    Err(task.give_up(&error.message).to_string())
                }
                Err(error) => Err(error.to_string()),
            }
        })
    }

    fn keeps_state(&self) -> bool {
        false
    }
}
