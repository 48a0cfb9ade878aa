//! Measures Remuda beside its peers. `docs/performance.md` gives the method.

mod compare;
mod detect;
mod mock;
mod plan;
mod programs;
mod replies;
mod serve;
mod side;
mod table;
#[cfg(test)]
mod tests;

use anyhow::Result;
use clap::{Parser, ValueEnum};
use remuda_workloads::{
    Job, Workload,
    meter::{self, Core},
};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Measures Remuda beside its peers.
#[derive(Parser)]
enum Command {
    /// Builds the peers, runs them and Remuda in turns, and prints a Markdown table.
    Compare {
        /// What to measure [default: everything].
        workloads: Vec<Workload>,
        /// How many turns each side gets.
        #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
        rounds: u32,
    },
    /// Runs Remuda's side once in this process, as a profiler needs, and prints its figures.
    Run {
        #[command(flatten)]
        job: Job,
        /// The port of a mock that is running already.
        #[arg(long, hide = true)]
        port: Option<u16>,
    },
    /// Has `remuda serve` hold many runs with subscribers, kills it, and verifies every run.
    Serve(serve::Serve),
    /// Says what the guards find in each line of standard input, which is a JSON string.
    Detect,
    /// Serves a swarm until standard input closes.
    #[command(hide = true)]
    Mock(Job),
}

fn main() -> Result<()> {
    match Command::parse() {
        Command::Compare { workloads, rounds } => {
            let all = Workload::value_variants();
            compare::run(if workloads.is_empty() { all } else { &workloads }, rounds)?;
        }
        Command::Run { job, port } => {
            let measure = |port| {
                meter::pin(Core::Client);
                meter::one_thread()?.block_on(side::measure(job, port))
            };
            let sample = if port.is_some() { measure(port) } else { mock::beside(job, measure) };
            println!("{}", serde_json::to_string(&sample?)?);
        }
        Command::Serve(serve) => meter::one_thread()?.block_on(serve.run())?,
        Command::Detect => detect::run()?,
        Command::Mock(job) => mock::main(job)?,
    }
    Ok(())
}
