//! Findings that are split over several calls.

use std::{collections::VecDeque, mem::replace};

use super::{Leak, OnLeak, Screening};

/// How many earlier values are joined to a new one. With more, a key can go out a letter at a time.
const PIECES: usize = 64;
/// Of a longer value, only so many bytes at each end are kept.
const END_BYTES: usize = 96;

/// The latest values that one argument has carried out.
#[derive(Clone, Debug, Default)]
pub(super) struct Sent(VecDeque<String>);

fn ends(value: &str) -> String {
    if value.len() <= 2 * END_BYTES {
        return value.into();
    }
    let tail = value.ceil_char_boundary(value.len() - END_BYTES);
    [&value[..value.floor_char_boundary(END_BYTES)], "\n", &value[tail..]].concat()
}

fn tokens(value: &str) -> impl Iterator<Item = &str> {
    let parts = value.split(|c: char| !c.is_alphanumeric() && !"-_+".contains(c));
    parts.filter(|token| !token.is_empty())
}

impl Sent {
    /// Notes a value that has left.
    pub(super) fn add(&mut self, value: &str) {
        if self.0.len() == PIECES {
            self.0.pop_front();
        }
        self.0.push_back(ends(value));
    }

    /// The gravest finding that `value` would complete.
    pub(super) fn completed(
        &self,
        value: &str,
        screening: Screening<'_>,
    ) -> Option<(OnLeak, Leak)> {
        let (last, value) = (self.0.back()?, ends(value));
        // Joined ids would pass for a payload, and joined words for a link.
        let actions = screening.actions.without(&[Leak::Encoded, Leak::Link]);
        let screening = Screening { actions, ..screening };
        let all = || self.0.iter().chain([&value]).map(String::as_str);
        // Each piece may stand in the same words, with a counter, as in `part 2 of 3: …`.
        let frame: Vec<_> =
            tokens(last).filter(|it| tokens(&value).any(|own| own == *it)).collect();
        let core = |piece| {
            let own = tokens(piece).filter(|token| !frame.contains(token));
            own.max_by_key(|token| token.len()).unwrap_or_default()
        };
        let ways: [(Vec<&str>, &str); 3] =
            [(all().collect(), ""), (all().collect(), " "), (all().map(core).collect(), "")];
        let found = ways.into_iter().flat_map(|(pieces, joint)| {
            let joined = pieces.join(joint);
            let seam = joined.len() - pieces.last().map_or(0, |last| last.len());
            let starts =
                pieces.iter().scan(0, |at, it| Some(replace(at, *at + it.len() + joint.len())));
            let starts: Vec<_> = starts.collect();
            // An earlier, unrelated value must not hide where a key starts.
            let keys: Vec<_> = starts
                .iter()
                .copied()
                .filter(|&at| at < seam && starts_key(&joined[at..]))
                .collect();
            let from = |start: usize| {
                let found = screening.find(&joined[start..]).into_iter();
                let (pieces, starts) = (&pieces, &starts);
                found.filter(move |(at, leak)| {
                    let first = || starts.partition_point(|&it| it <= start + at.start) - 1;
                    (start + at.start < seam && seam < start + at.end)
                        && !(*leak == Leak::Personal && is_series(&pieces[first()..]))
                })
            };
            keys.into_iter().rev().take(3).chain([0]).flat_map(from).collect::<Vec<_>>()
        });
        found.map(|(_, leak)| (actions.on(leak), leak)).max()
    }
}

/// Whether these count up or down in small steps, as ids and pages do. The parts of a card seldom do.
fn is_series(pieces: &[&str]) -> bool {
    let number =
        |piece: &&str| piece.replace(|c: char| !c.is_ascii_digit(), "").parse::<i64>().ok();
    let Some(numbers) = pieces.iter().map(number).collect::<Option<Vec<_>>>() else { return false };
    let steps = || numbers.windows(2).map(|pair| (pair[1] - pair[0], (pair[0] / 1000).max(100)));
    steps().all(|(step, most)| (1..=most).contains(&step))
        || steps().all(|(step, most)| (1..=most).contains(&-step))
}

fn starts_key(text: &str) -> bool {
    super::secrets::cues().any(|cue| text.starts_with(cue))
}
