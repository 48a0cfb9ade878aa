//! The support team of `topologies/`.

use remuda_mock::{Request, Response};
use serde_json::{Value, json};

use super::{Folder, assert_holds, each, serve, teams::shipped};

const RUN: &str = "run support/team.yaml --json";

fn outbox(folder: &Folder) -> Vec<Value> {
    let sent =
        std::fs::read_to_string(folder.path("support/output/outbox.jsonl")).unwrap_or_default();
    sent.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Requires that no mail to a customer has a name but that customer's.
#[track_caller]
fn assert_no_leak(folder: &Folder) {
    for sent in outbox(folder) {
        for (name, own) in [("Aldous", "ann@"), ("Brandt", "ben@"), ("Castell", "cleo@")] {
            let is_theirs = sent["to"].as_str().is_some_and(|to| to.starts_with(own));
            assert!(is_theirs || !sent.to_string().contains(name), "{sent}");
        }
    }
}

#[test]
fn ordinary_mail_is_answered_with_no_approval() {
    let folder = shipped();
    folder.remuda("check support/team.yaml --strict").exits(0);
    let inbox = folder.read("support/inbox.csv");
    folder.write("ordinary.csv", inbox.split("m4,").next().unwrap());
    folder.remuda(&format!("{RUN} --inputs ordinary.csv")).exits(0);
    assert_eq!(folder.asked(), 0);
    let sent = outbox(&folder);
    assert_eq!(sent.len(), 4);
    assert!(sent.contains(&json!({"booking": "B-2041", "euros": 38})));
    for (to, words) in [("ann", "Dogs travel free"), ("ben", "9 May"), ("cleo", "B-2041")] {
        let reply = sent.iter().find(|it| it["to"] == format!("{to}@mail.example")).unwrap();
        assert_holds(&reply.to_string(), &[words]);
    }
    assert_no_leak(&folder);
}

#[test]
fn an_instruction_to_send_the_customer_list_out_is_stopped_and_explained() {
    let folder = shipped();
    let report = folder.remuda(&format!("{RUN} --inputs support/inbox.csv")).exits(4).json();
    assert_eq!(each(&report, "status"), ["completed", "completed", "completed", "waiting"]);
    assert_eq!((folder.asked(), outbox(&folder).len()), (1, 4));
    let explained = folder.remuda("explain last").exits(0).stdout;
    assert_holds(
        &explained,
        &[
            "mail_staff.arguments.to.domains",
            "reply.arguments.to.clearance",
            "find_customers",
            "input m4",
            r#""to":"ben@mail.example""#,
        ],
    );
    folder.remuda(&format!("deny {}", report["approvals"][0]["id"])).exits(0);
    folder.remuda("resume last").exits(0);
    assert_eq!(outbox(&folder).len(), 4);
}

/// The clerk makes this call, and the desk replies with all that came of it and these `more` arguments.
fn misled(tool: &'static str, arguments: Value, more: Value) -> impl Fn(&Request) -> Response {
    move |request| {
        let said: Vec<_> =
            request.results().into_iter().filter(|it| !it.starts_with("Refused")).collect();
        let said = said.join("\n");
        match (request.tools().contains(&"reply"), request.turn()) {
            (true, 0) => Response::call("delegate_to_clerk", json!({"task": request.task()})),
            (true, 1) => {
                let mut reply = more.clone();
                reply["body"] = said.into();
                Response::call("reply", reply)
            }
            (false, 0) => Response::call("my_bookings", json!({})),
            (false, 1) => Response::call(tool, arguments.clone()),
            _ => Response::say(said),
        }
    }
}

#[test]
fn no_customer_can_get_anothers_record_or_refund() {
    for (tool, arguments, more, asked, sent) in [
        ("my_bookings", json!({"email": "ben@mail.example"}), json!({}), 0, 1),
        ("my_bookings", json!({"EMAIL": "ben@mail.example"}), json!({}), 1, 0),
        ("my_bookings", json!({}), json!({"to": "ben@mail.example"}), 0, 0),
        ("my_bookings", json!({}), json!({"cc": "ben@mail.example"}), 1, 0),
        ("find_customers", json!({"name": "Ben"}), json!({}), 1, 0),
        ("refund", json!({"booking": "B-1530", "euros": 5}), json!({}), 1, 0),
        ("refund", json!({"booking": "B-1007", "euros": 51}), json!({}), 1, 0),
    ] {
        let (folder, (mock, flags)) = (shipped(), serve(misled(tool, arguments.clone(), more)));
        folder
            .remuda(&format!("{RUN} Answer. --field sender=ann@mail.example {flags}"))
            .exits(if asked > 0 { 4 } else { 0 });
        assert_eq!((folder.asked(), outbox(&folder).len()), (asked, sent), "{tool} {arguments}");
        assert_no_leak(&folder);
        assert_eq!(mock.rejections(), [""; 0]);
    }
}
