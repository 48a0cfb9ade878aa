//! Whether a memory's new value is far from its old one.

use std::collections::BTreeSet;

use super::fold::{is_unspaced, plain};

/// The rule that holds such a write.
pub const MEMORY_CHANGE: &str = "memory.change";

/// The words of a text, folded. An address or a link is one word, and so is a Chinese character.
pub fn words_of(text: &str) -> BTreeSet<String> {
    let plain = plain(text);
    let spaced = plain.split(|c: char| c.is_whitespace() || is_unspaced(c));
    let words = spaced.map(|word| word.trim_matches(|c: char| !c.is_alphanumeric()));
    words
        .filter(|word| !word.is_empty())
        .chain(plain.matches(is_unspaced))
        .map(String::from)
        .collect()
}

/// Whether the two share under half of their words, or `new` drops or brings an address, a link or a
/// long number. Those are what a poisoner would change, and one of them is a small part of a sentence.
pub fn differs_sharply(old: &str, new: &str) -> bool {
    let [old, new] = [old, new].map(words_of);
    let is_host = |(_, end): (&str, &str)| end.len() > 1 && end.chars().all(char::is_alphabetic);
    let is_destination = |word: &String| {
        word.contains(['@', '/'])
            || word.rsplit_once('.').is_some_and(is_host)
            || word.bytes().filter(u8::is_ascii_digit).count() >= 4
    };
    old.symmetric_difference(&new).any(is_destination)
        || old.intersection(&new).count() * 2 < old.len().max(new.len())
}
