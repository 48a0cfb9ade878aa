//! The thread that writes. All that is queued during one commit goes into the next, with one sync.

use std::{
    collections::HashMap,
    sync::{Arc, OnceLock},
    thread::{self, JoinHandle},
    time::Duration,
};

use futures_util::future::BoxFuture;
use indexmap::IndexMap;
use parking_lot::{Condvar, Mutex};
use remuda_types::{Event, RunId};
use rusqlite::Connection;
use tokio::sync::oneshot;

use super::{
    file::{self, Fault, File},
    runs,
};
use crate::JournalError;

/// `append` waits while this many events are queued.
const MOST_QUEUED: usize = 65_536;
/// Events that nobody waits for are committed after this long, or once there are this many.
const LINGER: Duration = Duration::from_millis(5);
const PLENTY: usize = 4096;
/// After a commit that several waited for, the next is put off by this much for each but the first.
/// A commit costs far more than an event in it, and a lone task is never held up.
const REST: Duration = Duration::from_micros(500);
const LONGEST_REST: Duration = Duration::from_millis(10);

type Waiter = oneshot::Sender<Result<(), JournalError>>;
type Failures = Vec<(RunId, JournalError)>;

#[derive(Default)]
struct State {
    /// Each run's events for the next commit, and who waits for them.
    next: IndexMap<RunId, (Vec<Arc<Event>>, Vec<Waiter>)>,
    queued: usize,
    urgent: bool,
    /// Whether it may not even be put off for a rest.
    pressing: bool,
    /// The runs in the commit under way.
    writing: IndexMap<RunId, Vec<Waiter>>,
    /// The runs that have lost an event. Nothing later is stored for them, so they have no gaps.
    failed: HashMap<RunId, JournalError>,
    closed: bool,
}

#[derive(Default)]
struct Queue {
    state: Mutex<State>,
    work: Condvar,
    /// Apart from `work`, so that a rest is not broken by what need not end it.
    rest: Condvar,
    progress: Condvar,
}

pub(super) struct Writer {
    file: File,
    queue: Arc<Queue>,
    /// Started by the first event, since many commands only read.
    thread: OnceLock<Result<JoinHandle<()>, JournalError>>,
}

impl Writer {
    pub(super) fn new(file: File) -> Self {
        Self { file, queue: Arc::default(), thread: OnceLock::new() }
    }

    pub(super) fn append(&self, run: &RunId, event: &Arc<Event>) {
        let thread = self.thread.get_or_init(|| {
            let (queue, file) = (self.queue.clone(), self.file.clone());
            let thread = thread::Builder::new().name("journal".into());
            thread
                .spawn(move || queue.serve(&file))
                .map_err(|e| self.file.error("written", e.into()))
        });
        let mut state = self.queue.state.lock();
        self.queue.progress.wait_while(&mut state, |state| state.queued >= MOST_QUEUED);
        if let Err(error) = thread {
            state.failed.insert(run.clone(), error.clone());
        }
        if state.failed.contains_key(run) {
            return;
        }
        // Mostly the run is that of the event before, which saves hashing its id.
        match state.next.last_mut().filter(|(last, _)| *last == run) {
            Some((_, (events, _))) => events.push(event.clone()),
            None => state.next.entry(run.clone()).or_default().0.push(event.clone()),
        }
        state.queued += 1;
        if state.queued == PLENTY {
            self.queue.press(&mut state);
        } else if state.queued == 1 {
            self.queue.work.notify_one();
        }
    }

