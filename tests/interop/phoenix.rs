//! A run's trace in Arize Phoenix, as its API gives it back. `cargo xtask phoenix` installs it.

use std::{
    collections::BTreeMap,
    env, fs,
    io::{Read, Write},
    net::TcpStream,
    path::Path,
    process::{Child, Command, Stdio},
    time::Duration,
};

use remuda_mock::{Mock, Request, Response};
use serde_json::{Value, json};
use tempfile::TempDir;

const HTTP: u16 = 16006;
const GRPC: u16 = 14317;

const TEAM: &str = "
version: 1
name: refunds
entry: lead
models: {default: {model: mock, base_url: 'URL'}}
tools: {save: {builtin: write_file, root: out, approval: always}}
agents: {lead: {prompt: lead}, desk: {prompt: desk}, billing: {prompt: billing, tools: [save]}}
edges: [{from: lead, to: desk}, {from: desk, to: billing, kind: handoff}]
";

const TREE: &str = "
invoke_workflow refunds
  invoke_agent lead
    chat mock
    execute_tool delegate_to_desk
      invoke_agent desk
        chat mock
        execute_tool handoff_to_billing
          invoke_agent billing
            chat mock
            execute_tool save
  invoke_workflow refunds
    invoke_agent lead
      execute_tool delegate_to_desk
        invoke_agent desk
          execute_tool handoff_to_billing
            invoke_agent billing
              execute_tool save
              chat mock
      chat mock";

struct Phoenix(Child);

impl Phoenix {
    fn start(folder: &Path) -> Self {
        let program =
            env::var("REMUDA_PHOENIX").expect("this test runs through `cargo xtask phoenix`");
        let interfaces = fs::read_to_string("/proc/net/dev").unwrap();
        let mut names = interfaces.lines().filter_map(|line| Some(line.split_once(':')?.0.trim()));
        assert!(
            names.all(|name| !name.starts_with(['e', 'w'])),
            "Phoenix would listen on {interfaces}"
        );
        let child = Command::new(program)
            .arg("serve")
            .envs([
                ("PHOENIX_TELEMETRY_ENABLED", "false"),
                ("PHOENIX_ALLOW_EXTERNAL_RESOURCES", "false"),
                ("PHOENIX_DISABLE_AGENT_ASSISTANT", "true"),
                ("PHOENIX_HOST", "127.0.0.1"),
                ("PHOENIX_PORT", &HTTP.to_string()),
                ("PHOENIX_GRPC_PORT", &GRPC.to_string()),
            ])
            .env("PHOENIX_WORKING_DIR", folder)
            .stdout(Stdio::null())
            .stderr(fs::File::create(folder.join("log")).unwrap())
            .spawn();
        let mut phoenix = Self(child.unwrap());
        eventually(|| {
            let ended = phoenix.0.try_wait().unwrap();
            assert!(ended.is_none(), "{}", fs::read_to_string(folder.join("log")).unwrap());
            ask("GET /v1/projects", &Value::Null)
        });
        phoenix
    }
}

