//! A server's process, and HTTP/1.0 to it.

use std::{
    fs,
    io::{BufRead, BufReader as Lines},
    net::SocketAddr,
    path::Path,
    process::{Child, Command, Stdio},
};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpSocket, TcpStream},
};

const TOKEN: &str = "the-token-of-the-benchmark";
const ACCESS: &str = "version: 1
limits: {runs: 100000}
tenants:
  bench:
    {rate: 100000/s, runs: 100000, requests: 100000, budget: {tokens: 100b},
     tokens: [{env: TOKEN, principal: bench, rights: [run, read, inspect, metrics]}]}
";
/// So that the system cannot take a slow subscriber's events off the server's hands.
const RECEIVE_BYTES: u32 = 4096;

/// It is killed when this is dropped.
pub(super) struct Server {
    child: Child,
    pub(super) client: Client,
}

impl Server {
    pub(super) fn start(program: &Path, folder: &Path) -> Result<Self> {
        let text = "Some words of a reply. ".repeat(700);
        fs::create_dir_all(folder.join("data"))?;
        let files = [
            ("team.yaml", include_str!("team.yaml")),
            ("access.yaml", ACCESS),
            ("data/notes.txt", &text),
        ];
        files.iter().try_for_each(|(name, content)| fs::write(folder.join(name), content))?;
        let mut child = Command::new(program)
            .args([
                "serve",
                "team.yaml",
                "--access",
                "access.yaml",
                "--listen",
                "0",
                "--state",
                "state",
            ])
            .args(["--set", &format!("text={text}")])
            .env("TOKEN", TOKEN)
            .current_dir(folder)
            .stderr(Stdio::piped())
            .spawn()?;
        let lines = Lines::new(child.stderr.take().context("the server has no stderr")?).lines();
        let mut said = Vec::new();
        let address = lines
            .map_while(Result::ok)
            .inspect(|line| said.push(line.clone()))
            .find_map(|line| line.split_once(" at http://")?.1.parse().ok());
        Ok(Self { child, client: Client(address.with_context(|| said.join("\n"))?) })
    }

    /// Its highest resident size so far.
    pub(super) fn peak_mib(&self) -> Result<u64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id()))?;
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
        Ok(peak.context("the system gives no peak size")?.trim().parse::<u64>()? >> 10)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

#[derive(Clone, Copy)]
pub(super) struct Client(SocketAddr);

impl Client {
    /// A response that is not a refusal, from the start of its body.
    pub(super) async fn open(
        self,
        method: &str,
        path: &str,
        body: &str,
        is_slow: bool,
    ) -> Result<BufReader<TcpStream>> {
        let socket = TcpSocket::new_v4()?;
        if is_slow {
            socket.set_recv_buffer_size(RECEIVE_BYTES)?;
        }
        let mut stream = BufReader::new(socket.connect(self.0).await?);
        let (host, length) = (self.0, body.len());
        let head =
            format!("Host: {host}\r\nAuthorization: Bearer {TOKEN}\r\nContent-Length: {length}");
        stream
            .write_all(format!("{method} {path} HTTP/1.0\r\n{head}\r\n\r\n{body}").as_bytes())
            .await?;
        let mut head = String::new();
        while stream.read_line(&mut head).await? > 2 {}
        ensure!(head.starts_with("HTTP/1.0 20"), "{method} {path}: {head}");
        Ok(stream)
    }

    pub(super) async fn text(self, method: &str, path: &str, body: &str) -> Result<String> {
        let mut text = String::new();
        self.open(method, path, body, false).await?.read_to_string(&mut text).await?;
        Ok(text)
    }

    pub(super) async fn json(self, method: &str, path: &str, body: &str) -> Result<Value> {
        Ok(serde_json::from_str(&self.text(method, path, body).await?)?)
    }
}
