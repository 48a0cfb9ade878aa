//! What the server is tested with: Chromium, the official Python SDKs, and checkers for the console's script.

use std::{io, process::Command};

use crate::shell::{interop_tests, run, venv, workspace};

const CHECKERS: [&str; 2] = ["@biomejs/biome@2.6.12", "typescript@7.1.2"];
const SCRIPT: &str = "crates/server/src/console/script.js";

pub(crate) fn test() -> io::Result<()> {
    if Command::new("chromium").arg("--version").output().is_err() {
        run(Command::new("apt-get").arg("update"))?;
        run(Command::new("apt-get").args([
            "install",
            "--yes",
            "--no-install-recommends",
            "chromium",
        ]))?;
    }
    let python =
        venv("serve", include_str!("../../tests/interop/serve/requirements.txt"))?.join("python");
    run(interop_tests()
        .args(["--", "serve::", "--test-threads", "1"])
        .env("REMUDA_SERVE_PYTHON", python))
}

/// Checks the format, lints and types of the console's script.
pub(crate) fn check_script() -> io::Result<()> {
    let path = crate::node::path("script", &CHECKERS, None)?;
    let tool = |name: &str, words: &[&str]| {
        run(Command::new(name).args(words).env("PATH", &path).current_dir(workspace()))
    };
    tool(
        "biome",
        &["ci", "--indent-style=space", "--line-width=120", "--error-on-warnings", SCRIPT],
    )?;
    tool("tsc", &["--allowJs", "--checkJs", "--noEmit", "--strict", "--target", "es2023", SCRIPT])
}
