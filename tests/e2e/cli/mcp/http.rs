//! Servers that speak streamable HTTP.

use std::{
    io::{BufRead, BufReader},
    process::{Child, Command, Stdio},
};

use serde_json::{Value, json};

use super::{
    super::{Folder, Ran, assert_holds},
    act, contracted, look, merged, team,
};

/// A folder, and a server on loopback that records into it.
pub(super) struct Site {
    pub(super) folder: Folder,
    pub(super) url: String,
    child: Child,
}

impl Site {
    pub(super) fn start(flags: &[&str]) -> Self {
        let folder = Folder::serving(&json!({}));
        let mut command = Command::new("python3");
        command.args(["server.py", "--http"]).args(flags).current_dir(folder.path(""));
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let port = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        Self { folder, url: format!("http://127.0.0.1:{port}"), child }
    }

    fn plan(&self, keys: Value, calls: &[(&str, Value)]) -> &Folder {
        let server = merged(contracted(json!({"url": format!("{}/mcp", self.url)})), keys);
        self.folder.write("team.yaml", format!("{:#}", team(server, calls)));
        &self.folder
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).ok();
    }
}

#[test]
fn both_eras_work_as_json_and_as_streams() {
    for flags in
        [["--modern", "--json"], ["--modern", "--sse"], ["--old", "--json"], ["--old", "--sse"]]
    {
        let site = Site::start(&flags);
        assert_holds(&site.plan(json!({}), &[act("")]).results(), &["> act did it"]);
        let headers = &site.folder.received("tools/call")[0]["headers"];
        let seen = json!([
            headers["mcp-protocol-version"],
            headers["mcp-session-id"],
            site.folder.received("DELETE").len()
        ]);
        let expected = if flags[0] == "--old" {
            json!(["2025-06-18", "one", 1])
        } else {
            json!(["2026-07-28", null, 0])
        };
        assert_eq!(seen, expected);
    }
}

#[test]
fn headers_come_from_the_environment_and_are_neither_stored_nor_shown() {
    let site = Site::start(&["--guarded"]);
    site.plan(json!({}), &[]).run("go").exits(2).says(&["401", "token_env"]);
    let keys = json!({"token_env": "GATE", "headers": {"X-Team": "blue"}, "headers_env": {"X-Other": "OTHER"}});
    let folder = site.plan(keys, &[look("env")]);
    folder.remuda("check team.yaml --strict").exits(0);
    folder.run("go").exits(2).says(&["GATE", "not set"]);
    let variables = [("GATE", "open-sesame-42\n"), ("OTHER", "second-word")];
    let ran = Ran::of(folder.command("run team.yaml go").envs(variables)).exits(0);
    let headers = &folder.received("tools/call")[0]["headers"];
    assert_eq!(json!([headers["x-team"], headers["x-other"]]), json!(["blue", "second-word"]));
    folder.assert_kept(&ran, &["open-sesame-42", "second-word"]);
}

#[test]
fn a_redirect_is_followed_only_within_its_origin() {
    let (site, other) = (Site::start(&[]), Site::start(&[]));
    site.plan(json!({"url": format!("{}/to//mcp", site.url)}), &[look("")]).results();
    site.plan(json!({"url": format!("{}/to/{}/mcp", site.url, other.url)}), &[])
        .run("go")
        .exits(2)
        .says(&["307"]);
    assert_eq!(other.folder.seen("method").len(), 0);
}

#[test]
fn only_a_call_that_may_have_run_is_unknown() {
    for (flag, what, phrase, unknown) in [
        ("--json", "429", "429", false),
        ("--json", "403", "403", false),
        ("--json", "502", "502", true),
        ("--sse", "cut", "gave no result", true),
        ("--json", "hang", "timed out", true),
        ("--json", "die", "broke off", true),
        ("--json", "big", "more than 2048 bytes", true),
        ("--sse", "big", "gave no result", true),
    ] {
        let site = Site::start(&["--modern", flag]);
        let keys = json!({"max_message_bytes": 2048, "tools": {"act": {"timeout": "3s"}}});
        let results =
            site.plan(keys, &[("s__act", json!({"do": what, "n": 100_000})), look("")]).results();
        assert_holds(
            &results,
            &[phrase, if what == "die" { "cannot be reached" } else { "look did it" }],
        );
        assert_eq!(results.contains("not known"), unknown, "{results}");
        let calls = site.folder.received("tools/call");
        assert_eq!(calls.iter().filter(|call| call["params"]["name"] == "act").count(), 1);
    }
}
