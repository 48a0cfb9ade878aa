//! A run, as the calling code holds it.

use std::{
    sync::Arc,
    time::{SystemTime, UNIX_EPOCH},
};

use futures_util::future::BoxFuture;
use remuda_journal::{Progress, Report};
use remuda_types::{Origin, RunId, Text};

use crate::{
    Engine, Events, Input, Results,
    drive::RunCore,
    log::{Log, Writer},
};

/// A run that has not started. Await it for its report, or [`start`](Self::start) it.
#[must_use = "a run does nothing until it is awaited or started"]
pub struct NewRun {
    engine: Engine,
    inputs: Vec<Input>,
    principal: Option<Text>,
    log: Writer,
}

impl NewRun {
    pub(crate) fn new(engine: Engine, inputs: Vec<Input>) -> Self {
        let log = Writer(Arc::new(Log::new(new_id(), engine.0.clone())));
        Self { engine, inputs, principal: None, log }
    }

    /// Names the user that the run acts for.
    pub fn user(self, principal: impl Into<Text>) -> Self {
        Self { principal: Some(principal.into()), ..self }
    }

    /// Subscribes to the run's events, from the first.
    pub fn events(&self) -> Events {
        Events::new(&self.log.0)
    }

    /// Starts the run in the background of the current tokio runtime.
    pub fn start(self) -> Run {
        let Self { engine, inputs, principal, log } = self;
        let core = RunCore::open(engine, log.0.clone(), inputs.len(), principal);
        let run = Run(core.clone());
        tokio::spawn(async move {
            core.drive(inputs).await;
            drop(log);
        });
        run
    }
}

impl IntoFuture for NewRun {
    type Output = Report;
    type IntoFuture = BoxFuture<'static, Report>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async { self.start().report().await })
    }
}

/// A run under way. Dropping it cancels the run.
#[must_use = "dropping a run cancels it"]
pub struct Run(Arc<RunCore>);

impl Run {
    /// The run's id.
    pub fn id(&self) -> &RunId {
        &self.0.log.run
    }

    /// The run at this moment.
    pub fn progress(&self) -> Progress {
        let mut progress = self.0.log.summary(remuda_journal::Summary::progress);
        progress.clock = self.0.clock.elapsed();
        progress
    }

    /// Each input's result as it ends, from the first.
    pub fn results(&self) -> Results {
        Results::new(&self.0.log)
    }

    /// Ends every task, closes their streams and settles their spend. Finished results are kept.
    pub fn cancel(&self) {
        self.0.halt.cancel();
    }

    /// Cancels one task, named as in its events, and all that it has sent. Its caller gets that as a
    /// result and goes on. Says whether the task was still under way.
    pub fn cancel_task(&self, task: Origin) -> bool {
        let tree = self.0.trees.lock().get(&task.input).and_then(std::sync::Weak::upgrade);
        let frame = tree.and_then(|tree| tree.frame(task.task));
        frame.inspect(|frame| frame.cancel()).is_some()
    }

    /// Waits for the run to end. Dropping this future does not cancel the run.
    pub async fn report(&self) -> Report {
        self.0.log.closed().await;
        self.0.log.summary(|summary| summary.report(self.id().clone()))
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        self.cancel();
    }
}

/// The time and then random bits, so that ids sort by age.
fn new_id() -> RunId {
    let millis = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis();
    RunId(format!("{millis:011x}-{:010x}", fastrand::u64(..1 << 40)).into())
}
