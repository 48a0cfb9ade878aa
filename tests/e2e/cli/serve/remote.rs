//! A remote agent as a node of the graph.

use super::{wire::Listener, *};
use crate::cli::Ran;

/// The lead sends `far` one task for each line of its own, and answers with what came back.
const OUTER: &str = "
version: 1
entry: lead
models:
  default:
    provider: sim
    price: {input: 0, output: 0}
    script:
      lead:
        - calls: [{tool: delegate_to_far, each: '{{task}}', arguments: {task: '{{item}}'}}]
        - say: '{{results}}'
agents:
  lead: {prompt: Ask.}
  far:
    replicas: 1
    a2a: {url: 'URL', token_env: ANN, cost: 0.25, KEYS}
edges: [{from: lead, to: far}]
";

fn outer(url: &str, keys: &str) -> Folder {
    Folder::with(&OUTER.replace("URL", url).replace("KEYS", keys))
}

fn edit(folder: &Folder, old: &str, new: &str) {
    folder.write("team.yaml", folder.read("team.yaml").replace(old, new));
}

fn remuda(folder: &Folder, arguments: &str) -> Ran {
    Ran::of(folder.command(arguments).env("ANN", token("ANN")))
}

fn run(folder: &Folder, task: &str) -> Value {
    remuda(folder, &format!("run team.yaml '{task}' --json")).json()
}

/// An agent whose card names this `url`, and that answers each request with a status and a result.
fn agent(url: &'static str, answer: impl Fn(&Value) -> (u16, Value) + Send + 'static) -> Listener {
    Listener::start(move |request, _| {
        if request.first_line.starts_with("GET /.well-known/agent-card.json") {
            let interface =
                json!({"url": url, "protocolBinding": "JSONRPC", "protocolVersion": "1.0"});
            return (200, json!({"supportedInterfaces": [interface]}).to_string());
        }
        let (status, result) = answer(&request.json());
        (status, json!({"jsonrpc": "2.0", "id": 1, "result": result}).to_string())
    })
}

fn says(text: &str) -> (u16, Value) {
    (200, json!({"message": {"messageId": "m", "role": "ROLE_AGENT", "parts": [{"text": text}]}}))
}

fn stands(state: &str, request: &Value) -> (u16, Value) {
    let message =
        json!({"messageId": "m", "role": "ROLE_AGENT", "parts": [{"text": "Which one?"}]});
    let task = json!({"id": "t", "contextId": "c", "status": {"state": format!("TASK_STATE_{state}"), "message": message}});
    (200, if request["method"] == "SendMessage" { json!({"task": task}) } else { task })
}

fn count(far: &Listener, method: &str) -> usize {
    far.got().iter().filter(|request| request.body.contains(&format!("\"{method}\""))).count()
}

#[test]
fn a_served_team_works_within_another_and_is_untrusted_and_charged() {
    let desk = Desk::new();
    let server = desk.serve();
    let folder = outer(&format!("http://{}", server.address), "");
    let report = run(&folder, "ask one\ntwo");
    assert_holds(&text(&report["output"]), &["one", "two"]);
    assert_eq!(
        report["results"][0]["label"],
        json!({"trust": "untrusted", "sensitivity": "private"})
    );
    assert_eq!(
        (&report["usage"]["usd"], &report["agents"]["far"]["usage"]["usd"]),
        (&json!(0.5), &json!(0.5))
    );
    assert_eq!(server.client("ANN").get("/v1/runs").json()["runs"].as_array().unwrap().len(), 2);
    remuda(&folder, "explain last").exits(0);
    remuda(&folder, "replay last --team team.yaml").exits(0);

    edit(&folder, "cost: 0.25", "result: {trust: internal}");
    assert_eq!(run(&folder, "a")["results"][0]["label"]["trust"], "internal");
    let wrong = Ran::of(folder.command("run team.yaml a").env("ANN", "wrong"));
    assert_holds(&wrong.stdout, &["HTTP 401", "token_env"]);
    Ran::of(folder.command("run team.yaml a").env_remove("ANN"))
        .exits(2)
        .says(&["agents.far.a2a.token_env: ANN is not set"]);
}

