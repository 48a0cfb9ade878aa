//! A team's tools, ready to run.

use std::{collections::HashMap, fmt, path::PathBuf, sync::Arc};

use futures_util::{
    FutureExt,
    future::{BoxFuture, Either, ready},
};
use remuda_policy::Permit;
use remuda_team::{Builtin, RemoteSpec, Team};
use remuda_types::{Snapshot, ToolId};
use tokio::{sync::Semaphore, time::timeout};

use crate::{
    CallKey, Handler, Hosts, Output, WrittenFiles,
    command::{self, Command},
    files::{self, FileTool},
    handler::{self, Running},
    output::Bounds,
    process::Unfit,
    shell::Shell,
    web::WebTool,
};

/// Why a team's tools cannot run here.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// A command names a program that does not exist or is not executable.
    #[error(
        "tools.{tool}.{key}: the program {program:?} was not found {place}, or is not executable"
    )]
    NoProgram {
        /// The tool.
        tool: String,
        /// `command` or `undo`.
        key: &'static str,
        /// The program, as the team names it.
        program: String,
        /// Where it was looked for.
        place: &'static str,
    },
    /// A key of a tool asks for what this machine does not have, such as a sandbox or a variable.
    #[error("{key}: {why}")]
    Setting {
        /// The key, from the top of the team file.
        key: String,
        /// What is missing.
        why: String,
    },
    /// A tool that is to be written in Rust was given no code.
    #[error("tools.{tool}: this tool is written in Rust, but no handler was given for it")]
    NoHandler {
        /// The tool.
        tool: String,
    },
}

impl Error {
    pub(crate) fn unfit(team: &Team, tool: ToolId, key: &'static str, unfit: Unfit) -> Self {
        let tool = team.policy().contract(tool).name.clone();
        match unfit {
            Unfit::Missing { program, place } => Self::NoProgram { tool, key, program, place },
            Unfit::Sandbox(why) => Self::Setting { key: format!("tools.{tool}.sandbox"), why },
        }
    }
}

enum Runner {
    Native(Arc<dyn Handler>),
    Command(Command),
    File(Arc<FileTool>),
    Shell(Shell),
    /// The engine runs it, since it needs to know the task.
    Memory,
    Web(Box<WebTool>),
    #[cfg(feature = "a2a")]
    Remote(Arc<crate::remote::Remote>),
}

/// The tools of one team, shared by all of its runs.
pub struct Toolbox {
    tools: Vec<(Runner, Bounds)>,
    processes: Semaphore,
    crew: files::Crew,
    /// With the name of each tool.
    hosts: Option<(Arc<dyn Hosts>, Vec<String>)>,
}

impl Toolbox {
    /// Finds each command's program and each native tool's handler, by the tool's name. A handler for
    /// any other tool stands in for it: its contract holds, and nothing that it would need is looked for.
    ///
    /// No file tool or sandbox reaches the team's file, or anything at or beneath a `protected` path, which need
    /// not exist yet.
    pub fn new(
        team: &Team,
        handlers: HashMap<String, Arc<dyn Handler>>,
        protected: &[PathBuf],
    ) -> Result<Self, Error> {
        let protected = files::protected(team, protected);
        let tools = team.tools().map(|(id, _)| {
            let (spec, contract) = (team.tool_spec(id), team.policy().contract(id));
            let (name, bounds) = (&contract.name, Bounds::new(spec, contract.effect));
            if let Some(handler) = handlers.get(name) {
                return Ok((Runner::Native(handler.clone()), bounds));
            }
            if let Some((agent, remote)) = spec.remote.as_deref() {
                return Ok((reach(agent, remote)?, bounds));
            }
            let command = Command::new(team, id, "command", spec.command.as_deref(), &protected)?;
            // Better to learn now than once there is something to undo.
            Command::new(team, id, "undo", spec.undo.as_deref(), &protected)?;
            let runner = match (FileTool::new(team, id, &protected), command) {
                (Some(tool), _) => Runner::File(Arc::new(tool)),
                (_, Some(command)) => Runner::Command(command),
                _ if spec.builtin == Some(Builtin::Shell) => {
                    Runner::Shell(Shell::new(team, id, &protected)?)
                }
                _ if spec.is_memory() => Runner::Memory,
                _ if spec.builtin.is_some() => Runner::Web(Box::new(WebTool::new(team, id)?)),
                _ => return Err(Error::NoHandler { tool: name.clone() }),
            };
            Ok((runner, bounds))
        });
        Ok(Self {
            tools: tools.collect::<Result<_, _>>()?,
            processes: Semaphore::new(command::max_processes()),
            crew: files::Crew::new(),
            hosts: None,
        })
    }

