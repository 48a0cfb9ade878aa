//! The sandbox: Linux namespaces, which the bubblewrap program sets up, and a filter on system calls.
//!
//! Namespaces are used rather than Landlock because they also give what that cannot: a hole in a
//! granted folder for the team's own files, no `chmod` outside, and one process whose death takes
//! every other with it.

mod filter;
mod keeper;
mod mounts;
mod programs;
mod view;
mod watch;

use std::{
    env,
    ffi::OsString,
    fs::{self, File},
    io::{self, Seek, Write},
    os::fd::{OwnedFd, RawFd},
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::Arc,
    thread,
};

use command_fds::{CommandFdExt, FdMapping};
use remuda_team::{SandboxSpec, Team};
use rustix::fs::{MemfdFlags, memfd_create};
use tokio::sync::oneshot;

use self::{keeper::Kept, view::View, watch::Limits};
use crate::process::{Launch, Pipes, search_path};
pub(crate) use keeper::Confined;

const NEEDS: &str =
    "the sandbox needs bubblewrap 0.10 or later and user namespaces, or else a `wrapper`";

/// Runs in the finished sandbox, and starts the program only once Remuda has answered. So a sandbox that
/// could not be made is not taken for a failed program, and none starts after Remuda has died.
const GATE: &str = r#"printf + >&5 && read -r _ <&5 && exec "$@" 5>&-"#;
/// Descriptors 3 to 5 are the line to the keeper and 6 is the filter. The folders follow.
const FIRST_FOLDER: RawFd = 7;

pub(crate) struct Sandbox {
    bwrap: PathBuf,
    view: View,
    network: bool,
    limits: Limits,
    filter: Vec<u8>,
    /// Descriptors that Remuda was started with, and that any child would inherit.
    inherited: Vec<RawFd>,
}

impl Sandbox {
    /// Tries the sandbox once, so that a machine which cannot make it is found out before any run.
    pub(crate) fn new(
        spec: &SandboxSpec,
        team: &Team,
        protected: &[PathBuf],
    ) -> Result<Self, String> {
        let bwrap = which::which_in("bwrap", env::join_paths(search_path()).ok(), "/")
            .map_err(|_| format!("`bwrap` is not on PATH: {NEEDS}"))?;
        let sandbox = Self {
            bwrap,
            view: View::new(spec, team.folder(), protected)?,
            network: spec.network,
            limits: Limits {
                memory_bytes: spec.memory_bytes(),
                processes: spec.processes().into(),
            },
            filter: filter::compile()
                .map_err(|error| format!("cannot filter system calls: {error}"))?,
            inherited: inherited().map_err(|error| format!("cannot read /proc: {error}"))?,
        };
        let words = ["/bin/sh", "-c", ":"].map(OsString::from).into();
        let trial = Launch { words, env: Vec::new(), folder: "/".into(), stdin: Stdio::null() };
        match Kept::start(&sandbox, trial).and_then(Kept::keep) {
            Ok(status) if status.success() => Ok(sandbox),
            Ok(status) => Err(format!("`sh` cannot run in it ({status})")),
            Err(error) => Err(format!("{error}; {NEEDS}")),
        }
    }

    /// The folders of `PATH` that it has.
    pub(crate) fn path(&self) -> &[PathBuf] {
        &self.view.path
    }

    /// Whether a program in it can open this path.
    pub(crate) fn shows(&self, path: &Path) -> bool {
        self.view.shows(&remuda_team::resolve(path))
    }

    /// Starts a program. Its keeper has a thread to itself, since the kernel ends the sandbox with the
    /// thread that started it.
    pub(crate) async fn spawn(self: Arc<Self>, launch: Launch) -> io::Result<(Confined, Pipes)> {
        let ((started, start), (ended, end)) = (oneshot::channel(), oneshot::channel());
        thread::Builder::new().name("sandbox".into()).spawn(move || {
            // If nobody waits any more, what could not be sent is dropped, which ends the sandbox.
            match Kept::start(&self, launch) {
                Ok(mut kept) => {
                    started.send(Ok(kept.hand_over(end))).ok();
                    ended.send(kept.keep()).ok();
                }
                Err(error) => drop(started.send(Err(error))),
            }
        })?;
        let (confined, (stdin, stdout, stderr)) = start.await.map_err(io::Error::other)??;
        let pipes = Pipes {
            stdin: stdin.map(tokio::process::ChildStdin::from_std).transpose()?,
            stdout: stdout.map(tokio::process::ChildStdout::from_std).transpose()?,
            stderr: stderr.map(tokio::process::ChildStderr::from_std).transpose()?,
        };
        Ok((confined, pipes))
    }

    fn command(&self, launch: Launch, line: OwnedFd) -> io::Result<Command> {
        let mut filter = File::from(memfd_create("filter", MemfdFlags::CLOEXEC)?);
        filter.write_all(&self.filter)?;
        filter.rewind()?;
        let (mounts, folders) =
            mounts::arguments(&self.view, self.limits.memory_bytes, FIRST_FOLDER)?;
        let given =
            [line.try_clone()?, line.try_clone()?, line, filter.into()].into_iter().chain(folders);
        let mut descriptors: Vec<_> =
            given.zip(3..).map(|(parent_fd, child_fd)| FdMapping { parent_fd, child_fd }).collect();
        let last = descriptors.last().map_or(0, |last| last.child_fd);
        for &child_fd in self.inherited.iter().filter(|&&inherited| inherited > last) {
            descriptors.push(FdMapping { parent_fd: File::open("/dev/null")?.into(), child_fd });
        }

        let mut command = Command::new(&self.bwrap);
        command
            .args(["--unshare-all", "--unshare-user", "--disable-userns", "--cap-drop", "ALL"])
            .args(self.network.then_some("--share-net"))
            .args(["--die-with-parent", "--new-session"])
            .args(["--info-fd", "3", "--block-fd", "4", "--seccomp", "6"])
            .args(mounts)
            .arg("--chdir")
            .arg(&launch.folder)
            .args(["--", "/bin/sh", "-c", GATE, "sh"])
            .args(&launch.words);
        command
            .env_clear()
            .envs(launch.env.into_iter().filter(|(name, _)| name != "TEMP" && name != "TMP"))
            .env("PATH", env::join_paths(&self.view.path).map_err(io::Error::other)?)
            .env("HOME", &self.view.home)
            .env("TMPDIR", "/tmp");
        command.current_dir("/").stdin(launch.stdin).stdout(Stdio::piped()).stderr(Stdio::piped());
        // Like any command, it is not to get the terminal's signals.
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        command.fd_mappings(descriptors).map_err(io::Error::other)?;
        Ok(command)
    }
}

fn inherited() -> io::Result<Vec<RawFd>> {
    let open = fs::read_dir("/proc/self/fdinfo")?.flatten().filter_map(|entry| {
        let about = fs::read_to_string(entry.path()).ok()?;
        let flags = i32::from_str_radix(watch::field(&about, "flags:")?, 8).ok()?;
        entry.file_name().to_str()?.parse().ok().filter(|_| flags & libc::O_CLOEXEC == 0)
    });
    Ok(open.collect())
}
