//! Opening a long stored run. Every input waits for a person, so `resume` rebuilds every conversation.

use anyhow::{Result, ensure};
use remuda::{
    Agent, Effect, History, Model, Resume, SqliteJournal, Status, Step, Team, Tool, Turn,
    spec::BudgetSpec,
};
use remuda_workloads::{Figure, Job, Sample};
use serde_json::json;
use tokio::time::Instant;

use super::swarm::{Lookup, TOKENS};

pub(super) async fn measure(job: Job) -> Result<Sample> {
    let (state, calls) = (tempfile::tempdir()?, u64::from(job.agents()) * u64::from(job.repeats()));
    let open = || SqliteJournal::open(&state);
    let engine = team(job).journal(open()?).build()?;
    let report = engine.batch((0..job.agents()).map(super::name))?.await;
    let made = (report.status, report.usage.model_calls);
    ensure!(made == (Status::Waiting, calls), "the run ended with {made:?}: {:?}", report.reason);
    drop(engine);
    let millis = |since: Instant| since.elapsed().as_secs_f64() * 1e3;

    let started = Instant::now();
    let history = History::read(&open()?, &report.run)?;
    let show = millis(started);
    let usage = history.events().iter().filter_map(|event| event.kind.usage());
    let read: u64 = usage.map(|usage| usage.model_calls).sum();
    ensure!(read == calls, "{read} model calls were read, not {calls}");
    drop(history);

    let started = Instant::now();
    let resumed = team(job).journal(open()?).build()?.resume(&report.run, Resume::default())?;
    let resume = millis(started);
    let again = resumed.await;
    ensure!(again.usage == report.usage, "the resumed run has spent {:?}", again.usage);
    Ok(Sample::from([(Figure::MillisToShow, show), (Figure::MillisToResume, resume)]))
}

fn team(job: Job) -> Team {
    let tool = |effect| {
        let find = async |Lookup { query }| Ok::<_, String>(format!("The fact for {query}."));
        Tool::new("Takes a query.", find).effect(effect)
    };
    let model = Model::scripted(move |turn: &Turn| {
        let is_last = turn.number() + 1 == job.repeats() as usize;
        let query = json!({"query": format!("item-{}", turn.number())});
        Step::call(if is_last { "send" } else { "lookup" }, query)
    });
    let plenty = Some(TOKENS);
    Team::new("journal")
        .model("default", model)
        .tool("lookup", tool(Effect::Read))
        .tool("send", tool(Effect::Send))
        .agent("worker", Agent::llm("Gather facts.").tools(["lookup", "send"]))
        .budget(BudgetSpec {
            tokens: plenty,
            model_calls: plenty,
            tool_calls: plenty,
            ..BudgetSpec::default()
        })
        .edit(|team| {
            (team.limits.live_inputs, team.limits.turns) = (job.agents(), job.repeats() + 1)
        })
}
