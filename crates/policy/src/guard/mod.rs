//! The guards around the gate: detectors of injected instructions and of data that should not leave.
//!
//! They are heuristics, so nothing here can allow what the gate would not. Each takes time in
//! proportion to its text.

mod calls;
mod change;
mod cues;
mod draft;
mod encoded;
mod finder;
mod fold;
mod injection;
mod links;
mod outgoing;
mod personal;
mod phrases;
mod pieces;
mod reading;
mod secrets;
#[cfg(test)]
mod tests;
mod typos;
mod wordings;

use std::ops::Range;

pub(crate) use self::{
    calls::{Caution, Trail},
    fold::folded,
};
pub use self::{
    change::{MEMORY_CHANGE, differs_sharply, words_of},
    cues::Cues,
    injection::Sign,
    links::{Links, SeenLinks},
    outgoing::{Actions, Leak, OnLeak, Outgoing, Screened, Screening},
    personal::Personal,
    phrases::Phrases,
    reading::{INJECTIONS, Incoming, Observed, OnInjection},
    secrets::{Secrets, has_mask},
};

/// All that a team has its guards look for in text. The default looks for nothing.
#[derive(Clone, Debug, Default)]
pub struct Guards {
    /// In what agents read.
    pub incoming: Incoming,
    /// In what they write.
    pub outgoing: Outgoing,
    /// What is done about a finding in the arguments that leave.
    pub outbound: Actions,
    /// What is done about one in an input's answer.
    pub answer: Actions,
    /// The tools that no guard looks at.
    pub exempt: crate::Grants,
}

/// `text` with what `put` gives in the place of each part. Parts that overlap count as the first.
fn replaced<T>(
    text: &str,
    mut parts: Vec<(Range<usize>, T)>,
    mut put: impl FnMut(&str, T) -> String,
) -> String {
    parts.sort_by_key(|(at, _)| (at.start, std::cmp::Reverse(at.end)));
    let (mut whole, mut done) = (String::with_capacity(text.len()), 0);
    let mut parts = parts.into_iter().peekable();
    while let Some((Range { start, mut end }, what)) = parts.next() {
        while let Some((next, _)) = parts.next_if(|(next, _)| next.start < end) {
            end = end.max(next.end);
        }
        whole.push_str(&text[done..start]);
        whole.push_str(&put(&text[start..end], what));
        done = end;
    }
    whole + &text[done..]
}

/// The end of the run of bytes from `from` that pass `test`.
fn run_end(text: &str, from: usize, test: impl Fn(u8) -> bool) -> usize {
    let rest = text.as_bytes().get(from..).unwrap_or_default();
    from + rest.iter().position(|&byte| !test(byte)).unwrap_or(rest.len())
}

/// Up to so many bytes of `text` before `at`, in lower case.
fn before(text: &str, at: usize, bytes: usize) -> String {
    text[text.ceil_char_boundary(at.saturating_sub(bytes))..at].to_ascii_lowercase()
}
