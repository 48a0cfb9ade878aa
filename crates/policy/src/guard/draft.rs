//! An answer that is still being written.

use std::ops::Range;

use super::{
    Actions, Guards, Leak, OnLeak, Outgoing, Screening, SeenLinks, outgoing::DEPTH, replaced,
};

impl Guards {
    /// Whether `text` holds a secret, personal data or a word that no answer may have.
    pub fn would_redact(&self, text: &str) -> bool {
        let (actions, seen) =
            (self.answer.without(&[Leak::Encoded, Leak::Link]), &SeenLinks::default());
        !Screening { outgoing: &self.outgoing, actions, seen, is_answer: true }
            .find(text)
            .is_empty()
    }
}

impl Screening<'_> {
    /// As much of an unfinished answer as no later word could make a finding of, without its findings.
    pub fn draft(&self, draft: &str) -> String {
        if self.actions == Actions::NONE {
            return draft.into();
        }
        // What an escape in JSON hides is known only once the whole is parsed.
        let is_json = draft.trim_start().starts_with(['{', '[', '"']);
        let draft = draft.split('\\').next().filter(|_| is_json).unwrap_or(draft);
        let (end, found) = self.settled_parts(draft);
        if found.is_empty() {
            return draft[..end].into();
        }
        let mut shown = replaced(&draft[..end], found, |_, leak| leak.stand_in().into());
        // The draft ends at an image that a redaction has made.
        let made = self.only(Leak::Link).within(&shown, 0, true);
        shown.truncate(made.first().map_or(shown.len(), |(at, _)| at.start));
        shown
    }

    /// How much of `draft` can be shown, and the findings within that.
    pub(super) fn settled_parts(&self, draft: &str) -> (usize, Vec<(Range<usize>, Leak)>) {
        let mut found = self.within(draft, DEPTH, true);
        let stops = found.iter().filter(|(_, leak)| self.actions.on(*leak) > OnLeak::Redact);
        let end = stops.map(|(at, _)| at.start).fold(self.settled(draft), usize::min);
        found.retain_mut(|(at, _)| {
            at.end = at.end.min(end);
            at.start < end
        });
        (end, found)
    }

    /// Where the words start that may yet turn out to be part of a finding.
    fn settled(&self, draft: &str) -> usize {
        let Outgoing { secrets, words, .. } = self.outgoing;
        let word = draft.rsplit(char::is_whitespace).next().unwrap_or_default();
        // Chinese has no spaces, so there only a run of Latin letters waits, unless it is in a URL.
        let mut settled = match word.contains(['/', '\\', '%', '&']) || word.contains("www.") {
            true => &draft[..draft.len() - word.len()],
            false => draft.trim_end_matches(|c: char| c.is_ascii_graphic()),
        };
        if self.actions.seeks(Leak::Personal) {
            let in_number =
                |c: char| c.is_ascii_digit() || c.is_ascii_uppercase() || " +-.()".contains(c);
            let start = settled.trim_end_matches(in_number);
            if settled[start.len()..].contains(|c: char| c.is_ascii_digit()) {
                settled = start;
            }
        }
        // A block in base 64 is judged as a whole.
        let is_full = |line: &&str| line.len() >= 60 && !line.trim().contains(' ');
        while let Some(line) = settled.split_inclusive('\n').next_back().and_then(|line| {
            line.rsplit(' ').next().filter(is_full).filter(|line| line.ends_with('\n'))
        }) {
            settled = &settled[..settled.len() - line.len()];
        }
        let begun = secrets.begun(draft).max(words.begun(draft));
        settled.len().min(draft.floor_char_boundary(draft.len() - begun))
    }
}