    /// The same tools of `team`, of which `hosts` run those that they have.
    #[must_use]
    pub fn hosted(self, team: &Team, hosts: Arc<dyn Hosts>) -> Self {
        let names = team.tools().map(|(id, _)| team.policy().contract(id).name.clone());
        Self { hosts: Some((hosts, names.collect())), ..self }
    }

    fn host_of(&self, tool: ToolId) -> Option<(&dyn Hosts, &str)> {
        let (hosts, names) = self.hosts.as_ref()?;
        names.get(tool.index()).filter(|name| hosts.has(name)).map(|name| (&**hosts, &**name))
    }

    /// Runs a call within its tool's timeout and result size. Dropping the future stops the call.
    pub async fn run(&self, permit: Permit, key: &CallKey) -> Output {
        self.start(permit, key).await
    }

    /// Waits until remote agents have been told of the tasks that nobody waits for any more.
    pub async fn tidy_up(&self) {
        #[cfg(feature = "a2a")]
        for (runner, _) in &self.tools {
            if let Runner::Remote(remote) = runner {
                remote.tidy_up().await;
            }
        }
    }

    /// If the call would change a file: takes a snapshot of what that holds now.
    pub fn snapshot<'a>(&'a self, permit: &'a Permit) -> Option<BoxFuture<'a, Snapshot>> {
        let (Runner::File(tool), bounds) = self.tools.get(permit.tool().index())? else {
            return None;
        };
        (tool.builtin.changes_files() && self.host_of(permit.tool()).is_none()).then(|| {
            async move {
                let (_place, files) = (self.crew.place().await, WrittenFiles(tool.clone()));
                let taken = timeout(bounds.timeout, files.before(permit.arguments())).await;
                taken.unwrap_or_else(|_| Snapshot::Lost("Reading it took too long.".into()))
            }
            .boxed()
        })
    }

    fn start(&self, permit: Permit, key: &CallKey) -> Running<'_> {
        let Some((runner, bounds)) = self.tools.get(permit.tool().index()) else {
            return Either::Left(ready(Output::refused(
                "The permit is for a tool of another team.",
            )));
        };
        if let Some((hosts, name)) = self.host_of(permit.tool()) {
            let ran = hosts.run(name, permit.into_arguments(), key, bounds.timeout);
            let lost = || bounds.interrupted("gave no result from its host");
            return Either::Right(Box::pin(ran.map(move |output| output.unwrap_or_else(lost))));
        }
        let arguments = permit.into_arguments();
        match runner {
            Runner::Native(native) => handler::start(&**native, arguments, key, bounds),
            Runner::Command(command) => Either::Right(Box::pin(command.run(
                arguments,
                key.clone(),
                bounds,
                &self.processes,
            ))),
            Runner::Shell(shell) => {
                Either::Right(Box::pin(shell.run(arguments, bounds, &self.processes)))
            }
            Runner::Memory => Either::Left(ready(Output::refused("Only a run has a memory."))),
            Runner::Web(web) => Either::Right(Box::pin(web.run(arguments, bounds))),
            #[cfg(feature = "a2a")]
            Runner::Remote(remote) => {
                Either::Right(Box::pin(remote.clone().run(arguments, key.clone(), bounds)))
            }
            Runner::File(tool) => Either::Right(Box::pin(tool.clone().run(arguments, &self.crew))),
        }
    }
}

#[cfg(feature = "a2a")]
fn reach(agent: &str, spec: &RemoteSpec) -> Result<Runner, Error> {
    Ok(Runner::Remote(Arc::new(crate::remote::Remote::new(agent, spec)?)))
}

#[cfg(not(feature = "a2a"))]
fn reach(agent: &str, _: &RemoteSpec) -> Result<Runner, Error> {
    let why = "remote agents need the `a2a` feature of the `remuda` crate".into();
    Err(Error::Setting { key: format!("agents.{agent}.a2a"), why })
}

impl fmt::Debug for Toolbox {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Toolbox").field("tools", &self.tools.len()).finish_non_exhaustive()
    }
}
