//! The two streams. Unlike `println!`, nothing here panics when its reader has gone.

use std::{
    fmt::Display,
    io::{self, ErrorKind, IsTerminal, Write},
};

use serde::Serialize;

use crate::{exit::Exit, text};

/// A line on stderr, which under `--log` is one of the log. If that fails, there is nowhere left to say so.
pub(crate) fn note(line: impl Display) {
    let line = format!("{line}\n");
    if !tracing::enabled!(target: "remuda", tracing::Level::WARN) {
        io::stderr().write_all(line.as_bytes()).ok();
    } else if !line.trim().is_empty() {
        tracing::warn!(target: "remuda", "{}", console::strip_ansi_codes(line.trim()).replace('\n', " "));
    }
}

/// Text on stdout: byte for byte, except that a terminal gets whole lines that cannot steer it.
pub(crate) fn print(content: &str) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    if stdout.is_terminal() {
        writeln!(stdout, "{}", text::lines(content))?;
    } else {
        stdout.write_all(content.as_bytes())?;
    }
    stdout.flush()
}

/// One JSON value on stdout.
pub(crate) fn json(value: &impl Serialize) -> io::Result<()> {
    if io::stdout().is_terminal() {
        return print(&text::visible_json(&serde_json::to_string_pretty(value)?));
    }
    print(&(serde_json::to_string(value)? + "\n"))
}

/// `exit`, unless stdout lost something that its reader still wanted.
pub(crate) fn settle(written: io::Result<()>, exit: Exit) -> Exit {
    match written {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            note(format_args!("error: cannot write to stdout: {error}"));
            Exit::Failed
        }
        _ => exit,
    }
}
