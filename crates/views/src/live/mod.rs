//! The parts of the console: a team at work, a budget as it is spent, held calls and transcripts.
//!
//! They are markup with no script, made from the same folds and drawings as the reports.

mod board;
mod budget;
mod graph;
mod held;
mod transcript;

pub use board::{Board, Traffic};
pub use budget::{burn_down, meters};
pub use graph::Scene;
pub use held::held_call;
pub use transcript::transcripts;

/// The style sheets that these parts and the waterfall need, in order.
pub const STYLES: [&str; 4] = [
    crate::page::CSS,
    include_str!("../drawing.css"),
    crate::waterfall::CSS,
    include_str!("live.css"),
];
