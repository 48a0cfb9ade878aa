//! The star and idle agents in a whole engine, where each request is a task with its own events,
//! label, budget scope and cancellation.

use std::sync::Arc;

use anyhow::Result;
use futures_util::{TryStreamExt, stream::FuturesUnordered};
use remuda::{Agent, Edge, Engine, Task, Team, Text};
use remuda_workloads::{
    Job, Sample,
    actors::{PAYLOAD_BYTES, Tally, star_messages, weigh},
};

/// The default limit on an input's live tasks is above this.
const MOST_AT_ONCE: usize = 1_000;

pub(super) async fn star(job: Job) -> Result<Sample> {
    let tally = Tally::new(1);
    supervise(job, &engine(job, tally.clone())?, &tally).await
}

pub(super) async fn idle(job: Job) -> Result<Sample> {
    let tally = Tally::new(1);
    let (engine, sample) = weigh(job, async || engine(job, tally.clone())).await?;
    supervise(job, &engine, &tally).await?;
    Ok(sample)
}

async fn supervise(job: Job, engine: &Engine, tally: &Tally) -> Result<Sample> {
    let run = async { super::completed(engine.run("1".repeat(PAYLOAD_BYTES)).await) };
    Ok(tokio::try_join!(biased; tally.rate(star_messages(job), || ()), run)?.0)
}

/// A supervisor, and workers that each have an edge from it and answer with a digit of their task.
fn engine(job: Job, tally: Arc<Tally>) -> Result<Engine> {
    let supervisor = Agent::function(move |task| rounds(job, task, tally.clone()));
    let mut team = Team::new("star").agent("supervisor", supervisor);
    for name in (0..job.agents()).map(super::name) {
        let worker = Agent::function(async |task: Task| {
            Ok(task.text().get(..1).unwrap_or_default().to_owned())
        });
        team = team.agent(&name, worker).edge(Edge::delegate("supervisor", name));
    }
    let messages = job.agents().saturating_mul(job.repeats());
    Ok(team.edit(|team| team.limits.messages = messages).build()?)
}

async fn rounds(job: Job, task: Task, tally: Arc<Tally>) -> Result<String, remuda::Failure> {
    let names: Vec<_> = (0..job.agents()).map(super::name).collect();
    let (payload, mut deliveries) = (Text::from(task.text()), 0);
    for _ in 0..job.repeats() {
        for names in names.chunks(MOST_AT_ONCE) {
            let mut replies: FuturesUnordered<_> =
                names.iter().map(|name| task.delegate(name, payload.clone())).collect();
            while let Some(reply) = replies.try_next().await? {
                deliveries += 2 * reply.parse::<u64>()?;
            }
        }
    }
    tally.report(deliveries);
    Ok("Done.".into())
}
