//! Labels: how far data can be trusted, and who may see it.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::kind::words;

words! {
    /// Who could have written the data. Later variants are worse.
    Trust {
        /// Written by the operator.
        Trusted = "trusted",
        /// From a system that outsiders cannot write to.
        Internal = "internal",
        /// Possibly written by an outsider.
        Untrusted = "untrusted",
    }
}

words! {
    /// Who may see the data. Later variants are more sensitive.
    Sensitivity {
        /// Anyone.
        Public = "public",
        /// The user and those whom the team file names.
        Private = "private",
        /// Only destinations that are cleared for it.
        Confidential = "confidential",
        /// Crosses no edge unless the edge is cleared for it.
        Secret = "secret",
    }
}

/// The trust and sensitivity of a message, a result or a whole task.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Label {
    /// Who could have written it.
    pub trust: Trust,
    /// Who may see it.
    pub sensitivity: Sensitivity,
}

impl Label {
    /// The label of Remuda's own words. Joining it changes nothing.
    pub const CLEAN: Self = Self { trust: Trust::Trusted, sensitivity: Sensitivity::Public };

    /// The label of data about which nothing is declared.
    pub const UNKNOWN: Self = Self { trust: Trust::Untrusted, sensitivity: Sensitivity::Private };

    /// The label of something made from both: the worse of each half.
    #[must_use]
    #[inline]
    pub fn join(self, other: Self) -> Self {
        Self {
            trust: self.trust.max(other.trust),
            sensitivity: self.sensitivity.max(other.sensitivity),
        }
    }

    /// This label with no more trust than `ceiling`.
    #[must_use]
    #[inline]
    pub fn capped(self, ceiling: Trust) -> Self {
        Self { trust: self.trust.max(ceiling), ..self }
    }
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, {}", self.trust, self.sensitivity)
    }
}
