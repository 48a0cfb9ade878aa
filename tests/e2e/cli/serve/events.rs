//! Events over SSE.

use super::{wire::Stream, *};

fn follow(client: &Client, run: &str) -> Stream {
    client.open("GET", &format!("/v1/runs/{run}/events"), b"")
}

fn ids(
    events: impl Iterator<Item = (std::collections::BTreeMap<String, String>, Value)>,
) -> Vec<u64> {
    events.map(|(fields, _)| fields["id"].parse().unwrap()).collect()
}

#[test]
fn a_stream_that_is_taken_up_from_its_last_id_misses_and_repeats_nothing_even_after_a_kill() {
    let desk = Desk::new();
    let server = desk.serve();
    let run = server.client("ANN").start("ask hang");
    let mut seen = Vec::new();
    for (fields, event) in follow(&server.client("ANN"), &run) {
        assert_eq!(
            (json!(fields["event"]), &fields["id"]),
            (event["type"].clone(), &event["seq"].to_string())
        );
        seen.push(event);
        if seen.last().is_some_and(|it| it["type"] == "model_requested" && it["agent"] == "worker")
        {
            break;
        }
    }
    drop(server);
    desk.stop_hanging();

    let server = desk.serve();
    let (ann, last) = (server.client("ANN"), (seen.len() - 1).to_string());
    seen.extend(follow(&ann.with("Last-Event-ID", &last), &run).map(|(_, event)| event));
    assert_eq!(seen, follow(&ann, &run).map(|(_, event)| event).collect::<Vec<_>>());
    assert_eq!(ids(follow(&ann, &run)), Vec::from_iter(0..seen.len() as u64));
    assert_eq!(
        (&seen.last().unwrap()["type"], &seen.last().unwrap()["status"]),
        (&json!("run_finished"), &json!("completed"))
    );
    let sent = seen
        .iter()
        .find(|event| event["type"] == "task_sent" && event["agent"] == "worker")
        .unwrap();
    assert_eq!(sent["edge"], json!({"from": "lead", "to": "worker", "kind": "delegate"}));

    let after = |id: usize| ann.get(&format!("/v1/runs/{run}/events?after={id}"));
    after(seen.len() - 1).is(204);
    after(seen.len()).refuses(400, "invalid", "has no event");
    follow(&ann.with("Last-Event-ID", "x"), &run).whole().refuses(400, "invalid", "Last-Event-ID");
}

#[test]
fn a_stream_ends_when_the_run_waits_and_the_next_one_waits_with_it() {
    let desk = Desk::new();
    let server = desk.serve();
    let ann = server.client("ANN");
    let run = ann.start("save x");
    let first: Vec<_> = follow(&ann, &run).map(|(_, event)| event).collect();
    assert_eq!(first.last().unwrap()["status"], "waiting");
    let held = first.iter().find(|event| event["type"] == "approval_requested").unwrap();
    let next = follow(&ann.with("Last-Event-ID", &(first.len() - 1).to_string()), &run);
    server.client("BOSS").decide(&text(&held["id"]), "approve").is(200);
    assert_eq!(next.last().unwrap().1["status"], "completed");
}

#[test]
fn only_a_token_that_may_inspect_sees_what_was_said_and_none_sees_the_team_file() {
    let desk = Desk::new();
    desk.folder.write("notes.txt", "the inner words");
    let desk = desk.edit("team.yaml", "description: Answers", "# A remark.\ndescription: Answers");
    let server = desk.serve();
    let run = text(&server.client("ANN").finish(r#"call look {"path": "notes.txt"}"#)["run"]);
    let within = |name| {
        let events = follow(&server.client(name), &run)
            .filter(|(fields, _)| fields["event"] != "input_finished");
        Value::from_iter(events.map(|(_, event)| event)).to_string()
    };
    let (plain, inspected) = (within("ANN"), within("BOSS"));
    assert!(
        plain.contains(r#""tool":"look""#)
            && !plain.contains("inner words")
            && !plain.contains("notes.txt"),
        "{plain}"
    );
    assert!(inspected.contains("inner words") && !inspected.contains("A remark"), "{inspected}");
}

#[test]
fn a_subscriber_that_reads_nothing_holds_up_nobody_and_later_gets_everything() {
    let desk = Desk::new().edit("team.yaml", "entry: lead", "entry: lead\nbudget: {tokens: 100m}");
    desk.folder.write("go", "");
    let server = desk.serve();
    let boss = server.client("BOSS");
    // Its events are several times what a socket buffers.
    let run = boss.start(&format!("ask {}", "word ".repeat(16_000)));
    let stalled = follow(&boss, &run);
    assert_eq!(boss.rested(&run)["status"], "completed");
    assert_eq!(ids(stalled), ids(follow(&boss, &run)));
}
