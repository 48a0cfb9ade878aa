//! What the inputs of one run share: its pool, and the policy's memory.

use std::{collections::BTreeMap, sync::Arc};

use parking_lot::Mutex;
use remuda_budget::{Amount, Key};
use remuda_policy::RunState;
use remuda_team::BudgetSpec;
use remuda_types::AgentId;
use tokio::sync::Notify;

use crate::{
    Allowance, Part,
    engine::Shared,
    pacer::Pacer,
    past::Spent,
    quota::{Funds, Quotas, Shares},
    spread::{Exchange, Spread},
};

/// Where a run's scopes get their balances from.
pub(crate) enum Spending<'a> {
    /// What earlier sessions spent, in all and by agent.
    After(Spent, BTreeMap<AgentId, Spent>),
    /// The records that all nodes keep of the run that this is a part of.
    Shared(&'a Spread, &'a Part),
}

pub(crate) struct Whole {
    pub(crate) budget: BudgetSpec,
    pub(crate) pool: Funds,
    /// There is one if several inputs draw from a pool that has a limit.
    pub(crate) pacer: Option<Pacer>,
    pub(crate) shares: Shares,
    pub(crate) quotas: Quotas,
    pub(crate) policy: Mutex<RunState>,
    /// Wakes the held calls when a person has endorsed a value.
    pub(crate) endorsed: Notify,
    /// Set if other nodes do other inputs.
    pub(crate) exchange: Option<Exchange>,
}

impl Whole {
    pub(crate) fn open(
        engine: &Shared,
        budget: BudgetSpec,
        inputs: u64,
        above: Option<&Allowance>,
        spending: Spending<'_>,
        policy: RunState,
    ) -> Arc<Self> {
        let limit = budget.run_limits().into();
        let (key, kept) =
            (Key::Section(engine.budget_key.clone()), engine.estimates.kept_back(limit, inputs));
        let purse = above.map_or(&engine.pool, Allowance::purse).clone();
        let (spent, agents, shared) = match spending {
            Spending::After(spent, agents) => (spent, agents, None),
            Spending::Shared(spread, part) => {
                (Spent::default(), BTreeMap::new(), Some((spread, part)))
            }
        };
        let pool = Funds { purse, ceiling: Amount::UNLIMITED, meter: None };
        let pool = pool.within(key, limit, kept, spent.total);
        if let Some((spread, Part { run, revision, commission, .. })) = shared {
            // New terms begin a new record from the journal, which frees what lost nodes had held.
            spread.lend(&pool.purse, format!("{run}/{revision}"), limit, commission.spent.into());
        }
        let run = shared.map(|(_, part)| part.run.clone());
        Arc::new(Self {
            budget,
            pacer: (inputs > 1 && limit != Amount::UNLIMITED)
                .then(|| Pacer::new(pool.purse.clone())),
            pool,
            shares: Shares::of(limit, spent.by_edge, run.clone()),
            quotas: Quotas::after(agents, run),
            policy: Mutex::new(policy),
            endorsed: Notify::new(),
            exchange: shared.map(|_| Exchange::default()),
        })
    }
}
