//! The budget, and the limits on the shape of the work.

use std::time::Duration;

use remuda_types::{Limits, Share, Usd};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::load::written::{Money, Part, Time};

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
    /// Requests to models, retries included. Default: 1,000 for each input, or 20,000 if `tokens`
    /// or `usd` is set.
    pub model_calls: Option<u64>,
    /// Tool calls that run. Default: 2,000 for each input, or 40,000 if `tokens`, `usd` or
    /// `model_calls` is set.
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
        // Under a limit on spend, a count of calls is only a backstop, and should not be what ends the run.
        let bounded = self.tokens.is_some() || self.usd.is_some() || self.model_calls.is_some();
        let calls = if bounded { 20_000 } else { 1_000 };
        Limits {
            tokens: self.tokens.is_none().then_some(2_000_000),
            usd: self.usd.is_none().then_some(Usd::new(10.0)),
            model_calls: self.model_calls.is_none().then_some(calls),
            tool_calls: self.tool_calls.is_none().then_some(2 * calls),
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
    /// How long a model may take to begin its reply, or to give one that is not streamed.
    /// Default: `stall`.
    #[serde(deserialize_with = "Time::read")]
    #[schemars(with = "Time")]
    pub first_token: Option<Duration>,
    /// How long one whole reply may take, however steadily it comes. Default: 15m, or `first_token`
    /// or `stall` if that is longer.
    #[serde(deserialize_with = "Time::read")]
    #[schemars(with = "Time")]
    pub reply_time: Option<Duration>,
    /// How long an agent written in Rust may go with no call under way and no heartbeat. Default: 10m.
    #[serde(deserialize_with = "Time::read")]
    #[schemars(with = "Time")]
    pub heartbeat: Duration,
    /// Steps in a row that repeat earlier ones, with the same outcome, before a task is stopped. Half
    /// way there it is told to think again. Default: 10.
    pub repeats: u32,
    /// One of several inputs, or of several tasks that a task has sent out, is stopped once it has used
    /// more than this of its pool while others are under way. Default: 75%.
    #[serde(deserialize_with = "Part::read")]
    #[schemars(with = "Part")]
    pub task_share: Share,
    /// Messages that one agent may send for one input. One more stops the input. Default: 10,000.
    pub messages: u32,
    /// Tasks that one task has sent and that have not ended. More are refused. Default: 5,000.
    pub fan_out: u32,
    /// Tasks of one input that are queued, working or waiting. More are refused. Default: 10,000.
    pub live_tasks: u32,
    /// The most bits that an answer to a closed schema can carry and still come back trusted. Default: 128.
    pub reply_bits: u32,
    /// The same for all such answers of one input together. Default: 1,024.
    pub input_bits: u32,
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
            first_token: None,
            reply_time: None,
            heartbeat: Duration::from_secs(600),
            repeats: 10,
            task_share: Share::percent(75.0),
            messages: 10_000,
            fan_out: 5_000,
            live_tasks: 10_000,
            reply_bits: 128,
            input_bits: 1_024,
            live_inputs: 4_096,
        }
    }
}
