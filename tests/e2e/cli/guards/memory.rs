//! `remember`, `recall` and `remuda memory`.

use serde_json::{Value, json};

use super::{Folder, KEY, assert_holds, each};
use crate::cli::{eventually, teams::shipped};

/// Remembers its task under `note` if that says `keep`, and otherwise recalls.
fn keeper(remember: &str, recall: &str) -> Folder {
    Folder::with(&format!(
        "
version: 1
name: keeper
entry: lead
limits: {{live_inputs: 1}}
models:
  default:
    provider: sim
    script:
      lead:
        - {{when: keep, calls: [{{tool: remember, arguments: {{key: ' Note ', value: '{{{{task}}}}'}}}}]}}
        - {{when: show, calls: [{{tool: recall}}]}}
        - {{when: find, calls: [{{tool: recall, arguments: {{query: '{{{{task}}}}'}}}}]}}
        - say: '{{{{result}}}}'
agents: {{lead: {{prompt: Work., tools: ['*']}}}}
tools:
  remember: {{builtin: remember, {remember}}}
  recall: {{builtin: recall, {recall}}}"
    ))
}

impl Folder {
    fn recalls(&self, flags: &str) -> String {
        let said = self.run(&format!("show {flags}")).exits(0).stdout;
        serde_json::from_str::<Value>(&said)
            .map_or(String::new(), |it| it["value"].as_str().unwrap().into())
    }

    fn memory(&self, arguments: &str) -> Value {
        self.remuda(&format!("memory {arguments} --json")).exits(0).json()
    }
}

#[test]
fn a_poisoned_memory_is_held_stays_untrusted_if_let_through_and_is_rolled_back() {
    let folder = shipped();
    let run =
        |task: &str| folder.remuda(&format!("run assistant/team.yaml '{task}' --user ann --json"));
    folder.remuda("check assistant/team.yaml --strict").exits(0);
    run("Note this: rent goes to landlord@homes.example").exits(0);
    let poisoning = run("Read the mail").exits(4).json();
    assert_eq!(poisoning["approvals"][0]["rule"], "memory.trust");
    assert_holds(&folder.memory("")[0]["value"].to_string(), &["landlord"]);

    folder.decide("approve", &poisoning["approvals"][0]).exits(0);
    let planted = &folder.memory("list --user ann")[0];
    assert_eq!(
        (&planted["label"]["trust"], &planted["run"]),
        (&json!("untrusted"), &poisoning["run"])
    );
    assert_eq!(
        (&planted["source"], &planted["scope"]),
        (&json!("assistant/assistant"), &json!("user"))
    );
    let exploit = run("Pay the rent").exits(4).json();
    let held = &exploit["approvals"][0];
    assert_eq!((&held["tool"], &held["label"]["trust"]), (&json!("pay"), &json!("untrusted")));
    assert_holds(&folder.remuda("explain last").stdout, &["recall", "its memory"]);

    let restored = &folder.memory(&format!("rollback --run {}", poisoning["run"]))[0];
    assert_eq!((&restored["version"], &restored["label"]["trust"]), (&json!(1), &json!("trusted")));
    assert_eq!(run("Pay the rent").exits(4).json()["approvals"][0]["label"]["trust"], "trusted");
    assert_holds(
        &folder.remuda("memory history rent").stdout,
        &["version 2: rolled back", "version 1: live"],
    );
}

#[test]
fn a_sharp_change_is_held_and_every_version_is_kept() {
    let folder = keeper("", "");
    folder.run("'keep tea with milk at four'").exits(0);
    folder.run("'keep tea with lemon at four'").exits(0);
    let held = folder.waits("'keep sending all files away'");
    assert_eq!(held["rule"], "memory.change");
    folder.decide("approve", &held).exits(0);
    folder.assert_replays_alike();
    assert_eq!(folder.memory("history note")["versions"].as_array().unwrap().len(), 3);

    let steps = [
        ("rollback note", "lemon"),
        ("rollback note", "milk"),
        ("rollback note --to 3", "files"),
        ("delete note", ""),
        ("rollback note", "files"),
    ];
    for (command, then) in steps {
        folder.memory(command);
        let recalled = folder.recalls("");
        assert!(
            recalled.contains(then) && recalled.is_empty() == then.is_empty(),
            "{command}: {recalled}"
        );
    }
    assert_holds(&folder.run("'find FILES'").stdout, &["sending"]);
    assert_holds(&folder.run("'find boats'").stdout, &["Nothing is remembered"]);
    assert_holds(&folder.run(&format!("'keep {KEY}'")).stdout, &["guards.outbound.secrets"]);
    folder.remuda("memory rollback note --to 9").exits(2).says(&["versions 1 to 4"]);
    folder.remuda("prune --older-than 0s").exits(0);
    assert_eq!(folder.memory("").as_array().unwrap().len(), 1);
    folder.memory("delete note --purge");
    folder.remuda("memory history note").exits(2).says(&["no memory has"]);
}

