//! Servers that do not start, die, hang, stop reading or say too much.

use serde_json::json;

use super::{
    super::{Folder, assert_holds, eventually},
    act, listed, look, merged, stdio, team,
};

#[test]
fn a_server_that_does_not_start_ends_the_command_before_anything_is_spent() {
    for (server, phrases) in [
        (stdio(&["--mute"], json!({"start_timeout": "2s"})), &["within 2s", "warming up"][..]),
        (stdio(&["--endless"], json!({})), &["1024 pages"]),
        (
            json!({"command": ["sh", "-c", "echo no licence >&2; exit 3"]}),
            &["code 3", "no licence"],
        ),
        (json!({"command": ["no-such-server"]}), &["no-such-server", "not found"]),
    ] {
        let folder = Folder::serving(&team(server, &[]));
        folder.remuda("check team.yaml --strict").exits(0);
        folder.remuda("graph team.yaml").exits(0);
        assert_eq!(folder.seen("started").len(), 0);
        folder.run("go").exits(2).says(&["servers.s"]).says(phrases);
        assert_eq!(folder.remuda("runs --json").json(), json!([]));
        eventually(|| folder.survivors().is_empty());
    }
}

#[test]
fn a_side_effect_that_dies_with_its_server_is_unknown_and_its_like_is_held() {
    let folder =
        Folder::serving(&team(stdio(&[], json!({})), &[act("die"), look(""), act("again")]));
    let ran =
        folder.run("go --json").exits(4).says(&["unknown outcome", "code 7", "out of cheese"]);
    assert!(!ran.stderr.contains('\x1b'), "{ran:?}");
    assert_eq!(ran.json()["approvals"][0]["rule"], "outcome.unknown");
    assert_eq!((folder.received("tools/call").len(), folder.seen("started").len()), (2, 2));
}

#[test]
fn a_call_that_dies_is_an_error_if_harmless_and_is_repeated_if_idempotent() {
    let folder =
        Folder::serving(&team(stdio(&["--stubborn"], json!({})), &[look("die"), look("")]));
    let results = folder.results();
    assert_holds(&results, &["exited with code 7", "out of cheese", "look did it"]);
    assert!(!results.contains("not known"), "{results}");

    let server = stdio(&[], json!({"tools": {"act": {"idempotent": true}}}));
    assert_eq!(Folder::serving(&team(server, &[act("die once")])).results(), "> act did die once");
}

#[test]
fn restarts_back_off_and_a_call_that_was_never_sent_is_not_unknown() {
    let calls = [look("break"), act("1"), act("2"), act("3")];
    let folder = Folder::serving(&team(stdio(&[], json!({})), &calls));
    let results = folder.results();
    assert_eq!(results.matches("The call was not made").count(), 3, "{results}");
    assert_eq!(results.matches("the database is locked").count(), 3, "{results}");
    let starts: Vec<_> =
        folder.seen("started").iter().map(|it| it["at"].as_f64().unwrap()).collect();
    let gaps: Vec<_> = starts.windows(2).map(|pair| pair[1] - pair[0]).collect();
    assert!(matches!(gaps[..], [a, b, c] if a > 0.25 && b > 0.5 && c > 1.0), "{gaps:?}");
}

#[test]
fn a_call_that_hangs_is_cancelled_and_its_server_is_kept() {
    let server = stdio(&[], json!({"tools": {"act": {"timeout": "500ms"}}}));
    let folder = Folder::serving(&team(server, &[act("hang"), look("")]));
    assert_holds(&folder.results(), &["timed out after 500ms", "not known", "look did it"]);
    let cancelled = &folder.received("notifications/cancelled")[0]["params"]["requestId"];
    assert_eq!(*cancelled, folder.received("tools/call")[0]["id"]);
    assert_eq!(folder.seen("started").len(), 1);
}

#[test]
fn a_server_that_stops_reading_is_replaced_whether_or_not_its_pipe_fills() {
    for length in [1, 300_000] {
        let server = stdio(&[], json!({"timeout": "1s", "tools": {"look": {"timeout": "30s"}}}));
        let calls = [look("stop reading"), act(&"x".repeat(length)), look("")];
        let room = json!({"budget": {"tokens": "10m"}, "models": {"default": {"max_output_tokens": "400k"}}});
        let team = merged(team(server, &calls), room);
        let folder = Folder::serving(&team);
        assert_holds(&folder.results(), &["timed out after 1s", "look did it"]);
        assert_eq!(folder.seen("started").len(), 2);
        assert_eq!(folder.survivors(), [""; 0]);
    }
}

