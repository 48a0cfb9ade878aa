//! Held calls, decided from another process.

use remuda_mock::Response;
use serde_json::{Value, json};

use super::{Folder, HELD, Ran, assert_holds, eventually, serve};

/// A worker two edges down sends a mail for each line of the task. `sent` logs them.
pub(super) const MAIL: &str = "
version: 1
entry: lead
models:
  default:
    provider: sim
    script:
      lead: [{calls: [{tool: delegate_to_desk, arguments: {task: '{{task}}'}}]}]
      desk: [{calls: [{tool: delegate_to_clerk, arguments: {task: '{{task}}'}}]}]
      clerk: [{calls: [{tool: send, each: '{{task}}', arguments: {to: '{{item}}', body: hello}}]}]
tools:
  send:
    command: [sh, -c, 'mail=$(cat); echo \"$mail\" >> sent']
    description: Send a mail.
    parameters: {type: object, properties: {to: {type: string}, body: {type: string}}}
    effect: send
    arguments: {to: {role: destination}, body: {role: content}}
agents:
  lead: {prompt: Ask.}
  desk: {prompt: Pass it on.}
  clerk: {prompt: Send., tools: [send]}
edges: [{from: lead, to: desk}, {from: desk, to: clerk}]
";

impl Folder {
    pub(super) fn held(&self) -> Vec<Value> {
        self.remuda("approvals --json").exits(0).json().as_array().unwrap().clone()
    }

    pub(super) fn held_ids(&self) -> Vec<String> {
        self.held().iter().map(|call| call["id"].as_str().unwrap().into()).collect()
    }

    /// The id of the held call that has this argument.
    fn id_of(&self, argument: &str) -> String {
        let call = self.held().into_iter().find(|call| call["target"] == json!([argument]));
        call.unwrap()["id"].as_str().unwrap().into()
    }
}

#[test]
fn a_deep_workers_call_outlives_the_process() {
    let folder = Folder::with(MAIL);
    let ran = folder.run("ann@example.com --json").exits(4);
    let (report, id) = (ran.json(), folder.id_of("ann@example.com"));
    let resume = format!("remuda resume {}", report["run"].as_str().unwrap());
    ran.says(&[&resume, &format!("remuda approve {id}")]);
    assert_eq!(report["approvals"], json!(folder.held()));
    let fields = [
        &id,
        "`clerk` sends something with `send`",
        "target        ann@example.com",
        r#""body": "hello""#,
        "sends out     body",
        "label         trusted, private",
        "risk          L4",
        "rule ",
        "why ",
        "Deny it with a reason",
        "expires       20",
    ];
    assert_holds(&folder.remuda("approvals last").exits(0).stdout, &fields);

    let again = folder.remuda("resume last --json").exits(4).json();
    assert_eq!((&again["approvals"], &again["usage"]), (&report["approvals"], &report["usage"]));
    let approved = Ran::of(folder.command(&format!("approve {id} --json")).env("USER", "kim"));
    assert!(approved.exits(0).says(&[&resume]).json()["by"].as_str().unwrap().starts_with("kim"));
    assert!(!folder.path("sent").exists());
    for _ in 0..2 {
        let report = folder.remuda("resume last --json").exits(0).json();
        assert_eq!(report["usage"]["model_calls"], 6);
        assert_eq!(folder.read("sent").lines().count(), 1);
    }
}

#[test]
fn two_calls_are_answered_in_reverse_and_each_answer_counts_once() {
    let folder = Folder::with(MAIL);
    folder.run("'ann\nbob'").exits(4);
    let [ann, bob] = ["ann", "bob"].map(|to| folder.id_of(to));
    folder.remuda(&format!("approve {bob}")).exits(0);
    let refused = [
        (format!("approve {bob}"), "decided already"),
        (format!("deny {bob}"), "decided already"),
        (format!("approve {ann} {bob}"), "decided already"),
        (format!("approve {ann} {ann}"), "twice"),
        (format!("approve {ann} a000"), "no held call a000"),
        ("approve".into(), "required"),
    ];
    for (arguments, phrase) in refused {
        folder.remuda(&arguments).exits(2).says(&[phrase]);
        assert_eq!(folder.held_ids(), [&*ann]);
    }
    folder.remuda("resume last").exits(4);
    folder.remuda(&format!("approve {bob}")).exits(2);
    folder.remuda(&format!("deny {ann} --reason 'wrong person'")).exits(0);
    assert_holds(
        &folder.remuda("resume last").exits(0).says(&["an earlier call did not succeed"]).stdout,
        &["denied this call: wrong person"],
    );
    assert_eq!(folder.read("sent").parse::<Value>().unwrap()["to"], "bob");
}