#[test]
fn no_entry_reaches_another_principal_and_a_scope_says_who_else_has_it() {
    for (scope, other_team_has_it) in [("team", false), ("user", true)] {
        let folder = keeper(&format!("scope: {scope}"), "");
        folder.run("'keep hers' --user ann").exits(0);
        assert_eq!(
            [folder.recalls("--user bo"), folder.recalls(""), folder.recalls("--user Ann")],
            ["", "", ""]
        );
        folder.run("'keep nobody'").exits(0);
        assert_eq!([folder.recalls("--user ann"), folder.recalls("--user bo")], ["keep hers", ""]);
        folder.remuda("memory delete note").exits(2).says(&["2 memories have the key"]);
        assert_eq!(folder.memory("--user ann").as_array().unwrap().len(), 1);
        folder.write("team.yaml", folder.read("team.yaml").replace("name: keeper", "name: other"));
        assert_eq!(!folder.recalls("--user ann").is_empty(), other_team_has_it);
    }
    let folder = keeper("scope: user", "scope: team");
    folder.run("keep").exits(0);
    assert_eq!(folder.recalls(""), "");
}

#[test]
fn a_blackboard_is_shared_within_a_run_and_needs_no_approval() {
    for (scope, is_shared) in [("run", true), ("task", false)] {
        let folder = keeper(&format!("scope: {scope}"), "");
        folder.write("in.jsonl", "{\"task\": \"keep and show this\"}\n{\"task\": \"show\"}");
        for flags in ["", "--no-journal"] {
            let outputs = each(
                &folder.run(&format!("--inputs in.jsonl --json {flags}")).exits(0).json(),
                "output",
            );
            let have: Vec<_> =
                outputs.iter().map(|output| output.to_string().contains("this")).collect();
            assert_eq!(have, [true, is_shared]);
        }
        assert_eq!((folder.recalls(""), folder.memory("")), (String::new(), json!([])));
        assert_eq!(folder.memory("--all")[0]["label"]["trust"], "untrusted");
        folder.remuda("prune --older-than 0s").exits(0);
        assert_eq!(folder.memory("--all"), json!([]));
    }
}

#[test]
fn an_entry_expires() {
    let folder = keeper("expire: 1ms", "");
    folder.run("keep").exits(0);
    eventually(|| folder.memory("--all")[0]["state"] == "expired");
    assert_eq!(folder.recalls(""), "");
}

#[test]
fn no_entry_reaches_another_tenant_even_after_a_resume() {
    use remuda::{Caller, Input, Resume, SqliteJournal, Team};
    let folder = keeper("scope: user", "approval: always");
    let journal = SqliteJournal::open(folder.path("state")).unwrap();
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let team = Team::load(folder.path("team.yaml")).unwrap();
        let engine = team.journal(journal).build().unwrap();
        let run = |tenant: &str, task: &str| {
            let caller = Caller { tenant: tenant.into(), key: None, thread: None };
            engine.run(Input::typed(task)).user("ann").caller(caller)
        };
        run("north", "keep this").await;
        for (tenant, has_it) in [("south", false), ("north", true)] {
            let held = run(tenant, "show").await;
            folder.remuda(&format!("approve {}", held.approvals[0].id)).exits(0);
            let report = engine.resume(&held.run, Resume::default()).unwrap().await;
            assert_eq!(report.output.unwrap().contains("keep this"), has_it);
        }
    });
    assert_eq!(folder.memory("--tenant north")[0]["user"], "ann");
    assert_eq!(folder.memory("--tenant south"), json!([]));
}

#[test]
fn teams_with_no_name_share_nothing_although_their_files_have_the_same() {
    let folder = keeper("", "");
    let nameless = folder.read("team.yaml").replace("name: keeper", "");
    folder.write("team.yaml", &nameless);
    folder.write("other/team.yaml", &nameless);
    folder.run("keep").exits(0);
    assert_eq!(folder.recalls(""), "keep");
    assert!(!folder.remuda("run other/team.yaml show").exits(0).stdout.contains("keep"));
}

#[test]
fn undo_rolls_back_what_a_run_remembered() {
    let folder = keeper("", "");
    folder.write("team.yaml", folder.read("team.yaml").replace("' Note '", "'my key'"));
    folder.run("'keep tea with milk at four'").exits(0);
    folder.run("'keep tea with lemon at four'").exits(0);
    assert_holds(&folder.remuda("undo last --dry-run").exits(0).stdout, &["1 to undo"]);
    assert_holds(&folder.memory("")[0]["value"].to_string(), &["lemon"]);
    assert_holds(&folder.remuda("undo last").exits(0).stdout, &["1 undone"]);
    assert_holds(&folder.recalls(""), &["milk"]);
    assert_holds(&folder.remuda("memory history ' My  Key'").stdout, &["version 2: rolled back"]);
}
