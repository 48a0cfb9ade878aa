//! Proxies and TLS. The host `model.invalid` exists only behind each test's own proxy.

use std::convert::Infallible;

use http_body_util::{BodyExt, Full};
use hyper::{body::Incoming, server::conn::http2, service::service_fn};
use hyper_util::{
    client::proxy::matcher::Matcher,
    rt::{TokioExecutor, TokioIo},
};
use rustls::{RootCertStore, ServerConfig};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpListener,
    sync::Barrier,
    task::{JoinHandle, JoinSet},
};
use tokio_rustls::TlsAcceptor;

use super::*;
use crate::{Billed, FailureKind};

fn behind(proxy: &str, roots: RootCertStore, url: &str) -> Result<Task, crate::SetupError> {
    let proxies = Matcher::builder().all(proxy).build_strict().unwrap();
    let model = Model::new("main", &spec(url.into()), &Http::with(proxies, Some(roots)))?;
    Ok(Task::new(model, &[]))
}

#[tokio::test]
async fn plain_requests_go_to_the_proxy_unless_they_are_for_loopback() {
    let proxy = Mock::start(|_| Response::say("proxied"));
    let local = Mock::start(|_| Response::say("direct"));
    let address = proxy.url().replace("//", "//me:pw@");
    for (url, text) in [("http://model.invalid/v1", "proxied"), (&local.url(), "direct")] {
        let mut task = behind(&address, RootCertStore::empty(), url).unwrap();
        assert_eq!(task.turn("").await.text, text);
    }
    let request = proxy.requests().remove(0);
    assert_eq!(request.target, "http://model.invalid/v1/chat/completions");
    assert_eq!(request.headers["proxy-authorization"], "Basic bWU6cHc=");
    assert!(!local.requests()[0].headers.contains_key("proxy-authorization"));

    let socks = address.replace("http", "socks5");
    let error = behind(&socks, RootCertStore::empty(), "http://model.invalid").err().unwrap();
    assert!(error.problem.contains("socks5 proxy"), "{error}");
}

/// A server's side of TLS for `name`, in HTTP/2, and the roots that trust it.
fn identity(name: &str) -> (TlsAcceptor, RootCertStore) {
    let identity = rcgen::generate_simple_self_signed([name.into()]).unwrap();
    let mut roots = RootCertStore::empty();
    roots.add(identity.cert.der().clone()).unwrap();
    #[expect(deprecated, reason = "ring is the only provider in the build")]
    let mut tls = ServerConfig::builder()
        .with_no_client_auth()
        .with_single_cert(vec![identity.cert.into()], identity.signing_key.into())
        .unwrap();
    tls.alpn_protocols = vec![b"h2".into()];
    (Arc::new(tls).into(), roots)
}

/// A proxy whose one tunnel ends at an HTTP/2 server. Gives its address, the server's certificate,
/// and the request that opened the tunnel.
async fn tunnel() -> (String, RootCertStore, JoinHandle<String>) {
    let (tls, roots) = identity("model.invalid");
    let answer = async |request: hyper::Request<Incoming>| {
        let (head, body) = request.into_parts();
        let body: Value =
            serde_json::from_slice(&body.collect().await.unwrap().to_bytes()).unwrap();
        let leaked = head.headers.contains_key("proxy-authorization");
        let text = format!("{:?} {} {leaked}", head.version, body["messages"][1]["content"]);
        let reply = json!({"choices": [{"message": {"content": text}}]}).to_string();
        Ok::<_, Infallible>(hyper::Response::new(Full::<bytes::Bytes>::from(reply)))
    };
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = format!("http://me:pw@{}", listener.local_addr().unwrap());
    let opened = tokio::spawn(async move {
        let (mut socket, _) = listener.accept().await.unwrap();
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            head.push(socket.read_u8().await.unwrap().into());
        }
        socket.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap();
        if let Ok(secure) = tls.accept(socket).await {
            let server = http2::Builder::new(TokioExecutor::new());
            tokio::spawn(server.serve_connection(TokioIo::new(secure), service_fn(answer)));
        }
        head
    });
    (address, roots, opened)
}

#[tokio::test]
async fn https_goes_through_a_tunnel_in_http2() {
    let (proxy, roots, opened) = tunnel().await;
    let mut task = behind(&proxy, roots, "https://model.invalid/v1").unwrap();
    for _ in 0..2 {
        assert_eq!(task.turn("").await.text, "HTTP/2.0 \"go\" false");
    }
    let opened = opened.await.unwrap();
    assert!(opened.starts_with("CONNECT model.invalid:443 "), "{opened}");
    assert!(opened.contains("Basic bWU6cHc="), "{opened}");
}

#[tokio::test]
async fn more_requests_than_one_http2_connection_takes_are_all_in_flight() {
    const REQUESTS: usize = 250;
    let (tls, roots) = identity("127.0.0.1");
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let model = behind("", roots, &format!("https://{}", listener.local_addr().unwrap()));
    let all_here = Arc::new(Barrier::new(REQUESTS));
    let answer = service_fn(move |_| {
        let all_here = all_here.clone();
        async move {
            all_here.wait().await;
            let reply = r#"{"choices":[{"message":{"content":"hi"}}]}"#;
            Ok::<_, Infallible>(hyper::Response::new(Full::<bytes::Bytes>::from(reply)))
        }
    });
    // A fourth connection would be refused.
    tokio::spawn(async move {
        for _ in 0..3 {
            let secure = tls.accept(listener.accept().await.unwrap().0).await.unwrap();
            let mut server = http2::Builder::new(TokioExecutor::new());
            let server = server.max_concurrent_streams(100);
            tokio::spawn(server.serve_connection(TokioIo::new(secure), answer.clone()));
        }
    });
    let model = model.unwrap().model;
    for _ in 0..2 {
        let tasks = (0..REQUESTS).map(|_| Task::new(model.clone(), &[]));
        let asked: JoinSet<_> = tasks.map(async |mut task| task.turn("").await).collect();
        assert!(asked.join_all().await.iter().all(|reply| reply.text == "hi"));
    }
}

#[tokio::test]
async fn an_unknown_certificate_is_refused() {
    let (proxy, ..) = tunnel().await;
    let mut task = behind(&proxy, RootCertStore::empty(), "https://model.invalid/v1").unwrap();
    let failure = task.attempt().await.unwrap_err();
    assert_eq!((failure.kind, failure.billed), (FailureKind::Connect, Billed::Nothing));
    assert!(failure.message.contains("certificate"), "{failure}");
}

#[tokio::test(start_paused = true)]
async fn a_handshake_that_never_ends_times_out() {
    let mute = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = mute.local_addr().unwrap();
    let mut task = behind("", RootCertStore::empty(), &format!("https://{address}")).unwrap();
    let start = tokio::time::Instant::now();
    assert_eq!(task.attempt().await.unwrap_err().kind, FailureKind::Connect);
    assert_eq!(start.elapsed().as_secs(), 5);
}
