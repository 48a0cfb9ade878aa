//! Which tools an agent may call.

use std::sync::Arc;

use remuda_types::ToolId;

/// A set of tools. Clones share their memory.
// One bit a tool, with no empty word at the end, so that equal sets are equal values.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Grants(Arc<[u64]>);

impl Grants {
    /// Whether `tool` is in the set.
    pub fn contains(&self, tool: ToolId) -> bool {
        self.word(tool.index() / 64) >> (tool.index() % 64) & 1 == 1
    }

    /// The tools that are in both sets.
    #[must_use]
    pub fn intersect(&self, other: &Self) -> Self {
        self.masked(|at| other.word(at))
    }

    /// The tools that are in either set.
    #[must_use]
    pub fn union(&self, other: &Self) -> Self {
        let words = self.0.len().max(other.0.len());
        Self((0..words).map(|at| self.word(at) | other.word(at)).collect())
    }

    /// The tools that are not in `other`.
    #[must_use]
    pub fn without(&self, other: &Self) -> Self {
        self.masked(|at| !other.word(at))
    }

    /// How many tools there are.
    pub fn len(&self) -> usize {
        self.0.iter().map(|word| word.count_ones() as usize).sum()
    }

    /// Whether there is none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The tools in the set, in order of declaration.
    pub fn iter(&self) -> impl Iterator<Item = ToolId> {
        let words = self.0.iter().enumerate().filter(|(_, word)| **word != 0);
        words
            .flat_map(|(at, _)| at * 64..(at + 1) * 64)
            .map(ToolId::at)
            .filter(|&tool| self.contains(tool))
    }

    fn word(&self, at: usize) -> u64 {
        self.0.get(at).copied().unwrap_or(0)
    }

    fn masked(&self, mask: impl Fn(usize) -> u64) -> Self {
        let word = |at| self.word(at) & mask(at);
        let words = (0..self.0.len()).rfind(|&at| word(at) != 0).map_or(0, |last| last + 1);
        Self((0..words).map(word).collect())
    }
}

impl FromIterator<ToolId> for Grants {
    fn from_iter<I: IntoIterator<Item = ToolId>>(tools: I) -> Self {
        let mut words = Vec::new();
        for tool in tools {
            let at = tool.index() / 64;
            words.resize(words.len().max(at + 1), 0);
            words[at] |= 1 << (tool.index() % 64);
        }
        Self(words.into())
    }
}

/// What the team says about one agent's tools.
#[derive(Clone, Debug, Default)]
pub struct Access {
    /// Its `tools`.
    pub granted: Grants,
    /// Its `deny_tools`.
    pub denied: Grants,
    /// The tool of its `until`, which the runtime may call for it although its model may not.
    pub check: Option<ToolId>,
}
