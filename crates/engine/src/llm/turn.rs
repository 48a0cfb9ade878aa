//! A task's conversation as a fold of its events, and what it has to do next.

use std::sync::Arc;

use remuda_models::Conversation;
use remuda_types::{EventKind, Message, Reply, Text, Tokens, ToolCall};
use smallvec::{SmallVec, smallvec};

pub(super) enum Step {
    /// Ask the model.
    Ask,
    /// Make those calls of this reply that have no result yet.
    Call(Arc<Reply>),
    /// This reply is the model's answer.
    Answer(Arc<Reply>),
}

pub(super) struct State {
    pub(super) conversation: Conversation,
    turns: u32,
    /// The latest reply, until all of its calls have results or the model is told something.
    open: Option<Arc<Reply>>,
    /// The number of the open reply's first call.
    first_call: u32,
    /// Results come in any order. They enter the conversation together and in the order of their
    /// calls, so no request can hold a call without its result.
    results: SmallVec<[Option<Text>; 2]>,
    missing: usize,
}

impl State {
    pub(super) fn new(mut conversation: Conversation, history: &[Message], task: &str) -> Self {
        history.iter().for_each(|message| conversation.push(message));
        conversation.begin_task();
        conversation.push_user(task);
        Self {
            conversation,
            turns: 0,
            open: None,
            first_call: 0,
            results: SmallVec::new(),
            missing: 0,
        }
    }

    pub(super) fn apply(&mut self, event: &EventKind) {
        match event {
            EventKind::ModelReplied { reply, usage, .. } => {
                if !usage.estimated {
                    self.conversation.observe(Tokens::new(usage.input_tokens, usage.output_tokens));
                }
                self.conversation.push_reply(reply);
                self.turns += 1;
                (self.results, self.missing) =
                    (smallvec![None; reply.calls.len()], reply.calls.len());
                self.open = Some(reply.clone());
            }
            EventKind::CallFinished { call, result } => {
                let slot = call
                    .checked_sub(self.first_call)
                    .and_then(|at| self.results.get_mut(at as usize));
                if let Some(slot @ None) = slot {
                    *slot = Some(result.content.clone());
                    self.missing -= 1;
                    self.close_if_answered();
                } else if self.missing == 0 {
                    // The runtime's own call, which is no part of the conversation.
                    self.first_call = self.first_call.max(call.saturating_add(1));
                }
            }
            EventKind::Told { text, .. } => {
                self.conversation.push_user(text);
                self.open = None;
            }
            _ => {}
        }
    }

    fn close_if_answered(&mut self) {
        let Some(reply) = self.open.take_if(|_| self.missing == 0) else { return };
        for (call, result) in reply.calls.iter().zip(self.results.drain(..).flatten()) {
            self.conversation.push_result(&call.id, &result);
        }
        self.first_call = self.first_call.saturating_add(reply.calls.len() as u32);
    }

    pub(super) fn step(&self) -> Step {
        match self.open.clone() {
            None => Step::Ask,
            Some(reply) if reply.calls.is_empty() => Step::Answer(reply),
            Some(reply) => Step::Call(reply),
        }
    }

    /// The size of the results that have yet to enter the conversation.
    pub(super) fn pending_bytes(&self) -> u64 {
        self.results.iter().flatten().map(|result| result.len() as u64).sum()
    }

    /// The call with this number, if it is one of the open reply's.
    pub(super) fn open_call(&self, call: u32) -> Option<&ToolCall> {
        self.open.as_ref()?.calls.get(call.checked_sub(self.first_call)? as usize)
    }

    pub(super) fn next_call(&self) -> u32 {
        self.first_call
    }

    pub(super) fn turns(&self) -> u32 {
        self.turns
    }

    /// The position in the open reply, and the number, of each call that has no result.
    pub(super) fn unanswered(&self) -> SmallVec<[(usize, u32); 4]> {
        let positions = self.results.iter().enumerate().filter(|(_, result)| result.is_none());
        positions.map(|(at, _)| (at, self.first_call.saturating_add(at as u32))).collect()
    }
}
