//! Where labels can go in a team.

mod analysis;
mod closed;
mod outlet;
mod spend;
mod stores;
mod trails;

pub use analysis::{Acceptance, Finding, Flows, Hazard, Stop};
pub use closed::{Carried, Shed};
pub use spend::{Most, Spend};
pub use stores::{Stores, place};
