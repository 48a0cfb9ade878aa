//! A real model that can call tools: SmolLM2 on llama.cpp.

use std::{
    fs::File,
    io::{self, Read, Write},
    net::{Ipv4Addr, TcpStream},
    path::PathBuf,
    process::{Child, Command},
    time::Duration,
};

use crate::shell::{installed, python_tool, run, workspace};

const POLL: Duration = Duration::from_millis(250);
const MOST_POLLS: u32 = 1200;

#[derive(Clone, Copy)]
pub(crate) enum Size {
    /// Speaks the protocol, and little more.
    Tiny,
    /// Delegates and calls tools.
    Capable,
}

/// A running `llama-server`, which ends when this is dropped.
pub(crate) struct Server {
    child: Child,
    port: u16,
}

impl Server {
    #[expect(clippy::disallowed_methods, reason = "it waits for a real process")]
    pub(crate) fn start(size: Size, port: u16) -> io::Result<Self> {
        let (program, model, log) = (program()?, model(size)?, installed("llama.log"));
        let output = File::create(&log)?;
        let child = Command::new(program)
            .arg("--model")
            .arg(model)
            // The model's own template leaves the tools out of the prompt.
            .args(["--jinja", "--chat-template-file"])
            .arg(workspace().join("xtask/llama/tools.jinja"))
            .args(["--alias", "smol", "--host", "127.0.0.1", "--port", &port.to_string()])
            .args([
                "--ctx-size",
                "4096",
                "--parallel",
                "1",
                "--temp",
                "0",
                "--metrics",
                "--offline",
                "--no-ui",
            ])
            .stdout(output.try_clone()?)
            .stderr(output)
            .spawn()?;
        let mut server = Self { child, port };
        for _ in 0..MOST_POLLS {
            if server.child.try_wait()?.is_some() {
                break;
            }
            if server.health().is_ok_and(|reply| reply.starts_with("HTTP/1.1 200")) {
                return Ok(server);
            }
            std::thread::sleep(POLL);
        }
        Err(io::Error::other(format!("llama-server did not start; see {}", log.display())))
    }

    pub(crate) fn url(&self) -> String {
        format!("http://127.0.0.1:{}/v1", self.port)
    }

    pub(crate) fn wait(&mut self) -> io::Result<()> {
        self.child.wait().map(drop)
    }

    fn health(&self) -> io::Result<String> {
        let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port))?;
        stream.set_read_timeout(Some(Duration::from_secs(5)))?;
        stream
            .write_all(b"GET /health HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n")?;
        let mut reply = String::new();
        stream.read_to_string(&mut reply)?;
        Ok(reply)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.wait());
    }
}

fn program() -> io::Result<PathBuf> {
    let (prefix, program) = (installed("llama"), installed("llama/bin/llama-server"));
    if !program.exists() {
        run(Command::new("micromamba")
            .args([
                "create",
                "--quiet",
                "--yes",
                "--channel",
                "conda-forge",
                "llama.cpp=9222=cpu*",
                "--prefix",
            ])
            .arg(prefix))?;
    }
    Ok(program)
}

fn model(size: Size) -> io::Result<PathBuf> {
    let name = match size {
        Size::Tiny => "SmolLM2-135M-Instruct",
        Size::Capable => "SmolLM2-1.7B-Instruct",
    };
    let file = installed(&format!("{name}.gguf"));
    if !file.exists() {
        run(python_tool("python")?
            .args(["xtask/llama/convert.py", &format!("HuggingFaceTB/{name}")])
            .arg(&file))?;
    }
    Ok(file)
}
