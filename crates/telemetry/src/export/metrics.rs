//! Metrics. Each attribute is a name from the team or a word of Remuda's, so no number of tasks,
//! replicas or runs adds a series.

use std::{
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use opentelemetry::{
    InstrumentationScope, KeyValue,
    metrics::{Counter, Gauge, Histogram, MeterProvider, UpDownCounter},
};
use opentelemetry_proto::tonic::{
    collector::metrics::v1::ExportMetricsServiceRequest, metrics::v1::Metric,
};
use opentelemetry_sdk::{
    error::OTelSdkResult,
    metrics::{
        InstrumentKind, ManualReader, Pipeline, SdkMeterProvider, Temporality,
        data::ResourceMetrics, reader::MetricReader,
    },
};
use prost::Message;
use remuda_types::{AgentId, BreakerState, Event, EventKind, Session, Text, Usage};

use super::{
    Roster,
    encode::reported,
    names::{self, gen_ai, gen_ai_metric, own, own_metric},
    queue::BATCH_BYTES,
    series::Series,
    settings::Settings,
};
use crate::{Ending, Note, NoteKind, RequestFacts, Span, Subject};

pub(super) struct Metrics {
    _provider: SdkMeterProvider,
    reader: Reader,
    changed: AtomicBool,
    duration: Histogram<f64>,
    first_chunk: Histogram<f64>,
    tokens: [Counter<u64>; 5],
    sizes: [Histogram<u64>; 2],
    cost: Counter<f64>,
    agent_duration: Histogram<f64>,
    agent_requests: Histogram<u64>,
    agent_calls: Histogram<u64>,
    tool_duration: Histogram<f64>,
    budget_left: Gauge<f64>,
    mailbox_depth: UpDownCounter<i64>,
    breaker_state: Gauge<u64>,
    denials: Counter<u64>,
    approvals: Counter<u64>,
    stops: Counter<u64>,
    alerts: Counter<u64>,
    spans: Counter<u64>,
}

impl Metrics {
    pub(super) fn new(settings: &Settings) -> Self {
        let temporality =
            if settings.delta_metrics { Temporality::Delta } else { Temporality::Cumulative };
        let reader =
            Reader(Arc::new(ManualReader::builder().with_temporality(temporality).build()));
        let provider = SdkMeterProvider::builder().with_resource(settings.resource.clone());
        let provider = provider.with_reader(reader.clone()).build();
        let scope =
            InstrumentationScope::builder(names::SCOPE).with_version(env!("CARGO_PKG_VERSION"));
        let meter = provider.meter_with_scope(scope.build());
        let series =
            |first: f64, factor: f64, count| (0..count).map(|at| first * factor.powi(at)).collect();
        let seconds = |name, buckets| {
            meter
                .f64_histogram(name)
                .with_unit("s")
                .with_boundaries(series(0.01, 2.0, buckets))
                .build()
        };
        let sizes = |name, unit, factor| {
            meter
                .u64_histogram(name)
                .with_unit(unit)
                .with_boundaries(series(1.0, factor, 14))
                .build()
        };
        let counter = |name, unit| meter.u64_counter(name).with_unit(unit).build();
        let tokens = [
            gen_ai_metric::INPUT_TOKENS,
            gen_ai_metric::OUTPUT_TOKENS,
            gen_ai_metric::CACHE_READ_TOKENS,
            gen_ai_metric::CACHE_WRITE_TOKENS,
            gen_ai_metric::REASONING_TOKENS,
        ];
        Self {
            reader,
            changed: AtomicBool::new(false),
            duration: seconds(gen_ai_metric::DURATION, 14),
            first_chunk: seconds(gen_ai_metric::FIRST_CHUNK, 14),
            tokens: tokens.map(|name| counter(name, "{token}")),
            sizes: [gen_ai_metric::INPUT_SIZE, gen_ai_metric::OUTPUT_SIZE]
                .map(|name| sizes(name, "{token}", 4.0)),
            cost: meter.f64_counter(own_metric::COST).with_unit("USD").build(),
            agent_duration: seconds(gen_ai_metric::AGENT_DURATION, 19),
            agent_requests: sizes(gen_ai_metric::AGENT_REQUESTS, "{inference_call}", 2.0),
            agent_calls: sizes(gen_ai_metric::AGENT_CALLS, "{tool_call}", 2.0),
            tool_duration: seconds(gen_ai_metric::TOOL_DURATION, 14),
            budget_left: meter.f64_gauge(own_metric::BUDGET_LEFT).build(),
            mailbox_depth: meter
                .i64_up_down_counter(own_metric::MAILBOX_DEPTH)
                .with_unit("{task}")
                .build(),
            breaker_state: meter.u64_gauge(own_metric::BREAKER_STATE).build(),
            denials: counter(own_metric::DENIALS, "{call}"),
            approvals: counter(own_metric::APPROVALS, "{call}"),
            stops: counter(own_metric::STOPS, "{task}"),
            alerts: counter(own_metric::ALERTS, "{alert}"),
            spans: counter(own_metric::SPANS, "{span}"),
            _provider: provider,
        }
    }

    /// Whether a run has done anything since this was last asked.
    pub(super) fn take_changed(&self) -> bool {
        self.changed.swap(false, Relaxed)
    }

    /// The requests that hold all metrics: one, or one for each metric of a team too large for that.
    pub(super) fn collect(&self) -> Vec<Vec<u8>> {
        let mut all = ResourceMetrics::default();
        if self.reader.collect(&mut all).is_err() || all.scope_metrics().next().is_none() {
            return Vec::new();
        }
        let mut request = ExportMetricsServiceRequest::from(&all);
        if request.encoded_len() <= BATCH_BYTES {
            return vec![request.encode_to_vec()];
        }
        let mut swap = |new: Vec<Metric>| {
            let mut scopes =
                request.resource_metrics.iter_mut().flat_map(|it| &mut it.scope_metrics);
            let old = scopes.next().map(|only| std::mem::replace(&mut only.metrics, new));
            (old.unwrap_or_default(), request.encode_to_vec())
        };
        swap(Vec::new()).0.into_iter().map(|metric| swap(vec![metric]).1).collect()
    }

    pub(super) fn exported(&self, delivered: u64, lost: u64) {
        self.spans.add(delivered, &[KeyValue::new(own::OUTCOME, "delivered")]);
        self.spans.add(lost, &[KeyValue::new(own::OUTCOME, "lost")]);
    }
}

fn error(span: &Span) -> Option<KeyValue> {
    span.ending.error().map(|error| KeyValue::new(names::ERROR_TYPE, Text::from(error)))
}

fn agent(session: &Session, agent: AgentId) -> KeyValue {
    KeyValue::new(
        gen_ai::AGENT,
        session.cast.agents.get(agent.index()).cloned().unwrap_or_default(),
    )
}

/// What one run's metrics have to remember.
#[derive(Default)]
pub(super) struct Meter {
    session: Arc<Session>,
    spent: Usage,
    seconds: Series<Histogram<f64>>,
    sizes: Series<Histogram<u64>>,
    tokens: Series<Counter<u64>>,
    cost: Series<Counter<f64>>,
    depths: Series<UpDownCounter<i64>>,
    left: Series<Gauge<f64>>,
}

impl Meter {
    fn queued(&mut self, metrics: &Metrics, of: AgentId, change: i64) {
        self.depths.of(&metrics.mailbox_depth, of, || vec![agent(&self.session, of)]).add(change);
    }

    /// Takes in an event, and counts it in `metrics` if it is new.
    pub(super) fn event(&mut self, metrics: Option<&Metrics>, event: &Event) {
        if let EventKind::RunStarted { session, .. } | EventKind::RunResumed { session, .. } =
            &event.kind
        {
            // A later session may give the same numbers to other agents.
            *self = Self { session: session.clone(), spent: self.spent, ..Self::default() };
        }
        let usage = event.kind.usage();
        self.spent += usage.unwrap_or_default();
        let Some(metrics) = metrics else { return };
        if !metrics.changed.load(Relaxed) {
            metrics.changed.store(true, Relaxed);
        }
        match (&event.kind, event.origin) {
            (EventKind::TaskSent { .. } | EventKind::TaskResumed { .. }, Some(origin)) => {
                self.queued(metrics, origin.agent, 1);
            }
            (EventKind::TaskStarted { .. }, Some(origin)) => {
                self.queued(metrics, origin.agent, -1);
            }
            (EventKind::BreakerChanged { key, state, .. }, _) => {
                let level = match state {
                    BreakerState::Closed => 0,
                    BreakerState::Probing => 1,
                    BreakerState::Open => 2,
                };
                metrics.breaker_state.record(level, &[KeyValue::new(own::RULE, key.clone())]);
            }
            (EventKind::RunFinished { .. }, _) => self.budget(metrics, |_| true),
            _ => usage.into_iter().for_each(|usage| self.budget(metrics, |of| of(&usage) > 0)),
        }
    }

    /// Records what is left of each limit whose count has `moved`.
    fn budget(&mut self, metrics: &Metrics, moved: impl Fn(fn(&Usage) -> u64) -> bool) {
        let limits = self.session.limits;
        let mut record = |resource, limit: Option<u64>, count: fn(&Usage) -> u64, unit: f64| {
            if let Some(limit) = limit.filter(|_| moved(count)) {
                let team = || KeyValue::new(own::TEAM, self.session.cast.team.clone());
                let of = || vec![team(), KeyValue::new(own::RESOURCE, resource)];
                let left = limit.saturating_sub(count(&self.spent)) as f64 / unit;
                self.left.of(&metrics.budget_left, resource, of).record(left);
            }
        };
        record("tokens", limits.tokens, Usage::tokens, 1.0);
        record("usd", limits.usd.map(|usd| usd.nanos), |usage| usage.usd.nanos, 1e9);
        record("model_calls", limits.model_calls, |usage| usage.model_calls, 1.0);
        record("tool_calls", limits.tool_calls, |usage| usage.tool_calls, 1.0);
    }

    pub(super) fn span(&mut self, metrics: &Metrics, span: &Span, roster: &Roster) {
        let named = |key| KeyValue::new(key, span.name.clone());
        let mut timed = |histogram, of: &dyn Fn() -> [KeyValue; 2]| {
            let key = (&span.name, span.origin.map(|origin| origin.agent), span.ending.error());
            let of = || of().into_iter().chain(error(span)).collect();
            self.seconds.of(histogram, key, of).record(span.duration().as_secs_f64());
        };
        let invoked = |name| [KeyValue::new(gen_ai::OPERATION, name), named(gen_ai::AGENT)];
        match (&span.subject, span.origin) {
            (Subject::Request(facts), _) => self.request(metrics, span, facts, roster),
            (Subject::Call(_), Some(origin)) => {
                let of = || [named(gen_ai::TOOL), agent(&self.session, origin.agent)];
                timed(&metrics.tool_duration, &of);
            }
            (Subject::Input(_), _) => {
                timed(&metrics.agent_duration, &|| invoked(names::INVOKE_WORKFLOW));
            }
            (Subject::Task(facts), Some(origin)) => {
                timed(&metrics.agent_duration, &|| invoked(names::INVOKE_AGENT));
                let of = || vec![named(gen_ai::AGENT)];
                self.sizes
                    .of(&metrics.agent_requests, &span.name, of)
                    .record(span.usage.model_calls);
                self.sizes.of(&metrics.agent_calls, &span.name, of).record(span.usage.tool_calls);
                if facts.queued.is_none() {
                    self.queued(metrics, origin.agent, -1);
                }
                if let Ending::Stopped(key) = &span.ending {
                    metrics
                        .stops
                        .add(1, &[named(gen_ai::AGENT), KeyValue::new(own::RULE, key.clone())]);
                }
            }
            _ => {}
        }
    }

    fn request(&mut self, metrics: &Metrics, span: &Span, facts: &RequestFacts, roster: &Roster) {
        let Some(model) = roster.model(facts.model) else { return };
        let with = |more| model.identity.iter().cloned().chain(more).collect();
        let (id, counts) = (facts.model, reported(span.usage));
        if let Some(time) = facts.receipt.as_ref().and_then(|receipt| receipt.first_chunk) {
            self.seconds.of(&metrics.first_chunk, id, || with(None)).record(time.as_secs_f64());
        }
        if model.is_priced {
            self.cost.of(&metrics.cost, id, || with(None)).add(span.usage.usd.dollars());
        }
        let (key, of) = ((id, span.ending.error()), || with(error(span)));
        self.seconds.of(&metrics.duration, key, of).record(span.duration().as_secs_f64());
        for (size, count) in metrics.sizes.iter().zip(counts) {
            self.sizes.of(size, key, of).record(count);
        }
        // Providers do not say how many of the tokens were an image's.
        let of = || with(Some(KeyValue::new(gen_ai::MODALITY, "unknown")));
        for (counter, count) in metrics.tokens.iter().zip(counts).filter(|(_, count)| *count > 0) {
            self.tokens.of(counter, id, of).add(count);
        }
    }

    pub(super) fn note(&self, metrics: &Metrics, note: &Note, on: &Span) {
        let rule = || KeyValue::new(own::RULE, note.rule.clone().unwrap_or_default());
        let outcome = || {
            KeyValue::new(own::OUTCOME, note.outcome.clone().unwrap_or_else(|| "requested".into()))
        };
        let (counter, detail) = match note.kind {
            NoteKind::Denied | NoteKind::Undelivered => (&metrics.denials, rule()),
            NoteKind::ApprovalRequested | NoteKind::ApprovalDecided => {
                (&metrics.approvals, outcome())
            }
            NoteKind::Alert => (&metrics.alerts, rule()),
            _ => return,
        };
        let of: Vec<_> = on
            .origin
            .map(|origin| agent(&self.session, origin.agent))
            .into_iter()
            .chain([detail])
            .collect();
        counter.add(1, &of);
    }
}

/// A provider owns its reader, and the courier has to collect from the same one.
#[derive(Clone, Debug)]
struct Reader(Arc<ManualReader>);

impl MetricReader for Reader {
    fn register_pipeline(&self, pipeline: Weak<Pipeline>) {
        self.0.register_pipeline(pipeline);
    }

    fn collect(&self, metrics: &mut ResourceMetrics) -> OTelSdkResult {
        self.0.collect(metrics)
    }

    fn force_flush(&self) -> OTelSdkResult {
        self.0.force_flush()
    }

    fn shutdown_with_timeout(&self, timeout: Duration) -> OTelSdkResult {
        self.0.shutdown_with_timeout(timeout)
    }

    fn temporality(&self, kind: InstrumentKind) -> Temporality {
        self.0.temporality(kind)
    }
}
