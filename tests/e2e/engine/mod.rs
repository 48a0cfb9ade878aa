//! Runs through the `remuda` library: over HTTP where the wire or the provider's count matters, and
//! on a scripted model under virtual time where timing does.

mod alerts;
mod approvals;
mod breakers;
mod budget;
mod cancelling;
mod context;
mod crashes;
mod deadlock;
mod edges;
mod examples;
mod fallback;
mod formats;
pub(crate) mod invariants;
mod keys;
mod labels;
mod limits;
mod loops;
mod pairing;
mod providers;
mod queue;
mod quotas;
mod resuming;
mod returns;
mod runs;
mod rust_agents;
mod servers;
mod stalls;
mod stopping;
mod storms;
mod supervision;
pub(crate) mod support;
mod swarm;
mod time;
mod tool_errors;
mod topology;
mod until;
