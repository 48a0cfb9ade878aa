//! `remuda serve`, through its socket.

mod a2a;
mod access;
mod api;
mod approvals;
mod cluster;
mod console;
mod events;
mod limits;
mod mcp;
mod remote;
mod restarts;
mod wire;

use std::{
    fs::{self, File},
    process::Child,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
};

use remuda_mock::{Mock, Request, Response};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use self::wire::{Client, Reply};
use super::{Folder, assert_holds, eventually};

/// `save` is always held. `post` notes its effect, and then takes until there is a file `go`.
const TEAM: &str = r#"
version: 1
name: desk
description: Answers questions.
entry: lead
models:
  default:
    {provider: openai-chat, model: m, base_url: 'URL', max_output_tokens: 64, price: {input: 1, output: 1}}
tools:
  save: {builtin: write_file, root: out, approval: always}
  look: {builtin: read_file, root: .}
  post:
    command: [sh, -c, 'cat >> effects; until [ -e go ] || [ ! -e team.yaml ]; do sleep 0.02; done; echo posted']
    description: Posts.
    parameters: {type: object, properties: {to: {type: string}}, required: [to]}
    effect: send
    approval: unproven
    arguments: {to: {role: destination, allow: ['*@example.com']}}
agents:
  lead: {prompt: lead, tools: [save, post, look], replicas: 64}
  worker: {prompt: worker}
edges: [{from: lead, to: worker}]
"#;

/// Ann and Bob have the usual rights at `acme`, where Boss has all. So has Eve, at `rival`.
const ACCESS: &str = "
version: 1
monitor: {env: MONITOR}
tenants:
  acme:
    #ACME
    tokens:
      - {env: ANN, principal: ann}
      - {env: BOB, principal: bob}
      - {env: BOSS, principal: boss, rights: [run, read, control, approve, inspect, oversee, vouch, metrics]}
      #TOKENS
  rival:
    tokens:
      - {env: EVE, principal: ann, rights: [run, read, control, approve, inspect, oversee, vouch, metrics]}
";

const NAMES: [&str; 6] = ["ANN", "BOB", "BOSS", "EVE", "MONITOR", "SPARE"];

fn token(name: &str) -> String {
    format!("the-token-of-{name}-0123")
}

/// A team on a model that does what the first word of its task says, and the folder that it is served from.
struct Desk {
    folder: Folder,
    mock: Mock,
    /// While this is set, the task `hang` gets no reply.
    hangs: Arc<AtomicBool>,
}

fn obey(request: &Request, hangs: bool) -> Response {
    let (word, rest) = request.task().split_once(' ').unwrap_or((request.task(), ""));
    match (word, request.turn()) {
        ("hang", _) if hangs => Response::hang(),
        ("save", 0) => Response::call("save", json!({"path": "note.txt", "content": rest})),
        ("post", 0) => Response::call("post", json!({"to": "a@example.com"})),
        ("ask", 0) => Response::call("delegate_to_worker", json!({"task": rest})),
        ("call", 0) => {
            rest.split_once(' ').map(|(tool, given)| Response::call(tool, given)).unwrap()
        }
        ("fail", _) => Response::status(400, json!({"error": {"message": rest}})),
        ("save" | "post" | "ask" | "call", _) => Response::say(request.last_results().join("")),
        _ => {
            let asked = request.messages().iter().filter(|message| message["role"] == "user");
            Response::say(
                asked
                    .map(|message| message["content"].as_str().unwrap())
                    .collect::<Vec<_>>()
                    .join(" | "),
            )
        }
    }
}

impl Desk {
    fn new() -> Self {
        let hangs = Arc::new(AtomicBool::new(true));
        let flag = hangs.clone();
        let mock = Mock::start(move |request| obey(request, flag.load(SeqCst)));
        let folder = Folder::with(&TEAM.replace("URL", &mock.url()));
        folder.write("access.yaml", ACCESS);
        Self { folder, mock, hangs }
    }

    fn edit(self, file: &str, old: &str, new: &str) -> Self {
        let text = self.folder.read(file);
        assert!(text.contains(old), "no {old} in {file}");
        self.folder.write(file, text.replace(old, new));
        self
    }

