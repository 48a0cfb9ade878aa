//! The values of a scenario file, as people write them.

use std::time::Duration;

use remuda_team::{quoted, units};
use remuda_types::Rate;

use crate::{
    Threshold,
    chance::{Spread, fraction},
};

/// No reply or result is made larger than this, in tokens, bytes or calls.
const LARGEST: f64 = (16 << 20) as f64;

remuda_team::declare_units! {
    time: Duration = units::duration;
    rate: Rate = units::rate;
    pace: f64 = crate::per_second;
    chance: f64 = parse_chance;
    at_least_one: f64 = parse_at_least_one;
    threshold: Threshold = str::parse::<Threshold>;
    times: Spread = |text| Spread::parse(text, |text| Ok(units::duration(text)?.as_secs_f64()));
    counts: Spread = |text| Spread::parse(text, parse_count);
    sizes: Spread = |text| Spread::parse(text, |text| within(text, units::size(text)? as f64));
}

fn parse_chance(text: &str) -> Result<f64, String> {
    let chance = fraction(units::share(text)?);
    if chance > 1.0 { Err(format!("{} is more than 100%", quoted(text))) } else { Ok(chance) }
}

/// Whether its point may be one between thousands, as in `1.500`.
pub(crate) fn is_grouped(text: &str) -> bool {
    text.trim().split_once('.').is_some_and(|(whole, rest)| rest.len() == 3 && whole != "0")
}

/// A count may have a fraction, which is its mean. `1.500` is still refused as ambiguous.
fn parse_count(text: &str) -> Result<f64, String> {
    match text.trim().parse() {
        Ok(number @ 0.0..) if !is_grouped(text) => within(text, number),
        _ => within(text, units::count(text)? as f64),
    }
}

fn parse_at_least_one(text: &str) -> Result<f64, String> {
    let number = parse_count(text)?;
    if number < 1.0 { Err(format!("{} is less than 1", quoted(text))) } else { Ok(number) }
}

fn within(text: &str, number: f64) -> Result<f64, String> {
    if number > LARGEST {
        Err(format!("{} is over the limit of {LARGEST}", quoted(text)))
    } else {
        Ok(number)
    }
}
