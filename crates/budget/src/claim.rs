//! What is asked of the ledger, and what it answers.

use std::fmt;

use remuda_types::{Price, Rank, Text, Tokens, Usage, Usd};
use smallvec::SmallVec;

use crate::{Amount, Resource};

const MILLION: u128 = 1_000_000;

/// A reply shorter than this is seldom worth its input, so the cap is lowered no further.
const USEFUL_OUTPUT_TOKENS: u64 = 128;

/// One limit in the ledger, such as a run's pool.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ScopeId(pub(crate) usize);

/// How a team file sets a scope's limits, so that a stop can name the key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Key {
    /// A section with a key for each resource, such as `budget`.
    Section(Text),
    /// The same, where the keys are not set and their defaults apply.
    Defaults(Text),
    /// One key for all resources, such as an edge's `share`.
    Whole(Text),
}

impl Key {
    pub(crate) fn of(&self, resource: Resource) -> String {
        match self {
            Self::Section(section) | Self::Defaults(section) => {
                format!("{section}.{}", resource.key())
            }
            Self::Whole(key) => key.to_string(),
        }
    }
}

/// The scopes that one spender draws from, outermost first.
#[derive(Clone, Debug, Default)]
pub struct Account(pub(crate) SmallVec<[ScopeId; 4]>);

impl Account {
    /// This account, drawing from one more scope.
    #[must_use]
    pub fn with(&self, scope: ScopeId) -> Self {
        let mut scopes = self.0.clone();
        if !scopes.contains(&scope) {
            scopes.push(scope);
        }
        Self(scopes)
    }
}

/// The most that one model call could cost.
#[derive(Clone, Copy, Debug)]
pub struct Claim {
    /// Its place among the claims that wait.
    pub rank: Rank,
    /// An upper bound of its input, and the output cap that it would like.
    pub tokens: Tokens,
    /// The model's rates. It is reserved at the dearest that can apply.
    pub price: Price,
    /// Whether it may use what its scopes keep back for a write-up.
    pub last_word: bool,
    /// For a call that is not to a model: all that it costs.
    pub fee: Option<Usd>,
}

impl Claim {
    /// A claim on money alone.
    pub fn fee(rank: Rank, usd: Usd) -> Self {
        let (tokens, price) = Default::default();
        Self { rank, tokens, price, last_word: false, fee: Some(usd) }
    }

    /// What it would take from each scope, with the cap that it would like.
    pub fn amount(&self) -> Amount {
        self.most().into()
    }

    /// Nobody knows beforehand how a provider's cache will treat the input.
    fn dearest_input(&self) -> Usd {
        let Price { input, cache_read, cache_write, .. } = self.price;
        input.max(cache_read.max(cache_write).unwrap_or(input))
    }

    fn most(&self) -> Usage {
        match self.fee {
            Some(usd) => Usage { usd, ..Usage::default() },
            None => usage(self.tokens, Price::new(self.dearest_input(), self.price.output)),
        }
    }

    /// This claim with its cap lowered to fit `room`, but not below a useful size.
    pub(crate) fn within(self, room: Amount) -> Self {
        let Tokens { input, output, .. } = self.tokens;
        let by_tokens = room[Resource::Tokens].saturating_sub(input);
        let money = (u128::from(room[Resource::Usd]) * MILLION)
            .saturating_sub(u128::from(input) * u128::from(self.dearest_input().nanos));
        let by_money = money.checked_div(self.price.output.nanos.into()).map_or(u64::MAX, narrow);
        let output = output.min(by_tokens.min(by_money).max(USEFUL_OUTPUT_TOKENS));
        Self { tokens: Tokens::new(input, output), ..self }
    }
}

/// Budget set aside for one model call. Only the ledger makes one, and settling uses it up.
#[derive(Debug)]
#[must_use = "a reservation holds budget until it is settled"]
pub struct Reservation {
    pub(crate) account: Account,
    pub(crate) claim: Claim,
    pub(crate) lowered_by: Option<Box<Shortfall>>,
}

