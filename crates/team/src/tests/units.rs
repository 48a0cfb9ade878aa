use std::fmt::Debug;

use proptest::prelude::*;

use crate::units::{count, duration, rate, share, size, usd};

#[track_caller]
fn assert_reads<T: PartialEq + Debug>(
    parse: impl Fn(&str) -> Result<T, String>,
    sound: &[(&str, T)],
    wrong: &[(&str, &str)],
) {
    for (text, value) in sound {
        assert_eq!(parse(text).as_ref(), Ok(value), "{text}");
    }
    for (text, words) in wrong {
        let error = parse(text).expect_err(text);
        assert!(error.contains(words), "{text}: {error}");
    }
}

#[test]
fn counts_and_sizes() {
    assert_reads(
        count,
        &[
            ("0", 0),
            (" 200_000 ", 200_000),
            ("1,500,000", 1_500_000),
            ("1.1K", 1_100),
            ("1.5 M", 1_500_000),
            ("1e3", 1_000),
        ],
        &[
            ("", "not a"),
            ("1.5", "whole"),
            ("1,500k", "not a"),
            ("1,5", "not a"),
            ("200.000", "ambiguous"),
            ("-1", "negative"),
            ("NaN", "not a"),
            ("1e30", "too large"),
        ],
    );
    assert_reads(
        size,
        &[("64KiB", 65_536), ("1.5 mb", 1_500_000), ("10", 10)],
        &[("1TB", "not a size")],
    );
}

#[test]
fn money() {
    let nanos = |text: &str| usd(text).map(|usd| usd.nanos);
    assert_reads(
        nanos,
        &[("$2.50", 2_500_000_000), ("0.075", 75_000_000), ("3 USD", 3_000_000_000)],
        &[
            ("2,500", "ambiguous"),
            ("€2", "dollars"),
            ("$-1", "negative"),
            ("inf", "dollars"),
            ("1e12", "limit"),
        ],
    );
}

#[test]
fn times_and_rates() {
    assert_reads(
        |text| duration(text).map(|time| time.as_millis()),
        &[
            ("0", 0),
            ("90S", 90_000),
            ("1m 30s", 90_000),
            ("1.5s", 1_500),
            ("2 Minutes", 120_000),
            ("1y", 31_557_600_000),
        ],
        &[
            ("90", "`90s`"),
            ("5M", "ambiguous"),
            ("-1s", "negative"),
            ("2y", "a year"),
            ("soon", "not a time"),
        ],
    );
    assert_reads(
        |text| rate(text).map(|rate| (rate.count.get(), rate.period.as_secs())),
        &[
            ("20/s", (20, 1)),
            ("100 / min", (100, 60)),
            ("1k/5s", (1_000, 5)),
            ("3 per hour", (3, 3_600)),
        ],
        &[
            ("20", "20/s"),
            ("0/s", "above zero"),
            ("1/0s", "above zero"),
            ("0.5/s", "1/5s"),
            ("1/5", "not a rate"),
        ],
    );
}

proptest! {
    #![proptest_config(super::seeded())]

    #[test]
    fn any_text_gives_a_bounded_value_or_an_error(text in "([0-9]{0,21}[.,_e/ ]?(ns|s|m|y|k|é)?){1,3}") {
        prop_assert!(count(&text).unwrap_or(0).max(size(&text).unwrap_or(0)) <= 10_u64.pow(15));
        prop_assert!(usd(&text).unwrap_or_default().dollars() <= 1e9);
        prop_assert!(duration(&text).unwrap_or_default().as_secs() <= 366 * 86_400);
        prop_assert!(rate(&text).ok().is_none_or(|rate| !rate.period.is_zero()));
    }
}

#[test]
fn shares() {
    let percent = remuda_types::Share::percent;
    assert_reads(
        share,
        &[("25%", percent(25.0)), (" 0.5 % ", percent(0.5)), ("0.25", percent(25.0))],
        &[("25", "write `25%`"), ("-1%", "not a share"), ("NaN%", "not a share"), ("%", "not a")],
    );
}
