//! Requests over HTTP: connections, endpoints, and reading a reply as it comes.

mod body;
mod connect;
mod endpoint;
mod framing;
mod headers;
mod http;
mod http1;
mod pool;
mod receipt;
mod watch;

pub(crate) use endpoint::Endpoint;
pub use http::Http;
pub use receipt::Trace;
