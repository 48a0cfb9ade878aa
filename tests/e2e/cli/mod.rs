//! The `remuda` binary, as people and scripts use it. `REMUDA_BIN` names another build to test.

mod approvals;
#[cfg(unix)]
mod builtins;
#[cfg(unix)]
mod cluster;
mod commands;
mod control;
mod flows;
#[cfg(unix)]
mod guards;
mod history;
mod inputs;
#[cfg(unix)]
mod kill;
mod labels;
mod load;
#[cfg(unix)]
mod manual;
#[cfg(unix)]
mod mcp;
mod models;
mod output;
mod privilege;
#[cfg(unix)]
mod providers;
#[cfg(unix)]
mod released;
mod research;
mod resume;
mod run;
#[cfg(unix)]
mod serve;
#[cfg(unix)]
mod storage;
#[cfg(unix)]
mod support_team;
mod teams;
#[cfg(unix)]
mod terminal;
#[cfg(unix)]
mod tracing;
#[cfg(unix)]
mod undo;
mod waterfall;

use std::{
    env, fs,
    io::Write,
    path::PathBuf,
    process::{Command, Output, Stdio},
    thread,
    time::Duration,
};

use remuda_mock::{Mock, Request, Response};
use serde_json::Value;
use tempfile::TempDir;

const PATIENCE: Duration = Duration::from_secs(30);

/// One agent that answers with its task.
const ECHO: &str = "
version: 1
entry: lead
models: {default: {provider: sim, script: {lead: [{say: '{{task}}'}]}}}
agents: {lead: {prompt: Answer.}}
";

/// One agent whose every write is held. It writes a file for each line of its task.
const HELD: &str = "
version: 1
entry: lead
models:
  default:
    provider: sim
    script:
      lead: [{calls: [{tool: save, each: '{{task}}', arguments: {path: '{{item}}', content: hi}}]}]
tools: {save: {builtin: write_file, root: out, approval: always}}
agents: {lead: {prompt: Save., tools: [save]}}
";

/// A folder to run the command in.
struct Folder(TempDir);

impl Folder {
    fn empty() -> Self {
        Self(TempDir::new().unwrap())
    }

    /// One with this `team.yaml`.
    fn with(team: &str) -> Self {
        let folder = Self::empty();
        folder.write("team.yaml", team);
        folder
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// The command, with arguments split as a shell would.
    fn command(&self, arguments: &str) -> Command {
        let built = env!("CARGO_BIN_EXE_remuda-under-test");
        let program = env::var_os("REMUDA_BIN").unwrap_or(built.into());
        let mut command = Command::new(fs::canonicalize(program).unwrap());
        command.args(shlex::split(arguments).unwrap()).current_dir(self.0.path());
        for variable in ["OPENAI_API_KEY", "NO_COLOR", "CLICOLOR", "CLICOLOR_FORCE"] {
            command.env_remove(variable);
        }
        command.env("REMUDA_STATE", self.path("state")).env("TERM", "xterm");
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    fn remuda(&self, arguments: &str) -> Ran {
        Ran::of(&mut self.command(arguments))
    }

    /// `remuda run team.yaml …`
    fn run(&self, arguments: &str) -> Ran {
        self.remuda(&format!("run team.yaml {arguments}"))
    }

    /// How many calls of the last run were put to a person.
    fn asked(&self) -> usize {
        let audit = self.remuda("audit last").exits(0).stdout;
        let records: Vec<Value> =
            audit.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        assert!(!records.is_empty());
        records.iter().filter(|record| record["verdict"] == "ask").count()
    }

    fn piped(&self, arguments: &str, stdin: &str) -> Ran {
        let mut child = self.command(arguments).stdin(Stdio::piped()).spawn().unwrap();
        // A command that has no use for it may have ended already.
        child.stdin.take().unwrap().write_all(stdin.as_bytes()).ok();
        child.wait_with_output().unwrap().into()
    }
}

#[derive(Debug)]
struct Ran {
    code: Option<i32>,
    stdout: String,
    stderr: String,
}

impl From<Output> for Ran {
    fn from(Output { status, stdout, stderr }: Output) -> Self {
        let [stdout, stderr] = [stdout, stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Self { code: status.code(), stdout, stderr }
    }
}

impl Ran {
    fn of(command: &mut Command) -> Self {
        command.output().unwrap().into()
    }

    #[track_caller]
    fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{self:#?}");
        self
    }

    /// Requires each of these on stderr.
    #[track_caller]
    fn says(self, phrases: &[&str]) -> Self {
        assert_holds(&self.stderr, phrases);
        self
    }

    /// Stdout, which must be one JSON value.
    #[track_caller]
    fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:#?}"))
    }
}

#[track_caller]
fn assert_holds(text: &str, phrases: &[&str]) {
    for phrase in phrases {
        assert!(text.contains(phrase), "no {phrase:?} in:\n{text}");
    }
}

/// Looks again and again, since a file or a server's count gives no notice of changing.
#[expect(clippy::disallowed_methods, reason = "another process runs on real time")]
fn eventually(mut holds: impl FnMut() -> bool) {
    let mut pauses = (0..3000).map(|_| thread::sleep(PATIENCE / 3000));
    assert!(pauses.any(|()| holds()));
}

/// A server, and the flags that put a team on it.
fn serve(handler: impl Fn(&Request) -> Response + Send + Sync + 'static) -> (Mock, String) {
    let mock = Mock::start(handler);
    let flags = format!("--model m --base-url {}", mock.url());
    (mock, flags)
}

/// One member of each of a report's results.
fn each(report: &Value, member: &str) -> Vec<Value> {
    report["results"].as_array().unwrap().iter().map(|result| result[member].clone()).collect()
}
