//! One GET request, to an address that the scope admits, with a body of bounded size.

use std::{
    error::Error,
    io::{self, Read},
    iter::successors,
    net::{IpAddr, SocketAddr},
    sync::{Arc, OnceLock},
    task::{Context, Poll},
    time::Duration,
    vec,
};

use bytes::Bytes;
use flate2::read::MultiGzDecoder;
use futures_util::future::BoxFuture;
use http::{HeaderMap, HeaderValue, Request, Response, header};
use http_body_util::{BodyExt, Empty, LengthLimitError, Limited};
use hyper::body::{Body, Incoming};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::{
    client::legacy::{
        self,
        connect::{HttpConnector, dns::Name},
    },
    rt::{TokioExecutor, TokioTimer},
};
use remuda_policy::WebScope;
use url::{Host, Url};

use crate::Output;

type Pool = legacy::Client<HttpsConnector<HttpConnector<Resolver>>, Empty<Bytes>>;

/// It keeps no cookies, follows no redirects, and uses no proxy, which would resolve names unchecked.
pub(super) struct Client {
    resolver: Resolver,
    /// For `http` and for `https`. Reading the system's certificates is slow, and can fail.
    pools: [OnceLock<Result<Pool, String>>; 2],
    max_bytes: usize,
}

impl Client {
    /// With no scope, any address will do: the team has named the server.
    pub(super) fn new(scope: Option<Arc<WebScope>>, max_bytes: usize) -> Self {
        Self { resolver: Resolver(scope), pools: Default::default(), max_bytes }
    }

    pub(super) async fn get(
        &self,
        url: &Url,
        credentials: Option<&HeaderMap>,
    ) -> Result<Response<Incoming>, Output> {
        // The connector asks the resolver only about names.
        let literal = match url.host() {
            Some(Host::Ipv4(address)) => Some(IpAddr::from(address)),
            Some(Host::Ipv6(address)) => Some(address.into()),
            _ => None,
        };
        if literal.is_some_and(|address| !self.resolver.admits(&address.to_string(), address)) {
            return Err(Output::refused(Private.to_string()));
        }
        let mut request = Request::get(&url[..url::Position::AfterQuery])
            .header(header::USER_AGENT, concat!("remuda/", env!("CARGO_PKG_VERSION")))
            .header(header::ACCEPT, "text/html, text/*, application/json, */*;q=0.5")
            .header(header::ACCEPT_ENCODING, "gzip")
            .body(Empty::new())
            .map_err(|error| failure(&error))?;
        request.headers_mut().extend(credentials.cloned().unwrap_or_default());
        let secure = url.scheme() == "https";
        let pool = self.pools[usize::from(secure)].get_or_init(|| self.pool(secure));
        pool.as_ref()
            .map_err(Output::error)?
            .request(request)
            .await
            .map_err(|error| failure(&error))
    }

    /// The body, unpacked. The limit holds both before and after that.
    pub(super) async fn body(&self, response: Response<Incoming>) -> Result<Bytes, Output> {
        let (head, body) = response.into_parts();
        let most = self.max_bytes;
        let too_large = || {
            Output::error(format!("The response is larger than `max_page_bytes`, which is {most}."))
        };
        if body.size_hint().lower() > most as u64 {
            return Err(too_large());
        }
        let bytes = match Limited::new(body, most).collect().await {
            Ok(collected) => collected.to_bytes(),
            Err(error) if error.is::<LengthLimitError>() => return Err(too_large()),
            Err(error) => return Err(failure(&*error)),
        };
        let coding = head.headers.get(header::CONTENT_ENCODING).map(HeaderValue::as_bytes);
        match &*coding.unwrap_or_default().to_ascii_lowercase() {
            b"" | b"identity" => Ok(bytes),
            b"gzip" | b"x-gzip" => {
                let unpack = move || {
                    let mut unpacked = Vec::new();
                    MultiGzDecoder::new(&*bytes)
                        .take(most as u64 + 1)
                        .read_to_end(&mut unpacked)
                        .map(|_| unpacked)
                };
                let unpacked =
                    tokio::task::spawn_blocking(unpack).await.map_err(|error| failure(&error))?;
                let unpacked = unpacked.map_err(|error| failure(&error))?;
                if unpacked.len() > most { Err(too_large()) } else { Ok(unpacked.into()) }
            }
            _ => Err(Output::error("The response is compressed in a way that was not asked for.")),
        }
    }

    fn pool(&self, secure: bool) -> Result<Pool, String> {
        let tls = crate::tls::config(secure)?;
        let mut tcp = HttpConnector::new_with_resolver(self.resolver.clone());
        tcp.enforce_http(false);
        let connector = HttpsConnectorBuilder::new().with_tls_config(tls);
        Ok(legacy::Client::builder(TokioExecutor::new())
            .pool_timer(TokioTimer::new())
            .pool_idle_timeout(Duration::from_secs(10))
            .pool_max_idle_per_host(4)
            .build(connector.https_or_http().enable_all_versions().wrap_connector(tcp)))
    }
}

#[derive(Debug, thiserror::Error)]
#[error("The host has a private address, which this tool is not given. Use another host.")]
struct Private;

fn failure(error: &(dyn Error + 'static)) -> Output {
    let causes = || successors(Some(error), |&error| error.source());
    match causes().find(|cause| cause.is::<Private>()) {
        Some(private) => Output::refused(private.to_string()),
        None => Output::error(format!("The request failed: {}.", causes().last().unwrap_or(error))),
    }
}

/// The connector goes to the very addresses that this gives, so a name cannot change between the
/// check and the connection.
#[derive(Clone)]
struct Resolver(Option<Arc<WebScope>>);

impl Resolver {
    fn admits(&self, host: &str, address: IpAddr) -> bool {
        self.0.as_ref().is_none_or(|scope| scope.admits(host, address))
    }
}

impl tower_service::Service<Name> for Resolver {
    type Response = vec::IntoIter<SocketAddr>;
    type Error = Box<dyn Error + Send + Sync>;
    type Future = BoxFuture<'static, Result<Self::Response, Self::Error>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, name: Name) -> Self::Future {
        let resolver = self.clone();
        Box::pin(async move {
            let found: io::Result<_> = tokio::net::lookup_host((name.as_str(), 0)).await;
            let admitted: Vec<_> =
                found?.filter(|found| resolver.admits(name.as_str(), found.ip())).collect();
            if admitted.is_empty() { Err(Private.into()) } else { Ok(admitted.into_iter()) }
        })
    }
}
