//! Quantities as people write them, in team files and in flags.
//!
//! Each error is a sentence that quotes the text and names the fix.

use std::{num::NonZeroU32, time::Duration};

use remuda_types::{Rate, Share, Usd};

use crate::{bounds, problem::quoted};

/// A whole number: `200000`, `200_000`, `200,000`, `200k`, `1.5M` or `1B`.
pub fn count(text: &str) -> Result<u64, String> {
    let scale = |unit: &str| match unit {
        "" => Some(1e0),
        "k" => Some(1e3),
        "m" => Some(1e6),
        "b" => Some(1e9),
        _ => None,
    };
    let amount = amount(text, scale, "a whole number, such as 500, 200k or 1.5M")?;
    // Where a point groups thousands, `200.000` is meant as a thousand times more.
    if text.trim().split_once('.').is_some_and(|(_, rest)| is_group(rest)) {
        return Err(format!("{} is ambiguous: write it without the point", quoted(text)));
    }
    // The slack covers binary fractions: 1.1 × 1,000 is not quite 1,100.
    if (amount - amount.round()).abs() > amount * 4.0 * f64::EPSILON {
        return Err(format!("{} is not a whole number", quoted(text)));
    }
    Ok(amount.round() as u64)
}

/// A number of bytes: `4096`, `64KiB`, `16 MiB` or `1MB`.
pub fn size(text: &str) -> Result<u64, String> {
    let scale = |unit: &str| match unit {
        "" | "b" | "bytes" => Some(1e0),
        "k" | "kb" => Some(1e3),
        "m" | "mb" => Some(1e6),
        "g" | "gb" => Some(1e9),
        "ki" | "kib" => Some(f64::from(1 << 10)),
        "mi" | "mib" => Some(f64::from(1 << 20)),
        "gi" | "gib" => Some(f64::from(1 << 30)),
        _ => None,
    };
    Ok(amount(text, scale, "a size, such as 4096, 64KiB or 1MB")?.round() as u64)
}

/// US dollars: `2.5`, `$2.50` or `2.50 USD`.
pub fn usd(text: &str) -> Result<Usd, String> {
    if text.contains(',') {
        return Err(format!(
            "{} is ambiguous: write dollars with no comma, such as 2.50",
            quoted(text)
        ));
    }
    let bare = text.trim().strip_prefix('$').unwrap_or(text);
    let scale = |unit: &str| matches!(unit, "" | "usd").then_some(1.0);
    let dollars = amount(bare, scale, "an amount of US dollars, such as 2.50 or $2.50")?;
    if dollars > bounds::DOLLARS as f64 {
        return Err(format!("{} is more than the limit of ${}", quoted(text), bounds::DOLLARS));
    }
    Ok(Usd::new(dollars))
}

/// A time with its unit, of at most a year: `500ms`, `90s`, `1m 30s` or `2 hours`.
pub fn duration(text: &str) -> Result<Duration, String> {
    let (text, shown) = (text.trim(), quoted(text));
    if text.starts_with('-') {
        return Err(format!("{shown} is negative"));
    }
    match number(text) {
        Some(0.0) => return Ok(Duration::ZERO),
        Some(_) => {
            return Err(format!(
                "{shown} has no unit: write `{text}s` for seconds or `{text}m` for minutes"
            ));
        }
        None => {}
    }
    // humantime would read this as months.
    if text.split(|c: char| !c.is_alphabetic()).any(|unit| unit == "M") {
        return Err(format!("{shown} is ambiguous: write `m` for minutes or `d` for days"));
    }
    match humantime::parse_duration(&text.to_lowercase()) {
        Ok(time) if time <= bounds::DURATION => Ok(time),
        Ok(_) => Err(format!("{shown} is longer than the limit of a year")),
        Err(_) => {
            Err(format!("{shown} is not a time of up to a year, such as 500ms, 90s or 1m 30s"))
        }
    }
}

/// So many in each period: `20/s`, `100/min`, `5/10s` or `3 per hour`.
pub fn rate(text: &str) -> Result<Rate, String> {
    let wrong =
        || format!("{} is not a rate above zero, such as 20/s, 100/min or 1/5s", quoted(text));
    let (many, period) =
        text.split_once('/').or_else(|| text.split_once(" per ")).ok_or_else(wrong)?;
    let period = period.trim();
    let one = if period.starts_with(char::is_alphabetic) { "1" } else { "" };
    let period = duration(&format!("{one}{period}")).ok().filter(|period| !period.is_zero());
    let count = count(many).ok().and_then(|many| NonZeroU32::new(many.try_into().ok()?));
    count.zip(period).map(|(count, period)| Rate { count, period }).ok_or_else(wrong)
}

/// A part of a whole: `25%` or `0.25`.
pub fn share(text: &str) -> Result<Share, String> {
    let (shown, percent) = (quoted(text), text.trim().strip_suffix('%'));
    match (number(percent.unwrap_or(text).trim()), percent) {
        (Some(percent @ 0.0..=10_000.0), Some(_)) => Ok(Share::percent(percent)),
        (Some(fraction @ 0.0..=1.0), None) => Ok(Share::percent(fraction * 100.0)),
        (Some(1.0..), None) => Err(format!("{shown} is ambiguous: write `{}%`", text.trim())),
        _ => Err(format!("{shown} is not a share, such as 25% or 0.25")),
    }
}

/// A finite number in digits, unlike the `inf` and `NaN` that Rust also parses.
pub(crate) fn number(text: &str) -> Option<f64> {
    text.parse().ok().filter(|number: &f64| number.is_finite())
}

/// A number times the scale of the unit after it.
fn amount(text: &str, scale: impl Fn(&str) -> Option<f64>, expected: &str) -> Result<f64, String> {
    let lower = text.trim().to_ascii_lowercase();
    let digits = lower.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let unit = lower.strip_prefix(digits).unwrap_or_default();
    // Before a unit, a comma may be a decimal one.
    let grouped = unit.is_empty() && digits.split([',', ' ']).skip(1).all(is_group);
    let digits = digits.trim().replace(|c| c == '_' || grouped && matches!(c, ',' | ' '), "");
    match number(&digits).zip(scale(unit)).map(|(number, scale)| number * scale) {
        None => Err(format!("{} is not {expected}", quoted(text))),
        Some(..0.0) => Err(format!("{} is negative", quoted(text))),
        Some(amount) if amount > bounds::COUNT as f64 => {
            Err(format!("{} is too large", quoted(text)))
        }
        Some(amount) => Ok(amount),
    }
}

fn is_group(digits: &str) -> bool {
    digits.len() == 3 && digits.bytes().all(|byte| byte.is_ascii_digit())
}
