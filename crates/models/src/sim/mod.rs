//! The simulated model. It has a script for a mind, and is billed, capped and timed like a real one.

mod script;
mod steps;

use std::{sync::Arc, time::Duration};

use bytes::Buf;
use remuda_types::{Finish, Reply, Tokens, ToolCall};
pub use script::{Script, Step, Turn};
pub use steps::Steps;

use self::script::Fault;
use crate::{Completion, Conversation, Failure, Request, Retry};

const BYTES_PER_TOKEN: usize = 4;

#[derive(Clone)]
pub(crate) struct Sim {
    pub(crate) script: Arc<dyn Script>,
    pub(crate) latency: Duration,
}

/// The panic of a step that crashes.
const CRASH: &str = "a simulated crash";

impl Sim {
    pub(crate) async fn complete(
        &self,
        conversation: &mut Conversation,
        request: Request<'_>,
    ) -> Result<Completion, Failure> {
        let (time, outcome) = self.attempt(conversation, request);
        conversation.attempts = conversation.attempts.saturating_add(1);
        if time.is_zero() {
            // A task that never has to wait must still let others run.
            tokio::task::coop::consume_budget().await;
        } else {
            tokio::time::sleep(time).await;
        }
        // Unlike `panic!`, this does not call the hook that prints.
        let outcome = outcome.unwrap_or_else(|| std::panic::resume_unwind(Box::new(CRASH)));
        outcome.map_err(|failure| Failure {
            message: format!("the simulated model: {}", failure.message),
            ..failure
        })
    }

    /// How long an attempt takes, and how it ends unless it crashes.
    fn attempt(
        &self,
        conversation: &Conversation,
        request: Request<'_>,
    ) -> (Duration, Option<Result<Completion, Failure>>) {
        let Tokens { input: reserved, output: cap, .. } = request.reservation.tokens();
        let room = |tokens| {
            usize::try_from(tokens)
                .map_or(usize::MAX, |tokens| tokens.saturating_mul(BYTES_PER_TOKEN))
        };
        let read = conversation.payload(request).remaining();
        let turn = Turn::new(conversation, room(cap), request.tools, read);
        let mut step = self.script.reply(&turn);

        let first = step.latency.unwrap_or(self.latency);
        let whole = first.saturating_add(step.streaming);
        for (time, limit) in
            [(first, request.patience.for_silence()), (whole, request.patience.total)]
        {
            if time > limit.0 {
                return (limit.0, Some(Err(Failure::stalled(limit))));
            }
        }
        if let Some(fault) = step.fault {
            return (whole, failure(fault).map(Err));
        }
        if !request.tools && !step.calls.is_empty() {
            step.calls.clear();
            if step.text.is_empty() {
                step.text = turn.summary();
            }
        }
        let count = |bytes: usize| bytes.div_ceil(BYTES_PER_TOKEN) as u64;
        let given = step.input.unwrap_or_default();
        let input = step.input.map_or(count(read), |given| given.input.min(reserved));
        let cache_read = given.cache_read.min(input);
        let cache_write = given.cache_write.min(input - cache_read);
        let reasoning = step.reasoning.min(cap);
        let (reply, written) = fit(step, room(cap - reasoning));
        let tokens = Tokens {
            input,
            output: reasoning + count(written),
            cache_read,
            cache_write,
            reasoning,
        };
        (whole, Some(Ok(Completion { reply, tokens: Some(tokens) })))
    }
}

fn failure(fault: Fault) -> Option<Failure> {
    match fault {
        Fault::Status(status, wait) => {
            let refusal = Failure::status(status, format!("HTTP {status}, as scripted"));
            Some(Failure { retry: wait.map_or(refusal.retry, Retry::After), ..refusal })
        }
        Fault::Broken => Some(Failure::broken("the reply broke off")),
        Fault::Crash => None,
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
    let calls = Vec::with_capacity(step.calls.len());
    let mut reply = Reply { text: step.text, calls, finish: Finish::Done, opaque: None };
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
