//! `remuda serve` in a browser, and with the official Python SDKs. `cargo xtask serve` installs those.

use std::{env, process::Command};

fn passes(module: &str) {
    let python =
        env::var("REMUDA_SERVE_PYTHON").expect("these tests run through `cargo xtask serve`");
    let status = Command::new(python)
        .args(["-B", "-m", "unittest", "--verbose", module])
        .env(
            "REMUDA_BIN",
            env::var("REMUDA_BIN").unwrap_or(env!("CARGO_BIN_EXE_remuda-under-test").into()),
        )
        .current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/interop/serve"))
        .status();
    assert!(status.unwrap().success());
}

#[test]
fn the_console_in_chromium() {
    passes("test_console");
}

#[test]
fn a2a_both_ways() {
    passes("test_a2a");
}

#[test]
fn the_official_client_calls_a_team() {
    passes("test_mcp");
}
