//! Joins a [`Telemetry`] to an engine, neither of which knows the other.

use std::sync::{Arc, OnceLock};

use futures_util::future::BoxFuture;
use remuda_engine::{NativeAgent, Observer, Setup, Task, Traced, Tracer};
use remuda_telemetry::{Roster, Telemetry, within};
use remuda_tools::{CallKey, Handler, ToolError};
use remuda_types::{TraceContext, Tracing};
use serde_json::Value;

/// Has `telemetry` follow the engine's runs, unless nothing would come of that.
pub(crate) fn join(mut setup: Setup, telemetry: Telemetry) -> Setup {
    if telemetry.exports_spans() {
        for tool in setup.tools.values_mut() {
            *tool = Arc::new(Nested(tool.clone()));
        }
        for agent in setup.agents.values_mut() {
            *agent = Arc::new(Nested(agent.clone()));
        }
    }
    if telemetry.is_on() {
        setup.tracer = Some(Arc::new(Joined(telemetry, OnceLock::new())));
    }
    setup
}

struct Joined(Telemetry, OnceLock<Arc<Roster>>);

impl Tracer for Joined {
    fn tracing(&self, parent: Option<TraceContext>) -> Tracing {
        self.0.tracing(parent)
    }

    fn exports(&self) -> bool {
        self.0.exports_spans()
    }

    fn observe(&self, Traced { run, team, tracing, journal, is_resumed }: Traced<'_>) -> Observer {
        let roster = self.1.get_or_init(|| Arc::new(self.0.roster(team))).clone();
        Box::new(self.0.observer(run, roster, tracing, journal, is_resumed))
    }

    fn congestion(&self) -> Option<BoxFuture<'static, ()>> {
        self.0.congestion().map(|relief| Box::pin(relief) as _)
    }
}

/// Code whose own spans go beneath that of its call or task.
struct Nested<T: ?Sized>(Arc<T>);

impl Handler for Nested<dyn Handler> {
    fn call(
        &self,
        arguments: Value,
        key: &CallKey,
    ) -> BoxFuture<'static, Result<String, ToolError>> {
        let Some(span) = &key.trace else { return self.0.call(arguments, key) };
        Box::pin(within(span, || self.0.call(arguments, key)))
    }
}

impl NativeAgent for Nested<dyn NativeAgent> {
    fn work(&self, task: Task) -> BoxFuture<'_, Result<String, String>> {
        let Some(span) = task.span() else { return self.0.work(task) };
        Box::pin(within(&span, || self.0.work(task)))
    }

    fn keeps_state(&self) -> bool {
        self.0.keeps_state()
    }
}
