//! A task's conversation as a fold of its events, and what it has to do next.

use std::sync::Arc;

use remuda_models::Conversation;
use remuda_types::{
    CallStatus, EventKind, Finish, Image, Images, Message, Reply, Text, Tokens, ToolCall,
    wrapper::{shown, warned},
};
use smallvec::{SmallVec, smallvec};

use super::paging::Pages;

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
    /// calls, so no request can hold a call without its result. Each says whether its call failed.
    results: SmallVec<[Option<(Text, bool)>; 2]>,
    missing: usize,
    bulk: Option<Box<Bulk>>,
}

/// What only a task with large results has.
#[derive(Default)]
struct Bulk {
    pages: Pages,
    /// The images of the open reply's results, by the number of their call.
    images: Vec<(u32, Images)>,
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
            bulk: None,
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
                let goes_on = reply.finish == Finish::Paused && reply.calls.is_empty();
                self.open = (!goes_on).then(|| reply.clone());
            }
            EventKind::CallFinished { call, result } => {
                let source = self.open_call(*call).map_or("", |made| &made.name);
                let content = shown(&warned(source, result.suspect), &result.content, result.label);
                let slot = call
                    .checked_sub(self.first_call)
                    .and_then(|at| self.results.get_mut(at as usize));
                if let Some(slot @ None) = slot {
                    *slot = Some((content, result.status != CallStatus::Ok));
                    self.missing -= 1;
                    if !result.images.is_empty() {
                        self.bulk
                            .get_or_insert_default()
                            .images
                            .push((*call, result.images.clone()));
                    }
                    self.close_if_answered();
                } else if self.missing == 0 {
                    // The runtime's own call, which is no part of the conversation.
                    self.first_call = self.first_call.max(call.saturating_add(1));
                }
            }
            EventKind::Paged { call, whole, label } => self.pages_mut().keep(*call, whole, *label),
            EventKind::Compacted { messages, .. } => self.conversation.compact(messages),
            EventKind::Told { text, .. } => {
                self.conversation.push_user(text);
                self.open = None;
            }
            _ => {}
        }
    }

    fn close_if_answered(&mut self) {
        let Some(reply) = self.open.take_if(|_| self.missing == 0) else { return };
        let images =
            self.bulk.as_mut().map(|bulk| std::mem::take(&mut bulk.images)).unwrap_or_default();
        for ((call, (result, failed)), number) in
            reply.calls.iter().zip(self.results.drain(..).flatten()).zip(self.first_call..u32::MAX)
        {
            let own = images.iter().find(|(call, _)| *call == number).map(|(_, own)| own.clone());
            self.conversation.push_result(&call.id, &result, &own.unwrap_or_default(), failed);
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

    /// The most tokens that the results can cost that have yet to enter the conversation.
    pub(super) fn pending_bound(&self) -> u64 {
        let text: u64 = self.results.iter().flatten().map(|(text, _)| text.len() as u64).sum();
        text + self.pending_images().count() as u64 * self.conversation.image_bound()
    }

    pub(super) fn pending_images(&self) -> impl Iterator<Item = &Image> {
        self.bulk.iter().flat_map(|bulk| &bulk.images).flat_map(|(_, images)| images.iter())
    }

    pub(super) fn pages(&self) -> Option<&Pages> {
        self.bulk.as_ref().map(|bulk| &bulk.pages)
    }

    pub(super) fn pages_mut(&mut self) -> &mut Pages {
        &mut self.bulk.get_or_insert_default().pages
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
