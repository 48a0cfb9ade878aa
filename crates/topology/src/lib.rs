//! The compiled graph of a team: which agent may send to which, and on what terms.
//!
//! It knows no IO and no clock. The router in `remuda-runtime` enforces what it states.

mod analysis;
mod graph;
#[cfg(test)]
mod tests;

pub use graph::{Edge, Graph, Node, Refusal};
