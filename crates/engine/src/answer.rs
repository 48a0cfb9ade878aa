//! What happens to an answer: its schemas, and the `next` edge that no model can skip.

use std::cell::LazyCell;

use remuda_models::Draft;
use remuda_policy::Schema;
use remuda_types::{EdgeId, EdgeKind, Label, Message, Outcome, Status, Text};
use serde_json::Value;

use crate::{
    ending::Ending,
    flow::Reader,
    frame::{Frame, Order},
    permission::Sending,
    worker::Worker,
};

/// An answer that has passed its checks, and the `next` edge that it takes.
pub(crate) struct Accepted {
    pub(crate) text: Text,
    next: Option<EdgeId>,
}

pub(crate) enum Rejected {
    /// It does not match a schema, in this way. Its writer may try again.
    Mismatch(String),
    /// A condition could not be evaluated on it.
    Undecided(Outcome),
}

impl Rejected {
    pub(crate) fn ending(self, agent: &str) -> Box<Ending> {
        match self {
            Self::Mismatch(problem) => {
                let failure = Outcome::failed(format!(
                    "the answer of `{agent}` does not match `returns`: {problem}"
                ));
                Ending::fault("an answer of the wrong form", failure)
            }
            Self::Undecided(outcome) => outcome.into(),
        }
    }
}

pub(crate) fn gave_up(agent: &str, reason: &str) -> Box<Ending> {
    Outcome::failed(format!("`{agent}` gave up: {reason}")).into()
}

impl Worker {
    /// Checks an answer against the agent's `returns`, and against its callers' if it goes to them.
    pub(crate) fn accept(&self, mut text: Text) -> Result<Accepted, Rejected> {
        let opened = self.frame.opened(&text, Reader::Other);
        if let Some(opened) = opened.map_err(|why| Rejected::Mismatch(why.into()))? {
            // Before the checks, whose complaints say something of the text.
            self.frame.note_opened(None, &opened);
            self.read(opened.label);
            text = opened.text;
        }
        if let Some(schema) = &self.team().agent(self.agent()).returns {
            text = schema.tidy_text(&text).map_err(Rejected::Mismatch)?.into();
        }
        let takes_next = |frame: &Frame| frame.next_edge(&text).map_err(Rejected::Undecided);
        let next = takes_next(&self.frame)?;
        if next.is_none() {
            // A sender's broken condition is that sender's failure, which it meets in its turn.
            for schema in self.frame.owed(|sender| !matches!(takes_next(sender), Ok(None))) {
                schema.check_text(&text).map_err(Rejected::Mismatch)?;
            }
        }
        Ok(Accepted { text, next })
    }

    /// The schemas that the agent is told its answer has to meet, besides its own.
    pub(crate) fn owed(&self) -> Vec<&Schema> {
        let always_next = |frame: &Frame| {
            self.engine()
                .kit(frame.origin.agent)
                .next
                .iter()
                .any(|&edge| self.team().edge(edge).when.is_none())
        };
        if always_next(&self.frame) { Vec::new() } else { self.frame.owed(always_next) }
    }

    /// Ends the agent's own work. Its answer goes on over a `next` edge, or else to its caller.
    pub(crate) async fn pass_on(
        &self,
        Accepted { text, next }: Accepted,
        history: impl FnOnce() -> Vec<Message>,
    ) -> Outcome {
        self.leave();
        // An answer that an earlier session passed on stands, whatever Rust code has answered now.
        let taken = self.unfinished(|unfinished| unfinished.tasks.get(&None)?.edge);
        let Some(edge) = taken.or(next) else { return Outcome::completed(text) };
        let history = if self.team().edge(edge).history { history() } else { Vec::new() };
        let outcome =
            Box::pin(self.follow_next(edge, Order { history, ..Order::new(text.clone()) })).await;
        self.read(outcome.label);
        let finished = (outcome.status != Status::Failed).then_some(text);
        Outcome { output: outcome.output.or(finished), ..outcome }
    }

    async fn follow_next(&self, edge: EdgeId, order: Order) -> Outcome {
        match self.permit(&self.stamp(), edge, order).await {
            Ok(sending) => self.ask(sending).await,
            Err(blocked) => blocked.outcome(),
        }
    }

    /// Moves the task to another agent, whose answer then stands as this one's.
    pub(crate) async fn hand_off(&self, sending: Sending<'_>) -> Result<Text, Outcome> {
        // An agent with a check may get the task back.
        if self.team().agent(self.agent()).until.is_none() {
            self.leave();
        }
        let outcome = self.away(self.ask(sending)).await;
        self.read(outcome.label);
        match outcome.status {
            Status::Completed => Ok(outcome.output.unwrap_or_default()),
            _ => Err(outcome),
        }
    }
}

impl Frame {
    /// Where to show its replies as they are written, if one of them could be the answer that is watched.
    pub(crate) fn draft(&self) -> Option<&Draft> {
        let (draft, graph) = (self.tree.run.log.draft.get()?, self.engine().team.graph());
        let mut edges = self.lineage().filter_map(|frame| frame.edge);
        let is_adopted =
            edges.all(|edge| matches!(graph.edge(edge).kind, EdgeKind::Handoff | EdgeKind::Next));
        (is_adopted && self.origin.input.index() == 0).then_some(draft)
    }

    /// Whether an answer with this label is cleared for every edge on its way back.
    pub(crate) fn may_answer_with(&self, label: Label) -> bool {
        let mut edges = self.lineage().filter_map(|frame| frame.edge);
        edges.all(|edge| self.engine().team.graph().edge(edge).reply(label).is_ok())
    }

    /// The schemas that this task's answer meets on its way back, until it reaches a model, or a
    /// sender that `takes_next` and so has another agent answer.
    fn owed(&self, takes_next: impl Fn(&Self) -> bool) -> Vec<&Schema> {
        let (team, mut owed) = (&self.engine().team, Vec::new());
        for (edge, sender) in self.lineage().map_while(|frame| frame.edge.zip(frame.parent())) {
            owed.extend(&team.edge(edge).returns);
            let goes_further = match team.graph().edge(edge).kind {
                EdgeKind::Next => true,
                EdgeKind::Handoff => {
                    owed.extend(&team.agent(sender.origin.agent).returns);
                    !takes_next(sender)
                }
                EdgeKind::Delegate | EdgeKind::Notify => false,
            };
            if !goes_further {
                break;
            }
        }
        owed
    }

    fn next_edge(&self, answer: &str) -> Result<Option<EdgeId>, Outcome> {
        let (engine, agent) = (self.engine(), self.origin.agent);
        let values = LazyCell::new(|| {
            [
                Value::from(answer),
                serde_json::from_str(answer).unwrap_or_default(),
                Value::from(&*self.task),
            ]
        });
        for &edge in &engine.kit(agent).next {
            let Some(when) = &engine.team.edge(edge).when else { return Ok(Some(edge)) };
            let [answer, json, task] = &*values;
            // Skipping a stage because its condition broke would look like success.
            let holds = when.holds(&[("answer", answer), ("json", json), ("task", task)]).map_err(
                |error| {
                    let (when, agent) = (when.source(), engine.name(agent));
                    Outcome::failed(format!(
                        "`when: {when}` could not be evaluated on the answer of `{agent}`: {error}"
                    ))
                },
            )?;
            if holds {
                return Ok(Some(edge));
            }
        }
        Ok(None)
    }
}
