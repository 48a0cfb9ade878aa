//! One module for each command.

mod check;
mod graph;
mod init;
mod run;
mod schema;

use std::path::PathBuf;

use crate::exit::{Exit, Invalid};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Run a team on one task, or on a file of them
    Run(Box<run::Run>),
    /// Find the mistakes in a team file, with no key or server
    Check(check::Check),
    /// Draw a team
    Graph(graph::Graph),
    /// Write a starter team that runs at once
    Init(init::Init),
    /// Print the JSON Schema of team files, for editors
    #[command(after_help = schema::EXAMPLES)]
    Schema,
}

impl Command {
    pub(crate) fn wants_json(&self) -> bool {
        match self {
            Self::Run(run) => run.json,
            Self::Check(check) => check.json,
            Self::Graph(_) | Self::Init(_) | Self::Schema => false,
        }
    }

    pub(crate) fn execute(self, state: Option<PathBuf>) -> Result<Exit, Invalid> {
        match self {
            Self::Run(run) => run.execute(state),
            Self::Check(check) => check.execute(),
            Self::Graph(graph) => graph.execute(),
            Self::Init(init) => init.execute(),
            Self::Schema => Ok(schema::execute()),
        }
    }
}
