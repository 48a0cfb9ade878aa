//! One OTLP request, over HTTP or gRPC.

use std::{error::Error, fmt::Display, io::Write, time::Duration};

use bytes::Bytes;
use flate2::{Compression, write::GzEncoder};
use http_body_util::{BodyExt, Full, Limited};
use hyper::{
    HeaderMap, Method, Request, Uri,
    header::{
        CONTENT_ENCODING, CONTENT_TYPE, DATE, HeaderName, HeaderValue, RETRY_AFTER, TE, USER_AGENT,
    },
};
use hyper_rustls::{ConfigBuilderExt, HttpsConnector, HttpsConnectorBuilder};
use hyper_util::{
    client::legacy::{Client, connect::HttpConnector},
    rt::{TokioExecutor, TokioTimer},
};
use rustls::{
    ClientConfig, RootCertStore,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};

use super::{
    grpc,
    settings::{Receiver, Setting, SettingError},
};

const AGENT: &str = concat!("remuda/", env!("CARGO_PKG_VERSION"));
pub(super) const LARGEST_ANSWER: usize = 1 << 20;
const LONGEST_REASON: usize = 300;

/// Why a request was not accepted.
pub(super) struct Miss {
    pub(super) kind: MissKind,
    pub(super) why: String,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum MissKind {
    /// Nothing answered.
    Down,
    /// The receiver asks to be tried again, perhaps after so long.
    Busy(Option<Duration>),
    /// It does not take this signal.
    Unsupported,
    /// It will never take this request.
    Refused,
}

pub(super) struct Transport {
    client: Client<HttpsConnector<HttpConnector>, Full<Bytes>>,
    url: Uri,
    headers: HeaderMap,
    grpc: bool,
    gzip: bool,
    timeout: Duration,
}

impl Transport {
    pub(super) fn new(receiver: &Receiver) -> Result<Self, SettingError> {
        let Receiver { url, grpc, gzip, timeout, mut headers, .. } = receiver.clone();
        let connector =
            HttpsConnectorBuilder::new().with_tls_config(tls(receiver)?).https_or_http();
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        let connector = connector.enable_all_versions().wrap_connector(tcp);
        let mut client = Client::builder(TokioExecutor::new());
        let client = client.pool_timer(TokioTimer::new()).http2_only(grpc).build(connector);
        let mut set = |name, value| drop(headers.insert(name, HeaderValue::from_static(value)));
        set(USER_AGENT, AGENT);
        set(CONTENT_TYPE, if grpc { "application/grpc" } else { "application/x-protobuf" });
        if grpc {
            set(TE, "trailers");
        }
        if gzip {
            set(
                if grpc { HeaderName::from_static("grpc-encoding") } else { CONTENT_ENCODING },
                "gzip",
            );
        }
        Ok(Self { client, url, headers, grpc, gzip, timeout })
    }

    /// The body that carries an encoded `message`.
    pub(super) fn pack(&self, mut message: Vec<u8>) -> Bytes {
        if self.gzip {
            let mut packer = GzEncoder::new(Vec::new(), Compression::fast());
            message = packer.write_all(&message).and_then(|()| packer.finish()).unwrap_or_default();
        }
        if self.grpc {
            grpc::frame(&mut message, self.gzip);
        }
        message.into()
    }

    /// Sends a packed `body`, and gives the encoded answer.
    pub(super) async fn send(&self, body: Bytes) -> Result<Bytes, Miss> {
        let late =
            || self.miss(MissKind::Down, format_args!("gave no answer in {:?}", self.timeout));
        tokio::time::timeout(self.timeout, self.exchange(body))
            .await
            .unwrap_or_else(|_| Err(late()))
    }

