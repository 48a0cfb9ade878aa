//! Writes one input's events. All that is queued during one write goes into the next.

use std::{sync::Arc, time::Duration};

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use remuda_journal::JournalError;
use remuda_types::{Event, EventKind, RunId};
use tokio::{
    sync::{Notify, oneshot},
    time::{Instant, timeout},
};
use tokio_util::sync::CancellationToken;

use crate::{Cluster, Result, course::events_of, encode, subjects, tape::Tape};

/// Events that nobody waits for are written after this long.
const LINGER: Duration = Duration::from_millis(50);
/// A write that took longer, as when the process was frozen, says little of who has the input now.
const FRESH: Duration = Duration::from_secs(1);

type Waiter = oneshot::Sender<Result<()>>;

#[derive(Default)]
struct State {
    queued: Vec<Arc<Event>>,
    waiters: Vec<Waiter>,
    is_closing: bool,
    /// Nothing later is stored, so the tape has no gaps.
    failure: Option<JournalError>,
}

/// The right to write one tape, until another node writes to it.
#[derive(Default)]
pub(crate) struct Writer {
    state: Mutex<State>,
    queued: Notify,
    urgent: Notify,
    /// Thrown when it has written its last.
    pub(crate) ended: CancellationToken,
}

impl Writer {
    /// A writer for the `tape` of `key`, which has been read to its end and has so many `events`.
    pub(crate) fn start(
        cluster: &Cluster,
        key: &RunId,
        tape: Tape,
        events: u64,
        holder: String,
    ) -> Arc<Self> {
        let (writer, run) = (Arc::new(Self::default()), subjects::run_and_input(key).0);
        let pen = Pen { cluster: cluster.clone(), run, tape, events, holder };
        cluster.0.threads.spawn(writer.clone().serve(pen));
        writer
    }

    pub(crate) fn append(&self, event: &Arc<Event>) {
        let state = &mut *self.state.lock();
        if state.failure.is_none() {
            state.queued.push(event.clone());
            self.queued.notify_one();
        }
    }

    pub(crate) fn acknowledge(&self) -> BoxFuture<'static, Result<()>> {
        let ((waiter, stored), state) = (oneshot::channel(), &mut *self.state.lock());
        match &state.failure {
            Some(failure) => drop(waiter.send(Err(failure.clone()))),
            None => state.waiters.push(waiter),
        }
        self.hurry();
        Box::pin(async { stored.await.unwrap_or(Err(JournalError("its writer has ended".into()))) })
    }

    /// Writes what is queued, and lets the tape go.
    pub(crate) fn close(&self) {
        self.state.lock().is_closing = true;
        self.hurry();
    }

    pub(crate) fn is_closing(&self) -> bool {
        self.state.lock().is_closing
    }

    pub(crate) fn failure(&self) -> Option<JournalError> {
        self.state.lock().failure.clone()
    }

    fn hurry(&self) {
        self.queued.notify_one();
        self.urgent.notify_waiters();
    }

    async fn serve(self: Arc<Self>, mut pen: Pen) {
        let _ends = self.ended.clone().drop_guard();
        loop {
            self.queued.notified().await;
            let urgent = self.urgent.notified();
            if !self.is_closing() && self.state.lock().waiters.is_empty() {
                drop(timeout(LINGER, urgent).await);
            }
            let (events, waiters, is_closing) = {
                let State { queued, waiters, is_closing, .. } = &mut *self.state.lock();
                (std::mem::take(queued), std::mem::take(waiters), *is_closing)
            };
            let written = pen.write(&events, !waiters.is_empty(), is_closing).await;
            let state = &mut *self.state.lock();
            state.failure = written.clone().err();
            let is_last = is_closing || written.is_err();
            let later = if is_last { std::mem::take(&mut state.waiters) } else { Vec::new() };
            waiters.into_iter().chain(later).for_each(|waiter| drop(waiter.send(written.clone())));
            if is_last {
                return;
            }
        }
    }
}

struct Pen {
    cluster: Cluster,
    run: RunId,
    tape: Tape,
    events: u64,
    holder: String,
}

impl Pen {
    async fn write(
        &mut self,
        events: &[Arc<Event>],
        is_awaited: bool,
        is_last: bool,
    ) -> Result<()> {
        if let Some((due, event)) =
            (self.events..).zip(events).find(|(due, event)| event.seq != *due)
        {
            let (run, seq) = (&self.run, event.seq);
            return Err(JournalError(format!(
                "the run {run} gave event {seq} where {due} was due"
            )));
        }
        let is_over =
            events.last().is_some_and(|last| matches!(last.kind, EventKind::RunFinished { .. }));
        let (is_held, lets_go) = (self.tape.reader.holder.is_some(), is_last || is_over);
        if events.is_empty() && !(is_held && is_last) {
            return Ok(());
        }
        // First, so that every call which is held can be found by its id.
        for event in events {
            if let EventKind::ApprovalRequested { request, .. } = &event.kind {
                let (subject, run) =
                    (subjects::named("state.held", &request.id), encode(&self.run)?);
                while let Err(error) = self.cluster.put(&subject, run.clone()).await {
                    self.cluster.warn(error);
                }
            }
        }
        let mut began = Instant::now();
        self.append(events, lets_go).await?;
        while is_awaited
            && !lets_go
            && std::mem::replace(&mut began, Instant::now()).elapsed() > FRESH
        {
            self.append(&[], false).await?;
        }
        self.events += events.len() as u64;
        self.cluster.hint(subjects::named("moved", &self.run.0)).await;
        events.iter().for_each(|event| self.forget_held(&event.kind));
        Ok(())
    }

    /// Tries for as long as it takes: results that it holds would otherwise be lost to a short outage.
    async fn append(&mut self, events: &[Arc<Event>], lets_go: bool) -> Result<()> {
        let (bytes, holder) = (encode(&events)?, Some(self.holder.clone()).filter(|_| !lets_go));
        let mut is_stored = self.tape.append(bytes, holder.as_deref()).await;
        while let Err(error) = is_stored {
            self.cluster.warn(error);
            is_stored = self.retry(events, holder.as_deref()).await;
        }
        let taken =
            || JournalError(format!("another node has taken over this input of {}", self.run));
        is_stored?.then_some(()).ok_or_else(taken)
    }

    /// After a write that may have been stored, wholly or in part.
    async fn retry(&mut self, events: &[Arc<Event>], holder: Option<&str>) -> Result<bool> {
        let mut tape = self.cluster.tape(self.tape.subject.clone(), self.tape.last());
        let (records, own) = (tape.read().await?, Some(&*self.holder));
        let is_own =
            |record| events_of(record).is_ok_and(|it| it.iter().eq(events.iter().map(|it| &**it)));
        let is_stored = matches!(&records[..], [only] if !only.bytes.is_empty() && is_own(only));
        if tape.last() > self.tape.last() {
            if !is_stored && !records.is_empty()
                || ![own, holder].contains(&tape.reader.holder.as_deref())
            {
                return Ok(false);
            }
            self.tape = tape;
        }
        Ok(is_stored || self.tape.append(encode(&events)?, holder).await?)
    }

    /// An id that stays only has its run read in vain.
    fn forget_held(&self, event: &EventKind) {
        if let EventKind::ApprovalDecided { id, .. } | EventKind::ApprovalWithdrawn { id, .. } =
            event
        {
            let (cluster, subject) = (self.cluster.clone(), subjects::named("state.held", id));
            tokio::spawn(async move { cluster.erase(&cluster.0.latest, &subject).await });
        }
    }
}
