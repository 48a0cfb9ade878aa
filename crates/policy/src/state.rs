//! What the policy remembers of a run.

use std::collections::BTreeMap;

use remuda_types::{Sensitivity, ToolId};

/// A tool, and where a call to it went.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Attempt {
    pub(crate) tool: ToolId,
    /// In lower case, so that a respelling is no new destination.
    pub(crate) destinations: Vec<String>,
}

impl Attempt {
    /// A call with no destination stands for the whole tool.
    const WHOLE_TOOL: &str = "";

    fn keys(&self) -> impl Iterator<Item = &str> {
        self.destinations.iter().map(String::as_str).chain([Self::WHOLE_TOOL])
    }
}

/// What became of a call in an earlier session.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Recalled {
    /// It used up its share of the limits.
    Ran,
    /// A person let it run.
    Approved,
    /// Whether it took effect is not known.
    Unknown,
}

/// What the policy remembers of one run, over all of its agents.
#[derive(Clone, Debug, Default)]
pub struct RunState {
    /// Permits issued, for the tools that have a limit.
    pub(crate) calls: BTreeMap<ToolId, u64>,
    /// Whether a tool whose results are above [`Sensitivity::Public`] has been permitted.
    pub(crate) read_private: bool,
    /// How many outcomes have been unknown.
    pub(crate) unknowns: u64,
    /// For each tool and destination in doubt, the number of its latest unknown outcome.
    doubts: BTreeMap<ToolId, BTreeMap<String, u64>>,
}

impl RunState {
    /// Records that a call may or may not have taken effect. Calls to the same tool and destination
    /// are held from now until a person approves one.
    pub fn unknown(&mut self, mut attempt: Attempt) {
        self.unknowns += 1;
        if attempt.destinations.is_empty() {
            attempt.destinations.push(Attempt::WHOLE_TOOL.into());
        }
        let doubts = self.doubts.entry(attempt.tool).or_default();
        doubts.extend(
            attempt.destinations.into_iter().map(|destination| (destination, self.unknowns)),
        );
    }

    pub(crate) fn in_doubt(&self, attempt: &Attempt) -> bool {
        self.doubts
            .get(&attempt.tool)
            .is_some_and(|doubts| attempt.keys().any(|key| doubts.contains_key(key)))
    }

    /// Ends the doubts that the person knew of. One that arose while they were deciding stays.
    pub(crate) fn settle(&mut self, attempt: &Attempt, unknowns_seen: u64) {
        let Some(doubts) = self.doubts.get_mut(&attempt.tool) else { return };
        for key in attempt.keys() {
            if doubts.get(key).is_some_and(|&number| number <= unknowns_seen) {
                doubts.remove(key);
            }
        }
    }

    /// Notes that data of this sensitivity may have entered the run.
    pub fn may_read(&mut self, sensitivity: Sensitivity) {
        self.read_private |= sensitivity > Sensitivity::Public;
    }
}
