//! Old formats, and files that must be refused.

use super::*;
use crate::sqlite::file::{STEPS, migrate};

#[tokio::test]
async fn format_1_opens_and_has_every_kind_of_event() {
    let kinds = every_kind();
    let stored = serde_json::to_string(&kinds).unwrap();
    // The error lists all kinds that there are.
    let error = serde_json::from_str::<EventKind>("\"?\"").unwrap_err().to_string();
    let names: Vec<_> = error.split('`').skip(3).step_by(2).collect();
    assert!(names.contains(&"run_started") && names.contains(&"run_finished"), "{error}");
    for name in names {
        assert!(stored.contains(&format!("\"{name}\"")), "tests/format1.sql has no {name}");
    }

    // Its other tables are what these events would make of them today.
    let (old, new) = (State::of_format_1(), State::new());
    let (old, new) = (old.open(), new.open());
    store(&new, "first", 0, kinds).await.unwrap();
    let [old, new] = [old, new].map(|journal| {
        let row = crate::RunRow { updated_unix_ms: 0, ..journal.runs(9).unwrap().remove(0) };
        (row, journal.held(None).unwrap(), journal.session(&id("first")).unwrap())
    });
    assert_eq!(old, new);
    assert_eq!((new.0.usage.tokens(), new.1.len(), new.2.unix_ms), (125, 1, 2000));
}

#[test]
fn a_migration_takes_all_of_its_steps_or_none() {
    let state = State::of_format_1();
    let (connection, add) = (state.sql(), "ALTER TABLE runs ADD COLUMN more INTEGER DEFAULT 7");
    let number = |sql| connection.query_row(sql, [], |row| row.get::<_, usize>(0)).ok();
    let seen = || (number("PRAGMA user_version"), number("SELECT more FROM runs"));
    assert!(migrate(&connection, &[STEPS, &[add, "nonsense"]].concat()).is_err());
    assert_eq!(seen(), (Some(1), None));
    for _ in 0..2 {
        migrate(&connection, &[STEPS, &[add]].concat()).unwrap();
        assert_eq!(seen(), (Some(STEPS.len() + 1), Some(7)));
    }
}

#[test]
fn a_damaged_or_newer_file_is_refused_and_left_as_it_is() {
    enum Harm {
        Bytes(fn(&mut Vec<u8>)),
        Sql(String),
    }
    let sql = |sql: &str| Harm::Sql(sql.into());
    let lines = |lines: &str| {
        let checksum = crc32fast::hash(lines.as_bytes());
        sql(&format!("UPDATE events SET lines = '{lines}', checksum = {checksum} WHERE first = 10"))
    };
    let cases = [
        (Harm::Bytes(|file| *file = b"x".into()), "is damaged"),
        (Harm::Bytes(|file| file.fill(b'x')), "not a database"),
        (Harm::Bytes(|file| file.truncate(8192)), "is damaged"),
        (Harm::Bytes(|file| file.truncate(file.len() - 9)), "cut short"),
        (Harm::Bytes(|file| file[4096..8192].fill(0xff)), "is damaged"),
        (sql("PRAGMA application_id = 0; PRAGMA user_version = 0"), "another program's"),
        (sql("PRAGMA application_id = 7"), "another program's"),
        (sql("PRAGMA user_version = 99"), "its format, 99, is newer"),
        (sql("UPDATE events SET lines = replace(lines, ':20,', ':21,')"), "has changed"),
        (lines("{}"), "event 10 of the run first cannot be read"),
        (sql("DELETE FROM events WHERE first = 0"), "event 0 of the run first is missing"),
        (sql("DELETE FROM events WHERE first = 10"), "event 10 of the run first is missing"),
        (sql("DELETE FROM events WHERE first = 20"), "event 20 of the run first is missing"),
    ];
    for (harm, phrase) in cases {
        let state = State::of_format_1();
        match harm {
            Harm::Sql(sql) => state.sql().execute_batch(&sql).unwrap(),
            Harm::Bytes(change) => {
                let mut file = fs::read(state.file()).unwrap();
                change(&mut file);
                fs::write(state.file(), file).unwrap();
            }
        }
        let before = state.files();
        let resume = |journal: SqliteJournal| {
            let _lease = journal.lease(&id("first"))?;
            scanned(&journal, "first")
        };
        refused(SqliteJournal::open(&state.0).and_then(resume), phrase);
        refused(SqliteJournal::existing(&state.0).map(Option::unwrap).and_then(resume), phrase);
        assert!(state.files() == before, "{phrase}: {:?}", state.files().keys());
    }
}

#[test]
fn the_log_of_a_killed_newer_version_is_not_folded_in() {
    let state = State::of_format_1();
    let killed = state.sql();
    killed
        .set_db_config(rusqlite::config::DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)
        .unwrap();
    killed.execute_batch("PRAGMA user_version = 99").unwrap();
    drop(killed);
    let before = state.files();
    refused(SqliteJournal::open(&state.0), "newer");
    for name in ["journal.sqlite", "journal.sqlite-wal"] {
        assert!(state.files()[name] == before[name], "{name}");
    }
}
