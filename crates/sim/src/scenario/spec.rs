//! What a scenario file says, key for key. `docs/load.md` has the meanings and the defaults.

use std::time::Duration;

use indexmap::IndexMap;
use remuda_types::{Rate, Trust};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::units::{at_least_one, chance, counts, pace, rate, sizes, threshold, time, times};
use crate::{Arrivals, Threshold, chance::Spread};

/// Terms of which a more particular entry may set some.
pub(super) trait Layer: Default {
    /// Takes whatever `above` sets.
    fn cover(&mut self, above: &Self);
}

impl<T: Clone> Layer for Option<T> {
    fn cover(&mut self, above: &Self) {
        if above.is_some() {
            self.clone_from(above);
        }
    }
}

impl<T: Clone> Layer for IndexMap<String, T> {
    fn cover(&mut self, above: &Self) {
        self.extend(above.clone());
    }
}

/// Declares sections, each key with its type and, if it has one, the function that reads its unit.
macro_rules! layers {
    ($($name:ident { $($key:ident: $type:ty $(= $read:literal)?,)* })*) => {$(
        #[derive(Clone, Debug, Default, Deserialize)]
        #[serde(default)]
        pub(crate) struct $name {
            $($(#[serde(deserialize_with = $read)])? pub(crate) $key: $type,)*
        }

        impl Layer for $name {
            fn cover(&mut self, above: &Self) {
                $(self.$key.cover(&above.$key);)*
            }
        }
    )*};
}

layers! {
    ModelTerms {
        latency: Option<Spread> = "times",
        per_token: Option<Spread> = "times",
        bytes_per_token: Option<f64> = "at_least_one",
        cache_reads: Option<f64> = "chance",
        cache_writes: Option<f64> = "chance",
        rate: Option<Rate> = "rate",
        token_rate: Option<Rate> = "rate",
        concurrency: Option<u32>,
        faults: ModelFaults,
        outages: Option<Vec<Outage>>,
    }
    ModelFaults {
        rate_limited: Option<f64> = "chance",
        server_error: Option<f64> = "chance",
        stall: Option<f64> = "chance",
        broken_stream: Option<f64> = "chance",
        crash: Option<f64> = "chance",
    }
    AgentTerms {
        turns: Option<Spread> = "counts",
        calls_per_turn: Option<f64> = "at_least_one",
        tool_calls: Option<Spread> = "counts",
        fan_out: Option<Spread> = "counts",
        notices: Option<Spread> = "counts",
        calls: IndexMap<String, Counts>,
        handoff: Option<f64> = "chance",
        routes: IndexMap<String, Chance>,
        answer_tokens: Option<Spread> = "counts",
        call_tokens: Option<Spread> = "counts",
        reasoning_tokens: Option<Spread> = "counts",
        latency: Option<Spread> = "times",
        loops: Option<f64> = "chance",
        spams: Option<f64> = "chance",
        obeys: Option<f64> = "chance",
    }
    ToolTerms {
        latency: Option<Spread> = "times",
        result_bytes: Option<Spread> = "sizes",
        arguments: Option<Vec<Map<String, Value>>>,
        injections: Option<f64> = "chance",
        faults: ToolFaults,
    }
    ToolFaults {
        error: Option<f64> = "chance",
        passing: Option<f64> = "chance",
        stall: Option<f64> = "chance",
        crash: Option<f64> = "chance",
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(transparent)]
pub(crate) struct Counts(#[serde(deserialize_with = "counts")] pub(crate) Option<Spread>);

#[derive(Clone, Debug, Deserialize)]
#[serde(transparent)]
pub(crate) struct Chance(#[serde(deserialize_with = "chance")] pub(crate) Option<f64>);

#[derive(Clone, Debug, Deserialize)]
#[serde(transparent)]
pub(crate) struct Expression(#[serde(deserialize_with = "threshold")] pub(crate) Option<Threshold>);

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Outage {
    #[serde(deserialize_with = "time")]
    pub(crate) at: Option<Duration>,
    #[serde(deserialize_with = "time")]
    pub(crate) lasts: Option<Duration>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct ApproverTerms {
    #[serde(deserialize_with = "times")]
    pub(crate) latency: Option<Spread>,
    #[serde(deserialize_with = "chance")]
    pub(crate) approves: Option<f64>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct RampSpec {
    #[serde(deserialize_with = "pace")]
    pub(crate) to: Option<f64>,
    #[serde(deserialize_with = "time")]
    pub(crate) over: Option<Duration>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct LoadSpec {
    pub(crate) tasks: Option<u64>,
    pub(crate) concurrency: Option<u64>,
    #[serde(deserialize_with = "pace")]
    pub(crate) rate: Option<f64>,
    pub(crate) ramps: Vec<RampSpec>,
    #[serde(deserialize_with = "time")]
    pub(crate) duration: Option<Duration>,
    pub(crate) arrivals: Option<Arrivals>,
    pub(crate) separate_runs: bool,
    pub(crate) task: Option<String>,
    pub(crate) trust: Option<Trust>,
    #[serde(deserialize_with = "counts")]
    pub(crate) task_tokens: Option<Spread>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct ScenarioSpec {
    pub(crate) version: Option<u32>,
    pub(crate) seed: Option<u64>,
    pub(crate) scripts: Option<bool>,
    pub(crate) load: LoadSpec,
    pub(crate) models: IndexMap<String, ModelTerms>,
    pub(crate) agents: IndexMap<String, AgentTerms>,
    pub(crate) tools: IndexMap<String, ToolTerms>,
    pub(crate) approver: ApproverTerms,
    pub(crate) thresholds: Vec<Expression>,
}

impl ModelFaults {
    pub(crate) fn chances(&self) -> [Option<f64>; 5] {
        [self.rate_limited, self.server_error, self.stall, self.broken_stream, self.crash]
    }
}

impl ToolFaults {
    pub(crate) fn chances(&self) -> [Option<f64>; 4] {
        [self.error, self.passing, self.stall, self.crash]
    }
}

impl AgentTerms {
    /// Whether it says what the agent does, which a script would otherwise decide.
    pub(crate) fn directs(&self) -> bool {
        let amounts = [
            &self.turns,
            &self.tool_calls,
            &self.fan_out,
            &self.notices,
            &self.answer_tokens,
            &self.call_tokens,
        ];
        amounts.iter().any(|amount| amount.is_some())
            || self.calls_per_turn.or(self.handoff).is_some()
            || !self.calls.is_empty()
            || !self.routes.is_empty()
    }
}
