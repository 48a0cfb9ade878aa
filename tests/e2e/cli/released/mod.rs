//! What each release stored goes on in this version. A release's folder never changes.

use std::sync::Arc;

use remuda::{Journal, RunId, SqliteJournal};

use super::{Folder, assert_holds};

/// `events.jsonl` is a run of that team up to its held call, with `{folder}` for where it ran.
#[test]
fn a_held_run_of_0_1_0_is_read_resumed_and_undone() {
    let folder = Folder::with(include_str!("0.1.0/team.yaml"));
    folder.write("notes/note.txt", "A note.\n");
    folder.write("out/first.txt", "teal");
    let place = folder.path("").canonicalize().unwrap();
    let events = include_str!("0.1.0/events.jsonl").replace("{folder}", place.to_str().unwrap());
    let journal = SqliteJournal::open(folder.path("state")).unwrap();
    for line in events.lines() {
        journal.append(&RunId("stored".into()), &Arc::new(serde_json::from_str(line).unwrap()));
    }
    drop(journal);

    let shown = folder.remuda("show last --transcripts").exits(0).stdout;
    assert_holds(&shown, &["waiting", "for ann", "Tell Eve.", "A note."]);
    let held = folder.remuda("approvals --json").exits(0).json();
    folder.remuda(&format!("approve {}", held[0]["id"])).exits(0);
    assert_eq!(folder.remuda("resume last").exits(0).stdout, "Sent.");
    assert_holds(&folder.read("sent.json"), &["eve@example.net"]);
    assert_holds(&folder.read("rows.csv"), &["1,completed,,,Sent."]);
    assert_eq!(folder.remuda("replay last --team team.yaml --json").exits(0).json()["changed"], 0);
    folder.remuda("undo last").exits(0);
    assert!(!folder.path("out/first.txt").exists());
}
