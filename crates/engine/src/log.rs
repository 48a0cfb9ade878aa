//! A run's one stream of events, and its readers.

use std::{
    collections::VecDeque,
    sync::{Arc, OnceLock},
    time::Duration,
};

use parking_lot::Mutex;
use remuda_journal::{InputReport, JournalError, Lease, Summary};
use remuda_models::Draft;
use remuda_types::{Event, EventKind, Origin, Outcome, RunId, SpanNames, Tracing};
use tokio::{sync::Notify, time::Instant};

use crate::{Line, Observer, Probe, Traced, alerts::Alerts, engine::Shared};

/// A subscriber that falls further behind than this reads from the journal, or misses events.
const RECENT_EVENTS: usize = 65_536;
const EVENTS_PER_READ: usize = 256;

#[derive(Default)]
struct State {
    started: Option<Instant>,
    /// The time of the last event of the earlier sessions.
    before: Duration,
    count: u64,
    summary: Summary,
    alerts: Alerts,
    /// Kept only for a run that has a subscriber.
    recent: Option<VecDeque<Arc<Event>>>,
    observer: Option<Observer>,
    closed: bool,
}

pub(crate) struct Log {
    pub(crate) run: RunId,
    /// Set for a part, whose events the journal keeps apart from those of its run's other inputs.
    pub(crate) part: OnceLock<RunId>,
    /// Set only for a run whose answer somebody watches being written.
    pub(crate) draft: OnceLock<Draft>,
    /// Set if its spans are exported.
    pub(crate) span_names: OnceLock<SpanNames>,
    engine: Arc<Shared>,
    state: Mutex<State>,
    changed: Notify,
    probe: OnceLock<Arc<dyn Probe>>,
}

impl Log {
    pub(crate) fn new(run: RunId, engine: Arc<Shared>) -> Self {
        Self {
            run,
            part: OnceLock::new(),
            span_names: OnceLock::new(),
            draft: OnceLock::new(),
            engine,
            state: Mutex::default(),
            changed: Notify::new(),
            probe: OnceLock::new(),
        }
    }

    /// The log of a run that has `count` events so far, the last of them `at` this time.
    pub(crate) fn after(self, summary: Summary, count: u64, at: Duration) -> Self {
        Self { state: Mutex::new(State { summary, count, before: at, ..State::default() }), ..self }
    }

    /// The name of its events in the journal.
    pub(crate) fn key(&self) -> &RunId {
        self.part.get().unwrap_or(&self.run)
    }

    pub(crate) fn count(&self) -> u64 {
        self.state.lock().count
    }

    /// Gives every event to `probe`.
    pub(crate) fn probe_with(&self, probe: Arc<dyn Probe>) {
        self.probe.get_or_init(|| probe);
    }

    /// Leaves its probe the only one to hear of most results.
    pub(crate) fn forget_results(&self) {
        self.state.lock().summary.forget_results();
    }

    pub(crate) fn waits(&self, task: Origin, line: Line) {
        if let Some(probe) = self.probe.get() {
            probe.waits(task, line);
        }
    }

    /// Whether anything but the run's own totals reads its events.
    pub(crate) fn is_read(&self) -> bool {
        let Shared { journal, tracer, .. } = &*self.engine;
        journal.is_some() || tracer.is_some() || self.state.lock().recent.is_some()
    }

    /// Has the engine's tracer follow the session that begins with the events `lost` and then one more.
    pub(crate) fn trace(&self, tracing: &Tracing, inputs: u64, lost: usize) {
        let Shared { tracer: Some(tracer), team, journal, .. } = &*self.engine else { return };
        let (run, journal, before) = (self.key(), journal.as_ref(), self.count());
        let observer =
            tracer.observe(Traced { run, team, tracing, journal, is_resumed: before > 0 });
        self.state.lock().observer = Some(observer);
        if tracer.exports() {
            let session = before + lost as u64;
            self.span_names.get_or_init(|| SpanNames::new(run, inputs, session, tracing.clone()));
        }
    }

    pub(crate) fn emit(&self, origin: Option<Origin>, kind: EventKind) {
        self.emit_numbered(origin, kind);
    }

    /// Emits an event, and gives its number.
    pub(crate) fn emit_numbered(&self, origin: Option<Origin>, kind: EventKind) -> u64 {
        let state = &mut *self.state.lock();
        let seq = state.count;
        let reopens = matches!(kind, EventKind::RunResumed { .. });
        let mut next = Some(kind).filter(|_| reopens || !state.summary.is_finished());
        let now = Instant::now();
        // As fine as a journal stores it.
        let at = state.before
            + Duration::from_micros((now - *state.started.get_or_insert(now)).as_micros() as u64);
        while let Some(kind) = next {
            let event = Event { seq: state.count, at, origin, kind };
            self.fold(state, &event);
            next = state
                .alerts
                .apply(&self.engine.team, &event, &state.summary)
                .map(EventKind::Alerted);
            self.keep(state, event);
        }
        if origin.is_none() || state.recent.is_some() {
            self.changed.notify_waiters();
        }
        seq
    }

    /// Takes an event that has happened in a cluster for its own next one.
    pub(crate) fn mirror(&self, event: Event) {
        let state = &mut *self.state.lock();
        self.fold(state, &event);
        self.keep(state, event);
        self.changed.notify_waiters();
    }

