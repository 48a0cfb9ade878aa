//! Each workload's peer and targets.

use remuda_workloads::{Figure, Workload};

/// Whom Remuda is measured against.
pub(crate) struct Peer {
    pub(crate) name: &'static str,
    /// The thread counts to try. Remuda always has one thread.
    pub(crate) threads: &'static [u32],
}

pub(crate) fn peer(workload: Workload) -> Option<Peer> {
    match workload {
        Workload::ShortSwarm | Workload::LongSwarm | Workload::JournalledSwarm => {
            Some(Peer { name: "autoagents 0.4.0", threads: &[1] })
        }
        Workload::Star | Workload::Ring | Workload::Idle => {
            Some(Peer { name: "actix 0.13.6", threads: &[1, 2] })
        }
        Workload::EngineStar | Workload::EngineIdle | Workload::Journal => None,
    }
}

/// How many times better than its peer Remuda should be.
pub(crate) fn target(workload: Workload, figure: Figure) -> Option<f64> {
    match (workload, figure) {
        (Workload::ShortSwarm, Figure::CpuMicrosPerCall) => Some(1.5),
        (Workload::ShortSwarm | Workload::Star | Workload::Idle, _) => Some(2.0),
        (Workload::LongSwarm, _) => Some(3.0),
        (Workload::JournalledSwarm | Workload::Journal, _) => None,
        (Workload::Ring | Workload::EngineStar | Workload::EngineIdle, _) => None,
    }
}
