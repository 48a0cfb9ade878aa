//! The loop of an agent that a model drives: ask, make the calls, ask again, answer.

mod calls;
mod compact;
mod course;
mod last_word;
mod loops;
mod paging;
mod request;
mod results;
mod retry;
mod transcript;
mod turn;
mod vet;

use remuda_models::{Conversation, Draft, drop_reasoning};
use remuda_runtime::Stamp;
use remuda_types::{
    CallResult, CallStatus, EdgeId, EdgeKind, EventKind, Finish, Label, Message, Outcome, Reply,
    Text,
};

use self::{
    compact::{Cause, OVERFLOW},
    course::Warnings,
    loops::Loops,
    request::Purpose,
    turn::{State, Step},
    vet::Vetted,
};
use crate::{
    answer::{Accepted, Rejected, gave_up},
    ending::Ending,
    frame::Order,
    lane::Lane,
    past::PastTask,
    permission::Sending,
    supervise::Doer,
    words,
    worker::Worker,
};

/// How often a model is told that its answer does not match a schema, before its task fails.
const REPAIRS: u32 = 2;

pub(crate) struct Llm<'a> {
    worker: &'a Worker,
    lane: &'a Lane,
    state: State,
    /// The task's own state, while one for a write-up or a summary stands in its place.
    own_state: Option<Box<State>>,
    loops: Loops,
    warnings: Warnings,
    repairs: u32,
    /// The cap on the latest reply, and the budget key that lowered it.
    last_cap: (u64, Option<String>),
    /// Its own answer, or else its delegates': what is left to show if the task is cut short.
    gathered: Vec<Text>,
    /// What to show in a write-up for the calls that stay open.
    stand_ins: Vec<(u32, CallResult)>,
    /// Its stamp when the model last replied, before it saw the result of any call in that reply.
    replied_with: Stamp,
    /// A handoff that has its result, until its task is sent.
    handoff: Option<(u32, EdgeId, Text)>,
    /// Whether it is resumed after it failed or was cut off, and has not been told to try again.
    retrying: bool,
    /// Kept only where a guard looks at replies.
    vetted: Option<Box<Vetted>>,
    /// Whether it asks for a guard, so that nothing it does is the task's own.
    is_aside: bool,
}

impl<'a> Llm<'a> {
    pub(crate) fn new(worker: &'a Worker, lane: &'a Lane, order: &mut Order) -> Self {
        let prompt = worker.kit().prompt(worker.team(), worker.agent(), lane, &worker.owed());
        let mut state = State::new(
            Conversation::new(prompt).of(worker.frame.origin.task),
            &std::mem::take(&mut order.history),
            &order.text,
        );
        let draft = worker.frame.draft().filter(|_| worker.frame.may_answer_with(worker.label()));
        if let Some(draft) = draft {
            worker.frame.tree.screen_draft(draft);
            state.conversation.show_in(draft.clone());
        }
        let (watches, usual) = (worker.team().watches(), &worker.engine().baselines);
        let is_vetted = watches.drift.is_some() || watches.judge.is_some() || !usual.is_empty();
        Self { vetted: is_vetted.then(Box::default), ..Self::on(worker, lane, state) }
    }

    fn on(worker: &'a Worker, lane: &'a Lane, state: State) -> Self {
        let (loops, warnings, last_cap, gathered, stand_ins, handoff, retrying) =
            Default::default();
        Self {
            worker,
            lane,
            state,
            own_state: None,
            loops,
            warnings,
            repairs: 0,
            last_cap,
            gathered,
            stand_ins,
            replied_with: worker.stamp(),
            handoff,
            retrying,
            vetted: None,
            is_aside: false,
        }
    }

