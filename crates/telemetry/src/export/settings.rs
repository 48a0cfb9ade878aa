//! The standard variables. One that is set and makes no sense is an error, never a default.

use std::{collections::BTreeMap, str::FromStr, time::Duration};

use hyper::{
    HeaderMap, Uri,
    header::{HeaderName, HeaderValue},
};
use opentelemetry::KeyValue;
use opentelemetry_sdk::{Resource, resource::TelemetryResourceDetector};
use percent_encoding::percent_decode_str;
use remuda_types::{TraceContext, Tracing};

const GRPC_PORT: u16 = 4317;

/// A variable has a value that cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{variable}: {problem}")]
pub struct SettingError {
    /// The variable.
    pub variable: String,
    /// What is wrong. It quotes no value that may be a secret.
    pub problem: String,
}

/// A variable's name, and its value.
#[derive(Clone)]
pub(super) struct Setting(String, pub(super) String);

impl Setting {
    pub(super) fn error(&self, problem: impl ToString) -> SettingError {
        SettingError { variable: self.0.clone(), problem: problem.to_string() }
    }

    fn choice<T: Copy>(&self, choices: &[(&str, T)]) -> Result<T, SettingError> {
        let chosen = choices.iter().find(|(word, _)| word.eq_ignore_ascii_case(&self.1));
        chosen.map(|(_, choice)| *choice).ok_or_else(|| {
            let words: Vec<_> = choices.iter().map(|(word, _)| *word).collect();
            self.error(format!("{:?} is not one of {}", self.1, words.join(", ")))
        })
    }

    /// Whether `name` is in its list.
    fn lists(&self, name: &str) -> bool {
        self.1.split(',').any(|listed| listed.trim().eq_ignore_ascii_case(name))
    }

    fn parse<T: FromStr>(&self, what: &str, fits: fn(&T) -> bool) -> Result<T, SettingError> {
        let value = self.1.parse().ok().filter(fits);
        value.ok_or_else(|| self.error(format!("{:?} is not {what}", self.1)))
    }

    /// The members of `key=value,key=value`, where each half may be percent-encoded.
    fn pairs(&self) -> Result<Vec<(String, String)>, SettingError> {
        let decode = |half: &str| percent_decode_str(half.trim()).decode_utf8_lossy().into_owned();
        let members = self.1.split(',').filter(|member| !member.trim().is_empty());
        let pair = |(at, member): (usize, &str)| {
            let pair = member.split_once('=').filter(|(key, _)| !key.trim().is_empty());
            pair.map(|(key, value)| (decode(key), decode(value)))
                .ok_or_else(|| self.error(format!("entry {} is not of the form key=value", at + 1)))
        };
        members.enumerate().map(pair).collect()
    }
}

struct Variables(BTreeMap<String, String>);

impl Variables {
    /// An empty variable counts as one that is not set.
    fn get(&self, name: &str) -> Option<Setting> {
        let value = self.0.get(name).map(|value| value.trim()).filter(|value| !value.is_empty())?;
        Some(Setting(name.into(), value.into()))
    }

    /// An exporter's `option`, for this `signal` or else for all.
    fn otlp(&self, signal: Signal, option: &str) -> Option<Setting> {
        let own = self.get(&format!("OTEL_EXPORTER_OTLP_{}_{option}", signal.word));
        own.or_else(|| self.get(&format!("OTEL_EXPORTER_OTLP_{option}")))
    }
}

fn choice<T: Copy>(
    setting: Option<Setting>,
    choices: &[(&str, T)],
) -> Result<Option<T>, SettingError> {
    setting.map(|setting| setting.choice(choices)).transpose()
}

fn flag(setting: Option<Setting>) -> Result<bool, SettingError> {
    Ok(choice(setting, &[("true", true), ("false", false), ("1", true), ("0", false)])?
        == Some(true))
}

fn count(setting: Option<Setting>, default: u32) -> Result<u32, SettingError> {
    setting
        .map_or(Ok(default), |setting| setting.parse("a whole number above 0", |count| *count > 0))
}

fn millis(setting: Option<Setting>, default: u32) -> Result<Duration, SettingError> {
    Ok(Duration::from_millis(count(setting, default)?.into()))
}

#[derive(Clone, Copy)]
struct Signal {
    word: &'static str,
    http: &'static str,
    grpc: &'static str,
}

