//! One input of a cluster's run, as the node that has it sees it: a run of its own.

use std::{sync::Arc, time::Duration};

use remuda_budget::Amount;
use remuda_policy::RunState;
use remuda_team::BudgetSpec;
use remuda_types::{
    Assignment, Caller, InputId, Limits, RunId, Session, Text, TraceContext, Usage, unix_ms,
};
use serde::{Deserialize, Serialize};

use super::Spread;
use crate::{
    Allowance, Engine, Error, NewRun, Resume,
    engine::Shared,
    past::{Past, PastInput},
    whole::{Spending, Whole},
};

/// The terms on which a run is given to a cluster, or goes on there.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Commission {
    /// What its readers are told of those.
    pub session: Arc<Session>,
    /// How many inputs it has.
    pub inputs: u64,
    /// The user that it acts for.
    pub principal: Option<Text>,
    /// Who asked a server for it.
    pub caller: Option<Arc<Caller>>,
    /// The keys of its `budget` that are set.
    pub budget: (Limits, Option<Duration>),
    /// What its earlier sessions have spent.
    pub spent: Usage,
    /// The allowances that it draws on, outermost first.
    pub pools: Vec<Pool>,
    /// The span that it is part of.
    pub parent: Option<TraceContext>,
    /// Whether its inputs stay on their nodes while a call is held.
    pub patient: bool,
}

/// An allowance that all nodes share.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pool {
    /// What a stop names it as, such as `tenant`.
    pub key: Text,
    /// What tells it from others with that key.
    pub name: Text,
    /// What may be spent in each period.
    pub limits: Limits,
    /// How long a period is. They are counted from 1970.
    pub per: Duration,
    /// A time, in milliseconds since 1970, and what was known to have been spent in its period.
    pub spent: (u64, Usage),
}

/// One input of a run, for a node to do.
#[derive(Clone, Debug)]
pub struct Part {
    /// The run.
    pub run: RunId,
    /// The input.
    pub input: InputId,
    /// The name of its own events in the engine's journal.
    pub key: RunId,
    /// The run's latest terms.
    pub commission: Arc<Commission>,
    /// What tells those from the run's other terms.
    pub revision: u64,
    /// How many inputs were given to the cluster with them.
    pub siblings: u64,
}

impl Engine {
    /// A part that has not been started before. The engine needs a journal and a [`Commons`](super::Commons).
    pub fn start_part(&self, part: Part, assignment: Assignment) -> NewRun {
        // Its wait for a node counts against the run's time.
        let at = Duration::from_millis(unix_ms().saturating_sub(part.commission.session.unix_ms));
        let inputs = [(part.input, Box::new(PastInput::new(assignment)))].into();
        NewRun::of(
            self.clone(),
            part.run.clone(),
            Past { inputs, at, clock: at, ..Past::default() },
        )
        .into_part(part)
    }

    /// A part that goes on from its last event, on whichever node that was.
    pub fn resume_part(&self, part: Part, how: Resume) -> Result<NewRun, Error> {
        Ok(self.resume_as(&part.run, &part.key, how)?.into_part(part))
    }
}

impl Part {
    pub(crate) fn budget(&self) -> BudgetSpec {
        let (Limits { tokens, usd, model_calls, tool_calls }, time) = self.commission.budget;
        BudgetSpec { tokens, usd, time, model_calls, tool_calls }
    }

    /// The id of the next task, after those that were `sent`. Ids go up by the number of inputs, so
    /// that no two inputs have the same.
    pub(crate) fn next_task(&self, sent: u64) -> u64 {
        sent.checked_sub(1).map_or(self.input.0.into(), |last| last + self.commission.inputs)
    }

    /// The innermost of its allowances, in the period that is under way.
    pub(crate) fn allowance(&self, engine: &Arc<Shared>) -> Option<Allowance> {
        let spread = engine.spread.as_ref()?;
        self.commission.pools.iter().fold(None, |outer: Option<Allowance>, pool| {
            let (now, per) = (unix_ms(), pool.per.as_millis().max(1) as u64);
            let name = format!("{}/{}/{per}/{}", pool.key, pool.name, now / per);
            let spent = if pool.spent.0 / per == now / per {
                pool.spent.1.into()
            } else {
                Amount::default()
            };
            // What is kept belongs to one outer period and one set of limits, and the record to neither.
            let within = outer.as_ref().map(|outer| Arc::as_ptr(outer.purse()));
            let scope = spread.kept(format!("{name} {within:?} {:?}", pool.limits), || {
                let engine = Engine(engine.clone());
                let allowance = engine.allowance(&pool.key, pool.limits, Usage::default(), outer);
                spread.lend(allowance.purse(), name, pool.limits.into(), spent);
                allowance.scope
            });
            Some(Allowance { scope, pools: Vec::new() })
        })
    }

    /// What it shares with the run's other inputs, if there are any. The earlier sessions' `policy` is
    /// taken in. Their spend is not: it is within the slices that their nodes held.
    pub(crate) fn whole(
        &self,
        engine: &Shared,
        above: Option<&Allowance>,
        policy: &mut RunState,
    ) -> Option<Arc<Whole>> {
        let spread: &Spread = engine.spread.as_ref().filter(|_| self.commission.inputs > 1)?;
        let whole = spread.kept(format!("{} {}", self.run, self.revision), || {
            let spending = Spending::Shared(spread, self);
            let (inputs, state) = (self.commission.inputs, RunState::apart());
            let whole = Whole::open(engine, self.budget(), inputs, above, spending, state);
            spread.exchange(&whole, engine.team.clone(), self.run.clone());
            whole
        });
        whole.policy.lock().adopt(std::mem::take(policy));
        Some(whole)
    }
}
