//! A team on real NATS servers, which `cargo xtask cluster` installs.

mod access;
mod faults;
mod journal;
mod limits;
mod members;
pub(super) mod nats;
mod runs;
mod stores;

use std::{
    fs::{self, File},
    process::{Child, Command},
    time::Duration,
};

use remuda_mock::{Mock, Request, Response};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use self::nats::Nats;
use super::{Folder, Ran, eventually};

/// `post` notes where it ran and what it was given. With a file `hold` in the client's folder, it then waits.
const TEAM: &str = r#"
version: 1
name: desk
entry: lead
models:
  default: {provider: openai-chat, model: m, base_url: 'URL', max_output_tokens: 64 #MODEL
  }
tools:
  save: {builtin: write_file, root: out, approval: always}
  post:
    command: [sh, -c, 'read -r call; [ "$call" ] || exit 1; echo "$(cat name) $call" >> HOME/effects;
      sleep 0.02; while [ -e HOME/hold ]; do sleep 0.02; done; echo posted']
    description: Posts.
    parameters: {type: object, properties: {to: {type: string}, usd: {type: number}}, required: [to]}
    effect: send
    approval: unproven
    arguments: {to: {role: destination, allow: ['*@example.com']}}
    #POST
  #TOOLS
agents:
  lead: {prompt: lead, tools: ['*'], replicas: 64 #LEAD
  }
  worker: {prompt: worker, replicas: 64}
edges: [{from: lead, to: worker #EDGE
  }]
#TEAM
"#;

/// A model that does what the first word of its task says.
fn obey(request: &Request) -> Response {
    let (word, rest) = request.task().split_once(' ').unwrap_or((request.task(), ""));
    let response = match (word, request.turn()) {
        ("hang", _) => return Response::hang(),
        ("post", 0) => {
            Response::call("post", json!({"to": format!("{rest}@example.com"), "usd": 7}))
        }
        ("save", 0) => Response::call("save", json!({"path": "note.txt", "content": rest})),
        ("ask", 0) => Response::call("delegate_to_worker", json!({"task": rest})),
        ("call", 0) => {
            rest.split_once(' ').map(|(tool, given)| Response::call(tool, given)).unwrap()
        }
        (_, 0) => Response::say(format!("heard {}", request.task())),
        _ => Response::say(request.last_results().join("")),
    };
    response.after(Duration::from_millis(20))
}

/// A cluster, a provider, and the folder of a client.
struct Site {
    nats: Nats,
    mock: Mock,
    home: Folder,
    team: String,
}

impl Site {
    fn on(nats: Nats) -> Self {
        Self::of(nats, Mock::start(obey))
    }

    fn of(nats: Nats, mock: Mock) -> Self {
        let home = Folder::empty();
        let team =
            TEAM.replace("URL", &mock.url()).replace("HOME", home.path("").to_str().unwrap());
        home.write("team.yaml", &team);
        Self { nats, mock, home, team }
    }

    fn new() -> Self {
        Self::on(Nats::one())
    }

    /// Adds `keys` to the team at one of its marks.
    fn with(mut self, mark: &str, keys: &str) -> Self {
        assert!(self.team.contains(&format!("#{mark}")));
        self.team = self.team.replace(&format!("#{mark}"), &format!("{keys} #{mark}"));
        self.home.write("team.yaml", &self.team);
        self
    }

    /// A machine with a folder of its own, as each has.
    fn machine(&self, name: &str) -> Folder {
        let folder = Folder::with(&self.team);
        folder.write("name", name);
        folder
    }

    fn node(&self, name: &str, flags: &str) -> Member {
        Member::start(self.machine(name), &format!("--nats {} {flags}", self.nats.url()), &[])
    }

    fn nodes(&self, flags: &str) -> [Member; 3] {
        ["a", "b", "c"].map(|name| self.node(name, flags))
    }

    fn command(&self, arguments: &str) -> Command {
        self.home.command(&format!("{arguments} --nats {}", self.nats.url()))
    }

    fn remuda(&self, arguments: &str) -> Ran {
        Ran::of(&mut self.command(arguments))
    }

    /// The arguments that run a batch of so many tasks, each `word` and then its number.
    fn batch(&self, word: &str, count: usize) -> String {
        let rows = (0..count).map(|at| {
            json!({"id": at.to_string(), "task": format!("{word} {at}")}).to_string() + "\n"
        });
        self.home.write("rows.jsonl", rows.collect::<String>());
        "run team.yaml --inputs rows.jsonl --json --quiet".into()
    }

    /// Starts a client whose output cannot fill a pipe.
    fn spawn(&self, arguments: &str) -> Child {
        let [stdout, stderr] =
            ["stdout", "stderr"].map(|name| File::create(self.home.path(name)).unwrap());
        self.command(arguments).stdout(stdout).stderr(stderr).spawn().unwrap()
    }

    fn ended(&self, mut client: Child) -> Ran {
        let code = client.wait().unwrap().code();
        Ran { code, stdout: self.home.read("stdout"), stderr: self.home.read("stderr") }
    }

    /// Each call of `post`: the machine that made it, and who it was to.
    fn effects(&self) -> Vec<(String, String)> {
        let text = fs::read_to_string(self.home.path("effects")).unwrap_or_default();
        let read = |line: &str| {
            let (machine, call) = line.split_once(' ')?;
            let to = serde_json::from_str::<Value>(call).ok()?["to"]
                .as_str()?
                .replace("@example.com", "");
            Some((machine.to_owned(), to))
        };
        text.lines().filter_map(read).collect()
    }

    fn machines(&self) -> std::collections::BTreeSet<String> {
        self.effects().into_iter().map(|(machine, _)| machine).collect()
    }

    fn hold(&self, holds: bool) {
        if holds {
            self.home.write("hold", "")
        } else {
            fs::remove_file(self.home.path("hold")).unwrap()
        }
    }
}

/// A worker's process, which is killed when this is dropped.
pub(super) struct Member {
    child: Child,
    folder: Folder,
}

impl Member {
    pub(super) fn start(folder: Folder, flags: &str, variables: &[(&str, &str)]) -> Self {
        Self::of(folder, &format!("team.yaml {flags}"), variables)
    }

    fn of(folder: Folder, arguments: &str, variables: &[(&str, &str)]) -> Self {
        let mut command = folder.command(&format!("worker {arguments}"));
        command.envs(variables.to_vec()).stderr(File::create(folder.path("log")).unwrap());
        let mut member = Self { child: command.spawn().unwrap(), folder };
        eventually(|| {
            assert!(member.child.try_wait().unwrap().is_none(), "{}", member.said());
            member.said().contains("Joined")
        });
        member
    }

    fn said(&self) -> String {
        self.folder.read("log")
    }

    fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Has it drain, and waits until it has.
    fn stop(mut self) {
        self.signal(Signal::TERM);
        assert_eq!(self.child.wait().unwrap().code(), Some(0), "{}", self.said());
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).ok();
        if std::thread::panicking() {
            eprintln!("{}", self.said());
        }
    }
}

fn count(report: &Value, status: &str) -> usize {
    super::each(report, "status").iter().filter(|own| *own == status).count()
}

fn tokens(usage: &Value) -> u64 {
    usage["input_tokens"].as_u64().unwrap() + usage["output_tokens"].as_u64().unwrap()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is no text"))
}
