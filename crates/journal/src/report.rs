//! What people and programs are told about a run.

use std::{borrow::Cow, sync::Arc, time::Duration};

use indexmap::IndexMap;
use remuda_types::{Alert, ApprovalRequest, Label, Limits, RunId, Status, Text, Usage};
use serde::{Serialize, Serializer, de::DeserializeOwned};

/// The end of a run. As JSON, it is the result that `remuda run --json` prints.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The run's id.
    pub run: RunId,
    /// How it ended: the first of cancelled, stopped, waiting and failed that any input has.
    pub status: Status,
    /// What failed, or the key that stopped it, such as `budget.tokens`.
    pub reason: Option<Text>,
    /// A stop, explained in a sentence.
    pub detail: Option<Text>,
    /// The entry agent's answer, or what was finished of it. A batch has one in each result instead.
    pub output: Option<Text>,
    /// One for each input, in order.
    pub results: Vec<InputReport>,
    /// All that the run spent.
    pub usage: Usage,
    /// What each agent did, in the team's order.
    pub agents: IndexMap<Text, AgentReport>,
    /// The calls that are held for a person.
    pub approvals: Vec<Arc<ApprovalRequest>>,
    /// The first hundred alerts and breaker trips.
    pub alerts: Vec<Alert>,
    /// Whether any of the team's models is simulated.
    pub simulated: bool,
    /// How many calls a provider billed above their reservation.
    pub overruns: u64,
    /// How long the run took.
    #[serde(rename = "seconds", serialize_with = "seconds")]
    pub elapsed: Duration,
}

impl Report {
    /// Passes its errors and alerts through `mask`. Answers and held calls stay exact.
    pub fn mask(&mut self, mask: impl Fn(&str) -> Cow<'_, str>) {
        let errors = self.agents.values_mut().flat_map(|agent| &mut agent.last_error);
        let alerts = self.alerts.iter_mut().map(|alert| &mut alert.message);
        let results =
            self.results.iter_mut().flat_map(|it| it.reason.iter_mut().chain(&mut it.detail));
        for text in self
            .reason
            .iter_mut()
            .chain(&mut self.detail)
            .chain(errors)
            .chain(alerts)
            .chain(results)
        {
            if let Cow::Owned(masked) = mask(text) {
                *text = masked.into();
            }
        }
    }

    /// The answer of a run of one input if it completed, and otherwise why it did not.
    pub fn answer(&self) -> Result<&str, String> {
        match (self.status, self.detail.as_ref().or(self.reason.as_ref())) {
            (Status::Completed, _) => {
                self.output.as_deref().ok_or_else(|| "a batch has its answers in `results`".into())
            }
            (status, Some(why)) => Err(format!("{status}: {why}")),
            (status, None) => Err(status.to_string()),
        }
    }

    /// The same, read as the `T` that the entry agent `returns`.
    pub fn answer_as<T: DeserializeOwned>(&self) -> Result<T, String> {
        serde_json::from_str(self.answer()?)
            .map_err(|error| format!("the answer is not of that type: {error}"))
    }
}

/// The end of one input.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct InputReport {
    /// The input's own id, or else its position from 1.
    pub id: Text,
    /// How it ended.
    pub status: Status,
    /// What failed, or the key that stopped it.
    pub reason: Option<Text>,
    /// A stop, explained in a sentence.
    pub detail: Option<Text>,
    /// The answer, or what was finished of it.
    pub output: Option<Text>,
    /// The label of the answer.
    pub label: Label,
    /// What all of its tasks spent.
    pub usage: Usage,
}

/// What one agent has done in a run.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct AgentReport {
    /// What its own calls spent.
    pub usage: Usage,
    /// The same, with all the work that it sent to others.
    pub subtree: Usage,
    /// Tasks sent to it.
    pub tasks: u64,
    /// Those that ended with an answer.
    pub completed: u64,
    /// Those that failed.
    pub failed: u64,
    /// Those that a limit stopped, or that were cancelled.
    pub stopped: u64,
    /// Its calls that were refused.
    pub refused: u64,
    /// Messages for it, or from it, that were not delivered.
    pub undelivered: u64,
    /// How often its tasks were restarted.
    pub restarts: u64,
    /// Why the latest of its tasks to fail or stop did so.
    pub last_error: Option<Text>,
    /// Tasks that have yet to get a replica.
    #[serde(skip)]
    pub queued: u64,
    /// Tasks that have started and not ended.
    #[serde(skip)]
    pub active: u64,
}

impl AgentReport {
    pub(crate) fn count_of(&mut self, status: Status) -> Option<&mut u64> {
        match status {
            Status::Completed => Some(&mut self.completed),
            Status::Failed => Some(&mut self.failed),
            Status::Stopped | Status::Cancelled => Some(&mut self.stopped),
            Status::Waiting => None,
        }
    }
}

/// A run at one moment.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Progress {
    /// How many inputs it has.
    pub inputs: u64,
    /// How many of them have ended.
    pub finished: u64,
    /// What it has spent.
    pub usage: Usage,
    /// What it may spend. A limit that is set for each input counts only in a run of one input.
    pub limits: Limits,
    /// How long it may take, by the same rule.
    pub time: Option<Duration>,
    /// The time that counts against `budget.time`, which stands still while only a person can help.
    pub clock: Duration,
    /// The agents that have had a task, in the team's order.
    pub agents: Vec<(Text, AgentReport)>,
    /// How many calls are held for a person.
    pub held: usize,
    /// The first hundred alerts and breaker trips.
    pub alerts: Vec<Alert>,
}

fn seconds<S: Serializer>(elapsed: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_f64(elapsed.as_millis() as f64 / 1000.0)
}
