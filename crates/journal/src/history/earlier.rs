//! The conversation that a follow-up starts from.

use std::{collections::BTreeSet, sync::Arc};

use remuda_types::{
    CallStatus, Earlier, Finish, InputId, Message, Reply, RunId, Status, Text, wrapper::shown,
};

use super::{
    History, TaskRecord, Undo,
    task::{Entry, numbered},
};
use crate::{Journal, JournalError};

const NO_RESULT: &str =
    "The run ended before this call had a result. If it had started, it may have taken effect.";

/// The entry agent's conversation in a run of one input that has ended, with what that followed up.
/// Every call has a result, and the last message is the run's answer if it had one.
pub fn earlier(journal: &dyn Journal, run: &RunId) -> Result<Earlier, JournalError> {
    let history = History::read(journal, run)?;
    let unfit = |why: &str| JournalError(format!("the run {run} cannot be followed up: {why}"));
    let inputs = history.summary.totals().inputs;
    if inputs != 1 {
        return Err(unfit(&format!("it is a batch of {inputs} inputs, with no one conversation")));
    }
    let result = history.summary.result(0).filter(|_| history.summary.is_finished());
    let result = result.ok_or_else(|| unfit("it has not ended; wait for it, or resume it"))?;
    if result.status == Status::Waiting {
        return Err(unfit("it waits for a person; decide on its held calls, and resume it"));
    }
    if history.calls().any(|(_, call)| call.undo != Undo::Not) {
        return Err(unfit("it was undone, so its conversation speaks of effects that are gone"));
    }
    let root =
        history.tasks.values().next().ok_or_else(|| unfit("it ended before its task began"))?;
    let mut messages = root.messages();
    let ends_in = |answer: &Text| matches!(messages.last(), Some(Message::Assistant(reply)) if reply.text == **answer);
    if let Some(answer) = result.output.as_ref().filter(|answer| !ends_in(answer)) {
        let reply = Reply {
            text: answer.to_string(),
            calls: Vec::new(),
            finish: Finish::Done,
            opaque: None,
        };
        messages.push(Message::Assistant(Arc::new(reply)));
    }
    // The task's own outcome has what Rust code declared.
    let own = root.outcome.as_ref().map_or(root.label, |outcome| outcome.label);
    Ok(Earlier {
        run: run.clone(),
        messages,
        doubts: doubts(&history),
        profile: history.input(InputId(0)).and_then(|input| input.profile.clone()),
        fields: history.input(InputId(0)).and_then(|input| input.fields.clone()),
        label: result.label.join(own).join(root.label_before(u64::MAX)),
    })
}

/// The calls of the run, and of those that it followed up, whose outcome is not known. One ends when
/// the same call is made again and gets a result.
fn doubts(history: &History) -> Vec<(Text, Text)> {
    let earlier = history.input(InputId(0)).and_then(|input| input.earlier.as_ref());
    let mut doubts: BTreeSet<_> =
        earlier.iter().flat_map(|earlier| earlier.doubts.clone()).collect();
    let mut started: Vec<_> =
        history.calls().map(|(_, call)| call).filter(|call| call.started.is_some()).collect();
    started.sort_by_key(|call| call.started);
    for call in started {
        let made = (call.name.clone(), call.arguments.clone());
        match call.result.as_ref().map(|result| result.status) {
            None | Some(CallStatus::Unknown) => doubts.insert(made),
            Some(_) => doubts.remove(&made),
        };
    }
    doubts.into_iter().collect()
}

impl TaskRecord {
    fn messages(&self) -> Vec<Message> {
        let mut messages = self.history.clone();
        messages.push(Message::User(self.text.clone()));
        for entry in &self.entries {
            match entry {
                Entry::Reply(reply, first) => {
                    messages.push(Message::Assistant(reply.clone()));
                    messages.extend(reply.calls.iter().enumerate().map(|(at, call)| {
                        let result = numbered(*first, at).and_then(|call| self.result(call));
                        let content = result.map_or_else(
                            || NO_RESULT.into(),
                            |result| shown(&call.name, &result.content, result.label),
                        );
                        let images = result.map(|result| result.images.clone()).unwrap_or_default();
                        let failed = result.is_none_or(|result| result.status != CallStatus::Ok);
                        Message::Result { call: call.id.clone(), content, images, failed }
                    }));
                }
                Entry::Told(text) => messages.push(Message::User(text.clone())),
                Entry::Compacted(kept) => messages.clone_from(kept),
                Entry::Call(_) => {}
            }
        }
        messages
    }
}
