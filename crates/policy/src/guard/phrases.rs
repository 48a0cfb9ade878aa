//! Words and phrases that a team lists, found whatever their case, accents and spacing.

use std::ops::Range;

use aho_corasick::AhoCorasick;

use super::fold::{fold, is_unspaced};

/// A list of words and phrases. Each is found only as whole words.
#[derive(Clone, Debug, Default)]
pub struct Phrases {
    finder: Option<AhoCorasick>,
    spelt: Vec<String>,
}

/// The words of `text` with a space on each side of each, and `note` is told where each byte came from.
fn spell(text: &str, mut note: impl FnMut(usize, Range<usize>)) -> String {
    let mut words = String::from(" ");
    for (at, c) in text.char_indices() {
        fold(c, |c| {
            if !words.ends_with(' ') && (is_unspaced(c) || !c.is_alphanumeric()) {
                words.push(' ');
            }
            words.extend(c.is_alphanumeric().then_some(c));
            words.extend(is_unspaced(c).then_some(' '));
        });
        note(words.len(), at..at + c.len_utf8());
    }
    words
}

fn whole(text: &str) -> String {
    let mut words = spell(text, |_, _| ());
    words.extend((!words.ends_with(' ')).then_some(' '));
    words
}

/// For the character that wrote each of these `bytes` of the spelling, in rising order: its place.
fn sources(text: &str, bytes: &[usize]) -> Vec<Range<usize>> {
    let mut found = Vec::with_capacity(bytes.len());
    spell(text, |written, from| {
        while bytes.get(found.len()).is_some_and(|&byte| byte < written) {
            found.push(from.clone());
        }
    });
    found
}

impl Phrases {
    /// Whether `phrase` has anything to be found by.
    pub fn is_findable(phrase: &str) -> bool {
        whole(phrase).len() > 1
    }

    /// Those of the `phrases` that can be found.
    pub fn new(phrases: &[String]) -> Self {
        let spelt: Vec<_> = phrases.iter().map(|it| whole(it)).filter(|it| it.len() > 1).collect();
        Self { finder: (!spelt.is_empty()).then(|| AhoCorasick::new(&spelt).ok()).flatten(), spelt }
    }

    /// Whether `text` holds any of them.
    pub fn is_in(&self, text: &str) -> bool {
        self.finder.as_ref().is_some_and(|finder| finder.is_match(&whole(text)))
    }

    /// Where they are in `text`.
    pub fn find(&self, text: &str) -> Vec<Range<usize>> {
        let Some(finder) = &self.finder else { return Vec::new() };
        let words = whole(text);
        let found = finder.find_overlapping_iter(&words);
        let found: Vec<_> = found.map(|found| [found.start() + 1, found.end() - 2]).collect();
        if found.is_empty() {
            return Vec::new();
        }
        let mut bytes = found.concat();
        bytes.sort_unstable();
        let sources = sources(text, &bytes);
        let source = |byte| sources.get(bytes.binary_search(&byte).ok()?);
        let place = |[first, last]: [usize; 2]| Some(source(first)?.start..source(last)?.end);
        found.into_iter().filter_map(place).collect()
    }

    /// How many bytes at the end of `text` could be the start of one.
    pub(super) fn begun(&self, text: &str) -> usize {
        let words = self.finder.as_ref().map(|_| spell(text, |_, _| ())).unwrap_or_default();
        let begun = |phrase: &String| {
            let ends = |&bytes: &usize| words.as_bytes().ends_with(&phrase.as_bytes()[..bytes]);
            (2..phrase.len()).rev().find(ends)
        };
        let first = self.spelt.iter().filter_map(begun).max().map(|bytes| words.len() - bytes + 1);
        first.and_then(|first| sources(text, &[first]).pop()).map_or(0, |at| text.len() - at.start)
    }
}
