//! Remuda's tools: the built-in ones, commands and their sandbox, and tools written in Rust.
//!
//! [`Toolbox::run`] takes a permit, so no call runs that the policy has not allowed.

mod command;
#[cfg(feature = "endpoint")]
pub mod endpoint;
mod files;
mod handler;
mod hosts;
#[cfg(feature = "mcp")]
pub mod mcp;
mod net;
mod output;
mod process;
#[cfg(feature = "a2a")]
mod remote;
mod reverse;
#[cfg_attr(not(target_os = "linux"), path = "sandbox/absent.rs")]
mod sandbox;
mod shell;
#[cfg(test)]
#[cfg(unix)]
mod tests;
mod toolbox;
mod web;

pub use files::{Plan, Step};
pub use handler::{CallKey, Handler, ToolError};
pub use hosts::Hosts;
pub use output::{Output, Trouble};
pub use reverse::{Compensation, Reversal, WrittenFiles};
pub use toolbox::{Error, Toolbox};
