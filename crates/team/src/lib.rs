//! A checked Remuda team, from YAML or from code.

mod spec;

pub use spec::*;
