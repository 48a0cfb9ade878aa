//! The most that a run can spend, whatever its models do.

use std::collections::BTreeSet;

use remuda_types::{Limits, Price, Usd};
use serde::Serialize;

use crate::{BudgetSpec, Team, check::control::chain};

/// The worst case of a team's runs.
#[derive(Clone, Debug, Serialize)]
pub struct Spend {
    /// For a run of one input.
    pub one_input: Most,
    /// For a run of any number of inputs. What has no bound here grows with that number.
    pub any_batch: Most,
    /// The models in use that have no price, and the remote agents that have no cost. With any, there is no bound in dollars.
    pub unpriced: Vec<String>,
}

/// Upper bounds.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Most {
    /// Input and output tokens together.
    pub tokens: Option<u64>,
    /// US dollars: the budget, or all of those tokens at the dearest rate if that is less.
    pub usd: Option<Usd>,
    /// Requests to models.
    pub model_calls: Option<u64>,
    /// Tool calls that run.
    pub tool_calls: Option<u64>,
    /// Seconds of work.
    pub seconds: Option<f64>,
}

impl Team {
    /// The most that a run can spend.
    pub fn worst_spend(&self) -> Spend {
        let mut used = BTreeSet::new();
        for first in self.agents.iter().filter_map(|agent| agent.model).chain(self.watches.models())
        {
            chain(&self.fallbacks, first).take_while(|&model| used.insert(model)).for_each(drop);
        }
        let models = || used.iter().filter_map(|model| self.spec.models.get_index(model.index()));
        let remotes = || self.spec.tools.values().filter_map(|tool| tool.remote.as_deref());
        let unpriced: Vec<_> = models()
            .filter(|(_, model)| model.price.is_none())
            .map(|(name, _)| name.clone())
            .chain(remotes().filter(|(_, it)| it.cost.is_none()).map(|(name, _)| name.clone()))
            .collect();
        let rates = |it: Price| [Some(it.input), Some(it.output), it.cache_read, it.cache_write];
        let dearest =
            models().filter_map(|(_, model)| model.rates()).flat_map(rates).flatten().max();
        let cost = |tokens: u64| {
            let nanos = (u128::from(tokens) * u128::from(dearest.unwrap_or_default().nanos))
                .div_ceil(1_000_000);
            Usd { nanos: nanos.try_into().unwrap_or(u64::MAX) }
        };
        let fee = remotes().filter_map(|(_, remote)| remote.cost).max().unwrap_or_default().nanos;
        let budget = &self.spec.budget;
        let run = budget.run_limits();
        let most = |or: Limits, time: Option<std::time::Duration>| {
            let tokens = run.tokens.or(or.tokens);
            let tool_calls = run.tool_calls.or(or.tool_calls);
            let fees = if fee == 0 { Some(0) } else { tool_calls.map(|it| it.saturating_mul(fee)) };
            let both = |(tokens, fees)| Usd { nanos: cost(tokens).nanos.saturating_add(fees) };
            let usd = run.usd.or(or.usd).into_iter().chain(tokens.zip(fees).map(both)).min();
            Most {
                tokens,
                usd: usd.filter(|_| unpriced.is_empty()),
                model_calls: run.model_calls.or(or.model_calls),
                tool_calls,
                seconds: budget.time.or(time).map(|time| time.as_secs_f64()),
            }
        };
        let one_input = most(budget.input_limits(), Some(BudgetSpec::INPUT_TIME));
        Spend { one_input, any_batch: most(run, None), unpriced }
    }
}