    async fn exchange(&self, body: Bytes) -> Result<Bytes, Miss> {
        let mut request = Request::new(Full::new(body));
        *request.method_mut() = Method::POST;
        *request.uri_mut() = self.url.clone();
        *request.headers_mut() = self.headers.clone();
        let answer = self.client.request(request).await.map_err(|error| self.down(&error))?;
        let (head, body) = answer.into_parts();
        let body = Limited::new(body, LARGEST_ANSWER).collect().await;
        if !head.status.is_success() {
            let kind = match head.status.as_u16() {
                429 | 502..=504 => MissKind::Busy(asked_wait(&head.headers)),
                404 | 405 | 501 => MissKind::Unsupported,
                _ => MissKind::Refused,
            };
            return Err(self.miss(kind, format_args!("answered HTTP {}", head.status)));
        }
        // A backend's own pages, or a login in front of it, answer 200 to anything.
        if head
            .headers
            .get(CONTENT_TYPE)
            .is_some_and(|kind| kind.as_bytes().starts_with(b"text/html"))
        {
            return Err(self.miss(MissKind::Unsupported, "answered with a web page, not OTLP"));
        }
        if !self.grpc {
            return Ok(body.map(|body| body.to_bytes()).unwrap_or_default());
        }
        let body = body.map_err(|error| self.down(&*error))?;
        let trailers = body.trailers().unwrap_or(&head.headers);
        let (kind, status) = match number(trailers, "grpc-status") {
            Some(0) => return Ok(grpc::unframe(&body.to_bytes())),
            Some(status) => (grpc::miss(status, trailers), status),
            None => return Err(self.miss(MissKind::Refused, "does not speak gRPC")),
        };
        let hint = if matches!(status, 7 | 16) { ", which refuses the credentials" } else { "" };
        Err(self.miss(kind, format_args!("answered gRPC status {status}{hint}")))
    }

    fn down(&self, error: &(dyn Error + 'static)) -> Miss {
        let cause =
            std::iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error);
        let protocol = if self.grpc { "gRPC" } else { "HTTP" };
        self.miss(MissKind::Down, format_args!("could not be reached over {protocol}: {cause}"))
    }

    /// The miss of a request that was taken only in part, with the start of what the receiver `said`.
    pub(super) fn rejection(&self, said: &str) -> Miss {
        let said = said[..said.floor_char_boundary(LONGEST_REASON)].replace(char::is_control, " ");
        let colon = if said.is_empty() { "" } else { ": " };
        self.miss(MissKind::Refused, format_args!("rejected some of them{colon}{said}"))
    }

    /// Names the host and no more, since a path or a query may hold a key.
    fn miss(&self, kind: MissKind, what: impl Display) -> Miss {
        let host = self.url.authority().map_or("", |authority| authority.as_str());
        Miss { kind, why: format!("{host} {what}") }
    }
}

/// `Retry-After`, in seconds or as a date by the receiver's own clock.
fn asked_wait(headers: &HeaderMap) -> Option<Duration> {
    let date = |name| httpdate::parse_http_date(headers.get(name)?.to_str().ok()?).ok();
    let until = || date(RETRY_AFTER)?.duration_since(date(DATE)?).ok();
    number(headers, RETRY_AFTER.as_str()).map(Duration::from_secs).or_else(until)
}

fn number(headers: &HeaderMap, name: &str) -> Option<u64> {
    headers.get(name)?.to_str().ok()?.trim().parse().ok()
}

fn tls(receiver: &Receiver) -> Result<ClientConfig, SettingError> {
    #[expect(deprecated, reason = "ring lacks post-quantum key exchange, but is light to build")]
    let crypto = rustls::crypto::ring::default_provider();
    let tls = ClientConfig::builder_with_provider(crypto.into())
        .with_safe_default_protocol_versions()
        .map_err(|error| receiver.endpoint.error(error))?;
    let mut roots = RootCertStore::empty();
    if receiver.url.scheme_str() != Some("https") {
        return Ok(tls.with_root_certificates(roots).with_no_client_auth());
    }
    let tls = match &receiver.roots {
        Some(file) => {
            roots.add_parsable_certificates(certificates(file)?);
            tls.with_root_certificates(roots)
        }
        None => tls.with_native_roots().map_err(|error| {
            receiver.endpoint.error(format!("cannot read the system's certificates: {error}"))
        })?,
    };
    let Some((chain, file)) = &receiver.identity else { return Ok(tls.with_no_client_auth()) };
    let key = PrivateKeyDer::from_pem_file(&file.1).map_err(|error| unreadable(file, error))?;
    tls.with_client_auth_cert(certificates(chain)?, key).map_err(|error| file.error(error))
}

fn certificates(file: &Setting) -> Result<Vec<CertificateDer<'static>>, SettingError> {
    let all =
        CertificateDer::pem_file_iter(&file.1).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let all = all.map_err(|error| unreadable(file, error))?;
    if all.is_empty() {
        Err(file.error("the file holds no certificate in PEM form"))
    } else {
        Ok(all)
    }
}

/// Does not quote the value, where someone may have put a key in place of its file's name.
fn unreadable(file: &Setting, error: impl Display) -> SettingError {
    file.error(format!("the file cannot be read as PEM: {error}"))
}
