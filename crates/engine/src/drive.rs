//! A run from its first event to its last: its pool, its clock and the order of its inputs.

use std::{
    collections::BTreeMap,
    ops::Deref,
    pin::pin,
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
};

use futures_util::{Stream, StreamExt, stream::BoxStream};
use parking_lot::Mutex;
use remuda_budget::Amount;
use remuda_runtime::Stopwatch;
use remuda_team::BudgetSpec;
use remuda_types::{
    Assignment, EventKind, InputId, Limits, Origin, Outcome, Session, Status, TaskId, Tracing,
    unix_ms,
};
use serde_json::Value;
use tokio::task::coop::unconstrained;

use crate::{
    Allowance, Input, Part,
    deadline::{Deadline, watched},
    engine::Shared,
    halt::Halt,
    inbox::Inbox,
    log::Log,
    pacer::{Paced, Pacer},
    past::{Past, PastInput},
    privilege::Warden,
    quota::Funds,
    tree::Tree,
    whole::{Spending, Whole},
};

/// How a session is to go, besides what its team and its past say.
#[derive(Default)]
pub(crate) struct Manner {
    pub(crate) patient: bool,
    pub(crate) allowance: Option<Allowance>,
    pub(crate) part: Option<Box<Part>>,
}

pub(crate) struct RunCore {
    pub(crate) engine: Arc<Shared>,
    pub(crate) log: Arc<Log>,
    pub(crate) halt: Arc<Halt>,
    whole: Arc<Whole>,
    /// Set if it is one input of a cluster's run.
    pub(crate) part: Option<Box<Part>>,
    pub(crate) trees: Mutex<BTreeMap<InputId, Weak<Tree>>>,
    pub(crate) clock: Stopwatch,
    pub(crate) warden: Warden,
    pub(crate) principal: Option<remuda_types::Text>,
    pub(crate) tenant: Option<remuda_types::Text>,
    /// The memories that end with it, where no journal keeps them.
    pub(crate) shelves: remuda_journal::Shelves,
    pub(crate) inbox: Inbox,
    next_task: AtomicU64,
    pub(crate) allowance: Option<Allowance>,
    /// Whether no more requests and tools may start.
    pub(crate) winds_down: AtomicBool,
    /// Of a run that a cluster does: the tasks that have yet to be cancelled there.
    pub(crate) to_cancel: Mutex<Vec<Origin>>,
}

impl Deref for RunCore {
    type Target = Whole;

    fn deref(&self) -> &Whole {
        &self.whole
    }
}

impl RunCore {
    pub(crate) fn open(
        engine: Arc<Shared>,
        log: Arc<Log>,
        mut past: Past,
        Manner { patient, allowance, part }: Manner,
    ) -> Arc<Self> {
        let above = allowance.as_ref();
        let shared = part.as_ref().and_then(|part| part.whole(&engine, above, &mut past.policy));
        let whole = shared.unwrap_or_else(|| {
            let inputs = log.summary(|summary| summary.totals().inputs);
            let (budget, spending) =
                (budget(&engine, part.as_deref()), Spending::After(past.spent, past.agents));
            Whole::open(&engine, budget, inputs, above, spending, past.policy)
        });
        let warden =
            Warden::after(past.warrants, &engine.team, past.principal.as_deref(), part.as_deref());
        let sent = past.tasks_sent;
        Arc::new(Self {
            whole,
            next_task: AtomicU64::new(part.as_ref().map_or(sent, |part| part.next_task(sent))),
            part,
            trees: Mutex::default(),
            engine,
            log,
            halt: Arc::default(),
            clock: Stopwatch::wall().after(past.clock),
            warden,
            principal: past.principal,
            tenant: past.tenant,
            shelves: Default::default(),
            inbox: Inbox::new(patient),
            allowance,
            winds_down: AtomicBool::new(false),
            to_cancel: Mutex::default(),
        })
    }

    pub(crate) fn next_task(&self) -> TaskId {
        let step = self.part.as_ref().map_or(1, |part| part.commission.inputs);
        TaskId(self.next_task.fetch_add(step, Relaxed))
    }

    /// How many of its inputs have not ended, as far as is known here.
    pub(crate) fn inputs_left(&self) -> u64 {
        let own =
            || self.log.summary(|summary| summary.totals().inputs - summary.totals().finished);
        self.part.as_ref().map_or_else(own, |part| part.siblings)
    }

    /// The inputs of a feed, numbered as they come, until the run is halted.
    pub(crate) fn take_from(
        &self,
        inputs: BoxStream<'static, Input>,
    ) -> impl Stream<Item = (InputId, Box<PastInput>)> + Send {
        inputs.take_until(self.halt.thrown()).enumerate().map(|(at, input)| {
            let assignment = input.assign(at, self.engine.team.spec().input);
            let input = InputId::at(at);
            if self.log.is_read() {
                self.log
                    .emit(None, EventKind::InputQueued { input, assignment: assignment.clone() });
            }
            (input, Box::new(PastInput::new(assignment)))
        })
    }

