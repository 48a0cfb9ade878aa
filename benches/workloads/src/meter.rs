//! The process's CPU time and memory, and its place on the machine.

use std::time::Duration;

use anyhow::{Context, Result};
use rustix::{
    process::{Resource, Rlimit, getrlimit, setrlimit},
    time::{ClockId, clock_gettime},
};
use tokio::runtime::{Builder, Runtime};

/// The CPU time of all threads so far, the kernel's included.
pub fn cpu_time() -> Result<Duration> {
    Ok(clock_gettime(ClockId::ProcessCPUTime).try_into()?)
}

pub(crate) fn resident_bytes() -> Result<f64> {
    memory("VmRSS")
}

/// The most that this process ever had resident.
pub fn peak_mebibytes() -> Result<f64> {
    Ok(memory("VmHWM")? / f64::from(1 << 20))
}

fn memory(key: &str) -> Result<f64> {
    Ok(proc_field("/proc/self/status", key)?.trim_end_matches(" kB").parse::<f64>()? * 1024.0)
}

/// The value on the first line of `file` that has the form `key: value`.
pub fn proc_field(file: &str, key: &str) -> Result<String> {
    let text = std::fs::read_to_string(file)
        .with_context(|| format!("cannot read {file}; the benchmarks need Linux"))?;
    let mut fields = text.lines().filter_map(|line| line.split_once(':'));
    let field = fields.find(|(name, _)| name.trim() == key);
    Ok(field.with_context(|| format!("{file} has no `{key}`"))?.1.trim().into())
}

/// Which of the cores that the process may use it keeps to.
#[derive(Clone, Copy, Debug)]
pub enum Core {
    /// The first, for the side that is measured.
    Client = 0,
    /// The second, for the mock provider.
    Mock = 1,
}

/// Keeps this thread, and all that it starts, to one core. Says so if the system does not allow it.
pub fn pin(core: Core) {
    if let Err(error) = try_pin(core as usize) {
        eprintln!("note: {core:?} is not pinned to a core: {error}");
    }
}

#[cfg(target_os = "linux")]
fn try_pin(nth: usize) -> Result<()> {
    use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

    let allowed = sched_getaffinity(None)?;
    let core = (0..CpuSet::MAX_CPU).filter(|&core| allowed.is_set(core)).nth(nth);
    let mut only = CpuSet::new();
    only.set(core.context("there are too few cores")?);
    Ok(sched_setaffinity(None, &only)?)
}

#[cfg(not(target_os = "linux"))]
fn try_pin(_: usize) -> Result<()> {
    anyhow::bail!("that needs Linux")
}

/// A runtime on this thread, in a process that may open a connection for each agent.
pub fn one_thread() -> Result<Runtime> {
    let most = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most })
        .context("cannot raise the limit on open files")?;
    Ok(Builder::new_current_thread().enable_all().build()?)
}
