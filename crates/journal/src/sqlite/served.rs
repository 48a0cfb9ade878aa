//! The runs of a server, by tenant. They are kept in the same commits as their events, so a run, its
//! idempotency key and its spend are stored together or not at all.

use std::sync::Arc;

use remuda_types::{ApprovalRequest, Caller, RunId, Text, Usage, Usd, unix_ms};
use rusqlite::{Connection, OptionalExtension, ToSql, params};

use super::{
    RunRow, SqliteJournal, at_most,
    file::Fault,
    runs::{ROW, read_row},
};
use crate::JournalError;

/// A run that was cut off before its input was stored was never accepted, and is nobody's.
const OWNED: &str = "team = :team AND tenant = :tenant AND events > 1";

/// One tenant of the server of one team.
#[derive(Clone, Copy, Debug)]
pub struct Tenancy<'a> {
    /// The team's name.
    pub team: &'a str,
    /// The tenant's name.
    pub tenant: &'a str,
}

/// Which of a tenant's runs to list. Each field that is set narrows the list.
#[derive(Clone, Debug, Default)]
pub struct RunFilter {
    /// This run.
    pub run: Option<RunId>,
    /// Those of this principal.
    pub principal: Option<Text>,
    /// Those that were started with this idempotency key.
    pub key: Option<Text>,
    /// Those of this conversation.
    pub thread: Option<Text>,
    /// Those before this [`ServedRun::place`].
    pub before: Option<i64>,
}

/// A run that a server started.
#[derive(Clone, Debug)]
pub struct ServedRun {
    /// The run in brief. One that has not ended counts as interrupted, since no lease is looked at.
    pub row: RunRow,
    /// Later runs have higher places.
    pub place: i64,
    /// How many events it has.
    pub events: u64,
    /// A hash of the request that started it, if that had an idempotency key.
    pub digest: Option<Text>,
    /// The conversation that it belongs to.
    pub thread: Text,
}

/// A run that should go on without being asked.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Due {
    /// The run.
    pub run: RunId,
    /// Its tenant.
    pub tenant: String,
    /// The held calls that have been decided or have expired. It is empty if the run was cut off.
    pub grounds: String,
}

pub(super) fn begin(connection: &Connection, key: i64, caller: &Caller) -> Result<(), Fault> {
    let (request, digest) = caller.key.as_ref().map(|(key, digest)| (&**key, &**digest)).unzip();
    let update = "UPDATE runs SET tenant = ?, request = ?, digest = ?, thread = coalesce(?, id) WHERE key = ?";
    let values = params![&*caller.tenant, request, digest, caller.thread.as_deref(), key];
    connection.prepare_cached(update)?.execute(values)?;
    Ok(())
}

/// Adds to what the tenant of the run with this `key` has spent, and to what all tenants have.
pub(super) fn charge(connection: &Connection, key: i64, usage: Usage) -> Result<(), Fault> {
    // SQLite's integers are signed, and a provider may claim any count.
    let counts = [
        usage.input_tokens,
        usage.output_tokens,
        usage.model_calls,
        usage.tool_calls,
        usage.usd.nanos,
    ];
    let [input, output, model_calls, tool_calls, nanos] = counts.map(|count| count.min(1 << 60));
    connection
        .prepare_cached(
            "UPDATE spend SET input_tokens = min(input_tokens + ?, 1 << 60),
             output_tokens = min(output_tokens + ?, 1 << 60), model_calls = model_calls + ?,
             tool_calls = tool_calls + ?, nanos = min(nanos + ?, 1 << 60)
             FROM runs WHERE runs.key = ? AND spend.team = runs.team AND runs.tenant IS NOT NULL
             AND spend.tenant IN (runs.tenant, '')",
        )?
        .execute(params![input, output, model_calls, tool_calls, nanos, key])?;
    Ok(())
}

type Values<'a> = Vec<(&'static str, &'a dyn ToSql)>;

impl Tenancy<'_> {
    fn values(&self) -> Values<'_> {
        vec![(":team", &self.team), (":tenant", &self.tenant)]
    }
}

