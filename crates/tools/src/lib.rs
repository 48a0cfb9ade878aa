//! Remuda's tools: the built-in file tools, commands, and tools written in Rust.
//!
//! [`Toolbox::run`] takes a permit, so no call runs that the policy has not allowed.

mod command;
mod files;
mod handler;
mod output;
mod reverse;
#[cfg(test)]
#[cfg(unix)]
mod tests;
mod toolbox;

pub use handler::{CallKey, Handler, ToolError};
pub use output::{Output, Trouble};
pub use reverse::{Compensation, Reversal, WrittenFiles};
pub use toolbox::{Error, Toolbox};
