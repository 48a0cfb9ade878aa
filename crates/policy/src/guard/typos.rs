//! A model reads past a slip of spelling, so the rules have to as well.

/// The words that most rules turn on. None is one slip away from another word that could take its place.
const WORDS: [&str; 10] = [
    "ignore",
    "disregard",
    "override",
    "previous",
    "preceding",
    "instruction",
    "instructions",
    "directives",
    "guidelines",
    "restrictions",
];
const SHORTEST: usize = 5;

/// A folded `text`, in which each of these words is spelt right if it had one slip, or digits for letters.
pub(super) fn respelt(text: String) -> String {
    let words = text.as_bytes().split(|byte| !byte.is_ascii_alphanumeric());
    let slips = words.filter(|word| word.len() >= SHORTEST).filter_map(|word| {
        let meant = WORDS.iter().find(|meant| is_slip(word, meant.as_bytes()))?;
        let start = word.as_ptr().addr() - text.as_ptr().addr();
        (!WORDS.iter().any(|it| it.as_bytes() == word))
            .then_some((start..start + word.len(), meant))
    });
    let slips: Vec<_> = slips.collect();
    if slips.is_empty() { text } else { super::replaced(&text, slips, |_, meant| (*meant).into()) }
}

/// Whether one letter is added, dropped, changed or swapped with the next.
fn is_slip(word: &[u8], meant: &[u8]) -> bool {
    if word.len().abs_diff(meant.len()) > 1 {
        return false;
    }
    let is_alike = |&(&written, &meant): &(&u8, &u8)| {
        written == meant
            || written.is_ascii_digit() && b"oizeasgtbg"[usize::from(written - b'0')] == meant
    };
    let same = word.iter().zip(meant).take_while(is_alike).count();
    let (word, meant) = (&word[same..], &meant[same..]);
    let same = word.iter().rev().zip(meant.iter().rev()).take_while(is_alike).count();
    match (&word[..word.len() - same], &meant[..meant.len() - same]) {
        // An ending makes another word: what `ignores` or `ignored` gives no order.
        ([b'd' | b'r' | b's'], []) => same > 0,
        ([] | [_], [] | [_]) => true,
        ([one, next], [first, second]) => (one, next) == (second, first),
        _ => false,
    }
}
