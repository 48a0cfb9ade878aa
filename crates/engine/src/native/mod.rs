//! Agents written in Rust. They use the same edges, gate and budget as models do.

mod task;

use std::{
    collections::{HashMap, VecDeque},
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
};

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use remuda_types::{CallResult, EventKind, Message, Outcome, Text};
use tokio::time::sleep;

use self::task::Attempt;
pub use self::task::{CallError, Task};
use crate::{answer::Accepted, deadline::watched, ending::Ending, supervise::Doer, worker::Worker};

/// The code of an agent written in Rust.
pub trait NativeAgent: Send + Sync + 'static {
    /// Does one task, and gives its answer or says what failed.
    fn work(&self, task: Task) -> BoxFuture<'_, Result<String, String>>;

    /// Whether it keeps state from one task to the next. Such an agent holds its replica while it
    /// waits, and has the worst label that it has ever received.
    fn keeps_state(&self) -> bool;
}

/// What outlasts one go at a task.
#[derive(Default)]
struct Record {
    calls: AtomicU32,
    /// For an agent that may be restarted: each call that succeeded, by what it asked.
    succeeded: Mutex<HashMap<String, VecDeque<CallResult>>>,
}

pub(crate) struct Native<'a> {
    worker: &'a Arc<Worker>,
    code: &'a dyn NativeAgent,
    record: Arc<Record>,
    note: Option<Text>,
    answer: Option<Text>,
}

impl<'a> Native<'a> {
    pub(crate) fn new(worker: &'a Arc<Worker>, code: &'a dyn NativeAgent) -> Self {
        Self { worker, code, record: Arc::default(), note: None, answer: None }
    }
}

impl Doer for Native<'_> {
    /// Code has no conversation to go on from, so it starts again and is given the results that it
    /// already had. No call that succeeded is made twice.
    async fn answer(&mut self) -> Result<Accepted, Box<Ending>> {
        let worker = self.worker;
        let attempt =
            Arc::new(Attempt::new(worker.clone(), self.record.clone(), self.note.clone()));
        let ends_calls = attempt.over.clone().drop_guard();
        let work = async { Some(self.code.work(Task(attempt.clone())).await) };
        let flatline = async {
            while let Some(left) = attempt.pulse_left() {
                sleep(left).await;
            }
            None
        };
        let answer = watched(pin!(work), Some(pin!(flatline))).await;
        drop(ends_calls);
        let Some(answer) = answer else {
            let (agent, limit) =
                (worker.name(), humantime::format_duration(worker.limits().heartbeat));
            let detail = format!("`{agent}` made no call and gave no heartbeat for {limit}");
            return Err(Ending::fault("a stall", Outcome::stopped("limits.heartbeat", detail)));
        };
        let failed = |error| {
            attempt
                .obstacle
                .lock()
                .take()
                .unwrap_or_else(|| Ending::fault("an error", Outcome::failed(error)))
        };
        let accepted = worker
            .accept(answer.map_err(failed)?.into())
            .map_err(|rejected| rejected.ending(worker.name()))?;
        self.answer = Some(accepted.text.clone());
        Ok(accepted)
    }

    fn next_call(&mut self) -> u32 {
        self.record.calls.fetch_add(1, Relaxed)
    }

    fn record(&mut self, event: EventKind) {
        match &event {
            EventKind::CallFinished { result, .. } => self.worker.read(result.label),
            EventKind::Told { text, .. } => {
                self.note = Some(text.clone());
                self.record.succeeded.lock().clear();
            }
            _ => {}
        }
        self.worker.frame.emit(event);
    }

    fn history(&self) -> Vec<Message> {
        Vec::new()
    }

    fn finished_so_far(&self) -> Option<Text> {
        self.answer.clone()
    }
}
