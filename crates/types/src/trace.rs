//! W3C trace context, and the ids of a run's spans.
//!
//! Every id is a function of the run's id and of numbers that are in its events. The engine can
//! therefore name a span to a provider or a tool before any exporter has seen it, and a later session
//! can name the spans of an earlier one.

use std::{fmt, time::Duration};

use serde::{Deserialize, Serialize};

use crate::{InputId, Origin, RunId, Text};

/// What W3C asks every vendor to pass on. A longer `tracestate` is dropped.
const LONGEST_STATE: usize = 512;

/// A span, as one process names it to another. It is displayed as a `traceparent`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "(String, Option<Text>)", try_from = "(String, Option<Text>)")]
pub struct TraceContext {
    /// The trace's id.
    pub trace: u128,
    /// The span's id.
    pub span: u64,
    /// Whether the trace is recorded.
    pub sampled: bool,
    state: Option<Text>,
    /// Whether providers and tools are told of it.
    propagates: bool,
}

impl TraceContext {
    /// The span with these ids, unless either is zero.
    pub fn new(trace: u128, span: u64, sampled: bool) -> Option<Self> {
        (trace != 0 && span != 0).then_some(Self {
            trace,
            span,
            sampled,
            state: None,
            propagates: true,
        })
    }

    /// The span that a `traceparent` names, if that is well formed.
    pub fn parse(traceparent: &str) -> Option<Self> {
        let mut parts = traceparent.trim().split('-');
        let mut hex = |digits| {
            let is_hex = |part: &&str| part.bytes().all(|byte| byte.is_ascii_hexdigit());
            let part = parts.next().filter(|part| part.len() == digits).filter(is_hex)?;
            u128::from_str_radix(part, 16).ok()
        };
        let (version, trace, span, flags) = (hex(2)?, hex(32)?, hex(16)?, hex(2)?);
        // A later version may add parts.
        if version == 0xff || version == 0 && parts.next().is_some() {
            return None;
        }
        Self::new(trace, span as u64, flags & 1 == 1)
    }

    /// This span with a `tracestate`, unless that is empty, too long or not fit for a header.
    #[must_use]
    pub fn with_state(self, state: &str) -> Self {
        let state = state.trim();
        let fits = (1..=LONGEST_STATE).contains(&state.len())
            && state.bytes().all(|byte| matches!(byte, b' '..=b'~'));
        Self { state: fits.then(|| state.into()), ..self }
    }

    /// Its `tracestate`.
    pub fn state(&self) -> Option<&str> {
        self.state.as_deref()
    }

    /// `traceparent`, and `tracestate` if it has one: as headers, or as members of a request. There
    /// are none in a run whose tracing does not [propagate](Tracing::propagates).
    pub fn fields(&self) -> impl Iterator<Item = (&'static str, String)> {
        let state = self.state().map(|state| ("tracestate", state.into()));
        [("traceparent", self.to_string())].into_iter().chain(state).filter(|_| self.propagates)
    }

    /// The same as environment variables.
    pub fn variables(&self) -> impl Iterator<Item = (String, String)> {
        self.fields().map(|(name, value)| (name.to_ascii_uppercase(), value))
    }
}

impl fmt::Display for TraceContext {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "00-{:032x}-{:016x}-0{}", self.trace, self.span, u8::from(self.sampled))
    }
}

impl From<TraceContext> for (String, Option<Text>) {
    fn from(context: TraceContext) -> Self {
        (context.to_string(), context.state)
    }
}

impl TryFrom<(String, Option<Text>)> for TraceContext {
    type Error = &'static str;

    fn try_from((parent, state): (String, Option<Text>)) -> Result<Self, Self::Error> {
        let context = Self::parse(&parent).ok_or("not a traceparent")?;
        Ok(context.with_state(state.as_deref().unwrap_or_default()))
    }
}

/// How a run is traced. Its first traced session settles this for all others.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tracing {
    /// The span that the run was started in.
    pub parent: Option<TraceContext>,
    /// The part of all traces that is recorded, from 0 to 1.
    pub ratio: f64,
    /// Whether the parent's decision comes before the ratio.
    pub parent_based: bool,
    /// Whether providers and tools are told the ids of its spans.
    pub propagates: bool,
}

impl Default for Tracing {
    fn default() -> Self {
        Self { parent: None, ratio: 1.0, parent_based: true, propagates: true }
    }
}

/// What a provider said of a reply besides its content. Only a traced run keeps it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Receipt {
    /// The provider's id for the reply.
    pub id: Option<Text>,
    /// The model that it says wrote it.
    pub model: Option<Text>,
    /// How long the first chunk of a stream took.
    pub first_chunk: Option<Duration>,
}

/// What a span stands for within one session.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SpanOf {
    /// The run.
    Run,
    /// An input of a batch.
    Input(InputId),
    /// A task.
    Task(Origin),
    /// The request of a task that the event with this number announced.
    Request(Origin, u64),
    /// The call of a task that has this number.
    Call(Origin, u32),
}

/// Names the spans of one session of a run. A run of one input is one trace, and each input of a
/// batch has a trace of its own.
#[derive(Clone, Debug)]
pub struct SpanNames {
    key: u64,
    session: u64,
    is_batch: bool,
    tracing: Tracing,
}

impl SpanNames {
    /// The names in the session of `run` whose first event has the number `session`.
    pub fn new(run: &RunId, inputs: u64, session: u64, tracing: Tracing) -> Self {
        let key = run.0.bytes().fold(0, |key, byte| mix(key, byte.into()));
        Self { key, session, is_batch: inputs != 1, tracing }
    }

    /// The span that stands for `what`.
    pub fn context(&self, what: SpanOf) -> TraceContext {
        let (input, parts) = match what {
            SpanOf::Run => (None, [0; 3]),
            SpanOf::Input(input) => (Some(input), [1, input.0.into(), 0]),
            SpanOf::Task(origin) => (Some(origin.input), [2, origin.task.0, 0]),
            SpanOf::Request(origin, seq) => (Some(origin.input), [3, origin.task.0, seq]),
            SpanOf::Call(origin, call) => (Some(origin.input), [4, origin.task.0, call.into()]),
        };
        let span = parts.into_iter().fold(mix(self.key, self.session), mix).max(1);
        let Tracing { parent, ratio, parent_based, propagates } = &self.tracing;
        let own = input.filter(|_| self.is_batch);
        let trace = match (parent, own) {
            (Some(parent), None) => parent.trace,
            _ => {
                let high = mix(!self.key, own.map_or(u64::MAX, |input| input.0.into()));
                u128::from(high) << 64 | u128::from(mix(high, self.key).max(1))
            }
        };
        // As OpenTelemetry's ratio sampler decides.
        let by_ratio = trace as u64 >> 1 < (ratio * (1u64 << 63) as f64) as u64;
        let sampled = match parent.as_ref().filter(|_| *parent_based) {
            // A recorded parent does not make a large batch ignore its ratio.
            Some(parent) => parent.sampled && (own.is_none() || by_ratio),
            None => by_ratio,
        };
        let parent = parent.as_ref().filter(|_| own.is_none());
        let state = parent.and_then(|parent| parent.state.clone());
        TraceContext { trace, span, sampled, state, propagates: *propagates }
    }
}

/// One round of SplitMix64, which no release of Rust or of a crate can change under a stored run.
fn mix(state: u64, word: u64) -> u64 {
    let bits = (state ^ word).wrapping_add(0x9e37_79b9_7f4a_7c15);
    let bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ bits >> 31
}
