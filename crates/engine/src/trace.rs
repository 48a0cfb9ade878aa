//! Where a tracer joins a run. It is shown the events, and the engine passes the ids of its spans on.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use remuda_journal::Journal;
use remuda_team::Team;
use remuda_types::{Event, RunId, SpanOf, TraceContext, Tracing};

use crate::worker::Worker;

/// Is shown each event of a session, in order and under the run's lock, so it must not wait.
pub type Observer = Box<dyn FnMut(&Event) + Send>;

/// A session that is about to begin.
pub struct Traced<'a> {
    /// Its run.
    pub run: &'a RunId,
    /// Its team.
    pub team: &'a Team,
    /// How the run is traced.
    pub tracing: &'a Tracing,
    /// Where the run's events are kept.
    pub journal: Option<&'a Arc<dyn Journal>>,
    /// Whether that holds earlier sessions of the run.
    pub is_resumed: bool,
}

/// Turns runs into spans. Unlike a subscriber, it misses no event.
pub trait Tracer: Send + Sync + 'static {
    /// How to trace a new run, whose caller may have named a `parent`.
    fn tracing(&self, parent: Option<TraceContext>) -> Tracing;

    /// Whether spans leave the process, so that providers and tools should be told their ids.
    fn exports(&self) -> bool;

    /// What is to be shown the events of `session`.
    fn observe(&self, session: Traced<'_>) -> Observer;

    /// If more work would make spans faster than they are taken: a wait until it would not.
    fn congestion(&self) -> Option<BoxFuture<'static, ()>>;
}

impl Worker {
    /// The span that stands for `what`, if the run's spans are exported.
    pub(crate) fn span(&self, what: SpanOf) -> Option<TraceContext> {
        Some(self.frame.tree.run.log.span_names.get()?.context(what))
    }

    /// A wait for the tracer, in which the task's clocks stand still.
    pub(crate) fn congestion(&self) -> Option<BoxFuture<'_, ()>> {
        let relief = self.engine().tracer.as_ref()?.congestion()?;
        Some(Box::pin(async {
            let _idle = self.idle();
            relief.await;
        }))
    }
}
