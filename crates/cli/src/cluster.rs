//! `--nats`. A command then works on a copy of what it needs, in a journal of its own, and passes on
//! what it changes.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    sync::{Mutex, OnceLock},
};

use remuda::{
    Engine, Lease, RunId, Servers, SqliteJournal, Team,
    cluster::{Address, Cluster},
};
use remuda_team::{Draft, printable};
use tempfile::TempDir;

use crate::{exit::Invalid, out, stored::Stored};

const HEADING: &str = "Cluster";
/// Where in the state directory the copies are.
const COPIES: &str = "cluster";
const PASSING: &str = "passing-";

static NAMED: OnceLock<(Address, Option<PathBuf>)> = OnceLock::new();
static CONNECTED: OnceLock<Cluster> = OnceLock::new();
static MIRROR: Mutex<Option<Mirror>> = Mutex::new(None);

#[derive(clap::Args)]
#[command(next_help_heading = HEADING, next_display_order = 200)]
pub(crate) struct Nats {
    /// Use the cluster on this NATS, such as `nats://user:password@host:4222`; commas part several servers
    #[arg(long, global = true, env = "REMUDA_NATS", hide_env_values = true, value_name = "URL")]
    nats: Option<String>,
    /// A NATS credentials file
    #[arg(
        long,
        global = true,
        env = "REMUDA_NATS_CREDS",
        value_name = "FILE",
        hide_short_help = true
    )]
    nats_creds: Option<PathBuf>,
    /// Require TLS, and trust these certificates
    #[arg(
        long,
        global = true,
        env = "REMUDA_NATS_CA",
        value_name = "FILE",
        hide_short_help = true
    )]
    nats_ca: Option<PathBuf>,
    /// This client's certificate, for TLS
    #[arg(
        long,
        global = true,
        env = "REMUDA_NATS_CERT",
        value_name = "FILE",
        requires = "nats_key",
        hide_short_help = true
    )]
    nats_cert: Option<PathBuf>,
    /// Its key
    #[arg(
        long,
        global = true,
        env = "REMUDA_NATS_KEY",
        value_name = "FILE",
        requires = "nats_cert",
        hide_short_help = true
    )]
    nats_key: Option<PathBuf>,
}

impl Nats {
    /// Does `command` with the cluster that is named, if any. Nothing connects until it is needed.
    pub(crate) fn during<T>(self, state: Option<PathBuf>, command: impl FnOnce() -> T) -> T {
        if let Some(urls) = self.nats.filter(|urls| !urls.trim().is_empty()) {
            let (credentials, authority, identity) =
                (self.nats_creds, self.nats_ca, self.nats_cert.zip(self.nats_key));
            NAMED.get_or_init(|| (Address { urls, credentials, authority, identity }, state));
        }
        let ended = command();
        drop(MIRROR.lock().map(|mut mirror| mirror.take()));
        ended
    }
}

pub(crate) fn address() -> Option<&'static Address> {
    NAMED.get().map(|(address, _)| address)
}

pub(crate) fn get() -> Result<Option<&'static Cluster>, Invalid> {
    let Some(address) = address().filter(|_| CONNECTED.get().is_none()) else {
        return Ok(CONNECTED.get());
    };
    let warn = |message: &str| out::note(format_args!("warning: {}", printable(message)));
    let cluster = Cluster::connect(address, warn)?;
    Ok(Some(CONNECTED.get_or_init(|| cluster)))
}

struct Mirror {
    /// On the runs that are under way, so that they are not taken for interrupted.
    leases: Vec<Lease>,
    journal: SqliteJournal,
    /// Locked for as long as it is in use, unless the copy is kept.
    _folder: Option<(File, TempDir)>,
}

impl Mirror {
    fn passing() -> Result<Self, Invalid> {
        let (all, failed) = (copies()?, |error| {
            Invalid::new(format_args!("cannot keep a copy of the run: {error}"))
        });
        fs::create_dir_all(&all).map_err(failed)?;
        let _alone = File::open(&all).and_then(|all| all.lock().map(|()| all));
        // What killed processes have left.
        for path in fs::read_dir(&all).map_err(failed)?.flatten().map(|entry| entry.path()) {
            let is_passing =
                path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(PASSING));
            if is_passing && File::open(path.join("lock")).is_ok_and(|lock| lock.try_lock().is_ok())
            {
                fs::remove_dir_all(path).ok();
            }
        }
        let folder = tempfile::Builder::new().prefix(PASSING).tempdir_in(&all).map_err(failed)?;
        let lock =
            File::create(folder.path().join("lock")).and_then(|lock| lock.lock().map(|()| lock));
        let journal = SqliteJournal::open(folder.path().join("state"))?;
        Ok(Self { leases: Vec::new(), journal, _folder: Some((lock.map_err(failed)?, folder)) })
    }
}

