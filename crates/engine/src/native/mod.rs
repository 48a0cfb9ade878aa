//! Agents written in Rust. They use the same edges, gate and budget as models do.

mod relay;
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
use remuda_types::{CallResult, CallStatus, EventKind, Message, Outcome, Text};
use tokio::time::sleep;

pub(crate) use self::relay::Relay;
use self::task::Attempt;
pub use self::task::{CallError, Task};
use crate::{
    answer::Accepted, deadline::watched, ending::Ending, past::PastTask, supervise::Doer,
    tree::is_shortcoming, worker::Worker,
};

/// The code of an agent written in Rust.
pub trait NativeAgent: Send + Sync + 'static {
    /// Does one task, and gives its answer or says what failed.
    fn work(&self, task: Task) -> BoxFuture<'_, Result<String, String>>;

    /// Whether it keeps state from one task to the next. Such an agent holds its replica while it
    /// waits, and has the worst label that it has ever received.
    fn keeps_state(&self) -> bool;
}

/// A call's name and arguments.
type Asked = (Text, Text);

/// Calls that were made before: the number of each, and its result unless it is still open.
type Known = HashMap<Asked, VecDeque<(u32, Option<CallResult>)>>;

/// What outlasts one go at a task.
#[derive(Default)]
struct Record {
    calls: AtomicU32,
    /// For an agent that may be restarted: each call that succeeded.
    succeeded: Mutex<Known>,
}

pub(crate) struct Native<'a> {
    worker: &'a Arc<Worker>,
    code: &'a dyn NativeAgent,
    record: Arc<Record>,
    /// The calls of an earlier session, for the first go of this one.
    earlier: Option<Known>,
    last: Option<Arc<Attempt>>,
    note: Option<Text>,
    answer: Option<Text>,
}

impl<'a> Native<'a> {
    pub(crate) fn new(worker: &'a Arc<Worker>, code: &'a dyn NativeAgent) -> Self {
        Self {
            worker,
            code,
            record: Arc::default(),
            earlier: None,
            last: None,
            note: None,
            answer: None,
        }
    }
}

impl Doer for Native<'_> {
    /// Code has no conversation to go on from, so it starts again and is given the results that it
    /// already had. No call that succeeded is made twice.
    async fn answer(&mut self) -> Result<Accepted, Box<Ending>> {
        let worker = self.worker;
        // A go that panicked or stalled may have left a call open, which another go must not hide.
        let left_open = self.last.take().and_then(|last| last.obstacle.lock().take());
        left_open.filter(|ending| is_shortcoming(&ending.outcome)).map_or(Ok(()), Err)?;
        let known = self.earlier.take().unwrap_or_else(|| self.record.succeeded.lock().clone());
        let attempt =
            Arc::new(Attempt::new(worker.clone(), self.record.clone(), known, self.note.clone()));
        self.last = Some(attempt.clone());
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
        // Code that answers without waiting has not noticed that its calls were cut off.
        worker.frame.halt.cause().cloned().map_or(Ok(()), Err)?;
        let Some(answer) = answer else {
            let (agent, limit) =
                (worker.name(), humantime::format_duration(worker.limits().heartbeat));
            let detail = format!("`{agent}` made no call and gave no heartbeat for {limit}");
            return Err(Ending::fault("a stall", Outcome::stopped("limits.heartbeat", detail)));
        };
        let text: Text = match (answer, attempt.obstacle.lock().take()) {
            // An answer that does without work which a resume could still do is a partial one.
            (Ok(text), Some(mut ending)) if is_shortcoming(&ending.outcome) => {
                ending.outcome.output = Some(text.into());
                return Err(ending);
            }
            (Ok(text), _) => text.into(),
            (Err(error), obstacle) => {
                return Err(
                    obstacle.unwrap_or_else(|| Ending::fault("an error", Outcome::failed(error)))
                );
            }
        };
        let accepted = worker.accept(text).map_err(|rejected| rejected.ending(worker.name()))?;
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

    fn recall(&mut self, past: &mut PastTask) {
        self.worker.read(past.read());
        self.record.calls.store(past.next_call(), Relaxed);
        self.note = past.events.iter().rev().find_map(|event| match event {
            EventKind::Told { text, .. } => Some(text.clone()),
            _ => None,
        });
        let (earlier, mut succeeded) =
            (self.earlier.insert(Known::new()), self.record.succeeded.lock());
        for (&number, call) in past
            .calls
            .range(past.first_of_round..)
            .filter(|(number, _)| Some(**number) != past.check)
        {
            let arguments = call.written.as_ref().unwrap_or(&call.arguments);
            let (asked, entry) =
                ((call.name.clone(), arguments.clone()), (number, call.result.clone()));
            let is_ok = call.result.as_ref().map(|result| result.status == CallStatus::Ok);
            if is_ok == Some(true) {
                succeeded.entry(asked.clone()).or_default().push_back(entry.clone());
            }
            // Given the same errors again, code that failed would only fail again.
            if number >= past.first_of_go || is_ok != Some(false) {
                earlier.entry(asked).or_default().push_back(entry);
            }
        }
    }

    fn history(&self) -> Vec<Message> {
        Vec::new()
    }

    fn finished_so_far(&self) -> Option<Text> {
        self.answer.clone()
    }
}
