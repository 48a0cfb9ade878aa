//! Tools that are programs.

use std::{
    fs::File,
    io::{self, Seek, Write},
    path::PathBuf,
};

use remuda_team::Team;
use remuda_types::ToolId;
use serde_json::Value;
use tokio::sync::Semaphore;

use crate::{
    CallKey, Error, Output, Trouble,
    output::Bounds,
    process::{Pipes, Process, Program},
};

const STDERR_TAIL_BYTES: usize = 2048;

/// How many commands may run at once. Each holds four descriptors, and together they get a quarter.
pub(crate) fn max_processes() -> usize {
    #[cfg(unix)]
    let descriptors = rustix::process::getrlimit(rustix::process::Resource::Nofile).current;
    #[cfg(not(unix))]
    let descriptors: Option<u64> = None;
    descriptors.map_or(128, |limit| (limit / 16).clamp(1, 128) as usize)
}

pub(crate) struct Command {
    program: Program,
    /// The exit codes that mean more than an error for the model to read. The first match counts.
    troubles: Vec<(u32, Trouble)>,
}

impl Command {
    /// The command that `words`, the value of the tool's `key`, give if that is set.
    pub(crate) fn new(
        team: &Team,
        tool: ToolId,
        key: &'static str,
        words: Option<&[String]>,
        protected: &[PathBuf],
    ) -> Result<Option<Self>, Error> {
        let Some(words) = words else { return Ok(None) };
        let spec = team.tool_spec(tool);
        let program = Program::new(team, words, &spec.env, spec.sandbox.as_deref(), protected)
            .map_err(|unfit| Error::unfit(team, tool, key, unfit))?;
        let fatal = spec.fatal_on.iter().map(|&code| (code, Trouble::Fatal));
        let troubles =
            fatal.chain(spec.retry_on().iter().map(|&code| (code, Trouble::Passing))).collect();
        Ok(Some(Self { program, troubles }))
    }

    pub(crate) async fn run(
        &self,
        arguments: Value,
        key: CallKey,
        bounds: &Bounds,
        processes: &Semaphore,
    ) -> Output {
        let _place = processes.acquire().await;
        let (process, pipes) = match self.spawn(&arguments, &key).await {
            Ok(started) => started,
            Err(error) => {
                let lasting = matches!(
                    error.kind(),
                    io::ErrorKind::NotFound | io::ErrorKind::PermissionDenied
                );
                let trouble = if lasting { Trouble::Fatal } else { Trouble::Passing };
                return Output::troubled(
                    format!("The tool's program could not be started: {error}."),
                    Some(trouble),
                );
            }
        };
        // A character more than the limit shows that there is something to cut.
        let mut head = |bytes: &mut Vec<u8>| {
            bytes.truncate(bounds.max_result_bytes.saturating_add(4));
            true
        };
        let mut tail = |bytes: &mut Vec<u8>| {
            bytes.drain(
                ..bytes.len().saturating_sub(STDERR_TAIL_BYTES.min(bounds.max_result_bytes)),
            );
            true
        };
        let (ending, stdout, stderr) =
            process.finish(pipes, bounds.timeout, &mut head, &mut tail).await;
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        match ending {
            None => bounds.timed_out(),
            Some(Err(error)) if error.kind() == io::ErrorKind::QuotaExceeded => {
                bounds.interrupted(&format!("{error}, and was stopped"))
            }
            Some(Err(error)) => bounds.interrupted(&format!("could not be waited for ({error})")),
            Some(Ok(status)) if status.success() => bounds.cut(Output::ok(text(&stdout))),
            Some(Ok(status)) => {
                let Some(code) = status.code() else {
                    return bounds.interrupted(&format!("was ended by {status}"));
                };
                // Test runners explain a failure on stdout, whatever else they warn of.
                let Output { content: said, .. } = bounds.cut(Output::error(text(&stdout)));
                let words = [said.trim_end(), &text(&stderr)].join("\n");
                let words = words.trim_start_matches('\n');
                let trouble =
                    self.troubles.iter().find(|(known, _)| *known == code.cast_unsigned());
                let words = format!("The tool failed with exit code {code}.\n{words}");
                Output::troubled(words.trim_end(), trouble.map(|(_, trouble)| *trouble))
            }
        }
    }

    async fn spawn(&self, arguments: &Value, key: &CallKey) -> io::Result<(Process, Pipes)> {
        let mut launch = self.program.launch(input(arguments)?);
        let traced = key.trace.iter().flat_map(|trace| trace.variables());
        launch.env.extend(traced.map(|(name, value)| (name.into(), value.into())));
        launch.env.push(("REMUDA_IDEMPOTENCY_KEY".into(), key.to_string().into()));
        self.program.spawn(launch).await
    }
}

/// A nameless file that holds the arguments. Through a pipe, a program would act on a part of them,
/// or on none, if Remuda were killed just after starting it.
fn input(arguments: &Value) -> io::Result<File> {
    #[cfg(target_os = "linux")]
    let mut file =
        File::from(rustix::fs::memfd_create("arguments", rustix::fs::MemfdFlags::CLOEXEC)?);
    #[cfg(not(target_os = "linux"))]
    let mut file = tempfile::tempfile()?;
    file.write_all(format!("{arguments}\n").as_bytes())?;
    file.rewind()?;
    Ok(file)
}
