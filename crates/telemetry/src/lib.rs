//! The spans and metrics of a run, as a fold of its events.
//!
//! [`Spans`] is the fold, and does no IO: a stored run gives the spans that the live one gave. With the
//! feature `export`, `Telemetry` sends them over OTLP, counts them into metrics and logs them.

#[cfg(feature = "export")]
mod export;
mod fold;
mod note;
mod span;

#[cfg(feature = "export")]
pub use export::{Delivery, Roster, SettingError, Telemetry, within};
pub use fold::{Sink, Spans};
pub use note::{Note, NoteKind};
pub use span::{CallFacts, Ending, InputFacts, RequestFacts, Span, Subject, TaskFacts};
