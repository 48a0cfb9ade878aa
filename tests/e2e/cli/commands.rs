//! `check`, `graph`, `schema`, `init` and `--help`.

use serde_json::json;

use super::{ECHO, Folder, assert_holds, teams::obedient};

const CYCLE: &str = "
version: 1
entry: a
models: {default: {model: m}}
agents: {a: {prompt: A.}, b: {prompt: B.}}
edges: [{from: a, to: b}, {from: b, to: a}]
";

#[test]
fn check_needs_no_key_and_warnings_fail_only_when_strict() {
    let folder = Folder::with(CYCLE);
    let ran = folder.remuda("check team.yaml").exits(0).says(&["warning", "team.yaml:6"]);
    assert_holds(&ran.stdout, &["2 agents, 2 edges, 0 tools, 1 warning"]);
    for (flags, code, status) in [("", 0, "valid"), ("--strict", 2, "invalid")] {
        let answer = folder.remuda(&format!("check team.yaml --json {flags}")).exits(code).json();
        assert_eq!(
            json!([answer["status"], answer["problems"][0]["severity"]]),
            json!([status, "warning"])
        );
    }
}

#[test]
fn check_gives_every_error_with_its_place() {
    let folder = Folder::with(&(CYCLE.replace("to: b", "to: c") + "budget: {tokns: 5}"));
    let ran = folder.remuda("check team.yaml --json").exits(2).says(&["did you mean `tokens`?"]);
    let problems = &ran.json()["problems"];
    assert_eq!(json!([problems[0]["line"], problems[1]["line"]]), json!([6, 7]));
}

#[test]
fn a_required_variable_does_not_block_check_or_graph() {
    let team = ECHO.replace("prompt: Answer.", "prompt: '${topic}', replicas: '${many}'")
        + "variables: {topic: null, many: null, long: null}\nbudget: {time: '${long}'}\n";
    let folder = Folder::with(&team);
    let ran = folder.remuda("check team.yaml --strict --json --set topic=x").exits(0);
    assert_eq!(ran.says(&["--set many="]).json()["unset"], json!(["many", "long"]));
    assert_holds(&folder.remuda("graph team.yaml").exits(0).stdout, &["lead"]);
    folder.remuda("check team.yaml --set many=few").exits(2).says(&["`few`"]);
    Folder::with(&(team + "limit: 1")).remuda("check team.yaml").exits(2).says(&["`limit`"]);
}

#[test]
fn graph_draws_in_three_formats() {
    let folder = Folder::with(CYCLE);
    for (flags, mark) in
        [("", "(cycle)"), ("--format mermaid", "flowchart"), ("--format dot", "digraph")]
    {
        assert_holds(&folder.remuda(&format!("graph team.yaml {flags}")).exits(0).stdout, &[mark]);
    }
    folder.remuda("graph team.yaml --format png").exits(2).says(&["mermaid"]);
}

#[test]
fn schema_is_the_librarys() {
    assert_eq!(Folder::empty().remuda("schema").exits(0).json(), remuda::spec::schema());
}

#[test]
fn every_help_has_examples() {
    let help = Folder::empty().remuda("--help").exits(0).stdout;
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    let listed = listed.take_while(|line| !line.starts_with("  help"));
    let commands: Vec<_> = listed.filter_map(|line| line[2..].split(' ').next()).collect();
    assert!(commands.len() > 20, "{help}");
    for command in commands.into_iter().chain([""]) {
        let ran = Folder::empty().remuda(&format!("{command} --help")).exits(0);
        assert_holds(&ran.stdout, &["Examples:", &format!("  remuda {command}")]);
    }
}

#[test]
fn the_command_that_init_prints_runs_on_real_files() {
    let folder = Folder::empty();
    let said = folder.remuda("init 'my team'").exits(0).stdout;
    let next = said.lines().find_map(|line| line.trim().strip_prefix("remuda ")).unwrap();
    folder.write("my team/notes/new.txt", "a note of my own");
    assert_holds(
        &folder.remuda(next).exits(0).stdout,
        &["[simulated]", "roof garden", "of my own"],
    );
    folder.remuda("check 'my team/team.yaml' --strict").exits(0);

    let (mock, flags) = super::serve(obedient);
    let report = folder.remuda(&format!("{next} --json {flags}")).exits(0).json();
    assert_eq!(report["agents"]["reader"]["completed"], 1);
    assert_eq!(mock.rejections(), [""; 0]);
}

#[test]
fn init_never_overwrites() {
    for mine in ["team.yaml", "notes/library.txt"] {
        let folder = Folder::empty();
        folder.write(mine, "mine");
        folder.remuda("init").exits(2).says(&["already exists"]);
        assert_eq!(folder.read(mine), "mine");
        assert!(!folder.path("notes/garden.txt").exists());
    }
}

#[test]
fn completions_know_the_commands_and_their_flags() {
    for shell in ["bash", "zsh", "fish", "powershell", "elvish"] {
        let script = Folder::empty().remuda(&format!("completions {shell}")).exits(0).stdout;
        assert_holds(&script, &["resume", "older-than"]);
    }
}
