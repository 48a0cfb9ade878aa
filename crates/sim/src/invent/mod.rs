//! Made-up text and values that fit what is asked for.

pub(crate) mod answers;
pub(crate) mod arguments;
mod pattern;
mod schema;

use fastrand::Rng;

pub(crate) use self::{pattern::matching, schema::Inventor};

/// What a simulated provider counts as a token of output.
pub(crate) const BYTES_PER_TOKEN: u64 = 4;
/// Text of at least this length is unlike any other.
pub(crate) const DISTINCT_BYTES: u64 = 20;

/// Nothing here needs an escape in JSON, or looks like a link, an address or a secret.
const WORDS: &str = " the morning boat left on time with room to spare and the crew noted a calm sea \
    then a light wind from the west while the harbour office went through the list of open questions \
    one by one and wrote down what it found so that the next shift could carry on with the work";

/// Exactly so many bytes of text, which says that it is simulated.
pub(crate) fn prose(bytes: u64, dice: &mut Rng) -> String {
    let bytes = bytes as usize;
    let mut text = String::with_capacity(bytes.max(DISTINCT_BYTES as usize));
    text.push_str("[simulated] ");
    text.extend(std::iter::repeat_with(|| dice.lowercase()).take(8));
    while text.len() < bytes {
        text.push_str(&WORDS[..WORDS.len().min(bytes - text.len())]);
    }
    text.truncate(bytes);
    text
}

/// A short word that is unlikely to come up again.
pub(crate) fn word(dice: &mut Rng) -> String {
    std::iter::repeat_with(|| dice.lowercase()).take(6).collect()
}
