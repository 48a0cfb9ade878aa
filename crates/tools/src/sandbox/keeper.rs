//! One sandbox from its start to its end, on a thread that may block.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    os::{
        fd::OwnedFd,
        unix::{net::UnixStream, process::ExitStatusExt},
    },
    process::{Child, ChildStderr, ChildStdin, ChildStdout, ExitStatus},
    sync::Arc,
    time::Duration,
};

use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    process::{Pid, PidfdFlags, Signal, kill_process_group, pidfd_open, pidfd_send_signal},
};
use serde_json::Value;
use tokio::sync::oneshot;

use super::{Sandbox, watch::Watch};
use crate::process::Launch;

const SETUP: Duration = Duration::from_secs(30);
/// How often the limits are checked.
const ROUND: Timespec = Timespec { tv_sec: 0, tv_nsec: 20_000_000 };

type Ended = oneshot::Receiver<io::Result<ExitStatus>>;
type StdPipes = (Option<ChildStdin>, Option<ChildStdout>, Option<ChildStderr>);

/// The first process of a sandbox. When it dies the kernel kills all the others, and it counts as dead
/// only once they are.
struct Init(OwnedFd);

impl Init {
    fn kill(&self) {
        // It fails when the process is gone, which is the aim.
        pidfd_send_signal(&self.0, Signal::KILL).ok();
    }

    fn dies_within_a_round(&self) -> bool {
        poll(&mut [PollFd::new(&self.0, PollFlags::IN)], Some(&ROUND)).is_ok_and(|ready| ready > 0)
    }
}

/// A running sandbox, as its keeper has it.
pub(super) struct Kept {
    bwrap: Child,
    init: Arc<Init>,
    watch: Watch,
}

impl Kept {
    pub(super) fn start(sandbox: &Sandbox, launch: Launch) -> io::Result<Self> {
        let (line, far_end) = UnixStream::pair()?;
        line.set_read_timeout(Some(SETUP))?;
        let mut bwrap = sandbox.command(launch, far_end.into())?.spawn()?;
        let error = match open(sandbox, &line) {
            Ok((init, watch)) => return Ok(Self { bwrap, init: Arc::new(init), watch }),
            Err(error) => error,
        };
        // Whatever still waits for an answer gives up. What bubblewrap says is nearer to the cause.
        drop(line);
        kill_process_group(Pid::from_child(&bwrap), Signal::KILL).ok();
        let mut said = String::new();
        if let Some(stderr) = bwrap.stderr.take() {
            stderr.take(1024).read_to_string(&mut said).ok();
        }
        bwrap.wait()?;
        let cause = if said.is_empty() { error.to_string() } else { said.trim().into() };
        Err(io::Error::other(format!("the sandbox could not be made ({cause})")))
    }

    pub(super) fn hand_over(&mut self, ended: Ended) -> (Confined, StdPipes) {
        let Child { stdin, stdout, stderr, .. } = &mut self.bwrap;
        let confined = Confined { init: self.init.clone(), ended: Some(ended) };
        (confined, (stdin.take(), stdout.take(), stderr.take()))
    }

    /// Holds the sandbox to its limits until none of its processes is left.
    pub(super) fn keep(mut self) -> io::Result<ExitStatus> {
        let mut excess = None;
        while !self.init.dies_within_a_round() {
            excess = excess.or_else(|| self.watch.excess().inspect(|_| self.init.kill()));
        }
        let status = self.bwrap.wait()?;
        match (excess, status.code()) {
            (Some(excess), _) => Err(io::Error::new(io::ErrorKind::QuotaExceeded, excess)),
            // Bubblewrap reports a signal as a shell does.
            (_, Some(code @ 129..=192)) => Ok(ExitStatus::from_raw(code - 128)),
            _ => Ok(status),
        }
    }
}

/// Sets the limits while bubblewrap waits, then lets the program through the gate.
fn open(sandbox: &Sandbox, mut line: &UnixStream) -> io::Result<(Init, Watch)> {
    let mut reader = BufReader::new(line);
    let mut hear = |last: u8| {
        let mut heard = Vec::new();
        reader.read_until(last, &mut heard)?;
        if heard.ends_with(&[last]) { Ok(heard) } else { Err(io::Error::other("it ended early")) }
    };
    let about: Value = serde_json::from_slice(&hear(b'}')?)?;
    let pid = about["child-pid"].as_i64().and_then(|pid| Pid::from_raw(pid.try_into().ok()?));
    let pid = pid.ok_or_else(|| io::Error::other("bubblewrap named no process"))?;
    let init = Init(pidfd_open(pid, PidfdFlags::empty())?);
    sandbox.limits.impose(pid)?;
    line.write_all(b"\n")?;
    hear(b'+')?;
    let watch = Watch::new(pid, &sandbox.view.scratch, sandbox.limits)?;
    line.write_all(b"\n")?;
    Ok((init, watch))
}

/// A running sandbox, as its user has it. Dropping this ends every process in it.
pub(crate) struct Confined {
    init: Arc<Init>,
    ended: Option<Ended>,
}

impl Confined {
    /// Waits until the program has exited and all else is gone.
    pub(crate) async fn wait(&mut self) -> io::Result<ExitStatus> {
        let ended = self.ended.as_mut().ok_or_else(|| io::Error::other("it has ended"))?.await;
        self.ended = None;
        ended.map_err(io::Error::other)?
    }

    pub(crate) async fn end(&mut self) {
        self.init.kill();
        self.wait().await.ok();
    }
}

impl Drop for Confined {
    fn drop(&mut self) {
        self.init.kill();
    }
}
