//! What the tools that reach the network share.

use std::net::IpAddr;

use hyper_rustls::ConfigBuilderExt;
use rustls::{ClientConfig, RootCertStore};

/// The system's certificates are read only for a `secure` client.
pub(crate) fn tls(secure: bool) -> Result<ClientConfig, String> {
    #[expect(deprecated, reason = "ring lacks post-quantum key exchange, but is light to build")]
    let crypto = rustls::crypto::ring::default_provider();
    let tls =
        ClientConfig::builder_with_provider(crypto.into()).with_safe_default_protocol_versions();
    let tls = tls.map_err(|error| format!("TLS cannot be set up: {error}."))?;
    let tls = match secure {
        true => tls.with_native_roots().map_err(|error| {
            format!("No certificate can be checked (see SSL_CERT_FILE): {error}.")
        })?,
        false => tls.with_root_certificates(RootCertStore::empty()),
    };
    Ok(tls.with_no_client_auth())
}

/// Whether a host is this machine, which no proxy can reach.
pub(crate) fn is_loopback(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    host == "localhost" || address.is_ok_and(|address| address.to_canonical().is_loopback())
}
