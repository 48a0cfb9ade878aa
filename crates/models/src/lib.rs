//! Models: provider wire formats, the rules for retries, and the simulated model.
//!
//! A [`Model`] makes a [`Prompt`] for each agent, and each task grows a [`Conversation`] from it.
//! [`Model::complete`] is one attempt at the next reply. The caller does the retrying, because
//! every attempt needs a reservation of its own.

mod anthropic;
mod chat;
mod complaint;
mod conversation;
mod count;
mod draft;
mod embeddings;
mod failure;
mod fingerprint;
mod format;
mod history;
mod images;
mod json;
mod model;
mod net;
mod parameters;
mod parts;
mod patience;
mod prompt;
mod responses;
mod shape;
mod sim;
mod stop;
#[cfg(test)]
mod tests;
mod wire;

pub use conversation::{Conversation, USUAL_BYTES_PER_TOKEN, drop_reasoning};
pub use draft::Draft;
pub use failure::{Billed, Failure, FailureKind, Retry, SetupError};
pub use fingerprint::fingerprint;
pub use images::checked_image;
pub use model::{Completion, Model, Request};
pub use net::{Http, Trace};
pub use patience::Patience;
pub use prompt::Prompt;
pub use sim::{Script, Step, Steps, Turn};
