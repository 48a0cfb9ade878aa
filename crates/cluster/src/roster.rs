//! A team's entry in the cluster: which file its members must have, and which tools have hosts.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use async_nats::{
    Request, RequestErrorKind,
    jetstream::{ErrorCode, stream::RawMessageErrorKind},
};
use futures_util::StreamExt;
use parking_lot::Mutex;
use remuda_engine::Setup;
use remuda_journal::JournalError;
use remuda_policy::{Fingerprint, Masker};
use remuda_team::Team;
use remuda_types::{Cast, ServerTool, Text, random_bits};
use serde::{Deserialize, Serialize};
use tokio::time::sleep;

use crate::{
    Cluster, NatsJournal, Result, commons::TeamCommons, encode, hosts::Relay, labels::Labels,
    link::persist, reader::found, subjects, tape::Tape,
};

/// How often a member reads the entry.
pub(crate) const LOOK: Duration = Duration::from_secs(1);
/// Longer than an election, so that the loss of a NATS server moves no input.
const LEASE: Duration = Duration::from_secs(15);

/// The terms on which a node or a host joins.
#[derive(Clone, Default)]
pub struct Membership {
    /// What tells this team's definition from every other of the same name, such as a hash of its file.
    pub version: Text,
    /// How long a node may be silent before others take its inputs over. The first member sets it: 15
    /// seconds, unless it says otherwise.
    pub lease: Option<Duration>,
    /// Whether nodes are to run all tools again, until a host joins for some.
    pub forget_hosts: bool,
    /// What masks its keys. Clients, which lack those, are given their fingerprints.
    pub secrets: Option<Arc<Masker>>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Entry {
    /// Drawn by its first member ever. It tells the entry from one that was made after NATS lost that.
    founding: u64,
    pub(crate) version: Text,
    pub(crate) lease: Duration,
    /// That of the latest node, and the version that it had.
    pub(crate) cast: Option<(Text, Cast)>,
    /// The tools and MCP servers that only their hosts run. They stay so while no host is up.
    pub(crate) hosted: BTreeSet<String>,
    /// The tools of those servers.
    listings: BTreeMap<String, Vec<ServerTool>>,
    pub(crate) secrets: Vec<Fingerprint>,
}

pub(crate) struct Roster {
    pub(crate) cluster: Cluster,
    pub(crate) team: Text,
    tape: tokio::sync::Mutex<Tape>,
    pub(crate) entry: Mutex<Entry>,
}

impl Roster {
    pub(crate) async fn read(cluster: &Cluster, team: &str) -> Result<Self> {
        let tape = cluster.tape(subjects::named("team", team), 0).into();
        let roster =
            Self { cluster: cluster.clone(), team: team.into(), tape, entry: Mutex::default() };
        roster.refresh().await.map(|()| roster)
    }

    pub(crate) async fn refresh(&self) -> Result<()> {
        self.tape.lock().await.visit(|_, entry| *self.entry.lock() = entry).await
    }

    /// Follows the entry until it is no longer this `version`'s, and says why.
    async fn follow(&self, version: &str) -> &'static str {
        let (founding, mut seen) = (self.entry.lock().founding, None);
        loop {
            sleep(LOOK).await;
            match self.changed(&mut seen).await {
                Ok(None) => {}
                Ok(Some(entry)) if entry.founding != founding => {
                    return "is gone from NATS, whose streams have been lost or emptied";
                }
                Ok(Some(entry)) if *entry.version != *version => {
                    return "has been given a different team file";
                }
                Ok(Some(entry)) => *self.entry.lock() = entry,
                Err(error) => self.cluster.warn(error),
            }
        }
    }

    /// The entry, unless its last message has the place and time that were `seen`. A lost one is empty.
    async fn changed(&self, seen: &mut Option<(u64, i128)>) -> Result<Option<Entry>> {
        let (kept, subject) = (&self.cluster.0.kept, subjects::named("team", &self.team));
        let last = || async {
            match kept.get_last_raw_message_by_subject(&subject).await {
                Err(error)
                    if let RawMessageErrorKind::JetStream(cause) = error.kind()
                        && cause.error_code() == ErrorCode::STREAM_NOT_FOUND =>
                {
                    Ok(None)
                }
                last => found(last),
            }
        };
        let Some(last) = persist(last).await? else { return Ok(Some(Entry::default())) };
        let mark = Some((last.sequence, last.time.unix_timestamp_nanos()));
        if *seen == mark {
            return Ok(None);
        }
        // From its start, since a new stream counts its places afresh.
        let entry = Self::read(&self.cluster, &self.team).await?.entry.into_inner();
        *seen = mark;
        Ok(Some(entry))
    }

    fn ping(&self, role: &str) -> String {
        format!("{}.{role}", subjects::named("ping", &self.team))
    }

    /// Whether any member in `role` is connected, even one that is frozen.
    pub(crate) async fn has(&self, role: &str) -> bool {
        let request = Request::new().timeout(Some(LOOK));
        let answer = self.cluster.0.client.send_request(self.ping(role), request).await;
        !answer.is_err_and(|error| error.kind() == RequestErrorKind::NoResponders)
    }

    pub(crate) fn refusal(&self, why: &str) -> JournalError {
        JournalError(format!("the cluster's team `{}` {why}", self.team.escape_debug()))
    }
}

pub(crate) const OTHER_FILE: &str = "has a different team file, or other values for --set, --model or \
     --deny-tool: give every member the same, and stop them all to change it";

