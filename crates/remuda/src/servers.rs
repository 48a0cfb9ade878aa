//! A team's MCP servers.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use remuda_engine::Setup;
use remuda_team::Team as Checked;
#[cfg(feature = "mcp")]
use remuda_tools::mcp::Servers;
use remuda_tools::{CallKey, Handler, ToolError};
use serde_json::Value;

use crate::Error;
#[cfg(feature = "mcp")]
use crate::{Engine, Team};

const UNSTARTED: &str = if cfg!(feature = "mcp") {
    "the server has not been started; use `Team::start` in place of `Team::build`"
} else {
    "servers need the `mcp` feature of the `remuda` crate"
};

#[cfg(feature = "mcp")]
impl Team {
    /// Starts the MCP servers whose tools are granted, and then builds the team. They are killed when
    /// the engine is dropped.
    pub async fn start(mut self) -> Result<Engine, Error> {
        self.connect(|_| true).await?;
        self.build()
    }

    /// Starts those of the granted servers that are `wanted`, for [`build`](Self::build) to use. What it
    /// gives can [stop](Servers::stop) them with time to tidy up.
    pub async fn connect(&mut self, wanted: impl Fn(&str) -> bool) -> Result<Servers, Error> {
        let spec = &self.draft.spec;
        if spec.servers.is_empty() && spec.import_servers.is_empty() {
            return Ok(Servers::default());
        }
        let outline = self.draft.clone().check()?;
        let wanted = |name: &str| outline.spec().uses_server(name) && wanted(name);
        let (servers, outcomes) = Servers::start(&outline, &self.setup.protected, wanted).await;
        for (name, outcome) in outcomes {
            match outcome {
                Ok(greeting) => self.draft.offer(&name, greeting.tools),
                Err(error) => {
                    servers.stop().await;
                    return Err(error.into());
                }
            }
        }
        self.servers = Some(servers.clone());
        Ok(servers)
    }
}

/// Gives each server's tool its code, unless the program has given it some. `running` is `None` if the
/// program never chose which servers to start, and then the team must need none.
pub(crate) fn complete(
    team: &Checked,
    running: Option<Vec<(String, Arc<dyn Handler>)>>,
    setup: &mut Setup,
) -> Result<(), Error> {
    let spec = team.spec();
    setup.protected.extend(spec.import_servers.iter().cloned());
    let served = || spec.tools.iter().filter_map(|(key, tool)| Some((key, tool.served.as_ref()?)));
    let is_missed = |name: &&String| {
        let mut own = served().filter(|(_, served)| served.server == **name).peekable();
        let replaced = own.peek().is_some() && own.all(|(key, _)| setup.tools.contains_key(key));
        running.is_none() && !replaced && spec.uses_server(name)
    };
    if let Some(name) = spec.servers.keys().find(is_missed) {
        let key = format!("servers.{name}");
        return Err(remuda_tools::Error::Setting { key, why: UNSTARTED.into() }.into());
    }
    let others =
        served().map(|(key, _)| (key.clone(), Arc::new(Absent(UNSTARTED)) as Arc<dyn Handler>));
    for (key, handler) in running.into_iter().flatten().chain(others) {
        setup.tools.entry(key).or_insert(handler);
    }
    Ok(())
}

/// Stands in for a tool that cannot run here, and says why.
pub(crate) struct Absent(pub(crate) &'static str);

impl Handler for Absent {
    fn call(&self, _: Value, _: &CallKey) -> BoxFuture<'static, Result<String, ToolError>> {
        Box::pin(std::future::ready(Err(ToolError::fatal(self.0))))
    }
}
