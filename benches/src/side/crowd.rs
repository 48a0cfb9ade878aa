//! Very many agents alive at once, each of which makes three tool calls on a simulated model.

use std::{
    convert::Infallible,
    future::ready,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
    time::Duration,
};

use anyhow::{Result, ensure};
use remuda::{Agent, Effect, Model, Step, Team, Tool, Turn, spec::BudgetSpec};
use remuda_workloads::{
    Figure, Job, Sample, meter,
    swarm::{PROMPT, TOOL, TOOL_DESCRIPTION, task},
};
use serde_json::json;

use super::swarm::{Lookup, TOKENS};

const TOOL_CALLS: usize = 3;

#[derive(Default)]
struct Alive {
    now: AtomicU32,
    most: AtomicU32,
}

pub(super) async fn measure(job: Job) -> Result<Sample> {
    // Under virtual time, no reply comes until every agent has asked.
    tokio::time::pause();
    let (agents, alive) = (job.agents(), Arc::new(Alive::default()));
    let model = Model::scripted({
        let alive = alive.clone();
        move |turn: &Turn| reply(turn, &alive).after(Duration::from_secs(1))
    });
    let lookup = |Lookup { query }| ready(Ok::<_, Infallible>(format!("The fact for {query}.")));
    let engine = Team::new("crowd")
        .model("default", model.concurrency(agents))
        .tool(TOOL, Tool::new(TOOL_DESCRIPTION, lookup).effect(Effect::Read))
        .agent("worker", Agent::llm(PROMPT).tools([TOOL]).replicas(agents))
        .budget(BudgetSpec { tokens: Some(TOKENS), ..BudgetSpec::default() })
        .edit(|team| team.limits.live_inputs = agents)
        .build()?;
    let start = meter::cpu_time()?;
    for _ in 0..job.repeats() {
        let calls = super::completed(engine.batch((0..agents).map(task))?.await)?.usage.tool_calls;
        ensure!(calls == u64::from(agents) * TOOL_CALLS as u64, "the tool ran {calls} times");
    }
    let micros = (meter::cpu_time()? - start).as_secs_f64() * 1e6;
    let most = alive.most.load(Relaxed);
    ensure!(most == agents, "only {most} of {agents} agents were alive at once");
    Ok(Sample::from([
        (Figure::CpuMicrosPerTask, micros / f64::from(agents) / f64::from(job.repeats())),
        (Figure::PeakMebibytes, meter::peak_mebibytes()?),
    ]))
}

fn reply(turn: &Turn, alive: &Alive) -> Step {
    if turn.number() == 0 {
        alive.most.fetch_max(alive.now.fetch_add(1, Relaxed) + 1, Relaxed);
    }
    if turn.number() < TOOL_CALLS {
        return Step::call(TOOL, json!({"query": format!("item-{}", turn.number())}));
    }
    alive.now.fetch_sub(1, Relaxed);
    Step::say("Done.")
}
