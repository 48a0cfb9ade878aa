//! Grants, contracts, pins and `remuda tools`.

use remuda_mock::Response;
use serde_json::{Value, json};

use super::{
    super::{Folder, assert_holds, serve},
    act, listed, look, merged, stdio, team,
};

fn bare() -> Value {
    stdio(&[], json!({"tools": null}))
}

fn pin_of(folder: &Folder, tool: &str) -> Value {
    let listing = folder.remuda("tools team.yaml --json").json();
    let mut tools = listing["servers"]["s"]["tools"].as_array().unwrap().iter();
    tools.find(|listed| listed["name"] == tool).unwrap()["pin"].clone()
}

#[test]
fn a_tool_without_a_contract_is_held_every_time_whatever_it_claims() {
    let folder = Folder::serving(&team(bare(), &[look("1"), look("2")]));
    let mut ran = folder.run("go --json");
    for made in 0..2 {
        let held = ran.exits(4).json()["approvals"][0].clone();
        assert_eq!(
            (&held["tool"], &held["rule"]),
            (&json!("s__look"), &json!("effect.undeclared"))
        );
        assert_eq!(folder.received("tools/call").len(), made);
        folder.remuda(&format!("approve {}", held["id"])).exits(0);
        ran = folder.remuda("resume last --json");
    }
    assert_eq!(ran.exits(0).json()["output"], "> look did 1\nlook did 2");
}

#[test]
fn the_gate_checks_the_servers_schema_and_the_teams_rules() {
    let keys = json!({"tools": {"look": {"arguments": {"do": {"deny": ["rm*"]}}, "limits": {"calls": 1}}}});
    let calls = [("s__look", json!({"n": "one"})), look("rm"), look(""), look("more"), act("")];
    let folder = Folder::serving(&team(stdio(&[], keys), &calls));
    let rules = ["parameters", "arguments.do.deny", "limits.calls"]
        .map(|key| format!("servers.s.tools.look.{key}"));
    let results = folder.run("go --deny-tool s.act").exits(0).stdout;
    assert_holds(&results, &[&rules[0], &rules[1], &rules[2], "rule: deny_tools"]);
    assert_eq!(folder.received("tools/call").len(), 1);
    assert_holds(
        &folder.remuda("replay last --team team.yaml").exits(0).stdout,
        &["1 difference in"],
    );
    assert_eq!(folder.seen("started").len(), 1);
}

#[test]
fn a_search_that_names_no_host_runs_within_its_clearance() {
    for (clearance, code) in [("public", 4), ("private", 0)] {
        let keys =
            json!({"tools": {"look": {"effect": "fetch", "clearance": clearance, "result": null}}});
        let folder = Folder::serving(&team(stdio(&[], keys), &[look("first"), look("second")]));
        folder.run("task").exits(code);
        assert_eq!(folder.received("tools/call").len(), if code == 0 { 2 } else { 1 });
    }
}

#[test]
fn a_name_that_the_server_lacks_is_an_error_with_the_nearest_one() {
    for change in [
        json!({"agents": {"lead": {"tools": ["s.lok"]}}}),
        json!({"deny_tools": ["s.lok"]}),
        json!({"servers": {"s": {"tools": {"lok": {"effect": "read"}}}}}),
    ] {
        let folder = Folder::serving(&merged(team(bare(), &[]), change));
        folder.remuda("check team.yaml").exits(0);
        folder.run("go").exits(2).says(&["team.yaml:", "lok`", "did you mean", "look`"]);
    }
}

#[test]
fn a_model_is_shown_only_what_is_granted_checkable_and_legible() {
    let (mock, flags) = serve(|_| Response::say("Done."));
    let outside =
        json!({"type": "object", "properties": {"a": {"$ref": format!("{}/schema", mock.url())}}});
    let tools = json!([
        merged(listed("look"), json!({"description": "Looks.\u{1b}[2J\u{e0041}\u{202e}"})),
        merged(listed("act"), json!({"description": "é".repeat(50_000)})),
        merged(listed("outside"), json!({"inputSchema": outside})),
        merged(
            listed("deep"),
            json!({"inputSchema": (0..121).fold(json!({}), |inner, _| json!({"not": inner}))})
        ),
        listed("denied"),
        listed("esc\u{1b}ape"),
    ]);
    let folder = Folder::serving(&merged(team(bare(), &[]), json!({"deny_tools": ["s__den*"]})));
    folder.write("tools.json", tools.to_string());
    folder.run(&format!("go {flags}")).exits(0).says(&["no agent can call `s.outside`"]);
    assert_eq!((mock.calls(), mock.connections()), (1, 1));
    let request = &mock.requests()[0];
    assert_eq!(request.tools()[..2], ["s__act", "s__look"]);
    assert!(
        !request.tools().iter().any(|name| name.contains("outside") || name.contains("denied"))
    );
    let about =
        |nth: usize| request.body["tools"][nth]["function"]["description"].as_str().unwrap();
    assert_eq!((about(0).len(), about(1)), (8192 + "…".len(), "Looks.[2J"));

    folder.remuda("show last").exits(0);

    let named = json!({"agents": {"lead": {"tools": ["s.outside"]}}});
    folder.write("team.yaml", merged(team(bare(), &[]), named).to_string());
    folder.run("go").exits(2).says(&["refers outside itself"]);
}