impl Reservation {
    /// The cap that must be sent to the provider.
    pub fn output_cap(&self) -> u64 {
        self.claim.tokens.output
    }

    /// What kept the cap below the one that was asked for.
    pub fn lowered_by(&self) -> Option<&Shortfall> {
        self.lowered_by.as_deref()
    }

    /// The money that is set aside.
    pub fn usd(&self) -> Usd {
        self.charge(Bill::Unknown).usd
    }

    /// The tokens that are set aside.
    pub fn tokens(&self) -> Tokens {
        self.claim.tokens
    }

    pub(crate) fn charge(&self, bill: Bill) -> Usage {
        match bill {
            Bill::Unsent => Usage::default(),
            Bill::Refused => usage(Tokens::default(), self.claim.price),
            Bill::Reported(tokens) => usage(tokens, self.claim.price),
            Bill::Unknown => Usage { estimated: true, ..self.claim.most() },
        }
    }
}

/// What became of the call that a reservation was for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bill {
    /// It never left. Nothing is charged.
    Unsent,
    /// It was turned away. It counts as a call, with no tokens.
    Refused,
    /// The provider gave its count, which is charged even if it is above the reservation.
    Reported(Tokens),
    /// It may have been served. The whole reservation is charged, and marked as an estimate.
    Unknown,
}

/// A scope cannot cover a call, and no waiting will change that.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shortfall {
    /// The scope.
    pub scope: ScopeId,
    /// What sets its limits.
    pub set_by: Key,
    /// What it lacks.
    pub resource: Resource,
    /// Its limit.
    pub limit: u64,
    /// How much of that is spent.
    pub spent: u64,
    /// How much of it is kept back for a write-up.
    pub kept: u64,
    /// The least that the call needs.
    pub needed: u64,
}

impl Shortfall {
    /// The key that stopped the call, such as `budget.tokens`.
    pub fn key(&self) -> String {
        self.set_by.of(self.resource)
    }
}

impl fmt::Display for Shortfall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let show = |quantity| self.resource.show(quantity);
        match self.set_by {
            Key::Section(_) => write!(f, "{} is {}", self.key(), show(self.limit))?,
            Key::Defaults(_) => {
                write!(f, "{} is not set, so each input has {}", self.key(), show(self.limit))?
            }
            Key::Whole(_) => {
                write!(f, "{} allows {}", self.key(), self.resource.count(self.limit))?
            }
        }
        write!(f, ", of which {} is spent", show(self.spent))?;
        if self.kept > 0 {
            write!(f, " and {} kept for a write-up", show(self.kept))?;
        }
        write!(f, "; the next call could need {}", show(self.needed))
    }
}

fn usage(tokens: Tokens, price: Price) -> Usage {
    let cost = |tokens: u64, rate: Usd| u128::from(tokens) * u128::from(rate.nanos);
    // A provider's parts may add up to more than their whole.
    let written = tokens.cache_write.min(tokens.input);
    let read = tokens.cache_read.min(tokens.input - written);
    let parts = [
        cost(tokens.input - written - read, price.input),
        cost(read, price.cache_read.unwrap_or(price.input)),
        cost(written, price.cache_write.unwrap_or(price.input)),
        cost(tokens.output, price.output),
    ];
    let cost = parts.into_iter().fold(0, u128::saturating_add);
    Usage {
        input_tokens: tokens.input,
        output_tokens: tokens.output,
        cache_read_tokens: read,
        cache_write_tokens: written,
        reasoning_tokens: tokens.reasoning.min(tokens.output),
        model_calls: 1,
        usd: Usd { nanos: narrow(cost.div_ceil(MILLION)) },
        ..Usage::default()
    }
}

fn narrow(wide: u128) -> u64 {
    wide.try_into().unwrap_or(u64::MAX)
}
