//! End-to-end tests, in one binary: through the command, and through the library.
#![expect(clippy::unwrap_used, reason = "a helper that fails should fail its test")]
#![allow(clippy::expect_used, clippy::panic, reason = "a helper that fails should fail its test")]

mod cli;
mod engine;
mod simulator;
mod tracing;
