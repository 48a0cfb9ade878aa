//! A span in OTLP, under the GenAI conventions.

use std::{sync::Arc, time::Duration};

use opentelemetry::{KeyValue, Value};
use opentelemetry_proto::tonic::{
    common::v1::InstrumentationScope,
    resource::v1::Resource,
    trace::v1::{self as otlp, SpanFlags, span::SpanKind, status::StatusCode},
};
use prost::Message;
use remuda_types::{CastEdge, EdgeKind, Finish, Reply, RunId, TraceContext, Usage};

use super::{
    Roster,
    content::Content,
    names::{self, gen_ai, own},
    proto::Fields,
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
            Subject::Request(facts) => match self.roster.model(facts.model) {
                Some(model) => (model.operation, &model.name),
                None => (names::CHAT, &span.name),
            },
            Subject::Call(_) => (names::EXECUTE_TOOL, &span.name),
        }
    }
}

/// The attributes of a span or of an event, which have this number among its fields.
pub(super) struct Attributes<'a>(Fields<'a>, u32);

impl Attributes<'_> {
    /// Adds a `KeyValue`, with the one field of its `AnyValue`.
    #[inline]
    fn add(&mut self, key: &str, value: impl FnOnce(&mut Fields<'_>)) {
        self.0.nested(self.1, |pair| {
            pair.bytes(1, key);
            pair.nested(2, value);
        });
    }

    pub(super) fn text(&mut self, key: &str, text: impl AsRef<str>) {
        self.add(key, |value| value.bytes(1, text.as_ref()));
    }

    fn maybe(&mut self, key: &str, text: Option<&str>) {
        text.into_iter().for_each(|text| self.text(key, text));
    }

    fn list_of_one(&mut self, key: &str, text: &str) {
        self.add(key, |value| value.nested(5, |list| list.nested(1, |item| item.bytes(1, text))));
    }

    fn count(&mut self, key: &str, count: u64) {
        self.add(key, |value| value.integer(3, count.min(i64::MAX as u64)));
    }

    fn number(&mut self, key: &str, number: f64) {
        self.add(key, |value| value.fixed64(4, number.to_bits()));
    }

    fn seconds(&mut self, key: &str, time: Duration) {
        self.number(key, time.as_secs_f64());
    }

    pub(super) fn flag(&mut self, key: &str, is_set: bool) {
        if is_set {
            self.add(key, |value| value.integer(2, 1));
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
            for KeyValue { key, value, .. } in &model.identity {
                match value {
                    Value::I64(count) => self.count(key.as_str(), count.unsigned_abs()),
                    text => self.text(key.as_str(), text.as_str()),
                }
            }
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
            self.list_of_one(gen_ai::FINISH_REASONS, finish_reason(reply));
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
        Finish::Paused => "paused",
        Finish::Length => "length",
        Finish::Refused => "content_filter",
    }
}

/// As much of an id as any real one has.
pub(super) fn identifier(id: &str) -> &str {
    &id[..id.floor_char_boundary(256)]
}

fn attributes(span: &Span, terms: &Terms, operation: &str, all: &mut Attributes<'_>) {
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
}

/// Appends `span` to `out`, as one of a scope's spans. The numbers are those of OTLP's `trace.proto`.
pub(super) fn span(span: &Span, terms: &Terms, out: &mut Vec<u8>) {
    let nanos = |at| span.epoch.saturating_add(at).as_nanos().try_into().unwrap_or(u64::MAX);
    let ids = |fields: &mut Fields<'_>, context: &TraceContext| {
        fields.bytes(1, context.trace.to_be_bytes());
        fields.bytes(2, context.span.to_be_bytes());
    };
    let ((operation, object), mut content) = (terms.title(span), Content::new(terms));
    let is_remote = span.parent.is_some() && span.parent == terms.remote;
    let remote = if is_remote { SpanFlags::ContextIsRemoteMask as u32 } else { 0 };
    let flags = u32::from(span.context.sampled) | SpanFlags::ContextHasIsRemoteMask as u32 | remote;
    let is_request = matches!(span.subject, Subject::Request(_));
    Fields(out).nested(2, |fields| {
        ids(fields, &span.context);
        span.context.state().into_iter().for_each(|state| fields.bytes(3, state));
        span.parent.into_iter().for_each(|parent| fields.bytes(4, parent.to_be_bytes()));
        fields.nested(5, |name| {
            [operation, " ", object].iter().for_each(|part| name.0.extend(part.as_bytes()))
        });
        fields.integer(6, if is_request { SpanKind::Client } else { SpanKind::Internal } as u64);
        fields.fixed64(7, nanos(span.start));
        fields.fixed64(8, nanos(span.end));
        fields.fixed32(16, flags);
        if let Some(error) = span.ending.error() {
            let why = content.as_mut().and_then(|it| it.words(span.why.as_deref(), span.label));
            fields.nested(15, |status| {
                status.bytes(2, why.as_deref().unwrap_or(error));
                status.integer(3, StatusCode::Error as u64);
            });
        }
        let all = &mut Attributes(Fields(fields.0), 9);
        attributes(span, terms, operation, all);
        content.iter_mut().for_each(|content| content.add(span, all));
        for note in &span.notes {
            fields.nested(11, |fields| event(note, nanos(note.at), content.as_mut(), fields));
        }
        if span.notes_left_out > 0 {
            fields.integer(12, span.notes_left_out.into());
        }
        span.link.iter().for_each(|link| fields.nested(13, |fields| ids(fields, link)));
    });
}

fn event(note: &Note, nanos: u64, content: Option<&mut Content<'_>>, fields: &mut Fields<'_>) {
    fields.fixed64(1, nanos);
    fields.bytes(2, format!("remuda.{}", note.kind.name()));
    let mut all = Attributes(Fields(fields.0), 3);
    all.maybe(own::RULE, note.rule.as_deref());
    all.maybe(own::OUTCOME, note.outcome.as_deref());
    all.maybe(own::APPROVAL, note.approval.as_deref());
    let why = content.and_then(|content| content.words(note.why.as_deref(), note.label));
    all.maybe(own::WHY, why.as_deref());
}

/// The same for a span of the program's own.
pub(super) fn append(span: &otlp::Span, out: &mut Vec<u8>) {
    Fields(out).bytes(2, span.encode_to_vec());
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
        let mut request =
            Vec::with_capacity(self.resource.len() + self.scope.len() + spans.len() + 16);
        Fields(&mut request).nested(1, |resource| {
            resource.0.extend(&self.resource);
            resource.nested(2, |scope| {
                [&self.scope, spans].into_iter().for_each(|part| scope.0.extend(part))
            });
        });
        request
    }
}
