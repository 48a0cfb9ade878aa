//! One GET request, to an address that the scope admits, with a body of bounded size.

use std::{
    error::Error,
    io::Read,
    sync::{Arc, OnceLock},
    time::Duration,
};

use bytes::Bytes;
use flate2::read::MultiGzDecoder;
use http::{HeaderMap, HeaderValue, Request, Response, header};
use http_body_util::{BodyExt, Empty, LengthLimitError, Limited};
use hyper::body::{Body, Incoming};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::{
    client::legacy,
    rt::{TokioExecutor, TokioTimer},
};
use remuda_policy::WebScope;
use url::Url;

use super::route::{Private, Route, cause};
use crate::Output;

type Pool = legacy::Client<HttpsConnector<Route>, Empty<Bytes>>;

/// It keeps no cookies, and follows no redirects.
pub(super) struct Client {
    route: Route,
    /// For `http` and for `https`. Reading the system's certificates is slow, and can fail.
    pools: [OnceLock<Result<Pool, String>>; 2],
    max_bytes: usize,
}

impl Client {
    pub(super) fn new(scope: Option<Arc<WebScope>>, max_bytes: usize) -> Self {
        Self { route: Route::new(scope), pools: Default::default(), max_bytes }
    }

    pub(super) async fn get(
        &self,
        url: &Url,
        credentials: Option<&HeaderMap>,
    ) -> Result<Response<Incoming>, Output> {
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
        let tls = crate::net::tls(secure)?;
        let connector = HttpsConnectorBuilder::new().with_tls_config(tls);
        Ok(legacy::Client::builder(TokioExecutor::new())
            .pool_timer(TokioTimer::new())
            .pool_idle_timeout(Duration::from_secs(10))
            .pool_max_idle_per_host(4)
            .build(
                connector.https_or_http().enable_all_versions().wrap_connector(self.route.clone()),
            ))
    }
}

fn failure(error: &(dyn Error + 'static)) -> Output {
    match cause(error) {
        private if private.is::<Private>() => Output::refused(private.to_string()),
        other => Output::error(format!("The request failed: {other}.")),
    }
}
