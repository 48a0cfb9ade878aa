//! Numbers as people read them.

/// `1,234,567`.
pub fn number(value: u64) -> String {
    match value / 1000 {
        0 => value.to_string(),
        thousands => format!("{},{:03}", number(thousands), value % 1000),
    }
}

/// `1 agent`, or `2 agents`.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", number(count), if count == 1 { "" } else { "s" })
}

/// Those of the counts that are not zero: `3 working, 1 failed`.
pub fn tally<'a>(counts: impl IntoIterator<Item = (u64, &'a str)>) -> String {
    let counts = counts.into_iter().filter(|(count, _)| *count > 0);
    counts.map(|(count, word)| format!("{} {word}", number(count))).collect::<Vec<_>>().join(", ")
}

/// Three significant digits, or all of a whole number: `0.125`, `12.5` or `1,250`.
fn rough(value: f64) -> String {
    if value >= 99.95 || value <= 0.0 {
        return number(value.round() as u64);
    }
    let places = (2.0 - value.log10().floor()).min(9.0) as usize;
    let text = format!("{value:.places$}");
    text.trim_end_matches('0').trim_end_matches('.').into()
}

/// `250ms`, `1.25s`, `2m 05s` or `1h 30m`.
pub fn seconds(seconds: f64) -> String {
    match seconds.round() as u64 {
        _ if seconds > 0.0 && seconds < 0.9995 => format!("{}ms", rough(seconds * 1e3)),
        0..60 => format!("{}s", rough(seconds)),
        whole @ 60..3600 => format!("{}m {:02}s", whole / 60, whole % 60),
        whole => format!("{}h {:02}m", number(whole / 3600), whole / 60 % 60),
    }
}

/// So many a second, in the shortest period that has at least one: `20/s`, `3/min` or `0.5/h`.
pub fn rate(per_second: f64) -> String {
    match per_second * 60.0 {
        0.0 | 60.0.. => format!("{}/s", rough(per_second)),
        per_minute @ 1.0.. => format!("{}/min", rough(per_minute)),
        per_minute => format!("{}/h", rough(per_minute * 60.0)),
    }
}

/// A share from 0 to 1. What is nearly nothing or nearly all is not shown as if it were.
pub fn percent(share: f64) -> String {
    match share * 100.0 {
        percent if percent > 0.0 && percent < 0.1 => "<0.1%".into(),
        percent if percent > 99.9 && percent < 100.0 => ">99.9%".into(),
        percent => format!("{}%", (percent * 10.0).round() / 10.0),
    }
}

/// A number where there is little room: `250`, `2.5k` or `25M`.
pub fn short(value: f64) -> String {
    let (unit, letter) = [(1e9, "B"), (1e6, "M"), (1e3, "k")]
        .into_iter()
        .find(|(unit, _)| value >= *unit)
        .unwrap_or((1.0, ""));
    rough(value / unit) + letter
}

/// `$0.0042`, `$2.5` or `$12k`.
pub fn dollars(usd: f64) -> String {
    if usd < 0.01 && usd > 0.0 {
        remuda_types::Usd::new(usd).to_string()
    } else {
        format!("${}", short(usd))
    }
}

/// A time that is still to come, rounded up: `5 minutes`, `17 hours` or `30 days`.
pub fn wait(milliseconds: u64) -> String {
    match milliseconds.div_ceil(60_000) {
        minutes @ ..120 => counted(minutes, "minute"),
        minutes @ ..2880 => counted(minutes.div_ceil(60), "hour"),
        minutes => counted(minutes.div_ceil(1440), "day"),
    }
}