impl Drop for Phoenix {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

fn ask(line: &str, body: &Value) -> Option<Value> {
    let (mut stream, body) = (TcpStream::connect(("127.0.0.1", HTTP)).ok()?, body.to_string());
    let head = format!(
        "host: 127.0.0.1:{HTTP}\r\ncontent-type: application/json\r\ncontent-length: {}",
        body.len()
    );
    write!(stream, "{line} HTTP/1.0\r\n{head}\r\n\r\n{body}").ok()?;
    let mut answer = String::new();
    stream.read_to_string(&mut answer).ok()?;
    serde_json::from_str(answer.split_once("\r\n\r\n")?.1).ok()
}

#[expect(clippy::disallowed_methods, reason = "it waits for a real process")]
fn eventually<T>(mut find: impl FnMut() -> Option<T>) -> T {
    let mut pauses = (0..2400).map(|_| std::thread::sleep(Duration::from_millis(250)));
    pauses.find_map(|()| find()).expect("Phoenix took over ten minutes")
}

fn model(request: &Request) -> Response {
    match (request.prompt(), request.turn()) {
        ("lead", 0) => Response::call("delegate_to_desk", json!({"task": "A refund."})),
        ("desk", 0) => Response::call("handoff_to_billing", json!({"task": "A refund."})),
        ("billing", 0) => {
            Response::call("save", json!({"path": "refund.txt", "content": "12 euros"}))
        }
        _ => Response::say("Refunded."),
    }
}

/// One line for each span beneath `parent`.
fn tree(spans: &[Value], parent: &Value, depth: usize) -> String {
    let mut children: Vec<_> = spans.iter().filter(|span| span["parent_id"] == *parent).collect();
    children.sort_by_key(|span| span["start_time"].as_str());
    let lines = |span: &Value| {
        let beneath = tree(spans, &span["context"]["span_id"], depth + 1);
        format!("\n{}{}{beneath}", "  ".repeat(depth), span["name"].as_str().unwrap())
    };
    children.into_iter().map(lines).collect()
}

#[test]
fn a_handoff_an_approval_and_a_resume_are_one_tree_with_the_providers_totals() {
    let home = TempDir::new().unwrap();
    let _phoenix = Phoenix::start(home.path());
    for (project, protocol, port) in [("http", "http/protobuf", HTTP), ("grpc", "grpc", GRPC)] {
        let (folder, mock) = (TempDir::new().unwrap(), Mock::start(model));
        fs::write(folder.path().join("team.yaml"), TEAM.replace("URL", &mock.url())).unwrap();
        let remuda = |arguments: &[&str], exit| {
            let binary =
                env::var("REMUDA_BIN").unwrap_or(env!("CARGO_BIN_EXE_remuda-under-test").into());
            let output = Command::new(binary)
                .args(arguments)
                .arg("--json")
                .env("REMUDA_STATE", folder.path().join("state"))
                .env("OTEL_EXPORTER_OTLP_ENDPOINT", format!("http://127.0.0.1:{port}"))
                .env("OTEL_EXPORTER_OTLP_PROTOCOL", protocol)
                .env("OTEL_RESOURCE_ATTRIBUTES", format!("openinference.project.name={project}"))
                .current_dir(folder.path())
                .output()
                .unwrap();
            let said = String::from_utf8_lossy(&output.stderr);
            assert!(output.status.code() == Some(exit) && !said.contains("exported"), "{said}");
            serde_json::from_slice::<Value>(&output.stdout).unwrap()
        };
        let held = remuda(&["run", "team.yaml", "Refund my ticket."], 4);
        remuda(&["approve", held["approvals"][0]["id"].as_str().unwrap()], 0);
        let usage = &remuda(&["resume", "last"], 0)["usage"];

        let spans = eventually(|| {
            let found = ask(&format!("GET /v1/projects/{project}/spans"), &Value::Null)?;
            found["data"]
                .as_array()
                .filter(|spans| spans.len() >= TREE.lines().count() - 1)
                .cloned()
        });
        assert_eq!(
            (&*tree(&spans, &Value::Null, 0), spans.len()),
            (TREE, TREE.lines().count() - 1)
        );
        let mut kinds = BTreeMap::new();
        spans
            .iter()
            .for_each(|span| *kinds.entry(span["span_kind"].as_str().unwrap()).or_insert(0) += 1);
        assert_eq!((kinds["LLM"], kinds["TOOL"]), (mock.calls(), 6), "{kinds:?}");
        let events = spans.iter().flat_map(|span| span["events"].as_array().unwrap());
        assert_eq!(
            events
                .filter(|event| event["name"].as_str().unwrap().starts_with("remuda.approval."))
                .count(),
            2
        );

        // What Phoenix itself adds up over the tree.
        let root = spans.iter().find(|span| span["parent_id"].is_null()).unwrap();
        let counts =
            "cumulativeTokenCountPrompt cumulativeTokenCountCompletion cumulativeTokenCountTotal";
        let query = format!("{{ node(id: {}) {{ ... on Span {{ {counts} }} }} }}", root["id"]);
        let answer = ask("POST /graphql", &json!({"query": query})).unwrap();
        let counted: Vec<_> =
            counts.split(' ').map(|count| answer["data"]["node"][count].as_f64()).collect();
        let billed = [
            usage["input_tokens"].as_f64(),
            usage["output_tokens"].as_f64(),
            Some(mock.tokens() as f64),
        ];
        assert_eq!(counted, billed, "{answer}");
        println!(
            "{protocol}: one tree of {} spans, {kinds:?}, with {} tokens",
            spans.len(),
            mock.tokens()
        );
    }
}
