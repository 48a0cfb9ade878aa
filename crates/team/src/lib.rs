//! A checked Remuda team, from YAML or from code.
//!
//! A [`Draft`] is what a file or a program says. [`Draft::check`] turns it into a [`Team`], or gives
//! all of its [`Problems`] at once. Nothing here runs anything.

mod bounds;
mod builtin;
mod cast;
mod check;
pub mod document;
mod draft;
mod flow;
mod load;
mod problem;
mod reference;
mod report;
mod rights;
mod schema;
mod served;
mod spec;
mod team;
#[cfg(test)]
mod tests;
pub mod text;
pub mod units;

pub use check::{roots::resolve, servers::looks_secret};
pub use draft::Draft;
pub use flow::*;
pub use problem::{Problem, Problems, Severity, printable, quoted, steers};
pub use reference::reference;
pub use schema::schema;
pub use served::{drafting::Suggestion, usable_schema};
pub use spec::*;
pub use team::{Agent, EdgeTerms, Intent, Team, Tool, Until, Watch, Watches};
