//! The swarm on autoagents: a ReAct agent for each task, all on one client.

use std::sync::{Arc, OnceLock};

use anyhow::Result;
use autoagents::{
    core::{
        agent::AgentDeriveT,
        tool::{ToolCallError, ToolT},
    },
    llm::backends::openai::{OpenAI, OpenAIApiMode},
    prelude::*,
};
use futures_util::TryStreamExt;
use remuda_workloads::{
    Sample,
    swarm::{KEY_VARIABLE, MODEL, PROMPT, Swarm, TOOL, TOOL_DESCRIPTION, base_url},
};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::task::JoinSet;

/// The macros build the tool, so it can hold nothing of its own.
static SWARM: OnceLock<Swarm> = OnceLock::new();

#[derive(Debug, Deserialize, Serialize, ToolInput)]
struct Query {
    #[input(description = "What to find.")]
    query: String,
}

#[tool(name = "lookup", description = "Finds the fact for a query.", input = Query)]
struct Lookup {}

#[async_trait::async_trait]
impl ToolRuntime for Lookup {
    async fn execute(&self, arguments: Value) -> Result<Value, ToolCallError> {
        let Query { query } = serde_json::from_value(arguments)?;
        Ok(SWARM.wait().lookup(&query).into())
    }
}

#[agent(
    name = "worker",
    description = "You are one worker among many. Gather facts with the lookup tool, and then answer briefly.",
    tools = [Lookup]
)]
#[derive(AgentHooks, Clone, Default)]
struct Worker {}

pub(crate) async fn measure(swarm: Swarm, port: u16) -> Result<Sample> {
    // The macros take only literals.
    anyhow::ensure!(
        [Lookup {}.name(), Lookup {}.description(), Worker {}.description()]
            == [TOOL, TOOL_DESCRIPTION, PROMPT],
        "the tool or the prompt differs from the workload's"
    );
    let swarm = SWARM.get_or_init(|| swarm);
    let model = LLMBuilder::<OpenAI>::new()
        .api_mode(OpenAIApiMode::ChatCompletions)
        .base_url(base_url(port))
        .api_key(std::env::var(KEY_VARIABLE)?)
        .model(MODEL)
        .build()?;
    let wave = async |tasks: Vec<String>| {
        let agents = tasks.into_iter().map(|task| work(model.clone(), swarm, task));
        agents.collect::<JoinSet<_>>().join_all().await.into_iter().collect()
    };
    swarm.measure(wave).await
}

async fn work(model: Arc<OpenAI>, swarm: &Swarm, task: String) -> Result<String> {
    let turns = swarm.tool_calls + 1;
    let whole_history = Box::new(SlidingWindowMemory::new(2 * turns + 2));
    let agent = AgentBuilder::<_, DirectAgent>::new(ReActAgent::with_max_turns(Worker {}, turns));
    let handle = agent.llm(model).memory(whole_history).stream(swarm.is_streamed()).build().await?;
    if !swarm.is_streamed() {
        return Ok(handle.agent.run(Task::new(task)).await?);
    }
    // The last item is the whole answer.
    let pieces = handle.agent.run_stream(Task::new(task)).await?;
    Ok(pieces.try_fold(String::new(), async |_, piece| Ok(piece)).await?)
}
