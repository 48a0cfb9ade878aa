//! What happens to an answer: its schemas, and the `next` edge that no model can skip.

use remuda_types::{EdgeId, Message, Outcome, Status, Text};
use serde_json::Value;

use crate::{edges::Leave, frame::Order, worker::Worker};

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
    pub(crate) fn outcome(self, agent: &str) -> Outcome {
        match self {
            Self::Mismatch(problem) => Outcome::failed(format!(
                "the answer of `{agent}` does not match `returns`: {problem}"
            )),
            Self::Undecided(outcome) => outcome,
        }
    }
}

impl Worker {
    /// Checks an answer against the agent's `returns`, and against its callers' if it goes to them.
    pub(crate) fn accept(&self, mut text: Text) -> Result<Accepted, Rejected> {
        if let Some(schema) = &self.team().agent(self.agent()).returns {
            text = schema.check_text(&text).map_err(Rejected::Mismatch)?.to_string().into();
        }
        let next = self.next_edge(&text).map_err(Rejected::Undecided)?;
        for schema in self.frame.terms.owed.iter().filter(|_| next.is_none()) {
            schema.check_text(&text).map_err(Rejected::Mismatch)?;
        }
        Ok(Accepted { text, next })
    }

    fn next_edge(&self, answer: &str) -> Result<Option<EdgeId>, Outcome> {
        let values = std::cell::LazyCell::new(|| {
            [
                Value::from(answer),
                serde_json::from_str(answer).unwrap_or_default(),
                Value::from(&*self.task),
            ]
        });
        for &edge in &self.kit().next {
            let Some(when) = &self.team().edge(edge).when else { return Ok(Some(edge)) };
            let [answer, json, task] = &*values;
            // Skipping a stage because its condition broke would look like success.
            let holds = when.holds(&[("answer", answer), ("json", json), ("task", task)]).map_err(
                |error| {
                    let (when, agent) = (when.source(), self.name());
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

    /// Ends the agent's own work. Its answer goes on over a `next` edge, or else to its caller.
    pub(crate) async fn pass_on(
        &self,
        Accepted { text, next }: Accepted,
        history: impl FnOnce() -> Vec<Message>,
    ) -> Outcome {
        self.leave();
        let Some(edge) = next else { return Outcome::completed(text) };
        let history = if self.team().edge(edge).history { history() } else { Vec::new() };
        let order = Order { history, ..Order::new(text.clone()) };
        let asked = match self.leave_to_send(&self.stamp(), edge) {
            Ok(leave) => self.ask(leave, order).await,
            Err(blocked) => Err(blocked),
        };
        let outcome = asked.unwrap_or_else(crate::edges::Blocked::outcome);
        self.read(outcome.label);
        let finished = (outcome.status != Status::Failed).then_some(text);
        Outcome { output: outcome.output.or(finished), ..outcome }
    }

    /// Moves the task to another agent, whose answer then stands as this one's.
    pub(crate) async fn hand_off(&self, leave: Leave<'_>, order: Order) -> Result<Text, Outcome> {
        self.leave();
        let outcome = self.ask(leave, order).await.map_err(crate::edges::Blocked::outcome)?;
        self.read(outcome.label);
        match outcome.status {
            Status::Completed => Ok(outcome.output.unwrap_or_default()),
            _ => Err(outcome),
        }
    }
}
