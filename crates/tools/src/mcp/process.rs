//! A server that is a child process.

use std::{io, process::Stdio, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{
    io::AsyncReadExt,
    process::{Child, ChildStderr, ChildStdin, ChildStdout, Command},
    sync::{Notify, watch},
    task::AbortHandle,
    time::timeout,
};

use crate::process::{self, Pipes, Program};

/// More than is shown, so that a secret is masked whole before the text is cut.
const STDERR_BYTES: usize = 16 << 10;
/// How long a server gets after its input is closed, and again after `SIGTERM`.
const GRACE: Duration = Duration::from_secs(1);
/// How long stderr is read after the exit. Only a process that left the group holds it open.
const LINGER: Duration = Duration::from_millis(100);

#[derive(Default)]
struct Shared {
    /// How it ended, in words that go on from "The server".
    ending: watch::Sender<Option<String>>,
    stderr: Mutex<Vec<u8>>,
    stop: Notify,
}

/// Dropping it kills the server, and all that it started.
pub(super) struct Process {
    shared: Arc<Shared>,
    attendant: AbortHandle,
}

impl Process {
    /// Starts a program, and gives its output and input.
    pub(super) async fn spawn(program: &Program) -> io::Result<(Self, ChildStdout, ChildStdin)> {
        let (process, Pipes { stdin, stdout, stderr }) =
            program.spawn(program.launch(Stdio::piped())).await?;
        let ((output, input), errors) =
            stdout.zip(stdin).zip(stderr).ok_or(io::ErrorKind::BrokenPipe)?;
        let warden = process.group().filter(|_| cfg!(unix)).map(warden).transpose()?;
        let shared = Arc::<Shared>::default();
        let attendant =
            tokio::spawn(attend((process, warden), errors, shared.clone())).abort_handle();
        Ok((Self { shared, attendant }, output, input))
    }

    pub(super) fn has_ended(&self) -> bool {
        self.shared.ending.borrow().is_some()
    }

    pub(super) async fn ended(&self) -> String {
        let mut ending = self.shared.ending.subscribe();
        ending.wait_for(Option::is_some).await.ok().and_then(|how| how.clone()).unwrap_or_default()
    }

    /// The end of its stderr, on lines of its own, if it wrote any.
    pub(super) fn said(&self) -> String {
        match String::from_utf8_lossy(&self.shared.stderr.lock()).trim() {
            "" => String::new(),
            text => format!("\nIts stderr:\n{text}"),
        }
    }

    /// For a server whose input has been closed.
    pub(super) async fn stop(&self) {
        self.shared.stop.notify_one();
        timeout(GRACE * 3, self.ended()).await.ok();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.attendant.abort();
    }
}

/// A shell that ends a process group when its pipe from Remuda closes, as that does even if Remuda is
/// killed. A sandbox needs none, since the kernel ends it.
fn warden(group: u32) -> io::Result<Child> {
    const WATCH: &str = r#"read line; kill -s TERM -- "-$0" && sleep 1 && kill -s KILL -- "-$0""#;
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", WATCH, &group.to_string()]).env_clear().current_dir("/").kill_on_drop(true);
    // Out of reach of the terminal's signals.
    #[cfg(unix)]
    shell.process_group(0);
    shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()
}

/// Drains stderr, so that the server never blocks on it, and tells of its end.
async fn attend(
    mut tree: (process::Process, Option<Child>),
    mut errors: ChildStderr,
    shared: Arc<Shared>,
) {
    let process = &mut tree.0;
    let life = async {
        tokio::select! {
            biased;
            status = process.wait() => return Some(status),
            () = shared.stop.notified() => {}
        }
        if let Ok(status) = timeout(GRACE, process.wait()).await {
            return Some(status);
        }
        process.terminate();
        timeout(GRACE, process.wait()).await.ok()
    };
    let status = tokio::select! {
        biased;
        status = life => status,
        never = async { drain(&mut errors, &shared.stderr).await; std::future::pending().await } => never,
    };
    drop(tree);
    timeout(LINGER, drain(&mut errors, &shared.stderr)).await.ok();
    shared.ending.send_replace(Some(match status {
        Some(Ok(status)) => match status.code() {
            Some(code) => format!("exited with code {code}"),
            None => format!("was ended by {status}"),
        },
        Some(Err(error)) => format!("was ended ({error})"),
        None => "was stopped".into(),
    }));
}

async fn drain(errors: &mut ChildStderr, tail: &Mutex<Vec<u8>>) {
    let mut chunk = vec![0; 8 << 10];
    while let Ok(read @ 1..) = errors.read(&mut chunk).await {
        let mut tail = tail.lock();
        tail.extend_from_slice(&chunk[..read]);
        let excess = tail.len().saturating_sub(STDERR_BYTES);
        tail.drain(..excess);
    }
}
