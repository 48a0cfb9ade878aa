//! A strict model provider for Remuda's tests and benchmarks. It speaks Chat Completions, Responses
//! and Anthropic's Messages, by the path that is asked for.
//!
//! It depends on no Remuda crate, so its count of tokens and calls is a second opinion. It refuses
//! with 400 what real providers refuse, and a handler answers the rest.

mod anthropic;
mod request;
mod response;
mod responses;
mod rules;
mod schema;
mod server;
#[cfg(test)]
mod tests;
mod wire;

pub use request::Request;
pub use response::Response;
pub use server::Mock;
