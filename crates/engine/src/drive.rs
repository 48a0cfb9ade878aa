//! A run from its first event to its last: its pool, its clock and the order of its inputs.

use std::{
    collections::BTreeMap,
    pin::pin,
    sync::{Arc, Weak, atomic::AtomicU64},
    time::Duration,
};

use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use remuda_budget::{Amount, Key};
use remuda_policy::RunState;
use remuda_runtime::Stopwatch;
use remuda_team::BudgetSpec;
use remuda_types::{AgentId, EventKind, InputId, Limits, Outcome, Status, Text};

use crate::{
    Engine, Input,
    deadline::{Deadline, watched},
    engine::Shared,
    halt::Halt,
    log::Log,
    pacer::{Paced, Pacer},
    quota::{AgentQuota, Funds, Shares},
    tree::Tree,
};

pub(crate) struct RunCore {
    pub(crate) engine: Arc<Shared>,
    pub(crate) log: Arc<Log>,
    pub(crate) halt: Arc<Halt>,
    pool: Funds,
    /// Whether several inputs draw from a pool that has a limit.
    is_batch: bool,
    pacer: Option<Pacer>,
    pub(crate) shares: Shares,
    pub(crate) quotas: Mutex<BTreeMap<AgentId, Arc<AgentQuota>>>,
    pub(crate) trees: Mutex<BTreeMap<InputId, Weak<Tree>>>,
    pub(crate) clock: Stopwatch,
    pub(crate) policy: Mutex<RunState>,
    pub(crate) tasks_sent: AtomicU64,
}

impl RunCore {
    pub(crate) fn open(
        Engine(engine): Engine,
        log: Arc<Log>,
        inputs: usize,
        principal: Option<Text>,
    ) -> Arc<Self> {
        let budget = engine.team.spec().budget;
        let (limits, time) = shown_limits(&budget, inputs);
        let simulated = engine.is_simulated();
        let (team, agents) = (engine.team.spec().name.as_str().into(), engine.names.clone());
        let inputs = inputs as u64;
        log.emit(
            None,
            EventKind::RunStarted { team, agents, inputs, principal, limits, time, simulated },
        );

        let limit = budget.run_limits().into();
        let purse = engine.pool.within(
            Key::Section(engine.budget_key.clone()),
            limit,
            engine.estimates.kept_back(limit, inputs),
        );
        Arc::new(Self {
            pacer: (inputs > 1 && limit != Amount::UNLIMITED).then(|| Pacer::new(purse.clone())),
            pool: Funds { purse, ceiling: limit, meter: None },
            is_batch: inputs > 1 && limit != Amount::UNLIMITED,
            shares: Shares::of(limit),
            quotas: Mutex::default(),
            trees: Mutex::default(),

            engine,
            log,
            halt: Arc::default(),
            clock: Stopwatch::wall(),
            policy: Mutex::default(),
            tasks_sent: AtomicU64::new(0),
        })
    }

    pub(crate) async fn drive(self: Arc<Self>, inputs: Vec<Input>) {
        let spec = self.engine.team.spec();
        let run = &self;
        let all = stream::iter(inputs.into_iter().enumerate())
            .then(|(at, input)| async move { (InputId::at(at), run.admit(&input).await, input) })
            .for_each_concurrent(spec.limits.live_inputs as usize, |(id, admitted, input)| {
                run.serve(id, input, admitted)
            });
        let deadline = spec.budget.time.map(Deadline::of_budget);
        watched(
            pin!(all),
            deadline
                .map(|deadline| Box::pin(deadline.enforce(&self.clock, &self.engine, &self.halt))),
        )
        .await;
        let ending = self.log.acknowledged().await.err().map(|error| journal_failed(&error));
        let gravest = |summary: &remuda_journal::Summary| {
            summary
                .gravest()
                .map(|result| (result.status, result.reason.clone(), result.detail.clone()))
        };
        let ending = ending
            .map(|failure| (failure.status, failure.reason, None))
            .or_else(|| self.log.summary(gravest));
        let (status, reason, detail) = ending.unwrap_or((Status::Completed, None, None));
        self.log.emit(None, EventKind::RunFinished { status, reason, detail });
        // The report no longer depends on it, but the process may exit as soon as the run ends.
        let _ = self.log.acknowledged().await;
    }

    /// What one input may draw from the run's pool.
    pub(crate) fn funds(&self) -> Funds {
        if self.is_batch { self.pool.clone().shared(&self.engine, None) } else { self.pool.clone() }
    }

    pub(crate) fn pacers(&self) -> impl Iterator<Item = &Pacer> {
        self.pacer.iter().chain(&self.engine.pool_pacer)
    }

    /// Waits until the run's pool and the engine's are both likely to cover one more input.
    async fn admit(&self, input: &Input) -> Result<Vec<Paced<'_>>, Outcome> {
        let paced = async {
            let mut paced = Vec::new();
            for pacer in self.pacers() {
                paced.push(
                    pacer.start(self.engine.guess(self.engine.team.entry(), input.bytes())).await,
                );
            }
            paced
        };
        self.halt.guard(pin!(paced)).await
    }

    async fn serve(
        self: &Arc<Self>,
        at: InputId,
        input: Input,
        admitted: Result<Vec<Paced<'_>>, Outcome>,
    ) {
        let id = input.id.clone().unwrap_or_else(|| (at.index() + 1).to_string().into());
        let outcome = match admitted {
            Ok(mut paced) => {
                self.log.emit(None, EventKind::InputStarted { input: at, id: id.clone() });
                let outcome = Tree::grow(self, at, input).await;
                for paced in &mut paced {
                    paced.cost = self.log.summary(|summary| summary.input_usage(at)).into();
                    paced.whole = outcome.status == Status::Completed;
                }
                outcome
            }
            Err(halted) => halted,
        };
        self.log.emit(None, EventKind::InputFinished { input: at, id, outcome });
    }
}

pub(crate) fn journal_failed(error: &remuda_journal::JournalError) -> Outcome {
    Outcome::failed(format!("the journal could not store the run: {error}"))
}

/// The limits that bound the whole run, which those for each input do if it has only one.
fn shown_limits(budget: &BudgetSpec, inputs: usize) -> (Limits, Option<Duration>) {
    let (run, input) = (budget.run_limits(), budget.input_limits());
    if inputs != 1 {
        return (run, budget.time);
    }
    let limits = Limits {
        tokens: run.tokens.or(input.tokens),
        usd: run.usd.or(input.usd),
        model_calls: run.model_calls.or(input.model_calls),
        tool_calls: run.tool_calls.or(input.tool_calls),
    };
    (limits, budget.time.or(Some(BudgetSpec::INPUT_TIME)))
}
