//! Load tests: a team runs through the real router, budget and gate, with all that is outside them
//! simulated.
//!
//! A [`Scenario`] says how models, agents, tools and the approver behave. A `simulation` puts them
//! in the place of the real ones: `provider` is the far end of each model, `driver` its mind, and
//! `tools` the rest. A [`LoadTest`] feeds the engine its `arrivals`, and `tally` folds the events into
//! a [`Report`]. [`fit`] goes the other way, from a stored run to a scenario. [`eval`] attacks a team
//! in the same way.

mod arrivals;
mod chance;
mod driver;
pub mod eval;
mod fit;
mod injection;
mod invent;
mod links;
mod load;
mod places;
mod provider;
mod scenario;
mod simulation;
mod tally;
#[cfg(test)]
mod tests;
mod threshold;
mod tools;

pub use arrivals::{Arrivals, Ramp, Shape, per_second};
pub use fit::fit;
pub use load::{LoadTest, Watch};
pub use remuda_views::load::*;
pub use scenario::Scenario;
pub use simulation::Real;
pub use threshold::Threshold;

/// Why a load test or an evaluation could not start. Nothing has been spent.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The team or the scenario is not valid, or the one does not fit the other.
    #[error(transparent)]
    File(#[from] remuda_team::Problems),
    /// The team cannot run.
    #[error(transparent)]
    Engine(#[from] remuda_engine::Error),
    /// What was asked for makes no sense.
    #[error("{0}")]
    Invalid(String),
}
