//! Runs and held calls, as commands list, answer and prune them.

use super::*;

#[tokio::test]
async fn runs_are_listed_newest_first_and_found_by_a_part_of_their_id() {
    let state = State::new();
    let (journal, other) = (state.open(), state.open());
    refused(other.find("last"), "there is no run");
    let _leases = ["ab-1", "cd-3"].map(|run| journal.lease(&id(run)).unwrap());
    for (run, kind) in [("ab-1", end(Status::Failed)), ("ab-12", note("")), ("cd-3", note(""))] {
        store(&journal, run, 0, [kind]).await.unwrap();
    }
    let listed = |limit| {
        let rows = other.runs(limit).unwrap();
        rows.iter().map(|row| format!("{} {}", row.run, row.status)).collect::<Vec<_>>()
    };
    assert_eq!(listed(usize::MAX), ["cd-3 running", "ab-12 interrupted", "ab-1 failed"]);
    assert_eq!(listed(1), ["cd-3 running"]);
    for (text, run) in [("ab-1", "ab-1"), ("12", "ab-12"), (" C ", "cd-3"), ("last", "cd-3")] {
        assert_eq!(other.find(text).unwrap(), id(run));
    }
    for (text, why) in [("ab", "more than one"), ("%", "no run"), ("b-", "no run"), ("", "empty")] {
        refused(other.find(text), why);
    }
}

#[tokio::test]
async fn answers_are_handed_in_all_or_none_and_used_once() {
    let (state, mut kinds, run) = (State::new(), every_kind(), id("first"));
    let journal = state.open();
    let asked = kinds.iter().find(|kind| matches!(kind, EventKind::ApprovalRequested { .. }));
    let mut late = asked.unwrap().clone();
    if let EventKind::ApprovalRequested { request, .. } = &mut late {
        let request = Arc::make_mut(request);
        (request.id, request.expires_unix_ms) = ("a3".into(), 1);
    }
    kinds.push(late);
    let count = kinds.len() as u64;
    store(&journal, "first", 0, kinds).await.unwrap();
    let answer = |other: &str| journal.answer(&["a2".into(), other.into()], yes());
    for (other, why) in [
        ("a0", "a0 has been decided"),
        ("a1", "a1 was withdrawn"),
        ("a3", "a3 has expired"),
        ("a4", "no held call a4"),
    ] {
        refused(answer(other), why);
        assert!(!journal.answered(&run).unwrap());
    }
    assert_eq!(journal.held(Some(&id("other"))).unwrap(), []);
    let held = journal.held(Some(&run)).unwrap();
    assert_eq!(answer("a2").unwrap(), held);
    refused(answer("a2"), "a2 has been decided");
    assert!(journal.answered(&run).unwrap() && journal.held(None).unwrap().is_empty());
    let used = EventKind::ApprovalDecided { call: 2, id: "a2".into(), answer: yes() };
    store(&journal, "first", count, [used]).await.unwrap();
    assert!(!journal.answered(&run).unwrap());
}

#[tokio::test]
async fn pruning_erases_old_runs_that_nobody_needs_and_frees_their_space() {
    use Status::{Cancelled, Completed, Failed, Stopped, Waiting};

    let state = State::of_format_1();
    let journal = state.open();
    let _lease = journal.lease(&id("leased")).unwrap();
    let mut runs =
        [Completed, Failed, Cancelled, Waiting, Stopped].map(|s| (s.as_str(), end(s))).to_vec();
    let aside = |why: &str| EventKind::RunFinished {
        status: Cancelled,
        reason: Some(why.into()),
        detail: None,
    };
    runs.extend([crate::PAUSED, crate::SHUTDOWN].map(|why| (why, aside(why))));
    runs.extend([("leased", end(Completed)), ("killed", note(""))]);
    for seq in 0..10 {
        for (run, last) in &runs {
            let text = note(&format!("secret-{run} ").repeat(1 << seq));
            store(&journal, run, seq, [if seq < 9 { text } else { last.clone() }]).await.unwrap();
        }
    }
    let bytes = || state.files().into_values().flatten().collect::<Vec<_>>();
    let left = || {
        let text = String::from_utf8_lossy(&bytes()).into_owned();
        let names = runs.iter().map(|(run, _)| *run);
        names.filter(|run| text.contains(&format!("secret-{run}"))).collect::<Vec<_>>()
    };
    let before = bytes().len();
    assert_eq!(journal.prune(Duration::MAX, true).unwrap(), 0);
    assert_eq!(journal.prune(Duration::from_secs(3600), false).unwrap(), 0);
    assert_eq!(journal.prune(Duration::ZERO, false).unwrap(), 3);
    assert_eq!(left(), ["waiting", "stopped", "paused", "shutdown", "leased", "killed"]);
    assert_eq!(journal.prune(Duration::ZERO, true).unwrap(), 6);
    assert_eq!((left(), journal.held(None).unwrap()), (vec!["leased"], vec![]));
    assert_eq!(scanned(&journal, "leased").unwrap().len(), 10);
    assert!(bytes().len() < before / 4 && state.files()["journal.sqlite"].len() < 128_000);
}

#[test]
fn a_copy_without_a_log_gets_one_and_a_reader_is_not_held_up_by_a_waiting_write() {
    let state = State::of_format_1();
    state.sql().pragma_update(None, "journal_mode", "delete").unwrap();
    let (journal, other) = (state.open(), state.sql());
    let mode = other.query_row("PRAGMA journal_mode", [], |row| row.get::<_, String>(0));
    assert_eq!(mode.unwrap(), "wal");

    other.execute_batch("BEGIN IMMEDIATE").unwrap();
    std::thread::scope(|scope| {
        let noting = scope.spawn(|| journal.note_exported(&id("first"), u64::from(u32::MAX)));
        while !journal.0.changes.is_locked() {
            std::thread::yield_now();
        }
        assert_eq!(journal.completed("nobody", usize::MAX).unwrap(), []);
        assert!(!noting.is_finished());
        other.execute_batch("COMMIT").unwrap();
    });
    assert_eq!(journal.exported(&id("first")), u64::from(u32::MAX));
}
