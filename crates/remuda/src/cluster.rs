//! One team on several machines, over NATS JetStream.
//!
//! Each machine builds the same [`Team`], and joins as a [node](Team::node) or a [host](Team::host) of
//! tools. A program that only starts runs has the team [placed](Team::placed), and uses that engine like
//! any other.

use std::{collections::BTreeSet, sync::Arc};

pub use remuda_cluster::{Address, Cluster, Host, Membership, NatsJournal, Node, Nodes, Shelves};
use remuda_engine::Setup;
use remuda_team::Team as Checked;
use remuda_tools::Toolbox;

use crate::{Engine, Error, JournalError, Servers, Team, servers::Absent};

const ELSEWHERE: Absent = Absent("this tool runs on another machine of the cluster");

impl Team {
    /// Joins `cluster` as a node, which does inputs. It starts the MCP servers that have no host.
    pub async fn node(
        mut self,
        cluster: &Cluster,
        terms: Membership,
    ) -> Result<(Node, Servers), Error> {
        let member = cluster.member(self.named_alike(), terms).await?;
        let hosted = member.hosted();
        self.draft.align(&member.cast());
        let servers = self.connect(|server| !hosted.contains(server)).await?;
        let (team, mut setup) = self.complete()?;
        stand_in(&team, &mut setup, |name| hosted.contains(name));
        let journal = member.equip(&team, &mut setup)?;
        Ok((member.node(Engine::new(team, setup)?, journal).await?, servers))
    }

    /// Joins `cluster` as the host of the tools and MCP servers of these `names`. From then on no node
    /// runs them itself. It needs no model's key, and no other tool's program.
    pub async fn host(
        mut self,
        cluster: &Cluster,
        terms: Membership,
        names: &BTreeSet<String>,
    ) -> Result<(Host, Servers), Error> {
        let spec = &self.draft.spec;
        let is_known = |name: &&String| {
            spec.tools.get(*name).is_some_and(|tool| !tool.is_memory())
                || spec.servers.contains_key(*name)
        };
        if let Some(name) = names.iter().find(|name| !is_known(name)) {
            let why = "is no tool or MCP server of the team that a host could run";
            return Err(JournalError(format!("`{}` {why}", name.escape_debug())).into());
        }
        let member = cluster.member(self.named_alike(), terms).await?;
        let servers = self.connect(|server| names.contains(server)).await?;
        let (team, mut setup) = self.complete()?;
        stand_in(&team, &mut setup, |name| !names.contains(name));
        let tools = Toolbox::new(&team, setup.tools, &setup.protected)?;
        Ok((member.host(team, tools, names).await?, servers))
    }

    /// An engine whose runs the nodes of `cluster` do, and what is known of those. They must have
    /// this `version` of the team. It needs no key or program. A journal gets a copy of each run's events.
    pub async fn placed(
        mut self,
        cluster: &Cluster,
        version: &str,
    ) -> Result<(Engine, Nodes), Error> {
        let (client, nodes) = cluster.client(self.named_alike(), version).await?;
        self.draft.align(client.cast());
        self.servers = Some(Servers::default());
        let (team, mut setup) = self.complete()?;
        stand_in(&team, &mut setup, |_| true);
        setup.placement = Some(Arc::new(client));
        Ok((Engine::new(team, setup)?, nodes))
    }

    /// Its name, which alone tells it from other teams here: its file is somewhere else on each machine.
    fn named_alike(&mut self) -> &str {
        self.draft.spec.named_after = None;
        &self.draft.spec.name
    }
}

/// Keeps this machine from looking for what a tool needs, if it or its MCP server `is_elsewhere`.
fn stand_in(team: &Checked, setup: &mut Setup, is_elsewhere: impl Fn(&str) -> bool) {
    for (name, tool) in &team.spec().tools {
        if is_elsewhere(tool.served.as_ref().map_or(name, |served| &served.server)) {
            setup.tools.insert(name.clone(), Arc::new(ELSEWHERE));
        }
    }
}
