//! The report of a load test, and its views: the tables and sentences that a terminal and a page
//! share, and the page itself.

mod graph;
mod page;
mod report;
mod tables;
mod words;

pub use report::*;
pub use tables::Table;
