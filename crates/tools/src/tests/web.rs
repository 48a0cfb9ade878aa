//! `http_fetch` and `web_search`, against servers on loopback.

use std::{io::Write, sync::Arc, time::Duration};

use CallStatus::{Error, Refused};
use flate2::{Compression, write::GzEncoder};
use parking_lot::Mutex;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::TcpListener,
};

use super::*;

struct Server {
    port: u16,
    /// The head of each request, in lower case.
    heard: Arc<Mutex<Vec<String>>>,
}

impl Server {
    /// Answers each path with a status and headers, then a body. `/drip` never ends its own.
    async fn start(pages: Vec<(&'static str, String, Vec<u8>)>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let server = Self { port: listener.local_addr().unwrap().port(), heard: Arc::default() };
        let heard = server.heard.clone();
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                let (mut socket, mut request) = (BufReader::new(socket), String::new());
                while socket.read_line(&mut request).await.is_ok_and(|bytes| bytes > 2) {}
                heard.lock().push(request.to_lowercase());
                let path = request.split([' ', '?']).nth(1).unwrap_or_default();
                let Some((_, head, body)) = pages.iter().find(|page| page.0 == path) else {
                    continue;
                };
                let head = format!("HTTP/1.1 {head}\r\nConnection: close\r\n\r\n");
                socket.write_all(&[head.as_bytes(), body].concat()).await.ok();
                while path == "/drip" && socket.write_all(b".").await.is_ok() {
                    tokio::time::sleep(Duration::from_millis(20)).await;
                }
            }
        });
        server
    }

    fn url(&self, path: &str) -> String {
        format!("http://127.0.0.1:{}{path}", self.port)
    }

    fn get(&self, path: &str) -> Value {
        json!({"url": self.url(path)})
    }
}

fn page(
    path: &'static str,
    kind: &str,
    body: impl Into<Vec<u8>>,
) -> (&'static str, String, Vec<u8>) {
    (path, format!("200 OK\r\nContent-Type: {kind}"), body.into())
}

fn redirect(path: &'static str, to: &str) -> (&'static str, String, Vec<u8>) {
    (path, format!("302 Found\r\nSet-Cookie: id=1\r\nLocation: {to}"), Vec::new())
}

fn packed(path: &'static str, bytes: &[u8]) -> (&'static str, String, Vec<u8>) {
    let mut packer = GzEncoder::new(Vec::new(), Compression::fast());
    packer.write_all(bytes).unwrap();
    page(path, "text/plain\r\nContent-Encoding: gzip", packer.finish().unwrap())
}

fn fetcher(keys: Value) -> Rig {
    Folder::new(&[]).tools(
        json!({"get": with(json!({"builtin": "http_fetch", "hosts": ["127.0.0.1"]}), &keys)}),
    )
}

#[tokio::test]
async fn pages_become_text() {
    let html = "<title>Tea</title><style>p{}</style><script>track()</script><h1>Gr&uuml;n</h1>\
        <p>See <a href='../b_c_?x=1&y=2'>this</a>, <a href='#top'>top</a> and <a href='javascript:go()'>that</a>.\
        <img src='data:image/png;base64,AAAA'></p><ul><li>One<li>Two</ul>\
        <table><tr><th>Kind<th>Price<tr><td>Sencha<td>4</table><pre><code>a  b\nc</code></pre>";
    let server = Server::start(vec![
        page("/docs/a", "text/html", html),
        page("/latin", "Text/Plain; Charset=\"ISO-8859-1\"", *b"caf\xe9"),
        page("/meta", "text/html", *b"<META charset=\"Shift_JIS\"><p>\x92\x83"),
        page("/json", "application/ld+json", "\u{feff}{\"a\": \"<b>\"}"),
        page("/png", "image/png", *b"\x89PNG"),
        page("/sloppy", "text/html ; utf-8", "<p>a"),
        page("/twice", "text/html, text/html", "<p>a"),
        ("/untyped", "200 OK".into(), b"\x89PNG\0".into()),
        packed("/packed", b"unpacked"),
        ("/gone", "404 Not Found".into(), "Try /new.".into()),
    ])
    .await;
    let rig = fetcher(json!({}));
    let expected = format!(
        "Tea\n\n# Grün\n\nSee [this]({}), top and that.\n\n- One\n- Two\n\n\
         | Kind | Price |\n| Sencha | 4 |\n\n```\na  b\nc\n```",
        server.url("/b_c_?x=1&y=2")
    );
    for (path, text) in [
        ("/docs/a", &*expected),
        ("/latin", "café"),
        ("/meta", "茶"),
        ("/json", "{\"a\": \"<b>\"}"),
        ("/sloppy", "a"),
        ("/twice", "a"),
        ("/packed", "unpacked"),
    ] {
        assert_eq!(rig.ok("get", server.get(path)).await, text);
    }
    rig.fails("get", server.get("/png"), Error, "image/png, which is not text").await;
    rig.fails("get", server.get("/untyped"), Error, "binary").await;
    rig.fails("get", server.get("/gone"), Error, "404 Not Found.\nTry /new.").await;
    rig.fails("get", server.get("/silent"), Error, "The request failed").await;
}

