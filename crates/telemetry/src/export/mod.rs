//! Export over OTLP, metrics and logs.
//!
//! Each span is encoded as it ends (`observer`, `encode`) and waits as bytes (`queue`) for a thread of
//! its own (`courier`, `transport`). OpenTelemetry's own exporter is not used: its queue drops what a
//! burst brings, and it does not say what a receiver turned down, so no loss could be counted.

mod bridge;
mod content;
mod courier;
mod encode;
mod grpc;
mod logs;
mod metrics;
mod names;
mod observer;
mod proto;
mod queue;
mod roster;
mod series;
mod settings;
mod transport;

use std::{fmt, sync::Arc, time::Duration};

use remuda_journal::Journal;
use remuda_policy::Fingerprint;
use remuda_team::Team;
use remuda_types::{Event, RunId, TraceContext, Tracing};
use tracing_subscriber::{Layer, registry::LookupSpan};

pub use self::{bridge::within, queue::Delivery, roster::Roster, settings::SettingError};
use self::{metrics::Metrics, observer::Observer, queue::Queue, settings::Settings};

/// Where the spans, metrics and logs of runs go. Clones share one queue and one thread.
///
/// Dropping the last clone flushes, as [`flush_within`](Self::flush_within) does. Nothing global is
/// installed.
#[derive(Clone)]
pub struct Telemetry {
    handle: Arc<Handle>,
    earlier_secrets: Arc<[Fingerprint]>,
}

/// What observers and the courier share. It outlasts the handle, which is why that is apart.
struct Shared {
    settings: Settings,
    queue: Queue,
    metrics: Option<Metrics>,
}

struct Handle(Arc<Shared>);

impl Drop for Handle {
    fn drop(&mut self) {
        self.0.flush(Telemetry::LONGEST_FLUSH);
        self.0.queue.close();
    }
}

impl Shared {
    fn flush(&self, limit: Duration) -> Delivery {
        self.queue.flush(limit, self.metrics.as_ref().is_some_and(Metrics::take_changed))
    }
}

impl Telemetry {
    /// How long [`flush`](Self::flush) waits for a receiver.
    pub const LONGEST_FLUSH: Duration = Duration::from_secs(10);

    /// As the standard `OTEL_*` variables and `TRACEPARENT` say. With no endpoint among them, it
    /// exports nothing and starts no thread.
    pub fn from_env() -> Result<Self, SettingError> {
        let lossy = |text: std::ffi::OsString| text.to_string_lossy().into_owned();
        Self::from_variables(std::env::vars_os().map(|(name, value)| (lossy(name), lossy(value))))
    }

    /// The same, with these in place of the environment.
    pub fn from_variables(
        variables: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
    ) -> Result<Self, SettingError> {
        let variables = variables.into_iter().map(|(name, value)| (name.into(), value.into()));
        let settings = Settings::read(variables)?;
        let metrics = settings.metrics.as_ref().map(|_| Metrics::new(&settings));
        let shared =
            Arc::new(Shared { queue: Queue::new(settings.batch_spans), metrics, settings });
        courier::start(&shared)?;
        Ok(Self { handle: Arc::new(Handle(shared)), earlier_secrets: Arc::default() })
    }

    /// The same, which also masks the secrets that `prints` were taken of. A resumed run's content may
    /// hold a key that has changed since, or that this process was not given.
    #[must_use]
    pub fn recognising(self, prints: &[Fingerprint]) -> Self {
        Self { earlier_secrets: prints.into(), ..self }
    }

    /// Whether spans are exported.
    pub fn exports_spans(&self) -> bool {
        self.shared().settings.traces.is_some()
    }

    /// Whether anything would come of a run: spans, metrics, or logs that a subscriber wants.
    pub fn is_on(&self) -> bool {
        self.exports_spans() || self.shared().metrics.is_some() || logs::are_wanted()
    }

    /// Sends all that is queued, and gives up on what is left after ten seconds.
    pub async fn flush(&self) -> Delivery {
        let telemetry = self.clone();
        let flushed =
            tokio::task::spawn_blocking(move || telemetry.flush_within(Self::LONGEST_FLUSH));
        flushed.await.unwrap_or_else(|_| self.delivery())
    }

    /// The same for another `limit`, blocking this thread.
    pub fn flush_within(&self, limit: Duration) -> Delivery {
        self.shared().flush(limit)
    }

    /// What has become of the spans so far.
    pub fn delivery(&self) -> Delivery {
        self.shared().queue.delivery()
    }

    /// A layer that exports a program's own `tracing` spans along with those of its runs. A program
    /// that has a `tracing-opentelemetry` layer already needs no other.
    pub fn layer<S>(&self) -> impl Layer<S> + use<S>
    where
        S: tracing::Subscriber + for<'a> LookupSpan<'a>,
    {
        self.exports_spans().then(|| bridge::layer(self.shared()))
    }

    /// How to trace a new run: beneath `parent`, or else the caller's span, or else `TRACEPARENT`.
    pub fn tracing(&self, parent: Option<TraceContext>) -> Tracing {
        let tracing = &self.shared().settings.tracing;
        let parent = parent.or_else(bridge::current).or_else(|| tracing.parent.clone());
        Tracing { parent, ..*tracing }
    }

    /// What spans are to say of `team`. This reads the values of its secrets, to mask them.
    pub fn roster(&self, team: &Team) -> Roster {
        Roster::of(team, &self.earlier_secrets)
    }

    /// What is to be shown each event of a session. For a run that `is_resumed`, this first reads the
    /// earlier sessions, and sends what no receiver has had of them.
    pub fn observer(
        &self,
        run: &RunId,
        roster: Arc<Roster>,
        tracing: &Tracing,
        journal: Option<&Arc<dyn Journal>>,
        is_resumed: bool,
    ) -> impl FnMut(&Event) + Send + use<> {
        let mut observer = Observer::new(self, run, roster, tracing, journal);
        if let Some(journal) = journal.filter(|_| is_resumed) {
            observer.catch_up(run, &**journal);
        }
        move |event| observer.see(event)
    }

    /// If a receiver that is answering has fallen behind: a wait until it has caught up or stopped.
    pub fn congestion(&self) -> Option<impl Future<Output = ()> + Send + use<>> {
        let shared = self.shared().queue.is_congested().then(|| self.shared().clone())?;
        Some(async move { shared.queue.relief().await })
    }

    fn shared(&self) -> &Arc<Shared> {
        &self.handle.0
    }
}

impl fmt::Debug for Telemetry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Telemetry").field(&self.delivery()).finish()
    }
}
