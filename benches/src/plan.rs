//! Each workload's rivals and targets.

use remuda_workloads::{Figure, Job, Workload};

/// What runs a side.
#[derive(Clone, Copy)]
pub(crate) enum Program {
    Remuda,
    /// The peers' program, with these flags.
    Peers(&'static [&'static str]),
    Rig,
    Python,
}

/// What Remuda is measured beside. For each figure, the best of a workload's rivals counts.
pub(crate) struct Rival {
    pub(crate) name: &'static str,
    pub(crate) program: Program,
    pub(crate) job: Job,
}

pub(crate) fn rivals(workload: Workload) -> Vec<Rival> {
    let same = Job::new(workload);
    let rival = |name, program, job| Rival { name, program, job };
    let autoagents = |job| rival("autoagents 0.4.0", Program::Peers(&[]), job);
    match workload {
        Workload::ShortSwarm | Workload::LongSwarm => vec![autoagents(same)],
        Workload::RecordedSwarm | Workload::BinarySwarm => {
            vec![autoagents(Job::new(Workload::LongSwarm))]
        }
        Workload::StreamedSwarm => vec![autoagents(same), rival("rig 0.44.0", Program::Rig, same)],
        Workload::TracedSwarm => {
            vec![rival("Remuda, no export", Program::Remuda, Job::new(Workload::ShortSwarm))]
        }
        Workload::PythonSwarm => vec![rival("AutoGen 0.7.5", Program::Python, same)],
        Workload::Star | Workload::Ring | Workload::Idle => vec![
            rival("actix 0.13.6", Program::Peers(&[]), same),
            rival("actix 0.13.6, 2 threads", Program::Peers(&["--threads=2"]), same),
        ],
        Workload::SmallPolicy | Workload::LargePolicy => vec![
            rival("regorus 0.15.0", Program::Peers(&[]), same),
            rival("regorus 0.15.0, VM", Program::Peers(&["--vm"]), same),
        ],
        Workload::Crowd => {
            let small = Job { agents: Some(1_000), repeats: Some(100), ..same };
            vec![rival("Remuda, 1,000 agents", Program::Remuda, small)]
        }
        Workload::Marathon => {
            vec![rival(
                "Remuda, 100,000 tasks",
                Program::Remuda,
                Job { repeats: Some(100), ..same },
            )]
        }
        Workload::EngineStar | Workload::EngineIdle | Workload::Journal => Vec::new(),
    }
}

pub(crate) enum Target {
    /// So many times better than the best rival.
    Times(f64),
    /// No more than this, whatever a rival takes.
    AtMost(f64),
}

pub(crate) fn target(workload: Workload, figure: Figure) -> Option<Target> {
    let is_memory = figure == Figure::PeakMebibytes;
    let times = match workload {
        Workload::ShortSwarm | Workload::RecordedSwarm | Workload::BinarySwarm if !is_memory => 1.5,
        Workload::ShortSwarm | Workload::RecordedSwarm | Workload::BinarySwarm => 2.0,
        Workload::LongSwarm => 3.0,
        Workload::StreamedSwarm if !is_memory => 2.0,
        Workload::Star | Workload::Idle | Workload::SmallPolicy | Workload::LargePolicy => 2.0,
        Workload::Crowd if is_memory => return Some(Target::AtMost(2048.0)),
        // A task may cost half as much again at a hundred times the size.
        Workload::Crowd => 0.67,
        Workload::Marathon if is_memory => 0.9,
        _ => return None,
    };
    Some(Target::Times(times))
}
