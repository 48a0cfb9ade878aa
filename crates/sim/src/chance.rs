//! Dice, and the distributions that a scenario gives.

use std::{sync::Arc, time::Duration};

use fastrand::Rng;
use remuda_team::quoted;
use remuda_types::Share;

/// How many standard deviations above the median the 95th percentile is.
const P95: f64 = 1.644_853_626_951_472_2;
/// A long tail ends at this multiple of its 95th percentile.
const LONGEST_TAIL: f64 = 20.0;

/// A seed that depends on `seed` and on each of `parts`. Every draw has a seed that says what it is
/// for, so it comes out the same in whatever order the tasks run.
pub(crate) fn mix<const N: usize>(seed: u64, parts: [u64; N]) -> u64 {
    parts
        .into_iter()
        .fold(seed, |seed, part| Rng::with_seed(Rng::with_seed(seed).u64(..) ^ part).u64(..))
}

pub(crate) fn dice<const N: usize>(seed: u64, parts: [u64; N]) -> Rng {
    Rng::with_seed(mix(seed, parts))
}

/// A share as a number from 0 to 1.
pub(crate) fn fraction(share: Share) -> f64 {
    share.of(1_000_000) as f64 / 1e6
}

/// Whether something happens that has this chance, or none.
pub(crate) fn happens(chance: Option<f64>, dice: &mut Rng) -> bool {
    dice.f64() < chance.unwrap_or(0.0)
}

/// Which of some things happens, if any, when no two can.
pub(crate) fn one_of<T>(chances: impl IntoIterator<Item = (T, f64)>, dice: &mut Rng) -> Option<T> {
    let mut left = dice.f64();
    let mut chances = chances.into_iter();
    chances.find_map(|(thing, chance)| {
        left -= chance;
        (left < 0.0).then_some(thing)
    })
}

/// A whole number that is `number` on average.
pub(crate) fn rounded(number: f64, dice: &mut Rng) -> u64 {
    (number + dice.f64()) as u64
}

/// A distribution of seconds, tokens, bytes or calls.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Spread {
    /// `1s..3s`, or `2s` alone.
    Even(f64, f64),
    /// `2s p95 6s`: log-normal, with this median and this 95th percentile.
    Tailed(f64, f64),
    /// `1s | 2s | 9s`, each as likely as the others.
    Listed(Arc<[f64]>),
}

impl Spread {
    /// Reads one whose values are each read by `value`.
    pub(crate) fn parse(
        text: &str,
        value: impl Fn(&str) -> Result<f64, String>,
    ) -> Result<Self, String> {
        let lower = text.to_ascii_lowercase();
        // Cut from the text as written, since the case of a unit can matter.
        let around =
            |mark: &str| lower.find(mark).map(|at| (&text[..at], &text[at + mark.len()..]));
        let rising = |(low, high): (&str, &str)| match (
            value(low.trim().trim_end_matches(','))?,
            value(high.trim())?,
        ) {
            (low, high) if low <= high => Ok((low, high)),
            _ => Err(format!("{} must give the smaller value first", quoted(text))),
        };
        if text.contains('|') {
            text.split('|')
                .map(|each| value(each.trim()))
                .collect::<Result<_, _>>()
                .map(Self::Listed)
        } else if let Some(ends) = around("..") {
            rising(ends).map(|(low, high)| Self::Even(low, high))
        } else if let Some(ends) = around("p95") {
            match rising(ends)? {
                (0.0, _) => Err(format!("{} must have a median above zero", quoted(text))),
                (median, p95) => Ok(Self::Tailed(median, p95)),
            }
        } else {
            let only = value(text).map_err(|why| {
                format!("{why}; a spread is written `A..B`, `A p95 B` or `A | B | C`")
            })?;
            Ok(Self::Even(only, only))
        }
    }

    fn draw(&self, dice: &mut Rng) -> f64 {
        match *self {
            Self::Even(low, high) => low + (high - low) * dice.f64(),
            Self::Tailed(median, p95) => {
                let normal = (-2.0 * (1.0 - dice.f64()).ln()).sqrt()
                    * (std::f64::consts::TAU * dice.f64()).cos();
                (median * (p95 / median).powf(normal / P95)).min(p95 * LONGEST_TAIL)
            }
            Self::Listed(ref values) => dice.choice(&values[..]).copied().unwrap_or(0.0),
        }
    }

    pub(crate) fn time(&self, dice: &mut Rng) -> Duration {
        Duration::try_from_secs_f64(self.draw(dice)).unwrap_or_default()
    }

    /// A whole number. Each one in a range of whole numbers is as likely as the others.
    pub(crate) fn count(&self, dice: &mut Rng) -> u64 {
        match *self {
            Self::Even(low, high) if low.fract() == 0.0 && high.fract() == 0.0 => {
                dice.u64(low as u64..=high as u64)
            }
            _ => rounded(self.draw(dice), dice),
        }
    }
}
