use std::fs;

use remuda_types::{AgentId, ServerTool};
use serde_json::json;

use super::{assert_errors, assert_one, check, check_in, with};
use crate::{Draft, Team};

#[test]
fn mistakes_in_servers() {
    assert_errors(
        "
servers: {s: {}} | servers.s | either `command` or `url`
servers: {s: {command: [x], url: 'http://h'}} | servers.s | either `command` or `url`
servers: {s: {command: []}} | servers.s.command | must start with a program
servers: {a.b: {command: [x]}} | servers.a.b | cannot hold `.`
servers: {s: {url: 'ftp://h'}} | servers.s.url | http or https
servers: {s: {url: 'http://h/?token=abc'}} | servers.s.url | must not hold credentials
servers: {s: {url: 'http://h', env: [A]}} | servers.s.env | does not apply
servers: {s: {command: [x], token_env: A}} | servers.s.token_env | does not apply
servers: {s: {command: [x], env: [A=b]}} | servers.s.env[0] | name of an environment variable
servers: {s: {command: [x], set_env: {MY_TOKEN: abcdefgh}}} | servers.s.set_env.MY_TOKEN | looks like a secret
servers: {s: {url: 'http://h', headers: {Authorization: Basic abcd}}} | servers.s.headers.Authorization | headers_env
servers: {s: {url: 'http://h', headers: {'a b': c}}} | servers.s.headers.a b | cannot be sent
servers: {s: {command: [x], concurrency: 0}} | servers.s.concurrency | from 1
servers: {s: {command: [x], tools: {t: {pin: abc}}}} | servers.s.tools.t.pin | not a pin
servers: {s: {command: [x], tools: {'*': {effect: read}}}} | servers.s.tools.* | one tool
servers: {s: {command: [x], tools: {t: {command: [y]}}}} | servers.s.tools.t.command | does not apply
servers: {s: {command: [x], tools: {t: {approval: unproven}}}} | servers.s.tools.t.approval | can prove nothing
servers: {s: {command: [x], tools: {t: {effect: execute}}}} | servers.s.tools.t.effect | needs a sandbox
tools: {t: {command: [x], pin: abc}} | tools.t.pin | does not apply
tools: {s__t: {command: [x]}} ¶ servers: {s: {command: [x], tools: {t: {}}}} | servers.s | models would call both
servers: {s: {command: [x], tools: {t: {}}}} ¶ agents: {a: {prompt: p, tools: [s__t]}, b: {prompt: p}} | agents.a.tools[0] | `s.t`
servers: {s: {command: [x]}} ¶ deny_tools: [z.*] | deny_tools[0] | matches no tool
servers: {s: {command: [python3, out/s.py]}} ¶ agents: {a: {prompt: p, tools: [s.*]}, b: {prompt: p}} ¶ tools: {w: {builtin: write_file, root: out}} | tools.w.root | of the server `s`
import_servers: [none.json] ¶ deny_tools: [s.t] | import_servers[0] | cannot import
",
    );
}

fn granted(team: &Team) -> Vec<&str> {
    let grants = team.policy().grants(AgentId::at(0)).iter();
    grants.map(|tool| team.policy().contract(tool).name.as_str()).collect()
}

#[test]
fn a_grant_matches_the_teams_name_and_a_denial_either() {
    for (lists, expected) in [
        ("tools: [git_*]", &["git_own"][..]),
        ("tools: [git.*]", &["git__log", "git__push"]),
        ("tools: ['*'], deny_tools: [git__push]", &["git_own", "git__log"]),
        ("tools: ['*'], deny_tools: ['*.l*']", &["git_own", "git__push"]),
    ] {
        let text = with(&format!(
            "tools: {{git_own: {{command: [x]}}}}\nservers: {{git: {{command: [x]}}}}\n\
             agents: {{a: {{prompt: p, {lists}}}, b: {{prompt: p}}}}"
        ));
        check(&text).unwrap();
        let mut draft = Draft::from_yaml(&text, ".", &[]).unwrap();
        let tool = |name: &str| ServerTool {
            name: name.into(),
            parameters: json!({}),
            ..ServerTool::default()
        };
        draft.offer("git", vec![tool("push"), tool("log")]);
        assert_eq!(granted(&draft.check().unwrap()), expected);
    }
}

