//! What each side of a benchmark has to do, how that is verified, and how it is measured.
//!
//! Remuda's side and the peers' both use this crate, so they differ only in the framework.

pub mod actors;
mod job;
pub mod meter;
pub mod policy;
pub mod swarm;

pub use job::{Figure, Job, Sample, Workload};
