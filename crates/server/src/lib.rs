//! A team as a service.
//!
//! A [`Service`] owns the runs: it admits them for a tenant, resumes them after a restart, and hands
//! in decisions. The HTTP API (`http`), the console, A2A and MCP are four ways to the same service, and
//! have no rule of their own about who may do what.

mod a2a;
mod access;
mod console;
mod http;
mod mcp;
mod metrics;
mod refusal;
mod service;
mod steps;
mod webhook;

pub use access::{Access, Right, new_token};
pub use service::{Options, Service, SetupError};
