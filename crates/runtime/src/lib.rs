//! Actors on a declared graph: bounded mailboxes, replicas, and the router between them.
//!
//! An idle actor is two counters in a vector, with no task and no channel. Mail that has a free
//! replica goes on one ready list, which a single tokio task drains in batches and only while there
//! is mail. Every queue serves the oldest input first. Nothing here knows of models or tools.

mod breaker;
mod clock;
mod envelope;
mod mailbox;
mod post;
mod queue;
mod rate;
mod router;
mod slots;
#[cfg_attr(test, path = "tests/sync.rs")]
mod sync;
#[cfg(test)]
mod tests;
mod waits;

pub use breaker::{Admitted, Breaker, BreakerRules, Change, Open};
pub use clock::Stopwatch;
pub use envelope::{Envelope, Pass, Stamp};
pub use router::{Actors, Replica, Router, Turn};
pub use slots::{Slot, Slots};
pub use waits::{Wait, Waits};
