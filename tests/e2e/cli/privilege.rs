//! `--user`, `--profile`, `--endorse`, and deciding on a pause.

use super::{Folder, assert_holds};

const TEAM: &str = "
version: 1
entry: lead
models: {default: {provider: sim, script: {lead: [{calls: [{tool: save, arguments: {path: a, content: b}}]}]}}}
tools: {save: {builtin: write_file, root: out}}
agents: {lead: {prompt: Save., tools: [save]}}
";

#[test]
fn the_user_and_the_profile_choose_the_tools() {
    let folder = Folder::with(&format!(
        "{TEAM}roles: {{editor: {{tools: [save]}}}}\nusers: {{ann: [editor]}}\n\
         profiles: {{default: {{tools: []}}, edit: {{tools: [save]}}}}"
    ));
    folder.write("rows.csv", "task,profile\ngo,edit\n");
    assert_holds(&folder.run("go --user ann").exits(0).stdout, &["profiles.default"]);
    assert_holds(
        &folder.run("--inputs rows.csv --user ann --json").exits(0).stdout,
        &["profiles.default"],
    );
    let stranger =
        folder.run("go --user bob --profile edit").exits(0).says(&["does not name `bob`"]);
    assert_holds(&stranger.stdout, &["rule: roles"]);
    folder
        .run("go --user ann --profile edti")
        .exits(2)
        .says(&["no profile `edti`", "default, edit"]);
    assert!(!folder.path("out/a").exists());
    folder.run("--inputs rows.csv --user ann --profile edit").exits(0);
    assert_eq!(folder.read("out/a"), "b");
}

#[test]
fn a_follow_up_keeps_the_profile_until_another_is_named() {
    let folder = Folder::with(&format!(
        "{TEAM}profiles: {{default: {{tools: [save]}}, look: {{tools: []}}}}"
    ));
    for flags in ["--profile look", "--continue last", "--continue last"] {
        assert_holds(&folder.run(&format!("go {flags}")).exits(0).stdout, &["profiles.look"]);
    }
    assert!(!folder.path("out/a").exists());
    folder.run("go --continue last --profile default").exits(0);
    assert_eq!(folder.read("out/a"), "b");
}

#[test]
fn a_pause_is_listed_decided_and_drawn_like_a_held_call() {
    let folder = Folder::with(&format!("{TEAM}deny_tools: [save]\nrisk: {{limit: 10}}"));
    let report = folder.run("go --json").exits(4).json();
    assert_holds(
        &folder.remuda("approvals").exits(0).stdout,
        &["(paused input)", "save by deny_tools", "letting the input go on"],
    );
    folder.remuda(&format!("approve --endorse {}", report["approvals"][0]["id"])).exits(2);
    folder.remuda(&format!("approve {}", report["approvals"][0]["id"])).exits(0);
    folder.remuda("resume last").exits(0);
    assert_holds(
        &folder.remuda("audit last").exits(0).stdout,
        &[r#""kind":"pause""#, "risk.limit"],
    );
    for command in ["show last", "explain last", "replay last --team team.yaml"] {
        folder.remuda(command).exits(0);
    }
}

#[cfg(unix)]
#[test]
fn one_endorsement_lets_every_row_go_on() {
    let folder = Folder::with(&TEAM.replace(
        "{builtin: write_file, root: out}",
        "{command: [cat], description: Send., effect: send, approval: unproven,
          parameters: {properties: {path: {}, content: {}}}, arguments: {path: {role: destination, kind: shelf}}}",
    ));
    folder.write("rows.csv", "task\none\ntwo\nthree\n");
    let report = folder.run("--inputs rows.csv --json").exits(4).json();
    let endorsed =
        folder.remuda(&format!("approve --endorse {}", report["approvals"][1]["id"])).exits(0);
    assert_holds(&endorsed.stdout, &["a (as shelf, for private data)"]);
    assert_eq!(folder.remuda("resume last --json").exits(0).json()["usage"]["tool_calls"], 3);
}
