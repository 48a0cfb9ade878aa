//! Runs the sides in turns, since only a ratio of neighbouring runs survives a noisy machine.

use std::process::Command;

use anyhow::{Result, ensure};
use remuda_workloads::{Job, Sample, Workload, meter::proc_field, swarm::KEY_VARIABLE};

use crate::{
    mock,
    plan::{self, Program},
    programs::{self, BENCHES, output},
    table::{self, Series},
};

/// Measures the workloads, and prints each one's rows as it ends.
pub(crate) fn run(workloads: &[Workload], rounds: u32) -> Result<()> {
    ensure!(!cfg!(debug_assertions), "a debug build says nothing about speed; pass --release");
    programs::build(workloads)?;
    print!("{}; medians of {rounds} rounds.\n\n{}", machine()?, table::HEAD);
    for &workload in workloads {
        let rivals = plan::rivals(workload);
        let mut theirs: Vec<_> = rivals.iter().map(|rival| Series::new(rival.name)).collect();
        let mut ours = Series::new("Remuda");
        for _ in 0..rounds {
            ours.samples.push(sample(Program::Remuda, Job::new(workload))?);
            for (rival, series) in rivals.iter().zip(&mut theirs) {
                series.samples.push(sample(rival.program, rival.job)?);
            }
        }
        print!("{}", table::rows(workload, &ours, &theirs)?);
    }
    Ok(())
}

/// Runs one side once in a fresh process, with a fresh mock.
fn sample(program: Program, job: Job) -> Result<Sample> {
    mock::beside(job, |port| {
        let mut side = programs::command(program, job, port)?;
        side.env(KEY_VARIABLE, "mock").env("NO_PROXY", "127.0.0.1");
        Ok(serde_json::from_str(&output(&mut side)?)?)
    })
}

fn machine() -> Result<String> {
    // Not every architecture names its processor there.
    let processor = proc_field("/proc/cpuinfo", "model name");
    let processor = processor.unwrap_or_else(|_| std::env::consts::ARCH.into());
    let cores = std::thread::available_parallelism()?;
    let rustc = output(Command::new("rustc").arg("--version").current_dir(BENCHES))?;
    let rustc = rustc.split(" (").next().unwrap_or_default().trim();
    Ok(format!("{processor}, {cores} cores, Linux, {rustc}"))
}
