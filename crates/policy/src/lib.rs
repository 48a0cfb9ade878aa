//! Remuda's policy core: contracts, run state and decisions. It does no IO and reads no clock.
//!
//! A call is decided in two steps. [`Policy::examine`] does all that depends on the call alone, which
//! is nearly all of the work and needs no lock. [`Policy::decide`] adds what the run remembers, and is
//! with [`Policy::approved`] the only source of the [`Permit`] without which no tool runs.

mod amount;
mod arguments;
mod closed;
mod condition;
mod constraint;
mod contract;
mod decision;
mod destination;
mod effect;
mod facts;
mod fingerprint;
mod grants;
pub mod guard;
mod json;
mod limit;
mod mask;
mod memory;
mod outlook;
mod pattern;
mod policy;
mod privilege;
mod problems;
mod recall;
mod resource;
mod results;
mod schema;
mod scope;
mod secrets;
mod sending;
mod shared;
mod state;
mod terms;
#[cfg(test)]
mod tests;
mod unfolding;
mod url;
mod vouch;
mod web;

pub use amount::Amount;
pub use closed::plain;
pub use condition::Condition;
pub use contract::{Approval, ArgumentRule, Contract, Reach, Role};
pub use decision::{Call, Decision, Held, Permit, Proposal, Ruling};
pub use facts::Facts;
pub use fingerprint::Fingerprint;
pub use grants::{Access, Grants};
pub use limit::{Limit, Measure, Per};
pub use mask::Masker;
pub use outlook::Outlook;
pub use pattern::{Pattern, nearest};
pub use policy::{Policy, UNKNOWN};
pub use privilege::{
    Asked, DEFAULT_PROFILE, Expiry, Occasion, Pause, Privileges, Profile, RiskRules, Tenure,
    Warrants,
};
pub use recall::Recalled;
pub use results::{FieldRule, Reading, Watch};
pub use schema::Schema;
pub use scope::FileScope;
pub use sending::LINK;
pub use shared::{Fact, Use};
pub use state::{Attempt, RunState};
pub use terms::Terms;
pub use web::WebScope;

/// Keeps a message from a library short, whatever it quotes.
fn brief(message: impl ToString) -> String {
    let mut message = message.to_string();
    if let Some((end, _)) = message.char_indices().nth(300) {
        message.replace_range(end.., "…");
    }
    message
}