impl RunFilter {
    /// Asks with the condition for this filter, and the values that it names.
    fn with<T>(&self, of: Tenancy<'_>, ask: impl FnOnce(&str, &Values<'_>) -> T) -> T {
        let texts = [
            ("id = :run", ":run", self.run.as_ref().map(|run| &*run.0)),
            ("principal = :principal", ":principal", self.principal.as_deref()),
            ("request = :request", ":request", self.key.as_deref()),
            ("thread = :thread", ":thread", self.thread.as_deref()),
        ];
        // Left to itself, SQLite walks all of a tenant's runs in order rather than sort a few.
        let is_narrow = self.key.is_some() || self.thread.is_some();
        let mut condition = if is_narrow { format!("+{OWNED}") } else { OWNED.into() };
        let mut values = of.values();
        for (term, name, value) in texts.iter().filter(|(.., value)| value.is_some()) {
            condition += &format!(" AND {term}");
            values.push((name, value));
        }
        if let Some(before) = &self.before {
            condition += " AND key < :before";
            values.push((":before", before));
        }
        ask(&condition, &values)
    }
}

impl SqliteJournal {
    /// Up to `limit` of a tenant's runs, newest first.
    pub fn served(
        &self,
        of: Tenancy<'_>,
        filter: &RunFilter,
        limit: usize,
    ) -> Result<Vec<ServedRun>, JournalError> {
        let read = |row: &rusqlite::Row<'_>| {
            Ok(ServedRun {
                row: read_row(row)?,
                place: row.get("key")?,
                events: row.get("events")?,
                digest: row.get::<_, Option<String>>("digest")?.map(Text::from),
                thread: row.get::<_, String>("thread")?.into(),
            })
        };
        filter.with(of, |condition, values| {
            self.query(|connection| {
                let mut select = connection.prepare_cached(&format!(
                    "SELECT {ROW}, key, events, digest, thread FROM runs WHERE {condition}
                     ORDER BY key DESC LIMIT :limit"
                ))?;
                select
                    .query_and_then(
                        &*[values, &[(":limit", &at_most(limit) as _)][..]].concat(),
                        read,
                    )?
                    .collect()
            })
        })
    }

    /// The held calls of a tenant that a person can decide on now, oldest first, each with its place in
    /// that order. Those of a cancelled run are left out, unless the run is only paused.
    pub fn waiting(
        &self,
        of: Tenancy<'_>,
        which: Waiting<'_>,
        limit: usize,
    ) -> Result<Vec<(i64, Arc<ApprovalRequest>)>, JournalError> {
        let (now, limit, mut values) = (unix_ms(), at_most(limit), of.values());
        let (term, value): (_, &dyn ToSql) = match &which {
            Waiting::After(place) => ("approvals.key > :which", place),
            Waiting::Named(id) => ("approvals.id = :which", id),
            Waiting::Unannounced => ("announced = :which", &false),
        };
        values.extend([(":which", value), (":now", &now), (":limit", &limit)]);
        self.query(|connection| {
            let mut select = connection.prepare_cached(&format!(
                "SELECT approvals.key, approvals.request FROM approvals CROSS JOIN runs ON runs.key = run
                 WHERE state = 'held' AND {term} AND {OWNED}
                 AND (status IS NOT 'cancelled' OR reason IS NOT NULL)
                 AND approvals.request ->> 'expires_unix_ms' > :now ORDER BY approvals.key LIMIT :limit"
            ))?;
            let read = |row: &rusqlite::Row<'_>| {
                Ok((row.get(0)?, serde_json::from_str(&row.get::<_, String>(1)?)?))
            };
            select.query_and_then(&*values, read)?.collect()
        })
    }

    /// Whether a tenant has ever had a held call with this id.
    pub fn was_held(&self, of: Tenancy<'_>, id: &str) -> Result<bool, JournalError> {
        let mut values = of.values();
        values.push((":id", &id));
        self.query(|connection| {
            let select = format!(
                "SELECT 1 FROM approvals JOIN runs ON runs.key = run WHERE approvals.id = :id AND {OWNED}"
            );
            Ok(connection.prepare_cached(&select)?.exists(&*values)?)
        })
    }

    /// Notes that a webhook has been told of a held call.
    pub fn note_announced(&self, id: &str) -> Result<(), JournalError> {
        let update = "UPDATE approvals SET announced = 1 WHERE id = ?";
        self.transact(|connection| Ok(connection.execute(update, [id]).map(drop)?))
    }

    /// The served runs of `team` that were cut off, or whose wait for a person is over, oldest first.
    /// Those that are under way are among them.
    pub fn due(&self, team: &str) -> Result<Vec<Due>, JournalError> {
        self.query(|connection| {
            let mut select = connection.prepare_cached(
                "SELECT id, tenant, '', key FROM runs INDEXED BY runs_cut_off WHERE team = ?1 AND events > 1
                 AND tenant IS NOT NULL AND (status IS NULL OR reason = 'shutdown')
                 AND (status IS NULL OR status = 'cancelled')
                 UNION ALL
                 SELECT runs.id, tenant, group_concat(approvals.id), runs.key
                 FROM approvals CROSS JOIN runs ON runs.key = run
                 WHERE state IN ('held', 'answered') AND team = ?1 AND tenant IS NOT NULL AND status = 'waiting'
                 AND (state = 'answered' OR approvals.request ->> 'expires_unix_ms' <= ?2)
                 GROUP BY runs.key ORDER BY 4",
            )?;
            let read = |row: &rusqlite::Row<'_>| {
                let run = RunId(row.get::<_, String>(0)?.into());
                Ok(Due { run, tenant: row.get(1)?, grounds: row.get(2)? })
            };
            select.query_and_then(params![team, unix_ms()], read)?.collect()
        })
    }

    /// The newest served run of `team` that may yet go on.
    pub fn newest_unfinished(&self, team: &str) -> Result<Option<RunId>, JournalError> {
        let select = "SELECT id FROM runs WHERE +team = ? AND tenant IS NOT NULL AND events > 1
             AND (status IS NULL OR status IN ('waiting', 'stopped') OR reason IN ('paused', 'shutdown'))
             ORDER BY key DESC LIMIT 1";
        let id = self.query(|connection| {
            Ok(connection.query_row(select, [team], |row| row.get::<_, String>(0)).optional()?)
        })?;
        Ok(id.map(|id| RunId(id.into())))
    }

    /// Has a tenant's spend counted in periods of `per_ms`, and starts each count again whose period is
    /// over. A new length starts from the highest count so far, so that changing it frees nothing.
    /// The tenant `""` is all tenants together.
    pub fn begin_period(
        &self,
        of: Tenancy<'_>,
        per_ms: u64,
        now_unix_ms: u64,
    ) -> Result<(), JournalError> {
        let renew = "UPDATE spend SET since = ?3 - ?3 % per, input_tokens = 0, output_tokens = 0,
             model_calls = 0, tool_calls = 0, nanos = 0 WHERE team = ?1 AND tenant = ?2 AND since + per <= ?3";
        let add = "INSERT OR IGNORE INTO spend SELECT ?1, ?2, ?4, ?3 - ?3 % ?4, ifnull(max(input_tokens), 0),
             ifnull(max(output_tokens), 0), ifnull(max(model_calls), 0), ifnull(max(tool_calls), 0),
             ifnull(max(nanos), 0) FROM spend WHERE team = ?1 AND tenant = ?2";
        self.transact(|connection| {
            connection.execute(renew, params![of.team, of.tenant, now_unix_ms])?;
            connection.execute(add, params![of.team, of.tenant, now_unix_ms, per_ms])?;
            Ok(())
        })
    }

    /// What a tenant has spent in its period of `per_ms`.
    pub fn spent(&self, of: Tenancy<'_>, per_ms: u64) -> Result<Usage, JournalError> {
        self.query(|connection| {
            let mut select = connection.prepare_cached(
                "SELECT input_tokens, output_tokens, model_calls, tool_calls, nanos FROM spend
                 WHERE team = ? AND tenant = ? AND per = ?",
            )?;
            let (input_tokens, output_tokens, model_calls, tool_calls, nanos) =
                select.query_row((of.team, of.tenant, per_ms), |row| row.try_into())?;
            let (usd, rest) = (Usd { nanos }, Usage::default());
            Ok(Usage { input_tokens, output_tokens, model_calls, tool_calls, usd, ..rest })
        })
    }
}

/// Which of a tenant's held calls to list.
#[derive(Clone, Copy, Debug)]
pub enum Waiting<'a> {
    /// Those after this place. Places start at 1.
    After(i64),
    /// The one with this id.
    Named(&'a str),
    /// Those that no webhook has been told of.
    Unannounced,
}
