//! The standard variables.

use std::sync::Arc;

use remuda::Telemetry;
use rustls::{RootCertStore, ServerConfig, server::WebPkiClientVerifier};
use serde_json::json;

use super::{
    Backend,
    receiver::{Mood, Receiver},
};
use crate::engine::support::*;

#[tokio::test]
async fn headers_resource_and_compression_reach_the_receiver() {
    for grpc in [false, true] {
        let variables = [
            ("OTEL_EXPORTER_OTLP_HEADERS", " Authorization = Basic%20YQ== ,x-team=a b,"),
            ("OTEL_EXPORTER_OTLP_METRICS_HEADERS", "x-team=meters"),
            ("OTEL_EXPORTER_OTLP_COMPRESSION", "GZIP"),
            ("OTEL_RESOURCE_ATTRIBUTES", "service.name=second,deployment.environment.name=a%2Cb"),
            ("OTEL_SERVICE_NAME", "first"),
        ];
        let backend = Backend::on(Receiver::start(grpc, None, |_| Mood::Take), &variables);
        backend.run(scripted("", relay), "go").await;
        let got = backend.receiver.got();
        let [(_, traces), .., (_, metrics)] = &got.requests[..] else { panic!() };
        let coding = &traces[if grpc { "grpc-encoding" } else { "content-encoding" }];
        assert_eq!(
            [&traces["authorization"], &traces["x-team"], &metrics["x-team"], coding],
            ["Basic YQ==", "a b", "meters", "gzip"]
        );
        let resource =
            ["service.name", "deployment.environment.name"].map(|key| got.resource[key].clone());
        assert_eq!(resource, [json!("first"), json!("a,b")]);
    }
}

#[tokio::test]
async fn each_signal_goes_where_its_variables_say() {
    const ALL: &str = "OTEL_EXPORTER_OTLP_ENDPOINT";
    for (variable, path, other, paths) in [
        (ALL, "", ("", ""), &["/v1/traces", "/v1/metrics"][..]),
        (ALL, "/otel/?k=1\r\n", ("", ""), &["/otel/v1/traces?k=1", "/otel/v1/metrics?k=1"]),
        (ALL, "/v1/traces", ("OTEL_METRICS_EXPORTER", "none"), &["/v1/traces"]),
        (ALL, "", ("OTEL_TRACES_EXPORTER", "none"), &["/v1/metrics"]),
        (ALL, "", ("OTEL_SDK_DISABLED", "TRUE"), &[]),
        ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "/in", (ALL, ""), &["/in"]),
    ] {
        let receiver = Receiver::http();
        let telemetry =
            Telemetry::from_variables([(variable, &*format!("{}{path}", receiver.url)), other])
                .unwrap();
        scripted("", relay).with(|team| team.telemetry(telemetry.clone())).run("go").await;
        telemetry.flush().await;
        let mut asked: Vec<_> =
            receiver.got().requests.iter().map(|(path, _)| path.clone()).collect();
        asked.dedup();
        assert_eq!(asked, paths);
    }
}

#[test]
fn a_bad_value_is_named_and_a_secret_in_it_is_not() {
    let receiver = Receiver::http();
    let with_user = receiver.url.replace("//", "//ann:hunter2@");
    for (variable, value, problem) in [
        (
            "OTEL_EXPORTER_OTLP_ENDPOINT",
            receiver.url.trim_start_matches("http://"),
            "http:// or https://",
        ),
        ("OTEL_EXPORTER_OTLP_ENDPOINT", &with_user, "OTEL_EXPORTER_OTLP_HEADERS"),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "thrift", "http/protobuf, grpc"),
        ("OTEL_EXPORTER_OTLP_HEADERS", "a=b,Bearer hunter2", "entry 2"),
        ("OTEL_EXPORTER_OTLP_HEADERS", "a=hunter2%0Ab", "entry 1"),
        ("OTEL_EXPORTER_OTLP_TIMEOUT", "10s", "whole number"),
        ("OTEL_EXPORTER_OTLP_CLIENT_KEY", "hunter2", "together"),
        ("OTEL_TRACES_SAMPLER_ARG", "25%", "from 0 to 1"),
        ("OTEL_TRACES_SAMPLER_ARG", "NaN", "from 0 to 1"),
        ("OTEL_INSTRUMENTATION_GENAI_CAPTURE_CONTENT", "yes", "SPAN_ONLY"),
    ] {
        let given = vec![("OTEL_TRACES_SAMPLER", "traceidratio"), (variable, value)];
        let error = Telemetry::from_variables([receiver.variables(), given].concat())
            .unwrap_err()
            .to_string();
        has(&error, &[variable, problem]);
        lacks(&error, "hunter2");
    }
}

#[expect(deprecated, reason = "ring is the only provider in the build")]
#[tokio::test]
async fn tls_trusts_the_named_certificate_and_shows_the_clients() {
    let folder = tempfile::tempdir().unwrap();
    let file = |name: &str, pem: String| {
        std::fs::write(folder.path().join(name), pem).unwrap();
        folder.path().join(name).to_str().unwrap().to_owned()
    };
    let [server, client] = ["127.0.0.1", "client"]
        .map(|name| rcgen::generate_simple_self_signed([name.into()]).unwrap());
    let (ours, theirs) =
        (file("client.pem", client.cert.pem()), file("server.pem", server.cert.pem()));
    let key = file("client.key", client.signing_key.serialize_pem());
    let mut clients = RootCertStore::empty();
    clients.add(client.cert.der().clone()).unwrap();
    let tls = ServerConfig::builder()
        .with_client_cert_verifier(WebPkiClientVerifier::builder(clients.into()).build().unwrap());
    let tls = tls.with_single_cert(vec![server.cert.into()], server.signing_key.into()).unwrap();
    for (grpc, trusted, delivered) in [(false, &theirs, 3), (true, &theirs, 3), (false, &ours, 0)] {
        let mut tls = tls.clone();
        tls.alpn_protocols = vec![if grpc { "h2" } else { "http/1.1" }.into()];
        let variables = [
            ("OTEL_EXPORTER_OTLP_CERTIFICATE", &**trusted),
            ("OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE", &ours),
            ("OTEL_EXPORTER_OTLP_CLIENT_KEY", &key),
        ];
        let backend = Backend::on(
            Receiver::start(grpc, Some(Arc::new(tls).into()), |_| Mood::Take),
            &variables,
        );
        backend.trace(scripted("", relay)).run("go").await;
        let delivery = backend.telemetry.flush().await;
        assert_eq!((delivery.delivered, delivery.lost), (delivered, 3 - delivered), "{delivery:?}");
    }
}
