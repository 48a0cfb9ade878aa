//! Making the most of a budget that is running out: a write-up.

use remuda_models::Conversation;
use remuda_types::{EventKind, Finish, Label, wrapper::shown};

use super::{
    Llm,
    compact::OVERFLOW,
    request::Purpose,
    turn::{State, Step},
};
use crate::{ending::Ending, supervise::Doer, words};

/// Less than this of a text is not worth reading.
const USEFUL_BYTES: usize = 256;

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
        while asked.as_ref().is_err_and(|ending| ending.spent || ending.fault == Some(OVERFLOW))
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
        let message = words::digest(
            &worker.frame.task,
            &shown("answers", &kept.to_owned(), worker.label()),
            self.gathered.len(),
            kept.len() < found.len(),
        );
        self.set_aside(State::new(Conversation::new(prompt), &[], &message));
    }
}
