//! Where labels can go in a team.

mod stores;

pub use stores::{Stores, place};
