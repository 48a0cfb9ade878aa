//! Personal data that has a form of its own. Names and street addresses have none, and are not found.

use std::{ops::Range, sync::LazyLock};

use regex::{Regex, RegexBuilder};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::before;

/// A kind of personal data.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Personal {
    /// The number of a payment card, with a sound check digit.
    Card,
    /// A US social security number with its dashes, or a Chinese resident's number.
    NationalId,
    /// An IBAN, with sound check digits.
    Iban,
    /// A mail address.
    Email,
    /// A phone number in international, North American or Chinese mobile form.
    Phone,
}

/// In the order of the kinds.
const FORMS: [&str; 5] = [
    r"\b[2-6]\d{3}(\d{11,12}|( \d{4}){3}|(-\d{4}){3}|[ -]\d{6}[ -]\d{5})\b",
    r"\b(\d{3}-\d\d-\d{4}|[1-8]\d{5}(19|20)\d\d[01]\d[0-3]\d{4}[\dXx])\b",
    r"\b[A-Z]{2}\d\d([A-Z\d]{11,30}|( [A-Z\d]{4}){2,7}( [A-Z\d]{1,3})?)\b",
    r"\b[\w.+-]+@[a-zA-Z\d-]+(\.[a-zA-Z\d-]+)*\.[a-zA-Z]{2,}\b",
    r"\+[1-9]\d{0,2}[ .-]?(\(\d{1,4}\) ?)?\d([ .-]?\d){6,11}\b|(\([2-9]\d\d\) ?|\b[2-9]\d\d[.-])\d{3}[.-]\d{4}\b|\b1[3-9]\d{9}\b",
];

static PATTERNS: [LazyLock<Option<Regex>>; 5] = {
    fn compile<const KIND: usize>() -> Option<Regex> {
        RegexBuilder::new(FORMS[KIND]).unicode(false).build().ok()
    }
    [
        LazyLock::new(compile::<0>),
        LazyLock::new(compile::<1>),
        LazyLock::new(compile::<2>),
        LazyLock::new(compile::<3>),
        LazyLock::new(compile::<4>),
    ]
};

impl Personal {
    /// Where `text` has data of this kind.
    pub fn find(self, text: &str) -> impl Iterator<Item = Range<usize>> {
        // Most text has too few digits to be worth a search.
        let digits = || text.bytes().filter(u8::is_ascii_digit).count();
        let may_hold = if self == Self::Email { text.contains('@') } else { digits() >= 8 };
        let pattern = may_hold.then(|| PATTERNS[self as usize].as_ref()).flatten();
        let found = pattern.into_iter().flat_map(|pattern| pattern.find_iter(text));
        found.map(|found| found.range()).filter(move |at| self.is_at(text, at))
    }

    fn is_at(self, text: &str, at: &Range<usize>) -> bool {
        let (found, bytes) = (&text[at.clone()], text.as_bytes());
        let digits: Vec<u32> = found.chars().filter_map(|c| c.to_digit(10)).collect();
        // A part of a longer number, of a fraction or of an id.
        let goes_on = matches!(bytes[..at.start], [.., b'0'..=b'9', b'.'] | [.., b'-' | b'/'])
            || matches!(bytes[at.end..], [b'.' | b'-', b'0'..=b'9', ..]);
        match self {
            Self::Email => true,
            Self::Iban => is_iban(found),
            _ if goes_on => false,
            Self::Card => is_card(&digits) && !is_called_an_id(text, at.start),
            Self::NationalId if found.len() == 18 => is_resident(&digits, found),
            Self::NationalId => {
                !matches!(digits[..], [0, 0, 0, ..] | [6, 6, 6, ..] | [9, ..] | [_, _, _, 0, 0, ..])
                    && !found.ends_with("0000")
            }
            Self::Phone => !is_called_an_id(text, at.start),
        }
    }
}

pub(super) fn is_called_an_id(text: &str, at: usize) -> bool {
    let words = before(text, at, 24);
    let words = words.trim_end_matches(|c: char| !c.is_alphabetic());
    let words = words.trim_end_matches("number").trim_end_matches([' ', '_']);
    let last = words.rsplit(|c: char| !c.is_alphabetic()).next().unwrap_or_default();
    ["id", "order", "tracking", "invoice", "ticket", "serial", "seed"].contains(&last)
}

fn is_card(digits: &[u32]) -> bool {
    let is_issued = match digits {
        [3, 4 | 7, ..] => digits.len() == 15,
        [4, ..] | [5, 1..=5, ..] | [2, 2..=7, ..] | [3, 5, ..] => digits.len() == 16,
        [6, 0, 1, 1, ..] | [6, 2 | 5, ..] => digits.len() == 16,
        _ => false,
    };
    let luhn = |(at, &digit): (usize, &u32)| match at % 2 {
        0 => digit,
        _ => digit * 2 % 10 + digit / 5,
    };
    is_issued && digits.iter().rev().enumerate().map(luhn).sum::<u32>() % 10 == 0
}

fn is_resident(digits: &[u32], found: &str) -> bool {
    let sum = digits.iter().take(17).fold(0, |sum, digit| (sum + digit) * 2 % 11);
    let check = if found.ends_with(['x', 'X']) { Some(&10) } else { digits.last() };
    check.is_some_and(|check| (sum + check) % 11 == 1)
}

fn is_iban(found: &str) -> bool {
    let values = found[4..].chars().chain(found[..4].chars()).filter_map(|c| c.to_digit(36));
    values.fold(0, |rest, value| (rest * if value > 9 { 100 } else { 10 } + value) % 97) == 1
}
