//! Opens a connection to an address that the scope admits, directly or through a proxy's tunnel.

use std::{
    error::Error,
    io,
    net::{IpAddr, SocketAddr},
    sync::Arc,
    task::{Context, Poll},
    vec,
};

use futures_util::future::BoxFuture;
use http::Uri;
use hyper_util::{
    client::{
        legacy::connect::{HttpConnector, dns::Name, proxy::Tunnel},
        proxy::matcher::Matcher,
    },
    rt::TokioIo,
};
use remuda_policy::WebScope;
use tokio::net::TcpStream;
use tower_service::Service;

use crate::net::is_loopback;

type Failure = Box<dyn Error + Send + Sync>;

#[derive(Debug, thiserror::Error)]
#[error("The host has a private address, which this tool is not given. Use another host.")]
pub(super) struct Private;

#[derive(Clone)]
pub(super) struct Route {
    resolver: Resolver,
    proxies: Arc<Matcher>,
}

impl Route {
    /// With no scope, any address will do: the team has named the server.
    pub(super) fn new(scope: Option<Arc<WebScope>>) -> Self {
        Self { resolver: Resolver(scope), proxies: Matcher::from_env().into() }
    }

    async fn connect(self, url: Uri) -> Result<TokioIo<TcpStream>, Failure> {
        let host = host(&url);
        // The connector asks the resolver only about names.
        if host.parse().is_ok_and(|address| !self.resolver.admits(host, address)) {
            return Err(Private.into());
        }
        if let Some(proxy) = self.proxies.intercept(&url).filter(|_| !is_loopback(host)) {
            let target = self.target(&url).await?;
            // A proxy's loopback is another machine's.
            if !is_loopback(self::host(&target)) {
                if proxy.uri().scheme_str() != Some("http") {
                    return Err("the environment names a proxy whose URL is not `http://`".into());
                }
                let mut tunnel = Tunnel::new(proxy.uri().clone(), HttpConnector::new());
                if let Some(credentials) = proxy.basic_auth() {
                    tunnel = tunnel.with_auth(credentials.clone());
                }
                let refused =
                    |error| format!("the proxy gave no way to {target}: {}", cause(&error));
                return Ok(tunnel.call(target.clone()).await.map_err(refused)?);
            }
        }
        let mut tcp = HttpConnector::new_with_resolver(self.resolver);
        tcp.enforce_http(false);
        Ok(tcp.call(url).await?)
    }

    /// What a proxy is asked for. It would resolve a name unchecked, so it gets an address that has
    /// passed, unless any would.
    async fn target(&self, url: &Uri) -> Result<Uri, Failure> {
        let (host, usual) = (host(url), if url.scheme_str() == Some("https") { 443 } else { 80 });
        let port = url.port_u16().unwrap_or(usual);
        if self.resolver.0.as_ref().is_none_or(|scope| scope.admits_any(host)) {
            return Ok(format!("{}:{port}", url.host().unwrap_or_default()).parse()?);
        }
        let unchecked = |error: Failure| match error.is::<Private>() {
            true => error,
            false => format!(
                "the name has no address here ({error}), and a proxy may resolve it only if \
                 `addresses` has 0.0.0.0/0"
            )
            .into(),
        };
        let found = self.resolver.lookup(host).await.map_err(unchecked)?;
        let first = found.min_by_key(SocketAddr::is_ipv6).ok_or(Private)?;
        Ok(SocketAddr::new(first.ip(), port).to_string().parse()?)
    }
}

impl Service<Uri> for Route {
    type Response = TokioIo<TcpStream>;
    type Error = Failure;
    type Future = BoxFuture<'static, Result<Self::Response, Failure>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Failure>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, url: Uri) -> Self::Future {
        Box::pin(self.clone().connect(url))
    }
}

fn host(url: &Uri) -> &str {
    url.host().unwrap_or_default().trim_matches(['[', ']'])
}

/// The deepest cause, which is the one that says what went wrong.
pub(super) fn cause<'a>(error: &'a (dyn Error + 'static)) -> &'a (dyn Error + 'static) {
    std::iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error)
}

/// The connector goes to the very addresses that this gives, so a name cannot change between the
/// check and the connection.
#[derive(Clone)]
struct Resolver(Option<Arc<WebScope>>);

impl Resolver {
    fn admits(&self, host: &str, address: IpAddr) -> bool {
        self.0.as_ref().is_none_or(|scope| scope.admits(host, address))
    }

    async fn lookup(&self, host: &str) -> Result<vec::IntoIter<SocketAddr>, Failure> {
        let found: io::Result<_> = tokio::net::lookup_host((host, 0)).await;
        let admitted: Vec<_> = found?.filter(|found| self.admits(host, found.ip())).collect();
        if admitted.is_empty() { Err(Private.into()) } else { Ok(admitted.into_iter()) }
    }
}

impl Service<Name> for Resolver {
    type Response = vec::IntoIter<SocketAddr>;
    type Error = Failure;
    type Future = BoxFuture<'static, Result<Self::Response, Failure>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Failure>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, name: Name) -> Self::Future {
        let resolver = self.clone();
        Box::pin(async move { resolver.lookup(name.as_str()).await })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_proxy_gets_a_name_only_if_any_address_would_pass() {
        for (host, range, expected) in [
            ("local*", "127.0.0.1", "127.0.0.1:443"),
            ("local*", "0.0.0.0/0", "localhost:443"),
            ("local*", "10.0.0.0/8", "The host has a private address"),
            ("*", "0.0.0.0/0", "The host has a private address"),
        ] {
            let scope =
                WebScope::new(&[host.into()], &[], WebScope::range(range).into_iter().collect());
            let target = Route::new(Some(scope.into()))
                .target(&Uri::from_static("https://localhost/"))
                .await;
            let words = target.map_or_else(|error| error.to_string(), |target| target.to_string());
            assert!(words.starts_with(expected), "{host} {range}: {words}");
        }
    }
}
