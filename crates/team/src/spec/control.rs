//! What keeps a swarm under control: quotas, checks, supervision, breakers and alerts.

use std::{num::NonZeroU32, time::Duration};

use remuda_types::{Rate, Share, Usd};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::load::written::{Money, Pace, Part, Size, Time};

/// A limit within the run's budget. What it allows is still drawn from the run's pool.
#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct QuotaSpec {
    /// Input and output tokens together.
    pub tokens: Option<u64>,
    /// US dollars. Every model in use needs a price.
    #[serde(deserialize_with = "Money::read")]
    #[schemars(with = "Money")]
    pub usd: Option<Usd>,
    /// For an agent, the time in which any of its tasks works. For a task, the time from its start.
    #[serde(deserialize_with = "Time::read")]
    #[schemars(with = "Time")]
    pub time: Option<Duration>,
    /// Requests to models, retries included.
    pub model_calls: Option<u64>,
    /// Tool calls that run.
    pub tool_calls: Option<u64>,
    /// Bytes moved: tool arguments, tool results and the messages sent.
    #[serde(deserialize_with = "Size::read")]
    #[schemars(with = "Size")]
    pub bytes: Option<u64>,
    /// Messages sent over edges.
    pub messages: Option<u64>,
}

/// A check that an agent's answer stands or falls by.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct UntilSpec {
    /// The tool that has to succeed. It passes the gate, but need not be among the agent's `tools`.
    pub tool: String,
    /// Its arguments. Default: none.
    pub arguments: Map<String, Value>,
    /// How many answers are checked before the task is stopped. Default: 5.
    pub max_rounds: u32,
}

impl Default for UntilSpec {
    fn default() -> Self {
        Self { tool: String::new(), arguments: Map::new(), max_rounds: 5 }
    }
}

/// What happens when a task of an agent fails, stalls or panics.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum OnFailure {
    /// Its caller gets the failure as a result, and decides.
    #[default]
    Escalate,
    /// After a backoff it goes on from its last event, up to `restarts` times, and then escalates.
    Restart,
    /// Its whole input ends as failed.
    Stop,
}

/// A circuit breaker. A key that is left out is taken from `breakers`, and then from its default.
#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct BreakerSpec {
    /// Whether it ever trips. Default: true.
    pub enabled: Option<bool>,
    /// So many failures in a row trip it. Default: 10.
    pub failures: Option<u32>,
    /// So does this share of failures among the last `window` calls. Default: 80%.
    #[serde(deserialize_with = "Part::read")]
    #[schemars(with = "Part")]
    pub rate: Option<Share>,
    /// How many calls `rate` is taken over. Default: 50.
    pub window: Option<u32>,
    /// How long it stays open before one probe may go. Each failed probe doubles that, up to 16 times
    /// as long. Default: 1s.
    #[serde(deserialize_with = "Time::read")]
    #[schemars(with = "Time")]
    pub cooldown: Option<Duration>,
}

/// Limits on the calls that are held for a person.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ApprovalsSpec {
    /// How long a call is held before it counts as denied. Default: 30d.
    #[serde(deserialize_with = "Time::read")]
    #[schemars(with = "Time")]
    pub expire: Duration,
    /// How many calls one input may have held in all, so that an agent cannot wear the approver down.
    /// More are refused. Default: 25.
    pub per_input: u32,
}

impl Default for ApprovalsSpec {
    fn default() -> Self {
        Self { expire: Duration::from_secs(30 * 24 * 3600), per_input: 25 }
    }
}

/// The rules that raise alerts. An alert is an event, and changes nothing in the run.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct AlertsSpec {
    /// More calls than this by one agent, to models and tools together. Default: 300/min for each of
    /// its replicas.
    #[serde(deserialize_with = "Pace::read")]
    #[schemars(with = "Pace")]
    pub calls: Option<Rate>,
    /// More refused calls than this in the run. Default: 20/min.
    #[serde(deserialize_with = "Pace::read")]
    #[schemars(with = "Pace")]
    pub denials: Rate,
    /// Half of a pool is spent, and at that pace the rest will go within this time. Default: 1m.
    /// Whatever its value, a batch raises this alert when it is on course to run out.
    #[serde(deserialize_with = "Time::read")]
    #[schemars(with = "Time")]
    pub burn: Duration,
}

impl AlertsSpec {
    /// The rate above which the calls of an agent with so many replicas raise an alert.
    pub fn calls(&self, replicas: u32) -> Rate {
        self.calls.unwrap_or(each_minute(replicas.saturating_mul(300)))
    }
}

impl Default for AlertsSpec {
    fn default() -> Self {
        Self { calls: None, denials: each_minute(20), burn: Duration::from_secs(60) }
    }
}

fn each_minute(count: u32) -> Rate {
    Rate {
        count: NonZeroU32::new(count).unwrap_or(NonZeroU32::MIN),
        period: Duration::from_secs(60),
    }
}
