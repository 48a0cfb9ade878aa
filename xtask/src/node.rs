//! Programs from npm, on a Node of their own.

use std::{env, ffi::OsString, fs, io, path::PathBuf, process::Command};

use crate::shell::{installed, run};

/// The MCP conformance suite needs Node 22.
const NODE: &str = "nodejs=22";

/// A `PATH` that starts with `first` and the programs of these `packages`, which are installed on first use.
pub(crate) fn path(name: &str, packages: &[&str], first: Option<PathBuf>) -> io::Result<OsString> {
    let (root, others) = (installed(name), env::var_os("PATH").unwrap_or_default());
    let own = ["npm/node_modules/.bin", "node/bin"].map(|bin| root.join(bin));
    let path = env::join_paths(first.into_iter().chain(own).chain(env::split_paths(&others)))
        .map_err(io::Error::other)?;
    let (stamp, pins) = (root.join("pins.txt"), [&[NODE], packages].concat().join("\n"));
    if fs::read_to_string(&stamp).ok().as_ref() != Some(&pins) {
        let create = ["create", "--quiet", "--yes", "--channel", "conda-forge", "--prefix"];
        run(Command::new("micromamba").args(create).arg(root.join("node")).arg(NODE))?;
        let install = ["install", "--silent", "--ignore-scripts", "--prefix"];
        run(Command::new("npm")
            .args(install)
            .arg(root.join("npm"))
            .args(packages)
            .env("PATH", &path))?;
        fs::write(stamp, pins)?;
    }
    Ok(path)
}
