//! A run from its first event to its last: its pool, its clock and the order of its inputs.

use std::{
    pin::pin,
    sync::{Arc, atomic::AtomicU64},
    time::Duration,
};

use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use remuda_budget::{Amount, Claim};
use remuda_policy::RunState;
use remuda_runtime::Stopwatch;
use remuda_team::BudgetSpec;
use remuda_types::{EventKind, InputId, Limits, Outcome, Rank, Status, Text, Tokens};

use crate::{
    Engine, Input,
    bank::Purse,
    engine::Shared,
    halt::Halt,
    log::Log,
    pacer::{Paced, Pacer},
    tree::Tree,
};

/// At most this fraction of a pool is kept back for the entry agent's write-up.
const KEPT_DIVISOR: u64 = 20;
/// The input that a write-up is allowed for.
const WRITE_UP_INPUT_TOKENS: u64 = 64_000;
/// About what a system prompt and a few tools add to a first reservation.
const USUAL_HEAD_TOKENS: u64 = 1_000;

pub(crate) struct RunCore {
    pub(crate) engine: Arc<Shared>,
    pub(crate) log: Arc<Log>,
    pub(crate) halt: Arc<Halt>,
    pub(crate) purse: Arc<Purse>,
    pacer: Option<Pacer>,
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
        let simulated = engine.lanes().any(|lane| lane.model.is_simulated());
        let (team, agents) = (engine.team.spec().name.as_str().into(), engine.names.clone());
        let inputs = inputs as u64;
        log.emit(
            None,
            EventKind::RunStarted { team, agents, inputs, principal, limits, time, simulated },
        );

        let limit = budget.run_limits().into();
        let kept = engine.kept_back(limit, inputs);
        Arc::new(Self {
            purse: engine.pool.within("budget", limit, kept),
            pacer: Pacer::new(limit, kept),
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
        tokio::select! {
            biased;
            () = all => {}
            () = stop_at(&self.clock, spec.budget.time, &self.halt) => {}
        }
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

    /// Waits until the run's pool and the engine's are both likely to cover one more input.
    async fn admit(&self, input: &Input) -> Result<Vec<Paced<'_>>, Outcome> {
        let first_call = self.engine.dearest_call(input.bytes() + USUAL_HEAD_TOKENS);
        let pools = [(&self.pacer, &self.purse), (&self.engine.pool_pacer, &self.engine.pool)];
        let paced = async {
            let mut paced = Vec::new();
            for (pacer, pool) in pools {
                if let Some(pacer) = pacer {
                    paced.push(pacer.start(pool, first_call).await);
                }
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

impl Shared {
    /// The most that one call with so much input reserves, on any of the team's models.
    fn dearest_call(&self, input: u64) -> Amount {
        let claims = self.lanes().map(|lane| {
            let tokens = Tokens { input, output: lane.spec.max_output_tokens.into() };
            Claim { rank: Rank::default(), tokens, price: lane.price(), last_word: false }.amount()
        });
        claims.fold(Amount::default(), |dearest, amount| dearest.zip(amount, u64::max))
    }

    /// What a pool for so many inputs keeps back, so that the entry agent can write up each.
    pub(crate) fn kept_back(&self, limit: Amount, inputs: u64) -> Amount {
        let entry = self.team.entry();
        if self.team.agent(entry).model.is_none()
            || !self.role(entry).kit(&self.team, entry).delegates
        {
            return Amount::default();
        }
        let write_ups = self.dearest_call(WRITE_UP_INPUT_TOKENS) * inputs;
        write_ups.zip(limit, |write_ups, limit| write_ups.min(limit / KEPT_DIVISOR))
    }
}

/// Throws `halt` when `clock` reaches `limit`. It never ends, so that work can be raced against it
/// and still wind down.
pub(crate) async fn stop_at(clock: &Stopwatch, limit: Option<Duration>, halt: &Halt) {
    if let Some(limit) = limit {
        clock.reaches(limit).await;
        let limit = humantime::format_duration(limit);
        halt.throw(Outcome::stopped(
            "budget.time",
            format!("budget.time is {limit}, and it is up"),
        ));
    }
    std::future::pending().await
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
