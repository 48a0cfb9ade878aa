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
    /// The short swarm, with each reply streamed in 200 chunks.
    StreamedSwarm,
    /// The short swarm with OTLP export on, beside the same with it off.
    TracedSwarm,
    /// The long swarm with the journal on disk and OTLP export. The peer has neither.
    RecordedSwarm,
    /// The recorded swarm through `remuda run`, with `read_file` as the tool.
    BinarySwarm,
    /// The short swarm, beside a framework in Python.
    PythonSwarm,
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
    /// Deciding on tool calls, in a team of 10 tools.
    SmallPolicy,
    /// The same with 1,000 tools.
    LargePolicy,
    /// 100,000 agents that are all alive at once, on a simulated model, beside 1,000.
    Crowd,
    /// 1,000,000 tasks through `remuda load`, 1,000 at a time, beside 100,000.
    Marathon,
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
    /// How many agents, or a policy's tools [default: the workload's own].
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..=400_000))]
    pub agents: Option<u32>,
    /// The measured waves or rounds, a token's stops, or a stored agent's model calls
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
        self.agents.unwrap_or(match self.workload {
            Workload::SmallPolicy => 10,
            Workload::Idle | Workload::EngineIdle | Workload::Crowd => 100_000,
            _ => 1_000,
        })
    }

    /// The arguments that give another process this job.
    pub fn arguments(&self) -> [String; 3] {
        let (agents, repeats) = (self.agents(), self.repeats());
        [self.workload.to_string(), format!("--agents={agents}"), format!("--repeats={repeats}")]
    }

    /// How often the work is repeated while the meter runs.
    pub fn repeats(&self) -> u32 {
        let usual = match self.workload {
            Workload::ShortSwarm | Workload::TracedSwarm => 10,
            Workload::LongSwarm | Workload::RecordedSwarm | Workload::BinarySwarm => 3,
            Workload::Journal => 100,
            Workload::Star | Workload::EngineStar | Workload::Marathon => 1_000,
            Workload::SmallPolicy | Workload::LargePolicy => 500,
            Workload::Ring => 5_000,
            Workload::StreamedSwarm | Workload::PythonSwarm | Workload::Crowd => 1,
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
    /// The same for each task.
    CpuMicrosPerTask,
    /// The same for each decision on a call.
    CpuMicrosPerDecision,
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