    async fn next_answer(&mut self) -> Result<Accepted, Box<Ending>> {
        if let Some(handoff) = self.handoff.take() {
            return Box::pin(self.hand_off_again(handoff)).await;
        }
        loop {
            match self.state.step() {
                Step::Ask => {
                    self.worker.unpaused().await?;
                    self.before_turn()?;
                    if self.is_crowded() {
                        Box::pin(self.compact(Cause::Foreseen)).await?;
                    }
                    match self.request(Purpose::Work).await {
                        Err(ending) if ending.fault == Some(OVERFLOW) => {
                            Box::pin(self.after_overflow(ending)).await?
                        }
                        asked => asked?,
                    }
                }
                Step::Call(reply) => {
                    if self.vetted.is_some() {
                        Box::pin(self.vet(&reply)).await?;
                    }
                    match self.make_calls(&reply).await? {
                        Some(handoff) => return Box::pin(self.hand_off(*handoff)).await,
                        None => self.after_turn().await?,
                    }
                }
                Step::Answer(reply) => {
                    match (self.judge(&reply), std::mem::take(&mut self.retrying)) {
                        (Ok(Some(accepted)), _) => return Ok(accepted),
                        (Ok(None), _) => {}
                        // This is the answer that ended the task before, so it needs another.
                        (Err(_), true) => self.tell("resume", words::TRY_AGAIN, Label::CLEAN),
                        (Err(ending), false) => return Err(ending),
                    }
                }
            }
        }
    }

    /// Puts `state` in the place of the task's own, for a request that is no turn of the task.
    fn set_aside(&mut self, mut state: State) {
        state.conversation = state.conversation.of(self.worker.frame.origin.task);
        let replaced = std::mem::replace(&mut self.state, state);
        self.own_state.get_or_insert_with(|| Box::new(replaced));
    }

    fn take_back(&mut self) {
        if let Some(state) = self.own_state.take() {
            self.state = *state;
            // It may have fallen back meanwhile.
            self.lane.model.adopt(&mut self.state.conversation);
        }
    }

