//! Builds and starts the programs that run the sides.

use std::{
    fs,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};
use remuda_workloads::{
    Job, Workload,
    swarm::{self, MODEL, PROMPT, Swarm, TOOL, TOOL_DESCRIPTION},
};
use serde_json::{Map, json};

use crate::{
    plan::{self, Program},
    side,
};

pub(crate) const BENCHES: &str = env!("CARGO_MANIFEST_DIR");

fn peers(path: &str) -> PathBuf {
    Path::new(BENCHES).join("peers").join(path)
}

/// Builds what the workloads need, before anything is measured.
pub(crate) fn build(workloads: &[Workload]) -> Result<()> {
    let cargo = |package| {
        let mut cargo = Command::new(env!("CARGO"));
        cargo.args(["build", "--quiet", "--release", "--locked", "--package", package]);
        cargo
    };
    if workloads.iter().copied().any(side::needs_binary) {
        output(cargo("remuda-cli").current_dir(BENCHES))?;
    }
    is_fair()?;
    for rival in workloads.iter().copied().flat_map(plan::rivals) {
        let peer =
            |package| output(cargo(package).arg("--target-dir=target").current_dir(peers("")));
        match rival.program {
            Program::Remuda => continue,
            Program::Peers(_) => peer("remuda-peers")?,
            Program::Rig => peer("remuda-peer-rig")?,
            Program::Python => {
                output(Command::new("python3").args(["-m", "venv"]).arg(peers("target/python")))?;
                let mut pip = Command::new(peers("target/python/bin/pip"));
                output(
                    pip.args(["install", "--quiet", "-r"]).arg(peers("python/requirements.txt")),
                )?
            }
        };
    }
    Ok(())
}

fn is_fair() -> Result<()> {
    for (file, heading, lines) in
        [("Cargo.toml", "[profile.release]", usize::MAX), ("Cargo.lock", r#"name = "mimalloc""#, 2)]
    {
        let section = |folder: &Path| -> Result<Vec<String>> {
            let text = fs::read_to_string(folder.join(file))?;
            let section = text.lines().skip_while(|line| *line != heading);
            Ok(section.take_while(|line| !line.is_empty()).take(lines).map(Into::into).collect())
        };
        ensure!(
            section(&Path::new(BENCHES).join(".."))? == section(&peers(""))?,
            "benches/peers/{file} must agree with {file} on {heading}, or the comparison is unfair"
        );
    }
    Ok(())
}

/// What does `job` once and prints its figures. A swarm needs the `port` of a mock.
pub(crate) fn command(program: Program, job: Job, port: Option<u16>) -> Result<Command> {
    let (path, flags): (_, &[&str]) = match program {
        Program::Remuda => (std::env::current_exe()?, &["run"]),
        Program::Peers(flags) => (peers("target/release/remuda-peers"), flags),
        Program::Rig => (peers("target/release/remuda-peer-rig"), &[]),
        Program::Python => return python(job, port),
    };
    let mut command = Command::new(path);
    command.args(flags).args(job.arguments()).args(port.map(|port| format!("--port={port}")));
    Ok(command)
}

fn python(job: Job, port: Option<u16>) -> Result<Command> {
    let (swarm, port) = Swarm::of(job).zip(port).context("Python does only swarms")?;
    let facts: Map<_, _> =
        swarm.queries().map(|query| (query.clone(), swarm.fact(&query).into())).collect();
    let swarm = json!({
        "base_url": swarm::base_url(port),
        "model": MODEL,
        "prompt": PROMPT,
        "tool": TOOL,
        "tool_description": TOOL_DESCRIPTION,
        "facts": facts,
        "answer": swarm.answer(),
        "tasks": (0..job.agents()).map(swarm::task).collect::<Vec<_>>(),
        "waves": job.repeats(),
    });
    let mut command = Command::new(peers("target/python/bin/python"));
    command.arg(peers("python/swarm.py")).arg(swarm.to_string());
    Ok(command)
}

pub(crate) fn output(command: &mut Command) -> Result<String> {
    let program = command.get_program().display().to_string();
    let output = command.stderr(Stdio::inherit()).output();
    let output = output.with_context(|| format!("cannot start {program}"))?;
    ensure!(output.status.success(), "{program} failed with {}", output.status);
    Ok(String::from_utf8(output.stdout)?)
}
