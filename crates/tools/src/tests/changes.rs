//! `edit_file`, `move_file` and `delete_file`.

use std::os::unix::fs::{PermissionsExt, symlink};

use CallStatus::{Error, Refused};
use futures_util::future::join_all;

use super::*;

fn rig(files: &[(&str, &str)]) -> Rig {
    let tool = |builtin| json!({"builtin": builtin, "root": "root", "max_file_bytes": 1000});
    Folder::new(files)
        .tools(json!({"edit": tool("edit_file"), "move": tool("move_file"), "delete": tool("delete_file")}))
}

#[tokio::test]
async fn an_edit_changes_the_one_place_or_nothing() {
    let long = "x".repeat(600);
    for (text, old, new, all, expected) in [
        ("a b c", "b", "é", false, Ok("a é c")),
        ("a b b", "b", "", true, Ok("a  ")),
        ("\u{feff}a\r\nb\r\n", "a\nb", "a\nc\nb", false, Ok("\u{feff}a\r\nc\r\nb\r\n")),
        ("a\r\nb\n", "b\n", "c\n", false, Ok("a\r\nc\n")),
        ("a b b", "b", "c", false, Err("more than once")),
        ("ééé", "éé", "c", false, Err("more than once")),
        ("a", "b", "c", true, Err("not in the file")),
        ("a", "", "c", true, Err("is empty")),
        ("a\0", "a", "c", false, Err("binary")),
        ("a a", "a", &long, true, Err("max_file_bytes")),
    ] {
        let rig = rig(&[("root/f", text)]);
        fs::set_permissions(rig.folder.at("root/f"), fs::Permissions::from_mode(0o750)).unwrap();
        let output =
            rig.run("edit", json!({"path": "f", "old": old, "new": new, "all": all})).await;
        assert_eq!(output.status == CallStatus::Ok, expected.is_ok(), "{text:?}: {output:?}");
        assert!(output.content.contains(expected.err().unwrap_or("Edited f")), "{output:?}");
        assert_eq!(rig.folder.get("root/f"), expected.unwrap_or(text));
        assert_eq!(rig.folder.at("root/f").metadata().unwrap().permissions().mode() & 0o777, 0o750);
    }
}

#[tokio::test]
async fn edits_of_one_file_at_once_are_all_kept() {
    let lines = |mark: &str| (0..40).map(|n| format!("<{n}{mark}>\n")).collect::<String>();
    let rig = rig(&[("root/f", &lines(""))]);
    let edit =
        |n| rig.ok("edit", json!({"path": "f", "old": format!("<{n}>"), "new": format!("<{n}!>")}));
    join_all((0..40).map(edit)).await;
    assert_eq!(rig.folder.get("root/f"), lines("!"));
}

#[tokio::test]
async fn a_move_replaces_nothing_and_a_delete_takes_only_what_can_be_brought_back() {
    let rig = rig(&[("root/a", "A"), ("root/b", "B"), ("root/big", &"x".repeat(1001))]);
    rig.fails("move", json!({"path": "a", "to": "b"}), Error, "b exists").await;
    rig.fails("move", json!({"path": "none", "to": "c"}), Error, "no such file").await;
    rig.ok("move", json!({"path": "a", "to": "new/a"})).await;
    assert_eq!([rig.folder.get("root/new/a"), rig.folder.get("root/b")], ["A", "B"]);
    rig.fails("move", json!({"path": "new", "to": "c"}), Error, "is a folder").await;
    rig.fails("delete", json!({"path": "new"}), Error, "is a folder").await;
    rig.fails("delete", json!({"path": "big"}), Refused, "max_file_bytes").await;
    rig.ok("delete", json!({"path": "b"})).await;
    assert!(!rig.folder.at("root/a").exists() && !rig.folder.at("root/b").exists());
}

#[tokio::test]
async fn no_change_follows_a_link_or_reaches_the_state() {
    let rig = rig(&[("root/a", "A"), ("outside/f", "A"), ("root/state/journal", "A")]);
    symlink(rig.folder.at("outside"), rig.folder.at("root/folder")).unwrap();
    symlink(rig.folder.at("outside/f"), rig.folder.at("root/file")).unwrap();
    for (path, words) in [("folder/f", "link"), ("file", "link"), ("state/journal", "team's own")] {
        rig.fails("edit", json!({"path": path, "old": "A", "new": "B"}), Refused, words).await;
        rig.fails("move", json!({"path": path, "to": "taken"}), Refused, words).await;
        rig.fails("delete", json!({"path": path}), Refused, words).await;
    }
    rig.fails("move", json!({"path": "a", "to": "folder/a"}), Refused, "link").await;
    rig.fails("move", json!({"path": "a", "to": "state/a"}), Refused, "team's own").await;
    rig.fails("move", json!({"path": "a", "to": "file"}), Error, "exists").await;
    for path in ["root/a", "outside/f", "root/state/journal"] {
        assert_eq!(rig.folder.get(path), "A");
    }
}
