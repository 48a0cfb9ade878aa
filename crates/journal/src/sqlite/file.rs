//! The database file: making it, knowing it for ours, and bringing its format up to date.

use std::{
    fs, io,
    path::{Path, PathBuf},
    time::Duration,
};

use rusqlite::{
    Connection, ErrorCode, OpenFlags, Transaction, TransactionBehavior, config::DbConfig,
};

use super::leases::Gate;
use crate::JournalError;

/// Step `n` turns format `n` into format `n + 1`. A step that has been released never changes.
pub(super) const STEPS: &[&str] = &[include_str!("format1.sql")];
/// "Rmda".
const APPLICATION: i32 = 0x526d_6461;
/// Up to this size, all pages are checked on opening. Beyond it, damage is found where it is read.
const CHECKED_BYTES: u64 = 4 << 20;
/// About ten minutes. The looks are frequent because a busy writer leaves only short gaps.
const BUSY_LOOKS: i32 = 600_000;
const BUSY_PAUSE: Duration = Duration::from_millis(1);

/// What went wrong, before it is put into words with the journal's path.
#[derive(Debug, thiserror::Error)]
pub(super) enum Fault {
    #[error("{0}")]
    Sqlite(#[from] rusqlite::Error),
    #[error("{0}")]
    Io(#[from] io::Error),
    #[error("{0}")]
    Json(#[from] serde_json::Error),
    #[error("{0}")]
    Damaged(String),
    /// The file is sound, and is not one that this version may use.
    #[error("{0}")]
    Unfit(String),
    /// The journal is well, and what was asked of it cannot be done.
    #[error("{0}")]
    Refused(String),
}

#[derive(Clone)]
pub(super) struct File {
    directory: PathBuf,
    path: PathBuf,
}

impl File {
    pub(super) fn within(state: &Path) -> Self {
        // Connections are opened later too, when the working directory may be another.
        let directory = std::path::absolute(state).unwrap_or_else(|_| state.into());
        Self { path: directory.join("journal.sqlite"), directory }
    }

    pub(super) fn directory(&self) -> &Path {
        &self.directory
    }

    /// Says that the journal could not be `done`, such as "read".
    pub(super) fn error(&self, done: &str, fault: Fault) -> JournalError {
        let path = self.path.display();
        let (code, misread) = match &fault {
            Fault::Sqlite(error) => (
                error.sqlite_error_code(),
                matches!(
                    error,
                    rusqlite::Error::FromSqlConversionFailure(..)
                        | rusqlite::Error::InvalidColumnType(..)
                        | rusqlite::Error::IntegralValueOutOfRange(..)
                ),
            ),
            other => (None, matches!(other, Fault::Damaged(_) | Fault::Json(_))),
        };
        let damaged =
            misread || matches!(code, Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase));
        JournalError(match fault {
            Fault::Refused(why) => why,
            _ if damaged => format!(
                "the journal {path} is damaged, and was left as it is: {fault}. Restore it, or use another state directory"
            ),
            _ if code == Some(ErrorCode::SystemIoFailure) => format!(
                "the journal {path} could not be {done}: {fault} (the disk may be full, or a limit on file size reached)"
            ),
            _ => format!("the journal {path} could not be {done}: {fault}"),
        })
    }

    pub(super) fn create(&self) -> Result<Connection, Fault> {
        let mut directories = fs::DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut directories, 0o700);
        directories.recursive(true).create(&self.directory)?;
        let _gate = Gate::enter(&self.directory)?;
        // SQLite gives its log the mode of this file. It is never opened here once it exists, because
        // closing it would drop the locks of this process's connections.
        if !self.path.try_exists()? {
            remove_if_present(&self.log())?;
            private().create_new(true).open(&self.path)?;
        }
        let (connection, _) = self.inspect()?;
        // Also for a copy that was made without a log, in which a reader would hold the writer up.
        connection.pragma_update(None, "journal_mode", "wal")?;
        migrate(&connection, STEPS)?;
        Ok(connection)
    }

    pub(super) fn existing(&self) -> Result<Option<Connection>, Fault> {
        if !self.path.try_exists()? {
            return Ok(None);
        }
        let _gate = Gate::enter(&self.directory)?;
        let (connection, format) = self.inspect()?;
        if format == 0 {
            return Ok(None);
        }
        migrate(&connection, STEPS)?;
        Ok(Some(connection))
    }

    /// Connects, and gives the file's format unless it is to be refused. It writes nothing.
    fn inspect(&self) -> Result<(Connection, usize), Fault> {
        let (logged, bytes) = (self.has_log(), fs::metadata(&self.path)?.len());
        // SQLite would take a cut file for a new one, or fill it up with zeros.
        // With a log, the last page may be one that a full disk cut off and that the log still has.
        let is_cut = if logged || self.has_log() { bytes < 512 } else { bytes % 512 != 0 };
        if is_cut {
            return Err(Fault::Damaged("it is cut short, or is not a database".into()));
        }
        let connection = self.reader()?;
        let format = format(&connection, STEPS.len())?;
        if bytes <= CHECKED_BYTES {
            let found: String =
                connection.query_row("PRAGMA quick_check(1)", [], |row| row.get(0))?;
            if found != "ok" {
                return Err(Fault::Damaged(found.replace('\n', " ")));
            }
        }
        Ok((connection, format))
    }

    /// A connection that does not fold an earlier process's log into a file that may prove damaged.
    pub(super) fn reader(&self) -> Result<Connection, Fault> {
        self.connect(self.has_log())
    }

    pub(super) fn writer(&self) -> Result<Connection, Fault> {
        self.connect(false)
    }

    #[expect(clippy::disallowed_methods, reason = "another process ends its write in real time")]
    fn connect(&self, keep_log: bool) -> Result<Connection, Fault> {
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let mut connection = Connection::open_with_flags(&self.path, flags)?;
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, keep_log)?;
        connection.busy_handler(Some(|looks: i32| {
            std::thread::sleep(BUSY_PAUSE);
            looks < BUSY_LOOKS
        }))?;
        connection.execute_batch(
            "PRAGMA synchronous = full; PRAGMA fullfsync = on; PRAGMA secure_delete = on;
             PRAGMA trusted_schema = off; PRAGMA journal_size_limit = 16777216;",
        )?;
        Ok(connection)
    }

