use std::{
    io::{Read, Write},
    net::TcpStream,
};

use serde_json::{Value, json};

use crate::{Mock, Response};

/// Sends a valid request with `changes` laid over it, where null removes a field.
fn post(mock: &Mock, changes: &Value) -> String {
    let mut body = json!({"model": "m", "max_tokens": 9, "messages": [user()]});
    let fields = body.as_object_mut().unwrap();
    fields.extend(changes.as_object().unwrap().clone());
    fields.retain(|_, value| !value.is_null());
    let body = body.to_string();
    let mut socket = TcpStream::connect(mock.url()[7..].trim_end_matches("/v1")).unwrap();
    let head = "POST /v1/chat/completions HTTP/1.1\r\nhost: mock\r\nconnection: close";
    write!(socket, "{head}\r\ncontent-length: {}\r\n\r\n{body}", body.len()).unwrap();
    let mut answer = String::new();
    socket.read_to_string(&mut answer).unwrap();
    answer
}

fn user() -> Value {
    json!({"role": "user", "content": "go"})
}

fn calling(ids: &[&str], name: &str, arguments: &str) -> Value {
    let function = json!({"name": name, "arguments": arguments});
    let calls = ids.iter().map(|id| json!({"id": id, "type": "function", "function": function}));
    json!({"role": "assistant", "content": null, "tool_calls": calls.collect::<Value>()})
}

fn result(id: &str) -> Value {
    json!({"role": "tool", "tool_call_id": id, "content": format!("result {id}")})
}

#[test]
fn refuses_what_providers_refuse() {
    let calls = |ids| calling(ids, "t", "{}");
    let history = |messages: &[Value]| json!({"messages": messages});
    let cases = [
        (json!({"max_tokens": null}), "no output cap"),
        (json!({"tools": []}), "tools is empty"),
        (json!({"tool_choice": "none"}), "needs tools"),
        (json!({"tools": [{"function": {"name": "a.b"}}]}), "bad tool name"),
        (json!({"stream_options": {"include_usage": true}}), "needs stream"),
        (history(&[calls(&["a"])]), "have no result"),
        (history(&[calls(&["a"]), user(), result("a")]), "have no result"),
        (history(&[user(), result("a")]), "out of place"),
        (history(&[calls(&["a", "b"]), result("b"), result("a")]), "out of place"),
        (history(&[calls(&["a"]), result("a"), result("a")]), "out of place"),
        (history(&[calls(&["a"]), result("a"), calls(&["a"]), result("a")]), "duplicate id"),
        (history(&[calling(&["a"], "t", "{"), result("a")]), "not a JSON object"),
        (history(&[calling(&["a"], "", "{}"), result("a")]), "bad tool name"),
    ];
    let mock = Mock::start(|_| Response::say("fine"));
    for (changes, why) in &cases {
        assert!(post(&mock, changes).starts_with("HTTP/1.1 400"), "{changes}");
        assert!(mock.rejections().pop().unwrap().contains(why), "{changes}");
    }
    assert_eq!((mock.calls(), mock.tokens()), (cases.len(), 0));
}

#[test]
fn bills_by_bytes_within_the_cap_and_shows_the_request() {
    let mock = Mock::start(|_| Response::say("x".repeat(400)));
    let turn = |id| [calling(&[id], "t", "{}"), result(id)];
    let messages = [&[user()][..], &turn("a"), &turn("b")].concat();
    assert!(post(&mock, &json!({"messages": messages})).contains(r#""completion_tokens":9"#));
    let request = mock.requests().remove(0);
    assert_eq!(mock.tokens(), request.bytes.div_ceil(4) + 9);
    assert_eq!((request.task(), request.turn()), ("go", 2));
    assert_eq!(request.results(), ["result a", "result b"]);
    assert_eq!(request.last_results(), ["result b"]);
    assert_eq!((mock.peak_in_flight(), mock.open_streams()), (1, 0));
}

#[test]
fn streams_usage_only_when_asked() {
    let mock = Mock::start(|_| Response::say("streamed"));
    assert!(!post(&mock, &json!({"stream": true})).contains("usage"));
    let asked = json!({"stream": true, "stream_options": {"include_usage": true}});
    assert!(post(&mock, &asked).contains(r#""choices":[],"usage""#));
}
