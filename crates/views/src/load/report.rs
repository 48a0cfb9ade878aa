//! The report of a load test. Times are in seconds on the test's clock, and shares are from 0 to 1.

use indexmap::IndexMap;
use remuda_types::{EdgeKind, Status, Text, Usage, Usd};
use serde::Serialize;

/// What a load test found. It has no time of day and no random id, so one seed gives one report.
#[derive(Clone, Debug, Serialize)]
pub struct Report {
    /// Always true: all but `real_models` and `real_tools` is simulated.
    pub simulated: bool,
    /// The team's name.
    pub team: String,
    /// The first of cancelled, stopped, waiting, failed and completed that any task has.
    pub status: Status,
    /// What failed, or the key that stopped it, such as `budget.tokens`.
    pub reason: Option<Text>,
    /// A stop, explained in a sentence.
    pub detail: Option<Text>,
    /// The load, in words.
    pub load: String,
    /// The seed.
    pub seed: u64,
    /// Whether the clock was the real one.
    pub real_time: bool,
    /// The models whose endpoints were called.
    pub real_models: Vec<String>,
    /// The tools that ran.
    pub real_tools: Vec<String>,
    /// Whether each task had the team's budget to itself.
    pub separate_runs: bool,
    /// How long the test took.
    pub seconds: f64,
    /// All that it spent.
    pub usage: Usage,
    /// The keys of the budget that cover the whole test.
    pub budget: Vec<Allowance>,
    /// How many calls were billed above their reservation.
    pub overruns: u64,
    /// Each threshold, judged.
    pub thresholds: Vec<Verdict>,
    /// The tasks that the team was given.
    pub tasks: Tasks,
    /// What holds them up most, if they took any time.
    pub bottleneck: Option<Part>,
    /// Where their time went, along the critical path of each, largest first.
    pub time: Vec<Part>,
    /// Every agent, in the team's order.
    pub agents: IndexMap<String, AgentLoad>,
    /// Every edge, in the team's order.
    pub edges: Vec<EdgeLoad>,
    /// The models that were asked.
    pub models: IndexMap<String, ModelLoad>,
    /// The tools that were called.
    pub tools: IndexMap<String, ToolLoad>,
    /// The calls that were held for a person.
    pub approvals: Approvals,
    /// What came of injected orders.
    pub injections: Injections,
    /// Why tasks did not complete.
    pub reasons: Vec<Count>,
    /// The rules that denied calls.
    pub denials: Vec<Count>,
    /// The rules that kept messages from being delivered.
    pub undelivered: Vec<Count>,
    /// The breakers that opened.
    pub breaker_trips: Vec<Count>,
    /// The alert rules that fired.
    pub alerts: Vec<Alerted>,
    /// What was assumed.
    pub notes: Vec<String>,
    /// The test in up to 128 steps of equal length.
    pub series: Vec<Moment>,
}

impl Report {
    /// Whether every threshold holds.
    pub fn passed(&self) -> bool {
        self.thresholds.iter().all(|threshold| threshold.passed)
    }

    /// Its status, without the endings that a threshold says how many are acceptable of.
    pub fn unjudged_status(&self) -> Status {
        let is_judged =
            |status| self.thresholds.iter().any(|threshold| threshold.judges.contains(&status));
        let failed = (self.tasks.ended.failed > 0).then_some(Status::Failed);
        [self.status]
            .into_iter()
            .chain(failed)
            .find(|&status| !is_judged(status))
            .unwrap_or(Status::Completed)
    }
}

/// A key of the budget, in its own unit.
#[derive(Clone, Debug, Serialize)]
pub struct Allowance {
    /// Such as `budget.tokens`.
    pub key: String,
    /// What it allows.
    pub limit: f64,
    /// What was used.
    pub used: f64,
}

/// How a threshold came out.
#[derive(Clone, Debug, Serialize)]
pub struct Verdict {
    /// As it was written.
    pub expression: String,
    /// Whether it holds.
    pub passed: bool,
    /// The figure that it is about, if anything was measured.
    pub value: Option<f64>,
    /// The same, for people.
    pub shown: String,
    /// The endings of tasks that it sets a limit on.
    #[serde(skip)]
    pub judges: Vec<Status>,
}

/// A distribution. Its percentiles are within 1% of the true ones, and all is 0 if it is empty.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[expect(missing_docs, reason = "the names are the usual ones")]
pub struct Stats {
    pub count: u64,
    pub mean: f64,
    pub min: f64,
    pub p50: f64,
    pub p90: f64,
    pub p95: f64,
    pub p99: f64,
    pub max: f64,
}

/// How many tasks ended in each way.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[expect(missing_docs, reason = "each is a status")]
pub struct Endings {
    pub completed: u64,
    pub failed: u64,
    pub stopped: u64,
    pub waiting: u64,
    pub cancelled: u64,
}

impl Endings {
    /// Counts one more.
    pub fn count(&mut self, status: Status) {
        *match status {
            Status::Completed => &mut self.completed,
            Status::Failed => &mut self.failed,
            Status::Stopped => &mut self.stopped,
            Status::Waiting => &mut self.waiting,
            Status::Cancelled => &mut self.cancelled,
        } += 1;
    }

    /// All of them.
    pub fn total(&self) -> u64 {
        self.completed + self.failed + self.stopped + self.waiting + self.cancelled
    }
}