    pub(crate) async fn drive(self: &Arc<Self>, inputs: BoxStream<'_, (InputId, Box<PastInput>)>) {
        let (run, spec) = (self, self.engine.team.spec());
        let all = inputs
            .then(|(id, input)| async move { (id, run.admit(id, &input.assignment).await, input) })
            .for_each_concurrent(spec.limits.live_inputs as usize, |(id, admitted, input)| {
                // These share one task. Once its cooperative budget ran out, each poll would try all
                // that are ready and finish a few, which is quadratic in a large batch.
                unconstrained(run.serve(id, input, admitted))
            });
        let deadline = self.budget.time.map(Deadline::of_budget);
        let timer = deadline
            .map(|deadline| Box::pin(deadline.enforce(&self.clock, &self.engine, &self.halt)));
        watched(pin!(watched(pin!(all), timer)), Some(pin!(self.inbox.serve(self)))).await;
        let ending = self.log.acknowledged().await.err().map(|error| journal_failed(&error));
        let gravest = |summary: &remuda_journal::Summary| {
            summary
                .gravest()
                .map(|result| (result.status, result.reason.clone(), result.detail.clone()))
        };
        // A feed that is halted between two inputs has no result that says so.
        let is_cut =
            self.log.summary(|summary| summary.totals().finished < summary.totals().inputs);
        let ending = ending
            .or_else(|| self.halt.cause().filter(|_| is_cut).cloned())
            .map(|ending| (ending.status, ending.reason, ending.detail))
            .or_else(|| self.log.summary(gravest));
        let (status, reason, detail) = ending.unwrap_or((Status::Completed, None, None));
        self.log.emit(None, EventKind::RunFinished { status, reason, detail });
        // The report no longer depends on it, but the process may exit as soon as the run ends.
        let _ = self.log.acknowledged().await;
    }

    /// What one input, which has `spent` so much already, may draw from the run's pool.
    pub(crate) fn funds(&self, spent: Amount) -> Funds {
        if self.pacer.is_some() {
            self.pool.clone().shared(&self.engine, None, spent)
        } else {
            self.pool.clone()
        }
    }

    pub(crate) fn pacers(&self) -> impl Iterator<Item = &Pacer> {
        let shared = self.allowance.iter().flat_map(Allowance::pacers);
        self.pacer.iter().chain(shared).chain(&self.engine.pool_pacer)
    }

    /// Waits until the run's pool and the engine's are both likely to cover one more input.
    async fn admit(&self, id: InputId, input: &Assignment) -> Result<Vec<Paced<'_>>, Outcome> {
        let bytes = (input.task.len() + input.data.as_deref().map_or(0, str::len)) as u64;
        let paced = async {
            if let Some(relief) = self.engine.tracer.as_ref().and_then(|tracer| tracer.congestion())
            {
                relief.await;
            }
            self.catch_up(id).await;
            let mut paced = Vec::new();
            for pacer in self.pacers() {
                paced.push(pacer.start(self.engine.guess(self.engine.team.entry(), bytes)).await);
            }
            paced
        };
        self.halt.guard(pin!(paced)).await
    }

    async fn serve(
        self: &Arc<Self>,
        at: InputId,
        input: Box<PastInput>,
        admitted: Result<Vec<Paced<'_>>, Outcome>,
    ) {
        let id = input.assignment.id.clone();
        let outcome = match admitted {
            Ok(mut paced) => {
                self.log.emit(None, EventKind::InputStarted { input: at, id: id.clone() });
                let before = input.spent.total;
                let outcome = Tree::grow(self, at, input).await;
                for paced in &mut paced {
                    paced.cost =
                        Amount::from(self.log.summary(|summary| summary.input_usage(at))) - before;
                    paced.whole =
                        outcome.status == Status::Completed && before == Amount::default();
                }
                outcome
            }
            Err(halted) => halted,
        };
        self.catch_up(at).await;
        if outcome.status == Status::Completed {
            // An earlier session may have held calls in tasks that had no reason to go on.
            for (origin, call, id) in self.log.summary(|summary| summary.held_for(at)) {
                self.log.emit(Some(origin), EventKind::ApprovalWithdrawn { call, id });
            }
        }
        self.log.emit(None, EventKind::InputFinished { input: at, id, outcome });
    }
}

pub(crate) fn journal_failed(error: &remuda_journal::JournalError) -> Outcome {
    Outcome::failed(format!("the journal could not store the run: {error}"))
}

pub(crate) fn budget(engine: &Shared, part: Option<&Part>) -> BudgetSpec {
    part.map_or(engine.team.spec().budget, Part::budget)
}

/// The terms of a session of a run with so many `inputs`.
pub(crate) fn session(
    engine: &Shared,
    budget: BudgetSpec,
    inputs: u64,
    source: Option<Arc<Value>>,
    tracing: Option<Tracing>,
) -> Arc<Session> {
    // The limits for each input bound the whole run if it has only one.
    let (run, input) =
        (budget.run_limits(), if inputs == 1 { budget.input_limits() } else { Limits::default() });
    let limits = Limits {
        tokens: run.tokens.or(input.tokens),
        usd: run.usd.or(input.usd),
        model_calls: run.model_calls.or(input.model_calls),
        tool_calls: run.tool_calls.or(input.tool_calls),
    };
    let time = budget.time.or((inputs == 1).then_some(BudgetSpec::INPUT_TIME));
    Arc::new(Session {
        unix_ms: unix_ms(),
        cast: engine.cast().clone(),
        limits,
        time,
        simulated: engine.is_simulated(),
        source,
        tracing,
    })
}
