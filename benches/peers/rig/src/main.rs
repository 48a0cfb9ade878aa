//! Runs a swarm on rig once, and prints its figures as JSON. All tasks share one agent.

use std::{convert::Infallible, sync::Arc};

use anyhow::{Context, Result, bail};
use clap::Parser;
use futures_util::TryStreamExt;
use remuda_workloads::{
    Job,
    meter::{self, Core},
    swarm::{KEY_VARIABLE, MODEL, PROMPT, Swarm, TOOL, TOOL_DESCRIPTION, base_url},
};
use rig::{AgentBuilder, agent::MultiTurnStreamItem, prelude::*, providers::openai::OpenAIConfig};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::task::JoinSet;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
struct Arguments {
    #[command(flatten)]
    job: Job,
    /// The port of the mock.
    #[arg(long)]
    port: u16,
}

#[derive(Deserialize)]
struct Query {
    query: String,
}

struct Lookup(Arc<Swarm>);

impl Tool for Lookup {
    const NAME: &'static str = TOOL;
    type Args = Query;
    type Output = String;
    type Error = Infallible;

    fn description(&self) -> String {
        TOOL_DESCRIPTION.into()
    }

    fn parameters(&self) -> Value {
        let query = json!({"type": "string", "description": "What to find."});
        json!({"type": "object", "properties": {"query": query}, "required": ["query"]})
    }

    async fn call(&self, _: &mut ToolContext, given: Query) -> Result<String, Infallible> {
        Ok(self.0.lookup(&given.query))
    }
}

fn main() -> Result<()> {
    let Arguments { job, port } = Arguments::parse();
    meter::pin(Core::Client);
    let swarm = Arc::new(Swarm::of(job).context("rig does only swarms")?);
    let runtime = meter::one_thread()?;
    let _entered = runtime.enter();
    let url = base_url(port).trim_end_matches('/').to_owned();
    let client = OpenAIConfig::new(std::env::var(KEY_VARIABLE)?).with_base_url(url).client();
    let agent = AgentBuilder::new(client.chat(MODEL)).preamble(PROMPT);
    let agent = agent.default_max_turns(swarm.tool_calls + 1).tool(Lookup(swarm.clone())).build();
    let (agent, streamed) = (Arc::new(agent), swarm.is_streamed());
    let wave = async |tasks: Vec<String>| {
        let agents = tasks.into_iter().map(|task| work(agent.clone(), task, streamed));
        agents.collect::<JoinSet<_>>().join_all().await.into_iter().collect()
    };
    println!("{}", serde_json::to_string(&runtime.block_on(swarm.measure(wave))?)?);
    Ok(())
}

async fn work(agent: Arc<rig::Agent>, task: String, streamed: bool) -> Result<String> {
    if !streamed {
        return Ok(agent.prompt(task).await?.output().to_string());
    }
    let mut items = agent.prompt(task).stream();
    while let Some(item) = items.try_next().await? {
        if let MultiTurnStreamItem::FinalResponse(answer) = item {
            return Ok(answer.output().to_string());
        }
    }
    bail!("the stream ended with no answer")
}
