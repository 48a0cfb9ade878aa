//! Lines from the terminal. It is polled, so no read outlives its question or holds up the exit.

use std::io::{self, Write};

/// Shows `question`, and gives the line that is typed after that, or `None` if none can be.
pub(super) async fn ask(question: &str) -> Option<String> {
    discard_typed()?;
    io::stderr().write_all(question.as_bytes()).ok()?;
    let mut line = Vec::new();
    loop {
        line.extend(typed()?);
        if let Some(end) = line.iter().position(|byte| b"\r\n".contains(byte)) {
            return Some(String::from_utf8_lossy(&line[..end]).into_owned());
        }
        tokio::time::sleep(std::time::Duration::from_millis(20)).await;
    }
}

#[cfg(unix)]
fn discard_typed() -> Option<()> {
    use rustix::termios::{QueueSelector, tcdrain, tcflush};
    rustix::io::retry_on_intr(|| tcdrain(io::stderr())).ok()?;
    tcflush(io::stdin(), QueueSelector::IFlush).ok()
}

/// What can be read without waiting, or `None` at the end of input.
#[cfg(unix)]
fn typed() -> Option<Vec<u8>> {
    use rustix::event::{PollFd, PollFlags, Timespec, poll};
    let (stdin, now) = (io::stdin(), Timespec::default());
    let ready = || poll(&mut [PollFd::new(&stdin, PollFlags::IN)], Some(&now));
    if rustix::io::retry_on_intr(ready).ok()? == 0 {
        return Some(Vec::new());
    }
    let mut bytes = [0; 4096];
    let count = rustix::io::read(&stdin, &mut bytes).ok().filter(|&count| count > 0)?;
    Some(bytes[..count].to_vec())
}

/// Where type-ahead cannot be discarded, no answer can be trusted.
#[cfg(not(unix))]
fn discard_typed() -> Option<()> {
    None
}

#[cfg(not(unix))]
fn typed() -> Option<Vec<u8>> {
    None
}
