//! What an access file says, key for key.

use std::time::Duration;

use indexmap::IndexMap;
use remuda_team::{document::Kind, quoted, units};
use remuda_types::{Rate, Trust, Usd};
use serde::Deserialize;
use url::Url;

use super::Right;

pub(super) const KIND: Kind = Kind { name: "server access file", verify };

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct AccessSpec {
    pub(super) version: Option<u32>,
    pub(super) pool: BudgetSpec,
    pub(super) limits: LimitsSpec,
    pub(super) monitor: Option<SecretSpec>,
    pub(super) tenants: IndexMap<String, TenantSpec>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct LimitsSpec {
    pub(super) runs: Option<u32>,
    #[serde(deserialize_with = "size")]
    pub(super) body: Option<u64>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct BudgetSpec {
    pub(super) tokens: Option<u64>,
    #[serde(deserialize_with = "dollars")]
    pub(super) usd: Option<Usd>,
    pub(super) model_calls: Option<u64>,
    pub(super) tool_calls: Option<u64>,
    #[serde(deserialize_with = "period")]
    pub(super) per: Option<Duration>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct TenantSpec {
    #[serde(deserialize_with = "rate")]
    pub(super) rate: Option<Rate>,
    pub(super) burst: Option<u32>,
    pub(super) runs: Option<u32>,
    pub(super) requests: Option<u32>,
    pub(super) budget: BudgetSpec,
    pub(super) webhook: Option<WebhookSpec>,
    pub(super) tokens: Vec<TokenSpec>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct WebhookSpec {
    #[serde(deserialize_with = "address")]
    pub(super) url: Option<Url>,
    pub(super) secret_env: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct SecretSpec {
    pub(super) env: Option<String>,
    pub(super) sha256: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct TokenSpec {
    pub(super) env: Option<String>,
    pub(super) sha256: Option<String>,
    pub(super) principal: Option<String>,
    pub(super) trust: Option<Trust>,
    pub(super) rights: Option<Vec<Right>>,
}

remuda_team::declare_units! {
    size: u64 = units::size;
    dollars: Usd = units::usd;
    rate: Rate = units::rate;
    period: Duration = parse_period;
    address: Url = super::web_address;
}

fn parse_period(text: &str) -> Result<Duration, String> {
    Some(units::duration(text)?)
        .filter(|period| period.as_secs() > 0)
        .ok_or_else(|| format!("{} is shorter than a second", quoted(text)))
}
