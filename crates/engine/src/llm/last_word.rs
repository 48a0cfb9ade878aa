//! Making the most of a budget that is running out: a write-up, and results that are cut to fit.

use remuda_budget::Resource;
use remuda_models::Conversation;
use remuda_types::{CallResult, EventKind, Finish, Label, Text};

use super::{
    Llm,
    request::Purpose,
    turn::{State, Step},
};
use crate::{ending::Ending, supervise::Doer, words};

/// Less than this of a text is not worth reading.
const USEFUL_BYTES: usize = 256;
/// A result is not cut to less than this.
const SHORTEST_CUT: usize = 4096;

impl Llm<'_> {
    /// Lets a supervisor that is out of budget put what its delegates found into an answer.
    pub(super) async fn write_up(&mut self, mut ending: Box<Ending>) -> Box<Ending> {
        let has_a_turn = (1..self.most_turns()).contains(&self.state.turns());
        if !ending.spent || !has_a_turn || !self.worker.kit().delegates {
            return ending;
        }
        self.record(EventKind::WritingUp);
        self.close_calls();
        self.tell(ending.outcome.reason.clone().unwrap_or_default(), words::WRITE_UP, Label::CLEAN);
        let mut asked = self.request(Purpose::WriteUp).await;
        // A conversation with many results can cost more than was kept back. A digest need not.
        let mut bytes: usize =
            self.gathered.iter().map(|answer| answer.len() + 2).sum::<usize>().max(USEFUL_BYTES);
        while asked.as_ref().is_err_and(|ending| ending.spent)
            && bytes >= USEFUL_BYTES
            && self.worker.frame.parent().is_none()
        {
            self.digest(bytes);
            asked = self.request(Purpose::WriteUp).await;
            bytes = bytes * 2 / 3;
        }
        if let (Ok(()), Step::Answer(reply)) = (asked, self.state.step())
            && reply.finish != Finish::Refused
            && !reply.text.trim().is_empty()
        {
            ending.outcome.output = Some(reply.text.as_str().into());
        }
        ending
    }

    /// Starts the conversation again, with no tools and at most so many `bytes` of its delegates' answers.
    fn digest(&mut self, bytes: usize) {
        let (worker, found) = (self.worker, self.gathered.join("\n\n"));
        let kept = &found[..found.floor_char_boundary(bytes)];
        let prompt = self.lane.model.prompt(worker.name(), &worker.spec().prompt, &[]);
        let message =
            words::digest(&worker.frame.task, kept, self.gathered.len(), kept.len() < found.len());
        let digest = State::new(Conversation::new(prompt), &[], &message);
        let replaced = std::mem::replace(&mut self.state, digest);
        self.undigested.get_or_insert_with(|| Box::new(replaced));
    }

    /// Cuts what a tool read, where the next request could not be reserved with all of it. A request
    /// reserves a token for each new byte, so a large result would end a run that has spent little.
    pub(super) fn affordable(&self, call: u32, result: CallResult) -> CallResult {
        let policy = self.worker.team().policy();
        let reads = || {
            self.state
                .open_call(call)
                .and_then(|made| policy.tool_named(&made.name))
                .is_some_and(|tool| self.worker.only_reads(tool))
        };
        if result.content.len() <= SHORTEST_CUT || !reads() {
            return result;
        }
        let needed = self.claim(self.state.pending_bytes()).amount();
        let room = usize::try_from((self.worker.purse.room() - needed)[Resource::Tokens])
            .unwrap_or(usize::MAX);
        if result.content.len() <= room || room < SHORTEST_CUT {
            return result;
        }
        // Half, to leave some for the other results of this reply.
        let kept =
            &result.content[..result.content.floor_char_boundary((room / 2).max(SHORTEST_CUT))];
        CallResult { content: Text::from(words::cut_for_budget(kept)), ..result }
    }
}
