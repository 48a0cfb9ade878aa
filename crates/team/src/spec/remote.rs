//! Agents that are reached over A2A.

use std::time::Duration;

use remuda_policy::Approval;
use remuda_types::{Sensitivity, Usd};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Accepted, LabelSpec};
use crate::load::written::{Money, Time};

/// An agent that runs elsewhere and speaks A2A 1.0. Its own tools and spend are outside Remuda's control.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RemoteSpec {
    /// Where it is. Its card is beneath this, unless this ends in `.json` and is the card.
    pub url: String,
    /// The environment variable that holds its bearer token.
    pub token_env: Option<String>,
    /// US dollars that each call to it is charged. Required under a `usd` limit.
    #[serde(deserialize_with = "Money::read")]
    #[schemars(with = "Money")]
    pub cost: Option<Usd>,
    /// The highest sensitivity with which an untrusted task is sent to it unasked. Default: `private`.
    pub clearance: Option<Sensitivity>,
    /// The label of its answers. Default: untrusted and private.
    pub result: LabelSpec,
    /// With `always`, a person approves each task before it leaves.
    pub approval: Option<Approval>,
    /// Why what `remuda check` finds about it is meant. This changes nothing in a run.
    pub accepted: Accepted,
    /// How long one task may take. Default: 5m.
    #[serde(deserialize_with = "Time::read")]
    #[schemars(with = "Time")]
    pub timeout: Option<Duration>,
    /// Whether doing a task twice does no more than doing it once. Otherwise one whose outcome is not
    /// known is sent again only if a person says so.
    pub idempotent: bool,
}
