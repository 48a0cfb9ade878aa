use std::os::unix::fs::symlink;

use super::*;

const OWN: &str = "team's own files";

#[tokio::test]
async fn no_symbolic_link_is_followed() {
    let folder = Folder::new(&[("outside/a", "a"), ("root/.env", "a"), ("root/real", "a")]);
    for (link, target) in [
        ("out", "../outside"),
        ("file", "../outside/a"),
        ("env", ".env"),
        ("new", "../new"),
        ("loop", "loop"),
    ] {
        symlink(target, folder.at("root").join(link)).unwrap();
    }
    let rig = folder.file_tools(json!({}));
    for path in ["out", "out/a", "out/sub/a", "file", "env", "new", "loop/a"] {
        rig.refuses(path, "symbolic link").await;
    }
    assert_eq!(rig.ok("list", json!({})).await, "real");
    assert_eq!(rig.ok("search", json!({"query": "a"})).await, "real:1:a");
    assert!(
        rig.folder.get("outside/a") == "a"
            && !rig.folder.at("new").exists()
            && !rig.folder.at("outside/sub").exists()
    );
}

#[tokio::test]
async fn a_root_may_be_a_link_but_may_not_become_one() {
    let folder = Folder::new(&[("real/a", "inside"), ("outside/a", "outside")]);
    symlink("real", folder.at("root")).unwrap();
    let rig = folder.file_tools(json!({}));
    assert_eq!(rig.ok("read", json!({"path": "a"})).await, "inside");
    fs::remove_dir_all(rig.folder.at("real")).unwrap();
    symlink("outside", rig.folder.at("real")).unwrap();
    rig.refuses("a", "symbolic link").await;
}

#[tokio::test]
async fn a_root_that_is_replaced_is_the_new_folder() {
    let rig = Folder::new(&[("root/a", "old"), ("next/a", "new")]).file_tools(json!({}));
    assert_eq!(rig.ok("read", json!({"path": "a"})).await, "old");
    fs::rename(rig.folder.at("root"), rig.folder.at("last")).unwrap();
    fs::rename(rig.folder.at("next"), rig.folder.at("root")).unwrap();
    assert_eq!(rig.ok("read", json!({"path": "a"})).await, "new");
}

#[tokio::test]
async fn a_pipe_is_refused_without_waiting() {
    let folder = Folder::new(&[("root/a", "a")]);
    assert!(
        std::process::Command::new("mkfifo")
            .arg(folder.at("root/pipe"))
            .status()
            .unwrap()
            .success()
    );
    let rig = folder.file_tools(json!({}));
    rig.refuses("pipe", "not a regular file").await;
    rig.refuses("pipe/a", "not a regular file").await;
    assert_eq!(rig.ok("search", json!({"query": "a"})).await, "a:1:a");
}

#[tokio::test]
async fn the_team_file_and_the_state_are_out_of_reach_under_any_name() {
    let folder = Folder::new(&[("root/state/runs/journal", "a"), ("root/plain", "a")]);
    let rig = folder.file_tools(json!({"root": "."}));
    for (file, link) in [
        ("team.yaml", "team-link"),
        ("root/state/runs/journal", "state-link"),
        ("root/plain", "twin"),
    ] {
        fs::hard_link(rig.folder.at(file), rig.folder.at(link)).unwrap();
    }
    for path in [
        "team.yaml",
        "team-link",
        "state-link",
        "root/state",
        "root/state/runs/journal",
        "root/state/new/a",
    ] {
        rig.refuses(path, OWN).await;
    }
    assert_eq!(rig.ok("list", json!({})).await, "root/plain\ntwin");
    assert_eq!(rig.ok("search", json!({"query": "a"})).await, "root/plain:1:a\ntwin:1:a");

    // An editor saves by renaming, which gives the team's file a new identity.
    rig.folder.put("saved", "a");
    fs::rename(rig.folder.at("saved"), rig.folder.at("team.yaml")).unwrap();
    rig.refuses("team.yaml", OWN).await;
}

#[tokio::test]
async fn a_root_inside_the_state_is_refused() {
    let rig =
        Folder::new(&[("root/state/runs/a", "a")]).file_tools(json!({"root": "root/state/runs"}));
    rig.refuses("a", OWN).await;
    rig.fails("list", json!({}), CallStatus::Refused, OWN).await;
}

#[tokio::test]
async fn a_state_directory_that_does_not_exist_yet_cannot_be_planted() {
    let rig = Folder::new(&[]).file_tools(json!({"root": "."}));
    for path in ["root", "root/state", "root/State/journal"] {
        rig.fails("write", json!({"path": path, "content": ""}), CallStatus::Refused, OWN).await;
    }
    assert!(!rig.folder.at("root").exists());
    rig.ok("write", json!({"path": "root/statement", "content": ""})).await;
    rig.folder.put("root/state/journal", "a");
    rig.refuses("root/state/journal", OWN).await;
}
