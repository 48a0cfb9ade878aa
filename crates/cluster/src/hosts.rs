//! Tools that run only on the machines that have their data. A call is one request, which NATS
//! delivers at most once.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
    time::Duration,
};

use async_nats::{Message, Request, RequestErrorKind};
use futures_util::{StreamExt, future::BoxFuture, stream};
use remuda_journal::JournalError;
use remuda_team::Team;
use remuda_tools::{CallKey, Hosts, Output, Toolbox};
use remuda_types::{RunId, Text, ToolId, random_bits, unix_ms};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;
use tokio::time::{Instant, sleep};
use tokio_util::task::TaskTracker;

use crate::{
    Cluster, Member, Result, decode, encode,
    link::back_off,
    roster::{LOOK, Presence, Roster},
    subjects,
};

/// How much longer than a tool's timeout its caller waits, so that the host's own word comes first.
const GRACE: Duration = Duration::from_secs(5);
/// No JSON begins with this, so it marks the run and name of a payload that is too large for one message.
const ELSEWHERE: &[u8] = b"@";

#[derive(Serialize, Deserialize)]
struct Call {
    arguments: Value,
    key: CallKey,
    /// After this its caller no longer waits, and a person may have had it made again.
    expires_unix_ms: u64,
}

/// The name under which a tool is hosted: its own, or its MCP server's.
fn hosted_as(team: &Team, tool: ToolId) -> &str {
    let served = team.tool_spec(tool).served.as_ref();
    served.map_or(&team.policy().contract(tool).name, |served| &served.server)
}

fn subject(team: &str, version: &str, tool: &str) -> String {
    format!(
        "{}.{}.{}",
        subjects::named("tool", team),
        subjects::token(version),
        subjects::token(tool)
    )
}

impl Cluster {
    async fn pack(&self, run: &RunId, value: &impl Serialize) -> Result<Vec<u8>> {
        let bytes = encode(value)?;
        if bytes.len() <= self.most_bytes() {
            return Ok(bytes);
        }
        let name = format!("{:x}{:x}", random_bits(), random_bits());
        self.tape(subjects::blob(run, &name), 0).append(bytes, None).await?;
        Ok([ELSEWHERE, &encode(&(run, name))?].concat())
    }

    /// A large payload can be unpacked once.
    async fn unpack<T: DeserializeOwned>(&self, payload: &[u8]) -> Result<T> {
        let Some(place) = payload.strip_prefix(ELSEWHERE) else { return decode("a tool", payload) };
        let (run, name): (RunId, String) = decode("a tool", place)?;
        let mut tape = self.tape(subjects::blob(&run, &name), 0);
        let record = tape.read().await?.pop();
        self.erase(&self.0.kept, &tape.subject).await?;
        decode(&tape.subject, &record.map(|record| record.bytes).unwrap_or_default())
    }
}

/// A node's way to the hosts.
pub(crate) struct Relay {
    roster: Arc<Roster>,
    version: Text,
    hosted_as: HashMap<String, String>,
}

impl Relay {
    pub(crate) fn new(member: &Member, team: &Team) -> Self {
        let names =
            |(tool, _)| (team.policy().contract(tool).name.clone(), hosted_as(team, tool).into());
        let (roster, version) = (member.roster.clone(), member.terms.version.clone());
        Self { roster, version, hosted_as: team.tools().map(names).collect() }
    }
}

impl Hosts for Relay {
    fn has(&self, tool: &str) -> bool {
        self.hosted_as.get(tool).is_some_and(|name| self.roster.entry.lock().hosted.contains(name))
    }

    fn run(
        &self,
        tool: &str,
        arguments: Value,
        key: &CallKey,
        timeout: Duration,
    ) -> BoxFuture<'static, Option<Output>> {
        let (cluster, subject) =
            (self.roster.cluster.clone(), subject(&self.roster.team, &self.version, tool));
        let expires_unix_ms = unix_ms().saturating_add((timeout + GRACE).as_millis() as u64);
        let (call, began) = (Call { arguments, key: key.clone(), expires_unix_ms }, Instant::now());
        let not_run =
            || Some(Output::error("No host of this tool could be reached, so it did not run."));
        Box::pin(async move {
            let Ok(payload) = cluster.pack(&call.key.run, &call).await.map(bytes::Bytes::from)
            else {
                return not_run();
            };
            while began.elapsed() < timeout {
                let request =
                    Request::new().payload(payload.clone()).timeout(Some(timeout + GRACE));
                match cluster.0.client.send_request(subject.clone(), request).await {
                    Ok(reply) => return cluster.unpack(&reply.payload).await.ok(),
                    Err(error) if error.kind() == RequestErrorKind::NoResponders => {
                        back_off().await
                    }
                    Err(_) => return None,
                }
            }
            drop(cluster.unpack::<Value>(&payload).await);
            not_run()
        })
    }
}

