//! A budget that many runs share and that can be renewed, such as a tenant's for a day.

use std::sync::Arc;

use remuda_budget::{Amount, Key};
use remuda_types::{Limits, Usage};

use crate::{Engine, bank::Purse, pacer::Pacer};

/// Limits on what the runs that [draw on](crate::NewRun::drawing_on) it spend together. Clones share it.
#[derive(Clone)]
pub struct Allowance(Arc<Scope>);

struct Scope {
    purse: Arc<Purse>,
    pacer: Pacer,
    limit: Amount,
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

    fn allowance(
        &self,
        key: &str,
        limits: Limits,
        spent: Usage,
        outer: Option<Allowance>,
    ) -> Allowance {
        let above = outer.as_ref().map_or(&self.0.pool, Allowance::purse);
        let limit = limits.into();
        let purse = above.open(Key::Section(key.into()), limit, Amount::default());
        purse.carry_over(spent.into());
        let (pacer, least) = (Pacer::new(purse.clone()), self.0.least_call());
        Allowance(Arc::new(Scope { purse, pacer, limit, least, outer }))
    }
}

impl Allowance {
    /// Forgets what has been spent. Calls in flight keep their reservations.
    pub fn renew(&self) {
        self.0.purse.renew();
        self.0.pacer.renew();
    }

    /// The key, such as `tokens`, of which so much has been spent that a new run could do nothing.
    pub fn used_up(&self) -> Option<&'static str> {
        let spent = self.0.purse.spent();
        let lacking = self.0.least.exceeds(self.0.limit - spent);
        lacking.filter(|&resource| spent[resource] > 0).map(|resource| resource.key())
    }

    pub(crate) fn purse(&self) -> &Arc<Purse> {
        &self.0.purse
    }

    /// This one, and then those that it is part of.
    fn chain(&self) -> impl Iterator<Item = &Scope> {
        std::iter::successors(Some(&*self.0), |scope| scope.outer.as_ref().map(|outer| &*outer.0))
    }

    pub(crate) fn pacers(&self) -> impl Iterator<Item = &Pacer> {
        self.chain().map(|scope| &scope.pacer)
    }

    /// Charges what a killed process spent without having recorded it.
    pub(crate) fn carry_over(&self, usage: Usage) {
        self.chain().for_each(|scope| scope.purse.carry_over(usage.into()));
    }
}