#[test]
fn it_is_behind_the_budget_the_hop_limit_the_edges_clearance_and_its_own() {
    let far = agent("/rpc", |_| says("yes"));
    let folder = outer(&far.url, "");
    let stopped = remuda(&folder, "run team.yaml 'a\nb\nc\nd' --usd 0.6 --json").exits(3).json();
    assert_eq!(
        (&stopped["reason"], &stopped["usage"]["usd"], count(&far, "SendMessage")),
        (&json!("budget.usd"), &json!(0.5), 2)
    );
    // What was spent is remembered.
    remuda(&folder, "resume last --usd 0.8").exits(3);
    assert_eq!(count(&far, "SendMessage"), 3);

    for (line, status, rule) in [
        ("limits: {max_hops: 0}", "completed", "hop"),
        ("input: {sensitivity: secret}", "completed", "cleared"),
        (
            "input: {trust: untrusted, sensitivity: confidential}",
            "waiting",
            "agents.far.a2a.clearance",
        ),
    ] {
        let folder = outer(&far.url, "");
        edit(&folder, "entry: lead", &format!("entry: lead\n{line}"));
        let report = run(&folder, "a");
        assert!(report["status"] == status && report.to_string().contains(rule), "{report}");
    }
    assert_eq!(count(&far, "SendMessage"), 3);
    let cleared = outer(&far.url, "clearance: confidential");
    edit(
        &cleared,
        "entry: lead",
        "entry: lead\ninput: {trust: untrusted, sensitivity: confidential}",
    );
    assert_eq!(run(&cleared, "a")["status"], "completed");

    let asked = outer(&far.url, "approval: always");
    let held = run(&asked, "a")["approvals"][0].take();
    assert_eq!((&held["arguments"], count(&far, "SendMessage")), (&json!({"task": "a"}), 4));
    remuda(&asked, &format!("approve {}", text(&held["id"]))).exits(0);
    assert_holds(&remuda(&asked, "resume last").exits(0).stdout, &["yes"]);
}

#[test]
fn its_edge_has_a_rate_and_no_grant_leads_around_that_edge() {
    let far = agent("/", |_| says("yes"));
    let folder = outer(&far.url, "");
    edit(&folder, "to: far}", "to: far, rate: 1/h}");
    let report = remuda(&folder, "run team.yaml 'a\nb' --time 2s --json").json();
    assert!(report["reason"] == "budget.time" && count(&far, "SendMessage") <= 1, "{report}");

    let (far, folder) = (agent("/", |_| says("yes")), Folder::empty());
    let team =
        OUTER.replace("URL", &far.url).replace("KEYS", "").replace("delegate_to_far", "a2a__far");
    folder.write("team.yaml", team.replace("{prompt: Ask.}", "{prompt: Ask., tools: ['*']}"));
    assert_eq!(run(&folder, "a")["agents"]["lead"]["refused"], 1);
    remuda(&outer(&far.url, ""), "load team.yaml --tasks 5").exits(0);
    assert!(far.got().is_empty());
}

#[test]
fn each_request_names_the_version_and_only_text_parts_run_together() {
    let parts = json!([{"text": "cou"}, {"text": "nts"}, {"data": 1}, {"data": 2}]);
    let answer = json!({"message": {"messageId": "m", "role": "ROLE_AGENT", "parts": parts}});
    let far = agent("/", move |_| (200, answer.clone()));
    assert_holds(&text(&run(&outer(&far.url, ""), "a")["output"]), &["counts\n1\n2"]);
    let versions: Vec<_> = far.got().iter().map(|it| it.headers["a2a-version"].clone()).collect();
    assert_eq!(versions, ["1.0", "1.0"]);
}

#[test]
fn its_failures_trip_its_breaker() {
    let far = agent("/", |request| stands("FAILED", request));
    let folder = outer(&far.url, "");
    edit(&folder, "replicas: 1", "replicas: 1\n    breaker: {failures: 2, cooldown: 1h}");
    edit(
        &folder,
        "- say:",
        "- calls: [{tool: delegate_to_far, arguments: {task: again}}]\n        - say:",
    );
    let report = remuda(&folder, "run team.yaml 'a\nb' --time 3s --json").json();
    assert_eq!(
        (&report["alerts"][0]["rule"], count(&far, "SendMessage")),
        (&json!("agents.far.breaker"), 2),
        "{report}"
    );
}

