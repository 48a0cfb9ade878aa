//! Remuda's side of each workload.

mod engine;
mod journal;
mod runtime;
mod swarm;

use anyhow::{Context, Result};
use remuda_workloads::{Job, Sample, Workload, swarm::Swarm};

/// Does the job and verifies it. A swarm needs the port of a mock.
pub(crate) async fn measure(job: Job, port: Option<u16>) -> Result<Sample> {
    match job.workload {
        Workload::ShortSwarm | Workload::LongSwarm | Workload::JournalledSwarm => {
            let (swarm, port) = Swarm::of(job).zip(port).context("a swarm needs a mock")?;
            swarm::measure(swarm, port, job.workload == Workload::JournalledSwarm).await
        }
        Workload::Journal => journal::measure(job).await,
        Workload::Star => runtime::star(job).await,
        Workload::Ring => runtime::ring(job).await,
        Workload::Idle => runtime::idle(job).await,
        Workload::EngineStar => engine::star(job).await,
        Workload::EngineIdle => engine::idle(job).await,
    }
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
