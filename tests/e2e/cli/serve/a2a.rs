//! The team as an A2A agent. `tests/interop` has the official Python client.

use super::{wire::Stream, *};

pub(super) fn message(text: &str, mut more: Value) -> Value {
    (more["role"], more["parts"]) = (json!("ROLE_USER"), json!([{"text": text}]));
    more["messageId"] = json!(fastrand::u64(..).to_string());
    json!({"message": more})
}

pub(super) fn open(client: &Client, method: &str, parameters: Value) -> Stream {
    let request = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": parameters});
    client.with("A2A-Version", "1.0").open("POST", "/a2a", request.to_string().as_bytes())
}

pub(super) fn call(client: &Client, method: &str, parameters: Value) -> Value {
    open(client, method, parameters).whole().is(200).json()
}

fn send(client: &Client, parameters: Value) -> Value {
    call(client, "SendMessage", parameters)["result"]["task"].take()
}

fn answer(task: &Value) -> String {
    text(&task["artifacts"][0]["parts"][0]["text"])
}

#[test]
fn a_context_is_one_principals_conversation_and_a_message_is_served_once() {
    let desk = Desk::new();
    let server = desk.serve();
    let ann = server.client("ANN");
    let first = send(&ann, message("one", json!({})));
    assert_eq!(
        (&first["status"]["state"], &*answer(&first)),
        (&json!("TASK_STATE_COMPLETED"), "one")
    );
    let second = message("two", json!({"contextId": first["contextId"]}));
    let [task, again] = [(); 2].map(|()| send(&ann, second.clone()));
    assert_eq!(
        (&*answer(&task), &task["contextId"], &task["id"]),
        ("one | two", &first["contextId"], &again["id"])
    );
    for other in ["BOSS", "EVE"] {
        assert_eq!(answer(&send(&server.client(other), second.clone())), "two");
    }
    assert_eq!(
        call(&ann, "SendMessage", message("x", json!({"taskId": first["id"]})))["error"]["code"],
        -32004
    );

    let page =
        call(&ann, "ListTasks", json!({"pageSize": 1, "status": "TASK_STATE_COMPLETED"}))["result"]
            .take();
    assert_eq!((&page["tasks"][0]["id"], &page["totalSize"]), (&task["id"], &json!(2)));
    let rest = call(
        &ann,
        "ListTasks",
        json!({"pageToken": page["nextPageToken"], "includeArtifacts": true}),
    );
    assert_eq!(answer(&rest["result"]["tasks"][0]), "one");
}

#[test]
fn parts_that_are_not_text_are_untrusted_data_and_no_link_is_fetched() {
    let desk = Desk::new();
    let (server, elsewhere) = (desk.serve(), wire::Listener::start(|_, _| (200, String::new())));
    let with = |part: Value| {
        let mut request = message("sum up", json!({}));
        request["message"]["parts"].as_array_mut().unwrap().push(part);
        call(&server.client("ANN"), "SendMessage", request)
    };
    assert_holds(
        &answer(&with(json!({"data": {"a": "b"}}))["result"]["task"]),
        &["<untrusted", r#"{"a":"b"}"#],
    );
    assert_eq!(with(json!({"url": elsewhere.url}))["error"]["code"], -32005);
    assert!(elsewhere.got().is_empty());
}

#[test]
fn a_held_call_is_input_required_and_only_a_decision_that_names_it_answers() {
    let desk = Desk::new();
    let server = desk.serve();
    let boss = server.client("BOSS");
    let events: Vec<_> =
        open(&server.client("ANN"), "SendStreamingMessage", message("save x", json!({}))).collect();
    let (run, last) = (&events[0].1["result"]["task"]["id"], &events.last().unwrap().1["result"]);
    let status = [&last["statusUpdate"]["status"], &last["task"]["status"]]
        .into_iter()
        .find(|it| it.is_object())
        .unwrap();
    assert_eq!(status["state"], "TASK_STATE_INPUT_REQUIRED");
    let held = &status["message"]["parts"][1]["data"]["approvals"][0];
    assert_eq!(held["arguments"]["content"], "x");
    let (later, elsewhere) = boss.hold("y");
    for words in ["yes", "approve", &format!("approve {elsewhere}")] {
        assert_eq!(
            call(&boss, "SendMessage", message(words, json!({"taskId": run})))["error"]["code"],
            -32602,
            "{words}"
        );
    }
    let done =
        send(&boss, message(&format!("approve {}", text(&held["id"])), json!({"taskId": run})));
    assert_eq!(
        (&done["status"]["state"], &*desk.folder.read("out/note.txt")),
        (&json!("TASK_STATE_COMPLETED"), "x")
    );
    // It began first and changed last.
    let page = |token: &Value| {
        call(&boss, "ListTasks", json!({"pageSize": 1, "pageToken": token}))["result"].take()
    };
    let first = page(&json!(""));
    let second = page(&first["nextPageToken"]);
    assert_eq!([&first["tasks"][0]["id"], &second["tasks"][0]["id"]], [run, &json!(later)]);
}

#[test]
fn a_task_is_followed_and_cancelled_and_a_failure_says_why() {
    let desk = Desk::new();
    let server = desk.serve();
    let ann = server.client("ANN");
    let mut request = message("hang", json!({}));
    request["configuration"] = json!({"returnImmediately": true});
    let task = json!({"id": send(&ann, request)["id"]});
    let mut stream = open(&ann, "SubscribeToTask", task.clone());
    assert_eq!(stream.next().unwrap().1["result"]["task"]["status"]["state"], "TASK_STATE_WORKING");
    assert_eq!(call(&ann, "CancelTask", task)["result"]["status"]["state"], "TASK_STATE_CANCELED");
    assert_eq!(
        stream.last().unwrap().1["result"]["statusUpdate"]["status"]["state"],
        "TASK_STATE_CANCELED"
    );

    let failed = send(&ann, message("fail badly", json!({})));
    assert_eq!(failed["status"]["state"], "TASK_STATE_FAILED");
    assert_holds(&failed["status"]["message"].to_string(), &["badly"]);
    assert_eq!(call(&ann, "CancelTask", json!({"id": failed["id"]}))["error"]["code"], -32002);
}
