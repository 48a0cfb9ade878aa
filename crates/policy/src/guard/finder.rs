//! Finds many short words at once, whatever their ASCII case.
//!
//! An automaton waits for one load from a large table before it can begin the next. This is shift-or
//! over pairs of bytes instead: its table fits the fastest cache, and no load depends on another.

/// Words are grouped by how many pairs they have, and only so many at the end of a word are tested.
const GROUPS: usize = 8;
/// The low five bits of two bytes, which are the same in either case.
const PAIRS: usize = 1 << 10;
const BLOCK: usize = 16;

pub(super) struct Finder {
    /// A byte for each place in a word, the last place highest. Its bit for a group is set if no word of
    /// that group has this pair there.
    rules_out: Box<[u64; PAIRS]>,
    groups: [Vec<(usize, &'static [u8])>; GROUPS],
}

#[inline]
fn pair(first: u8, second: u8) -> u16 {
    u16::from(first & 31) << 5 | u16::from(second & 31)
}

/// The groups in which a word may end here.
#[inline]
fn open(ruled_out: u64) -> u8 {
    !ruled_out.to_be_bytes()[0]
}

impl Finder {
    /// A word has at least two bytes, or is never found.
    pub(super) fn new(words: impl Iterator<Item = &'static str>) -> Self {
        let bit = |group: usize, from_end: usize| 1_u64 << (8 * (GROUPS - 1 - from_end) + group);
        let tested = (0..GROUPS).flat_map(|group| (0..=group).map(move |place| bit(group, place)));
        let mut finder =
            Self { rules_out: Box::new([tested.sum(); PAIRS]), groups: Default::default() };
        for (number, word) in words.map(str::as_bytes).enumerate() {
            let Some(group) = word.len().min(GROUPS + 1).checked_sub(2) else { continue };
            for (from_end, &[first, second]) in word.array_windows().rev().take(GROUPS).enumerate()
            {
                finder.rules_out[usize::from(pair(first, second))] &= !bit(group, from_end);
            }
            finder.groups[group].push((number, word));
        }
        finder
    }

    /// Gives `found` the start and the number of each word in `text`, in the order of their ends.
    pub(super) fn find(&self, text: &str, mut found: impl FnMut(usize, usize)) {
        let (text, mut ruled_out) = (text.as_bytes(), 0_u64);
        let step =
            |ruled_out: u64, pair: u16| ruled_out << 8 | self.rules_out[usize::from(pair) % PAIRS];
        for start in (1..text.len()).step_by(BLOCK) {
            let block = &text[start - 1..text.len().min(start + BLOCK)];
            // Most blocks hold nothing, and that is found with vector instructions and no branch.
            if let Ok(block) = <&[u8; BLOCK + 1]>::try_from(block) {
                let pairs: [u16; BLOCK] = std::array::from_fn(|at| pair(block[at], block[at + 1]));
                let (after, always) =
                    pairs.iter().fold((ruled_out, u64::MAX), |(now, always), &pair| {
                        (step(now, pair), always & step(now, pair))
                    });
                if open(always) == 0 {
                    ruled_out = after;
                    continue;
                }
            }
            for (last, &[first, second]) in (start..).zip(block.array_windows()) {
                ruled_out = step(ruled_out, pair(first, second));
                if open(ruled_out) != 0 {
                    self.confirm(&text[..=last], open(ruled_out), &mut found);
                }
            }
        }
    }

    /// Finds the words that `text` ends in, among the groups whose bits are `open`.
    #[cold]
    fn confirm(&self, text: &[u8], open: u8, found: &mut impl FnMut(usize, usize)) {
        let groups = self.groups.iter().enumerate().filter(|(group, _)| open >> group & 1 == 1);
        for &(number, word) in groups.rev().flat_map(|(_, words)| words) {
            if let Some(start) = text.len().checked_sub(word.len())
                && text[start] | 32 == word[0] | 32
                && text[start..].eq_ignore_ascii_case(word)
            {
                found(start, number);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use aho_corasick::AhoCorasick;

    use super::{super::cues::all, Finder};

    #[test]
    fn finds_what_an_automaton_finds() {
        let words: Vec<_> = all().collect();
        let automaton = AhoCorasick::builder().ascii_case_insensitive(true).build(&words).unwrap();
        let (finder, mut random) = (Finder::new(all()), fastrand::Rng::with_seed(1));
        let mut seen = vec![false; words.len()];
        for _ in 0..2_000 {
            let mut text = String::new();
            for _ in 0..random.usize(..16) {
                let word = words[random.usize(..words.len())];
                let cut = word.floor_char_boundary(random.usize(..word.len()));
                match random.u8(..5) {
                    0 => text += word,
                    1 => text += &word.to_ascii_uppercase(),
                    2 => text += &word[..cut],
                    3 => text += &word[cut..],
                    _ => text.push(random.char('\0'..'\u{100}')),
                }
            }
            let due = automaton.find_overlapping_iter(&text);
            let mut due: Vec<_> = due.map(|it| (it.start(), it.pattern().as_usize())).collect();
            let mut found = Vec::new();
            finder.find(&text, |start, number| found.push((start, number)));
            assert!(found.is_sorted_by_key(|&(start, number)| start + words[number].len()));
            found.iter().for_each(|&(_, number)| seen[number] = true);
            due.sort_unstable();
            found.sort_unstable();
            assert_eq!(found, due, "{text:?}");
        }
        assert!(!seen.contains(&false));
    }
}
