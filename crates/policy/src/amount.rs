//! Amounts, in billionths, so that a sum of prices is exact.

use serde::{Deserialize, Serialize};
use serde_json::Value;

const PLACES: usize = 9;
const ONE: u128 = 10_u128.pow(PLACES as u32);

/// A quantity that is never negative. Sums stop at the largest, which is above every limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Amount(u128);

impl Amount {
    /// So many whole units.
    pub const fn whole(units: u64) -> Self {
        Self(units as u128 * ONE)
    }

    pub(crate) fn units(self) -> u64 {
        u64::try_from(self.0 / ONE).unwrap_or(u64::MAX)
    }

    /// A limit from a team file, unless it is negative, above 10^18 or no number.
    pub fn limit(number: f64) -> Option<Self> {
        Self::parse(&number.to_string()).filter(|_| (0.0..=1e18).contains(&number))
    }

    /// The size of a number, or of a text that is a plain decimal number.
    pub(crate) fn of(value: &Value) -> Option<Self> {
        match value {
            Value::String(text) => Self::parse(text.trim()),
            // Unlike JSON, this spelling never has an exponent.
            Value::Number(number) if number.is_f64() => Self::parse(&number.as_f64()?.to_string()),
            Value::Number(number) => Self::parse(&number.to_string()),
            _ => None,
        }
    }

    /// Rounds up, so that no amount is too small to count.
    fn parse(text: &str) -> Option<Self> {
        let text = text.strip_prefix(['-', '+']).unwrap_or(text);
        let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
        let is_digits = |part: &str| part.bytes().all(|byte| byte.is_ascii_digit());
        if whole.len() + fraction.len() == 0 || !is_digits(whole) || !is_digits(fraction) {
            return None;
        }
        let kept = fraction.bytes().chain([b'0'; PLACES]).take(PLACES);
        let billionths = whole.bytes().chain(kept).fold(0_u128, |sum, digit| {
            sum.saturating_mul(10).saturating_add((digit - b'0').into())
        });
        let rest = fraction.bytes().skip(PLACES).any(|digit| digit != b'0');
        Some(Self(billionths.saturating_add(rest.into())))
    }

    pub(crate) fn plus(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl std::fmt::Display for Amount {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let text = format!("{}.{:0PLACES$}", self.0 / ONE, self.0 % ONE);
        f.write_str(text.trim_end_matches('0').trim_end_matches('.'))
    }
}
