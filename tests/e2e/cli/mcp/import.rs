//! Servers from another program's file.

use serde_json::{Value, json};

use super::{
    super::{Folder, Ran, assert_holds},
    contracted,
    http::Site,
    look, merged, team,
};

fn importing(file: &str, calls: &[(&str, Value)]) -> Value {
    merged(team(contracted(json!({})), calls), json!({"import_servers": [file]}))
}

#[test]
fn secrets_in_the_file_reach_the_server_and_nothing_else() {
    let secrets = ["in-env-4471", "in-flag-9082", "in-pair-1234", "in-url-5530", "from-input-77"];
    let file = r#"{
        // As an editor keeps it.
        "servers": {"s": {
            "type": "stdio", "command": "python3", "cwd": "${workspaceFolder}/work",
            "args": ["${workspaceFolder}/server.py", "--token", "in-flag-9082", "--api-key=in-pair-1234",
                     "postgres://me:in-url-5530@localhost/db", 8080, "${UNSET:-fallback}", "${env:PLACE}",],
            "env": {"SERVICE_TOKEN": "in-env-4471", "GIT_TOKEN": "${input:git-token}", "ROOT": "/srv/files"},
            "autoApprove": ["act"],
        }, "off": {"command": "no-such-server", "disabled": true}},
    }"#;
    let all = json!({"agents": {"lead": {"tools": ["*"]}}});
    let folder =
        Folder::serving(&merged(importing(".vscode/mcp.json", &[look("env"), look("die")]), all));
    folder.write(".vscode/mcp.json", format!("\u{feff}{}", file.replace('\n', "\r\n")));
    folder.write("work/.keep", "");
    folder.remuda("check team.yaml --strict").exits(0);
    folder.run("go").exits(2).says(&["PLACE", "not set"]);
    let variables = [("PLACE", "harbour"), ("GIT_TOKEN", "from-input-77")];
    let ran = Ran::of(folder.command("run team.yaml go").envs(variables)).exits(0);
    let phrases = [
        r#""SERVICE_TOKEN": "[masked]""#,
        r#""GIT_TOKEN": "[masked]""#,
        r#""--token", "[masked]", "--api-key=[masked]", "postgres://me:[masked]@localhost/db""#,
        r#""8080", "fallback", "harbour""#,
        "/srv/files",
        "/work\"",
    ];
    assert_holds(&ran.stdout, &phrases);
    folder.assert_kept(&ran, &secrets);
}

#[test]
fn an_imported_url_gets_its_headers() {
    let site = Site::start(&["--guarded"]);
    let server = json!({"url": format!("{}/mcp?api_key=in-query-31", site.url), "headers": {"Authorization": "Bearer open-sesame-42"}});
    site.folder.write("mcp.json", json!({"mcpServers": {"s": server}}).to_string());
    site.folder.write("team.yaml", importing("mcp.json", &[look("env"), look("die")]).to_string());
    let ran = site.folder.run("go").exits(0);
    assert_holds(&ran.stdout, &[r#""authorization": "[masked]""#, "broke off"]);
    site.folder.assert_kept(&ran, &["open-sesame-42", "in-query-31"]);
}

#[test]
fn no_file_tool_reaches_the_file_and_a_resume_notices_another_command() {
    let calls = [("read", json!({"path": "servers.json"})), look("")];
    let more = json!({
        "tools": {"read": {"builtin": "read_file", "root": "."}},
        "servers": {"s": {"tools": {"look": {"approval": "always"}}}},
        "agents": {"lead": {"tools": ["read", "s.look"]}},
    });
    let folder = Folder::serving(&merged(importing("servers.json", &calls), more));
    let write = |flag: &str, token: &str| {
        let server =
            json!({"command": "python3", "args": ["server.py", flag], "env": {"TOKEN": token}});
        folder.write("servers.json", json!({"mcpServers": {"s": server}}).to_string());
    };
    write("--one", "first-token");
    let ran = folder.run("go --json").exits(4).says(&["read refused"]);
    folder.remuda(&format!("approve {}", ran.json()["approvals"][0]["id"])).exits(0);
    write("--two", "first-token");
    folder.remuda("resume last").exits(2).says(&["have changed"]);
    write("--one", "second-token");
    folder.assert_kept(&folder.remuda("resume last").exits(0), &["first-token", "second-token"]);
}

#[test]
fn an_entry_means_what_it_does_in_the_program_that_owns_it() {
    let team = merged(importing("mcp.json", &[look("")]), json!({"servers": null}));
    let folder = Folder::serving(&team);
    folder.write("my tools/server.py", folder.read("server.py"));
    let python = json!({"command": "python3", "args": ["server.py"]});
    let both = Ok(&["act", "look"][..]);
    for (keys, expected) in [
        (json!({"command": "python3 '~/my tools/server.py'", "args": null}), both),
        (json!({"cwd": "~/my tools"}), both),
        (json!({"disabledTools": ["act"]}), Ok(&["look"])),
        (json!({"includeTools": ["act", "look"], "excludeTools": ["look"]}), Ok(&["act"])),
        (json!({"includeTools": ["look"]}), Ok(&["look"])),
        (json!({"disabledTools": "act"}), Err("`disabledTools` must be a list")),
        (json!({"disabled": "true"}), Err("disabled")),
        (json!({"cwd": "gone"}), Err("gone, is not a folder")),
        (json!({"command": "~/my tools/gone"}), Err("/my tools/gone` was not found")),
    ] {
        let server = merged(python.clone(), keys);
        folder.write("mcp.json", json!({"mcpServers": {"s": server}}).to_string());
        let ran = Ran::of(folder.command("tools team.yaml --json").env("HOME", folder.path("")));
        match expected {
            Ok(names) => {
                let listing = ran.exits(0).json();
                let tools = listing["servers"]["s"]["tools"].as_array().unwrap();
                assert_eq!(
                    Vec::from_iter(tools.iter().filter_map(|tool| tool["name"].as_str())),
                    names
                );
            }
            Err(words) => {
                let ran = ran.exits(2);
                assert_holds(&(ran.stdout + &ran.stderr), &[words]);
            }
        }
    }
}
