//! HTTP at its plainest, so that a test can send what a client library would not.

use std::{
    collections::BTreeMap,
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::{Arc, Mutex},
    thread,
};

use serde_json::Value;

use crate::cli::{PATIENCE, assert_holds};

type Headers = BTreeMap<String, String>;

#[derive(Clone)]
pub(super) struct Client {
    address: String,
    headers: Headers,
}

/// A response, or a request that a [`Listener`] got.
#[derive(Clone, Debug)]
pub(super) struct Reply {
    pub(super) first_line: String,
    pub(super) headers: Headers,
    pub(super) body: String,
}

/// A response whose body has yet to be read.
pub(super) struct Stream(Reply, BufReader<TcpStream>);

fn read_head(from: &mut impl BufRead) -> Reply {
    let mut lines = from.lines().map(Result::unwrap).take_while(|line| !line.is_empty());
    let first_line = lines.next().unwrap_or_default();
    let header = |line: String| {
        line.split_once(':').map(|(name, it)| (name.to_lowercase(), it.trim().into()))
    };
    Reply { first_line, headers: lines.filter_map(header).collect(), body: String::new() }
}

impl Client {
    pub(super) fn of(address: &str) -> Self {
        Self { address: address.into(), headers: [("Host".into(), address.into())].into() }
    }

    pub(super) fn with(&self, name: &str, value: &str) -> Self {
        let mut client = self.clone();
        client.headers.insert(name.into(), value.into());
        client
    }

    /// Sends these bytes after the request's headers.
    pub(super) fn write(&self, line: &str, rest: &[u8]) -> TcpStream {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        stream.set_read_timeout(Some(2 * PATIENCE)).unwrap();
        let headers: String =
            self.headers.iter().map(|(name, it)| format!("{name}: {it}\r\n")).collect();
        stream.write_all(&[format!("{line}\r\n{headers}\r\n").as_bytes(), rest].concat()).unwrap();
        stream
    }

    /// HTTP/1.0 has no chunks: a body ends with its connection.
    pub(super) fn open(&self, method: &str, path: &str, body: &[u8]) -> Stream {
        let sized = self.with("Content-Length", &body.len().to_string());
        Stream::of(sized.write(&format!("{method} {path} HTTP/1.0"), body))
    }

    pub(super) fn get(&self, path: &str) -> Reply {
        self.open("GET", path, b"").whole()
    }

    pub(super) fn post(&self, path: &str, body: impl ToString) -> Reply {
        self.open("POST", path, body.to_string().as_bytes()).whole()
    }
}

impl Stream {
    pub(super) fn of(stream: TcpStream) -> Self {
        let mut rest = BufReader::new(stream);
        Self(read_head(&mut rest), rest)
    }

    pub(super) fn head(&self) -> Reply {
        self.0.clone()
    }

    pub(super) fn whole(mut self) -> Reply {
        self.1.read_to_string(&mut self.0.body).unwrap();
        self.0
    }
}

/// Server-sent events: the fields of each that has data.
impl Iterator for Stream {
    type Item = (Headers, Value);

    fn next(&mut self) -> Option<Self::Item> {
        while !self.1.fill_buf().unwrap().is_empty() {
            let event = read_head(&mut b"event\n".chain(&mut self.1)).headers;
            if let Some(data) = event.get("data").filter(|data| !data.is_empty()) {
                return Some((event.clone(), serde_json::from_str(data).unwrap()));
            }
        }
        None
    }
}

impl Reply {
    pub(super) fn status(&self) -> u16 {
        self.first_line.split(' ').nth(1).unwrap().parse().unwrap()
    }

    #[track_caller]
    pub(super) fn is(self, status: u16) -> Self {
        assert_eq!(self.status(), status, "{self:#?}");
        self
    }

    /// Requires this status, this code, and these words in the message.
    #[track_caller]
    pub(super) fn refuses(self, status: u16, code: &str, words: &str) -> Self {
        let reply = self.is(status);
        assert_eq!(reply.json()["error"]["code"], code, "{reply:#?}");
        assert_holds(reply.json()["error"]["message"].as_str().unwrap(), &[words]);
        reply
    }

    #[track_caller]
    pub(super) fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_else(|error| panic!("{error}: {self:#?}"))
    }

    #[track_caller]
    pub(super) fn text(&self, member: &str) -> String {
        super::text(&self.json()[member])
    }
}

/// A server on loopback that answers each request with a status and a body, and keeps the requests.
pub(super) struct Listener {
    pub(super) url: String,
    got: Arc<Mutex<Vec<Reply>>>,
}

impl Listener {
    /// `answer` is also told how many requests came before.
    pub(super) fn start(answer: impl Fn(&Reply, usize) -> (u16, String) + Send + 'static) -> Self {
        let socket = TcpListener::bind("127.0.0.1:0").unwrap();
        let (url, got) =
            (format!("http://{}", socket.local_addr().unwrap()), Arc::new(Mutex::new(Vec::new())));
        let seen = got.clone();
        thread::spawn(move || {
            for stream in socket.incoming() {
                let Stream(mut request, mut rest) = Stream::of(stream.unwrap());
                // A client that gives up may have connected and sent nothing.
                if request.first_line.is_empty() {
                    continue;
                }
                let length =
                    request.headers.get("content-length").map_or(0, |it| it.parse().unwrap());
                rest.by_ref().take(length).read_to_string(&mut request.body).unwrap();
                let before = seen.lock().unwrap().len();
                let (status, body) = answer(&request, before);
                seen.lock().unwrap().push(request);
                let head = format!(
                    "HTTP/1.1 {status} X\r\nConnection: close\r\nContent-Length: {}\r\n\r\n",
                    body.len()
                );
                rest.get_mut().write_all((head + &body).as_bytes()).ok();
            }
        });
        Self { url, got }
    }

    pub(super) fn got(&self) -> Vec<Reply> {
        self.got.lock().unwrap().clone()
    }
}
