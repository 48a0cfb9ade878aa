//! Tools of MCP servers.

mod connection;
mod content;
mod http;
mod launch;
mod listing;
mod process;
mod secrets;
mod server;
mod tool;

use std::{fmt, path::PathBuf, sync::Arc};

use futures_util::future::join_all;
use remuda_team::{ServerSpec, Team};
use remuda_types::ServerTool;

use self::{connection::Connection, launch::Launch, server::Server, tool::Remote};
use crate::{Error, Handler};

/// What a server said when it started.
#[derive(Clone, Debug)]
pub struct Greeting {
    /// The version of the protocol that it speaks.
    pub protocol: String,
    /// Its tools.
    pub tools: Vec<ServerTool>,
}

/// A team's running servers. Each is killed once this and the handlers of its tools are dropped.
#[derive(Clone, Default)]
pub struct Servers(Vec<Arc<Server>>);

impl Servers {
    /// Starts the `wanted` servers of a team, all at once, and lists their tools. Gives those that
    /// started, and what became of each. No sandbox shows a `protected` path.
    pub async fn start(
        team: &Team,
        protected: &[PathBuf],
        wanted: impl Fn(&str) -> bool,
    ) -> (Self, Vec<(String, Result<Greeting, Error>)>) {
        let protected =
            crate::files::protected(team, &[protected, &team.spec().import_servers].concat());
        let start = async |(name, spec): (&String, &ServerSpec)| {
            let started = async {
                let launch = Arc::new(Launch::new(team, name, spec, &protected)?);
                let (connection, mut tools) = Connection::open(&launch, launch.legacy).await?;
                tools.retain(|tool| spec.imported.as_ref().is_none_or(|file| file.has(&tool.name)));
                let greeting = Greeting { protocol: connection.protocol(), tools };
                Ok((Arc::new(Server::new(launch, connection)), greeting))
            };
            let blame = |why: String| Error::Setting {
                key: format!("servers.{name}"),
                why: format!("the server {why}"),
            };
            (name.clone(), started.await.map_err(blame))
        };
        let chosen: Vec<_> = team.spec().servers.iter().filter(|(name, _)| wanted(name)).collect();
        let mut servers = Vec::new();
        let outcomes =
            join_all(chosen.into_iter().map(start)).await.into_iter().map(|(name, started)| {
                let keep = |(server, greeting)| {
                    servers.push(server);
                    greeting
                };
                (name, started.map(keep))
            });
        let outcomes = outcomes.collect();
        (Self(servers), outcomes)
    }

    /// The code of each tool of these servers, by its key in `team`.
    pub fn handlers(&self, team: &Team) -> Vec<(String, Arc<dyn Handler>)> {
        let handlers = team.tools().filter_map(|(id, _)| {
            let (spec, contract) = (team.tool_spec(id), team.policy().contract(id));
            let served = spec.served.as_ref()?;
            let server = self.0.iter().find(|server| server.launch.name == served.server)?;
            let remote = Remote::new(server.clone(), served, spec, contract.effect);
            Some((contract.name.clone(), Arc::new(remote) as Arc<dyn Handler>))
        });
        handlers.collect()
    }

    /// Asks each server to end, and kills those that have not within two seconds.
    pub async fn stop(&self) {
        join_all(self.0.iter().map(|server| server.stop())).await;
    }
}

impl fmt::Debug for Servers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.0.iter().map(|server| &server.launch.name)).finish()
    }
}