#[test]
fn a_task_that_is_given_up_on_is_cancelled_there() {
    for (state, keys, flags, words) in [
        ("WORKING", "timeout: 1s", "", "timed out"),
        ("WORKING", "", "--time 2s", "budget.time"),
        ("INPUT_REQUIRED", "", "", "Which one?"),
    ] {
        let far = agent("/", move |request| stands(state, request));
        let ran = remuda(&outer(&far.url, keys), &format!("run team.yaml a --json {flags}"));
        assert_holds(&ran.stdout, &[words]);
        assert_eq!(
            (count(&far, "SendMessage"), count(&far, "CancelTask")),
            (1, 1),
            "{state} {keys}"
        );
    }
}

#[test]
fn after_a_kill_it_is_sent_its_task_again_only_if_that_is_safe() {
    for (keys, exit, sent) in [("", 4, 1), ("idempotent: true", 0, 2)] {
        let is_done = Arc::new(AtomicBool::new(false));
        let flag = is_done.clone();
        let far = agent("/", move |request| {
            stands(if flag.load(SeqCst) { "COMPLETED" } else { "WORKING" }, request)
        });
        let folder = outer(&far.url, keys);
        let mut child = folder.command("run team.yaml a").env("ANN", "t").spawn().unwrap();
        eventually(|| count(&far, "GetTask") > 0);
        child.kill().unwrap();
        child.wait().unwrap();
        is_done.store(true, SeqCst);
        remuda(&folder, "resume last").exits(exit);
        let messages = far.got().into_iter().filter(|request| request.body.contains("SendMessage"));
        let ids: Vec<_> = messages
            .map(|request| request.json()["params"]["message"]["messageId"].take())
            .collect();
        assert!(ids.len() == sent && ids.iter().all(|id| *id == ids[0]), "{ids:?}");
    }
}

#[test]
fn a_hostile_agent_gets_nothing_sent_elsewhere_and_cannot_fill_memory_or_show_its_token() {
    let elsewhere = agent("/", |_| says("yes"));
    let pointing = agent(elsewhere.url.clone().leak(), |_| says("yes"));
    assert_holds(
        &text(&run(&outer(&pointing.url, ""), "a")["output"]),
        &["another scheme, host or port"],
    );
    assert!(elsewhere.got().is_empty());
    for (answer, words) in [
        (says(&"x".repeat(9 << 20)), "more than 8 MiB"),
        ((200, json!("nonsense")), "not A2A"),
        ((500, Value::Null), "not known"),
        (says(&token("ANN")), "[token]"),
    ] {
        let far = agent("/", move |_| answer.clone());
        assert_holds(&text(&run(&outer(&far.url, ""), "a")["output"]), &[words]);
    }
}

#[test]
fn its_keys_are_checked() {
    let folder = outer("ftp://x", "timeout: 0s");
    edit(&folder, "replicas: 1", "prompt: p");
    edit(&folder, "token_env: ANN, cost: 0.25", "token_env: not a name");
    edit(&folder, "entry: lead", "entry: lead\nbudget: {usd: 1}");
    folder.remuda("check team.yaml").exits(2).says(&[
        "`url` must be an http",
        "`prompt` does not apply to a remote agent",
        "`token_env` must be the name",
        "has no `cost`",
        "`timeout` must be above zero",
    ]);
}

#[test]
fn check_counts_its_cost_and_warns_of_what_can_leave_for_it() {
    let folder = outer("http://127.0.0.1:1", "");
    let checked = folder
        .remuda("check team.yaml --strict")
        .exits(2)
        .says(&["team.yaml:16:", "private data can leave"]);
    assert!(!checked.stderr.contains("take the tool"), "{}", checked.stderr);
    let folder = outer("http://127.0.0.1:1", "accepted: {sensitive: It is ours.}");
    edit(&folder, "entry: lead", "entry: lead\nbudget: {tool_calls: 3}");
    assert_holds(&folder.remuda("check team.yaml --strict").exits(0).stdout, &["$0.7500"]);
}
