//! A request that is refused for a part that it can do without is sent again without that part.
//!
//! Each of these removes something, so they come to an end.

use std::sync::Arc;

use remuda_types::{Message, Reply, ToolCall};

use super::{Conversation, left_out};
use crate::{Failure, FailureKind, Retry};

const OF_IMAGES: [&str; 4] = ["image", "vision", "multimodal", "modalit"];
/// The last starts the id of a call of Anthropic's own, which is kept as reasoning is.
const OF_REASONING: [&str; 6] =
    ["signature", "encrypted", "different conversation", "thinking", "reasoning", "srvtoolu_"];

/// Drops all that a provider wrote for its own eyes, which holds only in the conversation that it was
/// written in. Says whether there was any.
pub fn drop_reasoning(messages: &mut [Message]) -> bool {
    let mut dropped = false;
    for message in messages {
        if let Message::Assistant(reply) = message
            && (reply.opaque.is_some() || reply.calls.iter().any(|call| call.opaque.is_some()))
        {
            let calls = reply.calls.iter().map(|call| ToolCall { opaque: None, ..call.clone() });
            *reply =
                Arc::new(Reply { calls: calls.collect(), opaque: None, ..Reply::clone(reply) });
            dropped = true;
        }
    }
    dropped
}

/// Drops the images of the latest turn that has any, and says whether one has.
fn drop_images(messages: &mut [Message]) -> bool {
    messages.rsplit_mut(|message| matches!(message, Message::Assistant(_))).any(|turn| {
        let mut dropped = false;
        for message in turn {
            if let Message::Result { content, images, .. } = message
                && !images.is_empty()
            {
                *content = left_out(content, std::mem::take(images).len()).into();
                dropped = true;
            }
        }
        dropped
    })
}

impl Conversation {
    /// Takes out what `failure` was for, if it can. `tried_schema` says that the request had one.
    pub(crate) fn mend(&mut self, failure: Failure, tried_schema: bool) -> Failure {
        let FailureKind::Status(status @ (400 | 404 | 415 | 422 | 500)) = failure.kind else {
            return failure;
        };
        let words = failure.message.to_ascii_lowercase();
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| words.contains(phrase));
        let part = if says(&OF_IMAGES) && self.edit(drop_images) {
            "its images"
        } else if status != 500 && says(&OF_REASONING) && self.edit(drop_reasoning) {
            "earlier reasoning"
        } else if tried_schema && matches!(status, 400 | 422) {
            // Servers word this in too many ways, and one that is wrongly blamed costs only repairs.
            self.prompt.give_up_schema();
            "the answer's schema"
        } else {
            return failure;
        };
        let message = format!("{}; it goes again without {part}", failure.message);
        Failure { message, kind: FailureKind::Mended(status), retry: Retry::Never, ..failure }
    }

    fn edit(&mut self, change: impl FnOnce(&mut [Message]) -> bool) -> bool {
        let mut messages = self.messages();
        let changed = change(&mut messages);
        if changed {
            self.rewrite(self.prompt.clone(), &messages);
        }
        changed
    }
}
