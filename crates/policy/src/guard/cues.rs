//! The one pass that every result pays for. It finds the few places at which a detector has to look.

use std::sync::LazyLock;

use super::{finder::Finder, injection, secrets};

static FINDER: LazyLock<(Finder, usize)> =
    LazyLock::new(|| (Finder::new(all()), secrets::cues().count()));

/// The secrets' cues come first, so that the number of a cue says whose it is.
pub(super) fn all() -> impl Iterator<Item = &'static str> {
    secrets::cues().chain(injection::CUES.split(','))
}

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
        let (finder, of_secrets) = &*FINDER;
        finder.find(text, |start, cue| match cue < *of_secrets {
            true => cues.secrets.push((start, cue)),
            false => cues.injections.push(start),
        });
        cues
    }
}
