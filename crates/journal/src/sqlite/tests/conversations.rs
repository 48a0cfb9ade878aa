use std::time::Duration;

use remuda_types::{EventKind, Label, Message, Status};
use serde_json::json;

use super::{State, end, every_kind, refused, scanned, store};
use crate::SqliteJournal;

/// The events of a run that starts from these turns, each of about 4 KB.
fn following(kinds: &[EventKind], turns: &[&str]) -> Vec<EventKind> {
    let say = |turn: &&str| Message::User(format!("<{turn}>\n\"é\"{}", ".".repeat(4000)).into());
    let messages: Vec<_> = turns.iter().map(say).collect();
    let carrying = kinds.iter().cloned().filter_map(|mut kind| {
        let messages = messages.clone();
        match &mut kind {
            EventKind::TaskSent { history, .. } => *history = messages,
            EventKind::InputQueued { assignment, .. } => {
                let earlier = json!({"run": "before", "messages": messages, "label": Label::CLEAN});
                assignment.earlier = serde_json::from_value(earlier).unwrap();
            }
            _ => return None,
        }
        Some(kind)
    });
    carrying.collect()
}

fn kinds_of(journal: &SqliteJournal, run: &str) -> Vec<EventKind> {
    scanned(journal, run).unwrap().into_iter().map(|event| event.kind).collect()
}

#[tokio::test]
async fn a_chain_stores_each_turn_once_and_every_run_reads_back_whole() {
    let (state, kinds) = (State::new(), every_kind());
    let (journal, names) = (state.open(), (0..40).map(|n| n.to_string()).collect::<Vec<_>>());
    let turns: Vec<_> = names.iter().map(String::as_str).collect();
    for (at, run) in turns.iter().enumerate() {
        store(&journal, run, 0, following(&kinds, &turns[..=at])).await.unwrap();
    }
    for (at, run) in turns.iter().enumerate() {
        let stored = following(&kinds, &turns[..=at]);
        assert!(stored.len() >= 2 && kinds_of(&journal, run) == stored, "{run}");
    }
    let dots = "SELECT sum(length(lines) - length(replace(lines, '....', ''))) FROM
                (SELECT lines FROM events UNION ALL SELECT lines FROM conversations)";
    assert_eq!(state.sql().query_row(dots, [], |row| row.get(0)), Ok(40 * 4000));
}

#[tokio::test]
async fn pruning_erases_the_turns_that_no_other_run_starts_from() {
    let (state, kinds) = (State::new(), every_kind());
    let journal = state.open();
    for (run, turns) in [("a", &["root"][..]), ("b", &["root", "gone"])] {
        let events = following(&kinds, turns).into_iter().chain([end(Status::Completed)]);
        store(&journal, run, 0, events).await.unwrap();
    }
    let unfinished = following(&kinds, &["root", "kept"]);
    store(&journal, "c", 0, unfinished.clone()).await.unwrap();
    let left = || {
        let bytes: Vec<_> = state.files().into_values().flatten().collect();
        ["<root>", "<gone>", "<kept>"].map(|turn| String::from_utf8_lossy(&bytes).contains(turn))
    };
    assert_eq!(journal.prune(Duration::ZERO, false).unwrap(), 2);
    assert!(kinds_of(&journal, "c") == unfinished);
    assert_eq!(left(), [true, false, true]);
    journal.prune(Duration::ZERO, true).unwrap();
    assert_eq!(left(), [false; 3]);
}

#[tokio::test]
async fn a_run_whose_conversation_was_changed_is_refused() {
    let kinds = every_kind();
    for damage in [
        "UPDATE conversations SET lines = replace(lines, 'root', 'toor')",
        "DELETE FROM conversations WHERE parent IS NULL",
        "DELETE FROM conversations",
        "UPDATE conversations SET parent = key",
    ] {
        let state = State::new();
        let journal = state.open();
        store(&journal, "a", 0, following(&kinds, &["root"])).await.unwrap();
        store(&journal, "b", 0, following(&kinds, &["root", "more"])).await.unwrap();
        state.sql().execute_batch(damage).unwrap();
        refused(scanned(&journal, "b"), "event 0 of the run b has lost its conversation");
    }
}
