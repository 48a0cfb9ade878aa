//! Remuda's side of each workload.

mod binary;
mod crowd;
mod engine;
mod journal;
mod policy;
mod runtime;
mod swarm;

use anyhow::{Context, Result};
use remuda_workloads::{Job, Sample, Workload, swarm::Swarm};

/// Does the job and verifies it. A swarm needs the port of a mock.
pub(crate) async fn measure(job: Job, port: Option<u16>) -> Result<Sample> {
    let swarm = || Swarm::of(job).zip(port).context("a swarm needs a mock");
    match job.workload {
        Workload::ShortSwarm
        | Workload::LongSwarm
        | Workload::StreamedSwarm
        | Workload::TracedSwarm
        | Workload::RecordedSwarm
        | Workload::PythonSwarm => swarm::measure(swarm()?).await,
        Workload::BinarySwarm => binary::swarm(swarm()?),
        Workload::Marathon => binary::marathon(job),
        Workload::Crowd => crowd::measure(job).await,
        Workload::SmallPolicy | Workload::LargePolicy => policy::measure(job),
        Workload::Journal => journal::measure(job).await,
        Workload::Star => runtime::star(job).await,
        Workload::Ring => runtime::ring(job).await,
        Workload::Idle => runtime::idle(job).await,
        Workload::EngineStar => engine::star(job).await,
        Workload::EngineIdle => engine::idle(job).await,
    }
}

pub(crate) fn needs_binary(workload: Workload) -> bool {
    matches!(workload, Workload::BinarySwarm | Workload::Marathon)
}

fn name(nth: u32) -> String {
    format!("agent_{nth}")
}

/// Fails with the run's own reason, unless it completed.
fn completed(report: remuda::Report) -> Result<remuda::Report> {
    let remuda::Report { status, reason, .. } = &report;
    let reason = reason.as_deref().unwrap_or_default();
    anyhow::ensure!(*status == remuda::Status::Completed, "the run ended as {status}: {reason}");
    Ok(report)
}
