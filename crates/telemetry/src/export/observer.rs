//! One session's events, on their way into spans, metrics and logs.

use std::sync::Arc;

use remuda_journal::Journal;
use remuda_types::{Event, EventKind, RunId, Tracing};

use super::{
    Roster, Shared, Telemetry,
    encode::{self, Terms},
    logs,
    metrics::Meter,
    queue::Cursor,
};
use crate::{Note, Sink, Span, Spans};

pub(super) struct Observer {
    spans: Spans,
    out: Out,
    /// The number of the next event.
    next: u64,
    /// So that the last flush comes after the last span.
    _telemetry: Telemetry,
}

struct Out {
    shared: Arc<Shared>,
    terms: Terms,
    meter: Meter,
    cursor: Option<Arc<Cursor>>,
    /// Whether the event in hand is of this session. Earlier ones were counted and logged in theirs.
    is_live: bool,
    /// The number of the event in hand, and of the first whose spans are still to be sent.
    seq: u64,
    unsent: u64,
    /// The latest span, which is queued once it is known whether its event ends another.
    encoded: Vec<u8>,
}

impl Observer {
    pub(super) fn new(
        telemetry: &Telemetry,
        run: &RunId,
        roster: Arc<Roster>,
        tracing: &Tracing,
        journal: Option<&Arc<dyn Journal>>,
    ) -> Self {
        let shared = telemetry.shared().clone();
        let settings = &shared.settings;
        let cursor = journal
            .filter(|_| settings.traces.is_some())
            .map(|journal| shared.queue.cursor(run, journal));
        let spans =
            Spans::new(run.clone(), tracing.clone()).keeping_prompts(settings.content.is_some());
        let remote = tracing.parent.as_ref().map(|parent| parent.span);
        let terms = Terms { run: run.clone(), roster, content: settings.content, remote };
        let (meter, is_live, seq, unsent, encoded) = Default::default();
        Self {
            spans,
            next: 0,
            _telemetry: telemetry.clone(),
            out: Out { shared, terms, meter, cursor, is_live, seq, unsent, encoded },
        }
    }

    /// Reads the earlier sessions, and sends their spans from where their export broke off.
    pub(super) fn catch_up(&mut self, run: &RunId, journal: &dyn Journal) {
        self.out.unsent = self.out.cursor.as_ref().map_or(u64::MAX, |cursor| cursor.unsent());
        let read = journal.scan(run, &mut |event| {
            self.out.shared.queue.block_until_relief();
            self.apply(&event);
        });
        if let Err(error) = read {
            logs::unread(&error);
        }
    }

    pub(super) fn see(&mut self, event: &Event) {
        self.apply(event);
        // What a resume ends on beginning is of the session before it.
        self.out.is_live |=
            matches!(event.kind, EventKind::RunStarted { .. } | EventKind::RunResumed { .. });
    }

    fn apply(&mut self, event: &Event) {
        let out = &mut self.out;
        (out.seq, self.next) = (event.seq, event.seq + 1);
        if let Some(metrics) = &out.shared.metrics {
            out.meter.event(out.is_live.then_some(metrics), event);
        }
        self.spans.apply(event, out);
        out.send(self.next);
    }
}

impl Drop for Observer {
    /// Ends what a dropped runtime has left under way, unless a resume has by now.
    fn drop(&mut self) {
        if let Some(requests) = self.spans.in_flight() {
            self.out.seq = self.next;
            self.out.unsent = self.out.cursor.as_ref().map_or(0, |cursor| cursor.unsent());
            self.spans.close(&mut self.out);
            // A resume would end the same spans again: with an event for each request, and its own first.
            self.out.send(self.next + requests + 1);
        }
    }
}

impl Out {
    /// Queues the latest span, and says that it completes those of the events before `seq`.
    fn send(&mut self, seq: u64) {
        if !self.encoded.is_empty() {
            self.shared.queue.push(&self.encoded, self.cursor.as_ref().map(|cursor| (cursor, seq)));
            self.encoded.clear();
        }
    }
}

impl Sink for Out {
    fn ended(&mut self, span: Span) {
        if self.is_live {
            logs::ended(&span, &self.terms);
            if let Some(metrics) = &self.shared.metrics {
                self.meter.span(metrics, &span, &self.terms.roster);
            }
        }
        if span.context.sampled && self.seq >= self.unsent && self.shared.settings.traces.is_some()
        {
            self.send(self.seq);
            encode::span(&span, &self.terms, &mut self.encoded);
        }
    }

    fn noted(&mut self, note: &Note, on: &Span) {
        if self.is_live {
            logs::noted(note, on, &self.terms);
            if let Some(metrics) = &self.shared.metrics {
                self.meter.note(metrics, note, on);
            }
        }
    }
}
