//! The reference MCP servers, and the protocol's conformance suite.

use std::{env, fs, io, process::Command};

use crate::shell::{installed, interop_tests, run};

/// The conformance suite needs Node 22.
const CONDA: [&str; 1] = ["nodejs=22"];
const NPM: [&str; 3] = [
    "@modelcontextprotocol/conformance@0.2.0-alpha.12",
    "@modelcontextprotocol/server-everything@2026.8.31",
    "@modelcontextprotocol/server-filesystem@2026.8.31",
];
const PIP: [&str; 2] = ["mcp-server-git==2026.10.19", "mcp-server-time==2026.10.19"];

/// Runs the tests with those programs on their `PATH`.
pub(crate) fn test() -> io::Result<()> {
    let root = installed("mcp");
    let own = ["npm/node_modules/.bin", "node/bin", "venv/bin"].map(|bin| root.join(bin));
    let others = env::var_os("PATH").unwrap_or_default();
    let path = env::join_paths(own.into_iter().chain(env::split_paths(&others)))
        .map_err(io::Error::other)?;

    let (stamp, pins) = (root.join("pins.txt"), [&CONDA[..], &NPM, &PIP].concat().join("\n"));
    if fs::read_to_string(&stamp).ok().as_ref() != Some(&pins) {
        let create = ["create", "--quiet", "--yes", "--channel", "conda-forge", "--prefix"];
        run(Command::new("micromamba").args(create).arg(root.join("node")).args(CONDA))?;
        let install = ["install", "--silent", "--ignore-scripts", "--prefix"];
        run(Command::new("npm").args(install).arg(root.join("npm")).args(NPM).env("PATH", &path))?;
        run(Command::new("python3").args(["-m", "venv", "--clear"]).arg(root.join("venv")))?;
        run(Command::new(root.join("venv/bin/pip")).args(["install", "--quiet"]).args(PIP))?;
        fs::write(stamp, pins)?;
    }
    run(interop_tests().args(["--", "mcp::"]).env("REMUDA_MCP_PATH", path))
}
