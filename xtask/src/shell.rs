//! Running other programs.

use std::{
    env, fs, io,
    net::{Ipv4Addr, TcpListener},
    path::{Path, PathBuf},
    process::Command,
};

const REQUIREMENTS: &str = include_str!("../requirements.txt");

pub(crate) fn workspace() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}

/// Where outside programs and models are kept between runs.
pub(crate) fn installed(name: &str) -> PathBuf {
    workspace().join("target/interop").join(name)
}

pub(crate) fn run(command: &mut Command) -> io::Result<()> {
    let program = command.get_program().display().to_string();
    let status = command
        .status()
        .map_err(|error| io::Error::other(format!("cannot run {program}: {error}")))?;
    if status.success() {
        Ok(())
    } else {
        Err(io::Error::other(format!("{program} failed: {status}")))
    }
}

/// The command that runs the tests on outside programs.
pub(crate) fn interop_tests() -> Command {
    let mut command = cargo();
    command.args([
        "test",
        "--workspace",
        "--features",
        "remuda-tests/interop",
        "--test",
        "interop",
    ]);
    command
}

pub(crate) fn cargo() -> Command {
    let mut command = Command::new(env!("CARGO"));
    command.current_dir(workspace());
    // Cargo set these for xtask. Build scripts that watch them, as ring's does, would run again.
    for name in env::vars_os().filter_map(|(name, _)| name.into_string().ok()) {
        if name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_") {
            command.env_remove(name);
        }
    }
    command
}

/// The programs of a Python environment with these `requirements`, which is made on first use.
pub(crate) fn venv(name: &str, requirements: &str) -> io::Result<PathBuf> {
    let venv = installed(name);
    let pins = venv.join("requirements.txt");
    if fs::read_to_string(&pins).ok().as_deref() != Some(requirements) {
        run(Command::new("python3").args(["-m", "venv", "--clear"]).arg(&venv))?;
        run(Command::new(venv.join("bin/pip"))
            .args(["install", "--quiet", "--no-compile"])
            .args(requirements.lines()))?;
        fs::write(pins, requirements)?;
    }
    Ok(venv.join("bin"))
}

/// A program of the pinned Python packages.
pub(crate) fn python_tool(name: &str) -> io::Result<Command> {
    let mut command = Command::new(venv("venv", REQUIREMENTS)?.join(name));
    command.current_dir(workspace());
    Ok(command)
}

pub(crate) fn free_port() -> io::Result<u16> {
    Ok(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port())
}