#[tokio::test]
async fn a_long_page_comes_in_parts() {
    let server = Server::start(vec![page("/", "text/plain", "aéééé")]).await;
    let rig = fetcher(json!({"max_result_bytes": 6}));
    let from = |offset| with(server.get("/"), &json!({"offset": offset}));
    assert!(rig.ok("get", from(0)).await.starts_with("aéé\n[The page was cut at byte 5 of 9."));
    assert_eq!(rig.ok("get", from(5)).await, "éé");
    assert_eq!(rig.run("get", from(10)).await.status, Error);
}

#[tokio::test]
async fn each_redirect_is_judged_as_the_first_url_is() {
    let other = Server::start(vec![page("/", "text/plain", "private")]).await;
    let port = other.port;
    let unlisted = [
        ("/a", other.url("/")),
        ("/b", format!("http://localhost:{port}/")),
        ("/c", format!("http://2130706433:{port}/")),
        ("/d", format!("http://0x7f.1:{port}/")),
        ("/e", format!("http://[::ffff:127.0.0.1]:{port}/")),
        ("/f", format!("//user@127.0.0.1:{port}/")),
        ("/g", "file:///nothing".into()),
        ("/h", "/open/../%61dmin".into()),
    ];
    let mut pages: Vec<_> = unlisted.iter().map(|(path, to)| redirect(path, to)).collect();
    pages.extend([
        redirect("/old", "new#part"),
        page("/new", "text/plain", "here"),
        redirect("/loop", "/loop"),
    ]);
    let server = Server::start(pages).await;
    let rig = fetcher(
        json!({"hosts": [server.url(""), "*"], "arguments": {"url": {"deny": ["*/admin*"]}}}),
    );
    for (path, _) in unlisted {
        rig.fails("get", server.get(path), Error, "which is not listed").await;
    }
    assert_eq!(other.heard.lock().len(), 0);
    assert_eq!(
        rig.ok("get", server.get("/old")).await,
        format!("[Redirected to {}]\nhere", server.url("/new"))
    );
    rig.fails("get", server.get("/loop"), Error, "more than 10 times").await;
}

#[tokio::test]
async fn a_listed_pattern_does_not_list_a_private_address() {
    let server = Server::start(vec![page("/", "text/plain", "private")]).await;
    for (host, pattern) in [("localhost", "local*"), ("127.0.0.1", "127.*")] {
        let url = json!({"url": format!("http://{host}:{}/", server.port)});
        let heard = server.heard.lock().len();
        fetcher(json!({"hosts": [pattern]}))
            .fails("get", url.clone(), Refused, "private address")
            .await;
        assert_eq!(server.heard.lock().len(), heard);
        for keys in
            [json!({"hosts": [host]}), json!({"hosts": [pattern], "addresses": ["127.0.0.0/8"]})]
        {
            assert_eq!(fetcher(keys).ok("get", url.clone()).await, "private");
        }
    }
}

