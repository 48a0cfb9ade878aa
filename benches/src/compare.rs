//! Runs the sides in turns, since only a ratio of neighbouring runs survives a noisy machine.

use std::{
    fs,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};
use remuda_workloads::{Job, Sample, Workload, meter::proc_field, swarm::KEY_VARIABLE};

use crate::{
    mock, plan,
    table::{self, Series},
};

const BENCHES: &str = env!("CARGO_MANIFEST_DIR");

/// Measures the workloads, and gives the report as Markdown.
pub(crate) fn run(workloads: &[Workload], rounds: u32) -> Result<String> {
    ensure!(!cfg!(debug_assertions), "a debug build says nothing about speed; pass --release");
    let (remuda, peers) = (std::env::current_exe()?, build_peers()?);
    let mut report = format!("{}; medians of {rounds} rounds.\n\n{}", machine()?, table::HEAD);
    for &workload in workloads {
        let peer = plan::peer(workload);
        let settings = peer.iter().flat_map(|peer| peer.threads);
        let mut theirs: Vec<_> = settings.map(|&threads| Series::new(threads)).collect();
        let mut ours = Series::new(1);
        for round in 1..=rounds {
            eprintln!("{workload}: round {round} of {rounds}");
            ours.samples.push(sample(Command::new(&remuda).arg("run"), workload)?);
            for Series { threads, samples } in &mut theirs {
                let threads = format!("--threads={threads}");
                samples.push(sample(Command::new(&peers).arg(threads), workload)?);
            }
        }
        report += &table::rows(workload, &ours, &theirs)?;
    }
    Ok(report)
}

/// Runs one side once in a fresh process, with a fresh mock.
fn sample(side: &mut Command, workload: Workload) -> Result<Sample> {
    mock::beside(Job::new(workload), |port| {
        side.arg(workload.to_string()).args(port.map(|port| format!("--port={port}")));
        side.env(KEY_VARIABLE, "mock").env("NO_PROXY", "127.0.0.1");
        Ok(serde_json::from_str(&output(side)?)?)
    })
}

fn build_peers() -> Result<PathBuf> {
    let (ours, theirs) = (Path::new(BENCHES).join(".."), Path::new(BENCHES).join("peers"));
    for (file, heading, lines) in
        [("Cargo.toml", "[profile.release]", usize::MAX), ("Cargo.lock", r#"name = "mimalloc""#, 2)]
    {
        let section = |folder: &Path| -> Result<Vec<String>> {
            let text = fs::read_to_string(folder.join(file))?;
            let section = text.lines().skip_while(|line| *line != heading);
            Ok(section.take_while(|line| !line.is_empty()).take(lines).map(Into::into).collect())
        };
        ensure!(
            section(&ours)? == section(&theirs)?,
            "benches/peers/{file} must agree with {file} on {heading}, or the comparison is unfair"
        );
    }
    let build = ["build", "--release", "--locked", "--target-dir=target"];
    output(Command::new(env!("CARGO")).args(build).current_dir(&theirs))?;
    Ok(theirs.join("target/release/remuda-peers"))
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

fn output(command: &mut Command) -> Result<String> {
    let output = command.stderr(Stdio::inherit()).output();
    let output = output.with_context(|| format!("cannot start {command:?}"))?;
    ensure!(output.status.success(), "{command:?} failed with {}", output.status);
    Ok(String::from_utf8(output.stdout)?)
}