    pub(super) fn acknowledge(&self, run: &RunId) -> BoxFuture<'_, Result<(), JournalError>> {
        let State { next, urgent, writing, failed, .. } = &mut *self.queue.state.lock();
        let waiters = match next.get_mut(run) {
            Some((_, waiters)) => {
                if !std::mem::replace(urgent, true) {
                    self.queue.work.notify_one();
                }
                Some(waiters)
            }
            None => writing.get_mut(run),
        };
        let Some(waiters) = waiters else {
            return Box::pin(std::future::ready(failed.get(run).cloned().map_or(Ok(()), Err)));
        };
        let (waiter, stored) = oneshot::channel();
        waiters.push(waiter);
        Box::pin(async {
            let ended = |_| Err(JournalError("the journal's writer has ended".into()));
            stored.await.unwrap_or_else(ended)
        })
    }

    /// Blocks until nothing of `run` is left to write.
    pub(super) fn drain(&self, run: &RunId) {
        let mut state = self.queue.state.lock();
        while state.next.contains_key(run) || state.writing.contains_key(run) {
            if state.next.contains_key(run) {
                self.queue.press(&mut state);
            }
            self.queue.progress.wait(&mut state);
        }
    }

    /// Forgets a failure, for a new holder of the run's lease, who goes on from what is stored.
    pub(super) fn start_afresh(&self, run: &RunId) {
        self.queue.state.lock().failed.remove(run);
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        let mut state = self.queue.state.lock();
        state.closed = true;
        self.queue.press(&mut state);
        drop(state);
        if let Some(Ok(thread)) = self.thread.take() {
            let _ = thread.join();
        }
    }
}

impl Queue {
    fn press(&self, state: &mut State) {
        (state.urgent, state.pressing) = (true, true);
        self.work.notify_one();
        self.rest.notify_one();
    }

    fn serve(&self, file: &File) {
        let (mut connection, mut buffer) = (None, Vec::new());
        while let Some(batch) = self.take() {
            let failures =
                commit(file, &mut connection, &batch, &mut buffer).unwrap_or_else(|fault| {
                    let error = file.error("written", fault);
                    batch.iter().map(|(run, _)| (run.clone(), error.clone())).collect()
                });
            let others = self.finish(failures).saturating_sub(1);
            drop(batch);
            if others > 0 {
                let rest = REST.saturating_mul(others as u32).min(LONGEST_REST);
                let may_rest = |state: &mut State| !state.pressing && !state.closed;
                self.rest.wait_while_for(&mut self.state.lock(), may_rest, rest);
            }
        }
    }

    /// Waits for the next commit's events. There are none once the journal is closed.
    fn take(&self) -> Option<Vec<(RunId, Vec<Arc<Event>>)>> {
        let mut state = self.state.lock();
        self.work.wait_while(&mut state, |state| state.next.is_empty() && !state.closed);
        self.work.wait_while_for(&mut state, |state| !state.urgent && !state.closed, LINGER);
        let State { next, writing, queued, urgent, pressing, .. } = &mut *state;
        (*queued, *urgent, *pressing) = (0, false, false);
        let batch = next.drain(..).map(|(run, (events, waiters))| {
            writing.insert(run.clone(), waiters);
            (run, events)
        });
        self.progress.notify_all();
        Some(batch.collect::<Vec<_>>()).filter(|batch| !batch.is_empty())
    }

    /// Answers those who waited for the commit, and says how many they were.
    fn finish(&self, failures: Failures) -> usize {
        let mut state = self.state.lock();
        for (run, error) in failures {
            if let Some((events, waiters)) = state.next.swap_remove(&run) {
                state.queued -= events.len();
                state.writing.entry(run.clone()).or_default().extend(waiters);
            }
            state.failed.insert(run, error);
        }
        let State { writing, failed, .. } = &mut *state;
        let done: Vec<_> =
            writing.drain(..).map(|(run, waiters)| (failed.get(&run).cloned(), waiters)).collect();
        drop(state);
        self.progress.notify_all();
        let answered = done.iter().map(|(_, waiters)| waiters.len()).sum();
        for (failure, waiters) in done {
            for waiter in waiters {
                let _ = waiter.send(failure.clone().map_or(Ok(()), Err));
            }
        }
        answered
    }
}

/// Stores a batch. A run whose events do not follow its stored ones fails alone.
fn commit(
    file: &File,
    connection: &mut Option<Connection>,
    batch: &[(RunId, Vec<Arc<Event>>)],
    buffer: &mut Vec<u8>,
) -> Result<Failures, Fault> {
    let connection = match connection {
        Some(connection) => connection,
        None => connection.insert(file.writer()?),
    };
    let (transaction, mut failures) = (file::begin(connection)?, Vec::new());
    for (run, events) in batch {
        match runs::extend(&transaction, run, events, buffer) {
            Err(fault @ Fault::Unfit(_)) => {
                failures.push((run.clone(), file.error("written", fault)))
            }
            stored => stored?,
        }
    }
    transaction.commit()?;
    Ok(failures)
}