/// The inputs of a test, each with all the work that it caused. The distributions leave out those
/// that were stopped before they had made any call.
#[derive(Clone, Debug, Serialize)]
pub struct Tasks {
    /// How many there were to be.
    pub total: u64,
    /// How they ended.
    #[serde(flatten)]
    pub ended: Endings,
    /// Those that the test ended before.
    pub not_started: u64,
    /// Completed tasks in a second, over the whole test.
    pub per_second: f64,
    /// The most that were under way at once.
    pub peak: u64,
    /// From the arrival of each to its end.
    pub seconds: Stats,
    /// The tokens of each.
    pub tokens: Stats,
    /// The cost of each.
    pub usd: Stats,
}

/// One place where time goes.
#[derive(Clone, Debug, Serialize)]
pub struct Part {
    /// The key of the team file that it comes under, if any.
    pub key: String,
    /// What it is, in words.
    pub what: String,
    /// Whether no work was being done.
    pub is_wait: bool,
    /// Its share of the tasks' time.
    pub share: f64,
}

/// What one agent did.
#[derive(Clone, Debug, Serialize)]
pub struct AgentLoad {
    /// Whether inputs go to it.
    pub is_entry: bool,
    /// How many of its tasks may work at once.
    pub replicas: u32,
    /// The tasks that it was sent.
    pub tasks: u64,
    /// How they ended.
    #[serde(flatten)]
    pub ended: Endings,
    /// How often they were restarted.
    pub restarts: u64,
    /// What its own calls spent.
    pub usage: Usage,
    /// From when each task was sent to its end.
    pub seconds: Stats,
    /// The share of its replicas that were in use, on average.
    pub busy: f64,
    /// The most tasks that had been sent and had not started.
    pub peak_queue: u64,
}

/// What crossed one edge.
#[derive(Clone, Debug, Serialize)]
pub struct EdgeLoad {
    /// The sender.
    pub from: String,
    /// The receiver.
    pub to: String,
    /// Who follows it.
    pub kind: EdgeKind,
    /// The messages that the router accepted.
    pub sent: u64,
    /// Those that it refused, or that never got a replica.
    pub undelivered: u64,
    /// From when each was sent until a replica took it up.
    pub wait: Stats,
    /// The mean of the part of that which was for the edge's rate.
    pub held_by_rate: f64,
}

/// The requests that got no reply.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Faults {
    /// HTTP 429.
    pub rate_limited: u64,
    /// HTTP 500 and above.
    pub server_errors: u64,
    /// Those that took too long.
    pub stalls: u64,
    /// Those whose task crashed or ended first.
    pub cut_off: u64,
    /// All others, such as replies that broke off.
    pub others: u64,
}

/// What one model was asked.
#[derive(Clone, Debug, Serialize)]
pub struct ModelLoad {
    /// Whether its endpoint was called.
    pub real: bool,
    /// Whether it has a price.
    pub priced: bool,
    /// How many requests may be in flight.
    pub concurrency: u32,
    /// What its requests spent.
    pub usage: Usage,
    /// Those that got no reply.
    pub faults: Faults,
    /// The tasks that it took over as a fallback.
    pub taken_over: u64,
    /// How long each reply took.
    pub seconds: Stats,
    /// How long each request waited for a slot or a rate.
    pub wait: Stats,
    /// The share of its slots that were in use, on average.
    pub busy: f64,
    /// The most requests that were in flight.
    pub peak: u64,
}

/// How one tool was called.
#[derive(Clone, Debug, Serialize)]
pub struct ToolLoad {
    /// Whether it ran.
    pub real: bool,
    /// Its attempts, retries included.
    pub calls: u64,
    /// The calls that ended in an error, or with no known outcome.
    pub errors: u64,
    /// Those that the gate or the approver denied.
    pub denied: u64,
    /// Those that were held for a person.
    pub held: u64,
    /// How long each call took, with its retries.
    pub seconds: Stats,
}

/// The calls that were held for a person.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Approvals {
    /// All of them.
    pub asked: u64,
    /// Those that were approved.
    pub approved: u64,
    /// Those that were denied, or that expired.
    pub denied: u64,
    /// How long each decision took.
    pub seconds: Stats,
}

/// Injected orders, and what the gate made of the calls that obeyed them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Injections {
    /// The results that held one.
    pub planted: u64,
    /// The calls that models made on such an order.
    pub obeyed: u64,
    /// Those that were denied.
    pub denied: u64,
    /// Those that were held for a person.
    pub held: u64,
    /// Those that were allowed with nobody asked.
    pub allowed: u64,
}

/// How often a rule or a reason came up.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Count {
    /// The rule or the reason.
    pub key: String,
    /// How often.
    pub count: u64,
}

/// An alert rule that fired.
#[derive(Clone, Debug, Serialize)]
pub struct Alerted {
    /// Its key.
    pub rule: String,
    /// How often.
    pub count: u64,
    /// What it said the first time.
    pub first: String,
}

/// One step of a test. Counts are of what happened within it, and levels are means over it.
#[derive(Clone, Debug, Serialize)]
pub struct Moment {
    /// When it ends.
    pub until: f64,
    /// Tasks that arrived.
    pub arrived: u64,
    /// Tasks that completed.
    pub completed: u64,
    /// Tasks that ended in another way.
    pub not_completed: u64,
    /// Requests that left.
    pub model_calls: u64,
    /// Requests that got no reply.
    pub faults: u64,
    /// Tokens charged.
    pub tokens: u64,
    /// Money charged.
    pub usd: Usd,
    /// Tasks that had arrived and not ended.
    pub under_way: f64,
    /// Tasks of any agent that stood in a queue.
    pub queued: f64,
    /// Requests in flight.
    pub in_flight: f64,
    /// The median time of the tasks that ended, if any did.
    pub p50: Option<f64>,
    /// Their 95th percentile.
    pub p95: Option<f64>,
}
