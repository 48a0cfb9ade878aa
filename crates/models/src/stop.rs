//! What follows from the reason that a server gives for a reply's end.
//!
//! Gateways pass one vendor's words on in another's format, so all formats share them.

use remuda_types::Finish;

use crate::{Failure, FailureKind, Retry};

/// `None` for a word that says nothing is wrong. Servers have many of those, such as `eos_token`.
pub(crate) fn trouble(reason: &str) -> Result<Option<Finish>, Failure> {
    // Gemini adds its own reason after a colon.
    Ok(Some(match &*reason.split(':').next().unwrap_or(reason).to_ascii_lowercase() {
        "pause_turn" => Finish::Paused,
        "length" | "max_tokens" | "model_length" => Finish::Length,
        "content_filter"
        | "content_filtered"
        | "guardrail_intervened"
        | "refusal"
        | "safety"
        | "sensitive"
        | "recitation"
        | "prohibited_content" => Finish::Refused,
        "model_context_window_exceeded" => {
            let full = Failure::broken("the context window filled up during the reply");
            return Err(Failure { kind: FailureKind::Overflow, retry: Retry::Never, ..full });
        }
        "error"
        | "abort"
        | "network_error"
        | "insufficient_system_resource"
        | "function_call_filter"
        | "malformed_function_call" => {
            return Err(Failure::broken(format!("the reply ended with reason `{reason}`")));
        }
        _ => return Ok(None),
    }))
}

/// Whether a reply that ended so may have stopped within a call.
pub(crate) fn is_cut(finish: Finish) -> bool {
    matches!(finish, Finish::Length | Finish::Refused)
}
