//! Tokens, money and calls: what was spent, and what may be.

use std::{fmt, ops::AddAssign};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// US dollars, counted in whole billionths so that sums are exact. JSON shows dollars.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Usd {
    /// Billionths of a dollar.
    pub nanos: u64,
}

impl Usd {
    /// The nearest amount to `dollars`. What is negative or not a number becomes zero.
    pub fn new(dollars: f64) -> Self {
        Self { nanos: (dollars * 1e9).round() as u64 }
    }

    /// Whether it is nothing.
    pub fn is_zero(&self) -> bool {
        self.nanos == 0
    }

    /// The amount in dollars.
    pub fn dollars(self) -> f64 {
        self.nanos as f64 / 1e9
    }
}

impl fmt::Display for Usd {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let places = match self.nanos {
            1..100_000 => 6,
            100_000..1_000_000_000 => 4,
            _ => 2,
        };
        f.pad(&format!("${:.places$}", self.dollars()))
    }
}

impl Serialize for Usd {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_f64(self.dollars())
    }
}

impl<'de> Deserialize<'de> for Usd {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        f64::deserialize(deserializer).map(Self::new)
    }
}

/// What a model charges for a million tokens.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Price {
    /// For input.
    pub input: Usd,
    /// For output, reasoning included.
    pub output: Usd,
    /// For input that is read from the provider's cache, if not as other input.
    pub cache_read: Option<Usd>,
    /// For input that is written to that cache, if not as other input.
    pub cache_write: Option<Usd>,
}

impl Price {
    /// A price with one rate for all input.
    pub const fn new(input: Usd, output: Usd) -> Self {
        Self { input, output, cache_read: None, cache_write: None }
    }
}

/// The tokens of one model call, as its provider counted them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tokens {
    /// All input, cached or not.
    pub input: u64,
    /// All output, reasoning included.
    pub output: u64,
    /// The part of the input that was read from the provider's cache.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub cache_read: u64,
    /// The part of the input that was written to that cache.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub cache_write: u64,
    /// The part of the output that was reasoning.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub reasoning: u64,
}

impl Tokens {
    /// A count with no parts that are known to be cached or reasoning.
    pub const fn new(input: u64, output: u64) -> Self {
        Self { input, output, cache_read: 0, cache_write: 0, reasoning: 0 }
    }
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

/// What a call, a task, an agent or a run has spent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    /// Tokens sent to models.
    pub input_tokens: u64,
    /// Tokens that models wrote.
    pub output_tokens: u64,
    /// The part of the input that was read from a provider's cache.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub cache_read_tokens: u64,
    /// The part of the input that was written to a provider's cache.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub cache_write_tokens: u64,
    /// The part of the output that was reasoning.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub reasoning_tokens: u64,
    /// Requests to models, failed attempts included.
    pub model_calls: u64,
    /// Tool calls that ran. Refused calls and messages over edges are not among them.
    pub tool_calls: u64,
    /// The cost of the calls to models that have a price, and to remote agents.
    pub usd: Usd,
    /// Whether some call was charged at its reservation, for want of the provider's count.
    pub estimated: bool,
}

impl Usage {
    /// Input and output tokens together.
    pub fn tokens(&self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens)
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.input_tokens = self.input_tokens.saturating_add(other.input_tokens);
        self.output_tokens = self.output_tokens.saturating_add(other.output_tokens);
        self.cache_read_tokens = self.cache_read_tokens.saturating_add(other.cache_read_tokens);
        self.cache_write_tokens = self.cache_write_tokens.saturating_add(other.cache_write_tokens);
        self.reasoning_tokens = self.reasoning_tokens.saturating_add(other.reasoning_tokens);
        self.model_calls = self.model_calls.saturating_add(other.model_calls);
        self.tool_calls = self.tool_calls.saturating_add(other.tool_calls);
        self.usd.nanos = self.usd.nanos.saturating_add(other.usd.nanos);
        self.estimated = self.estimated.max(other.estimated);
    }
}

/// The most that one scope of the budget may spend. `None` leaves it to the other scopes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Limits {
    /// Input and output tokens together.
    pub tokens: Option<u64>,
    /// Money.
    pub usd: Option<Usd>,
    /// Requests to models.
    pub model_calls: Option<u64>,
    /// Tool calls that run.
    pub tool_calls: Option<u64>,
}
