//! A span in OTLP, under the GenAI conventions.

use std::{sync::Arc, time::Duration};

use opentelemetry_proto::tonic::{
    common::v1::{AnyValue, ArrayValue, InstrumentationScope, KeyValue, any_value::Value},
    resource::v1::Resource,
    trace::v1::{self as otlp, SpanFlags, span::SpanKind, status::StatusCode},
};
use prost::Message;
use remuda_types::{CastEdge, EdgeKind, Finish, Reply, RunId, Usage};

use super::{
    Roster,
    content::Content,
    names::{self, gen_ai, own},
};
use crate::{CallFacts, Note, RequestFacts, Span, Subject, TaskFacts};

/// What all spans of a session are encoded with.
pub(super) struct Terms {
    pub(super) run: RunId,
    pub(super) roster: Arc<Roster>,
    /// If content is exported: the most bytes of one text.
    pub(super) content: Option<usize>,
    /// The parent that is in another process.
    pub(super) remote: Option<u64>,
}

impl Terms {
    pub(super) fn agent(&self, span: &Span) -> Option<&super::roster::Agent> {
        self.roster.agent(span.origin?.agent)
    }

    /// The operation and its object, which make a span's name.
    pub(super) fn title<'a>(&'a self, span: &'a Span) -> (&'static str, &'a str) {
        match &span.subject {
            Subject::Batch(_) => (names::BATCH, &span.name),
            Subject::Input(_) => (names::INVOKE_WORKFLOW, &span.name),
            Subject::Task(_) => (names::INVOKE_AGENT, &span.name),
            Subject::Request(facts) => (
                names::CHAT,
                self.roster.model(facts.model).map_or(&span.name, |model| &model.name),
            ),
            Subject::Call(_) => (names::EXECUTE_TOOL, &span.name),
        }
    }
}

pub(super) struct Attributes(Vec<KeyValue>);

impl Attributes {
    fn add(&mut self, key: &str, value: Value) {
        let value = Some(AnyValue { value: Some(value) });
        self.0.push(KeyValue { key: key.into(), value, ..KeyValue::default() });
    }

    pub(super) fn text(&mut self, key: &str, text: impl Into<String>) {
        self.add(key, Value::StringValue(text.into()));
    }

    fn maybe(&mut self, key: &str, text: Option<&str>) {
        text.into_iter().for_each(|text| self.text(key, text));
    }

    fn count(&mut self, key: &str, count: u64) {
        self.add(key, Value::IntValue(count.try_into().unwrap_or(i64::MAX)));
    }

    fn number(&mut self, key: &str, number: f64) {
        self.add(key, Value::DoubleValue(number));
    }

    fn seconds(&mut self, key: &str, time: Duration) {
        self.number(key, time.as_secs_f64());
    }

    pub(super) fn flag(&mut self, key: &str, is_set: bool) {
        if is_set {
            self.add(key, Value::BoolValue(true));
        }
    }

    /// Not under the GenAI names, which a backend adds up over a trace.
    fn totals(&mut self, usage: Usage) {
        self.count(own::INPUT_TOKENS, usage.input_tokens);
        self.count(own::OUTPUT_TOKENS, usage.output_tokens);
        self.count(own::MODEL_CALLS, usage.model_calls);
        self.count(own::TOOL_CALLS, usage.tool_calls);
        self.number(own::COST, usage.usd.dollars());
        self.flag(own::ESTIMATED, usage.estimated);
    }

    fn edge(&mut self, edge: CastEdge, roster: &Roster) {
        let name = |agent| roster.agent(agent).map_or("", |agent| &agent.name);
        self.text(own::EDGE, [name(edge.from), name(edge.to)].join(" -> "));
        self.text(own::EDGE_KIND, edge.kind.as_str());
        self.text(own::EDGE_TRUST, edge.trust.as_str());
        self.text(own::EDGE_REPLY_TRUST, edge.reply_trust.as_str());
    }

    fn task(&mut self, span: &Span, facts: &TaskFacts, terms: &Terms) {
        self.maybe(
            gen_ai::AGENT_DESCRIPTION,
            terms.agent(span).and_then(|agent| agent.description.as_deref()),
        );
        span.origin.iter().for_each(|origin| self.count(own::TASK, origin.task.0));
        facts.edge.into_iter().for_each(|edge| self.edge(edge, &terms.roster));
        self.count(own::HOP, facts.hops.into());
        self.seconds(own::QUEUED, facts.queued.unwrap_or(span.duration()));
        self.seconds(own::HELD, facts.held);
        self.totals(span.usage);
    }