    /// Has the report of a run that can no longer be followed say why. The run itself may go on.
    pub(crate) fn break_off(&self, Outcome { status, reason, detail, .. }: Outcome) {
        let state = &mut *self.state.lock();
        let kind = EventKind::RunFinished { status, reason, detail };
        state.summary.apply(&Event { seq: state.count, at: state.before, origin: None, kind });
    }

    /// Ends when the journal has more than so many events, which a cluster has yet to give.
    pub(crate) async fn stored_beyond(&self, count: u64) -> Result<(), JournalError> {
        if self.until(|state| (state.count > count).then_some(())).await.is_none() {
            let why = self.summary(|summary| summary.report(self.run.clone()).reason);
            return Err(JournalError(why.as_deref().unwrap_or("the run did not go on").into()));
        }
        self.acknowledged().await
    }

    fn fold(&self, state: &mut State, event: &Event) {
        state.count += 1;
        state.summary.apply(event);
        if let Some(probe) = self.probe.get() {
            probe.event(event);
        }
    }

    fn keep(&self, state: &mut State, event: Event) {
        if self.engine.journal.is_none() && state.recent.is_none() {
            return state.observer.iter_mut().for_each(|observe| observe(&event));
        }
        let event = Arc::new(event);
        if let Some(journal) = &self.engine.journal {
            journal.append(self.key(), &event);
        }
        // After the journal, so that an exporter can wait until what it sends is stored.
        state.observer.iter_mut().for_each(|observe| observe(&event));
        if let Some(recent) = &mut state.recent {
            if recent.len() == RECENT_EVENTS {
                recent.pop_front();
            }
            recent.push_back(event);
        }
    }

    /// Ends when the journal has every event so far.
    pub(crate) async fn acknowledged(&self) -> Result<(), JournalError> {
        match &self.engine.journal {
            Some(journal) => journal.acknowledge(self.key()).await,
            None => Ok(()),
        }
    }

    pub(crate) fn summary<T>(&self, read: impl FnOnce(&Summary) -> T) -> T {
        read(&self.state.lock().summary)
    }

    /// Waits until `read` finds something, or nothing more can come.
    async fn until<T>(&self, mut read: impl FnMut(&State) -> Option<T>) -> Option<T> {
        loop {
            let changed = self.changed.notified();
            {
                let state = self.state.lock();
                let found = read(&state);
                if found.is_some() || state.closed {
                    return found;
                }
            }
            changed.await;
        }
    }

    pub(crate) async fn closed(&self) {
        self.until(|_| None::<()>).await;
    }
}

/// The right to write a run. Readers end when it is dropped, however the run ended.
pub(crate) struct Writer(pub(crate) Arc<Log>, pub(crate) Option<Lease>);

impl Drop for Writer {
    fn drop(&mut self) {
        // First, so that whoever learns of the end can resume the run at once.
        self.1 = None;
        self.0.state.lock().closed = true;
        self.0.changed.notify_waiters();
    }
}

/// A subscription to a run's events. A slow subscriber never slows the run.
pub struct Events {
    log: Arc<Log>,
    next: u64,
    unread: VecDeque<Arc<Event>>,
    missed: u64,
}

impl Events {
    pub(crate) fn new(log: &Arc<Log>) -> Self {
        let state = &mut *log.state.lock();
        state.recent.get_or_insert_default();
        Self { log: log.clone(), next: state.count, unread: VecDeque::new(), missed: 0 }
    }

    /// The next event, or `None` after the last.
    pub async fn next(&mut self) -> Option<Arc<Event>> {
        if self.unread.is_empty() {
            self.unread = self.read().await?;
        }
        let event = self.unread.pop_front()?;
        self.missed += event.seq.saturating_sub(self.next);
        self.next = event.seq + 1;
        Some(event)
    }

    /// How many events were skipped: without a journal to catch up from, those that were more than
    /// 65,536 behind.
    pub fn missed(&self) -> u64 {
        self.missed
    }

    async fn read(&self) -> Option<VecDeque<Arc<Event>>> {
        let from_recent = |state: &State| {
            let recent = state.recent.as_ref()?;
            let skip = self.next.saturating_sub(recent.front()?.seq) as usize;
            let events: VecDeque<_> =
                recent.iter().skip(skip).take(EVENTS_PER_READ).cloned().collect();
            (!events.is_empty()).then_some(events)
        };
        let recent = self.log.until(from_recent).await?;
        let journal = self
            .log
            .engine
            .journal
            .as_ref()
            .filter(|_| recent.front().is_some_and(|first| first.seq > self.next));
        if journal.is_some() {
            // What has left the recent events may still be on its way to the store.
            let _ = self.log.acknowledged().await;
        }
        let stored = journal
            .and_then(|journal| journal.read(self.log.key(), self.next, EVENTS_PER_READ).ok());
        Some(stored.filter(|stored| !stored.is_empty()).map_or(recent, VecDeque::from))
    }
}

/// A run's results in the order in which its inputs end. None is ever missed.
pub struct Results {
    log: Arc<Log>,
    next: usize,
}

impl Results {
    pub(crate) fn new(log: &Arc<Log>) -> Self {
        Self { log: log.clone(), next: 0 }
    }

    /// The next result, or `None` after the last.
    pub async fn next(&mut self) -> Option<InputReport> {
        let result = self.log.until(|state| state.summary.result(self.next).cloned()).await?;
        self.next += 1;
        Some(result)
    }
}
