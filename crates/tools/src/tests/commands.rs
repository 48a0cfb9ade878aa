use std::{os::unix::fs::PermissionsExt, time::Duration};

use futures_util::future::join_all;
use tokio::time::{sleep, timeout};

use super::*;

/// Starts a grandchild that holds the pipes, and records its id.
const GRANDCHILD: &str = "sleep 60 & echo $! > new; mv new pid";

fn tool(command: &[&str], keys: Value) -> Value {
    json!({"t": with(json!({"command": command, "effect": "read", "parameters": {"type": "object"}}), &keys)})
}

fn script(script: &str, keys: Value) -> Rig {
    Folder::new(&[]).tools(tool(&["sh", "-c", script], keys))
}

/// Other processes run on the real clock, so they are polled.
async fn until(what: &str, done: impl Fn() -> bool) {
    let poll = async {
        while !done() {
            sleep(Duration::from_millis(5)).await;
        }
    };
    timeout(Duration::from_secs(20), poll).await.expect(what);
}

async fn grandchild_ends(rig: &Rig) {
    let pid = rig.folder.get("pid").trim().parse().unwrap();
    let pid = rustix::process::Pid::from_raw(pid).unwrap();
    // Where nothing reaps orphans, one that has ended stays in the table as a zombie.
    let zombie = || {
        fs::read_to_string(format!("/proc/{}/stat", pid.as_raw_nonzero()))
            .is_ok_and(|s| s.contains(") Z"))
    };
    until("the grandchild lives on", || {
        rustix::process::test_kill_process(pid).is_err() || zombie()
    })
    .await;
}

#[tokio::test]
async fn arguments_go_to_stdin_and_nothing_through_a_shell() {
    let arguments = json!({"text": "$(touch x); é\n".repeat(20_000)});
    let rig = Folder::new(&[]).tools(tool(&["cat"], json!({"max_result_bytes": 1 << 20})));
    assert_eq!(
        serde_json::from_str::<Value>(&rig.ok("t", arguments.clone()).await).unwrap(),
        arguments
    );
    let deaf = Folder::new(&[]).tools(tool(&["echo", "$HOME", "*", ";"], json!({})));
    assert_eq!(deaf.ok("t", arguments).await, "$HOME * ;\n");
}

#[tokio::test]
async fn a_program_is_found_and_run_in_the_team_folder() {
    let folder = Folder::new(&[("bin/run", "#!/bin/sh\ncat data"), ("data", "here")]);
    for program in ["bin/run", "./absent", "data", "remuda-absent-program"] {
        let team = folder.draft(tool(&[program], json!({}))).check().unwrap();
        let error = Toolbox::new(&team, HashMap::new(), &[]).unwrap_err().to_string();
        assert!(error.starts_with("tools.t.command") && error.contains(program), "{error}");
    }
    fs::set_permissions(folder.at("bin/run"), fs::Permissions::from_mode(0o755)).unwrap();
    fs::rename(folder.at("bin/run"), folder.at("bin/gone")).unwrap();
    let rig = folder.tools(tool(&["bin/gone"], json!({})));
    fs::remove_file(rig.folder.at("bin/gone")).unwrap();
    rig.fails("t", json!({}), CallStatus::Error, "could not be started").await;

    std::os::unix::fs::symlink(which::which("cat").unwrap(), rig.folder.at("bin/cat")).unwrap();
    assert_eq!(
        rig.folder.tools(tool(&["bin/cat", "data"], json!({}))).ok("t", json!({})).await,
        "here"
    );
}

#[tokio::test]
async fn the_environment_holds_only_what_is_listed() {
    // Cargo sets both of these for a test.
    assert!(std::env::var("CARGO_MANIFEST_DIR").is_ok());
    let rig = Folder::new(&[]).tools(tool(&["env"], json!({"env": ["CARGO_PKG_NAME"]})));
    let env = rig.ok("t", json!({})).await;
    assert_eq!(
        env.lines().filter(|line| line.starts_with("CARGO")).collect::<Vec<_>>(),
        ["CARGO_PKG_NAME=remuda-tools"]
    );
    assert!(env.lines().any(|line| line.starts_with("PATH=")));
}

#[tokio::test]
async fn floods_are_cut_and_failures_explained() {
    let rig = script("yes é | head -c 20000000", json!({"max_result_bytes": 4}));
    assert!(
        rig.ok("t", json!({}))
            .await
            .starts_with("é\n\n[The result was cut after 3 bytes. For the rest")
    );

    let output = script("yes | head -c 20000000 >&2; echo last >&2; exit 3", json!({}))
        .run("t", json!({}))
        .await;
    assert_eq!(output.status, CallStatus::Error);
    assert!(
        output.content.contains("exit code 3")
            && output.content.ends_with("last")
            && output.content.len() < 2200
    );
    script("echo why; exit 1", json!({})).fails("t", json!({}), CallStatus::Error, "why").await;
    assert_eq!(
        script(r"printf 'a\377'; echo noise >&2", json!({})).ok("t", json!({})).await,
        "a\u{fffd}"
    );
}

#[tokio::test]
async fn an_interrupted_side_effect_is_unknown() {
    for (effect, status) in
        [(json!("read"), CallStatus::Error), (json!("send"), CallStatus::Unknown)]
    {
        for endless in ["sleep 60", "yes", "exec >&- 2>&-; sleep 60"] {
            script(endless, json!({"effect": effect, "timeout": "50ms"}))
                .fails("t", json!({}), status, "timed out")
                .await;
        }
        script("kill -9 $$", json!({"effect": effect}))
            .fails("t", json!({}), status, "signal")
            .await;
    }
}

#[tokio::test]
async fn a_grandchild_neither_holds_the_call_nor_outlives_it() {
    let rig = script(&format!("{GRANDCHILD}; echo done"), json!({}));
    assert_eq!(timeout(Duration::from_secs(20), rig.ok("t", json!({}))).await.unwrap(), "done\n");
    grandchild_ends(&rig).await;
}

#[tokio::test]
async fn dropping_the_call_ends_the_whole_tree() {
    let rig = script(&format!("{GRANDCHILD}; wait"), json!({}));
    tokio::select! {
        output = rig.run("t", json!({})) => panic!("{output:?}"),
        () = until("the grandchild never started", || rig.folder.at("pid").exists()) => {}
    }
    grandchild_ends(&rig).await;
}

#[tokio::test]
async fn calls_past_the_cap_wait_without_their_timeout_running() {
    let cap = command::max_processes();
    let mut tools = tool(&["sh", "-c", "echo >> started; exec sleep 60"], json!({}));
    tools["quick"] = json!({"command": ["echo", "ran"], "effect": "read", "timeout": "30s"});
    let rig = Folder::new(&[("started", "")]).tools(tools);

    let mut slow = Box::pin(join_all((0..cap).map(|_| rig.run("t", json!({})))));
    let mut quick = Box::pin(rig.ok("quick", json!({})));
    tokio::select! {
        _ = &mut slow => panic!("the slow calls ended"),
        () = until("they never all started", || rig.folder.get("started").len() == cap) => {}
    }
    assert!(timeout(Duration::from_millis(100), &mut quick).await.is_err());
    tokio::time::pause();
    tokio::time::advance(Duration::from_secs(31)).await;
    tokio::time::resume();
    drop(slow);
    assert_eq!(quick.await, "ran\n");
}
