//! The budget, and the limits on the shape of the work.

use std::time::Duration;

use remuda_types::{Limits, Usd};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::load::written::{Money, Time};

/// A key that is set covers the whole run. One that is not has a default for each input.
#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct BudgetSpec {
    /// Input and output tokens together. Default: 2,000,000 for each input.
    pub tokens: Option<u64>,
    /// US dollars. Every model in use needs a price. Default: 10 for each input, on priced models.
    #[serde(deserialize_with = "Money::read")]
    #[schemars(with = "Money")]
    pub usd: Option<Usd>,
    /// Time. Default: 30 minutes of work for each input.
    #[serde(deserialize_with = "Time::read")]
    #[schemars(with = "Time")]
    pub time: Option<Duration>,
    /// Requests to models, retries included. Default: 1,000 for each input.
    pub model_calls: Option<u64>,
    /// Tool calls that run. Default: 2,000 for each input.
    pub tool_calls: Option<u64>,
}

impl BudgetSpec {
    /// The time that each input may work for, where `time` is not set.
    pub const INPUT_TIME: Duration = Duration::from_secs(30 * 60);

    /// The limits of the whole run: the keys that are set.
    pub fn run_limits(&self) -> Limits {
        let Self { tokens, usd, model_calls, tool_calls, time: _ } = *self;
        Limits { tokens, usd, model_calls, tool_calls }
    }

    /// The limits of each input: the defaults of the keys that are not set.
    pub fn input_limits(&self) -> Limits {
        Limits {
            tokens: self.tokens.is_none().then_some(2_000_000),
            usd: self.usd.is_none().then_some(Usd::new(10.0)),
            model_calls: self.model_calls.is_none().then_some(1_000),
            tool_calls: self.tool_calls.is_none().then_some(2_000),
        }
    }
}

/// Limits on the shape of the work.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct LimitsSpec {
    /// Edges crossed from the entry agent. Replies do not count. Default: 8.
    pub max_hops: u32,
    /// Model replies in one task. Default: 50.
    pub turns: u32,
    /// Calls in one reply. Those past it are refused. Default: 64.
    pub calls_per_turn: u32,
    /// How long a model may go without progress. Default: 2m.
    #[serde(deserialize_with = "Time::read")]
    #[schemars(with = "Time")]
    pub stall: Duration,
    /// Tasks of one input that are queued, working or waiting. More are refused. Default: 10,000.
    pub live_tasks: u32,
    /// Inputs of one run that are under way at once. The rest wait their turn. Default: 4,096.
    pub live_inputs: u32,
}

impl Default for LimitsSpec {
    fn default() -> Self {
        Self {
            max_hops: 8,
            turns: 50,
            calls_per_turn: 64,
            stall: Duration::from_secs(120),
            live_tasks: 10_000,
            live_inputs: 4_096,
        }
    }
}
