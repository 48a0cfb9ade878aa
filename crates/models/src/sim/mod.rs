//! The simulated model. It has a script for a mind, and is billed, capped and timed like a real one.

mod script;
mod steps;

use std::{sync::Arc, time::Duration};

use bytes::Buf;
use remuda_types::{Finish, Reply, Tokens, ToolCall};
pub use script::{Script, Step, Turn};
pub(crate) use steps::Steps;

use crate::{Completion, Conversation, Failure, Request};

const BYTES_PER_TOKEN: usize = 4;

#[derive(Clone)]
pub(crate) struct Sim {
    pub(crate) script: Arc<dyn Script>,
    pub(crate) latency: Duration,
}

impl Sim {
    pub(crate) async fn complete(
        &self,
        conversation: &mut Conversation,
        request: Request<'_>,
    ) -> Result<Completion, Failure> {
        let (latency, outcome) = self.answer(conversation, request);
        conversation.attempts = conversation.attempts.saturating_add(1);
        let limit = request.patience.for_silence();
        if latency.is_zero() {
            // A task that never has to wait must still let others run.
            tokio::task::coop::consume_budget().await;
        } else {
            tokio::time::sleep(latency.min(limit.0)).await;
        }
        let outcome = if latency > limit.0 { Err(Failure::stalled(limit)) } else { outcome };
        outcome.map_err(|failure| Failure {
            message: format!("the simulated model: {}", failure.message),
            ..failure
        })
    }

    fn answer(
        &self,
        conversation: &Conversation,
        request: Request<'_>,
    ) -> (Duration, Result<Completion, Failure>) {
        let cap = usize::try_from(request.reservation.output_cap()).unwrap_or(usize::MAX);
        let room = cap.saturating_mul(BYTES_PER_TOKEN);
        let turn = Turn::new(conversation, room);
        let mut step = self.script.reply(&turn);
        let latency = step.latency.unwrap_or(self.latency);
        if let Some(status) = step.status {
            return (latency, Err(Failure::status(status, format!("HTTP {status}, as scripted"))));
        }
        if !request.tools && !step.calls.is_empty() {
            step.calls.clear();
            if step.text.is_empty() {
                step.text = turn.summary();
            }
        }
        let (reply, written) = fit(step, room);
        let count = |bytes: usize| bytes.div_ceil(BYTES_PER_TOKEN) as u64;
        let read = conversation.payload(request).remaining();
        let tokens = Tokens::new(count(read), count(written));
        (latency, Ok(Completion { reply, tokens: Some(tokens) }))
    }
}

/// As much of `step` as `room` bytes hold, and how many that takes.
fn fit(step: Step, room: usize) -> (Reply, usize) {
    let mut left = room;
    let mut fits = |text: &mut String| {
        let whole = text.len() <= left;
        text.truncate(text.floor_char_boundary(left));
        left = if whole { left - text.len() } else { 0 };
        whole
    };
    let mut reply =
        Reply { text: step.text, calls: Vec::new(), finish: Finish::Done, opaque: None };
    let mut whole = fits(&mut reply.text);
    for (mut name, mut arguments) in step.calls {
        whole = whole && fits(&mut name);
        if !whole {
            break;
        }
        whole = fits(&mut arguments);
        reply.calls.push(ToolCall { name, arguments, truncated: !whole, ..ToolCall::default() });
    }
    if !whole {
        reply.finish = Finish::Length;
    }
    (reply, room - left)
}