const TRACES: Signal = Signal {
    word: "TRACES",
    http: "/v1/traces",
    grpc: "/opentelemetry.proto.collector.trace.v1.TraceService/Export",
};
const METRICS: Signal = Signal {
    word: "METRICS",
    http: "/v1/metrics",
    grpc: "/opentelemetry.proto.collector.metrics.v1.MetricsService/Export",
};

/// Where one signal goes, and how.
#[derive(Clone)]
pub(super) struct Receiver {
    pub(super) endpoint: Setting,
    pub(super) url: Uri,
    pub(super) grpc: bool,
    pub(super) gzip: bool,
    pub(super) headers: HeaderMap,
    pub(super) timeout: Duration,
    /// The files of the roots to trust in place of the system's, and of a client's certificate and key.
    pub(super) roots: Option<Setting>,
    pub(super) identity: Option<(Setting, Setting)>,
}

impl Receiver {
    fn read(variables: &Variables, signal: Signal) -> Result<Option<Self>, SettingError> {
        let option = |name| variables.otlp(signal, name);
        let exporters = variables.get(&format!("OTEL_{}_EXPORTER", signal.word));
        let is_wanted = exporters.is_none_or(|exporters| exporters.lists("otlp"));
        let Some(endpoint) = option("ENDPOINT").filter(|_| is_wanted) else { return Ok(None) };
        let (base, query) = endpoint.1.split_at(endpoint.1.find('?').unwrap_or(endpoint.1.len()));
        let unfit = || endpoint.error("it is not a URL that starts with http:// or https://");
        let given: Uri = base.parse().map_err(|_| unfit())?;
        let authority = given.authority().ok_or_else(unfit)?;
        if authority.as_str().contains('@') {
            return Err(
                endpoint.error("put credentials in OTEL_EXPORTER_OTLP_HEADERS, not in the URL")
            );
        }
        // Whoever takes JSON over HTTP takes protobuf there too.
        let protocols = [("http/protobuf", false), ("grpc", true), ("http/json", false)];
        let grpc =
            choice(option("PROTOCOL"), &protocols)?.unwrap_or(given.port_u16() == Some(GRPC_PORT));
        let scheme = match given.scheme_str() {
            Some(scheme @ ("http" | "https")) => scheme,
            None if grpc && flag(option("INSECURE"))? => "http",
            None if grpc => "https",
            _ => return Err(unfit()),
        };
        let path = match given.path() {
            _ if grpc => signal.grpc.into(),
            path if endpoint.0.contains(signal.word) => format!("{path}{query}"),
            // People paste the address for traces into the variable for all.
            path => {
                let path = path.trim_end_matches('/').trim_end_matches(TRACES.http);
                format!("{path}{}{query}", signal.http)
            }
        };
        let identity = match (option("CLIENT_CERTIFICATE"), option("CLIENT_KEY")) {
            (Some(half), None) | (None, Some(half)) => {
                return Err(half.error("a client's certificate and key have to be set together"));
            }
            (certificate, key) => certificate.zip(key),
        };
        Ok(Some(Self {
            url: format!("{scheme}://{authority}{path}").parse().map_err(|_| unfit())?,
            grpc,
            gzip: choice(option("COMPRESSION"), &[("gzip", true), ("none", false)])? == Some(true),
            headers: option("HEADERS").as_ref().map(headers).transpose()?.unwrap_or_default(),
            timeout: match option("TIMEOUT") {
                Some(endless) if endless.1 == "0" => Duration::MAX,
                timeout => millis(timeout, 10_000)?,
            },
            roots: option("CERTIFICATE"),
            identity,
            endpoint,
        }))
    }
}

fn headers(setting: &Setting) -> Result<HeaderMap, SettingError> {
    let header = |(at, (name, value)): (usize, (String, String))| {
        let header = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value).ok());
        let (name, mut value) =
            header.ok_or_else(|| setting.error(format!("entry {} cannot be a header", at + 1)))?;
        value.set_sensitive(true);
        Ok((name, value))
    };
    setting.pairs()?.into_iter().enumerate().map(header).collect()
}

pub(super) struct Settings {
    pub(super) traces: Option<Receiver>,
    pub(super) metrics: Option<Receiver>,
    pub(super) resource: Resource,
    pub(super) tracing: Tracing,
    /// If content is exported: the most bytes of one text.
    pub(super) content: Option<usize>,
    pub(super) batch_spans: u32,
    pub(super) batch_delay: Duration,
    pub(super) metric_interval: Duration,
    pub(super) delta_metrics: bool,
}

