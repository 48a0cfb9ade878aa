//! A task's span, and those of its requests.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use remuda_types::{CastEdge, Event, EventKind, Fault, Label, Origin, Reply, SpanOf, TaskId, Text};

use super::{Sink, Stage, beside, calls, named, note};
use crate::{Ending, RequestFacts, Span, Subject, TaskFacts};

/// How a task was sent, and what its next session needs of its last.
pub(super) struct Sent {
    pub(super) call: Option<u32>,
    pub(super) edge: Option<CastEdge>,
    hops: u32,
    pub(super) label: Label,
    pub(super) text: Option<Text>,
    /// The span that first caused it, and its own latest.
    pub(super) spans: Option<(u64, u64)>,
    /// The reply whose calls it is making, and the number of the first.
    pub(super) reply: Option<(Arc<Reply>, u32)>,
}

impl Sent {
    pub(super) fn new(
        call: Option<u32>,
        edge: Option<CastEdge>,
        hops: u32,
        label: Label,
        text: &Text,
    ) -> Self {
        Self { call, edge, hops, label, text: Some(text.clone()), spans: None, reply: None }
    }
}

pub(super) struct Task {
    pub(super) origin: Origin,
    pub(super) sender: Option<TaskId>,
    pub(super) sent: Sent,
    pub(super) span: Span,
    pub(super) calls: BTreeMap<u32, Box<Span>>,
    request: Option<Box<Span>>,
    /// Since when it could have made its next request.
    pub(super) ready: Duration,
    retries: u32,
    prompt: Vec<(Option<Text>, Text)>,
    writing_up: bool,
}

impl Task {
    pub(super) fn new(
        stage: &Stage,
        origin: Origin,
        sender: Option<TaskId>,
        parent: u64,
        mut sent: Sent,
    ) -> Self {
        let facts = TaskFacts { edge: sent.edge, hops: sent.hops, ..TaskFacts::default() };
        let name = named(&stage.cast.agents, origin.agent.index());
        let mut span = stage.open(SpanOf::Task(origin), Some(parent), name, Subject::Task(facts));
        (span.label, span.asked) = (sent.label, sent.text.take());
        span.link = sent.spans.and_then(|(_, latest)| beside(&span.context, latest));
        sent.spans = Some((sent.spans.map_or(parent, |(cause, _)| cause), span.context.span));
        let opening = span.asked.clone().filter(|_| span.link.is_none());
        let (calls, request, retries, prompt, writing_up) = Default::default();
        let ready = stage.now;
        let mut task =
            Self { origin, sender, sent, span, calls, request, ready, retries, prompt, writing_up };
        opening.iter().for_each(|text| task.hears(stage, None, text));
        task
    }

    pub(super) fn is_asking(&self) -> bool {
        self.request.is_some()
    }

    pub(super) fn hears(&mut self, stage: &Stage, call: Option<&Text>, text: &Text) {
        // An agent written in Rust never makes the request that would empty this.
        if stage.keeps_prompts && self.prompt.len() < 256 {
            self.prompt.push((call.cloned(), text.clone()));
        }
    }

    pub(super) fn apply(&mut self, stage: &Stage, event: &Event, sink: &mut impl Sink) {
        event.kind.usage().into_iter().for_each(|usage| self.span.usage += usage);
        match &event.kind {
            EventKind::TaskStarted { held } => {
                if let Subject::Task(facts) = &mut self.span.subject {
                    let waited = stage.now.saturating_sub(self.span.start);
                    (facts.held, facts.queued) = (*held, Some(waited.saturating_sub(*held)));
                }
                self.ready = stage.now;
            }
            &EventKind::ModelRequested { model, reserved, usd, held, .. } => {
                let facts = RequestFacts {
                    model,
                    retries: self.retries,
                    queued: stage.now.saturating_sub(self.ready).saturating_sub(held),
                    held,
                    reserved: (reserved, usd),
                    overrun: false,
                    is_summary: false,
                    is_guard: false,
                    prompt: self.prompt.clone(),
                    reply: None,
                    receipt: None,
                };
                let (what, name) = (
                    SpanOf::Request(self.origin, event.seq),
                    named(&stage.cast.models, model.index()),
                );
                let span =
                    stage.open(what, Some(self.span.context.span), name, Subject::Request(facts));
                let unended =
                    self.request.replace(Box::new(Span { label: self.span.label, ..span }));
                unended.into_iter().for_each(|span| stage.end(*span, sink));
            }
            EventKind::ModelReplied {
                reply,
                first_call,
                usage,
                overrun,
                summary,
                guard,
                receipt,
                ..
            } => {
                // A resume goes on from before a write-up.
                if !self.writing_up && !summary {
                    self.sent.reply =
                        (!reply.calls.is_empty()).then(|| (reply.clone(), *first_call));
                }
                (self.ready, self.retries) = (stage.now, 0);
                if !summary {
                    self.prompt.clear();
                }
                let Some(mut span) = self.request.take() else { return };
                if let Subject::Request(facts) = &mut span.subject {
                    (facts.reply, facts.receipt) = (Some(reply.clone()), receipt.clone());
                    facts.overrun = *overrun;
                    (facts.is_summary, facts.is_guard) = (*summary && !guard, *guard);
                }
                stage.end(Span { usage: *usage, ending: Ending::Completed, ..*span }, sink);
            }
            EventKind::ModelFailed { error, usage, retry_in, fault, .. } => {
                // The wait after a 429 is the provider's cool-down, which counts as held.
                let backoff = retry_in.filter(|_| *fault != Fault::Status(429)).unwrap_or_default();
                (self.ready, self.retries) =
                    (stage.now.saturating_add(backoff), self.retries.saturating_add(1));
                let Some(span) = self.request.take() else { return };
                let (ending, why) = ((*fault).into(), Some(error.clone()));
                stage.end(Span { usage: *usage, ending, why, ..*span }, sink);
            }
            EventKind::Told { text, label, .. } => {
                (self.ready, self.span.label) = (stage.now, self.span.label.join(*label));
                self.hears(stage, None, text);
            }
            EventKind::Restarted { delay, .. } => self.ready = stage.now.saturating_add(*delay),
            EventKind::WritingUp => self.writing_up = true,
            _ => {}
        }
        if !self.apply_to_call(stage, event, sink) {
            // A breaker reports just before the end of the request or call that moved it.
            let tool = match &event.kind {
                EventKind::BreakerChanged { key, .. } => {
                    key.strip_prefix("tools.").and_then(|rest| rest.strip_suffix(".breaker"))
                }
                _ => None,
            };
            let call =
                tool.and_then(|tool| self.calls.values_mut().find(|call| *call.name == *tool));
            let on = call.or(self.request.as_mut()).map_or(&mut self.span, |span| span);
            note(on, event, &stage.cast, sink);
        }
    }

    /// Ends its span, and with it those of its calls that have no result.
    pub(super) fn end(
        self: Box<Self>,
        stage: &Stage,
        remembered: Option<&mut BTreeMap<TaskId, Sent>>,
        sink: &mut impl Sink,
    ) {
        let Self { origin, mut sent, span, calls, request, .. } = *self;
        for open in request.into_iter().chain(calls.into_values()) {
            calls::end(stage, Span { ending: span.ending.clone(), ..*open }, sink);
        }
        sent.label = span.label;
        if span.ending == Ending::Completed {
            sent.reply = None;
        } else {
            sent.text.clone_from(&span.asked);
        }
        remembered.map(|remembered| remembered.insert(origin.task, sent));
        stage.end(span, sink);
    }
}
