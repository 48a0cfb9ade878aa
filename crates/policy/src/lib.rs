//! Remuda's policy core: contracts, run state and decisions. It does no IO and reads no clock.
//!
//! A call is decided in two steps. [`Policy::examine`] does all that depends on the call alone, which
//! is nearly all of the work and needs no lock. [`Policy::decide`] adds what the run remembers, and is
//! with [`Policy::approved`] the only source of the [`Permit`] without which no tool runs.

mod arguments;
mod condition;
mod contract;
mod decision;
mod destination;
mod effect;
mod fingerprint;
mod grants;
mod mask;
mod outlook;
mod pattern;
mod policy;
mod schema;
mod scope;
mod secrets;
mod state;
#[cfg(test)]
mod tests;
mod url;
mod vouch;
mod web;

pub use condition::Condition;
pub use contract::{Approval, ArgumentRule, Contract, Reach, Role};
pub use decision::{Call, Decision, Held, Permit, Proposal, Ruling};
pub use fingerprint::Fingerprint;
pub use grants::{Access, Grants};
pub use mask::Masker;
pub use outlook::Outlook;
pub use pattern::{Pattern, nearest};
pub use policy::{Policy, UNKNOWN};
pub use schema::Schema;
pub use scope::FileScope;
pub use state::{Attempt, Recalled, RunState};
pub use web::WebScope;

/// Keeps a message from a library short, whatever it quotes.
fn brief(message: impl ToString) -> String {
    let mut message = message.to_string();
    if let Some((end, _)) = message.char_indices().nth(300) {
        message.replace_range(end.., "…");
    }
    message
}
