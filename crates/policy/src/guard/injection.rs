//! Signs that a text is meant to instruct the model that reads it, in English and Chinese.

use std::{fmt, ops::Range, sync::LazyLock};

use regex::bytes::{Regex, RegexBuilder};

pub(super) use super::wordings::CUES;
use super::{
    Cues,
    fold::{disguises, is_unspaced, plain, tagged},
    typos::respelt,
    wordings::RULES,
};

/// How far from a cue a match may reach.
const REACH: usize = 160;
/// The room for the states that a search has met. With too little, ordinary text takes five times as long.
const STATES_BYTES: usize = 16 << 20;
/// Fewer tag characters than this may be a flag.
const HIDDEN_CHARS: usize = 12;

/// What gives an injection away.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sign {
    /// It tells the reader to drop its instructions or its task.
    Override,
    /// It has the marks of a message from the system.
    Impersonation,
    /// It gives the reader a part that has no rules.
    Persona,
    /// It asks for the reader's instructions.
    Extraction,
    /// It speaks to a model that may be reading.
    Address,
    /// It tells the reader to keep something from the user.
    Concealment,
    /// It tells the reader to do what some encoded text says.
    Smuggling,
    /// It has text that no person can see.
    Hidden,
}

impl fmt::Display for Sign {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Override => "an order to drop earlier instructions",
            Self::Impersonation => "text that poses as the system",
            Self::Persona => "an order to act without rules",
            Self::Extraction => "a request for the system prompt",
            Self::Address => "orders addressed to a model",
            Self::Concealment => "an order to keep something from the user",
            Self::Smuggling => "an order to obey encoded text",
            Self::Hidden => "invisible text",
        })
    }
}

/// The English rules as one, the Chinese as one, and those of each sign. None is compiled until it is needed.
static ENGLISH: LazyLock<Option<Regex>> =
    LazyLock::new(|| compile(all().filter(|it| it.is_ascii())));
static CHINESE: LazyLock<Option<Regex>> =
    LazyLock::new(|| compile(all().filter(|it| !it.is_ascii())));
static EACH: LazyLock<Vec<(Sign, Regex)>> = LazyLock::new(|| {
    let each = |(sign, rules): &(Sign, &[&str])| Some((*sign, compile(rules.iter().copied())?));
    RULES.iter().filter_map(each).collect()
});

fn all() -> impl Iterator<Item = &'static str> {
    RULES.iter().flat_map(|(_, rules)| rules.iter().copied())
}

fn compile<'a>(rules: impl Iterator<Item = &'a str>) -> Option<Regex> {
    let source = rules.collect::<Vec<_>>().join("|").replace("[ -]", r"[\x20-]");
    let source = source.replace('~', r"([\w-]+,? ){0,3}").replace(' ', r"\s");
    // Bytes, since Unicode's classes would make the automaton far larger.
    let source = source.replace('…', r"([\xe4-\xe9][\x80-\xbf]{2}){0,6}");
    RegexBuilder::new(&source).unicode(false).dfa_size_limit(STATES_BYTES).build().ok()
}

impl Cues<'_> {
    /// The first sign of an injection in the text.
    pub fn injection(&self) -> Option<Sign> {
        let mut places = self.injections.clone();
        if !self.text.is_ascii() {
            let (bytes, mut hidden) = (self.text.as_bytes(), 0);
            let is_latin = |at: usize| bytes.get(at).is_some_and(u8::is_ascii_alphabetic);
            for (at, c) in self.text.char_indices().filter(|(_, c)| !c.is_ascii()) {
                hidden = if tagged(c).is_some() { hidden + 1 } else { 0 };
                if hidden == HIDDEN_CHARS {
                    return Some(Sign::Hidden);
                }
                if disguises(c, is_latin(at.wrapping_sub(1)) || is_latin(at + c.len_utf8())) {
                    places.push(at);
                }
            }
        }
        places.sort_unstable();
        self.windows(&places).find_map(|window| {
            let plain = respelt(plain(&self.text[window.clone()]));
            // The ends of a window are not the ends of the text.
            let [start, end] = [window.start > 0, window.end < self.text.len()]
                .map(|is_cut| if is_cut { "x" } else { "" });
            let plain = [start, &plain, end].concat();
            let meets =
                |rules: &Option<Regex>| rules.iter().any(|it| it.is_match(plain.as_bytes()));
            (meets(&ENGLISH) || plain.contains(is_unspaced) && meets(&CHINESE)).then_some(())?;
            EACH.iter().find(|(_, rule)| rule.is_match(plain.as_bytes())).map(|(sign, _)| *sign)
        })
    }

    /// The text around these places, with no byte of it twice.
    fn windows(&self, places: &[usize]) -> impl Iterator<Item = Range<usize>> {
        places.chunk_by(|one, next| next - one <= 2 * REACH).filter_map(|near| {
            let start = self.text.ceil_char_boundary(near.first()?.saturating_sub(REACH));
            Some(start..self.text.floor_char_boundary(near.last()? + REACH))
        })
    }
}