#[test]
fn an_effect_whose_result_was_lost_is_rerun_only_if_idempotent() {
    // The first call kills the run's process once it has had its effect.
    let dies = MAIL.replace(">> sent", ">> sent; [ -e died ] || { touch died; kill -9 $PPID; }");
    for idempotent in [false, true] {
        let declared = format!("effect: send\n    idempotent: {idempotent}");
        let folder = Folder::with(&dies.replace("effect: send", &declared));
        folder.run("ann").exits(4);
        folder.remuda(&format!("approve {}", folder.id_of("ann"))).exits(0);
        assert_eq!(folder.remuda("resume last").code, None);
        assert_eq!(folder.remuda("runs --json").json()[0]["status"], "interrupted");
        if !idempotent {
            folder.remuda("resume last").exits(4);
            assert_holds(&folder.remuda("approvals").stdout, &["only if the earlier call had no"]);
            folder.remuda(&format!("deny {}", folder.id_of("ann"))).exits(0);
        }
        folder.remuda("resume last").exits(0);
        assert_eq!(folder.read("sent").lines().count(), 1 + usize::from(idempotent));
    }
}

#[test]
fn an_expired_call_counts_as_denied() {
    let folder = Folder::with(&format!("{MAIL}approvals: {{expire: 1s}}"));
    let report = folder.run("ann --json").exits(4).json();
    eventually(|| folder.held().is_empty());
    let id = report["approvals"][0]["id"].as_str().unwrap();
    folder.remuda(&format!("approve {id}")).exits(2).says(&["expired"]);
    assert_holds(&folder.remuda("resume last").exits(0).stdout, &["in time"]);
    assert!(!folder.path("sent").exists());
}

#[test]
fn a_waiting_process_takes_answers_and_keeps_others_out() {
    let folder = Folder::with(HELD);
    let child = folder.command("run team.yaml a.txt --wait").spawn().unwrap();
    eventually(|| !folder.held().is_empty());
    let second = folder.remuda("resume last");
    let approved = folder.remuda(&format!("approve {}", folder.id_of("a.txt")));
    Ran::from(child.wait_with_output().unwrap()).exits(0);
    second.exits(2).says(&["under way"]);
    approved.exits(0);
    assert_eq!(folder.read("out/a.txt"), "hi");
}

#[test]
fn an_answer_that_comes_after_an_input_has_given_up_is_used_at_once() {
    let folder = std::sync::Arc::new(Folder::with(&format!("{HELD}limits: {{live_inputs: 1}}")));
    folder.write("rows.csv", "task\nfirst\nsecond\n");
    let seen = folder.clone();
    // The second input starts only when the first has ended as waiting.
    let (_mock, flags) = serve(move |request| match (request.task(), request.turn()) {
        ("first", 0) => Response::call("save", json!({"path": "a.txt", "content": "hi"})),
        ("first", _) => Response::say("saved"),
        _ => Response::say(seen.remuda(&format!("approve {}", seen.id_of("a.txt"))).stderr),
    });
    let printed = folder.run(&format!("--inputs rows.csv {flags}")).exits(0).stdout;
    assert_holds(&printed, &["[1] completed\nsaved", "goes on by itself"]);
    assert_eq!(printed.matches("[2] completed").count(), 1);
}

#[test]
fn a_reviewed_list_is_read_as_people_save_it() {
    type Form = fn(&[Value], [&str; 2]) -> String;
    let forms: [Form; 7] = [
        |calls, _| format!("{:#}", json!(calls)),
        |calls, _| format!("{}\r\n{}\r\n", calls[0], calls[1]),
        |calls, _| json!({"status": "waiting", "approvals": calls}).to_string(),
        |_, ids| json!(ids).to_string(),
        |_, [a, b]| format!("\u{feff}{a}\r\n\r\n {} \r\n", b.to_uppercase()),
        |_, [a, b]| format!("Checked on Monday;\n\"ID\";\n\"{a}\";\n;\n{b};"),
        |_, [a, b]| format!("{a}, {b}\n# a0123456789ab\n"),
    ];
    for form in forms {
        let folder = Folder::with(HELD);
        folder.run("'a\nb\nc'").exits(4);
        let (calls, ids) = (folder.held(), folder.held_ids());
        folder.write("list", form(&calls[..2], [&ids[0], &ids[1]]));
        folder.remuda("approve --from list").exits(0);
        assert_eq!(folder.held_ids(), ids[2..]);
    }
}

#[test]
fn a_doubtful_list_decides_nothing() {
    let folder = Folder::with(HELD);
    folder.run("'a\nb'").exits(4);
    let (calls, ids) = (folder.held(), folder.held_ids());
    let [a, b] = [&ids[0], &ids[1]];
    let cases = [
        (json!(calls).to_string().replace("\"hi\"", "\"ho\""), "`arguments`"),
        (json!([{"id": a, "approve": false}]).to_string(), "`approve`"),
        (format!("{a} no\n{b}"), "line 1"),
        (format!("{a}\nnot these:\n{b}"), "line 2"),
        (format!("id\nlost\n{b}"), "line 2"),
        (format!("{a}\n{a}"), "twice"),
        (format!("{a}\n{}", &b[1..]), "no held call"),
        (format!("[\"{a}\","), "not valid JSON"),
        ("[{}]".into(), "entry 1 has no `id`"),
        ("[]".into(), "lists no call"),
    ];
    for (list, phrase) in cases {
        folder.piped("approve --from -", &list).exits(2).says(&[phrase]);
    }
    assert_eq!(folder.held(), calls);
}
