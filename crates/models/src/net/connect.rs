//! Opens connections: direct, to a forwarding proxy, or through a tunnel.

use std::{
    future::poll_fn,
    io::{self, IoSlice},
    net::IpAddr,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use hyper::{
    Uri,
    http::uri::Scheme,
    rt::{Read, ReadBufCursor, Write},
};
use hyper_rustls::HttpsConnector;
use hyper_util::client::{
    legacy::connect::{Connected, Connection, HttpConnector, proxy::Tunnel},
    proxy::matcher::{Intercept, Matcher},
};
use rustls::ClientConfig;
use tower_service::Service;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

type Error = Box<dyn std::error::Error + Send + Sync>;

/// The client clones its connector for every request, so that has to be cheap.
#[derive(Clone)]
pub(super) struct Connector(Arc<Routes>);

struct Routes {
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
        Self(Arc::new(Routes { proxies, tcp, to_server: to_server.into(), to_proxy: tls.into() }))
    }
}

impl Routes {
    async fn connect(&self, url: Uri) -> Result<Stream, Error> {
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
    S: Service<Uri, Response: Io + 'static, Error = Error>,
{
    poll_fn(|cx| service.poll_ready(cx)).await?;
    Ok(Stream { io: Box::pin(service.call(url).await?), forwarded })
}

impl Service<Uri> for Connector {
    type Response = Stream;
    type Error = Error;
    type Future = Pin<Box<dyn Future<Output = Result<Stream, Error>> + Send>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, url: Uri) -> Self::Future {
        let routes = self.0.clone();
        Box::pin(async move {
            let connected = tokio::time::timeout(CONNECT_TIMEOUT, routes.connect(url)).await;
            connected.map_err(|_| format!("timed out after {CONNECT_TIMEOUT:?}"))?
        })
    }
}

trait Io: Read + Write + Connection + Send {}

impl<T: Read + Write + Connection + Send> Io for T {}

/// A connection by any route.
pub(super) struct Stream {
    io: Pin<Box<dyn Io>>,
    /// Whether it ends at a proxy, which needs whole URLs.
    forwarded: bool,
}

impl Connection for Stream {
    fn connected(&self) -> Connected {
        self.io.connected().proxy(self.forwarded)
    }
}

impl Read for Stream {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: ReadBufCursor<'_>,
    ) -> Poll<io::Result<()>> {
        self.io.as_mut().poll_read(cx, buf)
    }
}

impl Write for Stream {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.io.as_mut().poll_write(cx, buf)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bufs: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.io.as_mut().poll_write_vectored(cx, bufs)
    }

    // Without this, hyper would copy each request into a buffer of its own.
    fn is_write_vectored(&self) -> bool {
        self.io.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.io.as_mut().poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.io.as_mut().poll_shutdown(cx)
    }
}
