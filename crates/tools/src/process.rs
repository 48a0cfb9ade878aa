//! Starting a program, in a sandbox or not, and ending all that it starts.

use std::{
    env,
    ffi::OsString,
    io,
    path::{Path, PathBuf},
    pin::pin,
    process::{ExitStatus, Stdio},
    sync::Arc,
    time::Duration,
};

use futures_util::FutureExt;
use remuda_team::{SandboxSpec, Team};
use tokio::{
    io::{AsyncRead, AsyncReadExt},
    process::{Child, ChildStderr, ChildStdin, ChildStdout},
    time::timeout,
};

use crate::sandbox::{Confined, Sandbox};

/// The variables that every program gets, besides `LC_*`.
#[rustfmt::skip]
const HARMLESS: [&str; 11] =
    ["PATH", "HOME", "USER", "LOGNAME", "LANG", "LANGUAGE", "TZ", "TMPDIR", "TEMP", "TMP", "SYSTEMROOT"];
/// How long pipes are read after the program has exited. Only a process that left its group holds them open.
const LINGER: Duration = Duration::from_millis(250);
/// How long a wrapper has to stop what it started.
const GRACE: Duration = Duration::from_secs(2);

/// The absolute entries of `PATH`. A relative one would make a program depend on where Remuda was started.
pub(crate) fn search_path() -> impl Iterator<Item = PathBuf> {
    let entries: Vec<_> = env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect();
    entries.into_iter().filter(|entry| entry.is_absolute())
}

/// Why a program cannot run here.
#[derive(Debug)]
pub(crate) enum Unfit {
    /// This program was not found in this place.
    Missing { program: String, place: &'static str },
    /// Its sandbox cannot be made, for this reason.
    Sandbox(String),
}

enum Confinement {
    None,
    Wrapper,
    Sandbox(Arc<Sandbox>),
}

/// A program that has been found, with its surroundings.
pub(crate) struct Program {
    words: Vec<OsString>,
    pub(crate) env: Vec<(OsString, OsString)>,
    pub(crate) folder: PathBuf,
    confinement: Confinement,
}

/// One start of a program.
pub(crate) struct Launch {
    pub(crate) words: Vec<OsString>,
    pub(crate) env: Vec<(OsString, OsString)>,
    pub(crate) folder: PathBuf,
    pub(crate) stdin: Stdio,
}

impl Program {
    /// Finds the program that `words` start with, to run in the team's folder with the harmless variables
    /// and those named in `variables`. A sandbox never shows a `protected` path.
    pub(crate) fn new(
        team: &Team,
        words: &[String],
        variables: &[String],
        sandbox: Option<&SandboxSpec>,
        protected: &[PathBuf],
    ) -> Result<Self, Unfit> {
        let folder = team.folder();
        let wrapper = sandbox.and_then(|spec| spec.wrapper.as_deref());
        let confinement = match sandbox {
            None => Confinement::None,
            Some(_) if wrapper.is_some() => Confinement::Wrapper,
            Some(spec) => Confinement::Sandbox(Arc::new(
                Sandbox::new(spec, team, protected).map_err(Unfit::Sandbox)?,
            )),
        };
        let mut words = wrapper.unwrap_or_default().iter().chain(words);
        let program = find(words.next().map_or("", String::as_str), folder, &confinement)?;
        let wanted = |name: &str| {
            HARMLESS.contains(&name)
                || name.starts_with("LC_")
                || variables.iter().any(|n| n == name)
        };
        Ok(Self {
            words: [program.into()].into_iter().chain(words.map(Into::into)).collect(),
            env: env::vars_os().filter(|(name, _)| name.to_str().is_some_and(wanted)).collect(),
            folder: folder.into(),
            confinement,
        })
    }

    /// A start with this input, to which words and variables can be added.
    pub(crate) fn launch(&self, stdin: impl Into<Stdio>) -> Launch {
        let (words, env, folder) = (self.words.clone(), self.env.clone(), self.folder.clone());
        Launch { words, env, folder, stdin: stdin.into() }
    }

