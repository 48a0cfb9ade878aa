//! A receiver that decodes OTLP, over HTTP or gRPC, on loopback.

use std::{
    collections::BTreeMap,
    convert::Infallible,
    io::{Read, Write},
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use futures_util::stream;
use http_body_util::{BodyExt, StreamBody};
use hyper::{
    HeaderMap, Request, Response,
    body::{Bytes, Frame, Incoming},
    server::conn::{http1, http2},
    service::service_fn,
};
use hyper_util::rt::{TokioExecutor, TokioIo};
use opentelemetry_proto::tonic::{
    collector::{
        metrics::v1::ExportMetricsServiceRequest,
        trace::v1::{
            ExportTracePartialSuccess, ExportTraceServiceRequest, ExportTraceServiceResponse,
        },
    },
    common::v1::{KeyValue, any_value::Value as Any},
    metrics::v1::{metric::Data, number_data_point::Value as Number},
    trace::v1 as otlp,
};
use prost::Message;
use remuda::Telemetry;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpListener,
    runtime::Runtime,
};
use tokio_rustls::TlsAcceptor;

use super::{Span, Spans};

/// What to do with a request.
#[derive(Clone, Copy)]
pub(crate) enum Mood {
    Take,
    Slow(Duration),
    Status(u16),
    /// Status 429, or over gRPC an exhausted resource with this `google.rpc.Status` in base 64.
    Exhausted(Option<&'static str>),
    Reject(i64),
    /// Answers 200 with a web page.
    Page,
    Hang,
}

#[derive(Default)]
pub(crate) struct Got {
    pub(crate) spans: Vec<Span>,
    /// The latest of each series, by its metric's name: its attributes, and its value or count.
    pub(crate) metrics: BTreeMap<String, Vec<(Value, f64)>>,
    pub(crate) resource: Value,
    /// The path and the headers of each request.
    pub(crate) requests: Vec<(String, HeaderMap)>,
    /// All that came, to look for what must not.
    pub(crate) text: String,
    /// What to do with the next requests that carry metrics, last first.
    pub(crate) metrics_moods: Vec<Mood>,
    traces_asked: usize,
}

struct Shared {
    grpc: bool,
    mood: Box<dyn Fn(usize) -> Mood + Send + Sync>,
    got: Mutex<Got>,
}

pub(crate) struct Receiver {
    pub(crate) url: String,
    shared: Arc<Shared>,
    runtime: Option<Runtime>,
}

impl Receiver {
    pub(crate) fn http() -> Self {
        Self::start(false, None, |_| Mood::Take)
    }

    /// `mood` is given the number of each request that carries spans.
    pub(crate) fn start(
        grpc: bool,
        tls: Option<TlsAcceptor>,
        mood: impl Fn(usize) -> Mood + Send + Sync + 'static,
    ) -> Self {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let scheme = if tls.is_some() { "https" } else { "http" };
        let url = format!("{scheme}://{}", listener.local_addr().unwrap());
        let shared = Arc::new(Shared { grpc, mood: Box::new(mood), got: Mutex::default() });
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build()
            .unwrap();
        let served = shared.clone();
        runtime.spawn(async move {
            let listener = TcpListener::from_std(listener).unwrap();
            while let Ok((socket, _)) = listener.accept().await {
                socket.set_nodelay(true).unwrap();
                match &tls {
                    None => drop(tokio::spawn(serve(served.clone(), socket))),
                    Some(tls) => drop(
                        tls.accept(socket)
                            .await
                            .map(|socket| tokio::spawn(serve(served.clone(), socket))),
                    ),
                }
            }
        });
        Self { url, shared, runtime: Some(runtime) }
    }

    /// The variables that name it.
    pub(crate) fn variables(&self) -> Vec<(&str, &str)> {
        let protocol = self.shared.grpc.then_some(("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc"));
        [("OTEL_EXPORTER_OTLP_ENDPOINT", &*self.url)].into_iter().chain(protocol).collect()
    }

    pub(crate) fn telemetry(&self, more: &[(&str, &str)]) -> Telemetry {
        Telemetry::from_variables([&self.variables(), more].concat()).unwrap()
    }

    pub(crate) fn got(&self) -> MutexGuard<'_, Got> {
        self.shared.got.lock().unwrap()
    }

    pub(crate) fn spans(&self) -> Spans {
        Spans(self.got().spans.clone())
    }
}

impl Drop for Receiver {
    fn drop(&mut self) {
        self.runtime.take().unwrap().shutdown_background();
    }
}

async fn serve(shared: Arc<Shared>, socket: impl AsyncRead + AsyncWrite + Unpin + Send + 'static) {
    let (socket, grpc) = (TokioIo::new(socket), shared.grpc);
    let service = service_fn(move |request| answer(shared.clone(), request));
    let _ = match grpc {
        true => http2::Builder::new(TokioExecutor::new()).serve_connection(socket, service).await,
        false => http1::Builder::new().serve_connection(socket, service).await,
    };
}

type Body = StreamBody<stream::Iter<std::vec::IntoIter<Result<Frame<Bytes>, Infallible>>>>;

