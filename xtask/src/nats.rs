//! The NATS server that the cluster is tested and measured on.

use std::{env, fs, io, path::PathBuf, process::Command};

use crate::shell::{cargo, installed, run, workspace};

/// Debian 12 has only NATS 2.9, and runs the program of Debian 13.
const SUITE: &str = "trixie";

/// `NATS_SERVER`, or else that of Debian's package, which is unpacked here and not installed.
fn server() -> io::Result<PathBuf> {
    let folder = installed("nats");
    let program =
        env::var_os("NATS_SERVER").map_or(folder.join("usr/sbin/nats-server"), PathBuf::from);
    if program.exists() {
        return Ok(program);
    }
    let sources = Command::new("apt-get")
        .args(["indextargets", "--no-release-info", "--format", "$(REPO_URI)"])
        .output();
    let sources =
        String::from_utf8_lossy(&sources.map(|it| it.stdout).unwrap_or_default()).into_owned();
    let mirror = sources.lines().find(|line| !line.contains("security"));
    let mirror = mirror
        .ok_or(io::Error::other("set NATS_SERVER to the path of nats-server 2.10 or later"))?;
    ["lists/partial", "cache/archives/partial"]
        .iter()
        .try_for_each(|it| fs::create_dir_all(folder.join(it)))?;
    let keyring = "/usr/share/keyrings/debian-archive-keyring.gpg";
    fs::write(
        folder.join("sources.list"),
        format!("deb [signed-by={keyring}] {mirror} {SUITE} main\n"),
    )?;
    let folder = fs::canonicalize(folder)?;
    let places = [
        ("Etc::SourceList", "sources.list"),
        ("Etc::SourceParts", "none"),
        ("State::Lists", "lists"),
        ("Cache", "cache"),
    ];
    let options = places.map(|(key, name)| format!("-oDir::{key}={}", folder.join(name).display()));
    for words in [&["update"][..], &["download", "nats-server"]] {
        run(Command::new("apt-get").arg("-qq").args(&options).args(words).current_dir(&folder))?;
    }
    run(Command::new("sh")
        .args(["-c", "dpkg-deb --extract nats-server_*.deb ."])
        .current_dir(&folder))?;
    Ok(program)
}

pub(crate) fn test(inputs: Option<u32>) -> io::Result<()> {
    let mut tests = cargo();
    tests.args([
        "test",
        "--workspace",
        "--test",
        "e2e",
        "--",
        "--ignored",
        "--test-threads",
        "1",
        "--nocapture",
    ]);
    match inputs {
        Some(inputs) => {
            tests.arg("cluster::faults").env("REMUDA_CLUSTER_INPUTS", inputs.to_string())
        }
        None => tests.arg("cluster::"),
    };
    run(tests.env("NATS_SERVER", server()?))
}

pub(crate) fn measure() -> io::Result<()> {
    run(cargo().args(["build", "--release", "--package", "remuda-cli", "--target-dir", "target"]))?;
    let words = ["benches/cluster/main.py", "target/release/remuda"].map(|it| workspace().join(it));
    run(Command::new("python3").arg("-B").args(words).arg(server()?))
}
