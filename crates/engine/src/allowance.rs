//! A budget that many runs share and that can be renewed, such as a tenant's for a day.

use std::{sync::Arc, time::Duration};

use remuda_budget::{Amount, Key};
use remuda_types::{Limits, Text, Usage, unix_ms};

use crate::{Engine, Pool, bank::Purse, pacer::Pacer};

/// Limits on what the runs that [draw on](crate::NewRun::drawing_on) it spend together. Clones share it.
#[derive(Clone)]
pub struct Allowance {
    pub(crate) scope: Arc<Scope>,
    /// It and those that it is part of, as a cluster knows them.
    pub(crate) pools: Vec<Pool>,
}

pub(crate) struct Scope {
    key: Text,
    purse: Arc<Purse>,
    pacer: Pacer,
    limits: Limits,
    /// The smallest request that a new run is likely to make.
    least: Amount,
    outer: Option<Allowance>,
}

impl Engine {
    /// An allowance that all of a server's tenants draw from, of which `spent` is gone already. A stop
    /// names it as `pool.tokens` and so on.
    pub fn server_allowance(&self, limits: Limits, spent: Usage) -> Allowance {
        self.allowance("pool", limits, spent, None)
    }

    /// One tenant's part of `pool`. A stop names it as `tenant.tokens` and so on.
    pub fn tenant_allowance(&self, pool: &Allowance, limits: Limits, spent: Usage) -> Allowance {
        self.allowance("tenant", limits, spent, Some(pool.clone()))
    }

    pub(crate) fn allowance(
        &self,
        key: &str,
        limits: Limits,
        spent: Usage,
        outer: Option<Allowance>,
    ) -> Allowance {
        let above = outer.as_ref().map_or(&self.0.pool, Allowance::purse);
        let purse = above.open(Key::Section(key.into()), limits.into(), Amount::default());
        purse.carry_over(spent.into());
        let (pacer, least) = (Pacer::new(purse.clone()), self.0.least_call());
        let pools = outer.as_ref().map(|outer| outer.pools.clone()).unwrap_or_default();
        let scope = Arc::new(Scope { key: key.into(), purse, pacer, limits, least, outer });
        Allowance { scope, pools }
    }
}

impl Allowance {
    /// The same allowance, which the nodes of a cluster know by this `name` and renew every `per`.
    /// Unless they have a count of this period, it begins with what has been `spent`.
    #[must_use]
    pub fn named(mut self, name: &str, per: Duration, spent: Usage) -> Self {
        let Scope { key, limits, .. } = &*self.scope;
        let (key, name, spent) = (key.clone(), name.into(), (unix_ms(), spent));
        self.pools.push(Pool { key, name, limits: *limits, per, spent });
        self
    }

    /// Forgets what has been spent. Calls in flight keep their reservations.
    pub fn renew(&self) {
        self.scope.purse.renew();
        self.scope.pacer.renew();
    }

    /// The key, such as `tokens`, of which so much has been spent that a new run could do nothing.
    pub fn used_up(&self) -> Option<&'static str> {
        let spent = self.scope.purse.spent();
        let lacking = self.scope.least.exceeds(Amount::from(self.scope.limits) - spent);
        lacking.filter(|&resource| spent[resource] > 0).map(|resource| resource.key())
    }

    pub(crate) fn purse(&self) -> &Arc<Purse> {
        &self.scope.purse
    }

    /// This one, and then those that it is part of.
    fn chain(&self) -> impl Iterator<Item = &Scope> {
        std::iter::successors(Some(&*self.scope), |scope| {
            scope.outer.as_ref().map(|outer| &*outer.scope)
        })
    }

    pub(crate) fn pacers(&self) -> impl Iterator<Item = &Pacer> {
        self.chain().map(|scope| &scope.pacer)
    }

    /// Charges what a killed process spent without having recorded it.
    pub(crate) fn carry_over(&self, usage: Usage) {
        self.chain().for_each(|scope| scope.purse.carry_over(usage.into()));
    }
}