fn copies() -> Result<PathBuf, Invalid> {
    let state = NAMED.get().and_then(|(_, state)| state.as_deref());
    let none = || {
        Invalid::new("there is no home directory to keep a copy in").hint("name one with --state")
    };
    Ok(state.ok_or_else(none)?.join(COPIES))
}

fn with_mirror<T>(
    then: impl FnOnce(&Cluster, &mut Mirror) -> Result<T, Invalid>,
) -> Result<Option<T>, Invalid> {
    let Some(cluster) = get()? else { return Ok(None) };
    let mirror = &mut *MIRROR.lock().map_err(Invalid::new)?;
    let opened = mirror.take().map_or_else(Mirror::passing, Ok)?;
    then(cluster, mirror.insert(opened)).map(Some)
}

/// The journal that stands for the cluster's, if one is named.
pub(crate) fn journal() -> Result<Option<SqliteJournal>, Invalid> {
    with_mirror(|_, mirror| Ok(mirror.journal.clone()))
}

/// Copies the runs that `which` gives, and gives them. With no cluster named, it does nothing.
pub(crate) fn copy(
    which: impl FnOnce(&Cluster) -> Result<Vec<RunId>, remuda::JournalError>,
) -> Result<Vec<RunId>, Invalid> {
    let copied = with_mirror(|cluster, mirror| {
        let runs = which(cluster)?;
        mirror.leases.clear();
        mirror.leases = cluster.copy(runs.clone(), &mirror.journal)?;
        Ok(runs)
    });
    Ok(copied?.unwrap_or_default())
}

/// Copies the newest runs, up to so many.
pub(crate) fn copy_newest(count: usize) -> Result<(), Invalid> {
    copy(|cluster| cluster.runs().map(|mut runs| runs.split_off(runs.len().saturating_sub(count))))
        .map(drop)
}

/// Lets this process follow the runs that were copied, and says whether any is under way.
pub(crate) fn attach() -> Result<bool, Invalid> {
    Ok(with_mirror(|_, mirror| Ok(mirror.leases.drain(..).count() > 0))?.unwrap_or(false))
}

/// Has [`journal`] give a copy that is kept, of all runs that servers of `team` have started.
pub(crate) fn keep_served(team: &str) -> Result<(), Invalid> {
    let Some(cluster) = get()? else { return Ok(()) };
    let journal = SqliteJournal::open(copies()?.join(cluster.id()))?;
    cluster.copy_served(team, &journal)?;
    *MIRROR.lock().map_err(Invalid::new)? =
        Some(Mirror { leases: Vec::new(), journal, _folder: None });
    Ok(())
}

/// The engine for `draft`: one that runs here, or else one whose runs the cluster's nodes do.
pub(crate) async fn build(
    stored: &mut Stored,
    draft: Draft,
    prepare: impl FnOnce(Team, &Stored) -> Team,
) -> Result<(Engine, Servers), Invalid> {
    let Some(cluster) = get()? else {
        return stored.overrides.build(draft, |team| prepare(team, stored)).await;
    };
    let place = async |team| prepare(team, stored).placed(cluster, &stored.version()).await;
    let (engine, nodes) = stored.overrides.assemble(draft, place).await?;
    // A node on this machine, or on the same storage, would not know to keep them from its tools.
    let own = stored.protected().filter(|path| **path != stored.path).map(|path| &**path);
    for path in own.chain(keys().map(|path| -> &Path { path })) {
        if let Some(tool) = engine.team().reaches(path) {
            let message = format!("the tool `{tool}` could reach this file from a node");
            return Err(
                Invalid::in_file(path, None, message).hint("keep it outside that tool's folder")
            );
        }
    }
    if !nodes.are_up {
        out::note("note: no node of this team is up, so its runs wait for a `remuda worker`.");
    }
    stored.fingerprints.extend(nodes.secrets);
    Ok((engine, Servers::default()))
}

/// The files that let their reader into the cluster, which no file tool may reach.
pub(crate) fn keys() -> impl Iterator<Item = &'static Path> {
    let of = |address: &'static Address| {
        address.credentials.iter().chain(address.identity.iter().map(|it| &it.1))
    };
    address().into_iter().flat_map(of).map(|path| &**path)
}
