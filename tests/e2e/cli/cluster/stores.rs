//! Hosted tools, and what nodes share besides limits.

use super::*;
use crate::cli::assert_holds;

const FILES: &str = "keep: {builtin: write_file, root: out}
  look: {builtin: read_file, root: out, result: {trust: trusted}, max_result_bytes: 400000}";

fn call(site: &Site, tool: &str, arguments: Value, flags: &str) -> Ran {
    let task = format!("call {tool} {arguments}");
    site.remuda(&format!("run team.yaml {} --json {flags}", shlex::try_quote(&task).unwrap()))
}

#[test]
#[ignore = "needs nats-server: cargo xtask cluster"]
fn a_hosted_tool_runs_only_on_its_host_which_alone_needs_its_program() {
    let tool = "crm: {command: [./crm], description: Looks up., effect: read, timeout: 1s}";
    let site = Site::new().with("TOOLS", tool);
    site.remuda("worker team.yaml").exits(2).says(&["tools.crm.command"]);
    site.remuda("worker team.yaml --tools crn").exits(2).says(&["`crn` is no tool"]);
    let machine = site.machine("host");
    machine.write("crm", "#!/bin/sh\ncat name");
    fs::set_permissions(machine.path("crm"), std::os::unix::fs::PermissionsExt::from_mode(0o755))
        .unwrap();
    let host = Member::start(machine, &format!("--nats {} --tools crm", site.nats.url()), &[]);
    let _node = site.node("a", "");
    assert_eq!(call(&site, "crm", json!({}), "").exits(0).json()["output"], "host");

    site.remuda("run team.yaml 'post ann'").exits(0);
    let _later = site.node("later", "--tools post");
    site.remuda("run team.yaml 'post bob'").exits(0);
    assert_eq!(
        site.effects(),
        [("a", "ann"), ("later", "bob")].map(|(machine, to)| (machine.into(), to.into()))
    );
    host.stop();
    assert_holds(
        text(&call(&site, "crm", json!({}), "").exits(0).json()["output"]),
        &["No host", "did not run"],
    );
}

#[test]
#[ignore = "needs nats-server: cargo xtask cluster"]
fn a_hosted_mcp_server_is_started_only_by_its_host_and_gives_nodes_its_tools() {
    let server = "servers:\n  s: {command: [python3, server.py], tools: {look: {effect: read}}}";
    let mut site = Site::new();
    site.team = site.team.replace("tools: ['*']", "tools: [s.look]");
    let site = site.with("TEAM", server);
    site.remuda("worker team.yaml").exits(2).says(&["server.py"]);
    let machine = site.machine("host");
    machine.write("server.py", include_str!("../mcp/server.py"));
    let host = Member::start(machine, &format!("--nats {} --tools s", site.nats.url()), &[]);
    let _node = site.node("a", "");

    let output = |arguments| call(&site, "s__look", arguments, "").exits(0).json()["output"].take();
    assert_eq!(output(json!({"do": "this"})), "look did this");
    assert_holds(
        &site.mock.requests()[0].body["tools"].to_string(),
        &["s__look", "Looks.", "integer"],
    );
    assert_holds(text(&output(json!({"do": "fail"}))), &["It did not work."]);
    assert_holds(text(&output(json!({"n": "seven"}))), &["integer"]);
    assert_eq!(host.folder.read("seen.jsonl").matches("tools/call").count(), 2);
    site.remuda("replay last --team team.yaml").exits(0);
    host.stop();
}

#[test]
#[ignore = "needs nats-server: cargo xtask cluster"]
fn a_host_that_wakes_does_not_start_a_call_that_was_given_up_and_pruning_leaves_no_payload() {
    let site = Site::on(Nats::start(1, "max_payload: 16KB")).with("POST", "timeout: 1s");
    let (woken, _node) = (site.node("host", "--tools post"), site.node("a", ""));
    let given_up = |host: &Member, to: &str| {
        host.signal(Signal::STOP);
        let ran = site.remuda(&format!("run team.yaml 'post {to}' --json --quiet"));
        assert_holds(text(&ran.json()["output"]), &["Whether it took effect is not known"]);
    };
    given_up(&woken, "ann");
    woken.signal(Signal::CONT);
    eventually(|| woken.said().contains("came too late"));
    woken.stop();
    assert_eq!(site.effects(), []);

    given_up(&site.node("host", "--tools post"), &"long-".repeat(4000));
    assert_eq!(site.remuda("prune --older-than 0s --json").json()["pruned"], 2);
    assert_eq!(site.nats.stream("REMUDA")["state"]["num_subjects"], 1, "only the team is left");
}

