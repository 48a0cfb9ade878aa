//! Quantities of everything that the ledger counts.

use std::ops::{Add, Index, Mul, Sub};

use remuda_types::{Limits, Share, Usage, Usd};
use serde::{Deserialize, Serialize};

/// Something that can run out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resource {
    /// Input and output tokens together.
    Tokens,
    /// Money, in billionths of a dollar.
    Usd,
    /// Requests to models.
    ModelCalls,
    /// Tool calls that run.
    ToolCalls,
    /// Bytes of tool arguments, tool results and messages sent.
    Bytes,
    /// Messages sent over edges.
    Messages,
}

const COUNT: usize = Resource::ALL.len();

impl Resource {
    /// Every resource, in the order in which a shortfall is looked for.
    pub const ALL: [Self; 6] =
        [Self::Tokens, Self::Usd, Self::ModelCalls, Self::ToolCalls, Self::Bytes, Self::Messages];

    /// Its key in a team file.
    pub const fn key(self) -> &'static str {
        match self {
            Self::Tokens => "tokens",
            Self::Usd => "usd",
            Self::ModelCalls => "model_calls",
            Self::ToolCalls => "tool_calls",
            Self::Bytes => "bytes",
            Self::Messages => "messages",
        }
    }

    /// A quantity of it with its unit, such as `12 model calls`.
    pub fn count(self, quantity: u64) -> String {
        match self {
            Self::Usd => self.show(quantity),
            _ => format!("{quantity} {}", self.key().replace('_', " ")),
        }
    }

    pub(crate) fn show(self, quantity: u64) -> String {
        match self {
            Self::Usd => Usd { nanos: quantity }.to_string(),
            _ => quantity.to_string(),
        }
    }
}

/// So much of each resource. Its arithmetic saturates.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Amount([u64; COUNT]);

impl Amount {
    /// As a limit, this limits nothing.
    pub const UNLIMITED: Self = Self([u64::MAX; COUNT]);

    /// So much of one resource, and none of the others.
    pub fn only(resource: Resource, quantity: u64) -> Self {
        Self::default().with(resource, quantity)
    }

    /// This amount with another quantity of one resource.
    #[must_use]
    pub fn with(mut self, resource: Resource, quantity: u64) -> Self {
        self.0[resource as usize] = quantity;
        self
    }

    /// A share of this limit. What is unlimited stays so.
    #[must_use]
    pub fn share(self, share: Share) -> Self {
        self.map(|limit| if limit == u64::MAX { limit } else { share.of(limit) })
    }

    /// Applies `f` to the quantity of each resource.
    #[must_use]
    pub fn map(self, f: impl Fn(u64) -> u64) -> Self {
        Self(self.0.map(f))
    }

    /// Combines two amounts, resource by resource.
    #[must_use]
    pub fn zip(self, other: Self, f: impl Fn(u64, u64) -> u64) -> Self {
        Self(std::array::from_fn(|at| f(self.0[at], other.0[at])))
    }

    /// The first resource of which this needs more than `room` has.
    pub fn exceeds(self, room: Self) -> Option<Resource> {
        Resource::ALL.into_iter().find(|&resource| self[resource] > room[resource])
    }
}

impl From<Usage> for Amount {
    fn from(usage: Usage) -> Self {
        Self([usage.tokens(), usage.usd.nanos, usage.model_calls, usage.tool_calls, 0, 0])
    }
}

impl From<Limits> for Amount {
    fn from(limits: Limits) -> Self {
        let usd = limits.usd.map(|usd| usd.nanos);
        Self(
            [limits.tokens, usd, limits.model_calls, limits.tool_calls, None, None]
                .map(|limit| limit.unwrap_or(u64::MAX)),
        )
    }
}

impl Index<Resource> for Amount {
    type Output = u64;

    fn index(&self, resource: Resource) -> &u64 {
        &self.0[resource as usize]
    }
}

impl Add for Amount {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.zip(other, u64::saturating_add)
    }
}

impl Sub for Amount {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self.zip(other, u64::saturating_sub)
    }
}

impl Mul<u64> for Amount {
    type Output = Self;

    fn mul(self, times: u64) -> Self {
        self.map(|quantity| quantity.saturating_mul(times))
    }
}
