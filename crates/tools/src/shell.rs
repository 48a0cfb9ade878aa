//! `shell`.

use std::{io::ErrorKind, path::PathBuf, process::Stdio};

use remuda_team::{SandboxSpec, Team, resolve};
use remuda_types::ToolId;
use serde_json::Value;
use tokio::sync::Semaphore;

use crate::{
    Error, Output,
    output::Bounds,
    process::{Program, Unfit},
};

/// Linux takes no argument above 128 KiB.
const MAX_COMMAND_BYTES: usize = 120 << 10;
/// Past this the pipe is closed, which ends a program that would write for ever.
const MAX_OUTPUT_BYTES: usize = 64 << 20;

pub(crate) struct Shell {
    program: Program,
    /// Whether a command that was stopped is sure to be over, and to have changed only its folders.
    contained: bool,
}

impl Shell {
    pub(crate) fn new(team: &Team, tool: ToolId, protected: &[PathBuf]) -> Result<Self, Error> {
        let spec = team.tool_spec(tool);
        let unfit = |unfit| Error::unfit(team, tool, "sandbox", unfit);
        let sandbox = spec.sandbox.as_deref();
        let sandbox = sandbox.ok_or_else(|| unfit(Unfit::Sandbox("it is missing".into())))?;
        let words = ["sh".into(), "-c".into()];
        let mut program =
            Program::new(team, &words, &spec.env, Some(sandbox), protected).map_err(unfit)?;
        if sandbox.wrapper.is_none() {
            let declared = sandbox.write.iter().chain(&sandbox.read);
            let mut declared =
                declared.map(|path| resolve(&SandboxSpec::locate(path, team.folder())));
            program.folder = declared.find(|path| path.is_dir()).unwrap_or_else(|| "/tmp".into());
        }
        Ok(Self { program, contained: sandbox.wrapper.is_none() && !sandbox.network })
    }

    pub(crate) async fn run(
        &self,
        arguments: Value,
        bounds: &Bounds,
        processes: &Semaphore,
    ) -> Output {
        let command = arguments["command"].as_str().unwrap_or_default();
        if command.len() > MAX_COMMAND_BYTES || command.contains('\0') {
            return Output::refused("A command must be at most 120 KiB, with no NUL character.");
        }
        let _place = processes.acquire().await;
        let mut launch = self.program.launch(Stdio::null());
        // One stream keeps errors in their place. Only the shell's own complaints come on the other.
        launch.words.push(format!("exec 2>&1; {command}").into());
        let (process, pipes) = match self.program.spawn(launch).await {
            Ok(started) => started,
            Err(error) => {
                return Output::error(format!("The command could not be started: {error}."));
            }
        };
        let mut ends = Ends { each: bounds.max_result_bytes.div_ceil(2), left_out: 0 };
        let mut complaints = |bytes: &mut Vec<u8>| {
            bytes.truncate(bounds.max_result_bytes.min(2048));
            true
        };
        let (ending, mut stdout, stderr) = process
            .finish(pipes, bounds.timeout, &mut |bytes| ends.keep(bytes), &mut complaints)
            .await;
        let said = ends.text(&mut stdout) + &String::from_utf8_lossy(&stderr);
        let stopped = |how: &str| {
            if self.contained {
                Output::error(format!("The command {how}."))
            } else {
                bounds.interrupted(how)
            }
        };
        let mut output = match ending {
            Some(Ok(status)) if status.success() => {
                return Output::ok(if said.is_empty() { "(no output)".into() } else { said });
            }
            Some(Ok(status)) => match status.code() {
                Some(code) => Output::error(format!("The command failed with exit code {code}.")),
                None => stopped(&format!("was ended by {status}")),
            },
            Some(Err(error)) if error.kind() == ErrorKind::QuotaExceeded => {
                stopped(&format!("{error}, and was stopped"))
            }
            Some(Err(error)) => bounds.interrupted(&format!("could not be waited for ({error})")),
            None => stopped(&format!("timed out after {:?}, and was stopped", bounds.timeout)),
        };
        if !said.is_empty() {
            output.content.extend(["\n", &said]);
        }
        output
    }
}

/// Keeps the start and the end of the output: a compiler's first error, and a test runner's verdict.
struct Ends {
    each: usize,
    left_out: usize,
}

impl Ends {
    fn keep(&mut self, bytes: &mut Vec<u8>) -> bool {
        // Not at every read, so that moving the end costs no more than reading it did.
        if bytes.len() / 3 > self.each {
            self.trim(bytes);
        }
        self.left_out < MAX_OUTPUT_BYTES
    }

    fn trim(&mut self, bytes: &mut Vec<u8>) {
        if bytes.len() > 2 * self.each {
            self.left_out += bytes.drain(self.each..bytes.len() - self.each).len();
        }
    }

    fn text(&mut self, bytes: &mut Vec<u8>) -> String {
        self.trim(bytes);
        if self.left_out > 0 {
            let closed =
                if self.left_out < MAX_OUTPUT_BYTES { "" } else { ", and no more was read" };
            let note = format!(
                "\n[{} bytes were left out here{closed}. To see all, send the output to a file and read that in parts.]\n",
                self.left_out
            );
            bytes.splice(self.each..self.each, note.into_bytes());
        }
        String::from_utf8_lossy(bytes).into_owned()
    }
}
