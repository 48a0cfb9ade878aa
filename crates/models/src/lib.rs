//! Models: provider wire formats, the rules for retries, and the simulated model.
//!
//! A [`Model`] makes a [`Prompt`] for each agent, and each task grows a [`Conversation`] from it.
//! [`Model::complete`] is one attempt at the next reply. The caller does the retrying, because
//! every attempt needs a reservation of its own.

mod chat;
mod complaint;
mod conversation;
mod failure;
mod format;
mod history;
mod json;
mod model;
mod net;
mod patience;
mod sim;
#[cfg(test)]
mod tests;

pub use conversation::{Conversation, Prompt};
pub use failure::{Billed, Failure, FailureKind, Retry, SetupError};
pub use model::{Completion, Model, Request};
pub use net::{Http, Trace};
pub use patience::Patience;
pub use sim::{Script, Step, Steps, Turn};
