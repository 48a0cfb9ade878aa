//! Ctrl-C, SIGTERM and SIGHUP.

use std::{convert::Infallible, io, sync::Arc, time::Duration};

use remuda::Run;
#[cfg(unix)]
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::{
    cluster,
    exit::{Exit, Invalid},
    out,
    telemetry::Flush,
};

/// Programs such as `timeout` signal both a process and its group, which is not a second request.
const ECHO: Duration = Duration::from_millis(250);
/// How long someone who has asked to leave is kept waiting for spans.
const LAST_FLUSH: Duration = Duration::from_millis(500);
/// A flush that takes longer looks like a hang, unless it is explained.
const LONG_FLUSH: Duration = Duration::from_secs(1);

pub(crate) struct Interrupts {
    #[cfg(unix)]
    signals: [Signal; 2],
    #[cfg(unix)]
    hangup: Option<Signal>,
}

impl Interrupts {
    /// A run in a cluster outlives the terminal that started it.
    pub(crate) fn listen() -> Result<Self, Invalid> {
        Self::with(cluster::address().is_none()).map_err(deaf)
    }

    #[cfg_attr(not(unix), expect(unused_variables, reason = "only Unix hangs up"))]
    fn with(hangup: bool) -> io::Result<Self> {
        Ok(Self {
            #[cfg(unix)]
            signals: [signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?],
            #[cfg(unix)]
            hangup: (hangup && heeds_hangup()).then(|| signal(SignalKind::hangup())).transpose()?,
        })
    }

    /// Cancels `run` at the first signal, and ends the process at the second.
    pub(crate) async fn cancel(self, run: Arc<Run>) {
        let cancel = || {
            run.cancel();
            if cluster::address().is_some() {
                out::note(
                    "Cancelling. Inputs that wait for a node end when one takes them up; Ctrl-C again leaves.",
                );
            }
        };
        self.on(cancel).await;
    }

    /// Ends at the first signal, and says `note`. The second ends the process.
    pub(crate) fn first(note: &'static str) -> Result<impl Future<Output = ()>, Invalid> {
        let interrupts = Self::with(true).map_err(deaf)?;
        let (signalled, signal) = tokio::sync::oneshot::channel();
        tokio::spawn(interrupts.on(|| _ = signalled.send(())));
        Ok(async move {
            signal.await.ok();
            out::note(note);
        })
    }

    /// The same for anything else that can be cancelled.
    pub(crate) async fn on(mut self, cancel: impl FnOnce()) -> Infallible {
        self.next().await;
        cancel();
        tokio::join!(self.next(), tokio::time::sleep(ECHO));
        drop(Flush(LAST_FLUSH));
        std::process::exit(Exit::Cancelled as i32);
    }

    /// Waits for `flush`, which a signal cuts short. The run has ended, so its exit code stands.
    pub(crate) async fn during(flush: Flush) {
        let Ok(mut interrupts) = Self::listen() else { return };
        let mut flushed = tokio::task::spawn_blocking(|| drop(flush));
        let explain = async {
            tokio::time::sleep(LONG_FLUSH).await;
            if console::user_attended_stderr() {
                out::note("Waiting for the OTLP receiver. Ctrl-C leaves without it.");
            }
            std::future::pending::<Infallible>().await
        };
        tokio::select! {
            _ = &mut flushed => return,
            () = interrupts.next() => drop(Flush(LAST_FLUSH)),
            never = explain => match never {},
        }
        flushed.await.ok();
    }

    #[cfg(unix)]
    async fn next(&mut self) {
        let [interrupt, terminate] = &mut self.signals;
        tokio::select! {
            Some(()) = interrupt.recv() => {}
            Some(()) = terminate.recv() => {}
            Some(()) = async { self.hangup.as_mut()?.recv().await } => {}
            else => std::future::pending().await,
        }
    }

    #[cfg(not(unix))]
    async fn next(&mut self) {
        if tokio::signal::ctrl_c().await.is_err() {
            std::future::pending().await
        }
    }
}

fn deaf(error: io::Error) -> Invalid {
    Invalid::new(format_args!("cannot listen for Ctrl-C: {error}"))
}

/// Under `nohup` the signal is ignored, which listening for it would undo. Only Linux tells.
#[cfg(unix)]
fn heeds_hangup() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let ignored = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    ignored
        .and_then(|mask| u128::from_str_radix(mask.trim(), 16).ok())
        .is_some_and(|mask| mask & 1 == 0)
}