async fn answer(shared: Arc<Shared>, request: Request<Incoming>) -> hyper::Result<Response<Body>> {
    let (head, body) = request.into_parts();
    let mut body = body.collect().await?.to_bytes().to_vec();
    let mut is_packed = head.headers.get("content-encoding").is_some_and(|coding| coding == "gzip");
    let mut kind = if shared.grpc { "application/grpc" } else { "application/x-protobuf" };
    assert_eq!(head.headers["content-type"], kind);
    if shared.grpc {
        let prefix: Vec<_> = body.drain(..5).collect();
        assert_eq!(prefix[1..], (body.len() as u32).to_be_bytes());
        is_packed = prefix[0] == 1;
    }
    if is_packed {
        flate2::read::GzDecoder::new(&*std::mem::take(&mut body)).read_to_end(&mut body).unwrap();
    }
    assert!(body.len() <= 1 << 20, "nginx lets no more through by default");
    let is_metrics = head.uri.path().contains("metrics");
    let mood = {
        let got = &mut *shared.got.lock().unwrap();
        got.requests.push((head.uri.path_and_query().unwrap().to_string(), head.headers));
        got.traces_asked += usize::from(!is_metrics);
        if !is_metrics {
            (shared.mood)(got.traces_asked - 1)
        } else {
            got.metrics_moods.pop().unwrap_or(Mood::Take)
        }
    };
    let (mut status, mut partial_success) = (200, None);
    match mood {
        Mood::Take => {}
        Mood::Slow(time) => tokio::time::sleep(time).await,
        Mood::Status(code) => status = code,
        Mood::Exhausted(_) => status = 429,
        Mood::Reject(rejected_spans) => {
            // The answer for metrics has the same two fields.
            let error_message = "too\nold".into();
            partial_success = Some(ExportTracePartialSuccess { rejected_spans, error_message })
        }
        Mood::Page => kind = "text/html; charset=utf-8",
        Mood::Hang => std::future::pending().await,
    }
    if status == 200 {
        shared.got.lock().unwrap().take(&body, is_metrics);
    }
    let mut message = ExportTraceServiceResponse { partial_success }.encode_to_vec();
    let mut frames = vec![Frame::data(message.clone().into())];
    if shared.grpc {
        let code = [(200, 0), (503, 14), (401, 16), (429, 8)]
            .into_iter()
            .find(|(http, _)| *http == status)
            .unwrap()
            .1;
        let mut trailers = HeaderMap::from_iter([("grpc-status".parse().unwrap(), code.into())]);
        if let Mood::Exhausted(Some(details)) = mood {
            trailers.insert("grpc-status-details-bin", details.parse().unwrap());
        }
        if is_packed {
            let mut packer = flate2::write::GzEncoder::new(Vec::new(), Default::default());
            packer.write_all(&message).unwrap();
            message = packer.finish().unwrap();
        }
        let framed =
            [&[u8::from(is_packed)][..], &(message.len() as u32).to_be_bytes(), &message].concat();
        (status, frames) = (200, vec![Frame::data(framed.into()), Frame::trailers(trailers)]);
    }
    let body = StreamBody::new(stream::iter(frames.into_iter().map(Ok).collect::<Vec<_>>()));
    Ok(Response::builder().status(status).header("content-type", kind).body(body).unwrap())
}

impl Got {
    fn take(&mut self, body: &[u8], is_metrics: bool) {
        self.text += &String::from_utf8_lossy(body);
        if !is_metrics {
            for all in ExportTraceServiceRequest::decode(body).unwrap().resource_spans {
                self.resource = object(all.resource.unwrap().attributes);
                self.spans
                    .extend(all.scope_spans.into_iter().flat_map(|scope| scope.spans).map(span));
            }
            return;
        }
        let all = ExportMetricsServiceRequest::decode(body).unwrap().resource_metrics;
        for metric in
            all.into_iter().flat_map(|all| all.scope_metrics).flat_map(|scope| scope.metrics)
        {
            let (numbers, counts) = match metric.data.unwrap() {
                Data::Sum(sum) => (sum.data_points, vec![]),
                Data::Gauge(gauge) => (gauge.data_points, vec![]),
                Data::Histogram(histogram) => (vec![], histogram.data_points),
                other => panic!("{other:?}"),
            };
            let numbers = numbers.into_iter().map(|point| match point.value.unwrap() {
                Number::AsInt(value) => (object(point.attributes), value as f64),
                Number::AsDouble(value) => (object(point.attributes), value),
            });
            let counts =
                counts.into_iter().map(|point| (object(point.attributes), point.count as f64));
            self.metrics.insert(metric.name, numbers.chain(counts).collect());
        }
    }
}

fn span(span: otlp::Span) -> Span {
    let hex = |bytes: &[u8]| bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>();
    Span {
        trace: hex(&span.trace_id),
        id: hex(&span.span_id),
        parent: hex(&span.parent_span_id),
        links: span.links.iter().map(|link| hex(&link.span_id)).collect(),
        name: span.name,
        times: (span.start_time_unix_nano, span.end_time_unix_nano),
        error: span.status.filter(|status| status.code == 2).map(|status| status.message),
        attributes: object(span.attributes),
        events: span
            .events
            .into_iter()
            .map(|event| (event.name, object(event.attributes)))
            .collect(),
    }
}

fn object(attributes: Vec<KeyValue>) -> Value {
    fn plain(value: Any) -> Value {
        match value {
            Any::StringValue(text) => json!(text),
            Any::BoolValue(flag) => json!(flag),
            Any::IntValue(number) => json!(number),
            Any::DoubleValue(number) => json!(number),
            Any::ArrayValue(all) => {
                all.values.into_iter().map(|one| plain(one.value.unwrap())).collect()
            }
            other => panic!("{other:?}"),
        }
    }
    let count = attributes.len();
    let members = attributes
        .into_iter()
        .map(|member| (member.key, plain(member.value.unwrap().value.unwrap())));
    let members: serde_json::Map<_, _> = members.collect();
    assert_eq!(members.len(), count, "a key comes twice in {members:?}");
    members.into()
}
