//! The one pass that every result pays for. It finds the few places at which a detector has to look.

use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, AhoCorasickKind};

use super::{injection, secrets};

/// The secrets' cues come first, so that the number of a cue says whose it is.
static FINDER: LazyLock<Option<(AhoCorasick, usize)>> = LazyLock::new(|| {
    let all = secrets::cues().chain(injection::CUES.split(','));
    let mut builder = AhoCorasick::builder();
    builder.ascii_case_insensitive(true).kind(Some(AhoCorasickKind::DFA)).prefilter(false);
    Some((builder.build(all).ok()?, secrets::cues().count()))
});

/// A text, and where in it a secret or an injected instruction could be.
#[derive(Debug)]
pub struct Cues<'a> {
    pub(super) text: &'a str,
    /// The start of each, and its position among the secrets' cues.
    pub(super) secrets: Vec<(usize, usize)>,
    pub(super) injections: Vec<usize>,
}

impl<'a> Cues<'a> {
    /// Reads `text` once.
    pub fn of(text: &'a str) -> Self {
        let mut cues = Self { text, secrets: Vec::new(), injections: Vec::new() };
        let Some((finder, of_secrets)) = &*FINDER else { return cues };
        for found in finder.find_overlapping_iter(text) {
            match found.pattern().as_usize() {
                cue if cue < *of_secrets => cues.secrets.push((found.start(), cue)),
                _ => cues.injections.push(found.start()),
            }
        }
        cues
    }
}
