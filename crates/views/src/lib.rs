//! Drawings of a Remuda team. Whatever a name holds, it stays text in each of them.

mod caption;
mod diagram;
pub mod figure;
mod layout;
pub mod live;
pub mod load;
pub mod page;
mod plot;
#[cfg(test)]
mod tests;
mod tree;
mod waterfall;

pub use diagram::{dot, mermaid};
pub use tree::terminal;
pub use waterfall::Waterfall;
