//! Identifiers. Those of a team's parts are positions in its file.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Text;

macro_rules! positions {
    ($($(#[$doc:meta])* $name:ident),* $(,)?) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub struct $name(pub u32);

        impl $name {
            /// The id at a position. Stated limits keep every list far below 2³².
            pub const fn at(index: usize) -> Self {
                Self(index as u32)
            }

            /// The position that this id stands for.
            #[inline]
            pub const fn index(self) -> usize {
                self.0 as usize
            }
        }
    )*};
}

positions! {
    /// An agent of a team.
    AgentId,
    /// An edge of a team.
    EdgeId,
    /// A tool of a team.
    ToolId,
    /// A model of a team.
    ModelId,
    /// An input of a run.
    InputId,
}

/// A task, numbered within its run in the order of sending.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TaskId(pub u64);

/// A run.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct RunId(pub Text);

impl fmt::Display for RunId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// A place in every queue: the oldest input goes first, and within it the oldest task.
///
/// Serving in order of arrival would spread a short pool over all inputs and finish none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Rank(u64);

impl Rank {
    const TASK_BITS: u32 = 20;
    const TASK_MASK: u64 = (1 << Self::TASK_BITS) - 1;

    /// The rank of the first task of the `nth` input that an engine has started.
    pub const fn of_input(nth: u64) -> Self {
        Self(nth << Self::TASK_BITS)
    }

    /// The rank of the `nth` task of the same input. Tasks past a million share the last place.
    pub fn of_task(self, nth: u64) -> Self {
        Self(self.0 & !Self::TASK_MASK | nth.min(Self::TASK_MASK))
    }
}
