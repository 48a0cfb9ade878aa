//! The proxies and certificates that all models share.

use std::{
    fmt,
    sync::{Arc, OnceLock},
};

use hyper::{HeaderMap, Uri, header::PROXY_AUTHORIZATION};
use hyper_rustls::ConfigBuilderExt;
use hyper_util::client::proxy::matcher::Matcher;
use rustls::{ClientConfig, RootCertStore};

use super::{
    connect::{Connector, is_https, proxy_for},
    pool::Pool,
};

/// Ways to connect, through the proxies that the environment names.
#[derive(Clone)]
pub struct Http(Arc<Connectors>);

struct Connectors {
    proxies: Arc<Matcher>,
    /// The roots to trust in place of the system's.
    roots: Option<RootCertStore>,
    plain: OnceLock<Result<Connector, String>>,
    secure: OnceLock<Result<Connector, String>>,
}

impl Http {
    /// The system's certificates are not read until a model needs them.
    pub fn new() -> Self {
        Self::with(Matcher::from_env(), None)
    }

    pub(crate) fn with(proxies: Matcher, roots: Option<RootCertStore>) -> Self {
        let (plain, secure) = Default::default();
        Self(Arc::new(Connectors { proxies: Arc::new(proxies), roots, plain, secure }))
    }

    /// How many requests each of so many `models` can have in flight. Together they get half of the
    /// process's limit on open files, so that the journal and the tools are never left without.
    pub fn most_in_flight(models: usize) -> u32 {
        #[cfg(unix)]
        let files = rustix::process::getrlimit(rustix::process::Resource::Nofile).current;
        #[cfg(not(unix))]
        let files: Option<u64> = None;
        let each = files.unwrap_or(u64::MAX) / 2 / models.max(1) as u64;
        each.max(1).try_into().unwrap_or(u32::MAX)
    }

    /// An empty pool for requests to `url` with these `headers`, and any that a proxy needs.
    pub(super) fn pool(&self, url: &Uri, mut headers: HeaderMap) -> Result<Pool, String> {
        let connectors = &*self.0;
        let proxy = proxy_for(&connectors.proxies, url);
        let scheme = proxy.as_ref().and_then(|proxy| proxy.uri().scheme_str()).unwrap_or("http");
        if !matches!(scheme, "http" | "https") {
            return Err(format!(
                "the environment names a {scheme} proxy, but only http and https proxies work; \
                 change HTTPS_PROXY, HTTP_PROXY or ALL_PROXY, or list the host in NO_PROXY"
            ));
        }
        let connector = if is_https(url) || scheme == "https" {
            connectors.secure.get_or_init(|| connectors.build(connectors.roots.clone()))
        } else {
            connectors.plain.get_or_init(|| connectors.build(Some(RootCertStore::empty())))
        };
        // Within a tunnel, a header would reach the provider and not the proxy.
        let credentials = proxy.filter(|_| !is_https(url)).and_then(|p| p.basic_auth().cloned());
        headers.extend(credentials.map(|value| (PROXY_AUTHORIZATION, value)));
        Ok(Pool::new(connector.clone()?, url.clone(), headers))
    }
}

impl Connectors {
    fn build(&self, roots: Option<RootCertStore>) -> Result<Connector, String> {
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
        Ok(Connector::new(self.proxies.clone(), tls.with_no_client_auth()))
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
