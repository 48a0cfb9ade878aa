//! Workloads through the `remuda` binary. Its whole process is measured, from start to exit.

use std::{fs, path::Path, process::Command};

use anyhow::{Result, ensure};
use nix::sys::{
    resource::{UsageWho, getrusage},
    time::TimeValLike,
};
use remuda_workloads::{
    Figure, Job, Sample,
    swarm::{MODEL, PROMPT, Swarm, TOOL, base_url, task},
};
use serde_json::{Value, json};

use super::swarm::TOKENS;
use crate::programs::output;

/// All waves are one batch, of which a wave's worth is alive at a time.
pub(super) fn swarm((swarm, port): (Swarm, u16)) -> Result<Sample> {
    let (folder, agents) = (tempfile::tempdir()?, swarm.agents());
    let path = |name: &str| folder.path().join(name);
    fs::create_dir(path("facts"))?;
    for query in swarm.queries() {
        fs::write(path("facts").join(&query), swarm.fact(&query))?;
    }
    let inputs = agents * (swarm.job().repeats() + 1);
    let lines = (0..inputs).map(|nth| json!({"task": task(nth)}).to_string() + "\n");
    fs::write(path("inputs.jsonl"), lines.collect::<String>())?;
    let model = json!({"model": MODEL, "base_url": base_url(port), "stream": false});
    let mut run = remuda(folder.path(), "run", model, agents)?;
    run.args(["--inputs", "inputs.jsonl", "--quiet"]);
    run.env("OTEL_EXPORTER_OTLP_ENDPOINT", format!("http://127.0.0.1:{port}"));
    let (report, sample) = measure(run, Figure::CpuMicrosPerCall, swarm.model_calls())?;
    let (answer, results) = (swarm.answer(), report["results"].as_array().into_iter().flatten());
    let right = results.filter(|result| result["output"] == *answer).count();
    ensure!(right == inputs as usize, "{right} of {inputs} agents gave the right answer");
    Ok(sample)
}

pub(super) fn marathon(job: Job) -> Result<Sample> {
    let (folder, tasks) =
        (tempfile::tempdir()?, u64::from(job.agents()) * u64::from(job.repeats()));
    fs::create_dir(folder.path().join("facts"))?;
    let mut load = remuda(folder.path(), "load", json!({"provider": "sim"}), job.agents())?;
    load.args([format!("--tasks={tasks}"), format!("--concurrency={}", job.agents())]);
    let (report, sample) = measure(load, Figure::CpuMicrosPerTask, tasks)?;
    let calls = report["usage"]["model_calls"].as_u64().unwrap_or_default();
    ensure!(calls >= tasks, "{tasks} tasks made only {calls} model calls");
    Ok(sample)
}

/// Writes a team of workers that read the files in `facts`, and gives `command` for it.
fn remuda(folder: &Path, command: &str, mut model: Value, agents: u32) -> Result<Command> {
    model["concurrency"] = agents.into();
    let team = json!({
        "version": 1,
        "entry": "worker",
        "models": {"default": model},
        "budget": {"tokens": TOKENS},
        "limits": {"live_inputs": agents},
        "tools": {TOOL: {"builtin": "read_file", "root": "facts"}},
        "agents": {"worker": {"prompt": PROMPT, "tools": [TOOL], "replicas": agents}},
    });
    fs::write(folder.join("team.yaml"), team.to_string())?;
    let mut remuda = Command::new(std::env::current_exe()?.with_file_name("remuda"));
    remuda.args([command, "team.yaml", "--json"]);
    remuda.current_dir(folder).env("REMUDA_STATE", folder.join("state"));
    Ok(remuda)
}

/// Runs the one child of this process to its end, and divides its CPU time by `count`.
fn measure(mut remuda: Command, cpu: Figure, count: u64) -> Result<(Value, Sample)> {
    let report: Value = serde_json::from_str(&output(&mut remuda)?)?;
    ensure!(report["status"] == "completed", "the run ended as {}", report["status"]);
    let usage = getrusage(UsageWho::RUSAGE_CHILDREN)?;
    let micros = (usage.user_time() + usage.system_time()).num_microseconds();
    let peak = usage.max_rss() as f64 / 1024.0;
    Ok((report, Sample::from([(cpu, micros as f64 / count as f64), (Figure::PeakMebibytes, peak)])))
}
