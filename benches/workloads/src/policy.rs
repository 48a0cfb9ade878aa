//! Decisions on tool calls. Each tool is granted to one of ten roles, for paths in one folder.

use std::hint::black_box;

use anyhow::{Result, ensure};

use crate::{Figure, Job, Sample, meter};

/// How many roles there are.
pub const ROLES: u32 = 10;
const CALLS: u32 = 1_024;

/// A call as a model makes it.
#[derive(Debug)]
pub struct Call {
    /// The caller's role.
    pub role: u32,
    /// The tool's name.
    pub tool: String,
    /// Its arguments, as JSON.
    pub arguments: String,
    allowed: bool,
}

/// Each tool's name, the role that may call it, and what its `path` must start with.
pub fn rules(job: Job) -> impl Iterator<Item = (String, u32, String)> {
    (0..job.agents()).map(|nth| (format!("tool_{nth}"), nth % ROLES, format!("data/{nth}/")))
}

/// Measures `allows`. Half of the calls are allowed, a quarter have another folder, and a quarter
/// come from another role.
pub fn measure(job: Job, mut allows: impl FnMut(&Call) -> Result<bool>) -> Result<Sample> {
    let rules: Vec<_> = rules(job).collect();
    let call = |nth: u32| {
        // The prime spreads the four kinds over the tools.
        let (tool, role, folder) = &rules[(nth / 4 * 7_919) as usize % rules.len()];
        let (folder, role) = match nth % 4 {
            2 => ("elsewhere/", *role),
            3 => (folder.as_str(), (role + 1) % ROLES),
            _ => (folder.as_str(), *role),
        };
        let arguments = format!(r#"{{"path":"{folder}notes.txt","limit":10}}"#);
        Call { role, tool: tool.clone(), arguments, allowed: nth % 4 < 2 }
    };
    let calls: Vec<_> = (0..CALLS).map(call).collect();
    let start = meter::cpu_time()?;
    for call in (0..job.repeats()).flat_map(|_| &calls) {
        ensure!(allows(black_box(call))? == call.allowed, "the decision on {call:?} is wrong");
    }
    let micros = (meter::cpu_time()? - start).as_secs_f64() * 1e6;
    Ok(Sample::from([(Figure::CpuMicrosPerDecision, micros / f64::from(CALLS * job.repeats()))]))
}
