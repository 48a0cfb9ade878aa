//! Names: wildcards, and the nearest to one that is misspelt.

/// Text in which `*` stands for any run of characters, and nothing else is special.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pattern(Box<str>);

impl Pattern {
    /// The pattern that `source` spells.
    pub fn new(source: &str) -> Self {
        Self(source.into())
    }

    /// Whether it matches the whole of `text`. Letter case counts.
    pub fn matches(&self, text: &str) -> bool {
        matches(&self.0, text)
    }
}

/// The leftmost place for each literal piece is always a right one, so nothing is tried twice.
pub(crate) fn matches(pattern: &str, text: &str) -> bool {
    let Some((first, rest)) = pattern.split_once('*') else { return pattern == text };
    let (middle, last) = rest.rsplit_once('*').unwrap_or(("", rest));
    let Some(text) = text.strip_prefix(first).and_then(|text| text.strip_suffix(last)) else {
        return false;
    };
    let mut pieces = middle.split('*').filter(|piece| !piece.is_empty());
    pieces.try_fold(text, |text, piece| Some(text.split_once(piece)?.1)).is_some()
}

/// The candidate that `name` is most likely a misspelling of, if any is close. The first wins a tie.
pub fn nearest<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    const MAX_NAME_BYTES: usize = 128;
    if name.len() > MAX_NAME_BYTES {
        return None;
    }
    let name = name.to_lowercase();
    let reach = name.chars().count().div_ceil(3);
    candidates
        .into_iter()
        .filter(|candidate| candidate.len().abs_diff(name.len()) <= reach)
        .map(|candidate| (strsim::osa_distance(&name, &candidate.to_lowercase()), candidate))
        .filter(|&(distance, _)| distance <= reach && distance < name.len())
        .min_by_key(|&(distance, _)| distance)
        .map(|(_, candidate)| candidate)
}

/// The end of a message about an unknown `name`.
pub(crate) fn hint<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    nearest(name, candidates).map(|near| format!("; did you mean `{near}`?")).unwrap_or_default()
}
