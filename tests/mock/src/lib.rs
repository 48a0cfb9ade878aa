//! A strict OpenAI-compatible server for Remuda's tests and benchmarks.
//!
//! It depends on no Remuda crate, so its count of tokens and calls is a second opinion. It refuses
//! with 400 what real providers refuse, and a handler answers the rest.

mod request;
mod response;
mod rules;
mod server;
#[cfg(test)]
mod tests;
mod wire;

pub use request::Request;
pub use response::Response;
pub use server::Mock;
