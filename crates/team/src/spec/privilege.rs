//! What narrows grants over time, and the risk score.

use std::time::Duration;

use remuda_types::Share;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::load::written::{Part, Time};

/// The tools of a role or a phase. It grants nothing: an agent still needs its own grant.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ToolSetSpec {
    /// The tools. `*` matches any run of characters.
    pub tools: Vec<String>,
}

/// The tools for one kind of task. It grants nothing: an agent still needs its own grant.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ProfileSpec {
    /// The tools. `*` matches any run of characters.
    pub tools: Vec<String>,
    /// A CEL condition on `task` and `user` that chooses it. The first that holds wins. An untrusted
    /// task gets no tool that it would lack without its words.
    pub when: Option<String>,
}

/// When a grant ends, within each input.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ExpirySpec {
    /// After so many calls, over all of the agent's tasks.
    pub uses: Option<u32>,
    /// So long after the input began, on the run's clock.
    #[serde(deserialize_with = "Time::read")]
    #[schemars(with = "Time")]
    pub after: Option<Duration>,
}

/// Each input's risk score, which its refused calls raise.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RiskSpec {
    /// Whether risk is scored. Default: true.
    pub enabled: bool,
    /// Points for the first refusal of a tool by a rule. Default: 10.
    pub refusal: u32,
    /// Points for each such refusal after the first. Default: 1.
    pub repeat: u32,
    /// From this score, every call but a read or a computation is held. Default: 60% of `limit`.
    pub tighten: Option<u32>,
    /// At this score the input pauses for a person. Default: 100.
    pub limit: u32,
    /// The whole run pauses once so many inputs have reached `tighten`, if they are also `run_share`
    /// of the inputs so far. Default: 20.
    pub run_inputs: u32,
    /// See `run_inputs`. Default: 10%.
    #[serde(deserialize_with = "Part::read")]
    #[schemars(with = "Part")]
    pub run_share: Share,
}

impl RiskSpec {
    /// The score from which calls are held.
    pub fn tighten(&self) -> u32 {
        self.tighten.unwrap_or(self.limit - self.limit / 5 * 2)
    }
}

impl Default for RiskSpec {
    fn default() -> Self {
        Self {
            enabled: true,
            refusal: 10,
            repeat: 1,
            tighten: None,
            limit: 100,
            run_inputs: 20,
            run_share: Share::percent(10.0),
        }
    }
}
