//! A real embedding model on loopback, and what is tested and measured with it.

use std::{
    io::{self, BufRead, BufReader},
    process::{Child, Command, Stdio},
};

use crate::shell::{installed, interop_tests, run, venv, workspace};

/// all-MiniLM-L6-v2 behind an OpenAI-compatible endpoint, which ends when this is dropped.
struct Embeddings {
    child: Child,
    url: String,
}

impl Embeddings {
    fn start() -> io::Result<Self> {
        let programs = venv("embeddings", include_str!("../embeddings/requirements.txt"))?;
        let mut serve = Command::new(programs.join("python"));
        serve.arg(workspace().join("xtask/embeddings/serve.py")).stdout(Stdio::piped());
        let mut server = Self { child: serve.spawn()?, url: String::new() };
        let first = server.child.stdout.take().and_then(|out| BufReader::new(out).lines().next());
        server.url = first.ok_or(io::Error::other("the embeddings server did not start"))??;
        Ok(server)
    }
}

impl Drop for Embeddings {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

pub(crate) fn test() -> io::Result<()> {
    let server = Embeddings::start()?;
    run(interop_tests().args(["--", "embeddings"]).env("REMUDA_EMBEDDINGS_URL", &server.url))
}

pub(crate) fn measure() -> io::Result<()> {
    let programs = venv("guards", include_str!("../../benches/guards/requirements.txt"))?;
    let build = [
        "build",
        "--release",
        "-p",
        "remuda-cli",
        "-p",
        "remuda-benches",
        "--target-dir",
        "target",
    ];
    run(Command::new(env!("CARGO")).args(build).current_dir(workspace()))?;
    let paths =
        ["benches/guards/main.py", "target/release/remuda-benches", "target/release/remuda"];
    let server = Embeddings::start()?;
    run(Command::new(programs.join("python"))
        .arg("-B")
        .args(paths.map(|path| workspace().join(path)))
        .arg(installed("texts"))
        .arg(&server.url))
}