/// A member that runs some of the team's tools for all nodes, and no agent.
pub struct Host {
    tools: Arc<Tools>,
    presence: Presence,
    calls: Vec<(ToolId, async_nats::Subscriber)>,
}

struct Tools {
    cluster: Cluster,
    team: Team,
    toolbox: Toolbox,
}

impl Member {
    /// Joins as the host of these tools and MCP servers. It returns once every node can know of that.
    pub async fn host(
        self,
        team: Team,
        toolbox: Toolbox,
        names: &BTreeSet<String>,
    ) -> Result<Host> {
        let (cluster, mut calls) = (self.roster.cluster.clone(), Vec::new());
        for (tool, _) in team.tools().filter(|&(tool, _)| names.contains(hosted_as(&team, tool))) {
            let subject =
                subject(&self.roster.team, &self.terms.version, &team.policy().contract(tool).name);
            let subscribed = cluster.0.client.queue_subscribe(subject, "hosts".into()).await;
            calls.push((tool, subscribed.map_err(|error| JournalError(error.to_string()))?));
        }
        let is_news = !names.is_subset(&self.hosted()) && self.roster.has("node").await;
        let presence = self.join(&team, Some(names)).await?;
        if is_news {
            sleep(LOOK * 2).await;
        }
        Ok(Host { tools: Arc::new(Tools { cluster, team, toolbox }), presence, calls })
    }
}

impl Host {
    /// Serves until `stop`, and then finishes the calls that it has, for at most `drain`.
    pub async fn serve(self, stop: impl Future<Output = ()>, drain: Duration) -> Result<()> {
        let (Self { tools, presence, calls }, running) = (self, TaskTracker::new());
        let stopping = tokio_util::sync::CancellationToken::new();
        let take = stream::iter(calls).for_each_concurrent(None, |(tool, mut calls)| {
            let (tools, running, stopping) = (&tools, &running, &stopping);
            async move {
                let spawn = |call| drop(running.spawn(tools.clone().answer(tool, call)));
                while let Some(Some(call)) = stopping.run_until_cancelled(calls.next()).await {
                    spawn(call);
                }
                // Those that are on their way here would otherwise have an unknown outcome.
                let _ = calls.drain().await;
                calls.map(spawn).count().await;
            }
        });
        let ending = async {
            let ended = tokio::select! {
                () = stop => Ok(()),
                error = presence.keep() => Err(error),
            };
            stopping.cancel();
            ended
        };
        let taken = async {
            tokio::select! {
                () = take => {}
                () = async { stopping.cancelled().await; sleep(LOOK).await } => {}
            }
        };
        let (ended, ()) = tokio::join!(ending, taken);
        running.close();
        let _ = tokio::time::timeout(drain, running.wait()).await;
        let _ = tokio::time::timeout(LOOK, tools.cluster.0.client.flush()).await;
        ended
    }
}

impl Tools {
    async fn answer(self: Arc<Self>, tool: ToolId, request: Message) -> Option<()> {
        let (cluster, reply) = (&self.cluster, request.reply?);
        let call: Call =
            cluster.unpack(&request.payload).await.inspect_err(|it| cluster.warn(it)).ok()?;
        let left = Duration::from_millis(call.expires_unix_ms.saturating_sub(unix_ms()));
        let output = match self.team.policy().relayed(tool, call.arguments) {
            Ok(_) if left.is_zero() => {
                cluster.warn(format_args!(
                    "the call {} came too late by this machine's clock",
                    call.key
                ));
                Output::error(
                    "The call reached its host too late by that machine's clock, so it did not run.",
                )
            }
            // A call may have to wait for its turn, and must not start once its caller has given up.
            Ok(permit) => {
                tokio::time::timeout(left, self.toolbox.run(permit, &call.key)).await.ok()?
            }
            Err(ruling) => Output::refused(&*ruling.why),
        };
        let payload =
            cluster.pack(&call.key.run, &output).await.inspect_err(|it| cluster.warn(it)).ok()?;
        cluster.0.client.publish(reply, payload.into()).await.ok()
    }
}
