//! Making room in a context window. The task and the latest turns stay, and the model's own summary
//! stands for all else. The task's label is not a part of its conversation, so it stays too.

use remuda_models::{Conversation, USUAL_BYTES_PER_TOKEN, drop_reasoning};
use remuda_types::{EventKind, Finish, Images, Message, wrapper};

use super::{
    Llm,
    paging::SLACK_BYTES,
    request::Purpose,
    transcript::{ends, even_cut, latest_turns, render, size, turn_before},
    turn::{State, Step},
};
use crate::{ending::Ending, supervise::Doer, words};

/// The fault of a request that did not fit.
pub(super) const OVERFLOW: &str = "a full context window";
/// How much of a window may fill, in hundredths, since the size of a request is only a guess.
const FULL_PERCENT: u64 = 85;
/// Each of them at least halves what can be taken out.
const COMPACTIONS_IN_A_ROW: u32 = 6;
/// Each is asked for from a third of the text that did not fit before.
const SUMMARY_ATTEMPTS: u32 = 3;
/// Neither the summary nor the latest turn is given less room than this.
const LEAST_ROOM_BYTES: usize = 1024;
/// A result is not cut to less than this.
const SHORTEST_CUT: usize = 256;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Cause {
    Foreseen,
    Overflow,
}

impl Llm<'_> {
    /// The input tokens that fill the model's window, if the team has said how large that is.
    fn capacity(&self) -> Option<u64> {
        let spec = &self.lane.spec;
        Some(
            u64::from(spec.context_window?.saturating_sub(spec.max_output_tokens)) * FULL_PERCENT
                / 100,
        )
    }

    pub(super) fn is_crowded(&self) -> bool {
        let conversation = &self.state.conversation;
        self.capacity().is_some_and(|most| conversation.likely_input() > most)
            || conversation.has_too_many_images()
    }

    /// Compacts and asks again, until the request fits or nothing is left to take out.
    pub(super) async fn after_overflow(
        &mut self,
        mut overflow: Box<Ending>,
    ) -> Result<(), Box<Ending>> {
        for _ in 0..COMPACTIONS_IN_A_ROW {
            if !self.compact(Cause::Overflow).await? {
                break;
            }
            match self.request(Purpose::Work).await {
                Err(again) if again.fault == Some(OVERFLOW) => overflow = again,
                asked => return asked,
            }
        }
        Err(overflow)
    }

    /// Says whether there was anything to take out.
    pub(super) async fn compact(&mut self, cause: Cause) -> Result<bool, Box<Ending>> {
        let conversation = &self.state.conversation;
        let (mut older, task) =
            (conversation.messages(), Message::User(conversation.task().into()));
        let replaced = older.len() as u32;
        let Some(at) = older.iter().rposition(|message| *message == task) else { return Ok(false) };
        older.remove(at);

        let (all, movable) = (bytes(conversation.likely_input()), size(&older));
        let free =
            self.capacity().map(|most| bytes(most).saturating_sub(all.saturating_sub(movable)));
        let room = free.map_or(movable, |free| free.min(movable)) / 2;
        let [for_turns, for_note] = [room / 3 * 2, room / 3].map(|room| room.max(LEAST_ROOM_BYTES));

        let mut kept = older.split_off(at + latest_turns(&older[at..], for_turns));
        let mut has_cut = false;
        if let Some(start) =
            turn_before(&older, older.len()).filter(|start| kept.is_empty() && *start >= at)
        {
            has_cut = self.cut_turn(&mut older[start..], for_turns, cause);
            kept = if has_cut { older.split_off(start) } else { kept };
        }
        let is_small = size(&older) <= for_note;
        // Quoting a few short turns gains little, so that waits until the provider has refused them.
        let is_worth_it =
            !is_small || cause == Cause::Overflow && turn_before(&older, older.len()).is_some();
        if !is_worth_it && !has_cut && !self.state.conversation.has_too_many_images() {
            return Ok(false);
        }

        let readable =
            self.capacity().filter(|_| cause == Cause::Foreseen).map_or(all, bytes) / 4 * 3;
        let summary = if is_small { None } else { self.summarise(&older, readable).await? };
        let note =
            summary.map_or_else(|| render(&older, for_note), |summary| ends(&summary, for_note));
        let mut messages = vec![task];
        messages.extend(
            (!older.is_empty())
                .then(|| Message::User(words::compacted(&note, self.worker.label()).into())),
        );
        // Providers want the reasoning of a turn that is under way, so a word from the user ends it.
        let ends_turn =
            drop_reasoning(&mut kept) && matches!(kept.last(), Some(Message::Result { .. }));
        messages
            .extend(kept.into_iter().chain(ends_turn.then(|| Message::User(words::GO_ON.into()))));

        let rule = format!("models.{}.context_window", self.lane.name).into();
        self.record(EventKind::Compacted { rule, replaced, messages });
        if cause == Cause::Overflow {
            self.state.pages_mut().room = Some(for_turns);
        }
        Ok(true)
    }

    /// Cuts the results of the task's latest `turn` until it fits in `room`, and says whether that can be done.
    fn cut_turn(&mut self, turn: &mut [Message], room: usize, cause: Cause) -> bool {
        let lengths: Vec<_> = turn
            .iter()
            .filter_map(|message| match message {
                Message::Result { content, .. } => Some(content.len()),
                _ => None,
            })
            .collect();
        let others = turn.iter().filter(|message| !matches!(message, Message::Result { .. }));
        let fixed = size(&others.cloned().collect::<Vec<_>>()) + lengths.len() * SLACK_BYTES / 2;
        let most = even_cut(lengths.iter().copied(), room.saturating_sub(fixed));
        if fixed > room || most < SHORTEST_CUT {
            return false;
        }
        let first = self.state.next_call().saturating_sub(lengths.len() as u32);
        for (call, message) in (first..u32::MAX).zip(&mut turn[1..]) {
            let Message::Result { content, images, .. } = message else { break };
            if content.len() > most {
                // The cut is made inside the wrapper, which has to end.
                let (label, wrapped) = (self.worker.label(), wrapper::parts(content));
                let page = self.first_page(call, &wrapper::bare(content).into(), label, most);
                *content =
                    wrapped.map_or(page.clone(), |(source, _)| wrapper::wrap(source, &page).into());
            }
            if cause == Cause::Overflow && !images.is_empty() {
                (*content, *images) =
                    (format!("{content}\n{}", words::NO_ROOM_FOR_IMAGES).into(), Images::default());
            }
        }
        true
    }

    /// The model's summary of `older`, from at most so many `readable` bytes of it, if it gives one.
    ///
    /// It is asked in a conversation of its own, since the task's may be what does not fit.
    async fn summarise(
        &mut self,
        older: &[Message],
        mut readable: usize,
    ) -> Result<Option<String>, Box<Ending>> {
        for _ in 0..SUMMARY_ATTEMPTS {
            let (task, steps) =
                (ends(&self.worker.frame.task, readable / 4), render(older, readable / 4 * 3));
            let prompt = self.lane.model.prompt(self.worker.name(), words::SUMMARISE, &[]);
            self.set_aside(State::new(
                Conversation::new(prompt),
                &[],
                &words::to_summarise(&task, &steps),
            ));
            let asked = self.request(Purpose::Summary).await;
            let step = self.state.step();
            self.take_back();
            match (asked, step) {
                (Err(ending), _) if ending.spent || ending.fault == Some(OVERFLOW) => {
                    readable = readable.min(steps.len()) / 3
                }
                (Err(ending), _) => return Err(ending),
                (Ok(()), Step::Answer(reply))
                    if reply.finish != Finish::Refused && !reply.text.trim().is_empty() =>
                {
                    return Ok(Some(reply.text.clone()));
                }
                (Ok(()), _) => break,
            }
        }
        Ok(None)
    }
}

fn bytes(tokens: u64) -> usize {
    usize::try_from(tokens.saturating_mul(USUAL_BYTES_PER_TOKEN)).unwrap_or(usize::MAX)
}
