//! The swarm, through the public library: each call passes the budget and the gate.

use std::{convert::Infallible, future::ready, sync::Arc};

use anyhow::Result;
use remuda::{Agent, Effect, Model, SqliteJournal, Team, Telemetry, Tool, spec::BudgetSpec};
use remuda_workloads::{
    Sample, Workload,
    swarm::{KEY_VARIABLE, MODEL, PROMPT, Swarm, TOOL, TOOL_DESCRIPTION, base_url},
};

/// Every call reserves from this pool and settles with it, but none has to wait.
pub(super) const TOKENS: u64 = 1_000_000_000_000;

#[derive(serde::Deserialize, schemars::JsonSchema)]
pub(super) struct Lookup {
    /// What to find.
    pub(super) query: String,
}

pub(super) async fn measure((swarm, port): (Swarm, u16)) -> Result<Sample> {
    let (agents, swarm) = (swarm.agents(), Arc::new(swarm));
    let mut model = Model::openai_chat(MODEL)
        .base_url(base_url(port))
        .stream(swarm.is_streamed())
        .concurrency(agents);
    if std::env::var_os(KEY_VARIABLE).is_some() {
        model = model.api_key_env(KEY_VARIABLE);
    }
    let lookup = Tool::new(TOOL_DESCRIPTION, {
        let swarm = swarm.clone();
        move |Lookup { query }| ready(Ok::<_, Infallible>(swarm.lookup(&query)))
    });
    let team = Team::new("swarm")
        .model("default", model)
        .tool(TOOL, lookup.effect(Effect::Read))
        .agent("worker", Agent::llm(PROMPT).tools([TOOL]).replicas(agents))
        .budget(BudgetSpec { tokens: Some(TOKENS), ..BudgetSpec::default() })
        .edit(|team| team.limits.live_inputs = agents);
    let is_journalled = swarm.job().workload == Workload::RecordedSwarm;
    let state = is_journalled.then(tempfile::tempdir).transpose()?;
    let journal = state.as_ref().map(SqliteJournal::open).transpose()?;
    let endpoint = [("OTEL_EXPORTER_OTLP_ENDPOINT", format!("http://127.0.0.1:{port}"))];
    let telemetry = swarm.is_traced().then(|| Telemetry::from_variables(endpoint)).transpose()?;
    let team = journal.into_iter().fold(team, Team::journal);
    let engine = telemetry.iter().cloned().fold(team, Team::telemetry).build()?;
    let wave = async |tasks| {
        let results = super::completed(engine.batch(tasks)?.await)?.results;
        if let Some(telemetry) = &telemetry {
            telemetry.flush().await;
        }
        Ok(results.iter().filter_map(|result| result.output.as_deref().map(Into::into)).collect())
    };
    swarm.measure(wave).await
}
