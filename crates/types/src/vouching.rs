//! What stands behind a value, other than a model's word.

use std::{collections::BTreeMap, fmt, sync::Arc};

use serde::{Deserialize, Serialize};

use crate::{Sensitivity, Text};

/// Values that come with an input, and that no model is shown. Letter case and spaces around a name do
/// not count.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fields(BTreeMap<String, Text>);

impl Fields {
    /// Sets a field, and gives the value that it had.
    pub fn set(&mut self, name: &str, value: Text) -> Option<Text> {
        self.0.insert(name.trim().to_lowercase(), value)
    }

    /// The value of a field.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(&name.trim().to_lowercase()).map(|value| &**value)
    }
}

/// That a value may be used for one kind of argument, and be sent data up to a sensitivity.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Endorsement {
    /// An argument's `kind`, or else `TOOL.ARGUMENT`. That of a link in content is `link`.
    pub kind: String,
    /// The value, exactly.
    pub value: String,
    /// The highest sensitivity that may go to it.
    pub clearance: Sensitivity,
}

impl fmt::Display for Endorsement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} (as {}, for {} data)", self.value, self.kind, self.clearance)
    }
}

/// What the policy keeps of one result.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Findings {
    /// Its rows.
    pub rows: u64,
    /// Its size.
    pub bytes: u64,
    /// The values that it vouches for, and the links that may be followed.
    pub vouched: Arc<[Endorsement]>,
}