#[test]
#[ignore = "needs nats-server: cargo xtask cluster"]
fn a_call_whose_host_dies_is_unknown_and_is_not_made_again() {
    let site = Site::new().with("POST", "timeout: 2s");
    let (_node, host) = (site.node("a", ""), site.node("first", "--tools post"));
    site.hold(true);
    let client = site.spawn("run team.yaml 'post ann' --json");
    eventually(|| site.effects().len() == 1);
    drop(host);
    site.hold(false);
    let _next = site.node("next", "--tools post");
    assert_holds(
        text(&site.ended(client).json()["output"]),
        &["Whether it took effect is not known"],
    );
    assert_eq!(site.effects().len(), 1);
}

#[test]
#[ignore = "needs nats-server: cargo xtask cluster"]
fn a_file_keeps_its_label_on_every_node_and_payloads_pass_the_servers_limit() {
    let site = Site::on(Nats::start(1, "max_payload: 16KB")).with("TOOLS", FILES);
    let (host, a) = (site.node("host", "--tools keep,look"), site.node("a", ""));
    let content = "A line of a long report. ".repeat(2000);
    let keep = format!("call keep {}", json!({"path": "r.txt", "content": content}));
    let tasks = ["small", &keep, "small too"].map(|task| json!({"task": task}).to_string());
    site.home.write("rows.jsonl", tasks.join("\n"));
    site.remuda("run team.yaml --inputs rows.jsonl").exits(0);
    assert_eq!(host.folder.read("out/r.txt"), content);
    a.stop();

    let _b = site.node("b", "");
    let read =
        || call(&site, "look", json!({"path": "r.txt"}), "").exits(0).json()["results"][0].clone();
    assert_eq!(read()["label"]["trust"], "untrusted");
    assert_holds(&site.remuda("labels").exits(0).stdout, &["team:desk/out/r.txt"]);
    site.remuda("labels team:desk/out --clear").exits(0);
    let result = read();
    assert_eq!(
        (&result["label"]["trust"], text(&result["output"]).len()),
        (&json!("trusted"), content.len())
    );
}

#[test]
#[ignore = "needs nats-server: cargo xtask cluster"]
fn memories_are_shared_by_nodes_but_not_by_users_and_can_be_rolled_back() {
    let site =
        Site::new().with("TOOLS", "remember: {builtin: remember}\n  recall: {builtin: recall}");
    let a = site.node("a", "");
    for value in ["rent is due on day 1", "rent is due on day 3"] {
        call(&site, "remember", json!({"key": "rent", "value": value}), "--user ann").exits(0);
    }
    a.stop();
    let _b = site.node("b", "");
    let recall = |user| {
        call(&site, "recall", json!({}), &format!("--user {user}")).json()["output"].to_string()
    };
    assert_holds(&recall("ann"), &["day 3"]);
    assert_holds(&recall("bob"), &["Nothing is remembered"]);
    site.remuda("memory rollback rent").exits(0);
    assert_holds(&recall("ann"), &["day 1"]);
    assert_holds(
        &site.remuda("memory history rent").exits(0).stdout,
        &["day 1", "day 3", "rolled back"],
    );
    site.remuda("memory delete rent --purge").exits(0);
    assert_holds(&recall("ann"), &["Nothing is remembered"]);
    site.remuda("memory history rent").exits(2);
}

#[test]
#[ignore = "needs nats-server: cargo xtask cluster"]
fn a_folder_outside_the_teams_keeps_its_labels_too_and_a_clients_files_stay_out_of_it() {
    let site = Site::new().with("TOOLS", &FILES.replace("root: out", "root: ../store"));
    let (machines, url) = (Folder::empty(), site.nats.url());
    // Each has the team in a folder of its own, with the store beside that.
    let place = |name: &str| {
        machines.write(&format!("{name}/team/team.yaml"), &site.team);
        machines.write(&format!("{name}/store/rows.csv"), "task\nhi\n");
        machines.path(&format!("{name}/team/team.yaml")).display().to_string()
    };
    let member = |name, flags| {
        Member::of(Folder::empty(), &format!("{} --nats {url} {flags}", place(name)), &[])
    };
    let run = format!("run {} --nats {url} --json", place("client"));
    let (_host, a) = (member("host", "--tools keep,look"), member("a", ""));
    machines.piped(&format!("{run} -"), r#"call keep {"path": "r.txt", "content": "hi"}"#).exits(0);
    a.stop();
    let _b = member("b", "");
    let read =
        machines.remuda(&format!(r#"{run} 'call look {{"path": "r.txt"}}'"#)).exits(0).json();
    assert_eq!(
        (&read["output"], &read["results"][0]["label"]["trust"]),
        (&json!("hi"), &json!("untrusted"))
    );
    machines
        .remuda(&format!("{run} --inputs client/store/rows.csv"))
        .exits(2)
        .says(&["could reach this file"]);
}
