//! Tools that are programs.

use std::{
    env,
    ffi::OsString,
    fs::File,
    io::{self, Seek, Write},
    path::PathBuf,
    pin::pin,
    process::{ExitStatus, Stdio},
    time::Duration,
};

use futures_util::FutureExt;
use remuda_team::Team;
use remuda_types::ToolId;
use serde_json::Value;
use tokio::{
    io::{AsyncRead, AsyncReadExt},
    process::Child,
    sync::Semaphore,
    time::timeout,
};

use crate::{CallKey, Error, Output, Trouble, output::Bounds};

/// The variables that every command gets, besides `LC_*`.
const HARMLESS: [&str; 11] = [
    "PATH",
    "HOME",
    "USER",
    "LOGNAME",
    "LANG",
    "LANGUAGE",
    "TZ",
    "TMPDIR",
    "TEMP",
    "TMP",
    "SYSTEMROOT",
];
const STDERR_TAIL_BYTES: usize = 2048;
/// How long pipes are read after the program has exited. Only a process that left its group holds them open.
const LINGER: Duration = Duration::from_millis(250);

/// How many commands may run at once. Each holds four descriptors, and together they get a quarter.
pub(crate) fn max_processes() -> usize {
    #[cfg(unix)]
    let descriptors = rustix::process::getrlimit(rustix::process::Resource::Nofile).current;
    #[cfg(not(unix))]
    let descriptors: Option<u64> = None;
    descriptors.map_or(128, |limit| (limit / 16).clamp(1, 128) as usize)
}

pub(crate) struct Command {
    program: PathBuf,
    arguments: Vec<String>,
    env: Vec<(OsString, OsString)>,
    folder: PathBuf,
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
    ) -> Result<Option<Self>, Error> {
        let Some([program, arguments @ ..]) = words else { return Ok(None) };
        let (spec, folder) = (team.tool_spec(tool), team.folder());
        // A relative entry would make the program depend on where Remuda was started.
        let path = env::var_os("PATH").unwrap_or_default();
        let path =
            env::join_paths(env::split_paths(&path).filter(|entry| entry.is_absolute())).ok();
        let program = which::which_in(program, path, folder).map_err(|_| Error::NoProgram {
            tool: team.policy().contract(tool).name.clone(),
            key,
            program: program.into(),
            place: if program.contains('/') { "from the team's folder" } else { "on PATH" },
        })?;
        let wanted = |name: &str| {
            HARMLESS.contains(&name)
                || name.starts_with("LC_")
                || spec.env.iter().any(|n| n == name)
        };
        let env = env::vars_os().filter(|(name, _)| name.to_str().is_some_and(wanted)).collect();
        let fatal = spec.fatal_on.iter().map(|&code| (code, Trouble::Fatal));
        let troubles =
            fatal.chain(spec.retry_on().iter().map(|&code| (code, Trouble::Passing))).collect();
        Ok(Some(Self {
            program,
            arguments: arguments.into(),
            env,
            folder: folder.into(),
            troubles,
        }))
    }

    pub(crate) async fn run(
        &self,
        arguments: Value,
        key: CallKey,
        bounds: &Bounds,
        processes: &Semaphore,
    ) -> Output {
        let _place = processes.acquire().await;
        let mut tree = match self.spawn(&arguments, &key) {
            Ok(tree) => tree,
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
        let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
        let ending = tree.converse(&mut stdout, &mut stderr, bounds).await;
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        match ending {
            None => bounds.timed_out(),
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

    fn spawn(&self, arguments: &Value, key: &CallKey) -> io::Result<Tree> {
        let mut command = tokio::process::Command::new(&self.program);
        command
            .args(&self.arguments)
            .current_dir(&self.folder)
            .env_clear()
            .envs(self.env.iter().cloned())
            .envs(key.trace.iter().flat_map(|trace| trace.variables()))
            .env("REMUDA_IDEMPOTENCY_KEY", key.to_string());
        command
            .stdin(input(arguments)?)
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true);
        #[cfg(unix)]
        command.process_group(0);
        command.spawn().map(|child| Tree { group: Group(child.id()), child })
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

/// A program and all that it starts. The group goes first, while its leader still keeps the id taken.
struct Tree {
    group: Group,
    child: Child,
}

impl Tree {
    /// Drains the program until it exits, or gives `None` at the timeout.
    async fn converse(
        &mut self,

        stdout: &mut Vec<u8>,
        stderr: &mut Vec<u8>,
        bounds: &Bounds,
    ) -> Option<io::Result<ExitStatus>> {
        let (out, err) = (self.child.stdout.take(), self.child.stderr.take());
        // A character more than the limit shows that there is something to cut.
        let head = |bytes: &mut Vec<u8>| bytes.truncate(bounds.max_result_bytes.saturating_add(4));
        let tail_bytes = STDERR_TAIL_BYTES.min(bounds.max_result_bytes);
        let tail =
            |bytes: &mut Vec<u8>| drop(bytes.drain(..bytes.len().saturating_sub(tail_bytes)));
        let mut drained =
            pin!(async { tokio::join!(drain(out, stdout, head), drain(err, stderr, tail)) }.fuse());
        let mut open = true;
        let exit = async {
            loop {
                tokio::select! {
                    biased;
                    status = self.child.wait() => return status,

                    _ = &mut drained => open = false,
                }
            }
        };
        let status = timeout(bounds.timeout, exit).await.ok()?;
        self.group.end();
        if open {
            timeout(LINGER, drained).await.ok();
        }
        Some(status)
    }
}

/// Reads a pipe to its end, so that the writer never blocks, and holds only what `keep` leaves.
async fn drain(
    pipe: Option<impl AsyncRead + Unpin>,
    bytes: &mut Vec<u8>,
    keep: impl Fn(&mut Vec<u8>),
) {
    let Some(mut pipe) = pipe else { return };
    loop {
        bytes.reserve(16 << 10);
        match pipe.read_buf(bytes).await {
            Ok(1..) => keep(bytes),
            Ok(0) | Err(_) => return,
        }
    }
}

/// A process group, which is killed at most once.
struct Group(Option<u32>);

impl Group {
    fn end(&mut self) {
        let _leader = self.0.take();
        #[cfg(unix)]
        if let Some(leader) =
            _leader.and_then(|id| rustix::process::Pid::from_raw(id.try_into().ok()?))
        {
            // It fails when nothing of the group is left, which is the aim.
            rustix::process::kill_process_group(leader, rustix::process::Signal::KILL).ok();
        }
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.end();
    }
}
