//! Runs a peer's side of one workload once, and prints its figures as JSON.

mod actors;
mod policy;
mod swarm;

use anyhow::{Context, Result, bail, ensure};
use clap::Parser;
use remuda_workloads::{
    Job, Workload,
    meter::{self, Core},
    swarm::Swarm,
};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
struct Arguments {
    #[command(flatten)]
    job: Job,
    /// The port of the mock, for a swarm.
    #[arg(long)]
    port: Option<u16>,
    /// How many threads actix gets.
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=2))]
    threads: u32,
    /// Gives regorus its virtual machine, in place of its interpreter.
    #[arg(long)]
    vm: bool,
}

fn main() -> Result<()> {
    let Arguments { job, port, threads, vm } = Arguments::parse();
    if threads == 1 {
        meter::pin(Core::Client);
    }
    let sample = match job.workload {
        Workload::ShortSwarm | Workload::LongSwarm | Workload::StreamedSwarm => {
            ensure!(threads == 1, "a swarm runs on one thread");
            let (swarm, port) = Swarm::of(job).zip(port).context("a swarm needs --port")?;
            meter::one_thread()?.block_on(swarm::measure(swarm, port))
        }
        Workload::Star => actix::System::new().block_on(actors::star(job, threads)),
        Workload::Ring => actix::System::new().block_on(actors::ring(job, threads)),
        Workload::Idle => actix::System::new().block_on(actors::idle(job, threads)),
        Workload::SmallPolicy | Workload::LargePolicy => policy::measure(job, vm),
        other => bail!("no peer does {other}"),
    }?;
    println!("{}", serde_json::to_string(&sample)?);
    Ok(())
}
