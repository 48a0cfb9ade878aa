//! The labels of files and stores, from one run to the next.

use serde_json::json;

use super::{Folder, assert_holds};

/// Its task says what it does. All that it reads is trusted, as far as the contracts go.
const NOTES: &str = "
version: 1
entry: lead
models:
  default:
    provider: sim
    script:
      lead:
        - {when: write, calls: [{tool: save, arguments: {path: ./day/Note.txt, content: '{{task}}'}}]}
        - {when: append, calls: [{tool: append}]}
        - {when: read, calls: [{tool: read, arguments: {path: day/Note.txt}}]}
        - {when: other, calls: [{tool: read, arguments: {path: other.txt}}]}
        - {when: list, calls: [{tool: list}]}
        - {when: print, calls: [{tool: print}]}
        - {when: wipe, calls: [{tool: wipe}]}
        - say: done
tools:
  save: {builtin: write_file, root: notes}
  read: {builtin: read_file, root: notes, result: {trust: trusted}}
  list: {builtin: list_files, root: notes, result: {trust: trusted}}
  append: {command: [sh, -c, 'cat >> db/rows'], effect: write, store: [db]}
  print: {command: [cat, db/rows], effect: read, store: [db], result: {trust: trusted}}
  wipe: {command: ['true'], effect: destroy, approval: unproven}
agents: {lead: {prompt: Work., tools: ['*']}}
";

fn notes() -> Folder {
    let folder = Folder::with(NOTES);
    ["notes/other.txt", "db/rows", "mail.txt"].iter().for_each(|name| folder.write(name, "text"));
    folder
}

/// Those of the readings after which a wipe is held.
fn tainted(folder: &Folder) -> Vec<&'static str> {
    let is_held = |reading: &&str| folder.run(&format!("'{reading} wipe'")).code == Some(4);
    ["read", "other", "list", "print"].into_iter().filter(is_held).collect()
}

#[test]
fn a_file_keeps_its_label_until_a_person_clears_it() {
    let folder = notes();
    assert_eq!(folder.remuda("labels").exits(0).stdout, "No label is recorded.\n");
    folder.run("write").exits(0);
    assert_eq!(tainted(&folder), [""; 0]);
    folder.run("write --data mail.txt").exits(0);
    // Neither a trusted write nor the end of the run's record cleans it.
    folder.run("write").exits(0);
    folder.remuda("prune --older-than 0s").exits(0);
    assert_eq!(tainted(&folder), ["read", "list"]);
    folder.run("'read wipe'").exits(4);
    assert_holds(
        &folder.remuda("explain last").exits(0).stdout,
        &["something written to its files"],
    );
    assert_eq!(folder.remuda("replay last --team team.yaml --json").exits(0).json()["changed"], 0);

    assert_holds(
        &folder.remuda("labels notes").exits(0).stdout,
        &["untrusted, private", "day/note.txt"],
    );
    assert_eq!(
        folder.remuda("labels db --clear --json").exits(0).json(),
        json!({"labels": [], "cleared": 0})
    );
    folder.remuda("labels --clear").exits(2);
    assert_eq!(
        folder.remuda("labels notes/day/Note.txt --clear").exits(0).stdout,
        "Cleared 1 label.\n"
    );
    assert_eq!(tainted(&folder), [""; 0]);
}

#[test]
fn a_command_labels_its_whole_store() {
    for (store, readings) in
        [("store: [db]}", &["print"][..]), ("}", &["read", "other", "list", "print"])]
    {
        let folder = notes();
        folder.write("team.yaml", NOTES.replace("store: [db]}", store));
        folder.run("write").exits(0);
        let held = folder.run("append --data mail.txt --json").exits(4).json();
        folder.remuda(&format!("approve {}", held["approvals"][0]["id"])).exits(0);
        folder.remuda("resume last").exits(0);
        assert_eq!(tainted(&folder), readings);
        let cleared = folder.remuda("labels db/rows --clear").exits(0).stdout;
        assert_holds(&cleared, &["Cleared 0 labels", "folders above"]);
    }
}

#[test]
fn a_key_that_would_do_nothing_is_an_error() {
    let team = NOTES.replace("root: notes}", "root: notes, store: [a]}")
        + "edges: [{from: lead, to: lead, kind: notify, handle: true}]";
    Folder::with(&team)
        .remuda("check team.yaml")
        .exits(2)
        .says(&["`store` does not", "`handle` does not"]);
}
