//! The pool of connections that all models share.

use std::{
    fmt,
    sync::{Arc, OnceLock},
};

use http_body_util::Full;
use hyper::{Uri, header::HeaderValue};
use hyper_rustls::ConfigBuilderExt;
use hyper_util::{
    client::{legacy, proxy::matcher::Matcher},
    rt::{TokioExecutor, TokioTimer},
};
use rustls::{ClientConfig, RootCertStore};

use super::connect::{Connector, is_https, proxy_for};
use crate::conversation::Payload;

pub(super) type Client = legacy::Client<Connector, Full<Payload>>;

/// Pooled connections, by way of the proxies that the environment names. Clones share the pool.
#[derive(Clone)]
pub struct Http(Arc<Clients>);

struct Clients {
    proxies: Arc<Matcher>,
    /// The roots to trust in place of the system's.
    roots: Option<RootCertStore>,
    plain: OnceLock<Result<Client, String>>,
    secure: OnceLock<Result<Client, String>>,
}

impl Http {
    /// An empty pool. The system's certificates are not read until a model needs them.
    pub fn new() -> Self {
        Self::with(Matcher::from_env(), None)
    }

    pub(crate) fn with(proxies: Matcher, roots: Option<RootCertStore>) -> Self {
        let (plain, secure) = Default::default();
        Self(Arc::new(Clients { proxies: Arc::new(proxies), roots, plain, secure }))
    }

    /// The client for `url`, and the credentials that each request must show to a proxy.
    pub(super) fn client(&self, url: &Uri) -> Result<(Client, Option<HeaderValue>), String> {
        let clients = &*self.0;
        let proxy = proxy_for(&clients.proxies, url);
        let scheme = proxy.as_ref().and_then(|proxy| proxy.uri().scheme_str()).unwrap_or("http");
        if !matches!(scheme, "http" | "https") {
            return Err(format!(
                "the environment names a {scheme} proxy, but only http and https proxies work; \
                 change HTTPS_PROXY, HTTP_PROXY or ALL_PROXY, or list the host in NO_PROXY"
            ));
        }
        let client = if is_https(url) || scheme == "https" {
            clients.secure.get_or_init(|| clients.build(clients.roots.clone()))
        } else {
            clients.plain.get_or_init(|| clients.build(Some(RootCertStore::empty())))
        };
        // Within a tunnel, a header would reach the provider and not the proxy.
        let credentials = proxy.filter(|_| !is_https(url)).and_then(|p| p.basic_auth().cloned());
        Ok((client.clone()?, credentials))
    }
}

impl Clients {
    fn build(&self, roots: Option<RootCertStore>) -> Result<Client, String> {
        #[expect(
            deprecated,
            reason = "ring lacks post-quantum key exchange, but is light to build"
        )]
        let crypto = rustls::crypto::ring::default_provider();
        let tls = ClientConfig::builder_with_provider(crypto.into())
            .with_safe_default_protocol_versions()
            .map_err(|error| format!("cannot set up TLS: {error}"))?;
        let tls = match roots {
            Some(roots) => tls.with_root_certificates(roots),
            None => tls.with_native_roots().map_err(|error| {
                format!("cannot read the system's certificates (see SSL_CERT_FILE): {error}")
            })?,
        };
        let connector = Connector::new(self.proxies.clone(), tls.with_no_client_auth());
        Ok(legacy::Client::builder(TokioExecutor::new())
            .pool_timer(TokioTimer::new())
            .build(connector))
    }
}

impl Default for Http {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Http {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Http").finish_non_exhaustive()
    }
}