    pub(crate) async fn spawn(&self, launch: Launch) -> io::Result<(Process, Pipes)> {
        if let Confinement::Sandbox(sandbox) = &self.confinement {
            let (confined, pipes) = sandbox.clone().spawn(launch).await?;
            return Ok((Process(Tree::Confined(confined)), pipes));
        }
        let mut words = launch.words.into_iter();
        let mut command = tokio::process::Command::new(words.next().unwrap_or_default());
        command.args(words).current_dir(launch.folder).env_clear().envs(launch.env);
        command.stdin(launch.stdin).stdout(Stdio::piped()).stderr(Stdio::piped());
        // A wrapper whose call is cancelled is asked to stop, since only it can stop a container.
        let wraps = matches!(self.confinement, Confinement::Wrapper) && cfg!(unix);
        command.kill_on_drop(!wraps);
        #[cfg(unix)]
        command.process_group(0);
        let mut child = command.spawn()?;
        let Child { stdin, stdout, stderr, .. } = &mut child;
        let pipes = Pipes { stdin: stdin.take(), stdout: stdout.take(), stderr: stderr.take() };
        Ok((
            Process(Tree::Free(Group { leader: child.id(), wraps, child: Some(child.into()) })),
            pipes,
        ))
    }
}

fn find(program: &str, folder: &Path, confinement: &Confinement) -> Result<PathBuf, Unfit> {
    let look =
        |path: Vec<PathBuf>| which::which_in(program, env::join_paths(path).ok(), folder).ok();
    let (found, place) = match confinement {
        Confinement::Sandbox(sandbox) => (
            look(sandbox.path().into()).filter(|found| sandbox.shows(found)),
            "in the sandbox, whose `read`, `toolchain` and `allow` say what it has",
        ),
        _ if program.contains('/') => (look(Vec::new()), "from the team's folder"),
        _ => (look(search_path().collect()), "on PATH"),
    };
    found.ok_or_else(|| Unfit::Missing { program: program.into(), place })
}

pub(crate) struct Pipes {
    pub(crate) stdin: Option<ChildStdin>,
    pub(crate) stdout: Option<ChildStdout>,
    pub(crate) stderr: Option<ChildStderr>,
}

/// A program and all that it starts, which end when this is dropped.
pub(crate) struct Process(Tree);

enum Tree {
    Free(Group),
    Confined(Confined),
}

/// What is kept of a pipe. It is given the bytes after each read, and says whether to read on.
pub(crate) type Keep<'a> = &'a mut (dyn FnMut(&mut Vec<u8>) -> bool + Send);

/// How a program ended, or `None` at the timeout; then what was kept of stdout and stderr.
pub(crate) type Finished = (Option<io::Result<ExitStatus>>, Vec<u8>, Vec<u8>);

impl Process {
    /// Waits for the program, and ends what it left running. The future can be dropped and made again.
    ///
    /// A sandbox that was ended for passing a limit gives [`io::ErrorKind::QuotaExceeded`].
    pub(crate) async fn wait(&mut self) -> io::Result<ExitStatus> {
        match &mut self.0 {
            Tree::Free(group) => group.wait().await,
            Tree::Confined(confined) => confined.wait().await,
        }
    }

    /// The id of its process group, unless it is in a sandbox, which ends with Remuda by itself.
    #[cfg(feature = "mcp")]
    pub(crate) fn group(&self) -> Option<u32> {
        match &self.0 {
            Tree::Free(group) => group.leader,
            Tree::Confined(_) => None,
        }
    }

    /// Asks a program that is not in a sandbox to stop.
    #[cfg(feature = "mcp")]
    pub(crate) fn terminate(&self) {
        if let Tree::Free(group) = &self.0 {
            group.signal(false);
        }
    }

    /// Drains the program until it exits or its time is up.
    pub(crate) async fn finish(
        mut self,
        pipes: Pipes,
        time: Duration,
        out: Keep<'_>,
        err: Keep<'_>,
    ) -> Finished {
        let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
        drop(pipes.stdin);
        let ending = {
            let both = async {
                tokio::join!(
                    drain(pipes.stdout, &mut stdout, out),
                    drain(pipes.stderr, &mut stderr, err)
                )
            };
            let (mut drained, mut open) = (pin!(both.fuse()), true);
            let exit = async {
                loop {
                    tokio::select! {
                        biased;
                        status = self.wait() => return status,
                        _ = &mut drained => open = false,
                    }
                }
            };
            let ending = timeout(time, exit).await.ok();
            if ending.is_none() {
                self.end().await;
            } else if open {
                timeout(LINGER, drained).await.ok();
            }
            ending
        };
        (ending, stdout, stderr)
    }

    async fn end(&mut self) {
        match &mut self.0 {
            Tree::Confined(confined) => confined.end().await,
            Tree::Free(group) => {
                if group.wraps {
                    group.signal(false);
                    timeout(GRACE, group.wait()).await.ok();
                }
                group.end();
            }
        }
    }
}

/// Reads a pipe to its end, so that the writer never blocks, and holds only what `keep` leaves.
async fn drain(pipe: Option<impl AsyncRead + Unpin>, bytes: &mut Vec<u8>, keep: Keep<'_>) {
    let Some(mut pipe) = pipe else { return };
    loop {
        bytes.reserve(16 << 10);
        if !matches!(pipe.read_buf(bytes).await, Ok(1..)) || !keep(bytes) {
            return;
        }
    }
}

/// A process group, which is killed at most once.
struct Group {
    leader: Option<u32>,
    wraps: bool,
    /// It goes after the group, since until then it keeps the group's id taken.
    child: Option<Box<Child>>,
}

impl Group {
    async fn wait(&mut self) -> io::Result<ExitStatus> {
        let child = self.child.as_mut().ok_or_else(|| io::Error::other("it has ended"))?;
        child.wait().await.inspect(|_| self.end())
    }

    fn end(&mut self) {
        self.signal(true);
        self.leader = None;
    }

    fn signal(&self, _kill: bool) {
        #[cfg(unix)]
        {
            use rustix::process::{Pid, Signal, kill_process_group};
            if let Some(leader) = self.leader.and_then(|id| Pid::from_raw(id.try_into().ok()?)) {
                // It fails when nothing of the group is left, which is the aim.
                kill_process_group(leader, if _kill { Signal::KILL } else { Signal::TERM }).ok();
            }
        }
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.signal(!self.wraps);
        if self.wraps && self.leader.is_some() {
            // On a thread, since a runtime that shuts down would cut the grace short.
            let last = Self { leader: self.leader, wraps: false, child: self.child.take() };
            #[expect(clippy::disallowed_methods, reason = "another process runs on real time")]
            let end = move || {
                std::thread::sleep(GRACE);
                drop(last);
            };
            std::thread::Builder::new().spawn(end).ok();
        }
    }
}