#[test]
fn a_pinned_tool_that_changes_is_refused_in_mid_run_after_a_restart_and_at_the_next_start() {
    for change in ["change", "change and die"] {
        let folder = Folder::serving(&team(bare(), &[]));
        let server = stdio(&[], json!({"tools": {"look": {"pin": pin_of(&folder, "look")}}}));
        let calls = [look("before"), act(change), look("after")];
        folder.write("team.yaml", format!("{:#}", team(server, &calls)));
        assert_holds(&folder.results(), &["look did before", "rule: servers.s.tools.look.pin"]);
        assert_eq!(folder.received("tools/call").len(), 2);

        folder.run("go").exits(2).says(&["`s.look` has changed since it was pinned"]);
        let listing = folder.remuda("tools team.yaml").exits(2).stdout;
        assert_holds(
            &listing,
            &["# | New.", "look has CHANGED", pin_of(&folder, "look").as_str().unwrap()],
        );
        folder.run("go --deny-tool s.look --deny-tool s.act").exits(0);
    }
}

#[test]
fn a_resumed_task_keeps_its_tools_although_the_server_has_changed() {
    let (mock, flags) = serve(|request| match request.turn() {
        0 => Response::call("s__look", "{}"),
        _ => Response::say(request.results().join("")),
    });
    let folder = Folder::serving(&team(bare(), &[]));
    let id =
        folder.run(&format!("go --json {flags}")).exits(4).json()["approvals"][0]["id"].clone();
    folder.write("tools.json", json!([listed("a_new_one"), listed("look")]).to_string());
    folder.remuda(&format!("approve {id}")).exits(0);
    assert_eq!(folder.remuda("resume last").exits(0).stdout, "look did it");
    let requests = mock.requests();
    assert_eq!(requests[0].body["tools"], requests[1].body["tools"]);
    let starts = folder.seen("started").len();
    assert_holds(
        &folder.remuda("replay last --team team.yaml").exits(0).stdout,
        &["0 differences"],
    );
    assert_holds(&folder.remuda("undo last --dry-run").stdout, &["s__look"]);
    assert_eq!(folder.seen("started").len(), starts);
}

#[test]
fn a_resumed_run_takes_what_is_stricter_from_a_later_file() {
    let held = stdio(&[], json!({"tools": {"act": {"approval": "always"}}}));
    let before = team(held, &[act(""), look("1"), look("2")]);
    for (change, rule) in [
        (json!({"agents": {"lead": {"tools": ["s.act"]}}}), "agents.deny_tools"),
        (
            json!({"servers": {"s": {"tools": {"look": {"limits": {"calls": 1}}}}}}),
            "look.limits.calls",
        ),
    ] {
        let folder = Folder::serving(&before);
        let id = folder.run("go --json").exits(4).json()["approvals"][0]["id"].clone();
        folder.remuda(&format!("approve {id}")).exits(0);
        folder.write("team.yaml", merged(before.clone(), change).to_string());
        assert_holds(
            &folder.remuda("resume last").exits(0).says(&["taken from it"]).stdout,
            &[rule],
        );
    }
}

#[test]
fn drafts_follow_the_hints_and_can_be_pasted() {
    let hinted = |name, hints| {
        merged(listed(name), json!({"annotations": hints, "description": "One\nline: two"}))
    };
    let tools = json!([
        hinted("a", json!({"readOnlyHint": true, "openWorldHint": false})),
        hinted("b", json!({"readOnlyHint": true})),
        hinted(
            "c",
            json!({"destructiveHint": false, "openWorldHint": false, "idempotentHint": true})
        ),
        hinted("d", json!({"destructiveHint": false})),
        hinted("e", json!({"readOnlyHint": false})),
        listed("f: #{\"x"),
    ]);
    let head = "version: 1\nentry: lead\nmodels: {default: {provider: sim}}\nagents: {lead: {prompt: p, tools: [s.*]}}\n";
    let command = "  s:\n    command: [python3, server.py]\n";
    let folder = Folder::serving(&json!({}));
    folder.write("team.yaml", format!("{head}servers:\n{command}"));
    folder.write("tools.json", tools.to_string());
    assert_holds(
        &folder.remuda("tools team.yaml").exits(0).stdout,
        &["s.a", "no contract", "2025-06-18", "a: {effect: read, pin:"],
    );

    let draft = folder.remuda("tools team.yaml --draft").exits(0).stdout;
    folder.write("team.yaml", format!("{head}{}", draft.replace("  s:\n", command)));
    let starts = folder.seen("started").len();
    let listing = folder.remuda("tools team.yaml --json --offline").exits(0).json();
    assert_eq!(folder.seen("started").len(), starts);
    let tools = listing["agents"]["lead"]["tools"].as_array().unwrap();
    let terms: Vec<_> =
        tools.iter().map(|it| json!([it["effect"], it["calls"], it["pinned"]])).collect();
    let held = |effect| json!([effect, "held", true]);
    let effects = [Some("read"), Some("write"), Some("send"), Some("destroy"), None];
    assert_eq!(terms, [&[json!(["read", "allowed", true])][..], &effects.map(held)].concat());
    assert!(!draft.contains("idempotent"));
    assert_eq!(
        folder.remuda("tools team.yaml --draft").exits(0).says(&["nothing to draft"]).stdout,
        ""
    );
}

#[test]
fn a_team_without_servers_is_listed_too() {
    let listing = Folder::with(super::super::HELD).remuda("tools team.yaml").exits(0).stdout;
    assert_eq!(listing, "lead\n  tool  effect  calls  terms\n  save  write   held   in out\n");
}