    /// Gives the tenant `acme` one more key.
    fn acme(self, key: &str) -> Self {
        self.edit("access.yaml", "#ACME", &format!("{key}\n    #ACME"))
    }

    fn serve(&self) -> Server {
        self.serve_with("")
    }

    fn serve_with(&self, flags: &str) -> Server {
        let tokens = NAMES.map(|name| (name, token(name)));
        Server::start(&self.folder, &format!("--access access.yaml {flags}"), &tokens)
    }

    fn stop_hanging(&self) {
        self.hangs.store(false, SeqCst);
    }

    /// How often `post` has had its effect.
    fn posts(&self) -> usize {
        fs::read_to_string(self.folder.path("effects"))
            .unwrap_or_default()
            .matches("example.com")
            .count()
    }
}

/// A server's process, which is killed when this is dropped.
struct Server {
    child: Child,
    address: String,
    log: tempfile::NamedTempFile,
}

impl Server {
    fn start(folder: &Folder, flags: &str, variables: &[(&str, String)]) -> Self {
        let log = tempfile::NamedTempFile::new().unwrap();
        let mut command = folder.command(&format!("serve team.yaml --listen 127.0.0.1:0 {flags}"));
        command.env_remove("REMUDA_TOKEN").env_remove("REMUDA_OPERATOR_TOKEN");
        let child = command
            .envs(variables.to_vec())
            .stderr(File::create(log.path()).unwrap())
            .spawn()
            .unwrap();
        let mut server = Self { child, address: String::new(), log };
        eventually(|| {
            assert!(server.child.try_wait().unwrap().is_none(), "{}", server.said());
            server.said().contains("Console:")
        });
        server.address = server.word_after("at http://");
        server
    }

    fn said(&self) -> String {
        fs::read_to_string(self.log.path()).unwrap()
    }

    fn word_after(&self, start: &str) -> String {
        self.said().split_once(start).unwrap().1.split_whitespace().next().unwrap().into()
    }

    fn bearing(&self, token: &str) -> Client {
        self.stranger().with("Authorization", &format!("Bearer {token}"))
    }

    /// A client with the token in the variable `name`.
    fn client(&self, name: &str) -> Client {
        self.bearing(&token(name))
    }

    fn stranger(&self) -> Client {
        Client::of(&self.address)
    }

    fn terminate(&self) {
        kill_process(Pid::from_child(&self.child), Signal::TERM).unwrap();
    }

    fn exits(mut self, code: i32) {
        assert_eq!(self.child.wait().unwrap().code(), Some(code), "{}", self.said());
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}

impl Client {
    /// Starts a run, and gives its id.
    #[track_caller]
    fn start(&self, task: &str) -> String {
        self.post("/v1/runs", json!({"task": task})).is(202).text("run")
    }

    /// A run's report once it rests.
    #[track_caller]
    fn rested(&self, run: &str) -> Value {
        self.get(&format!("/v1/runs/{run}?wait=30s")).is(200).json()
    }

    #[track_caller]
    fn finish(&self, task: &str) -> Value {
        self.rested(&self.start(task))
    }

    #[track_caller]
    fn status(&self, run: &str) -> String {
        self.get(&format!("/v1/runs/{run}")).is(200).text("status")
    }

    fn order(&self, run: &str, order: &str) -> Reply {
        self.post(&format!("/v1/runs/{run}/{order}"), json!({}))
    }

    /// Starts a run that comes to wait on one call. Gives the ids of both.
    #[track_caller]
    fn hold(&self, content: &str) -> (String, String) {
        let report = self.finish(&format!("save {content}"));
        assert_eq!(report["status"], "waiting", "{report}");
        (text(&report["run"]), text(&report["approvals"][0]["id"]))
    }

    fn decide(&self, id: &str, decision: &str) -> Reply {
        self.post(&format!("/v1/approvals/{id}/{decision}"), json!({}))
    }
}

#[track_caller]
fn text(value: &Value) -> String {
    value.as_str().unwrap_or_else(|| panic!("{value} is no text")).into()
}

/// One member of each item of a list.
fn each(list: &Value, member: &str) -> Vec<String> {
    list.as_array().unwrap().iter().map(|item| text(&item[member])).collect()
}
