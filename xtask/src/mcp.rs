//! The reference MCP servers, and the protocol's conformance suite.

use std::io;

use crate::shell::{interop_tests, run, venv};

const NPM: [&str; 3] = [
    "@modelcontextprotocol/conformance@0.2.0-alpha.12",
    "@modelcontextprotocol/server-everything@2026.8.31",
    "@modelcontextprotocol/server-filesystem@2026.8.31",
];
const PIP: [&str; 2] = ["mcp-server-git==2026.10.19", "mcp-server-time==2026.10.19"];

/// Runs the tests with those programs on their `PATH`.
pub(crate) fn test() -> io::Result<()> {
    let path = crate::node::path("mcp", &NPM, Some(venv("mcp-python", &PIP.join("\n"))?))?;
    run(interop_tests().args(["--", "mcp::"]).env("REMUDA_MCP_PATH", path))
}
