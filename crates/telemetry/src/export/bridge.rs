//! Where a program's own spans meet those of its runs: OpenTelemetry's current context, which
//! `tracing-opentelemetry` both sets and reads.

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use opentelemetry::{
    Context,
    context::{FutureExt, WithContext},
    trace::{SpanContext, TraceContextExt, TraceFlags, TracerProvider},
};
use opentelemetry_sdk::{
    error::OTelSdkResult,
    trace::{Sampler, SdkTracerProvider, Span, SpanData, SpanProcessor},
};
use remuda_types::TraceContext;
use tracing_subscriber::{Layer, registry::LookupSpan};

use super::{Shared, encode, names};

/// The span that the calling code is in.
pub(super) fn current() -> Option<TraceContext> {
    Context::map_current(|context| {
        let span = context.span();
        let ids = span.span_context();
        let (trace, id) = (ids.trace_id().to_bytes(), ids.span_id().to_bytes());
        let named =
            TraceContext::new(u128::from_be_bytes(trace), u64::from_be_bytes(id), ids.is_sampled());
        Some(named?.with_state(&ids.trace_state().header()))
    })
}

/// Makes the work, and does it, with `span` as the parent of any span that it opens.
pub fn within<F: Future>(span: &TraceContext, make: impl FnOnce() -> F) -> WithContext<F> {
    let flags = TraceFlags::default().with_sampled(span.sampled);
    let state = span.state().and_then(|state| state.parse().ok()).unwrap_or_default();
    let ids = SpanContext::new(span.trace.into(), span.span.into(), flags, false, state);
    let context = Context::new().with_remote_span_context(ids);
    let _inside = context.clone().attach();
    make().with_context(context)
}

pub(super) fn layer<S>(shared: &Arc<Shared>) -> impl Layer<S> + use<S>
where
    S: tracing::Subscriber + for<'a> LookupSpan<'a>,
{
    let tracing = &shared.settings.tracing;
    let ratio = Sampler::TraceIdRatioBased(tracing.ratio);
    let sampler = if tracing.parent_based { Sampler::ParentBased(Box::new(ratio)) } else { ratio };
    let provider = SdkTracerProvider::builder().with_sampler(sampler);
    let provider = provider.with_span_processor(Queued(Arc::downgrade(shared))).build();
    tracing_opentelemetry::layer().with_tracer(provider.tracer(names::SCOPE))
}

/// A subscriber often lasts as long as its process, and must not keep the queue that long.
#[derive(Debug)]
struct Queued(Weak<Shared>);

impl SpanProcessor for Queued {
    fn on_start(&self, _: &mut Span, _: &Context) {}

    fn on_end(&self, span: SpanData) {
        if let Some(shared) = self.0.upgrade().filter(|_| span.span_context.is_sampled()) {
            let mut encoded = Vec::new();
            encode::append(&span.into(), &mut encoded);
            shared.queue.push(&encoded, None);
        }
    }

    fn force_flush(&self) -> OTelSdkResult {
        Ok(())
    }

    fn shutdown_with_timeout(&self, _: Duration) -> OTelSdkResult {
        Ok(())
    }
}