    /// Accepts a reply that has no calls, or asks the model to mend it.
    fn judge(&mut self, reply: &Reply) -> Result<Option<Accepted>, Box<Ending>> {
        let (text, agent) = (Text::from(reply.text.as_str()), self.worker.name());
        match (reply.finish, words::given_up(&text)) {
            (Finish::Refused, _) => {
                return Err(Outcome::failed(
                    format!("the model refused to answer. {text}").trim_end(),
                )
                .into());
            }
            (_, Some(reason)) => {
                // Told that a limit is near, it gave up because of that limit.
                let detail = format!("`{agent}` gave up on being told that little was left");
                let stop = |key| {
                    Outcome { output: Some(reason.into()), ..Outcome::stopped(key, detail) }.into()
                };
                return Err(self.warnings.low.clone().map_or_else(|| gave_up(agent, reason), stop));
            }
            (Finish::Length, _) => {
                return Err(Outcome { output: Some(text), ..self.cut_off() }.into());
            }
            (Finish::Done | Finish::Paused, None) => {}
        }
        match self.worker.accept(text) {
            Ok(accepted) => Ok(Some(accepted)),
            Err(Rejected::Mismatch(problem)) if self.repairs < REPAIRS => {
                self.repairs += 1;
                self.tell("returns", words::repair(&problem), self.worker.label());
                Ok(None)
            }
            Err(rejected) => Err(rejected.ending(agent)),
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

    async fn hand_off_again(
        &mut self,
        (call, edge, task): (u32, EdgeId, Text),
    ) -> Result<Accepted, Box<Ending>> {
        let (worker, order) = (self.worker, Order { call: Some(call), ..Order::new(task) });
        let sending = worker
            .permit(&worker.stamp(), edge, order)
            .await
            .map_err(|blocked| blocked.outcome())?;
        self.hand_off(sending).await
    }

    /// Takes on a label. Once an edge would withhold its answer, nobody watches that being written.
    fn read(&mut self, label: Label) {
        let frame = &self.worker.frame;
        self.worker.read(label);
        if frame.draft().is_some() && !frame.may_answer_with(self.worker.label()) {
            self.state.conversation.show_in(Draft::default());
        }
    }

    /// The only way in which the task's state changes, so that it stays a fold of its events.
    fn apply(&mut self, event: &EventKind) {
        let worker = self.worker;
        match event {
            EventKind::ModelReplied { .. } => self.replied_with = worker.stamp(),
            EventKind::Told { rule, text, label } => {
                self.read(*label);
                self.handoff = None;
                if text.starts_with(words::LOW) || **text == *words::RAISED {
                    self.warnings.low = text.starts_with(words::LOW).then(|| rule.clone());
                }
            }
            EventKind::FellBack { model } => {
                self.lane = worker.engine().lane(*model).unwrap_or(self.lane);
                self.lane.model.adopt(&mut self.state.conversation);
            }
            EventKind::Paged { .. } => self.state.conversation.offer(words::pager(worker.team())),
            EventKind::CallFinished { call, result } => {
                self.read(result.label);
                if let Some(made) = self.state.open_call(*call) {
                    let changes = worker
                        .team()
                        .policy()
                        .tool_named(&made.name)
                        .is_some_and(|tool| !worker.only_reads(tool));
                    self.loops.note(made, result, changes);
                    let edge = worker
                        .kit()
                        .by_call
                        .get(&made.name)
                        .filter(|_| result.status == CallStatus::Ok);
                    match edge.map(|&edge| (edge, worker.team().graph().edge(edge).kind)) {
                        Some((_, EdgeKind::Delegate)) => {
                            self.gathered.push(self.whole(*call).unwrap_or(&result.content).clone())
                        }
                        Some((edge, EdgeKind::Handoff)) => {
                            self.handoff = calls::task_of(made).map(|task| (*call, edge, task))
                        }
                        _ => {}
                    }
                }
            }
            _ => {}
        }
        self.vetted.iter_mut().for_each(|vetted| vetted.apply(event));
        self.state.apply(event);
    }

    async fn hand_off(&mut self, mut sending: Sending<'a>) -> Result<Accepted, Box<Ending>> {
        self.handoff = None;
        if sending.order.past.is_none() && self.worker.team().edge(sending.edge).history {
            sending.order.history = self.history();
        }
        let answer = self.worker.hand_off(sending).await?;
        // The answer is another agent's, so it is no fault of this one.
        self.worker
            .accept(answer)
            .map_err(|rejected| rejected.ending(self.worker.name()).outcome.into())
    }
}

impl Doer for Llm<'_> {
    async fn answer(&mut self) -> Result<Accepted, Box<Ending>> {
        self.repairs = 0;
        self.take_back();
        match self.next_answer().await {
            Ok(accepted) => {
                self.gathered = vec![accepted.text.clone()];
                Ok(accepted)
            }
            Err(mut ending) if ending.fault.is_some() => {
                // What its delegates found is not lost with it.
                ending.outcome.output = self.finished_so_far();
                Err(ending)
            }
            Err(ending) => Err(Box::pin(self.write_up(ending)).await),
        }
    }

    fn next_call(&mut self) -> u32 {
        self.state.next_call()
    }

    fn record(&mut self, event: EventKind) {
        self.apply(&event);
        self.worker.frame.emit(event);
    }

    fn recall(&mut self, past: &mut PastTask) {
        for event in std::mem::take(&mut past.events) {
            let had_calls = matches!(self.state.step(), Step::Call(_));
            self.apply(&event);
            if had_calls && matches!(self.state.step(), Step::Ask) {
                self.loops.end_turn(self.worker.limits().repeats, false);
            }
        }
        self.warnings.low_before = self.warnings.low.is_some();
        let cut_short = |reply: &Reply| {
            reply.finish == Finish::Length
                || self.warnings.low_before && words::given_up(&reply.text).is_some()
        };
        self.retrying =
            matches!(self.state.step(), Step::Answer(reply) if past.retry || cut_short(&reply));
        // What it had to show, such as a write-up, is not lost if it is cut short again.
        if let Some(Outcome { output: Some(output), label, .. }) = &past.ended {
            self.read(*label);
            self.gathered = vec![output.clone()];
        }
    }

    fn history(&self) -> Vec<Message> {
        let mut messages = self.state.conversation.messages();
        drop_reasoning(&mut messages);
        messages
    }

    fn finished_so_far(&self) -> Option<Text> {
        (!self.gathered.is_empty()).then(|| self.gathered.join("\n\n").into())
    }
}
