//! A checked Remuda team, from YAML or from code.
//!
//! A [`Draft`] is what a file or a program says. [`Draft::check`] turns it into a [`Team`], or gives
//! all of its [`Problems`] at once. Nothing here runs anything.

mod bounds;
mod builtin;
mod cast;
mod check;
#[doc(hidden)]
pub mod document;
mod draft;
mod flow;
mod load;
mod problem;
mod report;
mod rights;
mod schema;
mod served;
mod spec;
mod team;
#[cfg(test)]
mod tests;
#[doc(hidden)]
pub mod text;
pub mod units;

pub use draft::Draft;
pub use flow::{Acceptance, Finding, Flows, Hazard, Most, Spend, Stop};
pub use problem::{Problem, Problems, Severity};
pub use schema::schema;
pub use spec::*;
pub use team::{Agent, EdgeTerms, Intent, Team, Tool, Until, Watch, Watches};

// For Remuda's other crates, and no part of its public API.
#[doc(hidden)]
pub use self::{
    check::{roots::resolve, servers::looks_secret},
    flow::{Carried, Shed, Stores, place},
    problem::{printable, quoted, steers},
    served::{drafting::Suggestion, usable_schema},
};
