//! The state directory, and the journal in it.

use std::{
    env,
    ffi::OsString,
    path::{Path, PathBuf},
};

use etcetera::BaseStrategy;
use remuda::{RunId, SqliteJournal};
use remuda_team::printable;

use crate::{cluster, exit::Invalid};

pub(crate) fn directory(given: Option<OsString>) -> Option<PathBuf> {
    given.filter(|path| !path.is_empty()).map(PathBuf::from).or_else(|| {
        let user = etcetera::choose_base_strategy().ok()?;
        Some(user.state_dir().unwrap_or_else(|| user.data_dir()).join("remuda"))
    })
}

/// The journal, made if there is none.
pub(crate) fn open(state: Option<&Path>) -> Result<SqliteJournal, Invalid> {
    open_or(state, "name another directory with --state, or add --no-journal to keep no record")
}

/// The same, with this `hint` if it cannot be.
pub(crate) fn open_or(state: Option<&Path>, hint: &str) -> Result<SqliteJournal, Invalid> {
    if let Some(mirror) = cluster::journal()? {
        return Ok(mirror);
    }
    let opened = match state {
        Some(state) => SqliteJournal::open(state).map_err(Invalid::new),
        None => Err(Invalid::new("there is no home directory to keep the journal in")),
    };
    opened.map_err(|invalid| invalid.hint(hint))
}

/// The journal, if any run has been stored.
pub(crate) fn existing(state: Option<&Path>) -> Result<Option<SqliteJournal>, Invalid> {
    match cluster::journal()? {
        None => Ok(state.map(SqliteJournal::existing).transpose()?.flatten()),
        mirror => Ok(mirror),
    }
}

/// The journal, for a command that is about `what` in it.
pub(crate) fn holding(state: Option<&Path>, what: &str) -> Result<SqliteJournal, Invalid> {
    existing(state)?.ok_or_else(|| {
        let place = state.map_or("the state directory".into(), Path::to_string_lossy);
        Invalid::new(format_args!("there is no {what}: {place} has no journal"))
    })
}

/// The run that a whole id, a part of one or `last` names.
pub(crate) fn find(state: Option<&Path>, run: &str) -> Result<(SqliteJournal, RunId), Invalid> {
    let journal = holding(state, &format!("run {run}"))?;
    let run = match &cluster::copy(|cluster| cluster.named(run))?[..] {
        [only] => journal.find(&only.0)?,
        _ => journal.find(run)?,
    };
    Ok((journal, run))
}

/// A command that can be pasted into the same shell, with `--state` if it would need that.
pub(crate) fn command(state: Option<&Path>, words: &str) -> String {
    if let Some(address) = cluster::address() {
        let is_implied = env::var("REMUDA_NATS").is_ok_and(|urls| urls == address.urls);
        let flag = (!is_implied)
            .then(|| format!(" --nats {}", shlex::try_quote(&address.shown()).unwrap_or_default()));
        return printable(&format!("remuda {words}{}", flag.unwrap_or_default()));
    }
    let implied = directory(env::var_os("REMUDA_STATE"));
    let flag = state.filter(|&state| Some(state) != implied.as_deref()).map(|state| {
        let whole = std::path::absolute(state).unwrap_or_else(|_| state.into());
        format!(" --state {}", shlex::try_quote(&whole.to_string_lossy()).unwrap_or_default())
    });
    printable(&format!("remuda {words}{}", flag.unwrap_or_default()))
}
