//! Things that happen within a span.

use std::time::Duration;

use remuda_types::{Cast, Event, EventKind, Label, Sensitivity, Text, Verdict};

/// The label of words of which no event says what went into them.
pub(crate) const UNSEEN: Label = Label { sensitivity: Sensitivity::Secret, ..Label::UNKNOWN };

/// Something that happened within a span.
#[derive(Clone, Debug)]
pub struct Note {
    /// When.
    pub at: Duration,
    /// What kind of thing.
    pub kind: NoteKind,
    /// The key of the rule behind it.
    pub rule: Option<Text>,
    /// What came of it, in a word or a name that the team or Remuda gave.
    pub outcome: Option<Text>,
    /// The id of the held call that it is about.
    pub approval: Option<Text>,
    /// Words about it, which may quote a person, a model or a tool.
    pub why: Option<Text>,
    /// Their label.
    pub label: Label,
}

/// The kinds of note.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NoteKind {
    /// The gate denied a call.
    Denied,
    /// The router refused a message.
    Undelivered,
    /// A call was held for a person.
    ApprovalRequested,
    /// It was approved, denied or withdrawn, or it expired.
    ApprovalDecided,
    /// A circuit breaker changed its state.
    BreakerChanged,
    /// An alert rule fired.
    Alert,
    /// A guard found something.
    Guarded,
    /// The runtime added a note to a conversation.
    Told,
    /// A task went on with a fallback model.
    FellBack,
    /// A task failed and was started again.
    Restarted,
    /// A task ran out of budget, and wrote up what it had.
    WritingUp,
    /// A task's conversation was made shorter.
    Compacted,
}

impl NoteKind {
    /// Its name in spans and logs.
    pub fn name(self) -> &'static str {
        match self {
            Self::Denied => "denied",
            Self::Undelivered => "undelivered",
            Self::ApprovalRequested => "approval.requested",
            Self::ApprovalDecided => "approval.decided",
            Self::BreakerChanged => "breaker.changed",
            Self::Alert => "alert",
            Self::Guarded => "guarded",
            Self::Told => "told",
            Self::FellBack => "fell_back",
            Self::Restarted => "restarted",
            Self::WritingUp => "writing_up",
            Self::Compacted => "compacted",
        }
    }
}

impl Note {
    /// What there is to note of `event`, whose words have this `label`.
    pub(crate) fn of(event: &Event, cast: &Cast, label: Label) -> Option<Self> {
        let note = |kind, rule: Option<&Text>, why: Option<&Text>| {
            let (at, rule, why) = (event.at, rule.cloned(), why.cloned());
            Self { at, kind, rule, outcome: None, approval: None, why, label }
        };
        let decided = |id: &str, outcome: &str, why| Self {
            outcome: Some(outcome.into()),
            approval: Some(id.into()),
            ..note(NoteKind::ApprovalDecided, None, why)
        };
        Some(match &event.kind {
            EventKind::CallDecided { verdict: Verdict::Deny, rule, why, .. } => {
                note(NoteKind::Denied, Some(rule), why.as_ref())
            }
            EventKind::Undelivered { rule, why, .. } => {
                note(NoteKind::Undelivered, Some(rule), Some(why))
            }
            EventKind::ApprovalRequested { request, .. } => Self {
                approval: Some(request.id.as_str().into()),
                ..note(NoteKind::ApprovalRequested, Some(&request.rule), Some(&request.why))
            },
            EventKind::ApprovalDecided { id, answer, .. } => {
                let outcome = match (answer.approved, &*answer.by) {
                    (true, _) => "approved",
                    (false, "expiry") => "expired",
                    (false, _) => "denied",
                };
                decided(id, outcome, answer.reason.as_ref())
            }
            EventKind::ApprovalWithdrawn { id, .. } => decided(id, "withdrawn", None),
            EventKind::BreakerChanged { key, state, why } => Self {
                outcome: Some(state.as_str().into()),
                ..note(NoteKind::BreakerChanged, Some(key), Some(why))
            },
            EventKind::Alerted(alert) => {
                note(NoteKind::Alert, Some(&alert.rule), Some(&alert.message))
            }
            EventKind::Guarded { guarding, .. } | EventKind::Vetted { guarding, .. } => Self {
                outcome: Some(guarding.action.as_str().into()),
                ..note(NoteKind::Guarded, Some(&guarding.rule), Some(&guarding.what))
            },
            EventKind::Told { rule, text, .. } => note(NoteKind::Told, Some(rule), Some(text)),
            EventKind::FellBack { model } => Self {
                outcome: cast.models.get(model.index()).cloned(),
                ..note(NoteKind::FellBack, None, None)
            },
            EventKind::Restarted { error, .. } => {
                Self { label: UNSEEN, ..note(NoteKind::Restarted, None, Some(error)) }
            }
            EventKind::Compacted { rule, .. } => note(NoteKind::Compacted, Some(rule), None),
            EventKind::WritingUp => note(NoteKind::WritingUp, None, None),
            _ => return None,
        })
    }
}
