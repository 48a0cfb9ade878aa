//! MCP servers, played by `server.py`.

mod contracts;
mod faults;
mod http;
mod import;
mod load;
mod settings;

use std::{fs, process::Command};

use serde_json::{Value, json};

use super::{Folder, Ran, assert_holds};

/// A server on stdio with these flags and keys. Unless the keys say otherwise, `look` reads and `act`
/// is a side effect that needs no approval.
fn stdio(flags: &[&str], keys: Value) -> Value {
    let command = [&["python3", "server.py"], flags].concat();
    merged(contracted(json!({"command": command})), keys)
}

fn contracted(server: Value) -> Value {
    let look = json!({"effect": "read", "result": {"trust": "trusted"}});
    let act = json!({"effect": "destroy", "approval": "unproven", "result": {"trust": "trusted"}});
    merged(json!({"tools": {"look": look, "act": act}}), server)
}

/// `base` with the members of `over`, at any depth. A null removes one.
fn merged(base: Value, over: Value) -> Value {
    let (Value::Object(mut base), Value::Object(members)) = (base, &over) else { return over };
    for (key, value) in members.clone() {
        let value = merged(base.remove(&key).unwrap_or_default(), value);
        base.extend((!value.is_null()).then_some((key, value)));
    }
    base.into()
}

/// A team whose one agent has all of the server `s`, makes each call in a turn of its own, and answers
/// with the results. A call is a tool and its arguments, or what it is to `do`.
fn team(server: Value, calls: &[(&str, Value)]) -> Value {
    let step = |(tool, given): &(&str, Value)| {
        let arguments = if given.is_string() { json!({"do": given}) } else { given.clone() };
        json!({"calls": [{"tool": tool, "arguments": arguments}]})
    };
    let script: Vec<_> = calls.iter().map(step).chain([json!({"say": "> {{results}}"})]).collect();
    json!({
        "version": 1, "entry": "lead", "servers": {"s": server},
        "models": {"default": {"provider": "sim", "script": {"lead": script}}},
        "agents": {"lead": {"prompt": "Work.", "tools": ["s.*"]}},
    })
}

fn look(what: &str) -> (&'static str, Value) {
    ("s__look", what.into())
}

fn act(what: &str) -> (&'static str, Value) {
    ("s__act", what.into())
}

/// A tool as a server lists it.
fn listed(name: &str) -> Value {
    json!({"name": name, "inputSchema": {"type": "object"}})
}

impl Folder {
    fn serving(team: &Value) -> Self {
        let folder = Self::with(&format!("{team:#}"));
        folder.write("server.py", include_str!("server.py"));
        folder
    }

    /// Runs the team to its end, and gives the results of its calls.
    #[track_caller]
    fn results(&self) -> String {
        self.run("go").exits(0).stdout
    }

    /// All that the servers recorded which has this member.
    fn seen(&self, member: &str) -> Vec<Value> {
        let all = fs::read_to_string(self.path("seen.jsonl")).unwrap_or_default();
        let entries = all.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        entries.filter(|entry| !entry[member].is_null()).collect()
    }

    fn received(&self, method: &str) -> Vec<Value> {
        self.seen("method").into_iter().filter(|entry| entry["method"] == method).collect()
    }

    /// The processes of servers that have not ended.
    fn survivors(&self) -> Vec<String> {
        let starts = self.seen("started");
        let pids = starts.iter().flat_map(|start| start["started"].as_array().unwrap());
        let lives = |pid: &String| {
            let state =
                Command::new("ps").args(["-o", "stat=", "-p", pid]).output().unwrap().stdout;
            state.trim_ascii().first().is_some_and(|&state| state != b'Z')
        };
        pids.map(Value::to_string).filter(lives).collect()
    }

    /// Requires that neither the journal nor what was printed holds any of the `secrets`.
    #[track_caller]
    fn assert_kept(&self, ran: &Ran, secrets: &[&str]) {
        let files = fs::read_dir(self.path("state")).unwrap().map(|file| file.unwrap().path());
        let stored: Vec<_> = files.filter_map(|file| fs::read(file).ok()).flatten().collect();
        let stored = String::from_utf8_lossy(&stored);
        assert_holds(&stored, &["Work."]);
        for secret in secrets {
            assert!(!stored.contains(secret), "{secret} is stored");
            assert!(
                !ran.stdout.contains(secret) && !ran.stderr.contains(secret),
                "{secret}: {ran:#?}"
            );
        }
    }
}
