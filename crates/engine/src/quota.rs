//! The scopes within a run's pool: quotas of agents and tasks, and shares of edges.

use std::{collections::BTreeMap, sync::Arc};

use parking_lot::Mutex;
use remuda_budget::{Amount, Key, Resource};
use remuda_runtime::Stopwatch;
use remuda_team::QuotaSpec;
use remuda_types::{AgentId, EdgeId, Limits, Outcome, RunId, TaskId};

use crate::{bank::Purse, ending::Ending, engine::Shared, past::Spent, tree::Tree, worker::Worker};

/// What one agent has left in one run.
pub(crate) struct AgentQuota {
    pub(crate) purse: Arc<Purse>,
    /// Runs while any of its tasks works.
    pub(crate) clock: Stopwatch,
}

/// The shares that edges have of one pool, each opened on first use.
pub(crate) struct Shares {
    pool: Amount,
    /// What earlier sessions spent over each.
    before: BTreeMap<EdgeId, Amount>,
    opened: Mutex<BTreeMap<EdgeId, Arc<Purse>>>,
    /// The run, if other nodes spend from them too.
    spread: Option<RunId>,
}

impl Shares {
    pub(crate) fn of(
        pool: Amount,
        before: BTreeMap<EdgeId, Amount>,
        spread: Option<RunId>,
    ) -> Self {
        Self { pool, before, opened: Mutex::default(), spread }
    }

    fn join(&self, engine: &Shared, edge: EdgeId, purse: Arc<Purse>) -> Arc<Purse> {
        let Some(share) = engine.team.spec().edges[edge.index()].share else { return purse };
        let open = || {
            let key = Key::Whole(format!("edges[{}].share", edge.index()).into());
            let before = self.before.get(&edge).copied().unwrap_or_default();
            open_apart(engine, key, self.pool.share(share), before, self.spread.as_ref())
        };
        purse.joined(self.opened.lock().entry(edge).or_insert_with(open))
    }
}

/// What a task draws from, with all that it sends on. Each way to narrow it takes what was `spent`
/// under that limit in earlier sessions.
#[derive(Clone)]
pub(crate) struct Funds {
    pub(crate) purse: Arc<Purse>,
    /// The most that the pools and task limits above it allow in all.
    pub(crate) ceiling: Amount,
    /// The meter of the nearest piece of work above it that is one of several.
    pub(crate) meter: Option<Arc<Meter>>,
}

/// Counts what one of several inputs or tasks spends, so that a greedy one cannot leave the others
/// nothing. It is no scope with a limit, because the last one left may use all that remains.
pub(crate) struct Meter {
    purse: Arc<Purse>,
    share: Amount,
    /// The task that sent it and the others, unless they are the inputs of a batch.
    sender: Option<TaskId>,
    outer: Option<Arc<Meter>>,
}

impl Meter {
    pub(crate) fn spent(&self) -> Amount {
        self.purse.spent()
    }
}

impl Worker {
    /// Stops a task whose branch has used its share while others are still under way.
    pub(crate) fn within_share(&self) -> Result<(), Box<Ending>> {
        let (tree, nearest) = (&self.frame.tree, self.frame.terms.funds.meter.as_deref());
        for meter in std::iter::successors(nearest, |meter| meter.outer.as_deref()) {
            let Some(resource) = meter.spent().exceeds(meter.share) else { continue };
            let under_way = match meter.sender {
                Some(sender) => tree.traffic.lock().live_from(sender).into(),
                None => tree.run.inputs_left(),
            };
            if under_way > 1 {
                let (share, used) =
                    (self.limits().task_share, resource.count(meter.share[resource]));
                let detail = format!(
                    "this work has used over {used}, which is {share} of its pool, and other work needs the rest"
                );
                return Err(Outcome::stopped("limits.task_share", detail).into());
            }
        }
        Ok(())
    }
}

impl Funds {
    /// These funds, for one of several that `sender` sends out, or else one of a batch's inputs.
    pub(crate) fn shared(self, engine: &Shared, sender: Option<TaskId>, spent: Amount) -> Self {
        let (purse, share) =
            (self.purse.metered(), self.ceiling.share(engine.team.spec().limits.task_share));
        purse.carry_over(spent);
        let meter = Meter { purse: purse.clone(), share, sender, outer: self.meter };
        Self { purse, ceiling: self.ceiling, meter: Some(Arc::new(meter)) }
    }

    /// These funds, for a task of `agent` that came over `edge`.
    pub(crate) fn for_task(
        mut self,
        tree: &Tree,
        agent: AgentId,
        edge: Option<EdgeId>,
        spent: Amount,
    ) -> Self {
        let engine = &tree.run.engine;
        if let Some(edge) = edge {
            self.purse =
                tree.shares.join(engine, edge, tree.run.shares.join(engine, edge, self.purse));
        }
        match &engine.team.agent_spec(agent).task_quota {
            Some(quota) => self.within(
                section(engine, agent, "task_quota"),
                limit(quota),
                Amount::default(),
                spent,
            ),
            None => self,
        }
    }

    pub(crate) fn within(self, key: Key, limit: Amount, kept: Amount, spent: Amount) -> Self {
        let purse = self.purse.within(key, limit, kept);
        if limit != Amount::UNLIMITED {
            purse.carry_over(spent);
        }
        Self { purse, ceiling: self.ceiling.zip(limit, u64::min), ..self }
    }
}

/// The quotas of one run's agents, each opened on first use.
pub(crate) struct Quotas {
    before: BTreeMap<AgentId, Spent>,
    opened: Mutex<BTreeMap<AgentId, Arc<AgentQuota>>>,
    /// The run, if other nodes spend from them too.
    spread: Option<RunId>,
}

impl Quotas {
    pub(crate) fn after(before: BTreeMap<AgentId, Spent>, spread: Option<RunId>) -> Self {
        Self { before, opened: Mutex::default(), spread }
    }

    pub(crate) fn of(&self, engine: &Shared, agent: AgentId) -> Option<Arc<AgentQuota>> {
        let quota = engine.team.agent_spec(agent).quota.as_ref()?;
        let open = || {
            let (key, before) = (
                section(engine, agent, "quota"),
                self.before.get(&agent).cloned().unwrap_or_default(),
            );
            let purse = open_apart(engine, key, limit(quota), before.total, self.spread.as_ref());
            Arc::new(AgentQuota { purse, clock: Stopwatch::work().after(before.worked.total) })
        };
        Some(self.opened.lock().entry(agent).or_insert_with(open).clone())
    }
}

/// A scope that tasks from any branch can join.
fn open_apart(
    engine: &Shared,
    key: Key,
    limit: Amount,
    spent: Amount,
    spread: Option<&RunId>,
) -> Arc<Purse> {
    let (Key::Section(name) | Key::Defaults(name) | Key::Whole(name)) = key.clone();
    let purse = engine.pool.apart(key, limit);
    match engine.spread.as_ref().zip(spread) {
        Some((spread, run)) => spread.lend(&purse, format!("{run}/{name}"), limit, spent),
        None => purse.carry_over(spent),
    }
    purse
}

fn section(engine: &Shared, agent: AgentId, name: &str) -> Key {
    Key::Section(format!("agents.{}.{name}", engine.name(agent)).into())
}

fn limit(quota: &QuotaSpec) -> Amount {
    let QuotaSpec { tokens, usd, model_calls, tool_calls, bytes, messages, time: _ } = *quota;
    Amount::from(Limits { tokens, usd, model_calls, tool_calls })
        .with(Resource::Bytes, bytes.unwrap_or(u64::MAX))
        .with(Resource::Messages, messages.unwrap_or(u64::MAX))
}