/// A node or a host that is about to join.
pub struct Member {
    pub(crate) roster: Arc<Roster>,
    pub(crate) terms: Membership,
    /// Whether it found no other member, and so may change the entry at will.
    is_first: bool,
}

impl Cluster {
    /// Begins to join the team of this name. It is refused if members with another version are up.
    pub async fn member(&self, team: &str, terms: Membership) -> Result<Member> {
        let roster = Arc::new(Roster::read(self, team).await?);
        let is_first = !roster.has("node").await && !roster.has("host").await;
        let member = Member { roster, terms, is_first };
        member.revised(&member.roster.entry.lock(), is_first)?;
        Ok(member)
    }
}

impl Member {
    /// The tools and MCP servers that hosts run, which it need not be able to.
    pub fn hosted(&self) -> BTreeSet<String> {
        if self.terms.forget_hosts {
            BTreeSet::new()
        } else {
            self.roster.entry.lock().hosted.clone()
        }
    }

    /// What to align the team with, so that stored runs still fit it and hosted servers have their tools.
    pub fn cast(&self) -> Cast {
        let (hosted, Entry { cast, mut listings, .. }) =
            (self.hosted(), self.roster.entry.lock().clone());
        listings.retain(|server, _| hosted.contains(server));
        Cast { servers: listings, ..cast.unwrap_or_default().1 }
    }

    /// Gives the engine of a node all that it shares, and gives that journal.
    pub fn equip(&self, team: &Team, setup: &mut Setup) -> Result<NatsJournal> {
        let Roster { cluster, team: name, entry, .. } = &*self.roster;
        let lease = self.revised(&entry.lock(), self.is_first)?.lease;
        let journal = NatsJournal::with(cluster, "node", Labels::new(cluster, Some(team)));
        setup.journal = Some(Arc::new(journal.clone()));
        setup.commons =
            Some(Arc::new(TeamCommons { cluster: cluster.clone(), team: name.clone(), lease }));
        setup.hosts = Some(Arc::new(Relay::new(self, team)));
        Ok(journal)
    }

    fn revised(&self, entry: &Entry, is_first: bool) -> Result<Entry> {
        let Membership { version, lease, forget_hosts, secrets } = &self.terms;
        let mut entry = entry.clone();
        if entry.lease.is_zero() {
            entry.founding = random_bits();
        }
        if is_first || entry.lease.is_zero() {
            (entry.version, entry.lease) = (version.clone(), lease.unwrap_or(LEASE));
        } else if entry.version != *version {
            return Err(self.roster.refusal(OTHER_FILE));
        } else if lease.is_some_and(|lease| lease != entry.lease) {
            let why =
                format!("has a lease of {:?}, which only its first member can set", entry.lease);
            return Err(self.roster.refusal(&why));
        }
        secrets.iter().for_each(|secrets| secrets.fingerprint(&mut entry.secrets));
        if *forget_hosts {
            (entry.hosted, entry.listings) = Default::default();
        }
        Ok(entry)
    }

    /// Enters it as a node of `team`, or else as the host of these tools.
    pub(crate) async fn join(
        &self,
        team: &Team,
        hosts: Option<&BTreeSet<String>>,
    ) -> Result<Presence> {
        let (roster, cast, mut is_first) = (&self.roster, team.cast(), self.is_first);
        let ping = roster.ping(if hosts.is_some() { "host" } else { "node" });
        let pings = roster.cluster.0.client.subscribe(ping).await;
        let pings = pings.map_err(|error| JournalError(error.to_string()))?;
        loop {
            let before = roster.entry.lock().clone();
            let mut entry = self.revised(&before, is_first)?;
            if let Some(hosts) = hosts {
                entry.hosted.extend(hosts.iter().cloned());
                let own = cast.servers.iter().filter(|(server, _)| hosts.contains(*server));
                entry.listings.extend(own.map(|(server, tools)| (server.clone(), tools.clone())));
            } else {
                let own = (self.terms.version.clone(), cast.clone());
                if !is_first && entry.cast.as_ref().is_some_and(|it| it.0 == own.0 && *it != own) {
                    return Err(
                        roster.refusal("has other tools or rights on its nodes than on this one")
                    );
                }
                entry.cast = Some(own);
            }
            if entry == before || roster.tape.lock().await.append(encode(&entry)?, None).await? {
                *roster.entry.lock() = entry;
                return Ok(Presence {
                    roster: roster.clone(),
                    version: self.terms.version.clone(),
                    pings,
                });
            }
            is_first = false;
            roster.refresh().await?;
        }
    }
}

/// A member's place in the team.
pub(crate) struct Presence {
    roster: Arc<Roster>,
    version: Text,
    pings: async_nats::Subscriber,
}

impl Presence {
    /// Shows that the member is up, and follows the entry. Ends if NATS has lost that, or if another file
    /// has taken its team's place, as can happen while it is cut off.
    pub(crate) async fn keep(self) -> JournalError {
        let Self { roster, version, pings } = self;
        let client = &roster.cluster.0.client;
        let answer = pings.filter_map(async |ping| ping.reply).for_each(async |reply| {
            let _ = client.publish(reply, bytes::Bytes::new()).await;
        });
        tokio::select! {
            () = answer => JournalError("the connection to NATS has ended".into()),
            why = roster.follow(&version) => roster.refusal(why),
        }
    }
}
