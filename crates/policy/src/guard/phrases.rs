//! Words and phrases that a team lists, found whatever their case, accents and spacing.

use std::{iter::repeat, ops::Range};

use aho_corasick::{AhoCorasick, PatternID};

use super::fold::{fold, folded, is_unspaced};

/// A list of words and phrases. Each is found only as whole words.
#[derive(Clone, Debug, Default)]
pub struct Phrases {
    finder: Option<AhoCorasick>,
    spelt: Vec<String>,
    /// For each, the symbols before its words, among them and after them.
    symbols: Vec<[String; 3]>,
}

/// Unlike punctuation, these make another word: `C++` and `C#` are not `C`.
const SYMBOLS: &str = "+#*%@$€£¥";

fn symbols(phrase: &str) -> [String; 3] {
    let (phrase, is_symbol) = (folded(phrase), |c| SYMBOLS.contains(c));
    let start = phrase.find(char::is_alphanumeric).unwrap_or(0);
    let words = phrase[start..].trim_end_matches(|c: char| !c.is_alphanumeric());
    let (before, after) = (&phrase[..start], &phrase[start + words.len()..]);
    [
        before[before.trim_end_matches(|c| is_symbol(c) || c == '.').len()..].into(),
        words.replace(|c| !is_symbol(c), ""),
        after[..after.len() - after.trim_start_matches(is_symbol).len()].into(),
    ]
}

/// The place of a phrase whose words are `at`, if they have its symbols.
fn with_symbols(text: &str, at: Range<usize>, symbols: &[String; 3]) -> Option<Range<usize>> {
    let [before, among, after] = symbols;
    let bytes = |symbols: &str, beside: &mut dyn Iterator<Item = char>| -> usize {
        beside.take(symbols.chars().count()).map(char::len_utf8).sum()
    };
    let start = at.start - bytes(before, &mut text[..at.start].chars().rev());
    let end = at.end + bytes(after, &mut text[at.end..].chars());
    let has_all = folded(&text[start..at.start]) == *before
        && folded(&text[at.end..end]) == *after
        && among.chars().all(|symbol| folded(&text[at.clone()]).contains(symbol));
    has_all.then_some(start..end)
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

/// These `words` with and without each space between them, since an invisible one is folded away. Past
/// the first few, the spaces are all there or all gone.
fn joinings(words: &str) -> Vec<String> {
    const EACH_WAY: usize = 4;
    let (mut all, mut gaps, mut last) = (vec![String::from(" ")], 0, "");
    for word in words.split_whitespace() {
        let may_join =
            !last.is_empty() && !last.contains(is_unspaced) && !word.contains(is_unspaced);
        if may_join && gaps <= EACH_WAY {
            all.extend_from_within(..);
            gaps += 1;
        }
        let half = all.len() / 2;
        for (at, spelt) in all.iter_mut().enumerate() {
            spelt.truncate(spelt.len() - usize::from(may_join && at >= half));
            spelt.extend([word, " "]);
        }
        last = word;
    }
    all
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
        let findable = phrases.iter().filter(|it| Self::is_findable(it));
        let (spelt, symbols): (Vec<_>, _) = findable
            .flat_map(|it| joinings(&whole(it)).into_iter().zip(repeat(symbols(it))))
            .unzip();
        let finder = (!spelt.is_empty()).then(|| AhoCorasick::new(&spelt).ok()).flatten();
        Self { finder, spelt, symbols }
    }

    /// Whether `text` holds any of them.
    pub fn is_in(&self, text: &str) -> bool {
        !self.find(text).is_empty()
    }

    /// Where they are in `text`.
    pub fn find(&self, text: &str) -> Vec<Range<usize>> {
        let Some(finder) = &self.finder else { return Vec::new() };
        let words = whole(text);
        let found = finder.find_overlapping_iter(&words);
        let found: Vec<_> =
            found.map(|it| ([it.start() + 1, it.end() - 2], it.pattern())).collect();
        if found.is_empty() {
            return Vec::new();
        }
        let mut bytes: Vec<_> = found.iter().flat_map(|(ends, _)| *ends).collect();
        bytes.sort_unstable();
        let sources = sources(text, &bytes);
        let source = |byte| sources.get(bytes.binary_search(&byte).ok()?);
        let place = |([first, last], phrase): ([usize; 2], PatternID)| {
            let words = source(first)?.start..source(last)?.end;
            with_symbols(text, words, &self.symbols[phrase.as_usize()])
        };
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
        let start =
            first.and_then(|first| sources(text, &[first]).pop()).map(|at| &text[..at.start]);
        start.map_or(0, |start| text.len() - start.trim_end_matches(|c| SYMBOLS.contains(c)).len())
    }
}
