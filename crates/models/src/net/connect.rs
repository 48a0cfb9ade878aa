//! Opens connections: direct, to a forwarding proxy, or through a tunnel.

use std::{future::poll_fn, net::IpAddr, pin::Pin, sync::Arc, time::Duration};

use hyper::{
    Uri,
    http::uri::Scheme,
    rt::{Read, Write},
};
use hyper_rustls::HttpsConnector;
use hyper_util::{
    client::{
        legacy::connect::{Connection, HttpConnector, proxy::Tunnel},
        proxy::matcher::{Intercept, Matcher},
    },
    rt::TokioIo,
};
use rustls::ClientConfig;
use tower_service::Service;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) type Error = Box<dyn std::error::Error + Send + Sync>;

pub(super) trait Io: Read + Write + Send {}

impl<T: Read + Write + Send> Io for T {}

/// A connection by any route.
pub(super) struct Stream {
    pub(super) io: TokioIo<Pin<Box<dyn Io>>>,
    /// Whether it ends at a proxy, which needs whole URLs.
    pub(super) forwarded: bool,
    pub(super) is_http2: bool,
}

#[derive(Clone)]
pub(super) struct Connector {
    proxies: Arc<Matcher>,
    tcp: HttpConnector,
    to_server: Arc<ClientConfig>,
    /// Offers no HTTP/2, as a tunnel is opened in HTTP/1.
    to_proxy: Arc<ClientConfig>,
}

pub(super) fn is_https(url: &Uri) -> bool {
    url.scheme() == Some(&Scheme::HTTPS)
}

/// The proxy for `url`. Loopback has none, since a proxy's loopback is another machine's.
pub(super) fn proxy_for(proxies: &Matcher, url: &Uri) -> Option<Intercept> {
    let host = url.host()?.trim_matches(['[', ']']).to_ascii_lowercase();
    let local = match host.parse::<IpAddr>() {
        Ok(address) => address.to_canonical().is_loopback() || address.is_unspecified(),
        Err(_) => host.trim_end_matches('.').rsplit('.').next() == Some("localhost"),
    };
    if local { None } else { proxies.intercept(url) }
}

impl Connector {
    pub(super) fn new(proxies: Arc<Matcher>, tls: ClientConfig) -> Self {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        // This shares the time among a host's addresses, so that a dead one cannot take it all.
        tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
        let mut to_server = tls.clone();
        to_server.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        Self { proxies, tcp, to_server: to_server.into(), to_proxy: tls.into() }
    }

    pub(super) async fn connect(&self, url: Uri) -> Result<Stream, Error> {
        let connected = tokio::time::timeout(CONNECT_TIMEOUT, self.route(url)).await;
        connected.map_err(|_| format!("timed out after {CONNECT_TIMEOUT:?}"))?
    }

    async fn route(&self, url: Uri) -> Result<Stream, Error> {
        let direct =
            |tls: &Arc<ClientConfig>| HttpsConnector::from((self.tcp.clone(), tls.clone()));
        let Some(proxy) = proxy_for(&self.proxies, &url) else {
            return open(direct(&self.to_server), url, false).await;
        };
        if !is_https(&url) {
            return open(direct(&self.to_proxy), proxy.uri().clone(), true).await;
        }
        let mut tunnel = Tunnel::new(proxy.uri().clone(), direct(&self.to_proxy));
        if let Some(credentials) = proxy.basic_auth() {
            tunnel = tunnel.with_auth(credentials.clone());
        }
        open(HttpsConnector::from((tunnel, self.to_server.clone())), url, false).await
    }
}

async fn open<S>(mut service: S, url: Uri, forwarded: bool) -> Result<Stream, Error>
where
    S: Service<Uri, Response: Io + Connection + 'static, Error = Error>,
{
    poll_fn(|cx| service.poll_ready(cx)).await?;
    let io = service.call(url).await?;
    let is_http2 = io.connected().is_negotiated_h2();
    Ok(Stream { io: TokioIo::new(Box::pin(io)), forwarded, is_http2 })
}