impl Settings {
    pub(super) fn read(all: impl Iterator<Item = (String, String)>) -> Result<Self, SettingError> {
        let mut variables = Variables(all.collect());
        let is_used =
            variables.otlp(TRACES, "ENDPOINT").or(variables.otlp(METRICS, "ENDPOINT")).is_some();
        if !is_used || flag(variables.get("OTEL_SDK_DISABLED"))? {
            // They are meant for other programs.
            variables.0.retain(|name, _| !name.starts_with("OTEL_"));
        }
        let get = |name| variables.get(name);
        let capture = get("OTEL_INSTRUMENTATION_GENAI_CAPTURE_CONTENT")
            .or(get("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"));
        let modes = [
            ("NO_CONTENT", false),
            ("SPAN_ONLY", true),
            ("EVENT_ONLY", false),
            ("SPAN_AND_EVENT", true),
            ("true", true),
            ("false", false),
        ];
        let longest = get("OTEL_SPAN_ATTRIBUTE_VALUE_LENGTH_LIMIT")
            .or(get("OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT"));
        let longest = count(longest, 16 << 10)? as usize;
        let delay = get("OTEL_BSP_SCHEDULE_DELAY")
            .map_or(Ok(1000), |delay| delay.parse::<u32>("a whole number", |_| true))?;
        let temporalities = [("cumulative", false), ("delta", true), ("lowmemory", true)];
        let temporality = get("OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE");
        Ok(Self {
            traces: Receiver::read(&variables, TRACES)?,
            metrics: Receiver::read(&variables, METRICS)?,
            resource: resource(&variables)?,
            tracing: tracing(&variables)?,
            content: (choice(capture, &modes)? == Some(true)).then_some(longest),
            batch_spans: count(get("OTEL_BSP_MAX_EXPORT_BATCH_SIZE"), 2048)?,
            batch_delay: Duration::from_millis(delay.into()),
            metric_interval: millis(get("OTEL_METRIC_EXPORT_INTERVAL"), 60_000)?,
            delta_metrics: choice(temporality, &temporalities)? == Some(true),
        })
    }
}

fn resource(variables: &Variables) -> Result<Resource, SettingError> {
    let own = [("service.name", "remuda"), ("remuda.version", env!("CARGO_PKG_VERSION"))];
    let given = variables.get("OTEL_RESOURCE_ATTRIBUTES").map(|given| given.pairs()).transpose()?;
    let named = variables.get("OTEL_SERVICE_NAME").map(|name| ("service.name".into(), name.1));
    let own = own.into_iter().map(|(key, value)| (String::from(key), String::from(value)));
    // Cumulative counts of two processes must not pass for one series.
    let instance = ("service.instance.id".into(), format!("{:016x}", remuda_types::random_bits()));
    let all: BTreeMap<_, _> =
        own.chain([instance]).chain(given.into_iter().flatten()).chain(named).collect();
    Ok(Resource::builder_empty()
        .with_detector(Box::new(TelemetryResourceDetector))
        .with_attributes(all.into_iter().map(|(key, value)| KeyValue::new(key, value)))
        .build())
}

fn tracing(variables: &Variables) -> Result<Tracing, SettingError> {
    let samplers = [
        ("parentbased_always_on", (true, Some(1.0))),
        ("parentbased_always_off", (true, Some(0.0))),
        ("parentbased_traceidratio", (true, None)),
        ("always_on", (false, Some(1.0))),
        ("always_off", (false, Some(0.0))),
        ("traceidratio", (false, None)),
    ];
    let sampler = choice(variables.get("OTEL_TRACES_SAMPLER"), &samplers)?;
    let (parent_based, ratio) = sampler.unwrap_or(samplers[0].1);
    let ratio = match (ratio, variables.get("OTEL_TRACES_SAMPLER_ARG")) {
        (None, Some(ratio)) => {
            ratio.parse("a number from 0 to 1", |ratio| (0.0..=1.0).contains(ratio))?
        }
        (ratio, _) => ratio.unwrap_or(1.0),
    };
    let propagates = variables.get("OTEL_PROPAGATORS").is_none_or(|all| all.lists("tracecontext"));
    // W3C has a parent that cannot be read begin a new trace.
    let parent = variables.get("TRACEPARENT").and_then(|parent| TraceContext::parse(&parent.1));
    let state = variables.get("TRACESTATE").map(|state| state.1).unwrap_or_default();
    let parent = parent.filter(|_| propagates).map(|parent| parent.with_state(&state));
    Ok(Tracing { parent, ratio, parent_based, propagates })
}
