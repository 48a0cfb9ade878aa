//! `remuda worker`.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    time::Duration,
};

use remuda::{Team, cluster::Membership};
use remuda_team::{printable, units};

use crate::{
    cluster,
    exit::{Exit, Invalid},
    follow, out,
    overrides::Overrides,
    secrets,
    stored::Stored,
    team_file::TeamFile,
    telemetry::Logs,
    text,
    watch::Interrupts,
};

const EXAMPLES: &str = "\
Examples:
  remuda worker team.yaml --nats nats://127.0.0.1:4222
  remuda worker team.yaml --nats nats://a:4222,nats://b:4222,nats://c:4222 --inputs 1000
  remuda worker team.yaml --nats nats://127.0.0.1:4222 --tools find_ticket,git";

/// Enough to keep a provider's default `concurrency` busy, and few enough to leave work for a node that joins.
const INPUTS: u32 = 128;

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Worker {
    #[command(flatten)]
    team: TeamFile,
    /// Run only these tools and MCP servers, for all nodes, and no agent
    #[arg(long, value_name = "NAME,…", value_delimiter = ',')]
    tools: Vec<String>,
    /// How many inputs it does at once [default: 128, or `limits.live_inputs` if that is less]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1_000_000), conflicts_with = "tools")]
    inputs: Option<u32>,
    /// How long a node may be silent before others take its inputs over; the first member sets it [default: 15s]
    #[arg(long, value_name = "TIME", value_parser = lease)]
    lease: Option<Duration>,
    /// How long the calls under way may go on after SIGTERM, before their inputs are handed on
    #[arg(long, value_name = "TIME", default_value = "20s", value_parser = units::duration)]
    drain: Duration,
    /// Have nodes run all tools again, though some have had a host
    #[arg(long, conflicts_with = "tools")]
    forget_hosts: bool,
    #[command(flatten)]
    logs: Logs,
    #[command(flatten)]
    overrides: Overrides,
}

impl Worker {
    pub(super) fn execute(self, state: Option<PathBuf>) -> Result<Exit, Invalid> {
        follow::block_on(self.work(state.as_deref()))
    }

    async fn work(&self, state: Option<&Path>) -> Result<Exit, Invalid> {
        if self.overrides.budget.is_set() {
            return Err(
                Invalid::new("a node has no budget of its own").hint("give it to `remuda run`")
            );
        }
        let (stored, draft) = Stored::read(&self.team.path, &self.team.set)?;
        let mut stored = Stored { overrides: self.overrides.clone(), ..stored };
        let (Some(cluster), Some(address)) = (cluster::get()?, cluster::address()) else {
            return Err(
                Invalid::new("a worker needs a cluster").hint("add --nats nats://HOST:4222")
            );
        };
        let mut spec = draft.spec.clone();
        self.overrides.apply(&mut spec)?;
        stored.secrets.extend(spec.secret_variables().map(String::from));
        secrets::learn(&stored);
        let (version, secrets) = (stored.version().into(), Some(secrets::of(&stored).into()));
        let terms =
            Membership { version, secrets, lease: self.lease, forget_hosts: self.forget_hosts };
        let protect = |team| {
            let team = cluster::keys().fold(team, Team::protect);
            stored.protected().map(|path| &**path).chain(state).fold(team, Team::protect)
        };
        let joined = |role: &str| {
            let (name, at) = (printable(&spec.name), printable(&address.shown()));
            out::note(format_args!("Joined {name} at {at}, as {role}."));
        };
        let (served, servers) = if self.tools.is_empty() {
            let join = async |team| protect(self.logs.trace(team, &[])).node(cluster, terms).await;
            let (node, servers) = self.overrides.assemble(draft, join).await?;
            node.engine().team().warnings().iter().map(text::headline).for_each(out::note);
            if node.engine().is_simulated() {
                out::note("Replies are simulated by a script, not a model; tools run for real.");
            }
            let (inputs, stop) =
                (self.inputs.unwrap_or(spec.limits.live_inputs.min(INPUTS)), stop()?);
            joined(&format!("a node for {} at once", text::counted(inputs.into(), "input")));
            (node.serve(inputs, stop, self.drain).await, servers)
        } else {
            let names: BTreeSet<_> = self.tools.iter().map(|name| name.trim().to_owned()).collect();
            let join = async |team| protect(team).host(cluster, terms, &names).await;
            let ((host, servers), stop) = (self.overrides.assemble(draft, join).await?, stop()?);
            joined(&format!("the host of {}", printable(&Vec::from_iter(names).join(", "))));
            (host.serve(stop, self.drain).await, servers)
        };
        servers.stop().await;
        served
            .inspect_err(|error| out::note(format_args!("error: {}", printable(&error.0))))
            .map_or(Ok(Exit::Failed), |()| Ok(Exit::Success))
    }
}

fn stop() -> Result<impl Future<Output = ()>, Invalid> {
    Interrupts::first("Draining. The other nodes go on with what is not finished.")
}

fn lease(text: &str) -> Result<Duration, String> {
    let is_sound = |lease: &Duration| (1..=3600).contains(&lease.as_secs());
    Some(units::duration(text)?).filter(is_sound).ok_or("it must be from 1s to 1h".into())
}