proptest::proptest! {
    #![proptest_config(super::seeded())]
    #[test]
    fn shown_names_are_valid_and_differ(a in "[a_1é -]{1,3}", b in "[a_1]{1,3}", x in "[a_.-]{1,70}", y in "[a_.]{1,3}") {
        let [one, two] = [(&a, &x), (&b, &y)].map(|(server, tool)| crate::served::names::shown(server, tool));
        assert!(one.len() <= 64 && one.chars().all(crate::check::tools::callable), "{one}");
        assert!(!one.starts_with(['1', '-']) && (one != two || (a, x) == (b, y)), "{one}");
    }
}

fn import(bytes: &[u8]) -> Result<Team, crate::Problems> {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("m.json"), bytes).unwrap();
    let team =
        "import_servers: [m.json]\nagents: {a: {prompt: p, tools: [my_s.*]}, b: {prompt: p}}";
    check_in(folder.path(), &with(team), &[])
}

#[test]
fn an_import_is_read_as_people_save_it() {
    let servers = r#"{"my.s": {"command": "npx", "args": ["-y", "http://é//x"]}}"#;
    let clean = format!(r#"{{"mcpServers": {servers}}}"#);
    let wide = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let others = [
        format!("\u{feff}// Mine.\r\n{{\r\n/* all */ \"servers\": {servers},\r\n}}\r\n"),
        format!(r#"{{"editor.fontSize": 12, "mcp": {{"servers": {servers}}}}}"#),
        clean,
    ];
    for bytes in others.map(String::into_bytes).into_iter().chain([wide]) {
        let team = import(&bytes).unwrap();
        assert_eq!(team.spec().servers["my_s"].words().unwrap(), ["npx", "-y", "http://é//x"]);
    }
}

#[test]
fn a_faulty_import_names_the_cause_and_quotes_no_value() {
    let entry = |keys: &str| format!(r#"{{"mcpServers": {{"my_s": {{{keys}}}}}}}"#);
    for (text, path, words) in [
        ("{\n\"mcpServers\": {\"a\" \"hunter2\"}}".into(), "import_servers[0]", "line 2"),
        ("[".repeat(100_000), "import_servers[0]", "not valid JSON"),
        ("{}".into(), "import_servers[0]", "no `mcpServers`"),
        (entry(r#""command": "x", "args": "hunter2""#), "servers.my_s", "`args` must be a list"),
        (entry(r#""command": "x", "disabled": true"#), "servers.my_s", "disabled"),
        (entry(r#""type": "sse", "url": "http://h/hunter2""#), "servers.my_s", "HTTP+SSE"),
        (entry(""), "servers.my_s", "either"),
    ] {
        let problems = import(text.as_bytes()).unwrap_err();
        assert_one(&problems, path, words);
        assert!(!problems.to_string().contains("hunter2"));
    }
}

#[test]
fn a_credential_is_guarded_whatever_its_variable_is_called() {
    // Cargo sets this, and its name does not say that it is secret.
    let (variable, value) = ("CARGO_PKG_NAME", env!("CARGO_PKG_NAME"));
    for (keys, is_guarded) in [
        (format!("token_env: {variable}"), true),
        (format!("headers_env: {{Authorization: {variable}}}"), true),
        (format!("headers_env: {{X-Project: {variable}}}"), false),
    ] {
        let team =
            super::check(&with(&format!("servers: {{s: {{url: 'http://a.test', {keys}}}}}")));
        assert_eq!(team.unwrap().policy().guards().would_redact(value), is_guarded, "{keys}");
    }
}

#[test]
fn a_sandboxed_server_reaches_the_files_that_it_is_shown() {
    let server = "servers: {s: {command: [x], sandbox: {read: [src]}, tools: {t: {effect: read}}}}";
    let team = super::check(&with(server)).unwrap();
    let reached = ["src/lib.rs", "Cargo.toml"].map(|file| team.reaches(&team.folder().join(file)));
    assert_eq!(reached, [Some("s__t"), None]);
}
