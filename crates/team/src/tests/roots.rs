use std::{env, fs};

use tempfile::TempDir;

use super::{assert_one, check_in, with};

fn folder() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("out")).unwrap();
    for file in ["out/job.py", "safe.py"] {
        fs::write(folder.path().join(file), "").unwrap();
    }
    folder
}

fn assert_writable(folder: &TempDir, root: &str, command: &str, held: Option<&str>) {
    let tools = format!(
        "tools: {{w: {{builtin: write_file, root: '{root}'}}, c: {{command: [{command}]}}}}"
    );
    match (check_in(folder, &with(&tools), &[]), held) {
        (Err(problems), Some(held)) => assert_one(&problems, "tools.w.root", held),
        (checked, _) => assert_eq!(checked.is_ok(), held.is_none(), "{tools}"),
    }
}

#[test]
fn a_writable_root_holds_nothing_that_a_command_runs() {
    let folder = folder();
    let on_path =
        env::split_paths(&env::var_os("PATH").unwrap()).find(|place| place.is_dir()).unwrap();
    for (root, command, held) in [
        (".", "x", Some("the working folder")),
        ("new/../..", "x", Some("the working folder")),
        ("out", "out/job.py", Some("the program")),
        ("out", "x, ./out/job.py", Some("the file `./out/job.py`")),
        ("out", "x, --script=out/job.py", Some("the file")),
        ("new", "x, new/job.py", Some("the file")),
        (on_path.to_str().unwrap(), "x", Some("the program")),
        ("out", "x, safe.py, out", None),
        ("new", "./safe.py, new, newer/job.py", None),
    ] {
        assert_writable(&folder, root, command, held);
    }
}

#[cfg(unix)]
#[test]
fn links_are_followed() {
    let folder = folder();
    for (link, target) in [
        ("here", "."),
        ("in.py", "out/job.py"),
        ("out/away.py", "../safe.py"),
        ("later", "new"),
        ("loop", "loop"),
    ] {
        std::os::unix::fs::symlink(target, folder.path().join(link)).unwrap();
    }
    assert_writable(&folder, "here", "x", Some("the working folder"));
    assert_writable(&folder, "out", "x, in.py", Some("the file"));
    assert_writable(&folder, "out", "out/away.py", Some("the program"));
    assert_writable(&folder, "later", "new/run", Some("the program"));
    assert_writable(&folder, "out", "x, loop", None);
}

#[test]
fn a_root_to_read_exists_or_will_be_written() {
    let folder = folder();
    let reading = |root: &str| {
        let tools = format!(
            "tools: {{r: {{builtin: list_files, root: {root}}}, w: {{builtin: write_file, root: new/a}}}}"
        );
        check_in(&folder, &with(&tools), &[])
    };
    for root in ["out", "new", "new/a", "new/a/b"] {
        reading(root).unwrap();
    }
    assert_one(&reading("new/b").unwrap_err(), "tools.r.root", "does not exist");
    assert_one(&reading("safe.py").unwrap_err(), "tools.r.root", "is a file");
    assert!(!folder.path().join("new").exists());
}

#[test]
fn a_folder_that_the_user_names_for_reading_exists_and_may_be_in_their_home() {
    let folder = folder();
    let team = with(
        "variables: {repo: null}\n\
         tools: {r: {builtin: read_file, root: '${repo}'}, w: {builtin: write_file, root: '${repo}'}}",
    );
    let given = |repo: &str| check_in(&folder, &team, &[("repo", repo)]);
    given("out").unwrap();
    assert_one(&given("uot").unwrap_err(), "tools.r.root", "does not exist");

    let team = with("tools: {w: {builtin: write_file, root: ~/reports}}");
    let team = check_in(&folder, &team, &[]).unwrap();
    let home = crate::resolve(&std::env::home_dir().unwrap().join("reports"));
    assert_eq!(team.tools().next().unwrap().1.root, Some(home));
}
