//! Tests through the public API, on real files and processes in a temporary folder.

mod changes;
mod commands;
mod confinement;
mod files;
mod native;
#[cfg(target_os = "linux")]
mod sandbox;
mod web;

use std::{collections::HashMap, fs, path::PathBuf};

use remuda_policy::{Call, Decision, Permit, RunState};
use remuda_team::{Draft, Team};
use remuda_types::{AgentId, CallStatus, Label};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::*;

/// A folder for a team, whose file is `team.yaml` and whose state is in `root/state`.
struct Folder(TempDir);

impl Folder {
    fn new(files: &[(&str, &str)]) -> Self {
        let folder = Self(TempDir::new().unwrap());
        files.iter().for_each(|(path, content)| folder.put(path, content));
        folder
    }

    fn at(&self, path: &str) -> PathBuf {
        self.0.path().join(path)
    }

    fn put(&self, path: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.at(path).parent().unwrap()).unwrap();
        fs::write(self.at(path), content).unwrap();
    }

    fn get(&self, path: &str) -> String {
        fs::read_to_string(self.at(path)).unwrap()
    }

    fn draft(&self, tools: Value) -> Draft {
        let team = json!({
            "version": 1, "name": "test", "entry": "a", "models": {"default": {"provider": "sim"}},
            "tools": tools, "agents": {"a": {"prompt": "Work.", "tools": ["*"]}},
        });
        self.put("team.yaml", team.to_string());
        Draft::load(self.at("team.yaml"), &[]).unwrap()
    }

    fn tools(self, tools: Value) -> Rig {
        let team = self.draft(tools).check().unwrap();
        let toolbox = Toolbox::new(&team, HashMap::new(), &[self.at("root/state")]).unwrap();
        Rig { folder: self, team, toolbox }
    }

    /// `list`, `read`, `search` and `write`, each with these keys, and by default on `root`.
    fn file_tools(self, keys: Value) -> Rig {
        let tool = |builtin| with(json!({"builtin": builtin, "root": "root"}), &keys);
        self.tools(json!({
            "list": tool("list_files"), "read": tool("read_file"), "search": tool("search_files"), "write": tool("write_file"),
        }))
    }
}

fn with(mut object: Value, keys: &Value) -> Value {
    object.as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
    object
}

struct Rig {
    folder: Folder,
    team: Team,
    toolbox: Toolbox,
}

impl Rig {
    /// A permit from the team's policy, with a person who approves everything.
    fn permit(&self, tool: &str, arguments: Value) -> Permit {
        let (policy, mut state) = (self.team.policy(), RunState::default());
        let (tool, arguments) = (policy.tool_named(tool).unwrap(), &arguments.to_string());
        let call = Call {
            agent: AgentId(0),
            tool,
            arguments,
            label: Label::CLEAN,
            cap: None,
            trusted_input: None,
            facts: remuda_policy::Facts::default(),
        };
        match policy.decide(&mut state, policy.examine(call).unwrap()) {
            Decision::Allow(permit) => permit,
            Decision::Ask(held) => policy.approved(&mut state, held).unwrap(),
            Decision::Deny(ruling) => panic!("{ruling:?}"),
        }
    }

    async fn run(&self, tool: &str, arguments: Value) -> Output {
        self.toolbox.run(self.permit(tool, arguments), &key()).await
    }

    async fn ok(&self, tool: &str, arguments: Value) -> String {
        let output = self.run(tool, arguments).await;
        assert_eq!(output.status, CallStatus::Ok, "{output:?}");
        output.content
    }

    async fn fails(&self, tool: &str, arguments: Value, status: CallStatus, words: &str) {
        let output = self.run(tool, arguments.clone()).await;
        assert!(
            output.status == status && output.content.contains(words),
            "{tool} {arguments}: {output:?}"
        );
        assert!(!output.content.contains(self.folder.0.path().to_str().unwrap()), "{output:?}");
    }

    /// Checks that every file tool refuses a path.
    async fn refuses(&self, path: &str, words: &str) {
        for (tool, more) in [
            ("read", json!({})),
            ("list", json!({})),
            ("search", json!({"query": "a"})),
            ("write", json!({"content": "new"})),
        ] {
            self.fails(tool, with(json!({"path": path}), &more), CallStatus::Refused, words).await;
        }
    }
}

fn key() -> crate::CallKey {
    crate::CallKey {
        run: remuda_types::RunId("run".into()),
        task: remuda_types::TaskId(1),
        call: 2,
        trace: None,
    }
}