#[test]
fn an_oversized_message_fails_its_own_call_only() {
    let calls = [
        ("s__act", json!({"do": "big", "n": 3_000_000})),
        ("s__look", json!({"do": "big", "n": 900})),
    ];
    let keys = json!({"max_message_bytes": "4KiB", "tools": {"look": {"max_result_bytes": 100}}});
    let folder = Folder::serving(&team(stdio(&[], keys), &calls));
    assert_holds(&folder.results(), &["more than 4096 bytes", "not known", "cut after 100 bytes"]);
    assert_eq!(folder.seen("started").len(), 1);
}

#[test]
fn no_process_outlives_the_command_however_that_ends() {
    let folder = Folder::serving(&team(stdio(&["--stubborn"], json!({})), &[look("")]));
    folder.results();
    assert_eq!(folder.received("end of input").len(), 1);
    eventually(|| folder.survivors().is_empty());

    for signal in ["-KILL", "-INT"] {
        let folder = Folder::serving(&team(stdio(&["--stubborn"], json!({})), &[look("hang")]));
        let mut child = folder.command("run team.yaml go").spawn().unwrap();
        eventually(|| !folder.received("tools/call").is_empty());
        assert_eq!(folder.survivors().len(), 2);
        std::process::Command::new("kill")
            .args([signal, &child.id().to_string()])
            .status()
            .unwrap();
        assert_eq!(child.wait().unwrap().code(), (signal == "-INT").then_some(130));
        eventually(|| folder.survivors().is_empty());
    }
}

#[test]
fn tools_of_one_name_or_nearly_one_are_told_apart() {
    let long = "l".repeat(120);
    let names = ["a.b", "a-b", "a_b", "a b", "é", &format!("{long}1"), &format!("{long}2")];
    let server = |flag| json!({"command": ["python3", "server.py", flag], "tools": {"a.b": {"effect": "read"}}});
    let both = |calls: &[_]| {
        let other =
            merged(server("--other"), json!({"tools": {"a.b": null, "a-b": {"effect": "read"}}}));
        let more = json!({"servers": {"t": other}, "agents": {"lead": {"tools": ["s.*", "t.*"]}}});
        format!("{:#}", merged(team(server("--first"), calls), more))
    };
    let folder = Folder::serving(&json!({}));
    folder.write("team.yaml", both(&[]));
    let shown = |names: &[&str]| {
        folder.write(
            "tools.json",
            json!(names.iter().map(|name| listed(name)).collect::<Vec<_>>()).to_string(),
        );
        let listing = folder.remuda("tools team.yaml --json").exits(0).json();
        let tools = listing["agents"]["lead"]["tools"].as_array().unwrap().iter();
        let pair = |tool: &serde_json::Value| {
            [&tool["name"], &tool["shown_as"]].map(|it| it.as_str().unwrap().to_owned()).into()
        };
        tools.map(pair).collect::<std::collections::BTreeMap<String, String>>()
    };
    let (few, all) = (shown(&["a-b", "a.b"]), shown(&names));
    assert!(few.iter().all(|(name, shown)| all[name] == *shown), "{few:?} {all:?}");
    assert_eq!(all.values().collect::<std::collections::BTreeSet<_>>().len(), 14);
    let valid = |name: &String| {
        name.len() <= 64 && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
    };
    assert!(all.values().all(valid), "{all:?}");

    let calls = ["s.a.b", "t.a-b", "t.a.b"].map(|name| (all[name].as_str(), json!({})));
    folder.write("team.yaml", both(&calls));
    let held = folder.run("go --json").exits(4).json()["approvals"][0].clone();
    assert_eq!(held["tool"], all["t.a.b"]);
    folder.remuda(&format!("approve {}", held["id"])).exits(0);
    let results = folder.remuda("resume last").exits(0).stdout;
    assert_eq!(results, "> a.b did it --first\na-b did it --other\na.b did it --other");
}
