//! What one process is asked to measure, and what it reports.

use std::{collections::BTreeMap, fmt};

use clap::{Args, ValueEnum};
use serde::{Deserialize, Serialize};

/// A piece of work to measure.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Workload {
    /// Agents that each make 3 tool calls and answer.
    ShortSwarm,
    /// Agents that each make 20 tool calls with 4 KiB results and answer.
    LongSwarm,
    /// The long swarm with Remuda's journal on disk. The peer stores nothing.
    JournalledSwarm,
    /// Rounds of request and reply between a supervisor and its workers, on the actor runtime.
    Star,
    /// A ring of actors with a token each, on the actor runtime.
    Ring,
    /// Actors with no mail, on the actor runtime.
    Idle,
    /// The star, by delegation through the whole engine.
    EngineStar,
    /// Agents with no task, in a whole engine.
    EngineIdle,
    /// Opening a stored run, in which each agent made 100 model calls, for `show` and `resume`.
    Journal,
}

impl fmt::Display for Workload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.to_possible_value().ok_or(fmt::Error)?.get_name())
    }
}

/// A workload and its size.
#[derive(Args, Clone, Copy, Debug)]
pub struct Job {
    /// What to measure.
    pub workload: Workload,
    /// How many agents [default: 1,000, or 100,000 idle ones].
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..=400_000))]
    pub agents: Option<u32>,
    /// A swarm's measured waves, a star's rounds, a token's stops or a stored agent's model calls
    /// [default: the workload's own].
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    pub repeats: Option<u32>,
}

impl Job {
    /// A workload at its published size.
    pub fn new(workload: Workload) -> Self {
        Self { workload, agents: None, repeats: None }
    }

    /// How many agents take part, besides a supervisor.
    pub fn agents(&self) -> u32 {
        let idle = matches!(self.workload, Workload::Idle | Workload::EngineIdle);
        self.agents.unwrap_or(if idle { 100_000 } else { 1_000 })
    }

    /// How often the work is repeated while the meter runs.
    pub fn repeats(&self) -> u32 {
        let usual = match self.workload {
            Workload::ShortSwarm => 10,
            Workload::LongSwarm | Workload::JournalledSwarm => 3,
            Workload::Journal => 100,
            Workload::Star | Workload::EngineStar => 1_000,
            Workload::Ring => 5_000,
            Workload::Idle | Workload::EngineIdle => return 1,
        };
        self.repeats.unwrap_or(usual)
    }
}

/// A quantity that a workload measures.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Figure {
    /// The client's CPU time, the kernel's included, for each model call.
    CpuMicrosPerCall,
    /// The most memory that the process ever had resident.
    PeakMebibytes,
    /// Messages delivered in a second of wall time.
    MillionMessagesPerSecond,
    /// The growth of resident memory, for each agent.
    BytesPerAgent,
    /// The wall time from opening the journal to having a run's history.
    MillisToShow,
    /// The wall time from opening the journal to having a run that is ready to go on.
    MillisToResume,
}

/// The figures of one process, which prints them as JSON.
pub type Sample = BTreeMap<Figure, f64>;
