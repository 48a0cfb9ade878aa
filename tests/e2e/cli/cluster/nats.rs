//! Real NATS servers on loopback, and a relay that can cut a client off from them.

use std::{
    env, fs,
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    process::{Child, Command, Stdio},
    sync::{Arc, Condvar, Mutex},
    thread,
};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

use crate::cli::eventually;

pub(in crate::cli) struct Nats {
    servers: Vec<Child>,
    /// For clients, routes and monitoring.
    ports: Vec<[u16; 3]>,
    _folder: TempDir,
}

impl Nats {
    pub(in crate::cli) fn one() -> Self {
        Self::start(1, "")
    }

    /// So many servers, each with these lines in its configuration.
    pub(super) fn start(count: usize, lines: &str) -> Self {
        // Now and then, two new servers elect a leader that never takes the third in.
        let is_whole = |nats: &Self| {
            count == 1
                || (0..count).any(|at| nats.ask(at, "jsz")["meta_cluster"]["cluster_size"] == count)
        };
        (0..10).map(|_| Self::try_start(count, lines)).find(is_whole).unwrap()
    }

    fn try_start(count: usize, lines: &str) -> Self {
        let program =
            env::var("NATS_SERVER").expect("these tests run through `cargo xtask cluster`");
        let taken: Vec<_> =
            (0..count).map(|_| [0; 3].map(|_| TcpListener::bind("127.0.0.1:0").unwrap())).collect();
        let ports: Vec<_> =
            taken.into_iter().map(|own| own.map(|it| it.local_addr().unwrap().port())).collect();
        let routes: Vec<_> =
            ports.iter().map(|[_, route, _]| format!("\"nats://127.0.0.1:{route}\"")).collect();
        let folder = TempDir::new().unwrap();
        let start = |(at, [client, route, monitor]): (usize, &[u16; 3])| {
            let mut config = format!(
                "server_name: n{at}\nlisten: 127.0.0.1:{client}\nhttp: 127.0.0.1:{monitor}\n\
                 jetstream {{ store_dir: \"store{at}\" }}\n{lines}\n"
            );
            if count > 1 {
                // A client that was told of the other servers would go round its relay.
                let routes = routes.join(",");
                config += &format!(
                    "cluster {{ name: c, listen: 127.0.0.1:{route}, no_advertise: true, routes: [{routes}] }}"
                );
            }
            fs::write(folder.path().join(format!("{at}.conf")), config).unwrap();
            let mut command = Command::new(&program);
            command.args(["-c", &format!("{at}.conf")]).current_dir(&folder).stderr(Stdio::null());
            command.spawn().unwrap()
        };
        let nats =
            Self { servers: ports.iter().enumerate().map(start).collect(), ports, _folder: folder };
        (0..count).for_each(|at| eventually(|| nats.ask(at, "healthz")["status"] == "ok"));
        nats
    }

    pub(super) fn ports(&self) -> Vec<u16> {
        self.ports.iter().map(|[client, ..]| *client).collect()
    }

    pub(in crate::cli) fn url(&self) -> String {
        urls(&self.ports())
    }

    /// A page of a server's monitor, or null.
    pub(super) fn ask(&self, at: usize, page: &str) -> Value {
        let ask = || {
            let (mut socket, mut reply) =
                (TcpStream::connect(("127.0.0.1", self.ports[at][2])).ok()?, String::new());
            write!(socket, "GET /{page} HTTP/1.0\r\n\r\n").ok()?;
            socket.read_to_string(&mut reply).ok()?;
            serde_json::from_str(reply.split_once("\r\n\r\n")?.1).ok()
        };
        ask().unwrap_or_default()
    }

    pub(super) fn stream(&self, name: &str) -> Value {
        let all = self.ask(0, "jsz?consumers=true");
        let streams = all["account_details"][0]["stream_detail"].as_array().unwrap();
        streams.iter().find(|stream| stream["name"] == name).unwrap().clone()
    }

    /// Leaves it as a server that has started again on an empty disk.
    pub(super) fn wipe(&self) {
        let mut socket = TcpStream::connect(("127.0.0.1", self.ports[0][0])).unwrap();
        write!(socket, "CONNECT {{}}\r\nSUB done 1\r\n").unwrap();
        for stream in ["REMUDA", "REMUDA_STATE", "REMUDA_WORK"] {
            write!(socket, "PUB $JS.API.STREAM.DELETE.{stream} done 0\r\n\r\n").unwrap();
        }
        let lines = BufReader::new(socket).lines().map(Result::unwrap);
        for reply in lines.filter(|line| line.starts_with('{')).take(3) {
            assert!(reply.contains(r#""success":true"#), "{reply}");
        }
    }

    /// The server that leads the stream of events.
    pub(super) fn leader(&self) -> usize {
        self.stream("REMUDA")["cluster"]["leader"].as_str().unwrap()[1..].parse().unwrap()
    }

    pub(super) fn signal(&self, at: usize, signal: Signal) {
        kill_process(Pid::from_child(&self.servers[at]), signal).unwrap();
    }
}

impl Drop for Nats {
    fn drop(&mut self) {
        for server in &mut self.servers {
            server.kill().and_then(|()| server.wait()).ok();
        }
    }
}

fn urls(ports: &[u16]) -> String {
    ports.iter().map(|port| format!("nats://127.0.0.1:{port}")).collect::<Vec<_>>().join(",")
}

/// While it is cut, nothing passes either way and nobody is told. What was held back then arrives late.
pub(super) struct Relay {
    pub(super) url: String,
    is_cut: Arc<(Mutex<bool>, Condvar)>,
}

impl Relay {
    pub(super) fn to(nats: &Nats) -> Self {
        let is_cut = Arc::<(Mutex<bool>, Condvar)>::default();
        let listen = |port: u16| {
            let (listener, is_cut) = (TcpListener::bind("127.0.0.1:0").unwrap(), is_cut.clone());
            let own = listener.local_addr().unwrap().port();
            thread::spawn(move || {
                for near in listener.incoming().flatten() {
                    let Ok(far) = TcpStream::connect(("127.0.0.1", port)) else { continue };
                    for (from, to) in [(&near, &far), (&far, &near)] {
                        let (from, to, is_cut) =
                            (from.try_clone().unwrap(), to.try_clone().unwrap(), is_cut.clone());
                        thread::spawn(move || pump(from, to, &is_cut));
                    }
                }
            });
            own
        };
        Self { url: urls(&nats.ports().into_iter().map(listen).collect::<Vec<_>>()), is_cut }
    }

    pub(super) fn cut(&self, is_cut: bool) {
        *self.is_cut.0.lock().unwrap() = is_cut;
        self.is_cut.1.notify_all();
    }
}

fn pump(mut from: TcpStream, mut to: TcpStream, (is_cut, changed): &(Mutex<bool>, Condvar)) {
    let mut buffer = vec![0; 1 << 16];
    to.set_nodelay(true).ok();
    loop {
        let read = from.read(&mut buffer).unwrap_or(0);
        drop(changed.wait_while(is_cut.lock().unwrap(), |is_cut| *is_cut));
        if read == 0 || to.write_all(&buffer[..read]).is_err() {
            to.shutdown(std::net::Shutdown::Both).ok();
            return;
        }
    }
}
