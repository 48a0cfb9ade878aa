//! What every journal promises, and what one on disk adds.

use std::thread;

use super::*;
use crate::MemoryJournal;

#[tokio::test]
async fn both_journals_keep_the_contract() {
    let memory = MemoryJournal::default();
    let hand_in = |call: &str| memory.answer(&id("first"), call, yes());
    keeps_the_contract(&memory, every_kind(), ("a2", hand_in)).await;
    let state = State::new();
    let hand_in = |call: &str| drop(state.open().answer(&[call.into()], yes()).unwrap());
    keeps_the_contract(&state.open(), every_kind(), ("a2", hand_in)).await;
    keeps_labels(&state.open()).await;
    keeps_labels(&crate::MemoryLabels::default()).await;
    assert!(state.files().keys().eq(["journal.sqlite"]));
}

#[test]
#[expect(clippy::disallowed_methods, reason = "the writer's thread keeps real time")]
fn events_that_nobody_waits_for_are_stored_and_their_queue_is_bounded() {
    let state = State::new();
    let (journal, reader, run) = (state.open(), state.open(), id("run"));
    journal.append(&run, &event(0, note("")));
    let stored = |_| {
        thread::sleep(Duration::from_millis(5));
        !reader.read(&run, 0, 1).unwrap().is_empty()
    };
    assert!((0..4000).any(stored));

    let (busy, shared) = (state.sql(), std::sync::atomic::AtomicU64::new(0));
    let appended = || shared.load(std::sync::atomic::Ordering::Relaxed);
    busy.execute_batch("BEGIN IMMEDIATE").unwrap();
    thread::scope(|scope| {
        scope.spawn(|| {
            for seq in 1..=140_000 {
                journal.append(&run, &event(seq, EventKind::WritingUp));
                shared.store(seq, std::sync::atomic::Ordering::Relaxed);
            }
        });
        let mut before = 0;
        while appended() < 65_536 || std::mem::replace(&mut before, appended()) != before {
            thread::sleep(Duration::from_millis(50));
        }
        busy.execute_batch("COMMIT").unwrap();
        assert!(before <= 2 * 65_536, "{before}");
    });
    drop(journal);
    assert_eq!(reader.read(&run, 140_000, 9).unwrap().len(), 1);
}

#[tokio::test]
async fn a_failed_commit_is_the_last_of_its_run_until_that_is_leased_again() {
    let state = State::new();
    let journal = state.open();
    store(&journal, "run", 0, [note("kept")]).await.unwrap();
    let fail =
        "CREATE TRIGGER fail BEFORE INSERT ON events BEGIN SELECT raise(ABORT, 'no room'); END";
    state.sql().execute_batch(fail).unwrap();
    let failure = format!("{} could not be written: no room", state.file().display());
    refused(store(&journal, "run", 1, [note("lost")]).await, &failure);
    state.sql().execute_batch("DROP TRIGGER fail").unwrap();
    refused(store(&journal, "run", 2, [note("later")]).await, &failure);
    refused(journal.acknowledge(&id("run")).await, &failure);

    let (gap, other) = tokio::join!(
        store(&journal, "gap", 1, [note("")]),
        store(&journal, "other", 0, [note("")])
    );
    refused(gap, "gave event 1 where 0 was due");
    other.unwrap();
    let _lease = journal.lease(&id("run")).unwrap();
    store(&journal, "run", 1, [note("again")]).await.unwrap();
    assert_eq!(scanned(&journal, "run").unwrap().len(), 2);

    state.sql().execute_batch("PRAGMA user_version = 99").unwrap();
    refused(store(&journal, "run", 2, [note("")]).await, "newer");
}

#[test]
fn many_create_and_write_one_journal_at_once_and_probes_fail_no_lease() {
    let state = State::new();
    thread::scope(|scope| {
        for writer in 0..8 {
            let state = &state;
            scope.spawn(move || {
                let (journal, run) = (state.open(), id(&format!("run{writer}")));
                for seq in 0..20 {
                    let _lease = journal.lease(&run).unwrap();
                    journal.append(&run, &event(seq, note("")));
                    journal.runs(9).unwrap();
                }
                assert_eq!(scanned(&journal, &run.0).unwrap().len(), 20);
            });
        }
    });
    assert_eq!(state.open().runs(99).unwrap().len(), 8);
}

#[cfg(unix)]
#[tokio::test]
async fn only_the_owner_can_read_it_and_no_file_is_made_needlessly() {
    use std::os::unix::fs::PermissionsExt;

    let state = State::new();
    let inner = state.0.path().join("inner");
    assert!(SqliteJournal::existing(&inner).unwrap().is_none() && !inner.exists());
    let journal = SqliteJournal::open(&inner).unwrap();
    for run in ["", "..", "../out", "/out", "a/b", "a\0", &"a".repeat(300)] {
        refused(journal.lease(&id(run)), "is not the id of a run");
    }
    fs::write(inner.join("killed.remuda-lease"), "").unwrap();
    let _lease = journal.lease(&id("run")).unwrap();
    store(&journal, "run", 0, [note("")]).await.unwrap();
    let mode = |path: &std::path::Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    let modes: Vec<_> = fs::read_dir(&inner).unwrap().map(|e| mode(&e.unwrap().path())).collect();
    assert_eq!((mode(&inner), modes), (0o700, vec![0o600; 4]));
}
