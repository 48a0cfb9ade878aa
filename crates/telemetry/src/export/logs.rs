//! A line through `tracing` for each span that ends and each note, with the ids of its span.

use std::fmt::Display;

use tracing::Level;

use super::{content::Content, encode::Terms};
use crate::{Note, NoteKind, Span};

pub(super) fn are_wanted() -> bool {
    tracing::enabled!(target: "remuda", Level::WARN)
}

/// A level has to be a constant, and no field is worked out unless its level is wanted. The lines have
/// no parent, since the span in which a task happens to be polled is not theirs.
macro_rules! log {
    ($is_trouble:expr, $span:ident, $terms:ident, $($fields:tt)*) => {
        if $is_trouble {
            log!(@ Level::WARN, $span, $terms, $($fields)*)
        } else {
            log!(@ Level::INFO, $span, $terms, $($fields)*)
        }
    };
    (@ $level:expr, $span:ident, $terms:ident, $($fields:tt)*) => {
        tracing::event!(
            target: "remuda",
            parent: None,
            $level,
            trace_id = %format_args!("{:032x}", $span.context.trace),
            span_id = %format_args!("{:016x}", $span.context.span),
            run = %$terms.run,
            agent = $terms.agent($span).map(|agent| &*agent.name),
            task = $span.origin.map(|origin| origin.task.0),
            $($fields)*
        )
    };
}

pub(super) fn ended(span: &Span, terms: &Terms) {
    let (error, (operation, object)) = (span.ending.error(), terms.title(span));
    let why = || Content::new(terms)?.words(span.why.as_deref(), span.label);
    log!(
        error.is_some(),
        span,
        terms,
        status = span.ending.word(),
        error,
        seconds = span.duration().as_micros() as f64 / 1e6,
        tokens = Some(span.usage.tokens()).filter(|tokens| *tokens > 0),
        why = why(),
        "{operation} {object}"
    );
}

pub(super) fn noted(note: &Note, span: &Span, terms: &Terms) {
    let is_routine = matches!(
        note.kind,
        NoteKind::ApprovalRequested
            | NoteKind::ApprovalDecided
            | NoteKind::Told
            | NoteKind::Compacted
    );
    let why = || Content::new(terms)?.words(note.why.as_deref(), note.label);
    log!(
        !is_routine,
        span,
        terms,
        rule = note.rule.as_deref(),
        outcome = note.outcome.as_deref(),
        approval = note.approval.as_deref(),
        why = why(),
        "{}",
        note.kind.name()
    );
}

pub(super) fn lost(spans: u64, why: Option<&str>) {
    tracing::warn!(target: "remuda", spans, why, "spans were not exported");
}

pub(super) fn unread(error: &impl Display) {
    tracing::warn!(target: "remuda", %error, "the run's earlier sessions cannot be traced");
}
