//! Development tasks: `cargo xtask --help`.

mod guards;
mod llama;
mod mcp;
mod nats;
mod node;
mod phoenix;
mod serve;
mod shell;

use std::{
    io,
    process::{Command, ExitCode},
};

use clap::Parser;

use crate::{
    llama::{Server, Size},
    shell::{interop_tests, python_tool, run, workspace},
};

#[derive(Parser)]
enum Task {
    /// Install and start outside programs, and run the tests that need them.
    ///
    /// Needs python3 and micromamba. Everything is installed under target/interop.
    Interop {
        /// Leave out the tests on the 1.7B model, which is a 3.4 GB download, and on Phoenix.
        #[arg(long)]
        light: bool,
    },
    /// Run only the tests on the reference MCP servers and the conformance suite.
    Mcp,
    /// Run only the tests on NATS servers. Needs `NATS_SERVER`, or Debian's apt-get.
    Cluster {
        /// Run only the trials of faults, each with this many inputs.
        #[arg(long)]
        inputs: Option<u32>,
        /// Measure what a cluster adds to each model call, in place of testing.
        #[arg(long, conflicts_with = "inputs")]
        measure: bool,
    },
    /// Run only the test of traces on Arize Phoenix. Needs Linux, `unshare` and `ip`.
    Phoenix,
    /// Run only the tests of the server in Chromium and with the Python SDKs of A2A and MCP.
    ///
    /// Without `chromium` on the PATH, this installs it by apt-get.
    Serve,
    /// Check the format, lints and types of the console's script.
    Script,
    /// Serve SmolLM2-1.7B through llama.cpp on loopback, until interrupted.
    Llama {
        /// The port to listen on.
        #[arg(long, default_value_t = 8080)]
        port: u16,
    },
    /// Install AgentDojo from PyPI, and run it through a release build. Needs python3 and Unix.
    #[command(disable_help_flag = true)]
    Agentdojo {
        /// For the benchmark, which lists them with `--help`.
        #[arg(allow_hyphen_values = true)]
        options: Vec<String>,
    },
    /// Run only the test of drift on all-MiniLM-L6-v2, a 90 MB download.
    Embeddings,
    /// Fetch public texts from PyPI, and measure the guards' detectors on them. Needs python3 and Unix.
    Guards,
    /// Check the format, lints and types of the Python sources.
    Python,
}

fn main() -> ExitCode {
    let done = match Task::parse() {
        Task::Interop { light } => interop(light),
        Task::Cluster { measure: true, .. } => nats::measure(),
        Task::Cluster { inputs, .. } => nats::test(inputs),
        Task::Mcp => mcp::test(),
        Task::Serve => serve::test(),
        Task::Script => serve::check_script(),
        Task::Phoenix => phoenix::test(),
        Task::Llama { port } => Server::start(Size::Capable, port).and_then(|mut server| {
            println!("--model smol --base-url {}", server.url());
            server.wait()
        }),
        Task::Agentdojo { options } => agentdojo(&options),
        Task::Embeddings => guards::test(),
        Task::Guards => guards::measure(),
        Task::Python => python(),
    };
    done.map_or_else(
        |error| {
            eprintln!("xtask: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

fn interop(light: bool) -> io::Result<()> {
    mcp::test()?;
    serve::test()?;
    nats::test(None)?;
    guards::test()?;
    if !light {
        phoenix::test()?;
    }
    let suites = [(Size::Tiny, "any_model"), (Size::Capable, "capable_model")];
    for (size, tests) in suites.into_iter().take(if light { 1 } else { suites.len() }) {
        let server = Server::start(size, shell::free_port()?)?;
        run(interop_tests()
            .args(["--", tests, "--test-threads", "1", "--nocapture"])
            .env("REMUDA_LLAMA_URL", server.url()))?;
    }
    Ok(())
}

fn agentdojo(options: &[String]) -> io::Result<()> {
    let programs =
        shell::venv("agentdojo", include_str!("../../benches/agentdojo/requirements.txt"))?;
    let build = ["build", "--release", "--package", "remuda-cli", "--target-dir", "target"];
    run(Command::new(env!("CARGO")).args(build).current_dir(workspace()))?;
    run(Command::new(programs.join("python"))
        .arg("-B")
        .args(["benches/agentdojo/main.py", "target/release/remuda"].map(|it| workspace().join(it)))
        .args(options))
}

fn python() -> io::Result<()> {
    run(python_tool("ruff")?.args(["format", "--check", "."]))?;
    run(python_tool("ruff")?.args(["check", "."]))?;
    let mypy = ["--strict", "--cache-dir", "target/interop/mypy"];
    run(python_tool("mypy")?.args(mypy).args(["xtask/llama", "topologies"]))?;
    run(python_tool("mypy")?.args(mypy).arg("benches/cluster"))?;
    // What these import is installed only for a benchmark.
    let benches =
        ["benches/peers/python", "benches/agentdojo", "benches/guards", "xtask/embeddings"];
    benches.into_iter().try_for_each(|folder| {
        run(python_tool("mypy")?.args(mypy).args(["--ignore-missing-imports", folder]))
    })
}