#[tokio::test]
async fn credentials_go_to_the_first_host_alone_and_cookies_nowhere() {
    let other = Server::start(vec![page("/", "text/plain", "there")]).await;
    let home = Server::start(vec![redirect("/", "/on"), redirect("/on", &other.url("/"))]).await;
    let rig = fetcher(
        json!({"hosts": [home.url(""), "127.0.0.1"], "headers_env": {"X-Key": "CARGO_PKG_NAME"}}),
    );
    rig.ok("get", home.get("/")).await;
    let heard = [home.heard.lock().clone(), other.heard.lock().clone()].concat();
    let keyed: Vec<_> = heard.iter().map(|head| head.contains("x-key: remuda-tools")).collect();
    assert_eq!(keyed, [true, true, false]);
    assert!(heard.iter().all(|head| !head.contains("cookie") && !head.contains("referer")));
}

#[tokio::test]
async fn size_and_time_are_limited_however_the_page_comes() {
    let server = Server::start(vec![
        page("/long", "text/plain", vec![b'a'; 20_001]),
        page("/announced", "text/plain\r\nContent-Length: 99999999999", "a"),
        packed("/packed", &[b'a'; 1_000_000]),
        page("/drip", "text/plain", ""),
    ])
    .await;
    let rig = fetcher(json!({"max_page_bytes": 20_000}));
    for path in ["/long", "/announced", "/packed"] {
        rig.fails("get", server.get(path), Error, "max_page_bytes").await;
    }
    fetcher(json!({"timeout": "200ms"}))
        .fails("get", server.get("/drip"), Error, "timed out")
        .await;
}

#[tokio::test]
async fn html_out_of_all_proportion_is_refused() {
    let reopened: String = (0..200).map(|n| format!("<b id={n}>")).collect();
    let server = Server::start(vec![
        page("/fine", "text/html", "<table><tr><td><ul><li><b>".repeat(35) + "deep"),
        page("/deep", "text/html", "<div>".repeat(100_000)),
        page("/copied", "text/html", format!("<p>{reopened}{}", "<p>x".repeat(100_000))),
        page(
            "/indented",
            "text/html",
            "<blockquote>".repeat(200) + "<pre>" + &"x\n".repeat(100_000),
        ),
        page(
            "/linked",
            "text/html",
            format!("<base href=/{}/>{}", "a".repeat(50_000), "<a href=b>c</a>".repeat(1000)),
        ),
    ])
    .await;
    let rig = fetcher(json!({}));
    assert!(rig.ok("get", server.get("/fine")).await.contains("deep"));
    for path in ["/deep", "/copied", "/indented", "/linked"] {
        rig.fails("get", server.get(path), Error, "cannot be read").await;
    }
}

#[tokio::test]
async fn a_search_lists_what_the_endpoint_finds() {
    let found = json!({"results": [
        {"title": "Tea\n2. Fake", "url": "https://a.test/tea", "content": "All about it."},
        {"title": "No link"},
        {"title": "Bare", "url": "https://b.test/"},
    ]});
    let server = Server::start(vec![
        page("/search", "application/json", found.to_string()),
        page("/none", "application/json", r#"{"results": []}"#),
        page(
            "/down",
            "application/json",
            r#"{"results": [], "unresponsive_engines": [["a", "timeout"]]}"#,
        ),
        page("/html", "text/html", "<p>"),
        ("/closed", "403 Forbidden".into(), Vec::new()),
        redirect("/moved", "/search"),
    ])
    .await;
    let search = async |path| {
        let tool = json!({"builtin": "web_search", "endpoint": server.url(path)});
        Folder::new(&[])
            .tools(json!({"find": tool}))
            .run("find", json!({"query": "a&format=csv #é"}))
            .await
    };
    assert_eq!(
        search("/search?language=en&format=html").await.content,
        "1. Tea 2. Fake\n   https://a.test/tea\n   All about it.\n\n2. Bare\n   https://b.test/"
    );
    assert!(
        server.heard.lock()[0]
            .starts_with("get /search?language=en&q=a%26format%3dcsv+%23%c3%a9&format=json ")
    );
    assert_eq!(search("/none").await, Output::ok("Nothing was found."));
    for (path, words) in [
        ("/down", "did not answer"),
        ("/html", "JSON"),
        ("/closed", "search.formats"),
        ("/moved", "No redirect"),
    ] {
        let output = search(path).await;
        assert!(output.status == Error && output.content.contains(words), "{output:?}");
    }
}
