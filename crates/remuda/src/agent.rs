//! Agents, built in code.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use remuda_engine::NativeAgent;
use remuda_team::{AgentSpec, OnFailure, QuotaSpec, UntilSpec};
use schemars::JsonSchema;
use tokio::sync::Mutex;

use crate::{Task, tool::schema_of};

/// Whatever made an agent written in Rust fail. Its caller reads the message.
pub type Failure = Box<dyn std::error::Error + Send + Sync>;

/// An agent that keeps state, and so takes one task at a time.
///
/// It has the worst label that it has ever received, in any run. A wait on it that would close a
/// cycle is refused.
pub trait Stateful: Send + 'static {
    /// Does one task. The future is dropped if the task is cancelled.
    fn work(&mut self, task: Task) -> impl Future<Output = Result<String, Failure>> + Send;
}

/// A role in a team, played by a model or by Rust code.
#[must_use]
pub struct Agent {
    pub(crate) spec: AgentSpec,
    pub(crate) code: Option<Arc<dyn NativeAgent>>,
}

impl Agent {
    /// An agent that a model drives, with `prompt` as the start of its system message.
    pub fn llm(prompt: impl Into<String>) -> Self {
        AgentSpec { prompt: prompt.into(), ..AgentSpec::default() }.into()
    }

    /// An agent that is an async function. Its tasks run side by side, up to its replicas.
    ///
    /// Labels follow only what passes through the [`Task`], so the function must not carry data from
    /// one task to another. Use [`stateful`](Self::stateful) for that.
    pub fn function<Work>(function: impl Fn(Task) -> Work + Send + Sync + 'static) -> Self
    where
        Work: Future<Output = Result<String, Failure>> + Send + 'static,
    {
        Self::native(Function(function))
    }

    /// An agent that keeps `state` for as long as the engine lives. It has one replica.
    pub fn stateful(state: impl Stateful) -> Self {
        Self::native(WithState(Mutex::new(state)))
    }

    fn native(code: impl NativeAgent) -> Self {
        Self {
            spec: AgentSpec { native: true, ..AgentSpec::default() },
            code: Some(Arc::new(code)),
        }
    }

    /// Sets what its callers are told about it.
    pub fn description(self, description: impl Into<String>) -> Self {
        self.edit(|spec| spec.description = Some(description.into()))
    }

    /// Names its model, in place of `default`.
    pub fn model(self, model: impl Into<String>) -> Self {
        self.edit(|spec| spec.model = Some(model.into()))
    }

    /// Grants it tools. `*` matches any run of characters.
    pub fn tools(self, tools: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.edit(|spec| spec.tools.extend(tools.into_iter().map(Into::into)))
    }

    /// Sets how many of its tasks may work at once.
    pub fn replicas(self, replicas: u32) -> Self {
        self.edit(|spec| spec.replicas = replicas)
    }

    /// Requires its answer to be the JSON of a `T`.
    pub fn returns<T: JsonSchema>(self) -> Self {
        self.edit(|spec| spec.returns = Some(schema_of::<T>()))
    }

    /// Makes it done only when `tool` succeeds, within so many rounds.
    pub fn until(self, tool: impl Into<String>, max_rounds: u32) -> Self {
        let until = UntilSpec { tool: tool.into(), max_rounds, ..UntilSpec::default() };
        self.edit(|spec| spec.until = Some(Box::new(until)))
    }

    /// Sets what its own calls may use in one run.
    pub fn quota(self, quota: QuotaSpec) -> Self {
        self.edit(|spec| spec.quota = Some(Box::new(quota)))
    }

    /// Sets what each of its tasks may use, with all the work that it sends to others.
    pub fn task_quota(self, quota: QuotaSpec) -> Self {
        self.edit(|spec| spec.task_quota = Some(Box::new(quota)))
    }

    /// Sets what happens when one of its tasks fails, stalls or panics.
    pub fn on_failure(self, on_failure: OnFailure) -> Self {
        self.edit(|spec| spec.on_failure = on_failure)
    }

    /// Changes any key that a team file can set on an agent.
    pub fn edit(mut self, change: impl FnOnce(&mut AgentSpec)) -> Self {
        change(&mut self.spec);
        self
    }
}

impl From<AgentSpec> for Agent {
    fn from(spec: AgentSpec) -> Self {
        Self { spec, code: None }
    }
}

struct Function<F>(F);

impl<F, Work> NativeAgent for Function<F>
where
    F: Fn(Task) -> Work + Send + Sync + 'static,
    Work: Future<Output = Result<String, Failure>> + Send + 'static,
{
    fn work(&self, task: Task) -> BoxFuture<'_, Result<String, String>> {
        Box::pin(async move { (self.0)(task).await.map_err(|error| error.to_string()) })
    }

    fn keeps_state(&self) -> bool {
        false
    }
}

/// The lock only gives the one replica its `&mut`; nobody waits on it.
struct WithState<S>(Mutex<S>);

impl<S: Stateful> NativeAgent for WithState<S> {
    fn work(&self, task: Task) -> BoxFuture<'_, Result<String, String>> {
        Box::pin(
            async move { self.0.lock().await.work(task).await.map_err(|error| error.to_string()) },
        )
    }

    fn keeps_state(&self) -> bool {
        true
    }
}