    fn log(&self) -> PathBuf {
        self.path.with_extension("sqlite-wal")
    }

    fn has_log(&self) -> bool {
        fs::metadata(self.log()).is_ok_and(|log| log.len() > 0)
    }
}

fn remove_if_present(path: &Path) -> io::Result<()> {
    fs::remove_file(path)
        .or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

/// Options for writing a file that only its owner may read.
pub(super) fn private() -> fs::OpenOptions {
    let mut options = fs::OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.write(true);
    options
}

/// The file's format, which is 0 while it is empty.
fn format(connection: &Connection, newest: usize) -> Result<usize, Fault> {
    let (application, format, has_tables): (i32, i32, bool) = connection
        .prepare_cached(
            "SELECT application_id, user_version, EXISTS (SELECT 1 FROM sqlite_schema)
             FROM pragma_application_id, pragma_user_version",
        )?
        .query_row([], |row| row.try_into())?;
    match (application, usize::try_from(format)) {
        (0, Ok(0)) if !has_tables => Ok(0),
        (APPLICATION, Ok(format)) if format > newest => Err(Fault::Unfit(format!(
            "its format, {format}, is newer than this version of Remuda knows ({newest}). It was left as it is: upgrade Remuda, or use another state directory"
        ))),
        (APPLICATION, Ok(format @ 1..)) => Ok(format),
        _ => Err(Fault::Unfit("it is another program's database, and was left as it is".into())),
    }
}

/// Takes the steps that the file lacks: all of them, or none.
pub(super) fn migrate(connection: &Connection, steps: &[&str]) -> Result<(), Fault> {
    if format(connection, steps.len())? == steps.len() {
        return Ok(());
    }
    let transaction = Transaction::new_unchecked(connection, TransactionBehavior::Immediate)?;
    for step in steps.iter().skip(format(connection, steps.len())?) {
        transaction.execute_batch(step)?;
    }
    transaction.pragma_update(None, "application_id", APPLICATION)?;
    transaction.pragma_update(None, "user_version", steps.len())?;
    Ok(transaction.commit()?)
}

/// Begins to write, unless a newer version has changed the format since the file was opened.
pub(super) fn begin(connection: &Connection) -> Result<Transaction<'_>, Fault> {
    let transaction = Transaction::new_unchecked(connection, TransactionBehavior::Immediate)?;
    // The whole check costs too much for every commit.
    let mut version = connection.prepare_cached("PRAGMA user_version")?;
    if version.query_row([], |row| row.get(0)) != Ok(STEPS.len()) {
        format(connection, STEPS.len())?;
    }
    Ok(transaction)
}
