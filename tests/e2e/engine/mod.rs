//! Runs through the `remuda` library: over HTTP where the wire or the provider's count matters, and
//! on a scripted model under virtual time where timing does.

mod approvals;
mod budget;
mod deadlock;
mod edges;
mod examples;
mod invariants;
mod keys;
mod labels;
mod limits;
mod pairing;
mod returns;
mod runs;
mod rust_agents;
mod servers;
mod support;
mod swarm;
mod time;
mod topology;
