//! What a tool's calls may add up to.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::load::written::Size;

/// Limits on one tool, over the whole run.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ToolLimits {
    /// How many calls may run.
    pub calls: Option<u64>,
    /// The most that each of these arguments may add up to, without its sign. `items.price` goes within one.
    pub sum: IndexMap<String, f64>,
    /// How many rows its results may have: the items of lists, or the lines of text.
    pub rows_read: Option<u64>,
    /// How large its results may be.
    #[serde(deserialize_with = "Size::read")]
    #[schemars(with = "Size")]
    pub bytes_read: Option<u64>,
    /// How many items and lines its content may have.
    pub rows_sent: Option<u64>,
    /// How much text its arguments may hold.
    #[serde(deserialize_with = "Size::read")]
    #[schemars(with = "Size")]
    pub bytes_sent: Option<u64>,
    /// Limits for each input.
    pub per_input: Option<Box<InputTotals>>,
    /// Limits for each thing that it changes, over the whole run.
    pub per_resource: Option<Box<ResourceTotals>>,
    /// The arguments that name what a call changes. Default: its path, or else its destinations.
    pub resource: Vec<String>,
    /// Tools that have the same name here, and the same limits, use those up together.
    pub shared: Option<String>,
}

impl ToolLimits {
    /// The arguments that it names.
    pub(crate) fn arguments(&self) -> impl Iterator<Item = &str> {
        let inner = self
            .per_input
            .iter()
            .map(|it| &it.sum)
            .chain(self.per_resource.iter().map(|it| &it.sum));
        let paths = inner.chain([&self.sum]).flat_map(IndexMap::keys);
        paths
            .filter_map(|path| path.split('.').next())
            .chain(self.resource.iter().map(String::as_str))
    }
}

/// Limits on one tool, for each input.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct InputTotals {
    /// How many calls may run.
    pub calls: Option<u64>,
    /// The most that each of these arguments may add up to.
    pub sum: IndexMap<String, f64>,
    /// How many rows its results may have.
    pub rows_read: Option<u64>,
    /// How large its results may be.
    #[serde(deserialize_with = "Size::read")]
    #[schemars(with = "Size")]
    pub bytes_read: Option<u64>,
    /// How many items and lines its content may have.
    pub rows_sent: Option<u64>,
    /// How much text its arguments may hold.
    #[serde(deserialize_with = "Size::read")]
    #[schemars(with = "Size")]
    pub bytes_sent: Option<u64>,
}

/// Limits on one tool, for each thing that it changes.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ResourceTotals {
    /// How many calls may change it.
    pub calls: Option<u64>,
    /// The most that each of these arguments may add up to for it.
    pub sum: IndexMap<String, f64>,
}
