//! One team on several machines. NATS JetStream does the messaging, storage, replication and leases.
//!
//! A run is a list of `words`, a list of inputs, and a list of events for each input (`journal`). Each is
//! a `tape`, written by compare-and-set. Inputs reach a `node` through a work `queue`, and a write to
//! an input's tape shuts out whoever had it before. A `client` hands a run over, and reads it as one
//! stream of events (`merge`).

mod client;
mod commons;
mod course;
mod hosts;
mod journal;
mod labels;
mod link;
mod listener;
mod memories;
mod merge;
mod mirror;
mod node;
mod queue;
mod reader;
mod roster;
mod session;
mod subjects;
mod tape;
mod words;
mod writer;

pub use client::{Client, Nodes};
pub use hosts::Host;
pub use journal::NatsJournal;
pub use link::{Address, Cluster};
pub use memories::Shelves;
pub use node::Node;
pub use roster::{Member, Membership};

use remuda_journal::JournalError;

type Result<T> = std::result::Result<T, JournalError>;

fn encode(value: &impl serde::Serialize) -> Result<Vec<u8>> {
    serde_json::to_vec(value).map_err(|error| JournalError(format!("cannot be stored: {error}")))
}

/// Reads what was stored under `subject`.
fn decode<T: serde::de::DeserializeOwned>(subject: &str, bytes: &[u8]) -> Result<T> {
    serde_json::from_slice(bytes)
        .map_err(|error| JournalError(format!("what NATS has under {subject} is damaged: {error}")))
}