    fn request(&mut self, span: &Span, facts: &RequestFacts, roster: &Roster) {
        let (usage, (reserved, reserved_usd)) = (span.usage, facts.reserved);
        if let Some(model) = roster.model(facts.model) {
            self.0.extend(model.identity.iter().map(KeyValue::from));
            self.flag(gen_ai::STREAM, model.stream);
            model
                .temperature
                .into_iter()
                .for_each(|degrees| self.number(gen_ai::TEMPERATURE, degrees));
            if model.is_priced {
                self.number(own::RESERVED_USD, reserved_usd.dollars());
                self.number(own::COST, usage.usd.dollars());
            }
        }
        self.count(gen_ai::MAX_TOKENS, reserved.output);
        if let Some(reply) = &facts.reply {
            let values =
                vec![AnyValue { value: Some(Value::StringValue(finish_reason(reply).into())) }];
            self.add(gen_ai::FINISH_REASONS, Value::ArrayValue(ArrayValue { values }));
        }
        if let Some(receipt) = &facts.receipt {
            self.maybe(gen_ai::RESPONSE_ID, receipt.id.as_deref());
            self.maybe(gen_ai::RESPONSE_MODEL, receipt.model.as_deref());
            receipt
                .first_chunk
                .into_iter()
                .for_each(|time| self.seconds(gen_ai::FIRST_CHUNK, time));
        }
        let counts = [
            gen_ai::INPUT_TOKENS,
            gen_ai::OUTPUT_TOKENS,
            gen_ai::CACHE_READ_TOKENS,
            gen_ai::CACHE_WRITE_TOKENS,
            gen_ai::REASONING_TOKENS,
        ];
        let counts = counts.into_iter().zip(reported(usage)).filter(|(_, count)| *count > 0);
        counts.for_each(|(key, count)| self.count(key, count));
        self.text(own::MODEL, &*span.name);
        self.count(own::RESERVED_TOKENS, reserved.input.saturating_add(reserved.output));
        self.count(own::SETTLED_TOKENS, usage.tokens());
        self.flag(own::ESTIMATED, usage.estimated);
        self.flag(own::OVERRUN, facts.overrun);
        self.flag(own::SUMMARY, facts.is_summary);
        self.flag(own::GUARD, facts.is_guard);
        self.seconds(own::QUEUED, facts.queued);
        self.seconds(own::HELD, facts.held);
        if facts.retries > 0 {
            self.count(own::RETRIES, facts.retries.into());
        }
    }

    fn call(&mut self, span: &Span, facts: &CallFacts, roster: &Roster) {
        self.text(gen_ai::TOOL, &*span.name);
        self.text(gen_ai::TOOL_TYPE, "function");
        self.maybe(gen_ai::CALL_ID, facts.id.as_deref().map(identifier));
        if let Some((verdict, rule)) = &facts.decision {
            self.text(own::VERDICT, verdict.as_str());
            self.text(own::POLICY_RULE, &**rule);
        }
        let Some(edge) = facts.edge else {
            return self.count(own::TOOL_CALLS, span.usage.tool_calls);
        };
        self.edge(edge, roster);
        self.maybe(gen_ai::TRANSFER_TARGET, roster.agent(edge.to).map(|agent| &*agent.name));
        match edge.kind {
            EdgeKind::Delegate => self.text(gen_ai::TRANSFER_MODE, "return_to_caller"),
            EdgeKind::Handoff => self.text(gen_ai::TRANSFER_MODE, "pass_control"),
            EdgeKind::Notify | EdgeKind::Next => {}
        }
    }
}

/// Input, output, cache reads, cache writes and reasoning, as far as the provider counted them.
pub(super) fn reported(usage: Usage) -> [u64; 5] {
    let Usage {
        input_tokens,
        output_tokens,
        cache_read_tokens,
        cache_write_tokens,
        reasoning_tokens,
        ..
    } = if usage.estimated { Usage::default() } else { usage };
    [input_tokens, output_tokens, cache_read_tokens, cache_write_tokens, reasoning_tokens]
}

pub(super) fn finish_reason(reply: &Reply) -> &'static str {
    match reply.finish {
        Finish::Done if reply.calls.is_empty() => "stop",
        Finish::Done => "tool_call",
        Finish::Length => "length",
        Finish::Refused => "content_filter",
    }
}

/// As much of an id as any real one has.
pub(super) fn identifier(id: &str) -> &str {
    &id[..id.floor_char_boundary(256)]
}

fn attributes(span: &Span, terms: &Terms, operation: &str) -> Attributes {
    let mut all = Attributes(Vec::with_capacity(28));
    if !matches!(span.subject, Subject::Batch(_) | Subject::Request(_)) {
        all.text(gen_ai::OPERATION, operation);
    }
    all.maybe(gen_ai::AGENT, terms.agent(span).map(|agent| &*agent.name));
    match &span.subject {
        Subject::Batch(inputs) => all.count(own::INPUTS, *inputs),
        Subject::Input(facts) => {
            all.text(gen_ai::AGENT, &*span.name);
            let id = facts.id.as_deref().map(|id| terms.roster.masker.mask(id));
            all.maybe(own::INPUT, id.as_deref().map(identifier));
            all.seconds(own::QUEUED, facts.queued);
        }
        Subject::Task(facts) => all.task(span, facts, terms),
        Subject::Request(facts) => all.request(span, facts, &terms.roster),
        Subject::Call(facts) => all.call(span, facts, &terms.roster),
    }
    if span.origin.is_none() {
        all.text(own::TEAM, &*span.name);
        all.totals(span.usage);
    }
    if !matches!(span.subject, Subject::Request(_)) {
        all.text(own::STATUS, span.ending.word());
        all.text(own::TRUST, span.label.trust.as_str());
        all.text(own::SENSITIVITY, span.label.sensitivity.as_str());
    }
    all.text(own::RUN, &*terms.run.0);
    all.maybe(names::ERROR_TYPE, span.ending.error());
    all
}

