//! The `remuda` command: arguments and rendering. Every rule belongs to the library.

mod answer_columns;
mod changes;
mod cluster;
mod commands;
mod exit;
mod follow;
mod held;
mod inputs;
mod onward;
mod out;
mod overrides;
mod report_file;
mod results_file;
mod reviewed;
mod secrets;
mod source;
mod state;
mod stored;
mod summary;
mod team_file;
mod telemetry;
mod text;
mod tightening;
mod watch;

use std::{env, ffi::OsString, process::ExitCode};

use clap::Parser;

use crate::{
    commands::Command,
    exit::{Exit, Invalid},
};

const EXAMPLES: &str = "\
Examples:
  remuda init demo                              Write a starter team
  remuda run demo/team.yaml \"What is due?\"      Run it, with no key or server
  remuda check demo/team.yaml                   Find its mistakes
  remuda graph demo/team.yaml                   Draw it

Exit codes:
  0 completed, 1 failed, 2 bad usage, team file or input, 3 stopped by a limit,
  4 waiting for a person, 5 a threshold or a case failed, 130 cancelled";

/// Runs teams of LLM agents whose limits hold even when every model is wrong or misled.
#[derive(Parser)]
#[command(name = "remuda", bin_name = "remuda", version, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Where the journal is kept, which no file tool can reach [default: the user's own]
    #[arg(long, global = true, env = "REMUDA_STATE", value_name = "DIR", display_order = 100)]
    state: Option<OsString>,
    #[command(flatten)]
    nats: cluster::Nats,
}

/// Runs the command.
pub fn main() -> ExitCode {
    raise_open_file_limit();
    survive_file_size_limit();
    let (ended, json) = match Cli::try_parse() {
        Ok(Cli { command, state, nats }) => {
            let (json, state) = (command.wants_json(), state::directory(state));
            (nats.during(state.clone(), || command.execute(state)), json)
        }
        Err(usage) if usage.use_stderr() => {
            let json = env::args_os().take_while(|word| word != "--").any(|word| word == "--json");
            (Err(Invalid::usage(&usage)), json)
        }
        Err(help) => (Ok(out::settle(help.print(), Exit::Success)), false),
    };
    ExitCode::from(ended.unwrap_or_else(|invalid| invalid.show(json)) as u8)
}

/// Makes a write past `ulimit -f` an error. The handler outlives the runtime that installs it.
fn survive_file_size_limit() {
    #[cfg(unix)]
    if let Ok(runtime) = tokio::runtime::Builder::new_current_thread().enable_io().build() {
        use tokio::signal::unix::{SignalKind, signal};
        let _inside = runtime.enter();
        signal(SignalKind::from_raw(rustix::process::Signal::XFSZ.as_raw())).ok();
    }
}

/// A thousand requests in flight need more sockets than the usual soft limit allows.
fn raise_open_file_limit() {
    #[cfg(unix)]
    {
        use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
        /// What macOS accepts where its hard limit is "unlimited".
        const OPEN_MAX: u64 = 10_240;
        let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
        let raised = maximum.or(current.map(|soft| soft.max(OPEN_MAX)));
        setrlimit(Resource::Nofile, Rlimit { current: raised, maximum }).ok();
    }
}
