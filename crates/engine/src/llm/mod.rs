//! The loop of an agent that a model drives: ask, make the calls, ask again, answer.

mod calls;
mod request;
mod turn;

use std::sync::Arc;

use remuda_models::Conversation;
use remuda_types::{EventKind, Finish, Label, Outcome, Reply, Status, Text};

use self::{
    calls::Handoff,
    request::{Asked, Purpose},
    turn::{State, Step},
};
use crate::{
    answer::{Accepted, Rejected},
    engine::Lane,
    frame::Order,
    words,
    worker::Worker,
};

/// How often a model is told that its answer does not match a schema, before its task fails.
const REPAIRS: u32 = 2;

pub(crate) struct Llm<'a> {
    worker: &'a Worker,
    lane: &'a Lane,
    state: State,
    repairs: u32,
    turns_at_hop_limit: u32,
    /// The cap on the latest reply, and the budget key that lowered it.
    last_cap: (u64, Option<String>),
    /// Answers of its delegates: what is left to show if the task is stopped before its own.
    gathered: Vec<Text>,
}

impl<'a> Llm<'a> {
    pub(crate) fn new(worker: &'a Worker, lane: &'a Lane, order: Order) -> Self {
        let prompt =
            worker.kit().prompt(worker.team(), worker.agent(), lane, &worker.frame.terms.owed);
        let state = State::new(Conversation::new(prompt), &order.history, &order.text);
        Self {
            worker,
            lane,
            state,
            repairs: 0,
            turns_at_hop_limit: 0,
            last_cap: (0, None),
            gathered: Vec::new(),
        }
    }

    pub(crate) async fn work(&mut self) -> Outcome {
        match self.answer().await {
            Ok(accepted) => {
                self.gathered = vec![accepted.text.clone()];
                let history = || self.state.conversation.messages();
                Box::pin(self.worker.pass_on(accepted, history)).await
            }
            Err(outcome) => outcome,
        }
    }

    /// Gives a task that was cut short whatever it had finished.
    pub(crate) fn with_partial_output(&self, outcome: Outcome) -> Outcome {
        let cut_short =
            matches!(outcome.status, Status::Stopped | Status::Cancelled | Status::Waiting);
        if !cut_short || outcome.output.is_some() || self.gathered.is_empty() {
            return outcome;
        }
        Outcome { output: Some(self.gathered.join("\n\n").into()), ..outcome }
    }

    async fn answer(&mut self) -> Result<Accepted, Outcome> {
        loop {
            match self.state.step() {
                Step::Ask => self.take_turn().await?,
                Step::Call(reply) => match self.make_calls(&reply).await {
                    Ok(None) => {}
                    Ok(Some(handoff)) => return Box::pin(self.hand_off(handoff)).await,
                    Err(outcome) => return Err(Box::pin(self.write_up(outcome)).await),
                },
                Step::Answer(reply) => {
                    if let Some(accepted) = self.judge(&reply)? {
                        return Ok(accepted);
                    }
                }
            }
        }
    }

    async fn take_turn(&mut self) -> Result<(), Outcome> {
        let most = self.worker.team().spec().limits.turns;
        if self.state.turns() >= most {
            let detail = format!(
                "`{}` took {most} turns, which is the limit, without an answer",
                self.worker.name()
            );
            return Err(Outcome::stopped("limits.turns", detail));
        }
        match self.request(Purpose::Work).await {
            Asked::Replied => Ok(()),
            Asked::Failed(outcome) => Err(outcome),
            Asked::Unaffordable(outcome) => Err(Box::pin(self.write_up(outcome)).await),
        }
    }

    /// Lets an entry agent that is out of budget put what its delegates found into an answer.
    async fn write_up(&mut self, stop: Outcome) -> Outcome {
        let is_entry = self.worker.frame.parent.is_none();
        if !is_entry
            || stop.status != Status::Stopped
            || self.gathered.is_empty()
            || !matches!(self.state.step(), Step::Ask)
        {
            return stop;
        }
        self.tell(words::WRITE_UP);
        self.request(Purpose::WriteUp).await;
        match self.state.step() {
            Step::Answer(reply) if !reply.text.trim().is_empty() => {
                Outcome { output: Some(reply.text.as_str().into()), ..stop }
            }
            _ => stop,
        }
    }

    /// Accepts a reply that has no calls, or asks the model to mend it.
    fn judge(&mut self, reply: &Arc<Reply>) -> Result<Option<Accepted>, Outcome> {
        let text = Text::from(reply.text.as_str());
        match reply.finish {
            Finish::Done => {}
            Finish::Length => return Err(Outcome { output: Some(text), ..self.cut_off() }),
            Finish::Refused => {
                return Err(Outcome::failed(
                    format!("the model refused to answer. {text}").trim_end(),
                ));
            }
        }
        match self.worker.accept(text) {
            Ok(accepted) => Ok(Some(accepted)),
            Err(Rejected::Mismatch(problem)) if self.repairs < REPAIRS => {
                self.repairs += 1;
                self.tell(&words::repair(&problem));
                Ok(None)
            }
            Err(rejected) => Err(rejected.outcome(self.worker.name())),
        }
    }

    /// Why an answer ended in mid-sentence: its own cap, or a pool too low to cover that cap.
    fn cut_off(&self) -> Outcome {
        let (agent, (cap, lowered_by)) = (self.worker.name(), self.last_cap.clone());
        let key =
            lowered_by.unwrap_or_else(|| format!("models.{}.max_output_tokens", self.lane.name));
        let detail = format!(
            "the answer of `{agent}` was cut off at {cap} tokens, which is all that {key} allowed"
        );
        Outcome::stopped(key, detail)
    }

    async fn hand_off(
        &mut self,
        Handoff { leave, mut order, history }: Handoff<'a>,
    ) -> Result<Accepted, Outcome> {
        if history {
            order.history = self.state.conversation.messages();
        }
        let answer = self.worker.hand_off(leave, order).await?;
        self.worker.accept(answer).map_err(|rejected| rejected.outcome(self.worker.name()))
    }

    fn tell(&mut self, note: &str) {
        self.record(EventKind::Told { text: note.into(), label: Label::CLEAN });
    }

    /// The only way in which the task's state changes, so that it stays a fold of its events.
    fn record(&mut self, event: EventKind) {
        if let EventKind::CallFinished { result, .. } = &event {
            self.worker.read(result.label);
        }
        self.state.apply(&event);
        self.worker.frame.emit(event);
    }
}
