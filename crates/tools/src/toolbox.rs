//! A team's tools, ready to run.

use std::{collections::HashMap, fmt, path::PathBuf, sync::Arc};

use futures_util::future::{Either, ready};
use remuda_policy::Permit;
use remuda_team::Team;
use tokio::sync::Semaphore;

use crate::{
    CallKey, Handler, Output,
    command::{self, Command},
    files::{self, FileTool},
    handler::{self, Running},
    output::Bounds,
};

/// Why a team's tools cannot run here.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// A command names a program that does not exist or is not executable.
    #[error(
        "tools.{tool}.command: the program {program:?} was not found {place}, or is not executable"
    )]
    NoProgram {
        /// The tool.
        tool: String,
        /// The program, as the team names it.
        program: String,
        /// Where it was looked for.
        place: &'static str,
    },
    /// A tool that is to be written in Rust was given no code.
    #[error("tools.{tool}: this tool is written in Rust, but no handler was given for it")]
    NoHandler {
        /// The tool.
        tool: String,
    },
}

enum Runner {
    Native(Arc<dyn Handler>),
    Command(Command),
    File(Arc<FileTool>),
}

/// The tools of one team, shared by all of its runs.
pub struct Toolbox {
    tools: Vec<(Runner, Bounds)>,
    processes: Semaphore,
    threads: Arc<Semaphore>,
}

impl Toolbox {
    /// Finds each command's program and each native tool's handler, by the tool's name.
    ///
    /// No file tool reaches the team's file, or anything at or beneath a `protected` path, which need
    /// not exist yet.
    pub fn new(
        team: &Team,
        handlers: HashMap<String, Arc<dyn Handler>>,
        protected: &[PathBuf],
    ) -> Result<Self, Error> {
        let protected = protected.iter().map(PathBuf::as_path).chain(team.file());
        let protected: Arc<[PathBuf]> = protected.map(files::resolve).collect();
        let tools = team.tools().map(|(id, tool)| {
            let (spec, contract) = (team.tool_spec(id), team.policy().contract(id));
            let (name, bounds) = (&contract.name, Bounds::new(spec, contract.effect));
            let runner = match (spec.builtin, &tool.root, &contract.scope, spec.command.as_deref())
            {
                (Some(builtin), Some(root), Some(scope), _) => Runner::File(Arc::new(FileTool {
                    builtin,
                    root: root.clone(),
                    scope: scope.clone(),
                    protected: protected.clone(),
                    max_file_bytes: spec.max_file_bytes(),
                    bounds,
                })),
                (.., Some([program, arguments @ ..])) => {
                    Runner::Command(Command::new(name, program, arguments, spec, team.folder())?)
                }
                _ => Runner::Native(
                    handlers
                        .get(name)
                        .cloned()
                        .ok_or_else(|| Error::NoHandler { tool: name.clone() })?,
                ),
            };
            Ok((runner, bounds))
        });
        Ok(Self {
            tools: tools.collect::<Result<_, _>>()?,
            processes: Semaphore::new(command::max_processes()),
            threads: Arc::new(Semaphore::new(files::MAX_THREADS)),
        })
    }

    /// Runs a call within its tool's timeout and result size. Dropping the future stops the call.
    pub async fn run(&self, permit: Permit, key: &CallKey) -> Output {
        self.start(permit, key).await
    }

    fn start(&self, permit: Permit, key: &CallKey) -> Running<'_> {
        let Some((runner, bounds)) = self.tools.get(permit.tool().index()) else {
            return Either::Left(ready(Output::refused(
                "The permit is for a tool of another team.",
            )));
        };
        let arguments = permit.into_arguments();
        match runner {
            Runner::Native(native) => handler::start(&**native, arguments, key, bounds),
            Runner::Command(command) => Either::Right(Box::pin(command.run(
                arguments,
                key.to_string(),
                bounds,
                &self.processes,
            ))),
            Runner::File(tool) => {
                Either::Right(Box::pin(tool.clone().run(arguments, self.threads.clone())))
            }
        }
    }
}

impl fmt::Debug for Toolbox {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Toolbox").field("tools", &self.tools.len()).finish_non_exhaustive()
    }
}