/// Appends `span` to `out`, as one of a scope's spans.
pub(super) fn span(span: &Span, terms: &Terms, out: &mut Vec<u8>) {
    let nanos = |at| span.epoch.saturating_add(at).as_nanos().try_into().unwrap_or(u64::MAX);
    let (operation, object) = terms.title(span);
    let (mut attributes, mut content) = (attributes(span, terms, operation), Content::new(terms));
    let status = span.ending.error().map(|error| {
        let why =
            content.as_mut().and_then(|content| content.words(span.why.as_deref(), span.label));
        otlp::Status {
            code: StatusCode::Error.into(),
            message: why.unwrap_or_else(|| error.into()),
        }
    });
    content.iter_mut().for_each(|content| content.add(span, &mut attributes));
    let event = |note: &Note| {
        let mut all = Attributes(Vec::new());
        all.maybe(own::RULE, note.rule.as_deref());
        all.maybe(own::OUTCOME, note.outcome.as_deref());
        all.maybe(own::APPROVAL, note.approval.as_deref());
        let why =
            content.as_mut().and_then(|content| content.words(note.why.as_deref(), note.label));
        all.maybe(own::WHY, why.as_deref());
        let name = format!("remuda.{}", note.kind.name());
        otlp::span::Event {
            time_unix_nano: nanos(note.at),
            name,
            attributes: all.0,
            ..Default::default()
        }
    };
    let link = span.link.iter().map(|link| otlp::span::Link {
        trace_id: link.trace.to_be_bytes().into(),
        span_id: link.span.to_be_bytes().into(),
        ..Default::default()
    });
    let is_remote = span.parent.is_some() && span.parent == terms.remote;
    let remote = if is_remote { SpanFlags::ContextIsRemoteMask as u32 } else { 0 };
    let is_request = matches!(span.subject, Subject::Request(_));
    let encoded = otlp::Span {
        trace_id: span.context.trace.to_be_bytes().into(),
        span_id: span.context.span.to_be_bytes().into(),
        trace_state: span.context.state().unwrap_or_default().into(),
        parent_span_id: span.parent.map(|parent| parent.to_be_bytes().into()).unwrap_or_default(),
        flags: u32::from(span.context.sampled) | SpanFlags::ContextHasIsRemoteMask as u32 | remote,
        name: [operation, object].join(" "),
        kind: if is_request { SpanKind::Client } else { SpanKind::Internal }.into(),
        start_time_unix_nano: nanos(span.start),
        end_time_unix_nano: nanos(span.end),
        attributes: attributes.0,
        events: span.notes.iter().map(event).collect(),
        dropped_events_count: span.notes_left_out,
        links: link.collect(),
        status,
        ..Default::default()
    };
    append(&encoded, out);
}

/// The keys of the first two fields of a message, where those are messages.
const FIRST: u8 = 1 << 3 | 2;
const SECOND: u8 = 2 << 3 | 2;

pub(super) fn append(span: &otlp::Span, out: &mut Vec<u8>) {
    out.push(SECOND);
    // A vector never lacks room.
    let _ = span.encode_length_delimited(out);
}

/// What makes a request of spans that are encoded already. Fields in a row are a message.
pub(super) struct Envelope {
    resource: Vec<u8>,
    scope: Vec<u8>,
}

impl Envelope {
    pub(super) fn new(resource: &opentelemetry_sdk::Resource) -> Self {
        let (name, version) = (names::SCOPE.into(), env!("CARGO_PKG_VERSION").into());
        let scope = Some(InstrumentationScope { name, version, ..Default::default() });
        let resource = Some(Resource::from(resource));
        Self {
            resource: otlp::ResourceSpans { resource, ..Default::default() }.encode_to_vec(),
            scope: otlp::ScopeSpans { scope, ..Default::default() }.encode_to_vec(),
        }
    }

    pub(super) fn around(&self, spans: &[u8]) -> Vec<u8> {
        let head = |key, length| {
            let mut head = vec![key];
            let _ = prost::encode_length_delimiter(length, &mut head);
            head
        };
        let scope = self.scope.len() + spans.len();
        let inner = head(SECOND, scope);
        let outer = head(FIRST, self.resource.len() + inner.len() + scope);
        [&outer, &self.resource, &inner, &self.scope, spans].concat()
    }
}
